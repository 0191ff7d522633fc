"""Describes the public interface as JSON. To record a release: python -m tests.release.interface > FILE"""

import argparse
import importlib
import inspect
import json
from unittest import mock

from pydantic import BaseModel

from backsearch._cli import main

PACKAGES = (
    "backsearch",
    "backsearch.archive",
    "backsearch.backtesting",
    "backsearch.tools",
    "hermes_backsearch",
    "langchain_backsearch",
    "llama_index_backsearch",
)
PLAIN = (str, int, float, bool, type(None), tuple)


def is_ours(kind):
    return "backsearch" in kind.__module__


def parameters(function):
    """Each parameter's name, kind and default. The default is left out if there is none."""
    described = []
    for each in inspect.signature(function).parameters.values():
        entry = {"name": each.name, "kind": each.kind.name}
        if each.default is not each.empty:
            entry["default"] = repr(each.default) if isinstance(each.default, PLAIN) else "..."
        described.append(entry)
    return described


def members(kind):
    """The public methods, properties and fields that our own classes give to `kind`."""
    found = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        names = [*vars(base), *vars(base).get("__annotations__", ())]
        for name in (name for name in names if not name.startswith(("_", "model_"))):
            member = getattr(kind, name, None)
            found[name] = parameters(member) if inspect.isroutine(member) and callable(member) else None
    if issubclass(kind, BaseModel):
        found["__init__"] = [
            {"name": name, "kind": "KEYWORD_ONLY", **({} if field.is_required() else {"default": "..."})}
            for name, field in kind.model_fields.items()
            if name in found
        ]
    elif inspect.isfunction(kind.__init__):
        found["__init__"] = parameters(kind)
    return found


def python_interface():
    """Every public name, with the parameters of those that can be called."""
    interface = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            value, path = getattr(module, name), f"{package}.{name}"
            interface[path] = parameters(value) if inspect.isfunction(value) else None
            if inspect.isclass(value):
                interface.update({f"{path}.{member}": told for member, told in members(value).items()})
    return interface


def command_line():
    """Every command, with its flags and positional arguments and whether each is required."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.return_value = argparse.Namespace(run=lambda _: 0)
        main(["--help"])
    commands, parsers = {}, [parse.call_args.args[0]]
    for parser in parsers:
        arguments = commands[parser.prog] = {}
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                parsers += action.choices.values()
                continue
            position = sum(not name.startswith("-") for name in arguments)
            for name in action.option_strings or [f"argument {position + 1}"]:
                arguments[name] = {"required": action.required, "takes_value": action.nargs != 0}
    return commands


if __name__ == "__main__":
    lines = {**python_interface(), **command_line()}.items()
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(told)}" for name, told in lines) + "\n}")
