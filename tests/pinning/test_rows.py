"""Real feeds' shapes and stamps: every form keeps its form, and no doubt is settled by the early reading."""

import asyncio
import functools
import json
import random
import sqlite3
from collections import namedtuple
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy
from langchain_core.documents import Document
from pydantic import BaseModel

from backsearch import BackSearchWarning, ConfigurationError, FatalError, RecoverableError, as_of
from backsearch.tools import pin_tool

NY = "America/New_York"
DAY = "2026-01-15"
MORNING, EVENING = "2024-05-10T09:30:00-04:00", "2024-05-10T17:00:00-04:00"
ROWS = [{"date": "2026-01-14", "close": 41.2}, {"date": "2026-01-16", "close": 39.8}]
FRAME = pd.DataFrame(ROWS)


def shown(output, cutoff=DAY, zone=None, **options):
    with as_of(cutoff, tz=zone):
        return pin_tool(lambda: output, **{"date_key": "date", **options})()


def bars(stamps):
    return [{"date": stamp, "close": number} for number, stamp in enumerate(stamps)]


def count_shown(stamps, cutoff, **options):
    """The number of rows shown, which must be the same for a list and for a frame."""
    counts = {len(shown(form(bars(stamps)), cutoff, **options)) for form in (list, pd.DataFrame)}
    (count,) = counts
    return count


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def sql_rows(rows, factory=sqlite3.Row):
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = factory
        query = " union all ".join(["select ? as date, ? as close"] * len(rows))
        return db.execute(query, [cell for row in rows for cell in row.values()]).fetchall()


def alchemy_rows(rows):
    engine = sqlalchemy.create_engine("sqlite://")
    query = " union all ".join(f"select '{row['date']}' as date, {row['close']} as close" for row in rows)
    with engine.connect() as db:
        found = db.execute(sqlalchemy.text(query)).all()
    engine.dispose()
    return found


def markdown(rows):
    return "| date | close |\n|:--|--:|\n" + "".join(f"| {row['date']} | {row['close']} |\n" for row in rows)


class Bar(BaseModel):
    date: date
    close: float


Named = namedtuple("Named", "date close")

FORMS = {
    "models": (lambda rows: [Bar(**row) for row in rows], {}),
    "named tuples": (lambda rows: [Named(**row) for row in rows], {}),
    "objects": (lambda rows: [SimpleNamespace(**row) for row in rows], {}),
    "sqlite": (sql_rows, {}),
    "sqlalchemy": (alchemy_rows, {}),
    "tuples": (lambda rows: sql_rows(rows, None), {"date_key": 0}),
    "header row": (lambda rows: [["date", "close"], *(list(row.values()) for row in rows)], {}),
    "nested": (lambda rows: [{"bar": row} for row in rows], {"date_key": "bar.date"}),
    "function": (
        lambda rows: [{"bar": [row]} for row in rows],
        {"date_key": lambda row: row["bar"][0]["date"]},
    ),
    "dates as keys": (
        lambda rows: {"Series (Daily)": {row["date"]: {"4. close": row["close"]} for row in rows}},
        {"rows": "Series (Daily)", "date_key": "index"},
    ),
    "values by date": (lambda rows: {row["date"]: row["close"] for row in rows}, {"date_key": "index"}),
    "rows by id": (lambda rows: {f"id{row['close']}": row for row in rows}, {}),
    "by ticker": (lambda rows: {"bars": {"A": rows, "B": rows}}, {"rows": "bars"}),
    "dates as columns": (
        lambda rows: [{"item": "Revenue", **{row["date"]: row["close"] for row in rows}}],
        {"date_key": "columns"},
    ),
    "arrays": (lambda rows: pd.DataFrame(rows).to_dict("list"), {}),
    "pandas' dict": (lambda rows: pd.DataFrame(rows).to_dict(), {}),
    "pandas' indexed dict": (
        lambda rows: pd.DataFrame(rows).set_index("date").to_dict(),
        {"date_key": "index"},
    ),
    "pandas' split": (lambda rows: pd.DataFrame(rows).to_dict("split"), {}),
    "JSON lines": (lambda rows: "".join(f"{json.dumps(row)}\n" for row in rows), {}),
    "CSV": (lambda rows: pd.DataFrame(rows).to_csv(index=False, lineterminator="\r\n"), {}),
    "CSV index": (
        lambda rows: pd.DataFrame(rows).set_index("date").rename_axis(None).to_csv(),
        {"date_key": "index"},
    ),
    "CSV of dates as columns": (
        lambda rows: pd.DataFrame(rows).set_index("date").T.to_csv(),
        {"date_key": "columns"},
    ),
    "TSV": (lambda rows: pd.DataFrame(rows).assign(note='a, "b"\nc').to_csv(sep="\t"), {}),
    "Markdown": (markdown, {}),
    "MCP table": (lambda rows: blocks(json.dumps(rows)), {}),
    "MCP rows": (lambda rows: blocks(*map(json.dumps, rows)), {}),
    "MCP CSV": (lambda rows: blocks(markdown(rows)), {}),
    "MCP result": (
        lambda rows: {"content": blocks(json.dumps({"r": rows})), "isError": False},
        {"rows": "r"},
    ),
    "pandas": (pd.DataFrame, {}),
    "periods": (
        lambda rows: pd.Series(
            [row["close"] for row in rows], pd.PeriodIndex([row["date"] for row in rows], freq="D")
        ),
        {"date_key": "index"},
    ),
    "frame of dates as columns": (
        lambda rows: pd.DataFrame({pd.Timestamp(row["date"]): {"Revenue": row["close"]} for row in rows}),
        {"date_key": "columns"},
    ),
    "polars": (lambda rows: pl.DataFrame(rows).with_columns(pl.col("date").str.to_date()), {}),
    "Arrow": (pa.Table.from_pylist, {}),
}


def is_same(left, right):
    return type(left) is type(right) and (left.equals(right) if hasattr(left, "equals") else left == right)


@pytest.mark.parametrize("form", FORMS)
def test_an_answer_keeps_its_form_and_replays(form, tmp_path):
    make, options = FORMS[form]
    output, evidence = make(ROWS), []
    pinned = pin_tool(lambda: output, **{"date_key": "date", **options})
    with as_of(DAY) as run:
        kept = pinned()
    assert is_same(kept, make(ROWS[:1]))
    assert [each.last_date for each in run.evidence] == [date(2026, 1, 14)]
    if form != "objects":
        for offline in (False, True):
            with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline) as run:
                answer = pinned()
            assert is_same(answer, kept)
            evidence.append(run.evidence)
        assert evidence[0] == evidence[1]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "\ufeff# Last: 39.8, up\n\ndate,close\n2026-01-14,41.2\n\n2026-01-16,39.8\nMean,40.5\nNow 39.8\n",
            "date,close\n2026-01-14,41.2\n",
        ),
        (f"Now at 39.8.\n\n{markdown(ROWS)}\nIt fell to 39.8.", markdown(ROWS[:1])),
        ('date;note\n2026-01-14;"open\n2026-01-16;39.8\n', 'date;note\n2026-01-14;"open\n'),
        (
            [*blocks("Now at 39.8.", json.dumps(ROWS)), {"type": "image", "base64": "39.8"}],
            blocks(json.dumps(ROWS[:1])),
        ),
        ({"s": "ok", "last": 39.8, **FRAME.to_dict("list")}, {"date": ["2026-01-14"], "close": [41.2]}),
        ("date,close\nLatest,39.8\nAll,\n2026-01-14,41.2\n", "date,close\n2026-01-14,41.2\n"),
        ("Failure rates\ndate,rate\nBanks,\n2026-01-14,41.2\n", "date,rate\n2026-01-14,41.2\n"),
        ({"OLD": ROWS, "NEW": ROWS[1:]}, {"OLD": ROWS[:1]}),
    ],
)
def test_what_is_not_a_row_is_dropped(output, expected):
    assert shown(output) == expected


@pytest.mark.parametrize("key", ["Date", "index", "date", "Price"])
def test_a_header_of_several_lines_is_kept_whole(key):
    lines = [
        "Price,Close,Close,Adj Close",
        "Ticker,NVC,PTL,NVC",
        "Date,,,",
        "2026-01-14,41.2,7.5,4",
        "2026-01-16,1,2,3",
    ]
    kept = "".join(line.rpartition(",")[0] + "\n" for line in lines[:4])
    assert shown("\n".join(["Closes", *lines]), date_key=key, drop="Adj Close") == kept


def test_a_header_may_be_in_another_letter_case():
    assert (
        shown("DATE,Close,Note\n2026-01-14,1,a\n2026-01-16,2,b\n", drop="note")
        == "DATE,Close\n2026-01-14,1\n"
    )


def test_a_row_with_more_cells_than_its_header_is_refused():
    with pytest.raises(ConfigurationError, match="row 2 has 3 cells under a header of 2"):
        shown(
            "| date | headline |\n|---|---|\n| 2026-01-02 | Held |\n| 2026-01-05 | Port shut | The Ledger |\n"
        )
    ragged = "date,close,note\n2026-01-13,41.0\n2026-01-14,41.2,,\n"
    assert shown(ragged + "2026-01-16,39.8\n,,\n") == ragged


@pytest.mark.parametrize("form", [list, pd.DataFrame, lambda rows: pd.DataFrame(rows).to_csv(index=False)])
def test_dates_that_end_with_the_year_need_their_order(form):
    rows = bars(["02/01/2026", "05/01/2026", "09/02/2026"])
    with pytest.raises(ConfigurationError, match='date_order="day-first"'):
        shown(form(rows))
    assert str(shown(form(rows), date_order="day-first")) == str(form(rows[:2]))
    assert "05/01" not in str(shown(form(rows), "2026-02-15", date_order="month-first", delay=0))


def test_an_sql_column_named_like_an_attribute_of_its_row():
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as db:
        rows = db.execute(sqlalchemy.text("select '2026-01-14' as t union select '2026-01-16'")).all()
    engine.dispose()
    assert shown(rows, date_key="t") == rows[:1]


def test_a_column_with_no_date_is_dropped():
    statement = "Item,TTM,2026-03-31,2025-12-31\nRevenue,9,8,7\n"
    assert shown(statement, date_key="columns", delay=0) == "Item,2025-12-31\nRevenue,7\n"


def test_a_cursor_and_a_lazy_frame():
    with closing(sqlite3.connect(":memory:")) as db:
        assert shown(db.execute("select '2026-01-14' as date union select '2026-01-16'")) == [("2026-01-14",)]
    assert shown(pl.LazyFrame(ROWS)).to_dicts() == ROWS[:1]


@pytest.mark.parametrize(
    ("output", "options", "fields"),
    [
        ([{"id": 1, "content": {"pubDate": DAY}}], {}, "id, content.pubDate"),
        ({"count": 1, "items": ROWS}, {}, "count, items"),
        ({"count": 1, "items": ROWS}, {"rows": "results"}, "count, items"),
        (FRAME.set_index("date").rename_axis("Datetime"), {"date_key": "Date"}, "Datetime, close"),
        ("Day,Close\n2026-01-14,1\n", {}, "Day, Close"),
        ({"2026-03-01": 1}, {"date_key": "day"}, r"\(dates\)"),
    ],
)
def test_a_refusal_shows_the_fields_that_were_found(output, options, fields):
    with pytest.raises(ConfigurationError, match=f"fields found are: {fields}\\."):
        shown(output, **options)


@pytest.mark.parametrize(
    "text", ["2026-03-01,39.8\n2026-01-14,41.2\n", f"{markdown(ROWS)}\n# B\n{markdown(ROWS)}"]
)
def test_text_that_cannot_be_filtered_safely_is_refused(text):
    for key in ("date", "index"):
        with pytest.raises(ConfigurationError):
            shown(text, date_key=key)


# Stamps

MIDNIGHTS = [f"2024-05-{day:02}T04:00:00Z" for day in (8, 9, 10)]
OPENS = [f"2024-05-{day:02}T13:30:00Z" for day in (6, 7, 9, 10)]
HOURS = [f"2024-05-{day:02}T{hour}:00:00Z" for day in (9, 10) for hour in (11, 12, 13)]
WEEKS = ["2024-04-22", "2024-04-29", "2024-05-06"]
MONTHS = ["2024-03-01", "2024-04-01", "2024-05-01"]


@pytest.mark.parametrize(
    ("stamps", "in_doubt", "settled", "count"),
    [
        (MIDNIGHTS, {}, {"tz": NY}, 2),
        ([int(pd.Timestamp(each).timestamp() * 1000) for each in MIDNIGHTS], {}, {"tz": NY}, 2),
        (OPENS, {"tz": NY}, {"tz": NY, "known_at": "16:00"}, 3),
        (OPENS, {}, {"delay": 0}, 4),
        (HOURS, {"tz": NY}, {"delay": "1h"}, 5),
        (WEEKS, {"tz": NY, "known_at": "16:00"}, {"delay": "6d"}, 2),
        (["2024-04-15", "2024-04-23", "2024-04-29", "2024-05-06"], {}, {"delay": "1w"}, 3),
        (MONTHS, {}, {"delay": "45d"}, 1),
        (MONTHS, {}, {"delay": "1mo"}, 2),
        (MONTHS, {}, {"delay": "1mo 15d"}, 1),
        (
            ["2024-02-01T05:00:00Z", "2024-03-01T05:00:00Z", "2024-04-01T04:00:00Z", "2024-05-01T04:00:00Z"],
            {},
            {"delay": "1mo"},
            3,
        ),
        (["2023-10-02", "2024-01-02", "2024-04-01"], {}, {"delay": "3mo"}, 2),
        (["2024-05-01 12:00:07", "2024-05-10 11:00:07"], {}, {"tz": NY}, 1),
        (["2024-05-09", "2024-05-10"], {"known_at": "16:00"}, {"known_at": "16:00", "tz": NY}, 1),
        (MONTHS[1:], {}, {"delay": "1mo"}, 1),
        (MONTHS[2:], {}, {"delay": 0}, 1),
        ([*MONTHS[1:], "2024-05-09"], {}, {"delay": "1mo"}, 1),
        (["2024-03-31", "2024-04-30"], {}, {"delay": "15d"}, 1),
        (["2024-02-15", "2024-03-15", "2024-04-15"], {}, {"delay": "1mo"}, 2),
        (WEEKS[1:], {}, {"delay": "1w"}, 1),
        (["2024-04-01", "2024-04-22", "2024-05-06"], {}, {"delay": "1w"}, 2),
        ([f"2024-04-{day:02}" for day in range(9, 25, 3)], {}, {"delay": "3d"}, 6),
        (["2024-03", "2024-04", "2024-05"], {}, {"delay": 0}, 2),
        (["2023Q4", "2024-Q1", "2024Q2"], {}, {"delay": "45d"}, 1),
        (list(pd.period_range("2024-03", periods=3, freq="M")), {}, {"delay": 0}, 2),
        ([f"2024-05-10T13:{minute:02}:00Z" for minute in (0, 10, 15, 28)], {}, {"delay": "5min"}, 3),
        (["2024-05-10T13:00:00Z"], {}, {"delay": "30min"}, 1),
        ([f"2024-05-10T13:29:{second}Z" for second in (15, 30, 45)], {}, {"delay": "0.5min"}, 2),
        (
            ["2024-05-08T21:00:00Z", "2024-05-09T21:00:00Z"],
            {"tz": NY, "known_at": "17:00"},
            {"tz": NY, "known_at": "17:00", "delay": "1d"},
            1,
        ),
    ],
)
def test_a_stamp_in_doubt_is_refused_until_an_option_settles_it(stamps, in_doubt, settled, count):
    for form in (list, pd.DataFrame):
        with pytest.raises(ConfigurationError, match="delay=" if "delay" in settled else "tz="):
            shown(form(bars(stamps)), MORNING, **in_doubt)
    assert count_shown(stamps, MORNING, **settled) == count


@pytest.mark.parametrize(
    ("stamps", "count"),
    [
        (["2024-05-03", "2024-05-06", "2024-05-07", "2024-05-08", "2024-05-09", "2024-05-10"], 5),
        ([f"2024-05-{day:02}T00:00:00Z" for day in (8, 9, 10)], 2),
        (["2024-05-05", "2024-05-07", "2024-05-09"], 3),
        (["2024-05-10T08:12:09Z", "2024-05-10T11:40:00Z", "2024-05-10T13:29:41Z", "2024-05-10T13:31:02Z"], 3),
        (["2024-04-30", "2024-05-01"], 2),
        (["2024-04-30"], 1),
        (["2024-05-01T14:23:11Z"], 1),
        (["2023-08-11", "2023-11-09", "2024-02-12", "2024-05-06"], 4),
        (list(pd.bdate_range("2024-01-01", "2024-05-31").date), 94),
    ],
)
def test_ordinary_stamps_need_no_option(stamps, count):
    assert count_shown(stamps, MORNING) == count


@pytest.mark.parametrize("cutoff", ["2024-05-01", "2024-05-02", "2025-01-01"])
@pytest.mark.parametrize("stamps", [MONTHS, MONTHS[1:], WEEKS, HOURS])
def test_periods_are_refused_whatever_the_cutoff_and_whatever_their_title(stamps, cutoff):
    rows = [{**row, "title": "Jobs"} for row in bars(stamps)]
    for form in (list, pd.DataFrame):
        with pytest.raises(ConfigurationError, match="delay="):
            shown(form(rows), cutoff)
    pages = [{**row, "url": "https://news.example/jobs"} for row in rows]
    assert shown(pages, "2025-01-01") == pages


@pytest.mark.parametrize(
    ("first", "delay"),
    [("2024-03-18", "2w"), ("2024-03-01", "45d"), ("2024-01-01", "3mo 45d"), ("2023-04-01", "12mo 45d")],
)
def test_the_suggested_delay_covers_the_whole_period(first, delay):
    with pytest.raises(ConfigurationError, match=f'delay="{delay}"'):
        shown(bars([first, "2024-04-01"]))


def test_the_values_of_a_dict_are_rows():
    assert shown(dict(enumerate(ROWS)).values()) == ROWS[:1]


def test_a_lone_row_on_the_first_of_a_month_is_a_day_if_that_day_was_asked_for():
    for options in ({}, {"end_exclusive": True}):
        pinned = pin_tool(lambda end: bars(MONTHS[2:]), date_arg="end", date_key="date", **options)
        with as_of("2024-05-01"):
            assert len(pinned()) == 1
        with pytest.raises(ConfigurationError, match="delay="), as_of("2024-05-03"):
            pinned()


def test_messages_on_the_minute_are_not_bars():
    times = ("08:12", "11:40", "13:29")
    posts = [{"id": at, "date": f"2024-05-10T{each}:00Z", "text": "Sold."} for at, each in enumerate(times)]
    assert shown(posts, MORNING) == posts


def test_documents_are_not_bars():
    news = [{"title": "Hourly update", "date": stamp} for stamp in HOURS]
    with as_of(MORNING) as run:
        assert pin_tool(lambda: news, date_key="date")() == news
    assert [(each.title, each.rows) for each in run.evidence] == [("Hourly update", None)] * 6


def test_too_few_bars_to_show_their_spacing_are_read_in_the_blocks_zone():
    assert len(shown(bars(MIDNIGHTS[1:]), "2024-05-10T09:30", NY)) == 1


@pytest.mark.parametrize("days", [["10"], ["09", "10"]])
@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_one_or_two_bars_at_a_markets_midnight_are_in_doubt(days, form):
    bars = form([{"date": f"2024-05-{day}T04:00:00Z", "close": 1} for day in days])
    with pytest.raises(ConfigurationError, match="tz="):
        shown(bars, MORNING)
    assert len(shown(bars, MORNING, delay=0)) == len(shown(bars, "2024-05-11", tz=NY)) == len(days)
    assert len(shown(bars, EVENING, tz=NY, known_at="16:00")) == len(days)


@pytest.mark.parametrize(
    "stamp", ["2024-05-10", "2024-05-10T00:00:00Z", MIDNIGHTS[2], "2024-05-10T13:30:00Z"]
)
def test_known_at_shows_the_close_once_it_is_in(stamp):
    options = {"tz": NY, "known_at": "16:00"}
    cutoffs = ("2024-05-10T15:59:59-04:00", "2024-05-10T16:00:00-04:00")
    assert [count_shown(["2024-05-01", stamp], cutoff, **options) for cutoff in cutoffs] == [1, 2]


def test_the_midnight_bar_of_an_hourly_series_is_not_lost(tmp_path):
    hours = bars([f"2024-05-10T0{hour}:00:00Z" for hour in range(4)])
    pinned = pin_tool(lambda: hours, date_key="date", delay="1h")
    for offline in (False, True):
        with as_of("2024-05-10T01:30:00Z", cache=tmp_path / "evidence.db", offline=offline):
            assert pinned() == hours[:1]


def test_a_delay_follows_the_calendar():
    """The clocks went back on 3 November, and a month after February's end is March's."""
    autumn = ["2024-10-01", "2024-11-02"]
    assert count_shown(autumn, "2024-11-03T23:30:00-05:00", tz=NY, delay="1d") == 1
    assert count_shown(["2023-01-01", "2024-02-29"], "2024-03-30", delay="1mo") == 1
    assert count_shown(["2023-01-01", "2024-01-31"], "2024-02-29", delay="1mo") == 2


def test_of_several_dates_the_latest_counts():
    rows = [{"made": "2026-01-01", "edited": edited} for edited in (None, "2026-01-10", "2026-02-01", "soon")]
    for form in (list, pd.DataFrame):
        assert len(shown(form(rows), date_key=["made", "edited"])) == 2


@pytest.mark.parametrize("seed", range(12))
def test_a_long_frame_gives_what_its_rows_give_one_by_one(seed):
    """A long frame is filtered by a search for where the answer turns, and a list row by row."""
    chance = random.Random(seed)
    start = datetime(2024, 3, 1)
    times = [start + timedelta(minutes=chance.randrange(20_000)) for _ in range(700)]
    times += [start + timedelta(days=day, hours=hour) for day in range(14) for hour in (0, 4, 5)]
    column = pd.Series([*times, datetime(1970, 1, 1), datetime(1950, 1, 1)])
    column = [
        column,
        column.dt.tz_localize("UTC"),
        column.dt.tz_localize("UTC").dt.tz_convert(NY),
        column.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        column[:-2].astype("datetime64[ms]").astype("int64"),
        column.dt.date,
    ][seed % 6]
    frame = pd.DataFrame({"date": column}).sample(frac=1, random_state=seed).reset_index(names="id")
    options = {
        "tz": NY,
        **chance.choice([{"delay": 0}, {"delay": "2d"}, {"delay": "90min", "known_at": "16:00"}]),
    }
    cutoff = f"2024-03-{chance.randrange(8, 13):02}T{chance.randrange(24):02}:10:00Z"
    expected = [row["id"] for row in shown(frame.to_dict("records"), cutoff, **options)]
    assert 0 < len(expected) < len(frame)
    arrow = pa.Table.from_pandas(frame)
    assert list(shown(frame, cutoff, **options)["id"]) == expected
    assert shown(arrow, cutoff, **options)["id"].to_pylist() == expected
    assert list(shown(pl.from_arrow(arrow), cutoff, **options)["id"]) == expected


@pytest.mark.parametrize("cutoff", ["2021-06-01T09:30Z", "2021-06-01", "2030-01-01"])
@pytest.mark.parametrize("missing", [[], [None]])
def test_a_panel_dated_by_text_has_the_same_rows_and_hash_in_each_library(cutoff, missing):
    days = [*pd.date_range("2020-01-01", periods=600).strftime("%Y-%m-%d").repeat(10), *missing]
    frame = pd.DataFrame({"date": days, "ticker": [f"É{at % 10}" for at in range(len(days))]})
    chunked = pa.concat_tables(map(pa.Table.from_pandas, (frame[:99], frame[99:])))
    with as_of(cutoff) as run:
        for each in (
            frame,
            frame.astype(object),
            pd.concat([frame[:9], frame[9:]]),
            chunked,
            pl.from_arrow(chunked),
        ):
            shown(each, cutoff)
    assert {each.rows for each in run.evidence} == {len(shown(frame.to_dict("records"), cutoff))}
    assert len({each.sha256 for each in run.evidence}) == 1


# Later dates elsewhere


@dataclass(frozen=True)
class Listing:
    date: str
    delisted: object


@pytest.mark.parametrize(
    "form",
    [
        list,
        json.dumps,
        pd.DataFrame,
        pl.DataFrame,
        pa.Table.from_pylist,
        lambda rows: pd.DataFrame(rows).astype("datetime64[s]"),
        lambda rows: pd.DataFrame(rows).astype("category"),
        lambda rows: pd.DataFrame(rows).to_csv(index=False),
        lambda rows: pd.DataFrame(rows).to_dict("list"),
        lambda rows: [Listing(**row) for row in rows],
        lambda rows: pd.DataFrame(rows).set_index("delisted"),
    ],
)
def test_a_later_date_in_another_field_is_refused_dropped_or_known_ahead(form):
    rows = [
        {"date": "2026-01-02", "delisted": "2026-06-30"},
        {"date": "2026-01-14", "delisted": "9999-12-31"},
    ]
    with pytest.raises(ConfigurationError, match=r"'delisted'.*date_key.*drop.*known_ahead") as caught:
        shown(form(rows))
    assert "2026-06" not in str(caught.value)
    assert "2026-06-30" not in str(shown(form(rows), drop="delisted"))
    assert "2026-06-30" in str(shown(form(rows), known_ahead=["delisted"]))
    assert "9999-12-31" in str(shown(form(rows[1:])))
    assert rows[0]["delisted"] == "2026-06-30"


def test_nested_later_dates_count_but_numbers_and_the_rows_own_day_do_not():
    row = {
        "date": "2026-01-15T08:00:07Z",
        "day": DAY,
        "id": 1900000000,
        "n": 20270101,
        "text": "Due 2027-01-01.",
    }
    assert shown([row], "2026-01-15T09:00:00Z") == [row]
    nested = [{**row, "edits": [{"at": "2026-01-15T10:00:00Z", "by": "a"}]}]
    with pytest.raises(ConfigurationError, match=r"'edits\.at'"):
        shown(nested, "2026-01-15T09:00:00Z")
    assert shown(nested, "2026-01-15T09:00:00Z", drop="edits.at") == [{**row, "edits": [{"by": "a"}]}]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_an_older_row_may_not_name_a_day_that_is_not_over(form):
    with pytest.raises(ConfigurationError, match="edited"):
        shown(form([{"date": "2026-01-14", "edited": DAY}]), "2026-01-15T09:00:00Z")


def test_a_documents_later_metadata_is_hidden():
    document = Document("Limit: 100", metadata={"date": "2026-01-01", "valid_to": "2026-06-30"})
    assert [each.metadata for each in shown([document])] == [{"date": "2026-01-01"}]
    assert "valid_to" in document.metadata


def test_a_frame_keeps_no_trace_of_dropped_rows():
    frame = FRAME.assign(rating=pd.Categorical(["A", "DEFAULT"], ordered=True))
    frame.attrs["last"] = "DEFAULT"
    for indexed in (
        frame,
        frame.set_index("rating"),
        frame.set_index(["date", "rating"]),
        frame.set_index("date")["rating"],
    ):
        kept = shown(indexed)
        assert "DEFAULT" not in repr(
            [kept.attrs, kept.index, getattr(kept.index, "levels", None), kept.reset_index().dtypes.tolist()]
        )
    assert (frame.attrs, len(frame["rating"].cat.categories)) == ({"last": "DEFAULT"}, 2)
    assert shown(frame)["rating"].cat.ordered
    arrow = shown(pa.Table.from_pandas(frame))
    assert "DEFAULT" not in f"{arrow} {arrow.schema.metadata}"
    assert "DEFAULT" not in str(
        shown(
            pl.DataFrame(ROWS).with_columns(
                rating=pl.Series(["A", "DEFAULT"], dtype=pl.Enum(["A", "DEFAULT"]))
            )
        ).schema
    )


@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
def test_version_key_keeps_each_periods_latest_known_value(form):
    rows = [
        {"period": period, "date": published, "value": value}
        for period, published, value in [
            ("2025-10-01", "2025-11-07", 1),
            ("2025-10-01", "2025-12-07", 2),
            ("2025-10-01", "2026-02-07", 3),
            ("2025-11-01", "2025-12-07", 4),
            ("2025-12-01", "2026-01-07", 5),
        ]
    ]
    kept = shown(form(rows), version_key="period")
    assert ([row["value"] for row in kept] if form is list else list(kept["value"])) == [2, 4, 5]
    with pytest.raises(ConfigurationError, match="version_key"):
        shown(form(rows), version_key="month")


# Outages


@pytest.mark.parametrize(
    "trouble",
    [
        {"errors": [{"message": "Down."}]},
        {"status": "ERROR"},
        {"status": 503},
        {"success": False},
        {"timed_out": True},
        {"unresponsive_engines": [["alpha", "rate limited"]]},
        {"Note": "You have passed your limit of calls."},
        {"meta": {"error_code": 1008}},
    ],
)
def test_no_rows_beside_a_report_of_trouble_fail_the_block(trouble):
    for output, rows in (
        ({"r": [], **trouble}, "r"),
        (json.dumps({"a": {"r": []}, **trouble}), "a.r"),
        ({"date": [], **trouble}, None),
    ):
        with pytest.raises(FatalError, match="reported a failure"), as_of(DAY), suppress(Exception):
            pin_tool(lambda output=output: output, date_key="date", rows=rows)()


@pytest.mark.parametrize(
    "output",
    [
        "date,close\nError: rate limit exceeded",
        "date,close\nThank you for using our API. Please slow down.\n",
        "date,close\n2026-01-14,41.2\nError: too many calls, try again\n",
        "HTTPError: 503\ndate,close\n",
        blocks("date,close\n", "Error: rate limit exceeded"),
        [*ROWS, "Failed to fetch page 2"],
    ],
)
def test_text_that_reports_a_failure_is_not_dropped(output):
    with pytest.raises(FatalError, match="reported a failure"), as_of(DAY), suppress(Exception):
        pin_tool(lambda: output, date_key="date")()


def test_an_honest_empty_answer_and_routine_trouble_pass():
    calm = {"error": None, "errors": [], "status": "OK", "timed_out": False, "message": "No results."}
    assert shown({"r": [], **calm}, rows="r") == {"r": []}
    assert shown({"r": ROWS, "unresponsive_engines": ["alpha"]}, rows="r") == {"r": ROWS[:1]}
    assert shown(FRAME.iloc[:0]).empty
    assert shown("date,close\n") == shown("Closes\ndate,close\n\n# 0 rows\n") == "date,close\n"


@pytest.mark.parametrize("key", ["Date", "index"])
def test_an_empty_frame_without_its_dates_fails_the_block(key):
    with pytest.raises(FatalError, match="failed download"):
        shown(pd.DataFrame(columns=["Open", "Close"]), date_key=key)


def test_an_mcp_results_error_is_for_the_model():
    with pytest.raises(RecoverableError, match="No such symbol"):
        shown({"content": blocks("No such symbol."), "isError": True})


def test_when_every_row_is_withheld_the_user_is_warned_and_text_says_so():
    with pytest.warns(BackSearchWarning, match="Every row"):
        rows, wrapped, text = shown(ROWS[1:]), shown({"r": ROWS[1:]}, rows="r"), shown(markdown(ROWS[1:]))
    assert rows == wrapped["r"] == []
    assert "withheld" in wrapped["note"]
    assert text == markdown([]) + wrapped["note"]


async def test_an_async_tool_behind_a_sync_decorator(tmp_path):
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    @logged
    async def feed(ticker, end=""):
        await asyncio.sleep(0)
        return {"A": ROWS}[ticker]

    for options in ({"date_arg": "end"}, {"date_key": "date"}):
        with pytest.raises(FatalError, match="KeyError"), as_of(DAY), suppress(Exception):
            await pin_tool(feed, **options)("B")
    for offline in (False, True):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline):
            assert await pin_tool(feed, date_key="date")("A") == ROWS[:1]


# The date argument


def sent(given, cutoff=DAY, **options):
    with as_of(cutoff):
        return pin_tool(lambda end="": end, date_arg="end", **options)(given)


@pytest.mark.parametrize(
    "given", ["January 10, 2026", "2026/01/10", "20260110", 20260110, "2026-1-10", "2026-01-10T08:00Z"]
)
def test_an_earlier_date_is_written_in_the_tools_format(given):
    assert sent(given) == sent(given, end_exclusive=True) == "2026-01-10"
    for zone in (NY, "Asia/Tokyo"):
        assert sent(given, tz=zone, date_value=lambda cutoff: f"{cutoff.date:%d.%m.%Y}") == "10.01.2026"


def test_a_time_on_the_cutoffs_day_in_a_zone_further_west_is_moved_back():
    def tool(end: datetime):
        return end.timestamp()

    with as_of(DAY) as run:
        given = pin_tool(tool, date_arg="end")(datetime.fromisoformat(f"{DAY}T23:00:00-08:00"))
    assert given == run.as_of.instant.timestamp()


def test_the_last_day_to_ask_for():
    assert [sent(given, end_exclusive=True) for given in (None, "2026-01-16", "2026-01-17")] == [
        "2026-01-16"
    ] * 3
    assert sent(None, MORNING, tz=NY, known_at="16:00") == "2024-05-09"
    assert sent(None, EVENING, tz=NY, known_at="16:00") == "2024-05-10"
    assert (
        sent(
            None, "2024-05-10", end_exclusive=True, date_value=lambda cutoff: int(cutoff.instant.timestamp())
        )
        == 1715385600
    )


def test_dates_in_keywords_inside_an_argument_and_in_a_range():
    class Query(BaseModel):
        to: date | None = None

    def tool(query: Query, **options):
        return query.to, options

    with as_of(DAY):
        assert pin_tool(tool, date_arg="query.to")(Query(to="2030-01-01")) == (date(2026, 1, 15), {})
        assert pin_tool(tool, date_arg="params.end")(Query(), params={"n": 1}) == (
            None,
            {"params": {"n": 1, "end": DAY}},
        )
        ranged = pin_tool(tool, date_arg=["start", "end"])
        assert ranged(Query(), end="2030-01-01")[1] == {"start": DAY, "end": DAY}
        assert ranged(Query(), end="2025-01-01")[1] == {"start": "2025-01-01", "end": "2025-01-01"}
    with pytest.raises(ConfigurationError, match="no argument 'until'"):
        pin_tool(tool, date_arg="query.until")
