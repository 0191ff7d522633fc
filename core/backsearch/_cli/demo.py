"""`backsearch demo`: a tour on the sample archive, with no key and no language model."""

import argparse
import json
import logging
import textwrap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

from backsearch import BackSearchClient, ConfigurationError, LeakError, as_of, sample_archive
from backsearch._cli.options import Commands
from backsearch._support.extras import requires_extra

_QUERY = "rate decision"
_DATES = ("2025-12-15", "2026-01-15", "2026-02-15")
_REWRITTEN = "https://bank-of-ardenia.example/policy-rate"
_BACKDATED = "https://market-bell.example/analysis/why-the-bank-will-cut"
_CLOSES = {"2026-01-13": 40.1, "2026-01-14": 40.6, "2026-03-05": 39.8, "2026-06-24": 52.3}


def register(commands: Commands) -> None:
    parser = commands.add_parser("demo", help="see it work on a fictional archive, with no key")
    parser.add_argument(
        "--out", default="backsearch-demo", metavar="DIR", help="for the report (default: backsearch-demo)"
    )
    parser.set_defaults(run=_demo)


def _demo(arguments: argparse.Namespace) -> None:
    # These are imported before anything is printed, so that a missing extra is the only message.
    with requires_extra("langchain,llamaindex,backtest"):
        import jinja2  # noqa: F401
        import langchain_core  # noqa: F401
        import llama_index.core  # noqa: F401
        import plotly  # type: ignore[import-untyped]  # noqa: F401
        import tqdm  # noqa: F401

    with BackSearchClient(archive=sample_archive()) as client:
        print("This demo searches a sample archive of FICTION: its countries, firms and events are invented.")
        _show_evidence_growing(client)
        _show_rewritten_page(client)
        _show_backdated_article(client)
        _show_leaking_tool()
        _show_own_search(client)
    _show_backtest(Path(arguments.out))


def _show_evidence_growing(client: BackSearchClient) -> None:
    from langchain_backsearch import BackSearchTool
    from llama_index_backsearch import BackSearchRetriever

    print(f'\n1. One search at three dates: "{_QUERY}" (+ marks what is new)')
    tool, retriever = BackSearchTool(client=client, k=10), BackSearchRetriever(client=client, k=10)
    seen: set[str] = set()
    for date in _DATES:
        with as_of(date):
            hits = json.loads(tool.invoke({"query": _QUERY}))["hits"]
            nodes = retriever.retrieve(_QUERY)
        print(
            f"\n   As of {date}: {len(hits)} hits from the LangChain tool, "
            f"{len(nodes)} from the LlamaIndex retriever"
        )
        for hit in sorted(hits, key=lambda hit: hit["crawl_date"]):
            line = f"{hit['crawl_date'][:10]}  {hit['title']}"
            print(f"   {' ' if line in seen else '+'} {line}")
            seen.add(line)


def _show_rewritten_page(client: BackSearchClient) -> None:
    from langchain_backsearch import BackFetchTool

    print(f"\n2. One page, before and after it was rewritten: {_REWRITTEN}\n")
    for date in _DATES[1:]:
        with as_of(date):
            page = json.loads(BackFetchTool(client=client).invoke({"url": _REWRITTEN}))
        _print_wrapped(f"As of {date}: {page['text']}")


def _show_backdated_article(client: BackSearchClient) -> None:
    from llama_index_backsearch import BackSearchRetriever

    page = client.fetch(_BACKDATED, as_of=_DATES[-1])
    print("\n3. A backdated article stays out\n")
    _print_wrapped(
        f'"{page.title}" claims to be from {page.publish_date:%Y-%m-%d} and gets the vote exactly right. '
        f"It was first captured on {page.crawl_date:%Y-%m-%d}, after the vote."
    )
    for date in _DATES[1:]:
        with as_of(date):
            nodes = BackSearchRetriever(client=client).retrieve(page.title)
        found = any(node.metadata["url"] == _BACKDATED for node in nodes)
        print(f"   As of {date}, a search for its title {'finds' if found else 'does not find'} it.")


def _show_leaking_tool() -> None:
    from langchain_core.tools import tool

    from langchain_backsearch import pin_tool

    @tool
    def prices(ticker: str) -> list[dict[str, object]]:
        """A firm's closing prices."""
        return [{"date": day, "close": close} for day, close in _CLOSES.items()]

    print(f"\n4. Someone else's code would leak, and is refused (as of {_DATES[1]})")
    calls: dict[str, Callable[[], object]] = {
        "A price tool, as it comes:": lambda: prices.invoke({"ticker": "NVC"}),
        "A direct request, in no tool at all:": lambda: urlopen("http://127.0.0.1:9/prices"),
    }
    for label, call in calls.items():
        # The refusal is printed in its place in the story, and not logged too.
        logging.disable(logging.ERROR)
        with as_of(_DATES[1], on_error="record") as run, suppress(LeakError):
            call()
        logging.disable(logging.NOTSET)
        print()
        _print_wrapped(f"{label} LeakError: {str(run.fatal_errors[0]).partition('future. ')[0]}future.")
    with as_of(_DATES[1]) as run:
        rows = pin_tool(prices, date_key="date").invoke({"ticker": "NVC"})
    print()
    _print_wrapped(
        f'With pin_tool(prices, date_key="date"), its last close is from {rows[-1]["date"]}, and '
        f"{run.usage.withheld} later rows were withheld."
    )


def _show_own_search(client: BackSearchClient) -> None:
    def their_agent() -> list[str]:
        search = Request("https://api.tavily.com/search", json.dumps({"query": _QUERY}).encode())
        search.set_proxy("127.0.0.1:9", "https")  # Whatever happens, the demo calls no real service.
        with urlopen(search) as reply:
            return [result["title"] for result in json.load(reply)["results"]]

    print("\n5. Someone else's agent keeps its own web search, and web= answers it from the archive\n")
    with as_of(_DATES[1], web=client):
        titles = their_agent()
    print(f"   As of {_DATES[1]}, its request for Tavily is never sent, and it gets:")
    for title in titles:
        print(f"     {title}")


def _show_backtest(folder: Path) -> None:
    from backsearch._sample.forecasting import DATES, QUESTIONS, keyword_forecaster
    from backsearch.backtesting import backtest

    print(f"\n6. A backtest: a forecaster that counts hopeful and doubtful words, at {len(DATES)} dates\n")
    if (folder / "backtest.db").exists():
        raise ConfigurationError(
            f"{folder} holds a backtest, whose report the demo would replace. Use another --out."
        )
    # Run afresh each time, so that what is shown was computed now and by this version.
    with TemporaryDirectory() as scratch:
        name = "keyword counting on the fictional sample"
        results = backtest(keyword_forecaster, QUESTIONS, DATES, out=scratch, name=name, progress=False)
    print(f"   {'':8}" + "".join(f"{cutoff.date:%b %d}".rjust(8) for cutoff in DATES) + "  outcome")
    for question in QUESTIONS:
        row = [cell.probability for cell in results.cells if cell.question_id == question.id]
        shown = "".join(("failed" if value is None else f"{value:.0%}").rjust(8) for value in row)
        print(f"   {question.id:8}{shown}  {'yes' if question.outcome else 'no'}")
    by_date = results.score().by_date.values()
    print(f"   {'Brier':8}" + "".join(f"{summary.brier:8.2f}" for summary in by_date), end="\n\n")
    print(results.summary())
    print("The stories and the word lists were written together: these scores say nothing about real news.")
    folder.mkdir(parents=True, exist_ok=True)
    print(f"\nOpen the report: {results.write_report(folder.absolute() / 'report.html')}")


def _print_wrapped(text: str) -> None:
    print(textwrap.fill(text, 100, initial_indent="   ", subsequent_indent="     "))
