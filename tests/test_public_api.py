"""Every public name, signature and flag is a promise. Running this file pins new ones."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import typer.main

import mia_audit
from mia_audit.cli._app import app

PINNED = Path(__file__).with_name("public_api.txt")


def _signature(function):
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name[0] != "_"
    ]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _class_lines(name, cls):
    yield name if issubclass(cls, BaseException) else name + _signature(cls)
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    ours = [base for base in cls.__mro__ if base.__module__.startswith("mia_audit")]
    for attribute in sorted({*fields, *(attribute for base in ours for attribute in vars(base))}):
        value = getattr(cls, attribute, None)
        if inspect.isfunction(value) and (attribute[0] != "_" or attribute == "__call__"):
            yield f"{name}.{attribute}{_signature(value)}"
        elif attribute[0] != "_":
            yield f"{name}.{attribute}"


def _module_lines(module):
    for short in sorted(module.__all__):
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        if inspect.ismodule(value):
            yield from _module_lines(value)
        elif inspect.isclass(value):
            yield from _class_lines(name, value)
        else:
            yield name + (_signature(value) if callable(value) else "")


def _command_lines(name, command):
    for parameter in command.params:
        default = (
            ""
            if parameter.default in (None, False) or parameter.required
            else f" = {parameter.default}"
        )
        yield f"{name} {'/'.join(parameter.opts)}{default}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from _command_lines(f"{name} {word}", inner)


def public_api():
    yield from _module_lines(mia_audit)
    yield from _module_lines(importlib.import_module("mia_audit.training"))
    yield from _command_lines("mia-audit", typer.main.get_command(app))


def _parameters(line):
    """The positional and the keyword-only parameters, each with its default."""
    inner = line.partition("(")[2].removesuffix(")")
    parts = re.split(r", (?=[*/]|[A-Za-z_]\w*(?:=|,|$))", inner) if inner else []
    star = parts.index("*") if "*" in parts else len(parts)
    return parts[:star], parts[star + 1 :]


def _extends(new, old):
    """Whether a signature only gained optional parameters."""
    if "(" not in old or not new.startswith(old.partition("(")[0] + "("):
        return False
    (positional, keywords), (old_positional, old_keywords) = _parameters(new), _parameters(old)
    added = {*positional, *keywords} - {*old_positional, *old_keywords}
    return (
        positional[: len(old_positional)] == old_positional
        and set(old_keywords) <= {*positional, *keywords}
        and all("=" in parameter for parameter in added)
    )


def test_everything_public_is_pinned():
    assert set(public_api()) - set(PINNED.read_text().splitlines()) == set()


def test_everything_pinned_still_works():
    now = set(public_api())
    gone = set(PINNED.read_text().splitlines()) - now
    assert [old for old in gone if not any(_extends(new, old) for new in now)] == []


def test_only_optional_parameters_extend_a_signature():
    assert _extends("f(a, b=(1, 2), *, c=0, d=1)", "f(a, *, c=0)")
    for new in ("f(a, *, c=1)", "f(b, *, c=0)", "f(a, *, c=0, d)", "f(a)", "g(a, *, c=0)"):
        assert not _extends(new, "f(a, *, c=0)")


def test_the_manual_names_everything_public():
    manual = "".join(page.read_text() for page in (PINNED.parents[1] / "docs").glob("*.md"))
    names = {
        line.partition("(")[0].rpartition(".")[2]
        for line in public_api()
        if line.count(".") <= 2 and "(" in line and not line.startswith("mia-")
    }
    assert sorted(name for name in names if name not in manual and name[0] != "_") == []


if __name__ == "__main__":
    lines, at = PINNED.read_text().splitlines(), 0
    for line in public_api():
        if line not in lines:
            lines.insert(at, line)
        at = lines.index(line) + 1
    PINNED.write_text("\n".join(lines) + "\n")
