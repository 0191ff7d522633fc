"""Reading users' functions and objects without running any of their code."""

import dis
import functools
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_LOADS_VARIABLE = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")


@dataclass
class CodeSummary:
    """What a function's bytecode names, in order. The functions and comprehensions inside it are included."""

    globals: list[str] = field(default_factory=list)
    read_by_classes: list[str] = field(default_factory=list)
    """The variables that the body of a class inside it reads, which may be globals too."""
    attributes: list[str] = field(default_factory=list)
    assigned: set[str] = field(default_factory=set)
    """The globals and enclosing variables that it assigns to."""
    reads: dict[tuple[str, ...], None] = field(default_factory=dict)
    """Each variable that it reads, with the attributes that follow, such as `("self", "store", "get")`."""
    imports: list[tuple[str, str, tuple[str, ...]]] = field(default_factory=list)
    """Each variable that an import sets, with the module and the attributes that lead to its value."""


@functools.lru_cache(maxsize=4096)
def summarize(code: CodeType) -> CodeSummary:
    """Return the names that the code uses."""
    summary = CodeSummary()
    for each in _nested_code(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for at, step in enumerate(steps):
            if step.opname == "LOAD_GLOBAL":
                summary.globals.append(step.argval)
            elif step.opname == "LOAD_NAME":
                summary.read_by_classes.append(step.argval)
            elif step.opname in _LOADS_ATTRIBUTE:
                summary.attributes.append(step.argval)
            elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                summary.assigned.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                summary.imports += _imports_at(steps, at)
            summary.reads.update(dict.fromkeys(_reads_at(each, steps, at)))
    return summary


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _names_in(step: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13 on, one instruction may name two variables."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _reads_at(code: CodeType, steps: list[dis.Instruction], at: int) -> Iterator[tuple[str, ...]]:
    step = steps[at]
    if step.opname not in _LOADS_VARIABLE and "LOAD_FAST" not in step.opname:
        return
    *others, name = _names_in(step)
    # Loading a closure's variable here only hands it to an inner function, whose use of it is what counts.
    is_shared = {*code.co_cellvars, *code.co_freevars} if "LOAD_FAST" in step.opname else ()
    if step.opname.startswith("LOAD"):
        yield from ((other,) for other in others if other not in is_shared)
    following = takewhile(lambda each: each.opname in _LOADS_ATTRIBUTE, steps[at + 1 : at + 10])
    attributes = [each.argval for each in following]
    if name not in is_shared and steps[at + 1 + len(attributes)].opname != "STORE_ATTR":
        yield name, *attributes


def _imports_at(steps: list[dis.Instruction], at: int) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    level, names = steps[at - 2].argval, steps[at - 1].argval
    module = "." * level + steps[at].argval
    stores = (_names_in(step)[0] for step in steps[at:] if step.opname.startswith("STORE_"))
    if names:
        yield from ((variable, module, (name,)) for name, variable in zip(names, stores, strict=False))
    else:
        # `import a.b` sets the variable to `a`, and `import a.b as c` to `a.b`.
        is_renamed = steps[at + 1].opname == "IMPORT_FROM"
        yield next(stores), module if is_renamed else module.partition(".")[0], ()


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Return the variables that a function takes from the functions around it."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            variables[name] = cell.cell_contents
    return variables


def defaults_of(function: FunctionType) -> dict[str, Any]:
    """Return the default of each parameter that has one."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return defaults | (function.__kwdefaults__ or {})


def attributes_of(value: object) -> dict[str, Any]:
    """Return the attributes in an object's own `__dict__`."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def folder_of(package: str) -> Path | None:
    """Return the folder that a top-level package was imported from, or `None` for an installed library."""
    module = sys.modules.get(package)
    file = getattr(module, "__file__", None)
    if file is None:
        # A notebook has no file, and imports from the working folder.
        return Path.cwd() if package == "__main__" else None
    folder = Path(file).absolute().parents[1 if hasattr(module, "__path__") else 0]
    return None if folder.name in ("site-packages", "dist-packages") else folder
