"""`backsearch archive pull`."""

import argparse
from dataclasses import asdict

from backsearch._cli.options import Commands, add_json_option
from backsearch._cli.output import print_added, print_json

_MOST_SKIPPED_SHOWN = 20


def register(actions: Commands) -> None:
    pull = actions.add_parser("pull", help="download dated news, creating the archive if it is missing")
    pull.add_argument("archive", metavar="ARCHIVE")
    collections = pull.add_subparsers(title="collections", dest="collection", required=True)
    events = collections.add_parser("wikipedia-events", help="Wikipedia's Current events (CC BY-SA)")
    news = collections.add_parser("cc-news", help="Common Crawl's news pages (about 10 GB or more a day)")
    for parser, base_url in ((events, "another wiki's api.php"), (news, "a mirror of Common Crawl's data")):
        parser.add_argument(
            "--dates", required=True, metavar="FIRST..LAST", help="a range of days, or one day"
        )
        parser.add_argument("--contact", metavar="EMAIL", help="your address (default: BACKSEARCH_CONTACT)")
        parser.add_argument("--base-url", metavar="URL", help=base_url)
        parser.add_argument("--dry-run", action="store_true", help="only state the size of the download")
        add_json_option(parser)
        parser.set_defaults(run=_pull)
    news.add_argument(
        "--allow", metavar="DOMAIN", action="append", help="add only this domain; may be repeated"
    )
    news.add_argument("--block", metavar="DOMAIN", action="append", help="leave it out; may be repeated")
    news.add_argument("--workers", metavar="N", type=int, help="processes that extract (default: every core)")


def _pull(arguments: argparse.Namespace) -> int:
    from backsearch.archive import pull_cc_news, pull_wikipedia_events

    options = {name: getattr(arguments, name) for name in ("dates", "contact", "base_url", "dry_run")}
    if arguments.collection == "cc-news":
        options.update(
            allowed_domains=arguments.allow, blocked_domains=arguments.block, workers=arguments.workers
        )
        report = pull_cc_news(arguments.archive, **options)
    else:
        report = pull_wikipedia_events(arguments.archive, **options)
    if arguments.json:
        print_json(asdict(report))
    elif not arguments.dry_run:
        others = {
            "already there": report.duplicates,
            "left out by domain": report.filtered,
            "skipped": len(report.skipped),
        }
        print_added(arguments.archive, report.added, others, report.skipped[:_MOST_SKIPPED_SHOWN])
    has_anything = report.added or report.duplicates or report.already_pulled
    return 1 if report.skipped and not (has_anything or arguments.dry_run) else 0
