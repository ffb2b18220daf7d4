"""Every public name, signature and flag is a promise. Running this file lists them."""

import dataclasses
import importlib
import inspect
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


def test_the_public_surface_is_as_pinned():
    assert list(public_api()) == PINNED.read_text().splitlines()


def test_the_manual_names_everything_public():
    manual = "".join(page.read_text() for page in (PINNED.parents[1] / "docs").glob("*.md"))
    names = {
        line.partition("(")[0].rpartition(".")[2]
        for line in public_api()
        if line.count(".") <= 2 and "(" in line and not line.startswith("mia-")
    }
    assert sorted(name for name in names if name not in manual and name[0] != "_") == []


if __name__ == "__main__":
    print("\n".join(public_api()))
