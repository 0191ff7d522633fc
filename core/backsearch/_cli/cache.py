"""The commands that look into an evidence file: `cache info` and `cache show`."""

import argparse
import json
import textwrap
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from backsearch import ConfigurationError, Cutoff
from backsearch._cli.options import Commands, add_json_option, one_line, print_json, printable
from backsearch._evidence import EvidenceFile, cache_info
from backsearch._gateway.protocols import ModelReply
from backsearch._replay.log import read_recordings
from backsearch._replay.requests import text_of
from backsearch._support.options import CACHE_VARIABLE, from_environment, read_path
from backsearch.sources import capture_time_of

# Where a provider's protocol keeps prompt text outside the messages.
_PROMPT_PARTS = ("system", "systemInstruction", "instructions", "prompt", "input")


def register(commands: Commands) -> None:
    cache = commands.add_parser("cache", help="inspect an evidence file")
    actions = cache.add_subparsers(metavar="ACTION", required=True)
    info = actions.add_parser("info", help="count what it holds")
    info.set_defaults(run=_info)
    show = actions.add_parser("show", help="print the prompts, answers and documents of its runs, in order")
    show.add_argument("--as-of", metavar="DATE", help="only the calls at this day's cutoffs")
    show.add_argument("--question", metavar="ID", help="only the cells of this question of a backtest")
    show.set_defaults(run=_show)
    for action in (info, show):
        action.add_argument("file", nargs="?", metavar="FILE", help="default: BACKSEARCH_CACHE")
        add_json_option(action)


def _path_of(arguments: argparse.Namespace) -> str:
    if not (path := arguments.file or from_environment(CACHE_VARIABLE)):
        raise ConfigurationError(f"Name the evidence file, or set {CACHE_VARIABLE}.")
    return str(path)


def _info(arguments: argparse.Namespace) -> None:
    held = cache_info(_path_of(arguments))
    if arguments.json:
        print_json(held)
        return
    rows = {
        "Cache": f"{held['path']} (format {held['format_version']}, {held['bytes'] / 1e6:,.1f} MB)",
        "Searches": f"{held['searches']:,}",
        "Pages": f"{held['pages']:,}",
        "Model replies": f"{held['model_replies']:,}",
        "Tool answers": f"{held['tool_answers']:,}",
        "No capture": f"{held['no_capture']:,}",
        "Refused": f"{held['refused']:,}",
        "Cutoffs": f"{held['first_day']} to {held['last_day']}" if held["first_day"] else "none",
        "Base URLs": ", ".join(held["base_urls"]) or "none",
    }
    for label, value in rows.items():
        print(f"{label:<15}{one_line(value)}")


def _show(arguments: argparse.Namespace) -> None:
    day = Cutoff.parse(arguments.as_of).date if arguments.as_of else None
    with closing(EvidenceFile(read_path(_path_of(arguments), "FILE"), read_only=True)) as file:
        runs = read_recordings(file, day, arguments.question)
        if arguments.json:
            print_json(list(runs))
            return
        number = 0
        for number, run in enumerate(runs, 1):
            question = f", question {run['question']}" if run["question"] else ""
            print(one_line(f"Run {number}{question}{'' if run['succeeded'] else ' (failed or unfinished)'}"))
            for line in _lines_of(run["calls"]):
                print(line)
            print()
        if not number:
            print(f"No such run is logged. Releases before 0.4.0 logged none.{file.note_on_releases()}")


def _lines_of(calls: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the lines that show one run's calls."""
    printed: set[str] = set()
    for number, call in enumerate(calls, 1):
        sample = f", sample {'.'.join(map(str, call['sample']))}" if call["sample"] else ""
        yield one_line(f"{number}. {call['kind']} {call['name']} at {call['as_of'] or 'no cutoff'}{sample}")
        asked, repeated = list(_request_texts(call)), 0
        # Each turn of a conversation repeats the turns before it.
        while repeated < len(asked) - 1 and str(asked[: repeated + 1]) in printed:
            repeated += 1
        printed.update(str(asked[:end]) for end in range(repeated + 1, len(asked) + 1))
        if repeated:
            yield f"   ({repeated} earlier {'message' if repeated == 1 else 'messages'})"
        for label, text in [*asked[repeated:], *_answer_texts(call)]:
            lines = "\n".join(map(printable, text.splitlines()))
            yield f"   {one_line(label)}: {textwrap.indent(lines, ' ' * 6).lstrip()}"


def _request_texts(call: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name in _PROMPT_PARTS if call["kind"] == "model" else ("arguments.query", "arguments.url"):
        if call["kind"] != "tool" and (text := text_of(call["parts"].get(name))):
            yield name.removeprefix("arguments."), text
    for message in call["messages"]:
        fields = message if isinstance(message, dict) else {}
        yield str(fields.get("role") or fields.get("type") or "prompt"), text_of(message)


def _answer_texts(call: dict[str, Any]) -> Iterator[tuple[str, str]]:
    answer = call["answer"]
    if call["kind"] == "model" and answer.keys() >= {"status", "content_type", "body"}:
        body = answer["body"].encode(errors="surrogateescape")
        if answer["status"] == 200:
            texts, _ = ModelReply(200, answer["content_type"], body).texts_and_ids()
            yield "reply", "\n".join(texts) or f"({len(body):,} bytes with no text)"
        elif answer["status"]:
            yield f"HTTP {answer['status']}", answer["body"]
        else:
            yield "reply", "(none came)"
    elif call["kind"] in ("search", "fetch") and "value" in answer:
        value = answer["value"]
        documents = value["hits"] if call["kind"] == "search" else [value] if value else []
        if not documents:
            yield "answer", "(nothing found)"
        for each in documents:
            captured = capture_time_of(each)
            if captured is None or captured > Cutoff.parse(call["as_of"]).instant:
                yield "withheld", str(each.get("url"))
            else:
                text = each.get("snippet") or each.get("text")
                yield f"{captured:%Y-%m-%d} {each.get('url')}", text_of([each.get("title"), text])
    else:
        shown = answer.get("output", answer)
        yield "answer", shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
