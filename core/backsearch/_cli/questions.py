"""The options that name a file of questions and say how to read it."""

import argparse
from typing import TYPE_CHECKING

from backsearch._cli.options import add_column_option
from backsearch._dates import DATE_ORDERS

if TYPE_CHECKING:
    from backsearch.backtesting import Question


def add_question_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--questions", required=True, metavar="FILE", help="CSV, JSON Lines or ForecastBench")
    parser.add_argument("--resolutions", metavar="FILE", help="the resolution set of ForecastBench questions")
    add_column_option(parser, "a question's text, outcome, resolved_on or other field", example="text=title")
    parser.add_argument("--date-order", choices=DATE_ORDERS, help="how the file writes 01/05/2026")
    parser.add_argument("--encoding", help="the file's encoding if it is not Unicode, such as cp1252")


def questions_from(arguments: argparse.Namespace) -> list["Question"]:
    from backsearch.backtesting import load_questions

    return load_questions(
        arguments.questions,
        arguments.resolutions,
        columns=dict(arguments.column),
        date_order=arguments.date_order,
        encoding=arguments.encoding,
    )
