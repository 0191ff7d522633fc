"""Backtests and episodes of code that knows nothing of the cutoff: `pins=`, `clock=` and `web=`."""

from contextlib import nullcontext
from datetime import date

import pytest
from tavily import TavilyClient

from backsearch import BackSearchClient, sample_archive
from backsearch.backtesting import Episode, Forecast
from tests.backtesting.forecasters import DATES, QUESTIONS
from tests.backtesting.processes import process_pool
from tests.support.sample import EARLIER_TEXT
from tests.support.service import EARLY


def closes() -> list[dict[str, str]]:
    """Closing prices."""
    return [{"day": "2026-01-14", "close": "41"}, {"day": "2026-02-12", "close": "97"}]


def profile() -> str:
    """The company today."""
    return "Bankrupt."


def unedited(question):
    return Forecast(0.5, f"{date.today()} {closes()[-1]['close']} {profile()}")


@pytest.mark.parametrize("in_another_process", [False, True])
def test_each_cell_has_the_pins_and_its_own_clock(run, in_another_process):
    pins = {f"{__name__}:closes": {"date_key": "day"}, f"{__name__}:profile": "Unknown."}
    with process_pool(1) if in_another_process else nullcontext() as pool:
        results = run(unedited, QUESTIONS[:1], DATES, pins=pins, clock=True, executor=pool)
    assert [cell.rationale for cell in results.cells] == ["2026-01-15 41 Unknown.", "2026-03-15 97 Unknown."]
    assert "replaced by a fixed text: profile (2 cells)" in results.summary()
    # Pinning a function by its path must not look like an edit of the forecaster.
    assert len(run(unedited, QUESTIONS[:2], DATES, pins=pins, clock=True).cells) == 4


def test_the_audit_says_that_the_agents_own_search_was_answered_by_our_source(run, tripwire):
    def forecaster(question):
        with TavilyClient(api_key="unused") as service:
            return Forecast(0.5, str(service.search("rate decision")))

    results = run(forecaster, QUESTIONS[:1], EARLY, web=BackSearchClient(archive=sample_archive()))
    assert EARLIER_TEXT in results.cells[0].rationale
    assert "dated source, and not the agent's own service" in results.summary()
    assert [source["name"] for source in results.manifest["sources"]] == ["archive"]


@pytest.mark.parametrize("prefix", ["", f"{__name__}:"])
def test_an_episode_pins_its_tools_by_name_or_by_path(service, prefix):
    pins = {f"{prefix}closes": {"date_key": "day"}, f"{prefix}profile": "Unknown."}
    episode = Episode(QUESTIONS[0], as_of=EARLY, tools=[closes, profile], pins=pins)
    assert episode.call("closes", {}).content == '[{"day":"2026-01-14","close":"41"}]'
    assert episode.call("profile", {}).content == "Unknown."
    assert episode.submit(0.5) == 0.75
