"""`backsearch run`: running an unedited script or module in one block."""

import argparse
import sys
from pathlib import Path
from typing import Any

from backsearch import Cutoff, LeakError, LeakWarning, Run, as_of
from backsearch._cli.options import (
    Commands,
    add_block_options,
    add_cutoff_options,
    add_source_options,
    block_options_from,
    cutoff_from,
    export_source,
)
from backsearch._cli.run_file import FILE_NAME, draft_from, read_run_file
from backsearch._cutoff import real_now

_SURVEY_SAW_THE_FUTURE = 3


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "run",
        help="run a Python script at a past date, unedited",
        description=f"Options come before the script, and add to those in {FILE_NAME}.",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("script", metavar="SCRIPT", help="the script's path, or the module's name")
    parser.add_argument("script_arguments", nargs=argparse.REMAINDER, metavar="...", help="its arguments")
    add_cutoff_options(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"the options (default: {FILE_NAME})")
    parser.add_argument("--max-cost", metavar="DOLLARS", help="the most to spend on searches and fetches")
    parser.add_argument(
        "--keep-home", action="store_true", default=None, help="show it your real home and cache folders"
    )
    add_block_options(parser)
    add_source_options(parser)
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    from backsearch._unedited.home import move_to_new_home
    from backsearch._unedited.script import run_script

    path = arguments.config or Path(FILE_NAME)
    saved = read_run_file(path) if path.exists() or (arguments.config and arguments.strict) else {}
    _add_saved_options(arguments, saved)
    is_undated_survey = arguments.as_of is None and not arguments.strict
    cutoff = Cutoff(real_now()) if is_undated_survey else cutoff_from(arguments)
    export_source(arguments)
    block = as_of(
        cutoff, max_cost=arguments.max_cost, sample=saved.get("sample"), **block_options_from(arguments)
    )
    path = path.absolute()  # the script may change the working folder
    home = None if arguments.keep_home else move_to_new_home()
    run, status = None, 1
    try:
        with block as run:
            command = [arguments.script, *arguments.script_arguments]
            status = run_script(command, is_module=arguments.is_module, pins=saved.get("pins", {}))
    except LeakError:
        _say(f"Options of as_of(), such as pins and allowed_hosts, go in {FILE_NAME}. --survey drafts one.")
        raise
    finally:
        # An empty draft from a script that never got going would stand in the way of the next one.
        if run is not None and not run.strict and (status == 0 or run.warnings):
            _save_draft(run, path, home)
    if any(isinstance(warning, LeakWarning) for warning in run.warnings):
        _say("This survey may have seen the future, so keep none of its results.")
        return status or _SURVEY_SAW_THE_FUTURE
    return status


def _add_saved_options(arguments: argparse.Namespace, saved: dict[str, Any]) -> None:
    """Fill in what the command line leaves out. Lists of tools, hosts and files are joined."""
    names_source = arguments.source or arguments.archive or arguments.sample
    for name, value in saved.items():
        if name in ("pins", "sample") or (name in ("source", "archive") and names_source):
            continue
        given = getattr(arguments, name)
        if isinstance(given, list):
            setattr(arguments, name, [*value, *given])
        elif given is None:
            setattr(arguments, name, [value] if name == "source" else value)


def _save_draft(run: Run, path: Path, home: Path | None) -> None:
    draft = draft_from(run, home)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(draft)
    except OSError as error:
        _say(f"{path} was left as it is ({error.strerror}). Here is the survey's draft:\n\n{draft}")
    else:
        _say(f"Wrote a draft of {path}. Choose what to pin, allow or cut off in it.")


def _say(message: str) -> None:
    print(f"backsearch: {message}", file=sys.stderr)
