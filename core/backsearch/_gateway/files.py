"""Files that a block opens. A disk cache or memory file must not bring later data to an earlier date.

A hook's first argument is the function that it stands in for.
"""

import functools
import math
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from backsearch._block.block import Block, enclosing_blocks
from backsearch._block.callers import calling_modules, describe_caller, is_installed
from backsearch._block.calls import open_call
from backsearch._block.failing import refusing, report_leak
from backsearch._errors import UnpinnedToolWarning
from backsearch._gateway import marks
from backsearch._gateway.housekeeping import MODEL_CLIENTS, is_called_by, is_housekeeping_file

Method = Callable[..., Any]

# What libraries read for themselves while a wrapper runs: time zones, certificates and settings.
_SYSTEM_FOLDERS = (
    *("/dev/", "/etc/", "/proc/", "/sys/", "/usr/share/", "/usr/lib/"),
    *("/private/etc/", "/System/", "/var/db/"),  # macOS
    os.path.dirname(os.path.realpath(os.__file__)),  # noqa: PTH120
)
_SYSTEM_FILES = (".pem", ".crt", "netrc", ".env", "/.aws/config", "/.aws/credentials")


@dataclass
class WrittenFile:
    """A file that a block has opened for writing."""

    before: marks.FileState | None
    """Its state before that, or `None` if it was new or emptied."""
    handles: "weakref.WeakSet[Any]" = field(default_factory=weakref.WeakSet)


def _real_path(file: object) -> str | None:
    """Return the path to check and mark, or `None` for a descriptor or for code."""
    if not isinstance(file, str | bytes | os.PathLike):
        return None
    path = os.fsdecode(file)
    return None if path.endswith((".py", ".pyc", ".pyi")) or "\0" in path else os.path.realpath(path)


def _check_read(path: str) -> None:
    """Refuse a file that may hold later data, unless a pinned or trusted tool is reading it."""
    call, blocks = open_call(), enclosing_blocks()
    if call is not None and call.may_send:
        return
    settings = blocks[0].settings
    if call is not None and call.is_wrapper and _is_data_file(path):
        cause = f"is opened by {call.name!r}, a tool that is not pinned"
        advice = "Wrap the function that reads it in pin_tool()."
    elif (cutoff := max(marks.marked_cutoffs(path), default=-math.inf)) > settings.cutoff.instant.timestamp():
        if cutoff == marks.SURVEY and not settings.strict and path in blocks[-1].written_files:
            return  # a survey is reading back its own file
        cause = f"was written {'in a survey' if cutoff == marks.SURVEY else 'at a later cutoff'}"
        advice = "Delete it, or keep one for each date."
    else:
        return
    is_allowed = any(Path(path).is_relative_to(each) for each in settings.allowed_files)
    callers = calling_modules()
    # loguru reads an old log only to compress it.
    if is_allowed or is_housekeeping_file(path, callers) or is_called_by("loguru", callers):
        return
    line = describe_caller()
    for block in blocks:
        block.unpinned_files.setdefault(path, line)
    with refusing():
        report_leak(
            f"The file {path}, read from {line}, {cause}, so it can show the model the future. {advice} "
            f"If it has nothing that is dated, give the outermost as_of allowed_files=[{path!r}].",
            UnpinnedToolWarning,
        )


def _is_data_file(path: str) -> bool:
    is_system = is_installed(path) or path.startswith(_SYSTEM_FOLDERS) or path.endswith(_SYSTEM_FILES)
    return not (is_system or marks.read_state(path) is None or is_called_by(MODEL_CLIENTS, calling_modules()))


@contextmanager
def _opening(file: object, *, reads: bool, writes: bool, empties: bool = False) -> Iterator[list[Any]]:
    """Check a file before it is opened, and mark it afterwards. Yield a list for its handle."""
    handles: list[Any] = []
    path = _real_path(file)
    if path is not None and reads and not empties:
        _check_read(path)
    if path is None or not writes or is_housekeeping_file(path, calling_modules()):
        yield handles
        return
    before, kept = (None, []) if empties else (marks.read_state(path), marks.marked_cutoffs(path))
    yield handles
    _mark(path, before, kept, handles)


def _mark(path: str, before: marks.FileState | None, kept: list[float], handles: list[Any]) -> None:
    """Mark a file as written at this cutoff. `kept` are the cutoffs of the content that it still has."""
    if marks.read_state(path) is None:  # a device, a pipe or a folder
        return
    blocks = enclosing_blocks()
    date = blocks[0].settings.cutoff
    is_survey = not all(block.settings.strict for block in blocks)
    cutoff = marks.SURVEY if is_survey else date.instant.timestamp()
    marks.begin_writing(path, cutoff, before, kept)
    # A file may stay open from one tool call to the next, each of which has a short block of its own.
    owner = next(block for block in reversed(blocks) if block.settings.cutoff == date)
    if (path, cutoff) not in owner.files_being_written:
        owner.files_being_written[path, cutoff] = WrittenFile(before)
        owner.on_end.append(functools.partial(_end_writing, blocks, owner, path, cutoff))
    owner.files_being_written[path, cutoff].handles.update(handles)
    for block in blocks:
        block.written_files[path] = None


def _end_writing(blocks: tuple[Block, ...], owner: Block, path: str, cutoff: float) -> None:
    written = owner.files_being_written[path, cutoff]
    is_closed = all(getattr(handle, "closed", True) for handle in written.handles)
    if not marks.end_writing(path, cutoff, written.before, is_closed=is_closed):
        for block in blocks:
            block.written_files.pop(path, None)


def _open(open_file: Method, *args: Any, **options: Any) -> Any:
    given = dict(zip(("file", "mode"), args, strict=False)) | options
    file, mode = given.get("file"), given.get("mode", "r")
    reads, writes = "r" in mode, "r" not in mode or "+" in mode
    with _opening(file, reads=reads, writes=writes, empties="w" in mode) as handles:
        handles.append(open_file(*args, **options))
    if "a" in mode and "+" in mode and (path := _real_path(file)):
        _check_when_rewound(handles[0], path)
    return handles[0]


def _check_when_rewound(handle: Any, path: str) -> None:
    """Most programs use the mode `a+` only to append. To read what the file held, they must seek first."""
    # A reference cycle would delay the closing of a file that is dropped without `close()`.
    reference, seek_method = weakref.ref(handle), type(handle).seek

    def seek(*args: Any) -> Any:
        if enclosing_blocks():
            _check_read(path)
        return seek_method(reference(), *args)

    handle.seek = seek


def _os_open(open_file: Method, path: Any, flags: int, *args: Any, **options: Any) -> Any:
    file = path if options.get("dir_fd") is None else None
    reads, writes = not flags & os.O_WRONLY, bool(flags & (os.O_WRONLY | os.O_RDWR))
    with _opening(file, reads=reads, writes=writes, empties=bool(flags & os.O_TRUNC)):
        return open_file(path, flags, *args, **options)


def _rename(rename: Method, src: Any, dst: Any, **options: Any) -> None:
    """A careful program writes a temporary file or folder and then renames it, so the marks move too."""
    old = os.path.realpath(os.fsdecode(src))
    moved = {path: marks.marked_cutoffs(path) for path in (old, *marks.marked_paths_in(old))}
    rename(src, dst, **options)
    new = _real_path(dst)
    if new and not any(options.values()) and not is_housekeeping_file(new, calling_modules()):
        for path, cutoffs in moved.items():
            _mark(new + path.removeprefix(old), None, cutoffs, [])


def _sqlite_connect(connect: Method, database: Any, *args: Any, **options: Any) -> Any:
    name = os.fsdecode(database)
    name = unquote(urlsplit(name).path) if name.startswith("file:") else name
    with _opening(None if name in ("", ":memory:") else name, reads=True, writes=True):
        return connect(database, *args, **options)


def _dbm_open(open_file: Method, file: Any, flag: str = "r", *args: Any, **options: Any) -> Any:
    """`shelve` uses this. Depending on the system, the file may get a suffix."""
    name, options_of_open = os.fsdecode(file), {"reads": True, "writes": flag != "r", "empties": flag == "n"}
    with _opening(name, **options_of_open), _opening(f"{name}.db", **options_of_open):
        return open_file(file, flag, *args, **options)


HOOKS: dict[str, dict[str, Method]] = {
    "builtins": {"open": _open},
    "io": {"open": _open},
    "os": {"open": _os_open, "rename": _rename, "replace": _rename},
    "sqlite3": {"connect": _sqlite_connect},
    "dbm": {"open": _dbm_open},
}
