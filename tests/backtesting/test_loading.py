import json
from datetime import UTC, date, datetime

import pytest

from backsearch import BackSearchWarning, ConfigurationError
from backsearch.backtesting import Question, load_questions

EXPECTED = [
    Question("007", "Will Zoë win, or not?", outcome=True, resolved_on="2026-01-29", market_price=0.6),
    Question("b", "Open?"),
]
FILES = {
    "plain.csv": (
        'id,text,outcome,resolved_on,market_price\n007,"Will Zoë win, or not?",1,2026-01-29,0.6\nb,Open?,,,\n'
    ).encode(),
    "excel.csv": (
        "My questions;;\r\n\r\nID;Question;Outcome;Resolution Date;Market Price;Notes\r\n"
        "007;Will Zoë win, or not? ;TRUE;2026-01-29 00:00:00;0,6;x\r\n;;\r\nb;Open?;N/A;#N/A;-\r\n"
    ).encode("utf-8-sig"),
    "typed.txt": (
        "id\ttext\toutcome\tresolved_on\tmarket_price\n"
        "007\tWill Zoë win, or not?\tYes\t29 Jan 2026\t60%\nb\tOpen?\n"
    ).encode("utf-16"),
    "rows.jsonl": (
        '{"id": "007", "text": "Will Zoë win, or not?", "outcome": 1.0, "resolved_on": "2026-01-29",'
        ' "market_price": 0.6}\n{"id": "b", "text": "Open?", "resolved": false, "outcome": 0.4}\n'
    ).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them_read_alike(tmp_path, name):
    """Delimiters, encodings and spellings of headers, outcomes, dates and prices make no difference."""
    (tmp_path / name).write_bytes(FILES[name])
    assert load_questions(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no questions"),
        ("id,title\na,A?", "no text or question column"),
        ("id,text\na,A?\nb,", "line 3.*text.*needs one"),
        ("id,text\n,A?", "line 2.*id.*needs one"),
        ("id,text\na,A?\na,B?", "line 3.*earlier question"),
        ("text,outcome\nA?,0.4", "line 2.*'0.4' as the outcome"),
        ("text,resolved_on\nA?,01/02/2026", "line 2.*either order"),
        ("text,outcome,resolved\nA?,yes,2026-01-29", "line 2.*name the column resolved_on"),
        ("text,market_price\nA?,60", "line 2.*from 0 to 1"),
        ("text,market_price\nA?,inf", "line 2.*from 0 to 1"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, content, message):
    """Nothing is guessed or skipped."""
    (tmp_path / "q.csv").write_text(content)
    with pytest.raises(ConfigurationError, match=message):
        load_questions(tmp_path / "q.csv")


def test_a_misnamed_resolution_date_earns_a_warning(tmp_path):
    """Unread, it would let cells from after the answer into the scores."""
    (tmp_path / "q.csv").write_text("text,outcome,settled\nA?,no,2026-01-29")
    with pytest.warns(BackSearchWarning, match="has resolved_on.*settled"):
        assert load_questions(tmp_path / "q.csv") == [Question(1, "A?", outcome=False)]


FROZEN = "2025-10-16T00:00:00+00:00"


def entry(source, id, **fields):
    missing = dict.fromkeys(["background", "market_info_close_datetime", "resolution_dates"], "N/A")
    return {"source": source, "id": id, "question": "Yes?", "freeze_datetime": FROZEN, **missing, **fields}


def row(source, id, day, value, resolved=True):
    return {"source": source, "id": id, "resolution_date": day, "resolved_to": value, "resolved": resolved}


@pytest.fixture
def sets(tmp_path):
    """Made-up files in ForecastBench's layout."""
    entries = [
        entry(
            "manifold", "1", freeze_datetime_value="0.25", market_info_close_datetime="2026-03-01T05:00:00Z"
        ),
        entry("metaculus", "1", freeze_datetime_value="N/A"),
        entry(
            "fred",
            "X",
            question="Higher on {resolution_date} than on {forecast_due_date}? {sic}",
            freeze_datetime_value="0.5",
            resolution_dates=["2025-11-02", "2025-11-25", "2035-10-24"],
        ),
    ]
    rows = [
        row("metaculus", "1", "2026-08-19", 1.0, resolved=False),
        row("manifold", "1", "2026-01-02", 0.0),
        row("fred", "X", "2025-11-25", 0.0),
        row("fred", "X", "2025-11-02", 1.0),
    ]
    for name, items in (("questions", entries), ("resolutions", rows)):
        (tmp_path / f"{name}.json").write_text(json.dumps({"forecast_due_date": "2025-10-26", name: items}))
    return tmp_path / "questions.json", tmp_path / "resolutions.json"


def test_forecastbench_joins_on_source_id_and_horizon(sets):
    """An unresolved row's price is no outcome, and a series' level is no price."""
    market, unresolved, first, second = questions = load_questions(*sets)
    assert [(q.id, q.outcome, q.resolved_on, q.market_price) for q in questions] == [
        ("manifold/1", False, date(2026, 1, 2), 0.25),
        ("metaculus/1", None, None, None),
        ("fred/X/2025-11-02", True, date(2025, 11, 2), None),
        ("fred/X/2025-11-25", False, date(2025, 11, 25), None),
    ]
    assert first.text == "Higher on 2025-11-02 than on 2025-10-26? {sic}"
    assert market.asked_on == market.market_price_at == datetime(2025, 10, 16, tzinfo=UTC)
    assert (market.background, unresolved.deadline) == ("", None)
    assert "0.5" in second.background
    assert [q.group for q in questions] == ["manifold/1", "metaculus/1", "fred/X", "fred/X"]
    assert (market.tags, first.tags) == (("manifold", "market"), ("fred", "dataset"))
    assert {q.due_on for q in questions} == {date(2025, 10, 26)}
    assert [q.outcome for q in load_questions(sets[0])] == [None] * 5


def test_combined_forecastbench_questions_are_skipped_aloud(sets):
    """Older sets pair questions up, under a list of two ids."""
    sets[0].write_text(sets[0].read_text().replace('"id": "X"', '"id": ["X", "Y"]'))
    with pytest.warns(BackSearchWarning, match="Skipped 1"):
        assert len(load_questions(*sets)) == 2


def test_the_wrong_forecastbench_files_are_refused(sets):
    """Swapped files, and sets of different dates, would give wrong outcomes or none."""
    questions, resolutions = sets
    with pytest.raises(ConfigurationError, match="question set first"):
        load_questions(resolutions, questions)
    with pytest.raises(ConfigurationError, match="not a ForecastBench resolution set"):
        load_questions(questions, questions)
    resolutions.write_text(resolutions.read_text().replace("2025-10-26", "2025-11-09"))
    with pytest.raises(ConfigurationError, match="same date"):
        load_questions(questions, resolutions)


@pytest.mark.parametrize("resolved", ["N", "0.0", "FALSE"])
def test_an_open_question_has_no_outcome(tmp_path, resolved):
    """However `resolved` spells its no."""
    (tmp_path / "q.csv").write_text(f"text,outcome,resolved\nA?,0,{resolved}\n")
    assert load_questions(tmp_path / "q.csv")[0].outcome is None
