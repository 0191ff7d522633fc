"""Every call and command that worked in a release still does. The recorded files are never regenerated."""

import json
from pathlib import Path

import pytest

from tests.release.interface import command_line, python_interface

RELEASES = sorted((Path(__file__).parent.parent / "fixtures").glob("interface-*.json"))


def breaks(released, current):
    """Why a call that fits the released parameters may not fit the current ones."""
    now = {each["name"]: (position, each) for position, each in enumerate(current)}
    takes_any_keyword = any(each["kind"] == "VAR_KEYWORD" for each in current)
    for position, old in enumerate(released):
        if old["name"] not in now:
            if not (old["kind"] == "KEYWORD_ONLY" and takes_any_keyword):
                yield f"{old['name']} is gone"
            continue
        new_position, new = now.pop(old["name"])
        if old["kind"].startswith("POSITIONAL") and (new_position, new["kind"]) != (position, old["kind"]):
            yield f"{old['name']} has moved"
        if "default" in old and old["default"] != new.get("default"):
            yield f"{old['name']} has another default"
    for name, (_, new) in now.items():
        if "default" not in new and not new["kind"].startswith("VAR"):
            yield f"{name} is new and required"


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_released_calls_still_fit(release):
    current = python_interface()
    released = {name: told for name, told in json.loads(release.read_text()).items() if "." in name}
    assert len(released) > 300
    assert [name for name in released if name not in current] == []
    problems = {name: list(breaks(told, current[name] or [])) for name, told in released.items() if told}
    assert {name: reasons for name, reasons in problems.items() if reasons} == {}


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_released_commands_still_fit(release):
    current = command_line()
    released = {name: told for name, told in json.loads(release.read_text()).items() if "." not in name}
    assert "backsearch archive add" in released
    for command, arguments in released.items():
        for name, old in arguments.items():
            assert current[command][name]["takes_value"] == old["takes_value"], f"{command} {name}"
        required = {name for name, new in current[command].items() if new["required"]}
        assert required <= {name for name, old in arguments.items() if old["required"]}, command


def test_a_break_is_noticed():
    query = {"name": "query", "kind": "POSITIONAL_OR_KEYWORD"}
    k = {"name": "k", "kind": "POSITIONAL_OR_KEYWORD", "default": "5"}
    assert list(breaks([query], [query, k])) == []
    assert list(breaks([query, k], [query])) == ["k is gone"]
    assert list(breaks([k], [query, k])) == ["k has moved", "query is new and required"]
    assert list(breaks([k], [{**k, "default": "8"}])) == ["k has another default"]
