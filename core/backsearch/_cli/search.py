"""`backsearch search` and `backsearch fetch`."""

import argparse
import sys
import textwrap

from backsearch import Hit, Page
from backsearch._cli.options import (
    Commands,
    add_cutoff_options,
    add_json_option,
    add_recency_options,
    add_source_options,
    client_from,
    cutoff_from,
)
from backsearch._cli.output import one_line, print_json, printable


def register(commands: Commands) -> None:
    search = commands.add_parser("search", help="search as of a date")
    search.add_argument("query", nargs="+", metavar="QUERY")
    search.add_argument("-k", "--k", type=int, default=5, help="how many hits (default: 5)")
    domains = search.add_mutually_exclusive_group()
    domains.add_argument("--allow", action="append", metavar="DOMAIN", help="only this site; may be repeated")
    domains.add_argument("--block", action="append", metavar="DOMAIN", help="not this site; may be repeated")
    add_recency_options(search)
    search.set_defaults(run=_search)

    fetch = commands.add_parser("fetch", help="read a page as of a date")
    fetch.add_argument("url", metavar="URL")
    fetch.add_argument("--prompt", help="a question, for a summary or excerpts instead of the whole text")
    fetch.set_defaults(run=_fetch)

    for parser in (search, fetch):
        add_cutoff_options(parser)
        add_json_option(parser)
        add_source_options(parser)


def _search(arguments: argparse.Namespace) -> None:
    cutoff = cutoff_from(arguments)
    result = client_from(arguments).search(
        " ".join(arguments.query),
        as_of=cutoff,
        k=arguments.k,
        allowed_domains=arguments.allow,
        blocked_domains=arguments.block,
        max_age_days=arguments.max_age_days,
        half_life_days=arguments.half_life_days,
    )
    if arguments.json:
        print_json(result.model_dump(mode="json"))
        return
    print(f"{len(result.hits) or 'No'} {'hit' if len(result.hits) == 1 else 'hits'} as of {result.as_of}")
    if result.note:
        print(f"backsearch: {result.note}", file=sys.stderr)
    for rank, hit in enumerate(result.hits, start=1):
        print(f"\n{rank:>2}. {one_line(hit.title) or '(no title)'}\n    {_provenance(hit)}")
        print(textwrap.fill(one_line(hit.snippet), 100, initial_indent="    ", subsequent_indent="    "))


def _fetch(arguments: argparse.Namespace) -> None:
    cutoff = cutoff_from(arguments)
    page = client_from(arguments).fetch(arguments.url, as_of=cutoff, prompt=arguments.prompt)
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
