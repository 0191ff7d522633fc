"""Question files of every kind, and other sites' exports. The rows are made up, in those sites' layouts."""

import json
import re
import runpy
from datetime import UTC, date, datetime
from pathlib import Path

import pandas
import pytest

from backsearch import BackSearchWarning, ConfigurationError
from backsearch._cli import main
from backsearch.backtesting import Question, load_questions, load_results

COLUMNS = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "question_columns.py"))


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        is_table = isinstance(content, str)
        path = tmp_path / ("q.csv" if is_table else "q.json")
        path.write_text(
            content if is_table else json.dumps(content), encoding=options.get("encoding", "utf-8")
        )
        return load_questions(path, **options)

    return load


def test_resolution_criteria_follow_the_background(load):
    both, alone, neither = load(
        "text,background,Resolution Criteria\nA?,Why.,Yes if so.\nB?,,If so.\nC?,Why.,"
    )
    assert both.background == "Why.\n\nResolution criteria: Yes if so."
    assert (alone.background, neither.background) == ("Resolution criteria: If so.", "Why.")


@pytest.mark.parametrize(
    ("written", "order", "expected"),
    [
        ("04-22-2018", "month-first", date(2018, 4, 22)),
        ("05.01.2026", "day-first", date(2026, 1, 5)),
        ("1768456800000", None, datetime(2026, 1, 15, 6, tzinfo=UTC)),
        ("Thu, 15 Jan 2026 06:00:00 EST", None, datetime(2026, 1, 15, 11, tzinfo=UTC)),
    ],
)
def test_dates_as_exports_write_them(load, written, order, expected):
    assert load(f'text,resolved_on\nA?,"{written}"', date_order=order)[0].resolved_on == expected


@pytest.mark.parametrize("price", ["$0.62", "62¢", "62%", "0.62 $"])
def test_a_price_may_be_money(load, price):
    assert load(f"text,market_price\nA?,{price}")[0].market_price == 0.62


def test_an_encoding_can_be_named(load):
    assert load("text\nWill Zoë pay €5?", encoding="cp1252")[0].text == "Will Zoë pay €5?"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"txet": "text"}}, "Cannot map 'txet'"),
        ({"columns": {"resolved_on": "setled"}}, "no column 'setled'"),
        ({"date_order": "dmy"}, "day-first"),
    ],
)
def test_a_misspelt_option_is_refused(load, options, message):
    with pytest.raises(ConfigurationError, match=message):
        load("text,settled\nA?,2026-01-29", **options)


def test_the_command_takes_columns_and_a_date_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("q.csv").write_text("title,outcome,settled\nA?,yes,05/02/2026\n")
    Path("even_odds.py").write_text("def forecast(question):\n    return 0.5\n")
    reading = "--column text=title --column resolved_on=settled --date-order day-first"
    assert (
        main(f"backtest even_odds:forecast --questions q.csv --dates 2026-01-15 --out run {reading}".split())
        == 0
    )
    assert load_results("run").questions == {"1": Question(1, "A?", outcome=True, resolved_on="2026-02-05")}


@pytest.mark.parametrize(
    "options", ["cut|hold|None", "cut; hold; None", "cut, hold, None", "['cut', 'hold', 'None']"]
)
def test_options_mean_choice_and_one_may_be_spelt_none(load, options):
    won, open_, _ = load(f'text,options,outcome\nA?,"{options}",None\nB?,"{options}",N/A\nC?,"{options}",cut')
    assert won == Question(1, "A?", options=["cut", "hold", "None"], outcome="None")
    assert (open_.kind, open_.outcome) == ("choice", None)


@pytest.mark.parametrize("written", ["1234.5", "$1,234.50", "1.234,5", "1 234,5", "1234,5", "1234.5%"])
def test_a_unit_means_numeric(load, written):
    assert load(f'text,unit,outcome\nA?,tons,"{written}"') == [Question(1, "A?", unit="tons", outcome=1234.5)]


def test_a_kind_column_decides(load):
    table = "text,kind,options,unit,outcome\nA?,Binary,Up|Down,x,1\nB?,MULTIPLE_CHOICE,0|1,,1\nC?,numeric,,,1"
    assert [(q.kind, q.outcome) for q in load(table)] == [("binary", True), ("choice", "1"), ("numeric", 1)]


@pytest.mark.parametrize(("column", "value"), [("options", "Yes"), ("unit", "cuts"), ("kind", "politics")])
def test_a_file_that_was_binary_stays_binary(load, column, value):
    assert load(f"text,outcome,{column}\nA?,1,{value}") == [Question(1, "A?", outcome=True)]


def test_open_questions_are_not_read_as_binary_in_silence(load):
    with pytest.warns(BackSearchWarning, match="add a kind column"):
        assert load("text,options\nA?,cut|hold|hike")[0].kind == "binary"


def test_questions_come_back_from_pandas(tmp_path):
    questions = [
        Question("a", "A?", outcome=False),
        Question("b", "B?", options=["1,000 or less", "it's more"], outcome="it's more"),
        Question("c", "C?", unit="%", outcome=-0.25),
    ]
    pandas.DataFrame({**vars(q), "options": list(q.options)} for q in questions).to_csv(
        tmp_path / "q.csv", index=False
    )
    assert load_questions(tmp_path / "q.csv") == questions


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("text,options,outcome\nA?,cut|hold,hike", "line 2.*'hike' is not one of the options"),
        ("text,kind\nA?,choice", "line 2.*needs options"),
        ("text,kind\nA?,binary\nB?,essay", "line 3.*choose from binary"),
        ("text,kind,options\nA?,choice,cut|Cut", "line 2.*the same"),
        ('text,kind,options\nA?,choice,"under 1,000, more"', r"line 2.*put \| between"),
        ('text,unit,outcome\nA?,tons,"1,234"', "line 2.*thousands or decimals"),
        ("text,unit,outcome\nA?,tons,inf", "line 2.*finite"),
    ],
)
def test_a_bad_question_of_another_kind_is_refused_by_line(load, table, message):
    with pytest.raises(ConfigurationError, match=message):
        load(table)


def test_metaculus_download(load):
    opened, known = "2025-01-02 12:00:00+00:00", "2025-06-01 09:30:00+00:00"
    table = (
        "Question ID,Question Title,Post ID,Question Type,MC Options (All),Open Time,Scheduled Close Time,"
        "Resolution,Resolution Known Time\n"
    ) + "".join(
        f'{id},Q{id}?,9,{kind},"{options}",{opened},2025-12-31 00:00:00+00:00,{resolution},{known}\n'
        for id, (kind, options, resolution) in enumerate(
            [
                ("binary", "", "no"),
                ("multiple_choice", "['Red', 'None']", "None"),
                ("discrete", "", "12.0"),
                ("binary", "", "annulled"),
                ("date", "", "2025-05-05T00:00:00Z"),
            ]
        )
    )
    with pytest.warns(BackSearchWarning) as caught:
        questions = load(table, columns=COLUMNS["METACULUS"])
    assert [q.outcome for q in questions] == [False, "None", 12, None]
    assert questions[0].resolved_on == datetime(2025, 6, 1, 9, 30, tzinfo=UTC)
    assert re.search("Skipped 1.*1 of the questions .* not be scored: 3", str([w.message for w in caught]))


def test_metaculus_bot_questions(load):
    row = {
        "id": 7,
        "question_text": "A?",
        "background_info": "Why.",
        "resolution_criteria": "If so.",
        "outcome": "yes",
    }
    assert load([row], columns=COLUMNS["METACULUS_BOT"]) == [
        Question(7, "A?", background="Why.\n\nResolution criteria: If so.", outcome=True)
    ]


def test_manifold_markets(load):
    common = {"question": "A?", "outcomeType": "BINARY", "createdTime": 1735819200000, "probability": 0.99}
    ended = {**common, "isResolved": True, "resolutionTime": 1748770200000, "closeTime": 1748770200000}
    markets = [
        {"id": "a", **ended, "resolution": "YES"},
        {"id": "b", **ended, "resolution": "CANCEL"},
        {"id": "c", **common, "isResolved": False},
    ]
    with pytest.warns(BackSearchWarning, match="not be scored: b"):
        won, cancelled, open_ = load(markets, columns=COLUMNS["MANIFOLD"])
    assert won == Question(
        "a", "A?", outcome=True, asked_on="2025-01-02T12:00Z", resolved_on="2025-06-01T09:30Z"
    )
    assert cancelled.outcome is open_.outcome is None


def test_polymarket_markets(load):
    def market(id, outcomes, prices, closed=True):
        return {
            "id": id,
            "question": "A?",
            "description": "If so.",
            "outcomes": json.dumps(outcomes),
            "outcomePrices": json.dumps(prices),
            "closed": closed,
            "createdAt": "2025-01-02T12:00:00.343859Z",
            "endDate": "2025-12-31T12:00:00Z",
            **({"closedTime": "2025-06-01 09:30:00+00"} if closed else {}),
        }

    markets = [
        market("a", ["Yes", "No"], ["0", "1"]),
        market("b", ["North", "South"], ["1", "0"]),
        market("c", ["Yes", "No"], ["0.5", "0.5"]),
        market("d", ["Yes", "No"], ["1", "0"], closed=False),
    ]
    with pytest.warns(BackSearchWarning, match="not be scored: c"):
        questions = load(markets, columns=COLUMNS["POLYMARKET"])
    expected = [("binary", False), ("choice", "North"), ("binary", None), ("binary", None)]
    assert [(q.kind, q.outcome) for q in questions] == expected
    assert questions[0].resolved_on == datetime(2025, 6, 1, 9, 30, tzinfo=UTC)
    assert questions[0].background == "Resolution criteria: If so."


def test_fine_print_follows_the_criteria(load):
    row = {
        "question": "A?",
        "background": "Why.",
        "resolution_criteria": "If so.",
        "fine_print": "No trials.",
    }
    assert load([row])[0].background == "Why.\n\nResolution criteria: If so.\n\nFine print: No trials."


def test_kalshi_markets(load):
    common = {"title": "A?", "event_ticker": "E", "rules_primary": "If so.", "rules_secondary": ""}
    common |= {"open_time": "2025-01-02T12:00:00Z", "close_time": "2025-06-01T09:30:00Z"}
    endings = [*(("binary", result) for result in ["yes", "no", "", "scalar", "void"]), ("scalar", "scalar")]
    markets = [
        {"ticker": f"E-{number}", "market_type": kind, "result": result, **common}
        for number, (kind, result) in enumerate(endings)
    ]
    with pytest.warns(BackSearchWarning) as caught:
        questions = load({"markets": markets, "cursor": ""}, columns=COLUMNS["KALSHI"])
    assert [q.outcome for q in questions] == [True, False, None, None, None]
    assert (questions[0].group, questions[0].background) == ("E", "Resolution criteria: If so.")
    assert re.search("Skipped 1.*kind scalar.*not be scored: E-3, E-4", str([w.message for w in caught]))


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_prophet_arena_events(load, write):
    outcomes = [{"South": 1, "North": 0}, {"North": 1, "South": 1}, {"Yes": 0}, {"North": 1}]
    rows = [
        {
            "submission_id": number,
            "event_ticker": f"E{number}",
            "title": "Who wins?",
            "markets": write(sorted(outcome)),
            "market_outcome": write(outcome),
            "snapshot_time": "2025-01-02 12:00:00+00:00",
            "close_time": "2025-06-01 09:30:00+00:00",
        }
        for number, outcome in enumerate(outcomes)
    ]
    with pytest.warns(BackSearchWarning, match="not be scored: 1"):
        questions = load(pandas.DataFrame(rows).to_csv(index=False), columns=COLUMNS["PROPHET_ARENA"])
    assert [(q.kind, q.text, q.outcome) for q in questions] == [
        ("choice", "Who wins?", "South"),
        ("choice", "Who wins?", None),
        ("binary", "Who wins?", False),
        ("binary", "Who wins? Yes means: North", True),
    ]


def test_payouts_name_the_options_if_nothing_else_does(load):
    [question] = load([{"text": "A?", "outcome": {"North": 0, "South": 1}}])
    assert (question.options, question.outcome) == (("North", "South"), "South")


def test_autocast_questions(load):
    linear = {"min": 10, "max": 30, "deriv_ratio": 1}
    cases = [
        ("t/f", ["yes", "no"], "no"),
        ("mc", ["1", "2", "3 or more"], "C"),
        ("mc", ["Red", "Blue"], None),
        ("num", linear, 0.25),
        ("num", {"min": 1, "max": 100, "deriv_ratio": 100}, 0.5),
        ("num", linear, 2.0),
        ("num", {"min": "2021-01-01", "max": "2030-01-01", "deriv_ratio": 1}, 0.5),
    ]
    common = {"question": "A?", "tags": ["Science"], "publish_time": "2020-01-02 12:00:00+00:00"}
    rows = [
        {
            "id": number,
            "qtype": kind,
            "choices": choices,
            "answer": answer,
            "close_time": "2021-01-01",
            **common,
        }
        for number, (kind, choices, answer) in enumerate(cases)
    ]
    with pytest.warns(BackSearchWarning) as caught:
        questions = load(rows, columns=COLUMNS["AUTOCAST"])
    assert [q.outcome for q in questions] == [False, "3 or more", None, 15, 10, None]
    assert [q.kind for q in questions] == ["binary", *["choice"] * 2, *["numeric"] * 3]
    assert questions[0].tags == ("Science",)
    assert re.search("Skipped 1.*kind date.*not be scored: 5", str([w.message for w in caught]))


@pytest.mark.parametrize("outcome", ["b", "(b) 1,000 or more; perhaps"])
def test_lettered_options(load, outcome):
    [question] = load(f'text,options,outcome\nA?,"(a) Under 1,000, (b) 1,000 or more; perhaps","{outcome}"')
    assert question.options == ("Under 1,000", "1,000 or more; perhaps")
    assert question.outcome == question.options[1]


@pytest.mark.parametrize("options", ["A|B|D", "cut|hold"])
def test_a_letter_that_may_be_a_slip_is_refused(load, options):
    with pytest.raises(ConfigurationError, match="not one of the options"):
        load(f"text,options,outcome\nA?,{options},C")


def test_tags_and_groups_may_be_objects(load):
    tags = [{"id": "2", "label": "Politics"}, "Europe", None]
    [question] = load([{"text": "A?", "tags": tags, "group": {"id": 7}, "forecast_due_date": "2025-10-26"}])
    assert (question.tags, question.group, question.due_on) == (
        ("Politics", "Europe"),
        "7",
        date(2025, 10, 26),
    )


@pytest.mark.parametrize("low", [None, "n/a", float("nan")])
def test_a_scale_with_no_end_is_refused(load, low):
    with pytest.raises(ConfigurationError, match="min, max and deriv_ratio"):
        load([{"text": "A?", "options": {"min": low, "max": 9, "deriv_ratio": 1}, "outcome": 0.5}])
