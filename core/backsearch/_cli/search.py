"""The commands that look at sources: `search`, `fetch` and `timeline`."""

import argparse
import sys
import textwrap
from datetime import datetime

from backsearch import Hit, Page
from backsearch._cli.options import (
    Commands,
    add_cutoff_options,
    add_dates_options,
    add_json_option,
    add_recency_options,
    add_source_options,
    add_summaries_option,
    client_from,
    cutoff_from,
    dates_from,
    one_line,
    print_json,
    printable,
    recency_from,
)


def register(commands: Commands) -> None:
    search = commands.add_parser("search", help="search as of a date")
    search.add_argument("query", nargs="+", metavar="QUERY")
    search.add_argument("-k", "--k", type=int, default=5, help="how many hits (default: 5)")
    search.add_argument("--allow", action="append", metavar="DOMAIN", help="only this site; may be repeated")
    search.add_argument("--block", action="append", metavar="DOMAIN", help="not this site; may be repeated")
    add_recency_options(search)
    search.set_defaults(run=_search)

    fetch = commands.add_parser("fetch", help="read a page as of a date")
    fetch.add_argument("url", metavar="URL")
    fetch.add_argument(
        "--prompt", help="a question, for the passages that answer it instead of the whole text"
    )
    add_summaries_option(fetch)
    fetch.set_defaults(run=_fetch)

    for parser in (search, fetch):
        add_cutoff_options(parser)
        add_json_option(parser)
        add_source_options(parser)
    _register_timeline(commands)


def _search(arguments: argparse.Namespace) -> None:
    cutoff = cutoff_from(arguments)
    result = client_from(arguments).search(
        " ".join(arguments.query),
        as_of=cutoff,
        k=arguments.k,
        allowed_domains=arguments.allow,
        blocked_domains=arguments.block,
        **recency_from(arguments),
    )
    if arguments.json:
        print_json(result.model_dump(mode="json"))
        return
    print(f"{len(result.hits) or 'No'} {'hit' if len(result.hits) == 1 else 'hits'} as of {result.as_of}")
    if result.note:
        print(f"backsearch: {result.note}", file=sys.stderr)
    for rank, hit in enumerate(result.hits, start=1):
        print(f"\n{rank:>2}. {one_line(hit.title) or '(no title)'}\n    {_provenance(hit)}")
        for line in filter(str.strip, hit.snippet.splitlines()):  # A snippet may be a table.
            print(textwrap.fill(one_line(line), 100, initial_indent="    ", subsequent_indent="    "))


def _fetch(arguments: argparse.Namespace) -> None:
    cutoff = cutoff_from(arguments)
    page = client_from(arguments).fetch(
        arguments.url, as_of=cutoff, prompt=arguments.prompt, allow_summaries=bool(arguments.summaries)
    )
    if arguments.json:
        print_json(page.model_dump(mode="json"))
        return
    print(f"{one_line(page.title) or '(no title)'}\n{_provenance(page)}, as of {page.as_of}\n")
    if page.redirect_to:
        print(f"Redirects to {one_line(page.redirect_to)}")
    if page.summary_kind:
        print(f"{page.summary_kind.capitalize()}:")
    print(printable(page.summary or page.text))


def _provenance(document: Hit | Page) -> str:
    return f"{one_line(document.url)}  captured {document.crawl_date:%Y-%m-%d %H:%M} UTC"


def _register_timeline(commands: Commands) -> None:
    parser = commands.add_parser(
        "timeline", help="show what a search found at each date that it had not before"
    )
    parser.add_argument("query", nargs="+", metavar="QUERY")
    parser.add_argument("-k", "--k", type=int, default=10, help="how many hits at each date (default: 10)")
    add_dates_options(parser)
    add_recency_options(parser)
    add_json_option(parser)
    add_source_options(parser)
    parser.set_defaults(run=_timeline)


def _timeline(arguments: argparse.Namespace) -> None:
    dates, client = dates_from(arguments), client_from(arguments)
    query = " ".join(arguments.query)
    captures_seen: set[tuple[str, datetime]] = set()
    urls_seen: set[str] = set()
    entries = []
    for cutoff in dates:
        result = client.search(query, as_of=cutoff, k=arguments.k, **recency_from(arguments))
        new = [hit for hit in result.hits if (hit.url, hit.crawl_date) not in captures_seen]
        new.sort(key=lambda hit: hit.crawl_date)
        if arguments.json:
            dumped = [hit.model_dump(mode="json") for hit in new]
            entries.append({"as_of": str(result.as_of), "hit_count": len(result.hits), "new": dumped})
        else:
            print(f"{result.as_of}  {len(result.hits)} found, {len(new)} new")
            for hit in new:
                note = "  (captured again)" if hit.url in urls_seen else ""
                print(f"  {hit.crawl_date:%Y-%m-%d}  {one_line(hit.title)}{note}\n{'':14}{one_line(hit.url)}")
        captures_seen.update((hit.url, hit.crawl_date) for hit in new)
        urls_seen.update(hit.url for hit in new)
    if arguments.json:
        print_json(entries)
