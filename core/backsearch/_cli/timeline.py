"""`backsearch timeline`."""

import argparse
from datetime import datetime

from backsearch._cli.dates import add_dates_options, dates_from
from backsearch._cli.options import (
    Commands,
    add_json_option,
    add_recency_options,
    add_source_options,
    client_from,
)
from backsearch._cli.output import one_line, print_json


def register(commands: Commands) -> None:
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
    captures_seen: set[tuple[str, datetime]] = set()
    urls_seen: set[str] = set()
    entries = []
    for cutoff in dates:
        result = client.search(
            " ".join(arguments.query),
            as_of=cutoff,
            k=arguments.k,
            max_age_days=arguments.max_age_days,
            half_life_days=arguments.half_life_days,
        )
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
