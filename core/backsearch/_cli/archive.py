"""`backsearch archive`: `add`, `pull`, `withdraw`, `remove`, `upgrade` and `info`."""

import argparse
import os
import sys
import tempfile
import warnings
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backsearch import ConfigurationError
from backsearch._cli.options import (
    Commands,
    add_column_option,
    add_json_option,
    one_line,
    print_json,
    values_of,
)
from backsearch._dates import DATE_ORDERS, format_instant

if TYPE_CHECKING:
    from backsearch.archive import AddReport, Archive, PullReport

_HOSTS_SHOWN = 10
_MOST_SKIPPED_SHOWN = 20
# What to call the counts in the report of an import or a pull.
_COUNT_LABELS = {
    "withdrawn": "withdrawn",
    "duplicates": "already there",
    "tied": "with the URL and time of another, so only one can be found",
    "skipped": "skipped",
    "ignored": "not pages",
    "filtered": "left out by domain",
}


def register(commands: Commands) -> None:
    parser = commands.add_parser("archive", help="build and inspect an archive of your own")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    add = actions.add_parser("add", help="import files or folders, creating the archive if it is missing")
    add.add_argument("archive", metavar="ARCHIVE")
    add.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="Markdown, text, HTML or their folder; JSON, JSONL, CSV, TSV, Parquet, WARC, WET; an archive",
    )
    dating = add.add_mutually_exclusive_group()
    dating.add_argument(
        "--date", help='the date of documents that have none, or "modified" for each file\'s time'
    )
    dating.add_argument("--git", action="store_true", help="every version in the folder's git history")
    add.add_argument("--prefix", metavar="NAME", help="what stands for the folder in its files' URLs")
    add_column_option(add, "url, title, text, crawl_date or publish_date", example="crawl_date=date_download")
    add.add_argument("--tz", metavar="ZONE", help="the time zone of times that have no offset")
    add.add_argument("--date-order", choices=DATE_ORDERS, help="how to read dates such as 01/05/2026")
    add.add_argument(
        "--midnight-is-day",
        action=argparse.BooleanOptionalAction,
        help="whether exactly midnight means that whole day (default: yes, except in WARC, git or archives)",
    )
    add.add_argument("--encoding", metavar="NAME", help="for text files that are not Unicode, such as cp1252")
    _add_domain_options(add)
    add.add_argument("--skip-bad", action="store_true", help="leave out bad rows and list them")
    add.add_argument("--hybrid", action="store_true", help="store embeddings too (a new archive only)")
    add.add_argument("--model", metavar="NAME", help="the same, with this model or folder")
    add_json_option(add)
    add.set_defaults(run=_add)

    _register_pull(actions)

    withdraw = actions.add_parser("withdraw", help="end documents from a date, keeping their past")
    withdraw.add_argument("archive", metavar="ARCHIVE")
    withdraw.add_argument("urls", metavar="URL", nargs="+", help="exactly as it was added")
    withdraw.add_argument("--on", metavar="DATE", required=True, help="when they were withdrawn")
    withdraw.add_argument("--tz", metavar="ZONE", help="the time zone of a time that has no offset")
    withdraw.set_defaults(run=_withdraw)

    remove = actions.add_parser("remove", help="erase every capture of some URLs or domains")
    remove.add_argument("archive", metavar="ARCHIVE")
    remove.add_argument("--url", action="append", help="exactly as it was added; may be repeated")
    remove.add_argument("--domain", action="append", help="with its subdomains; may be repeated")
    add_json_option(remove)
    remove.set_defaults(run=_remove)

    upgrade = actions.add_parser("upgrade", help="index an older archive again, as a new one would be")
    upgrade.add_argument("archive", metavar="ARCHIVE")
    upgrade.add_argument("--model", metavar="FOLDER", help="where the archive's embedding model has moved to")
    upgrade.set_defaults(run=_upgrade)

    info = actions.add_parser("info", help="show an archive's span, hosts and counts")
    info.add_argument("archive", metavar="ARCHIVE")
    info.add_argument("--as-of", metavar="DATE", help="also show the fingerprint at this cutoff")
    add_json_option(info)
    info.set_defaults(run=_info)


def _register_pull(actions: Commands) -> None:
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
    _add_domain_options(news)
    news.add_argument("--workers", metavar="N", type=int, help="processes that extract (default: every core)")


def _add_domain_options(parser: argparse.ArgumentParser) -> None:
    for flag, option, meaning in (
        ("--allow", "allowed_domains", "add only this domain; may be repeated"),
        ("--block", "blocked_domains", "leave out this domain; may be repeated"),
    ):
        parser.add_argument(flag, dest=option, metavar="DOMAIN", action="append", help=meaning)


def _open(path: str | Path, **options: Any) -> "Archive":
    from backsearch.archive import Archive  # other commands must run without its extra

    return Archive(path, **options)


def _add(arguments: argparse.Namespace) -> int:
    path = Path(arguments.archive).expanduser()
    report = _import_into(path, arguments) if path.exists() else _import_into_new(path, arguments)
    if arguments.json:
        print_json(asdict(report))
    else:
        _print_report(arguments.archive, report)
    return 1 if report.skipped and not (report.added or report.duplicates or report.withdrawn) else 0


def _print_report(archive: str, report: "AddReport | PullReport", most_skipped: int | None = None) -> None:
    for reason in report.skipped[:most_skipped]:
        print(one_line(f"skipped {reason}"), file=sys.stderr)
    counts = {**vars(report), "skipped": len(report.skipped)}
    notes = (f", {counts[name]:,} {label}" for name, label in _COUNT_LABELS.items() if counts.get(name))
    print(f"{archive}: {report.added:,} added{''.join(notes)}.")


def _import_into(path: Path, arguments: argparse.Namespace) -> "AddReport":
    options = values_of(arguments, "git", "prefix", "date", "tz", "date_order", "midnight_is_day", "encoding")
    options |= values_of(arguments, "allowed_domains", "blocked_domains", "skip_bad")
    with _open(path, hybrid=arguments.model or arguments.hybrid) as archive:
        return archive.import_file(
            *arguments.files, **options, columns=dict(arguments.column), progress=sys.stderr.isatty()
        )


def _import_into_new(path: Path, arguments: argparse.Namespace) -> "AddReport":
    """Build a new archive under another name, so that a failed or killed import leaves none at `path`.

    Deleting the archive after a failure would not do: another command may be adding to it by then.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{path.name}.unfinished-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        report = _import_into(draft, arguments)
        if not (report.added or report.skipped):
            which = " from the chosen domains" if report.filtered else ""
            raise ConfigurationError(f"The files hold no capture{which}, so no archive was made.")
        if Path(f"{draft}-wal").exists():  # the draft alone would lack what is in its log
            raise ConfigurationError(
                f"The new archive could not be written out as one file, so none was made at {path}. "
                "Check that the disk has room for twice its size, and run the command again."
            )
        if not report.added or _link_if_free(draft, path):
            return report
        with _open(path, hybrid=arguments.model or arguments.hybrid) as archive:
            copied = archive.import_file(draft, progress=sys.stderr.isatty())
    return replace(
        report, added=copied.added, duplicates=report.duplicates + copied.duplicates, tied=copied.tied
    )


def _link_if_free(draft: Path, path: Path) -> bool:
    """Give a finished archive its name. Unlike a rename, a link never replaces another command's file."""
    if any(Path(f"{path}-{log}").exists() for log in ("wal", "journal")):
        return False  # SQLite would apply a deleted archive's log to this one
    try:
        os.link(draft, path)
    except OSError:  # the name is taken, or the file system has no links
        return False
    return True


def _withdraw(arguments: argparse.Namespace) -> None:
    with _open(arguments.archive, create=False) as archive:
        archive.withdraw(arguments.urls, on=arguments.on, tz=arguments.tz)
    print(f"{arguments.archive}: {len(set(arguments.urls)):,} withdrawn.")


def _remove(arguments: argparse.Namespace) -> int:
    if not (arguments.url or arguments.domain):
        raise ConfigurationError("Give --url or --domain.")
    with _open(arguments.archive, create=False) as archive:
        removed = archive.remove(urls=arguments.url, domains=arguments.domain)
    if arguments.json:
        print_json({"removed": removed})
    else:
        advice = "" if removed else " No capture matches; a URL must be exactly as it was added."
        print(f"{arguments.archive}: {removed:,} removed.{advice}")
    return 0 if removed else 1


def _upgrade(arguments: argparse.Namespace) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*archive upgrade")  # the advice to run this very command
        archive = _open(arguments.archive, create=False, hybrid=arguments.model or False)
    with archive:
        archive.upgrade(progress=sys.stderr.isatty())
        info = archive.info()
    print(f"{arguments.archive}: {info.captures:,} indexed again, in format {info.format_version}.")


def _info(arguments: argparse.Namespace) -> None:
    with _open(arguments.archive, create=False) as archive:
        facts = {
            name: format_instant(value) if isinstance(value, datetime) else value
            for name, value in asdict(archive.info()).items()
        }
        if arguments.as_of is not None:
            facts["fingerprint"] = archive.fingerprint(arguments.as_of)
    if arguments.json:
        print_json(facts)
        return
    hosts = facts.pop("hosts")
    assert isinstance(hosts, dict)
    for name, value in {**facts, "hosts": len(hosts)}.items():
        print(f"{name.replace('_', ' '):<17}{one_line(str('none' if value is None else value))}")
    for host, count in list(hosts.items())[:_HOSTS_SHOWN]:
        print(f"{count:>15,}  {one_line(host) or '(no host)'}")


def _pull(arguments: argparse.Namespace) -> int:
    from backsearch.archive import pull_cc_news, pull_wikipedia_events

    options = values_of(arguments, "dates", "contact", "base_url", "dry_run")
    if arguments.collection == "cc-news":
        options |= values_of(arguments, "allowed_domains", "blocked_domains", "workers")
        report = pull_cc_news(arguments.archive, **options)
    else:
        report = pull_wikipedia_events(arguments.archive, **options)
    if arguments.json:
        print_json(asdict(report))
    elif not arguments.dry_run:
        _print_report(arguments.archive, report, _MOST_SKIPPED_SHOWN)
    if report.unfinished_from and not arguments.dry_run:
        return 1
    has_anything = report.added or report.duplicates or report.already_pulled
    return 1 if report.skipped and not (has_anything or arguments.dry_run) else 0
