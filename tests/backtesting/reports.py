"""Reading a report without a browser, and a run in which every piece of text is markup."""

import html
import json
import re

from backsearch import BackSearchClient
from backsearch.backtesting import Forecast, Question
from tests.backtesting.forecasters import DATES
from tests.support.service import EARLY_PAGE, capture

MARKUP = '</script><img src=x onerror="window.broken=1"><!--<script>{{ 7*7 }}'


def source_of(report, id):
    page = report.read_text(encoding="utf-8")
    return re.search(rf'<(\w+) id="{id}".*?</\1>', page, re.DOTALL)[0]


def text_of(report, id):
    return html.unescape(" ".join(re.sub(r"<[^>]+>", " ", source_of(report, id)).split()))


def data_of(report):
    return json.loads(
        re.search(r'type="application/json">(.*?)</script>', report.read_text(encoding="utf-8"))[1]
    )


def run_with_markup(service, run, other_folder):
    """The report of such a run, against another."""
    service.captures = [
        EARLY_PAGE,
        capture("javascript:window.broken=1", "2026-03-01T09:00:00Z", title=MARKUP),
        capture('https://wire.example/"><b>', "2026-03-02T09:00:00Z", title=MARKUP),
    ]

    def forecaster(question):
        share = len(BackSearchClient().search(question.text).hits) / 4
        if question.id == "fails":
            raise ValueError(MARKUP)
        answers = {"binary": share, "choice": {MARKUP: 0.5, "b": 0.5}, "numeric": {0.5: 1}}
        return Forecast(answers[question.kind], MARKUP, {MARKUP: MARKUP})

    questions = [
        Question(MARKUP, MARKUP, outcome=True, resolved_on="2030-01-01"),
        Question("fails", "Fails?", outcome=False, resolved_on="2030-01-01"),
        Question("choice", "Which?", options=[MARKUP, "b"], outcome=MARKUP, resolved_on="2030-01-01"),
        Question("numeric", "How many?", unit=MARKUP, outcome=2, resolved_on="2030-01-01"),
    ]
    other = run(lambda _: 0.5, questions[:1], DATES, name=f"other {MARKUP}", out=other_folder)
    return run(forecaster, questions, DATES, name=MARKUP, config={MARKUP: MARKUP}).write_report(against=other)
