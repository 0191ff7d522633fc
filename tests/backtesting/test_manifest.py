"""What a run records of itself, and what it says when that changes."""

import importlib
import platform
import sqlite3
import sys
import warnings
from contextlib import closing, nullcontext
from datetime import date, timedelta
from importlib.metadata import version

import pytest

from backsearch import BackSearchClient, BackSearchWarning, ConfigurationError, Cutoff
from backsearch._block.records import record_model
from backsearch.archive import Archive
from backsearch.backtesting import date_range, load_results
from backsearch.sources import Source
from tests.backtesting.forecasters import DATES, QUESTIONS, count_hits
from tests.backtesting.processes import in_new_process
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, LATE_PAGE, capture

pytestmark = pytest.mark.filterwarnings("ignore::backsearch.CoverageWarning")

AGENT = """
import functools
import sqlite3
from contextlib import closing
from datetime import timedelta
import my_prompts
from my_prompts import hedge

PROMPT = "Be careful."
STOP_WORDS = frozenset({"a", "an", "the", "of"})
EXAMPLES = ["It rained."]
SETTINGS: dict = {"temperature": 0.7, "examples": EXAMPLES}
seen = []
count = 0

class Style:
    tone = "dry"

    def weight(self):
        return 0.125

class FrameworkTool:
    __module__ = "json"

    def __init__(self, func):
        self.func = func

@FrameworkTool
def lookup():
    '''Look it up.'''

@functools.cache
def prior():
    return 0.25

def forecast(question, scale=1):
    global count
    count += 1
    seen.append([PROMPT for _ in STOP_WORDS] + [my_prompts.SYSTEM, lookup, SETTINGS])
    assert question.id not in {"x", "y", "z"}
    return hedge(prior() + Style().weight()) * scale

def unrelated():
    return "first"
"""
PROMPTS = 'SYSTEM = "You forecast."\n\ndef hedge(p):\n    return min(p, 0.99)\n'


@pytest.fixture
def load_agent(tmp_path, monkeypatch):
    """Write the user's two modules with one edit, and import them afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("my_agent", "my_prompts"):
            sys.modules.pop(name, None)

    def load(old="", new=""):
        assert old in AGENT + PROMPTS
        for name, text in (("my_agent", AGENT), ("my_prompts", PROMPTS)):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("my_agent").forecast

    yield load
    forget()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(tmp_path / "news.db"))
    with Archive(tmp_path / "news.db") as opened:
        opened.add([EARLY_PAGE, LATE_PAGE])
        yield opened


def test_the_manifest_says_what_was_run(archive, run, out):
    def forecaster(question):
        record_model("m-1")
        return count_hits(question)

    manifest = run(forecaster, QUESTIONS, DATES, config={"tags": ("a",), "since": date(2026, 1, 2)}).manifest
    assert manifest == load_results(out).manifest
    assert manifest["versions"]["backsearch"] == version("backsearch")
    assert manifest["versions"]["python"] == platform.python_version()
    assert (manifest["config"], manifest["models"]) == ({"tags": ["a"], "since": "2026-01-02"}, ["m-1"])
    (source,) = manifest["sources"]
    assert (source["name"], source["ranks_with_hindsight"]) == ("archive", False)
    assert source["fingerprints"] == {day: archive.fingerprint(day) for day in DATES}


def test_the_runs_file_holds_no_key(service, run, out):
    (source,) = run(count_hits, QUESTIONS, EARLY).manifest["sources"]
    assert (source["location"], source["fingerprints"]) == (service.url, {})
    assert KEY.encode() not in (out / "backtest.db").read_bytes()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"prompt": "v3"}, "'prompt' was 'v2' and is now 'v3'"),
        (None, "is now not set"),
        ({"prompt": "v2", "k": None}, "'k' was not set"),
    ],
)
def test_another_config_is_refused(service, run, config, message):
    run(count_hits, QUESTIONS, EARLY, config={"prompt": "v2"})
    with pytest.raises(ConfigurationError, match=message):
        run(count_hits, QUESTIONS, DATES, config=config)
    assert len(service.requests) == 3


@pytest.mark.parametrize(
    "edit",
    [
        ("* scale", "/ scale"),
        ("scale=1", "scale=2"),
        ("Be careful.", "Be bold."),
        ('"of"', '"to"'),
        ("0.25", "0.5"),
        ("0.125", "0.0625"),
        ('"dry"', '"warm"'),
        ("Look it up.", "Search."),
        ("You forecast.", "You guess."),
        ("0.7,", "0.2,"),
        ("It rained.", "It snowed."),
        ("0.99", "0.98"),
    ],
    ids=str,
)
def test_an_edit_to_the_forecaster_or_what_it_uses_is_refused(run, load_agent, edit):
    run(load_agent(), QUESTIONS[:1], EARLY)
    with pytest.raises(ConfigurationError, match=r"code has changed.*allow_changes=True"):
        run(load_agent(*edit), QUESTIONS[:1], DATES)


def test_a_refused_resume_loses_nothing_and_a_finished_run_always_opens(run, out, load_agent):
    before = run(load_agent(), QUESTIONS, EARLY)
    edited = load_agent("Be careful.", "Be bold.")
    with pytest.raises(ConfigurationError, match="code has changed"):
        run(edited, QUESTIONS, DATES)
    assert (load_results(out).cells, load_results(out).missing) == (before.cells, [])
    with pytest.warns(BackSearchWarning, match="code has changed"):
        assert run(edited, QUESTIONS, EARLY).brier == before.brier
    with pytest.warns(BackSearchWarning, match="code has changed"):
        mixed = run(edited, QUESTIONS, DATES, allow_changes=True)
    assert mixed.summary().startswith("Do not believe this score: the forecaster changed during the run.")


def test_comments_other_functions_state_and_a_new_process_are_no_change(run, out, load_agent, tmp_path):
    forecaster = load_agent()
    for each in (
        forecaster,
        forecaster,
        load_agent('"first"', '"second"'),
        load_agent("PROMPT =", "# Why.\nPROMPT ="),
    ):
        run(each, QUESTIONS, EARLY)
    code = """
sys.path.insert(0, sys.argv[2])
import my_agent
backtest(my_agent.forecast, QUESTIONS, DATES, out=sys.argv[1])
"""
    assert in_new_process(code, out, tmp_path).returncode == 0
    assert load_results(out).manifest["changes"] == []


def test_a_change_is_shown_at_every_call_and_recorded_once_cells_are_mixed(run, load_agent):
    """Python shows most warnings only once, which would hide it in a notebook."""
    code = run(load_agent(), QUESTIONS, EARLY).manifest["code"]
    edited = load_agent("Be careful.", "Be bold.")
    with warnings.catch_warnings(record=True, action="default") as shown:
        manifests = [
            run(edited, QUESTIONS, dates, allow_changes=True).manifest for dates in (EARLY, DATES, DATES)
        ]
    assert len(shown) == 3
    assert [each["changes"] for each in manifests] == [[], *[["The forecaster's code has changed."]] * 2]
    assert manifests[-1]["code"] == code


def test_mending_a_forecaster_that_never_worked_is_no_change(run, load_agent):
    assert len(run(load_agent("* scale", "/ 0"), QUESTIONS, EARLY).failed) == 3
    assert run(load_agent(), QUESTIONS, EARLY).manifest["changes"] == []


def test_a_changed_archive_is_warned_of_though_no_cell_is_left(archive, run):
    """Captures from after the last date change nothing that the run could see."""
    run(count_hits, QUESTIONS, EARLY)
    archive.add([capture("https://news.example/later", "2026-02-01T00:00:01Z")])
    run(count_hits, QUESTIONS, EARLY)
    archive.add([capture("https://news.example/earlier", "2026-01-01T00:00:01Z")])
    with pytest.warns(BackSearchWarning, match=r"documents in the source archive \(news.db\) have changed"):
        run(count_hits, QUESTIONS, EARLY)
    with pytest.raises(ConfigurationError, match="documents in the source archive"):
        run(count_hits, QUESTIONS, DATES)


def test_an_archive_in_another_folder_is_known_by_its_fingerprint(archive, run, out, tmp_path, monkeypatch):
    run(count_hits, QUESTIONS, EARLY)
    with Archive(tmp_path / "moved" / "news.db") as moved:
        moved.add([EARLY_PAGE])
        monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(tmp_path / "moved" / "news.db"))
        assert run(count_hits, QUESTIONS, "2026-01-16").manifest["changes"] == []
        moved.add([capture("https://news.example/earlier", "2026-01-01T00:00:01Z")])
        with pytest.raises(ConfigurationError, match="have changed"):
            run(count_hits, QUESTIONS, LATE)
        assert load_results(out).cells == []


def test_two_archives_with_one_file_name_are_told_apart(archive, run, tmp_path):
    with Archive(tmp_path / "other" / "news.db") as other:
        other.add([capture("https://news.example/other", "2026-01-01T00:00:01Z")])
        client = BackSearchClient(source=[archive, other])
        for dates in (EARLY, DATES):
            manifest = run(lambda _: len(client.search("bank").hits) / 10, QUESTIONS, dates).manifest
        expected = [each.fingerprint(EARLY) for each in (archive, other)]
    assert [source["fingerprints"][EARLY] for source in manifest["sources"]] == expected


def test_a_source_that_cannot_be_fingerprinted_does_not_stop_the_run(run, caplog):
    class Gone(Source):
        def search(self, request):
            return []

        def fingerprint(self, cutoff):
            raise OSError("It was deleted.")

    results = run(lambda _: len(BackSearchClient(source=Gone()).search("rates").hits), QUESTIONS, EARLY)
    assert (results.failed, results.manifest["sources"][0]["fingerprints"]) == ([], {})
    assert "no fingerprint of gone" in caplog.text


def test_another_model_source_or_strictness_is_named(run, out):
    class Notes(Source):
        def search(self, request):
            return []

    def forecaster(question):
        source = Notes()
        source.name = "early" if question.as_of == Cutoff.parse(EARLY) else "late"
        record_model(f"{source.name}-model")
        BackSearchClient(source=source).search("rates")
        return 0.5

    run(forecaster, QUESTIONS, EARLY)
    with pytest.raises(ConfigurationError, match=r"model late-model is new.*source late is new"):
        run(forecaster, QUESTIONS, DATES)
    assert (len(load_results(out).cells), load_results(out).manifest["changes"]) == (3, [])
    with pytest.warns(BackSearchWarning) as shown:
        changes = run(forecaster, QUESTIONS, DATES, strict=False, allow_changes=True).manifest["changes"]
    assert changes == [
        "The option strict has changed from True to False.",
        "The model late-model is new: earlier cells used early-model.",
        "The source late is new: earlier cells used early.",
    ]
    assert len(shown) == 3


def test_an_upgrade_only_warns(run, monkeypatch):
    versions = run(lambda _: 0.5, QUESTIONS, EARLY).manifest["versions"]
    newer = {**versions, "backsearch": "99"}
    monkeypatch.setattr("backsearch.backtesting._running.manifest._versions", lambda: newer)
    with pytest.warns(BackSearchWarning, match="version of backsearch has changed from .* to 99"):
        assert not run(lambda _: 0.5, QUESTIONS, DATES).summary().startswith("Do not believe")


@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [
        (["gpt-4o"], ["gpt-4o", "gpt-4o-2024-08-06"], False),
        (["gpt-4o", "gpt-4o-2024-08-06"], ["gpt-4o", "gpt-4o-2024-11-20"], True),
        (["gpt-4o"], ["gpt-4o-mini"], True),
    ],
)
def test_another_name_for_a_model_is_no_change_but_another_date_is(run, first, second, is_refused):
    def forecaster(question):
        for model in first if question.as_of == Cutoff.parse(EARLY) else second:
            record_model(model)
        return 0.5

    run(forecaster, QUESTIONS, EARLY)
    with pytest.raises(ConfigurationError, match="is new") if is_refused else nullcontext():
        assert len(run(forecaster, QUESTIONS, DATES).cells) == 6


def test_taking_a_source_away_is_refused(service, archive, run, monkeypatch):
    monkeypatch.setenv("BACKSEARCH_SOURCE", "hosted, archive")
    run(count_hits, QUESTIONS, EARLY)
    monkeypatch.setenv("BACKSEARCH_SOURCE", "archive")
    with pytest.raises(ConfigurationError, match="from archive, hosted to archive"):
        run(count_hits, QUESTIONS, DATES)


def test_the_stored_manifest_does_not_grow_with_the_dates(archive, run, out):
    """It is saved with each cell, so that would take quadratic time."""
    results = run(count_hits, QUESTIONS[:1], date_range(EARLY, "2026-02-03"))
    with closing(sqlite3.connect(out / "backtest.db")) as database:
        (stored,) = database.execute("SELECT value FROM settings WHERE name = 'manifest'").fetchone()
    assert (len(results.manifest["sources"][0]["fingerprints"]), EARLY in stored) == (20, False)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"web": True}, "now runs with web="),
        ({"clock": True}, {}, "now runs without clock="),
        (
            {"pins": {"quote": "None."}},
            {"pins": {"quote": {"date_key": "day"}}},
            "pins have changed for quote",
        ),
        ({}, {"pins": {"quote": "None."}}, "pins have changed for quote"),
    ],
)
def test_resuming_with_other_pins_web_or_clock_is_refused(service, run, first, second, message):
    run(count_hits, QUESTIONS[:1], EARLY, **first)
    with pytest.raises(ConfigurationError, match=message):
        run(count_hits, QUESTIONS[:1], DATES, **second)
    assert run(count_hits, QUESTIONS[:1], DATES, **first).manifest["changes"] == []


def test_equal_pins_resume_and_other_allowed_files_only_warn(run, tmp_path):
    def resume(dates, **options):
        pin = {"date_key": lambda row: row["day"], "delay": timedelta(days=2), "recoverable": [KeyError]}
        return run(lambda _: 0.5, QUESTIONS, dates, pins={"quote": pin}, **options)

    assert "Trusted files, not checked" in resume(EARLY, allowed_files=tmp_path / "prompts").summary()
    with pytest.warns(BackSearchWarning, match="option allowed_files has changed"):
        summary = resume(DATES, allowed_files=tmp_path / "notes").summary()
    assert not summary.startswith("Do not believe")


def test_going_back_to_the_first_code_still_warns_of_the_mixture(run, load_agent):
    run(load_agent(), QUESTIONS, EARLY)
    with pytest.warns(BackSearchWarning, match="code has changed"):
        run(load_agent("Be careful.", "Be bold."), QUESTIONS, DATES, allow_changes=True)
    with pytest.warns(BackSearchWarning, match="may not be alike. The forecaster's code has changed"):
        run(load_agent(), QUESTIONS, DATES)


def test_a_new_model_is_named_though_its_first_cells_failed(run):
    settings = {"model": "first", "answer": 0.5}

    def forecaster(question):
        record_model(settings["model"])
        return settings["answer"]

    run(forecaster, QUESTIONS, EARLY)
    settings.update(model="second", answer="unreadable")
    assert run(forecaster, QUESTIONS, DATES).manifest["models"] == ["first"]
    settings.update(answer=0.5)
    with pytest.warns(BackSearchWarning, match="model second is new"):
        assert len(run(forecaster, QUESTIONS, DATES, allow_changes=True).manifest["changes"]) == 1
