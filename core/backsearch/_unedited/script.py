"""Running a script or module inside the current block, as `python` would run it."""

import ast
import importlib
import importlib.util
import sys
import threading
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from types import CodeType, ModuleType

from backsearch._block.block import enclosing_blocks
from backsearch._block.dates import resolve_cutoff
from backsearch._block.run import as_of
from backsearch._block.settings import Pins
from backsearch._errors import BackSearchError, ConfigurationError
from backsearch._unedited.pins import check_options


def run_script(command: list[str], *, is_module: bool, pins: Pins) -> int:
    """Run the program that `command` names as `__main__`, with these pins, and return its exit status."""
    enclosing_blocks()[-1].dates_its_threads = True
    sys.path.insert(0, str(Path.cwd() if is_module else Path(command[0]).resolve().parent))
    main = _main_module(command[0], is_module=is_module)
    path = Path(str(main.__file__))
    sys.argv = [str(path) if is_module else command[0], *command[1:]]
    sys.modules["__main__"] = main
    try:
        tree = ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise ConfigurationError(f"{path} is not valid Python: {error}") from None
    own_pins = [name for name in pins if ":" in name and _is_in_script(name, main)]
    with ExitStack() as blocks:

        def add_pins(*names: str) -> None:
            blocks.enter_context(as_of(resolve_cutoff(None), pins={name: pins[name] for name in names}))

        # The script's own functions do not exist yet, so each is pinned as soon as it has been defined.
        for name in own_pins:
            check_options(name, pins[name])
            _call_after_definition(tree, name, "__backsearch_pin__")
        vars(main)["__backsearch_pin__"] = add_pins
        add_pins(*(name for name in pins if name not in own_pins))
        return _execute(compile(tree, path, "exec", dont_inherit=True), main)


def _main_module(name: str, *, is_module: bool) -> ModuleType:
    main = ModuleType("__main__")
    if not is_module:
        main.__file__ = str(Path(name).absolute())
        return main
    spec = None
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(f"{name}.__main__")
    if spec is None or not spec.has_location:
        raise ConfigurationError(f"There is no module {name!r} that can be run.")
    vars(main).update(__file__=spec.origin, __spec__=spec, __package__=spec.parent, __loader__=spec.loader)
    return main


def _is_in_script(path: str, main: ModuleType) -> bool:
    """Return whether an import path leads into the script. If not, import its module, at the cutoff."""
    module = path.partition(":")[0]
    if sys.modules.get(module) is main:
        return True
    with suppress(ImportError, ValueError):  # the pin's own check reports it
        spec = importlib.util.find_spec(module)
        if spec and spec.origin and Path(spec.origin).resolve() == Path(str(main.__file__)).resolve():
            sys.modules[module] = main  # importing it would run a second copy of the script
            return True
        importlib.import_module(module)
    return False


def _call_after_definition(tree: ast.Module, path: str, function: str) -> None:
    """Insert the statement `function(path)` after each definition of what the import path names."""
    name = path.partition(":")[2].partition(".")[0]
    definitions = [
        node
        for node in tree.body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node.name == name
    ]
    if not definitions:
        raise ConfigurationError(
            f"Cannot use the pin for {path!r}. The script does not define {name!r} at its top level. "
            "If it imports it, name the module that defines it."
        )
    for node in definitions:
        [call] = ast.increment_lineno(ast.parse(f"{function}({path!r})"), node.lineno - 1).body
        tree.body.insert(tree.body.index(node) + 1, call)


def _execute(code: CodeType, main: ModuleType) -> int:
    earlier_threads = set(threading.enumerate())
    status: object = 0
    try:
        exec(code, vars(main))
    except SystemExit as stop:
        status = stop.code or 0
    except BackSearchError:
        raise
    except Exception:
        traceback.print_exc()
        status = 1
    # Python would wait for these after the block had ended, where nothing seals them.
    while threads := list(filter(_is_awaited, set(threading.enumerate()) - earlier_threads)):
        threads[0].join()
    if not isinstance(status, int):
        print(status, file=sys.stderr)
        return 1
    return status


def _is_awaited(thread: threading.Thread) -> bool:
    """Return whether a thread ends by itself. An executor's idle workers end only as Python shuts down."""
    module = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
    return not thread.daemon and not module.startswith("concurrent.futures")
