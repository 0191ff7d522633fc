"""`backsearch serve`."""

import argparse

from backsearch import sample_archive
from backsearch._cli.listening import add_listening_options, key_from, run_app
from backsearch._cli.options import Commands


def register(commands: Commands) -> None:
    summary = "offer an archive over the hosted service's protocol"
    parser = commands.add_parser("serve", help=summary, description=summary.capitalize() + ".")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("archive", metavar="ARCHIVE", nargs="?", help="the archive's file")
    source.add_argument("--sample", action="store_true", help="the built-in sample archive (fiction)")
    add_listening_options(parser, port=8750)
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    from backsearch._servers.hosted import coverage_of, create_app
    from backsearch.archive import Archive

    key = key_from(arguments)
    with Archive(sample_archive() if arguments.sample else arguments.archive, create=False) as archive:
        coverage_of(archive)
        archive.search("ready", as_of="1970-01-01")  # loads the index and any model, or fails now
        name = "the sample archive (fiction)" if arguments.sample else arguments.archive
        run_app(create_app(archive, api_key=key), arguments, name)
