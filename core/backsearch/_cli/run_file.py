"""`backsearch.toml`: reading its options, and drafting one from a survey."""

import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Run
from backsearch._support.options import encodable

FILE_NAME = "backsearch.toml"

# Each key's types, and an example for the error message.
_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "as_of": ((str, date), '"2026-01-15"'),
    "tz": ((str,), '"America/New_York"'),
    "allowed_tools": ((list,), '["calculator"]'),
    "allowed_hosts": ((list,), '["example.com"]'),
    "blocked_hosts": ((list,), '["example.com"]'),
    "allowed_files": ((list,), '["notes.txt"]'),
    **dict.fromkeys(("allow_real_date", "web", "clock", "offline", "keep_home"), ((bool,), "true")),
    "pins": ((dict,), '{ get_profile = "Not available." }'),
    "max_cost": ((int, float, str), "2.50"),
    "sample": ((int,), "1"),
    "cache": ((str,), '"evidence.db"'),
    "source": ((str,), '"wikipedia,wayback"'),
    "archive": ((str,), '"news.db"'),
    "contact": ((str,), '"you@example.com"'),
}


def read_run_file(path: Path) -> dict[str, Any]:
    """Return the file's options. Its relative paths are taken from the file's own folder."""
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ConfigurationError(f"{path} is not valid TOML in UTF-8: {error}") from None
    for key, value in options.items():
        if key not in _KEYS:
            raise ConfigurationError(f"{path} has an unknown key {key!r}. The keys are: {', '.join(_KEYS)}.")
        types, example = _KEYS[key]
        has_bad_item = isinstance(value, list) and not all(each and isinstance(each, str) for each in value)
        if value == "" or not isinstance(value, types) or has_bad_item:
            raise ConfigurationError(f"{path} has {key} = {value!r}. Write it like {key} = {example}.")
    if misplaced := sorted(options.get("pins", {}).keys() & _KEYS.keys()):
        raise ConfigurationError(f"{path} has {misplaced[0]} under [pins]. Move it above that line.")

    def located(name: str) -> str:
        return str(path.absolute().parent / Path(name).expanduser())

    options |= {key: located(options[key]) for key in ("cache", "archive") if key in options}
    return options | {"allowed_files": [located(name) for name in options.get("allowed_files", ())]}


def draft_from(survey: Run, temporary_home: Path | None) -> str:
    """Return a file that lists what a survey met, with every choice commented out."""
    files = {
        name: where
        for name, where in (dict.fromkeys(survey.written_files, "written") | survey.unpinned_files).items()
        if temporary_home is None or not Path(name).is_relative_to(temporary_home)
    }
    retrievers = {call.name for call in survey.tool_calls if call.kind == "retriever"}
    tools = {name: line for name, line in survey.unpinned_calls.items() if name not in retrievers}
    hosts = _choices(survey.unpinned_hosts, "    # {},")
    return f"""\
# Options for `backsearch run`, drafted by a survey. To choose a line, remove its "#".

# as_of = "2026-01-15"
# cache = "evidence.db"  # record the run, so that --offline replays it
# web = true  # answer the agent's own web search from your dated source
# clock = true  # make datetime.now() show the cutoff

# Tools and programs that have no dates, like a calculator. Nothing checks what they return.
allowed_tools = [
{_choices(survey.unpinned_calls | survey.unpinned_programs, "    # {},")}]

# Hosts that have no dates. For a feed, pin the function that calls it instead.
allowed_hosts = [
{hosts}]

# Hosts that the agent can do without. It gets a connection error, and goes on.
blocked_hosts = [
{hosts}]

# Files that may be read, though they may hold the future. It is safer to delete them.
allowed_files = [
{_choices(files, "    # {},")}]

# A pin is pin_tool's options, or a text to return in place of running. For a function, give its import path:
#     "fund.api:get_prices" = {{ date_arg = "end_date", date_key = "date" }}
[pins]
{_choices(tools, '# {} = "Not available for past dates."')}"""


def _choices(places: Mapping[str, str], template: str) -> str:
    lines = (f"{template.format(_quoted(name))}  # {_escaped(place)}\n" for name, place in places.items())
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + _escaped(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _escaped(text: str) -> str:
    """Escape whatever could end a line, since a model or a server may have chosen the text."""
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in encodable(text))
