"""What a pinned answer may tell of the future beside its rows' dates, and the secrets that it may hold."""

import json
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from langchain_core.documents import Document

from backsearch import ConfigurationError, as_of
from backsearch.tools import pin_tool

DAY = "2024-04-05"
APRIL_2, AUGUST_20 = 1712050000, 1724140000


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


def as_bytes(rows):
    return as_csv(rows).encode()


def nested(rows):
    return {"data": {"items": rows}}


TABLES = [list, json.dumps, as_csv, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist]


def answer(output, cutoff=DAY, **options):
    with as_of(cutoff):
        return pin_tool(lambda end="": output, **options)()


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("f_ann_date", "20240820"),
        ("f_ann_date", 20240820),
        ("updatedAt", AUGUST_20),
        ("close_time_ms", AUGUST_20 * 1000),
        ("note", "2024/08/20"),
        ("note", "Tue, 20 Aug 2024 08:00:00 GMT"),
        ("note", "August 20, 2024"),
        ("note", "20/08/2024"),
        ("note", "2024Q3"),
    ],
)
def test_a_later_date_is_refused_in_every_spelling(form, name, value):
    output = form([{"date": "2024-04-02", "eps": 1.1, name: value}])
    with pytest.raises(ConfigurationError, match=name):
        answer(output, date_key="date")
    assert name not in str(answer(output, date_key="date", drop=name))
    assert name in str(answer(output, date_key="date", known_ahead=True))


@pytest.mark.parametrize("form", TABLES)
def test_a_number_like_the_rows_own_date_is_a_time(form):
    rows = [{"t": APRIL_2 + step, "T": AUGUST_20 + step, "r": AUGUST_20 + step} for step in (1, 900)]
    with pytest.raises(ConfigurationError, match="'T', 'r'"):
        answer(form(rows), date_key="t")


@pytest.mark.parametrize("form", TABLES)
def test_amounts_ids_and_the_present_period_are_no_later_dates(form):
    rows = [
        {"t": APRIL_2 + step, "volume": AUGUST_20, "order_id": AUGUST_20, "flow": flow, "quarter": "2024Q2"}
        | {"cashAtEndOfPeriod": 1900000000, "valid_to": 99991231, "adjusted_eps": 1.2, "unadjustedVolume": 5}
        | {"release": "1.2.30", "timeDeposits": 1900000000}
        for step, flow in ((1, AUGUST_20), (900, 5))
    ]
    assert str(answer(form(rows), date_key="t")) == str(form(rows))


def test_an_open_end_does_not_hide_a_later_one():
    rows = [{"date": "2024-04-02", "valid_to": end} for end in (20240101, 20240820, 99991231)]
    with pytest.raises(ConfigurationError, match="valid_to"):
        answer(pd.DataFrame(rows), date_key="date")


@pytest.mark.parametrize(
    "inner",
    [
        [{"date": "2024-08-20"}],
        [{"time": AUGUST_20}],
        {"August 20, 2024": 1},
        '[{"date": "2024-08-20"}]',
        pd.DataFrame({"date": pd.to_datetime(["2024-08-20"])}),
        pd.array(["2024-08-20"]).to_numpy(),
        np.datetime64("2024-08-20"),
        deque(["2024-08-20"]),
    ],
    ids=lambda inner: type(inner).__name__,
)
def test_nested_rows_are_checked(inner):
    with pytest.raises(ConfigurationError, match="history"):
        answer([{"date": "2024-04-02", "history": inner}], date_key="date")


def test_a_documents_later_unix_time_is_hidden():
    document = Document("A memo.", metadata={"created_ts": APRIL_2, "updated_ts": AUGUST_20})
    assert [each.metadata for each in answer([document], date_key="created_ts")] == [{"created_ts": APRIL_2}]


@pytest.mark.parametrize("form", TABLES)
@pytest.mark.parametrize("name", ["Adj Close", "adjOpen", "5. adjusted close", "closeadj"])
@pytest.mark.parametrize("options", [{"date_key": "date"}, {"date_arg": "end"}], ids=str)
def test_adjusted_prices_are_refused_until_dropped(form, name, options):
    rows = [{"date": "2024-04-02", "Close": 645.5, name: 92.25}]
    for vouched in ({}, {"known_ahead": True}):
        with pytest.raises(ConfigurationError, match=rf"drop=\['{name}'\]"):
            answer(form(rows), **options, **vouched)
    assert str(answer(form(rows), **options, drop=name)) == str(
        form([{"date": "2024-04-02", "Close": 645.5}])
    )
    assert "92.25" in str(answer(form(rows), **options, known_ahead=name))


# With date_arg alone


@pytest.mark.parametrize(
    "form", [*TABLES, nested, iter, as_bytes, lambda rows: pd.DataFrame(rows).to_string()]
)
def test_a_tool_that_ignores_its_date_argument_is_refused(form):
    rows = [{"date": DAY, "close": 41.2}, {"date": "2024-04-08", "close": 39.8}]
    with pytest.raises(ConfigurationError, match=r"date_key=.*known_ahead=") as caught:
        with as_of(DAY), suppress(Exception):
            pin_tool(lambda end="": form(rows), date_arg="end")()
    assert "04-08" not in str(caught.value)
    assert answer(form(rows[:1]), date_arg="end") is not None


def closes_on(day):
    return pd.Series([41.2], pd.DatetimeIndex([day], name="date"), name="close")


@pytest.mark.parametrize(
    "form",
    [
        lambda day: closes_on(day).to_csv(date_format="%Y%m%d"),
        lambda day: closes_on(day).to_csv(date_format="%b %d %Y"),
        lambda day: f"time,close\n{pd.Timestamp(day).value // 10**9},41.2\n",
        lambda day: json.dumps({pd.Timestamp(day).value // 10**6: 41.2}),
        lambda day: {("NVC", day): 41.2},
        lambda day: {1: {"date": day}}.values(),
        lambda day: closes_on(day).index.to_numpy(),
        lambda day: closes_on(day).to_frame().to_records(),
        lambda day: pl.Series([day]),
        lambda day: httpx.Response(200, json=[{"date": day}]),
        lambda day: pa.RecordBatch.from_pylist([{"date": day}]),
    ],
)
def test_a_later_date_is_found_in_less_usual_forms(form):
    with pytest.raises(ConfigurationError, match="after the cutoff"):
        answer(form("2024-04-08"), date_arg="end")
    honest = form("2024-04-02")
    assert answer(honest, date_arg="end") is honest


def test_ids_as_keys_and_prose_with_commas_pass():
    for honest in ({str(AUGUST_20): "a post"}, "Up 2%, at 41.2.\nVolume rose, to 1724140000.\n"):
        assert answer(honest, date_arg="end") is honest


def test_an_adjusted_price_with_its_currency_is_refused():
    with pytest.raises(ConfigurationError, match="Adj Close"):
        answer([{"date": "2024-04-02", "Adj Close": "92.25 USD"}], date_key="date")


@pytest.mark.parametrize("form", [*TABLES, nested])
def test_drop_and_known_ahead_work_with_date_arg_alone(form):
    row = {"date": "2024-04-02", "meeting": "2024-05-01"}
    assert str(answer(form([row]), date_arg="end", known_ahead="meeting")) == str(form([row]))
    assert str(answer(form([row]), date_arg="end", drop="meeting")) == str(form([{"date": "2024-04-02"}]))
    with pytest.raises(ConfigurationError, match=r"date'"):
        answer(form([{**row, "date": "2024-04-08"}]), date_arg="end", known_ahead="meeting")


def test_prose_with_a_later_date_needs_known_ahead():
    text = "Held on 2024-03-20.\nThe adjusted close, as ever, is lower.\nThe next vote is on 2024-05-01."
    for output in (text, [{"body": text}], f"# Made on 2024-05-01\ndate,note\n{DAY},a\n"):
        with pytest.raises(ConfigurationError, match="known_ahead="):
            answer(output, date_arg="end", drop="note")
        assert answer(output, date_arg="end", known_ahead=True) is output


def test_the_date_that_was_sent_is_never_refused():
    pinned = pin_tool(lambda end: {"to": end, "note": f"Up to {end}."}, date_arg="end", end_exclusive=True)
    with as_of(DAY):
        assert pinned()["to"] == "2024-04-06"


# Secrets

KEY = "feedKey0123456789abcdef"


@dataclass(frozen=True)
class Story:
    date: date
    url: str


@pytest.mark.parametrize(
    "form",
    [
        *TABLES,
        lambda rows: pd.DataFrame(rows).set_index("url"),
        lambda rows: pd.DataFrame(rows).set_index("date")["url"],
        lambda rows: [Story(**row) for row in rows],
    ],
)
@pytest.mark.parametrize("options", [{"date_key": "date"}, {"date_arg": "end"}], ids=str)
def test_a_key_in_a_rows_url_reaches_neither_the_caller_nor_the_file(form, options, tmp_path):
    def rows(key):
        return [{"date": "2024-04-02", "url": f"https://f.example/?apikey={key}"}]

    output, evidence = form(rows(KEY)), []
    pinned = pin_tool(lambda end="": output, **options)
    for offline in (False, True):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline) as run:
            assert str(pinned()) == str(form(rows("***")))
        evidence.append(run.evidence)
    assert evidence[0] == evidence[1]
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_key_is_removed_from_bytes_and_ends_at_its_cell():
    assert answer(f"|/q?apikey={KEY}|41.2|".encode(), date_arg="end") == b"|/q?apikey=***|41.2|"


def test_a_key_that_the_tool_was_given_is_removed_from_its_answer():
    pinned = pin_tool(lambda api_key, end="": {"error": f"{api_key} has expired"}, date_arg="end")
    with as_of(DAY):
        assert pinned(KEY) == {"error": "*** has expired"}


def test_withheld_rows_are_still_counted_when_a_key_is_removed():
    rows = [{"date": day, "next": f"/q?apikey={KEY}"} for day in ("2024-04-02", "2024-04-08")]
    with as_of(DAY) as run:
        assert pin_tool(lambda: rows, date_key="date")() == [{"date": "2024-04-02", "next": "/q?apikey=***"}]
    assert run.usage.withheld == 1
