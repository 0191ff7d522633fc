"""Subprocesses. A block cannot see what they read, so the user has to vouch for each program.

A hook's first argument is the function that it stands in for.
"""

import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from backsearch._block.block import enclosing_blocks
from backsearch._block.callers import calling_modules, describe_caller
from backsearch._block.calls import is_allowed, may_send, open_call, report_tool_call
from backsearch._block.failing import refusing, report_leak
from backsearch._block.unanswered import PendingRequest
from backsearch._errors import UnpinnedToolWarning
from backsearch._gateway.housekeeping import is_called_by, is_housekeeping_program

Method = Callable[..., Any]

_HTTP_PROGRAMS = ("curl", "wget")
_REQUEST = "_backsearch_request"
_SHELL_SYNTAX = re.compile(r"[|;&$`<()\n]")


def _check_program(command: Any, *, shell: bool = False) -> list[str]:
    """Raise if a command may not be run. Return the name of its program, and then its arguments."""
    given = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = [os.fsdecode(each) for each in given]
    program, *arguments = _words_of_shell_command(words[0]) if shell else words
    name, callers = PurePath(program).name.removesuffix(".exe"), calling_modules()
    if may_send() or is_housekeeping_program(" ".join([name, *arguments]), callers):
        pass
    elif is_allowed(name):
        report_tool_call(name, "tool", "trusted", shlex.join(arguments))
    elif is_called_by("mcp", callers):
        enclosing_blocks()[-1].has_mcp_server = True
    else:
        _report_program(name)
    return [name, *arguments]


def _report_program(name: str) -> None:
    line = describe_caller()
    for block in enclosing_blocks():
        block.unpinned_programs.setdefault(name, line)
    with refusing():
        report_leak(
            f"The program {name!r}, started from {line}, is not pinned, so it can show the model the "
            "future. Wrap the function that runs it in pin_tool(). If it reads nothing that has dates, "
            f"give the outermost as_of allowed_tools=[{name!r}].",
            UnpinnedToolWarning,
        )


def _words_of_shell_command(command: str) -> list[str]:
    """Split a simple command. One that could run several programs counts as a run of `sh`."""
    with suppress(ValueError):
        if not _SHELL_SYNTAX.search(command) and (words := shlex.split(command)) and "=" not in words[0]:
            return words
    return ["sh", "-c", command]


def _popen(start: Method, process: Any, args: Any, *others: Any, **options: Any) -> None:
    args = args if isinstance(args, str | bytes | os.PathLike) else list(args)
    shell = bool(options.get("shell") or any(others[7:8]))  # it can also be given by position
    command = _check_program(args if shell else options.get("executable") or args, shell=shell)
    start(process, args, *others, **options)
    if command[0] in _HTTP_PROGRAMS:
        setattr(process, _REQUEST, PendingRequest(tuple(command), f"A run of {command[0]}", open_call()))


def _wait(wait: Method, process: Any, *args: Any, **options: Any) -> Any:
    """A download that fails is an outage. Other programs' exit statuses may be answers, as grep's is."""
    status = wait(process, *args, **options)
    if (request := vars(process).pop(_REQUEST, None)) is not None:
        if status == 0:
            request.answer()
        else:
            request.fail(f"ended with exit status {status}")
    return status


def _system(run: Method, command: str) -> Any:
    _check_program(command, shell=True)
    return run(command)


def _posix_spawn(spawn: Method, path: Any, *args: Any, **options: Any) -> Any:
    if not is_called_by("subprocess", calling_modules()):  # `Popen` has been checked already
        _check_program(path)
    return spawn(path, *args, **options)


def _spawn(spawn: Method, mode: int, file: Any, *args: Any) -> Any:
    _check_program(file)
    return spawn(mode, file, *args)


def _forkpty(fork: Method) -> Any:
    """pexpect starts programs this way. Only the child learns which one, so it counts as `sh`."""
    _check_program("sh")
    return fork()


def _uvloop_exec(start: Method, loop: Any, protocol: Any, *command: Any, **options: Any) -> Any:
    _check_program(command, shell=start.__name__ == "subprocess_shell")
    return start(loop, protocol, *command, **options)


async def _mcp_request(send: Method, session: Any, *args: Any, **options: Any) -> Any:
    """An MCP server may be started for its handshake. Its tools need vouching, as anyone else's do."""
    if enclosing_blocks()[-1].has_mcp_server and not may_send():
        name = args[0] if args else options.get("name") or options.get("uri")
        with refusing():
            report_tool_call(str(name), "tool", "unpinned", args[1] if args[1:] else options.get("arguments"))
    return await send(session, *args, **options)


HOOKS: dict[str, dict[str, Method]] = {
    "subprocess": {"Popen.__init__": _popen, "Popen.wait": _wait},
    "os": {
        "system": _system,
        "posix_spawn": _posix_spawn,
        "posix_spawnp": _posix_spawn,
        "_spawnvef": _spawn,
        "forkpty": _forkpty,
    },
    "uvloop": {"Loop.subprocess_exec": _uvloop_exec, "Loop.subprocess_shell": _uvloop_exec},
    "mcp.client.session": {
        f"ClientSession.{name}": _mcp_request for name in ("call_tool", "read_resource", "get_prompt")
    },
}
