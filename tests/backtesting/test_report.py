import csv
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from backsearch import BackSearchClient
from backsearch.backtesting import Forecast, Question, load_results
from tests.backtesting.forecasters import DATES, QUESTIONS, count_hits
from tests.support.service import EARLY, EARLY_PAGE, capture

MARKUP = '</script><img src=x onerror="window.broken=1"><!--<script>{{ 7*7 }}'


def text_of(report, id):
    found = re.search(rf'id="{id}"[^>]*>(.*?)</(?:p|table)>', report.read_text(encoding="utf-8"), re.DOTALL)
    return " ".join(re.sub(r"<[^>]+>", " ", found[1]).split())


def data_of(report):
    return json.loads(
        re.search(r'type="application/json">(.*?)</script>', report.read_text(encoding="utf-8"))[1]
    )


@pytest.fixture
def marked_up(service, run):
    """A run in which every piece of text is markup."""
    service.captures = [
        EARLY_PAGE,
        capture("javascript:window.broken=1", "2026-03-01T09:00:00Z", title=MARKUP),
        capture('https://wire.example/"><b>', "2026-03-02T09:00:00Z", title=MARKUP),
    ]

    def forecaster(question):
        hits = BackSearchClient().search(question.text).hits
        if question.id == "fails":
            raise ValueError(MARKUP)
        return Forecast(len(hits) / 4, MARKUP)

    questions = [Question(MARKUP, MARKUP, outcome=True), Question("fails", "Fails?", outcome=False)]
    return run(forecaster, questions, DATES, name=MARKUP)


def test_the_report_holds_the_audit_scores_and_moves(service, run, out, tmp_path):
    """A move lists only the articles that its question had not been served before."""
    other = run(lambda _: 0.5, QUESTIONS, DATES, out=tmp_path / "other", name="no search")
    report = run(count_hits, QUESTIONS, DATES).write_report(against=other)
    assert report == out / "report.html"
    assert "served 9 documents (2 distinct), and none postdates its cutoff" in text_of(report, "audit")
    assert re.search(r"This run 6 0\.240 .* no search 6 0\.250 .* 6 -0\.010", text_of(report, "overall"))
    data = data_of(report)
    number, _, after = data["moves"][0]
    assert [data["documents"][at][1] for at in data["questions"][number]["cells"][after]["fresh"]] == ["Cut"]


def test_the_audit_is_computed_from_the_evidence(service, run, out):
    """A late document in the file turns the line into a warning."""
    run(count_hits, QUESTIONS[:1], EARLY)
    with closing(sqlite3.connect(out / "backtest.db", isolation_level=None)) as database:
        database.execute("UPDATE cells SET details = replace(details, '2026-01-10', '2026-01-16')")
    assert "of which 1 came after the cutoff" in text_of(load_results(out).write_report(), "audit")


def test_a_run_with_nothing_to_score_still_has_a_report(run):
    """It says that the run is incomplete and that nothing was served."""
    report = run(lambda _: None, QUESTIONS, DATES).write_report()
    assert "6 cells failed" in text_of(report, "incomplete")
    assert "served no documents" in text_of(report, "audit")


def test_markup_is_escaped_everywhere(marked_up):
    """It reaches the page's data intact, and its source nowhere."""
    report = marked_up.write_report()
    assert "<img src=x" not in report.read_text(encoding="utf-8")
    assert data_of(report)["questions"][0]["text"] == MARKUP


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        ("=1+1", "'=1+1"),
        ("\t\r @SUM(A1)", "'@SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("a;+1", "a;'+1"),
        ("a\n=1", "a =1"),
        ('Zoë said "5-4, at 3"', 'Zoë said "5-4, at 3"'),
    ],
)
def test_csv_holds_no_formula(run, text, saved):
    """Text that a spreadsheet would evaluate is marked as text, and numbers stay numbers."""
    path = run(lambda _: Forecast(0.25, text), [Question(text, text, outcome=True)], EARLY).write_csv()
    with path.open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert [row[name] for name in ("question_id", "question", "rationale")] == [saved] * 3
    assert (row["as_of"], row["probability"], row["outcome"]) == (EARLY, "0.25", "1")


@pytest.fixture
def open_report():
    """Open a report in Chromium; the test fails if the page logs an error or asks for anything."""
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        page = browser.new_page(offline=True)
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda sent: sent.url.endswith("report.html") or problems.append(sent.url))

        def open_report(results):
            page.goto(results.write_report().as_uri())
            return page

        yield open_report
        browser.close()
    assert not problems


@pytest.mark.browser
def test_the_charts_are_drawn_offline(service, run, open_report):
    """Each question's curve has its probabilities, beside the scores by date and the calibration."""
    page = open_report(run(count_hits, QUESTIONS, DATES))
    curves = page.eval_on_selector_all("#questions .js-plotly-plot", "all => all.map(each => each.data[0].y)")
    assert curves == [[0.25, 0.5]] * 3
    assert page.locator("#by-date .annotation-text").all_text_contents() == ["n=3", "n=3"]
    assert page.locator("#calibration .point").count() == 2
    assert "25% → 50%" in page.inner_text("#moves")


@pytest.mark.browser
def test_markup_shows_as_text_and_only_web_links_are_links(marked_up, open_report):
    """Nothing from a question, a rationale, an error or the archive becomes an element."""
    page = open_report(marked_up)
    page.click("#questions button")
    for part in ("h1", "#questions", "#moves", "#failures", "#detail"):
        assert MARKUP in page.inner_text(part)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.broken") is None
    assert page.locator("#moves li").count() == 2
    assert (
        page.eval_on_selector_all("#moves a, #detail a", "all => all.map(a => a.protocol)") == ["https:"] * 3
    )


@pytest.mark.browser
def test_two_thousand_questions_are_paged_filtered_and_sorted(run, open_report):
    """Only a page of charts exists at a time, and any question can be found."""
    questions = [Question(n, f"Will event number {n} happen?", outcome=False) for n in range(2000)]
    page = open_report(run(lambda question: int(question.id) / 2000, questions, DATES))
    page.click("#next")
    assert page.inner_text("#position") == "13–24 of 2000"
    assert page.locator("#questions .js-plotly-plot").count() == 12
    page.select_option("#order", "missed")
    assert "number 1999" in page.locator("#questions button").first.inner_text()
    page.fill("#filter", "NUMBER 1234")
    page.get_by_text("1–1 of 1", exact=True).wait_for()
