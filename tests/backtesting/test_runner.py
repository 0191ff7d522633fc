import asyncio
import dataclasses
from contextlib import suppress
from decimal import Decimal

import pytest

import backsearch
from backsearch import BackSearchClient, as_of, current_as_of
from backsearch.backtesting import (
    Forecast,
    NotScorableError,
    Question,
    abacktest,
    load_results,
    parse_probability,
)
from backsearch.tools import SearchTool
from tests.backtesting.forecasters import DATES, QUESTIONS, count_hits, count_hits_async
from tests.support.service import EARLY, LATE, LATE_PAGE, Fault


class AsyncCallable:
    async def __call__(self, question):
        return await count_hits_async(question)


@pytest.mark.parametrize(
    "forecaster", [count_hits, count_hits_async, AsyncCallable(), lambda question: count_hits_async(question)]
)
def test_each_cell_sees_its_own_date(service, run, forecaster):
    """Any kind of callable is run in its cell's block, and its evidence and usage are kept."""
    results = run(forecaster, QUESTIONS, DATES)
    seen = [(cell.question_id, str(cell.as_of), cell.probability, cell.rationale) for cell in results.cells]
    assert seen == [(q.id, *rest) for q in QUESTIONS for rest in [(EARLY, 0.25, "Held"), (LATE, 0.5, "Cut")]]
    assert [item.title for item in results.cells[1].evidence] == ["Cut", "Held"]
    assert results.cells[1].evidence[0].query == "Will bank 0 cut?"
    assert results.cells[0].usage.cost == Decimal("0.01")
    assert results.usage.cost == service.billed == Decimal("0.06")


async def test_a_running_loop_is_no_obstacle(service, run, tmp_path):
    """In a notebook, both the blocking call and the awaited one work, and agree."""
    awaited = await abacktest(count_hits_async, QUESTIONS, DATES, out=tmp_path / "b", progress=False)
    assert run(count_hits_async, QUESTIONS, DATES).cells == awaited.cells


def test_the_forecaster_is_not_told_the_answer(run):
    """Its view has no outcome, resolution day or price."""
    views = []
    question = Question("a", "Cut?", background="B", outcome=1, resolved_on="2026-02-02", market_price=0.9)
    run(lambda view: views.append(view) or 0.5, [question], EARLY)
    assert vars(views[0]) == {
        "id": "a",
        "text": "Cut?",
        "background": "B",
        "deadline": None,
        "kind": "binary",
        "options": (),
        "unit": "",
        "as_of": backsearch.Cutoff.parse(EARLY),
    }


def test_dates_start_in_ascending_order_within_the_bound(run):
    """However they are given, dates start earliest first, with no more than max_concurrency in flight."""
    started, in_flight, peaks = [], set(), []

    async def forecaster(question):
        started.append(current_as_of())
        in_flight.add(question)
        peaks.append(len(in_flight))
        await asyncio.sleep(0.005)
        in_flight.remove(question)
        return 0.5

    run(forecaster, QUESTIONS, [LATE, "2026-02-01", EARLY, "15 Jan 2026"], max_concurrency=4)
    assert started == sorted(started)
    assert (len(started), max(peaks)) == (9, 4)


def test_dates_may_depend_on_the_question(run):
    """A function gives each question dates of its own, or none."""
    results = run(lambda _: 0.5, QUESTIONS, lambda question: DATES[: int(question.id[1])])
    assert [cell.question_id for cell in results.cells] == ["q1", "q2", "q2"]


@pytest.mark.parametrize(
    "returned", [(0.7, "why"), Forecast(0.7, "why"), {"probability": 0.7, "rationale": "why"}]
)
def test_a_probability_may_come_with_a_rationale(run, returned):
    """A pair, a Forecast and a structured reply all read the same."""
    (cell,) = run(lambda _: returned, QUESTIONS[:1], EARLY).cells
    assert (cell.probability, cell.rationale) == (0.7, "why")


@pytest.mark.parametrize("returned", [None, "0.7", 70, -0.1, float("nan"), True, [0.7]])
def test_anything_else_fails_the_cell(run, returned):
    """What is not a probability is never coerced into one."""
    (cell,) = run(lambda _: returned, QUESTIONS[:1], EARLY).cells
    assert cell.probability is None
    assert cell.error.startswith("InvalidForecastError")


@pytest.mark.parametrize(
    "error", [ValueError("odd"), SystemExit(3), StopIteration(), asyncio.CancelledError()]
)
def test_a_failed_cell_spares_the_others_and_blocks_the_score(run, error):
    """Whatever a forecaster raises fails that cell alone, and brier refuses until told otherwise."""

    def forecaster(question):
        if question.id == "q1":
            raise error
        return 0.25

    results = run(forecaster, QUESTIONS, EARLY)
    assert [cell.probability for cell in results.cells] == [0.25, None, 0.25]
    assert type(error).__name__ in results.failed[0].error
    with pytest.raises(NotScorableError, match="1 failed"):
        _ = results.brier
    assert results.score(allow_failed=True).left_out == {"failed": 1}


def test_a_swallowed_outage_fails_the_cell(service, run):
    """An agent that answers after a failed search is not scored as if it had searched."""
    service.choose_fault = lambda received: Fault(503) if "1" in received.body["query"] else None

    def forecaster(question):
        with suppress(Exception):
            service.client(retry_timeout=0).search(question.text)
        return 0.5

    results = run(forecaster, QUESTIONS, EARLY)
    assert [cell.probability for cell in results.cells] == [0.5, None, 0.5]
    assert results.failed[0].error.startswith("ServiceUnavailableError")


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Fault(401), backsearch.AuthenticationError),
        (Fault(402), backsearch.BalanceExhaustedError),
        (Fault(200, {"hits": [{**LATE_PAGE, "snippet": "FUTURE"}]}), backsearch.LeakError),
    ],
)
def test_some_errors_stop_the_run_with_its_work_saved(service, run, out, fault, error):
    """Even swallowed, they end the run at once; the same call then finishes it."""
    service.faults.extend([None, fault])

    def forecaster(question):
        with suppress(Exception):
            return count_hits(question)
        return 0.5

    with pytest.raises(error):
        run(forecaster, QUESTIONS, DATES, max_concurrency=1)
    saved = load_results(out)
    assert ([cell.probability for cell in saved.cells], len(saved.missing)) == ([0.25, None], 4)
    assert run(forecaster, QUESTIONS, DATES).score().n == 6
    assert len(service.requests) == 7


def test_no_source_stops_the_run(run):
    """With neither key nor archive, the run ends at its first cell."""
    with pytest.raises(backsearch.ConfigurationError, match="OPENREWARD_API_KEY"):
        run(count_hits, QUESTIONS, DATES)


def test_flags_mark_doubtful_cells(service, run):
    """Each flag falls on just the cells it describes, and only some keep a cell from the scores."""
    question = Question("a", "Cut?", asked_on="2025-11-01", outcome=True, resolved_on=LATE)
    dates = ["2025-10-31", "2025-11-01", EARLY, "2026-03-14", LATE]

    def forecaster(question):
        BackSearchClient().search(question.text)
        return 0.5

    with pytest.warns(backsearch.CoverageWarning):
        results = run(forecaster, [question], dates, model_cutoff=EARLY)
    early = ("no_documents", "coverage", "before_model_cutoff")
    assert [cell.flags for cell in results.cells] == [("before_asked", *early), early, (), (), ("resolved",)]
    assert results.score().left_out == {"before_asked": 1, "before_model_cutoff": 1, "resolved": 1}
    assert results.score(include=["before_model_cutoff"]).n == 3
    assert results.score(include=["before_model_cutoff"], exclude=["coverage"]).n == 2
    assert results.flag_counts["coverage"] == 2


def test_a_cell_keeps_its_tool_calls_and_metadata(service, run):
    """Values that JSON lacks are kept as text."""

    def forecaster(question):
        SearchTool().call({"query": "rates"})
        return Forecast(0.5, metadata={"steps": (1, 2), "day": question.as_of.date, "odd": range})

    (cell,) = run(forecaster, QUESTIONS[:1], EARLY).cells
    assert [(call.name, call.pinning, "rates" in call.arguments) for call in cell.tool_calls] == [
        ("backsearch", "built_in", True)
    ]
    assert cell.metadata == {"steps": [1, 2], "day": EARLY, "odd": "<class 'range'>"}
    assert hash(cell) == hash(dataclasses.replace(cell))


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_cell_keeps_the_whole_reply_that_could_not_be_parsed(run, wrapped):
    reply = "It is hard to say. " * 500

    def forecaster(question):
        try:
            return parse_probability(reply)
        except ValueError as error:
            if wrapped:
                raise RuntimeError("The agent failed.") from error
            raise

    assert run(forecaster, QUESTIONS[:1], EARLY).cells[0].reply == reply


def test_an_unpinned_tool_flags_its_cell_or_stops_a_strict_run(run, tmp_path):
    """Strictness holds even if the forecaster swallows the error."""
    from langchain_core.tools import tool

    import langchain_backsearch  # noqa: F401

    @tool
    def prices(ticker: str) -> str:
        """Today's price."""
        return "FUTURE"

    def forecaster(question):
        if question.id == "q1":
            with suppress(backsearch.LeakError):
                prices.invoke("A")
        return 0.5

    with pytest.warns(backsearch.UnpinnedToolWarning, match="prices"):
        results = run(forecaster, QUESTIONS, EARLY, strict=False)
    assert "test_runner.py:" in results.cells[1].unpinned_tools["prices"]
    assert not run(forecaster, QUESTIONS, EARLY, allowed_tools=[prices], out=tmp_path / "allowed").failed
    assert ["unpinned_tools" in cell.flags for cell in results.cells] == [False, True, False]
    assert results.score(exclude=["unpinned_tools"]).n == 2
    with pytest.raises(backsearch.LeakError, match="prices"):
        run(forecaster, QUESTIONS, EARLY, max_concurrency=1, out=tmp_path / "strict")
    assert [cell.probability for cell in load_results(tmp_path / "strict").cells] == [0.5, None]


def test_a_call_given_up_on_fails_its_cell(service, run):
    service.delay = 5

    async def forecaster(question):
        call = asyncio.create_task(SearchTool().acall({"query": "rates"}))
        await asyncio.to_thread(service.wait_for, 1)
        call.cancel()
        await asyncio.wait([call])
        return 0.5

    (cell,) = run(forecaster, QUESTIONS[:1], EARLY).cells
    assert cell.probability is None
    assert "was cancelled or timed out" in cell.error


def test_a_cap_on_the_dates_is_refused_before_anything_is_written(run, out, monkeypatch):
    """An earlier enclosing block or environment variable would flatten the run."""
    with as_of(EARLY), pytest.raises(backsearch.CutoffError):
        run(count_hits, QUESTIONS, DATES)
    monkeypatch.setenv("OPENREWARD_WEB_AS_OF", EARLY)
    with pytest.raises(backsearch.ConfigurationError, match="OPENREWARD_WEB_AS_OF"):
        run(count_hits, QUESTIONS, DATES)
    assert not out.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forecaster": "agent"}, "must be a function"),
        ({"questions": []}, "no questions"),
        ({"questions": "questions.csv"}, "load_questions"),
        ({"questions": [QUESTIONS[0], dataclasses.replace(QUESTIONS[1], id="q0")]}, "Two questions"),
        ({"dates": []}, "no dates"),
        ({"dates": ["01/05/2026"]}, "either order"),
        ({"max_concurrency": 0}, "max_concurrency"),
        ({"timeout": -1}, "timeout"),
        ({"max_cost": "lots"}, "max_cost"),
        ({"max_model_cost": -1}, "max_model_cost"),
        ({"samples": 0}, "samples"),
        ({"config": "v2"}, "must be a dict"),
        ({"config": {"model": object()}}, "type object"),
        ({"executor": object()}, "get_executor"),
    ],
)
def test_bad_arguments_are_named(run, out, change, message):
    """Each is refused before a folder is made."""
    with pytest.raises(backsearch.BackSearchError, match=message):
        run(**{"forecaster": count_hits, "questions": QUESTIONS, "dates": DATES, **change})
    assert not out.exists()


def test_the_progress_bar_shows_cost(service, run, capsys):
    """It ends on the number of cells and the dollars spent."""
    run(count_hits, QUESTIONS, DATES, progress=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "6/6" in last
    assert "$0.06" in last
