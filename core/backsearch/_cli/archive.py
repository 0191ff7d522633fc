"""`backsearch archive add` and `backsearch archive info`."""

import argparse
import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from backsearch import ConfigurationError
from backsearch._cli.options import Commands, add_json_option
from backsearch._cli.output import one_line, print_json
from backsearch._dates import format_instant

_HOSTS_SHOWN = 10


def register(commands: Commands) -> None:
    parser = commands.add_parser("archive", help="build and inspect an archive of your own")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    add = actions.add_parser("add", help="import files, creating the archive if it is missing")
    add.add_argument("archive", metavar="ARCHIVE")
    add.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="JSON Lines, JSON, CSV, TSV, Parquet, WARC, WET or an archive",
    )
    add.add_argument(
        "--column",
        metavar="FIELD=NAME",
        type=_mapping,
        action="append",
        default=[],
        help="your column for url, title, text, crawl_date or publish_date; may be repeated",
    )
    add.add_argument("--tz", metavar="ZONE", help="the time zone of times that have no offset")
    add.add_argument("--skip-bad", action="store_true", help="leave out bad rows and list them")
    add.add_argument("--hybrid", action="store_true", help="store embeddings too (a new archive only)")
    add.add_argument("--model", metavar="NAME", help="the same, with this model or folder")
    add_json_option(add)
    add.set_defaults(run=_add)

    info = actions.add_parser("info", help="show an archive's span, hosts and counts")
    info.add_argument("archive", metavar="ARCHIVE")
    info.add_argument("--as-of", metavar="DATE", help="also show the fingerprint at this cutoff")
    add_json_option(info)
    info.set_defaults(run=_info)


def _mapping(text: str) -> tuple[str, str]:
    field, _, name = text.partition("=")
    if not name:
        raise argparse.ArgumentTypeError("write it like crawl_date=date_download")
    return field, name


def _add(arguments: argparse.Namespace) -> int:
    from backsearch.archive import Archive

    is_new = not Path(arguments.archive).expanduser().exists()
    with Archive(arguments.archive, hybrid=arguments.model or arguments.hybrid) as archive:
        try:
            report = archive.import_file(
                *arguments.files,
                columns=dict(arguments.column),
                tz=arguments.tz,
                skip_bad=arguments.skip_bad,
                progress=sys.stderr.isatty(),
            )
            if is_new and not (report.added or report.skipped):
                raise ConfigurationError("The files hold no capture, so no archive was made.")
        except BaseException:
            if is_new and archive.span() is None:  # left behind, it would answer "no results"
                archive.close()
                archive.path.unlink()
            raise
    if arguments.json:
        print_json(asdict(report))
    else:
        for reason in report.skipped:
            print(one_line(f"skipped {reason}"), file=sys.stderr)
        others = {
            "already there": report.duplicates,
            "with the URL and time of another, so only one can be found": report.tied,
            "skipped": len(report.skipped),
            "not pages": report.ignored,
        }
        notes = "".join(f", {count:,} {label}" for label, count in others.items() if count)
        print(f"{arguments.archive}: {report.added:,} added{notes}.")
    return 1 if report.skipped and not (report.added or report.duplicates) else 0


def _info(arguments: argparse.Namespace) -> None:
    from backsearch.archive import Archive

    with Archive(arguments.archive, create=False) as archive:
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
