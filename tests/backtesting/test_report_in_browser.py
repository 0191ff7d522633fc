import dataclasses
import re
import shutil

import pytest

from backsearch import ToolCall
from backsearch.backtesting import Question, date_range
from tests.backtesting.forecasters import ANSWERS, DATES, EVERY_KIND, QUESTIONS, count_hits
from tests.backtesting.reports import MARKUP, run_with_markup
from tests.support.service import EARLY

pytestmark = pytest.mark.browser

MANY = [Question(n, f"Will event {n} happen?", outcome=False, resolved_on="2030-01-01") for n in range(40)]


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
        page.set_default_timeout(180_000)  # A loaded machine is slow to compile Plotly.
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda sent: sent.url.endswith(".html") or problems.append(sent.url))

        def open_report(report):
            page.goto(report.as_uri())
            return page

        yield open_report
        browser.close()
    assert not problems


def test_the_charts_are_drawn_offline(service, run, open_report):
    """Each question's curve has its probabilities, beside the scores by date and the calibration."""
    page = open_report(run(count_hits, QUESTIONS, DATES).write_report())
    curves = page.eval_on_selector_all("#questions .js-plotly-plot", "all => all.map(each => each.data[0].y)")
    assert curves == [[0.25, 0.5]] * 3
    assert page.locator("#by-date .annotation-text").all_text_contents() == ["n=3", "n=3"]
    assert page.locator("#calibration .point").count() == 2
    assert "25% to 50%" in page.inner_text("#moves")


def test_markup_shows_as_text_and_only_web_links_are_links(service, run, tmp_path, open_report):
    """Nothing from a question, a rationale, an error or the archive becomes an element."""
    page = open_report(run_with_markup(service, run, tmp_path / "other"))
    page.click("#questions button")
    page.wait_for_selector("#detail[open]")
    for part in (
        "h1",
        "#verdict",
        "#comparison",
        "#manifest",
        "#questions",
        "#moves",
        "#failures",
        "#detail",
    ):
        assert MARKUP in page.inner_text(part)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.broken") is None
    assert page.locator("#moves li").count() == 2
    assert set(page.eval_on_selector_all("li a", "all => all.map(a => a.protocol)")) == {"https:"}


def test_two_thousand_questions_are_paged_filtered_and_sorted(run, open_report):
    """Only a page of charts exists at a time, and any question can be found."""
    questions = [
        Question(n, f"Will event number {n} happen?", outcome=False, resolved_on="2030-01-01")
        for n in range(2000)
    ]
    page = open_report(run(lambda question: int(question.id) / 2000, questions, DATES).write_report())
    page.click("#next")
    assert page.inner_text("#position") == "13–24 of 2000"
    assert page.locator("#questions .js-plotly-plot").count() == 12
    page.select_option("#order", "missed")
    assert "number 1999" in page.locator("#questions button").first.inner_text()
    page.fill("#filter", "NUMBER 1234")
    page.get_by_text("1–1 of 1", exact=True).wait_for()


def test_a_move_links_to_its_detail_with_the_calls_and_all_the_evidence(service, run, tmp_path, open_report):
    other = run(lambda _: 0.9, QUESTIONS, DATES, out=tmp_path / "other", name="bold")
    results = run(count_hits, QUESTIONS, DATES)
    call = ToolCall("prices", "tool", "trusted", '{"ticker": "ARD"}')
    results.cells[1] = dataclasses.replace(results.cells[1], tool_calls=(call,))
    page = open_report(results.write_report(against=other))
    page.click("#moves a.question")
    move = page.locator("#detail[open] .largest")
    for text in ("Largest move: 25% to 50%", 'prices {"ticker": "ARD"} trusted', "Evidence (2)"):
        assert text in move.inner_text()
    assert move.get_by_text("new", exact=True).count() == 1
    curves = page.eval_on_selector("#detail .js-plotly-plot", "chart => chart.data.map(trace => trace.y)")
    assert curves == [[0.25, 0.5], [0.9, 0.9]]
    page.go_back()
    page.wait_for_selector("#detail", state="hidden")


def test_after_back_the_controls_and_the_list_agree(run, tmp_path, open_report):
    def state():
        first = page.locator("#questions button").first.inner_text()
        return page.input_value("#filter"), page.input_value("#order"), page.inner_text("#position"), first

    page = open_report(run(lambda question: int(question.id) / 40, MANY, EARLY).write_report())
    page.select_option("#order", "missed")
    page.fill("#filter", "1")
    page.get_by_text("1–12 of 13", exact=True).wait_for()
    page.click("#next")
    expected = ("1", "missed", "13–13 of 13", "Will event 1 happen?")
    (tmp_path / "elsewhere.html").write_text("<link rel=icon href=data:,>")
    page.goto((tmp_path / "elsewhere.html").as_uri())
    page.go_back()
    assert state() == expected
    for _ in range(2):
        page.click("#questions button")
        page.click("#detail[open] form button")
        page.wait_for_url("**/report.html")
    page.reload()
    assert state() == expected


def test_a_run_of_one_date_has_that_date_on_its_axes(run, open_report):
    page = open_report(run(lambda _: 0.5, QUESTIONS, EARLY).write_report())
    assert page.locator(":is(#questions, #by-date) .xtick").all_text_contents() == ["Jan 15, 2026"] * 4


def test_on_a_dark_phone_the_legend_is_clear_and_close_is_in_reach(run, open_report):
    page = open_report(run(lambda _: 0.5, QUESTIONS, date_range("2026-01-01", "2026-01-30")).write_report())
    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    legend, chart = (
        page.locator(f"#by-date .{part}").bounding_box() for part in ("legend", "js-plotly-plot")
    )
    assert legend["y"] + legend["height"] <= chart["y"]
    page.click("#questions button")
    page.locator("#detail[open] .entry").last.scroll_into_view_if_needed()
    assert 0 < page.locator("#detail form button").bounding_box()["y"] < 100


def titles(page):
    return page.locator("#questions button").all_inner_texts()


def test_the_worst_scores_are_ranked_within_a_kind(run, open_report):
    """A CRPS of 10 cases is not worse than a Brier score of 0.56."""
    questions = [
        *EVERY_KIND,
        Question("miss", "Missed?", outcome=False, resolved_on="2030-01-01"),
        Question("open", "Open?"),
    ]
    page = open_report(run(lambda view: ANSWERS.get(view.id, 0.75), questions, EARLY).write_report())
    page.select_option("#order", "missed")
    assert titles(page) == ["Missed?", "Will it cut?", "What will it do?", "How many?", "Open?"]


def test_a_failed_cell_is_drawn_below_the_scale(run, open_report):
    page = open_report(
        run(lambda view: 0 if str(view.as_of) == EARLY else None, QUESTIONS[:1], DATES).write_report()
    )
    zero, failed = (page.locator(f"#questions .{axes} .point").bounding_box() for axes in ("xy", "xy2"))
    assert failed["y"] > zero["y"] + zero["height"]


def test_the_reader_chooses_which_two_runs_to_compare(run, tmp_path, open_report):
    def wrong_on(id):
        return run(lambda view: float(view.id == id), MANY[:3], EARLY, out=tmp_path / id, name=f"run {id}")

    page = open_report(wrong_on("0").write_report(against=[wrong_on("1"), wrong_on("2")]))
    page.select_option("#order", "disputed")
    assert titles(page)[-1] == "Will event 2 happen?"
    page.select_option("#pair", label="run 1 against run 2")
    page.reload()
    assert titles(page)[-1] == "Will event 0 happen?"
    assert "1.000 against 0.000 (run 1 against run 2)" in page.locator("#questions small").first.inner_text()
    assert page.locator("#pairs a:visible").all_inner_texts() == [
        "Will event 1 happen?",
        "Will event 2 happen?",
    ]


def test_a_late_document_is_marked_where_the_banner_links_to_it(service, run, open_report):
    results = run(count_hits, QUESTIONS[:1], DATES)
    results.cells[0] = dataclasses.replace(results.cells[0], evidence=results.cells[1].evidence)
    page = open_report(results.write_report())
    page.click("#audit a")
    assert re.match("Cut from hosted, captured .* after the cutoff", page.inner_text("#detail[open] .late"))


def test_on_a_phone_no_table_is_cut_or_untitled_and_the_contents_stay_in_reach(run, tmp_path, open_report):
    priced = {
        "market_price": 0.3,
        "market_price_at": "2026-01-01",
        "deadline": "2026-06-01",
        "tags": ["rates"],
    }
    questions = [Question(n, "Will it?", outcome=n % 2, **priced) for n in range(6)]
    others = [run(lambda _: 0.1, questions, DATES, out=tmp_path / name, name=name) for name in "ab"]
    page = open_report(run(lambda view: int(view.id) / 6, questions, DATES).write_report(against=others))
    page.set_viewport_size({"width": 360, "height": 640})
    page.reload()
    assert page.eval_on_selector_all(".scroll", "all => all.filter(e => e.scrollWidth > e.clientWidth)") == []
    assert page.locator("#tags thead th:visible").all_inner_texts() == ["By tag"]
    for link in reversed(page.locator("nav a").all()):
        link.click()
        assert link.bounding_box()["y"] == 0
        assert 0 < page.locator(link.get_attribute("href")).bounding_box()["y"] < 640


def test_each_option_has_its_own_colour_and_a_hover_names_it(run, open_report):
    options = ["<b>Other</b>", *"ABCDEFGHIJKLM"]
    known = {"resolved_on": "2030-01-01"}
    questions = [
        Question("choice", "Which?", options=options, outcome=options[0], **known),
        Question("small", "What share?", unit="share", outcome=0.0004, **known),
    ]
    answers = {"choice": {options[0]: 0.9, "A": 0.1}, "small": {0.5: 0.000368}}
    page = open_report(run(lambda view: answers[view.id], questions, EARLY).write_report())
    charts = page.locator("#questions .js-plotly-plot").all()
    assert len(set(charts[0].evaluate("chart => chart.data.map(trace => trace.line.color)"))) == 14
    for chart, says in zip(charts, ["<b>Other</b> 90%", "0.000368"], strict=True):
        chart.locator(".point").first.hover(force=True)
        assert chart.locator(".hovertext").text_content().endswith(f": {says}")
