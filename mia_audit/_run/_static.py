"""Read an object without running its code.

`getattr`, `vars` and even `isinstance` can run properties, `__getattr__` hooks and lazy imports,
which may connect to a database or raise. These functions ask only the interpreter's own tables.
"""

import types
from typing import Any

_BUILT_IN_DESCRIPTORS = types.MemberDescriptorType, types.GetSetDescriptorType


def is_a(value: Any, kind: Any) -> bool:
    """`isinstance`, without asking a proxy for its `__class__`."""
    return issubclass(type(value), kind)


def bases(cls: type) -> tuple[type, ...]:
    return type.__dict__["__mro__"].__get__(cls)


def class_attributes(cls: type) -> Any:
    """What this class itself defines."""
    return type.__dict__["__dict__"].__get__(cls)


def class_attribute(cls: type, name: str) -> Any:
    """What the class or its nearest base defines under `name`, or None."""
    for base in bases(cls):
        if name in (own := class_attributes(base)):
            return own[name]
    return None


def stored(value: Any, name: str) -> Any:
    """A slot, or a field of a built-in type. None if it is unset or would have to be computed."""
    descriptor = class_attribute(type(value), name)
    try:
        return descriptor.__get__(value) if is_a(descriptor, _BUILT_IN_DESCRIPTORS) else None
    except AttributeError:
        return None


def attributes(value: Any) -> dict[str, Any]:
    """The `__dict__` of an instance or a module, or an empty one."""
    found = stored(value, "__dict__")
    return found if is_a(found, dict) else {}


def slots(value: Any) -> dict[str, Any]:
    """Every slot of an instance, inherited and private ones included."""
    return {
        name: stored(value, name)
        for base in bases(type(value))
        if "__slots__" in class_attributes(base)
        for name, member in class_attributes(base).items()
        if is_a(member, types.MemberDescriptorType)
    }
