"""The guide's recipes, with the real client libraries and stand-ins on loopback. Every figure is made up."""

import json
import threading
from contextlib import contextmanager, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import yfinance as yf
from langchain_tavily import TavilySearch
from pydantic import BaseModel
from yfinance._http import requests as backend
from yfinance.data import SingletonMeta, YfData

import langchain_backsearch
from backsearch import FatalError, LeakError, as_of
from backsearch.tools import pin_tool
from tests.pinning.recipes import recipe
from tests.support.service import FakeService, Fault

NEW_YORK = "America/New_York"


def run(code):
    exec(code, names := {"__name__": "recipe"})
    return names


def ask(tool, **arguments):
    """What a model is shown."""
    return tool.invoke({"type": "tool_call", "name": tool.name, "args": arguments, "id": "1"}).text


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        status, body = self.server.answer(url.path, dict(parse_qsl(url.query)))
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response_only(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def serving(answer):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.url = answer, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


# yfinance


def unix(day, hour=9):
    return int(datetime.fromisoformat(f"2024-05-{day:02}T{hour:02}:30-04:00").timestamp())


# The stock traded near 400 until it split four for one on the 13th. Yahoo divides the earlier closes.
DAILY = {unix(day): close for day, close in {7: 100, 8: 101, 9: 102, 10: 103, 13: 104, 14: 105}.items()}
HOURLY = {unix(14, hour): 200 + hour for hour in range(9, 16)}
SPLIT = {"date": unix(13), "numerator": 4, "denominator": 1, "splitRatio": "4:1"}


def chart(path, query):
    if "/chart/" not in path:
        return 200, "crumb"
    start, end = int(query.get("period1", 0)), int(query.get("period2", 2**40))
    bars = HOURLY if query["interval"] == "1h" else DAILY
    times = [each for each in bars if start <= each < end]
    closes = [bars[each] for each in times]
    meta = {"exchangeTimezoneName": NEW_YORK, "instrumentType": "EQUITY", "currency": "USD"}
    result = {
        "meta": meta | {"validRanges": ["1d", "1mo", "max"]},
        "timestamp": times,
        "events": {"splits": {"0": SPLIT}} if start <= SPLIT["date"] < end else {},
        "indicators": {
            "quote": [dict.fromkeys(("open", "high", "low", "close", "volume"), closes)],
            "adjclose": [{"adjclose": [0.9 * each for each in closes]}],
        },
    }
    return 200, {"chart": {"result": [result], "error": None}}


@pytest.fixture
def yahoo(monkeypatch, tmp_path):
    """Yahoo's hosts are written into yfinance, so each request is turned to loopback before curl sees it."""
    with serving(chart) as server:

        class Session(backend.Session):
            def request(self, method, url, **options):
                return super().request(method, server.url + urlsplit(url).path, **options)

        monkeypatch.setattr(backend, "Session", Session)
        monkeypatch.setattr(SingletonMeta, "_instances", {})
        yf.set_tz_cache_location(str(tmp_path))
        YfData.cache_get.cache_clear()
        yield server
    yf.config.debug.hide_exceptions = True


def last_close(table):
    day, close = table.splitlines()[-1].split(",")
    return day[:10], float(close)


@pytest.mark.parametrize(
    ("cutoff", "newest"),
    [
        ("2024-05-10T09:30", ("2024-05-09", 408)),
        ("2024-05-10T17:00", ("2024-05-10", 412)),
        ("2024-05-10", ("2024-05-10", 412)),
        ("2024-05-13", ("2024-05-13", 104)),
    ],
)
def test_yfinance_gives_the_newest_close_as_it_was_traded(yahoo, cutoff, newest):
    prices = run(recipe("yfinance"))["prices"]
    with as_of(cutoff, tz=NEW_YORK) as block:
        tables = [ask(prices, ticker="NVC"), ask(prices, ticker="NVC", start="2024-05-08", end="2030-01-01")]
    assert [last_close(each) for each in tables] == [newest] * 2
    assert [str(each.first_date) for each in block.evidence] == ["2024-05-07", "2024-05-08"]


def test_yfinance_replays_with_no_request(yahoo, tmp_path):
    def closes(**options):
        with as_of("2024-05-10", tz=NEW_YORK, cache=tmp_path / "evidence.db", **options):
            return ask(run(recipe("yfinance"))["prices"], ticker="NVC")

    recorded = closes()
    YfData.cache_get.cache_clear()
    yahoo.answer = lambda *_: (503, "")
    assert closes(offline=True) == recorded


def test_yfinances_hourly_bars(yahoo):
    def hourly(end=""):
        return yf.Ticker("NVC").history(end=end, interval="1h", auto_adjust=False)

    pinned = pin_tool(
        hourly,
        date_arg="end",
        end_exclusive=True,
        date_key="Datetime",
        tz=NEW_YORK,
        delay="1h",
        drop="Adj Close",
    )
    with as_of("2024-05-14T12:00", tz=NEW_YORK):
        assert list(pinned()["Close"]) == [209, 210]


@pytest.mark.parametrize("fault", [(429, "Too Many Requests"), (503, ""), (200, "Will be right back")])
@pytest.mark.parametrize("failing", ["prices", "splits"])
def test_yahoos_outage_fails_the_block(yahoo, fault, failing):
    """Without the splits, adjusted closes would pass for those of the day."""

    def answer(path, query):
        is_for_splits = int(query.get("period2", 0)) > max(DAILY) or query.get("range") == "max"
        fails = is_for_splits if failing == "splits" else "period2" in query
        return fault if fails else chart(path, query)

    yahoo.answer = answer
    prices = run(recipe("yfinance"))["prices"]
    with pytest.raises(FatalError), as_of("2024-05-10"), suppress(Exception):
        ask(prices, ticker="NVC")


def test_yfinance_does_without_a_crumb_that_yahoo_refuses(yahoo):
    yahoo.answer = lambda path, query: (429, "Too Many Requests") if "crumb" in path else chart(path, query)
    with as_of("2024-05-10"):
        assert last_close(run(recipe("yfinance"))["prices"].invoke({"ticker": "NVC"})) == ("2024-05-10", 412)


def test_unpinned_yfinance_is_refused_at_the_users_line(yahoo):
    with pytest.raises(LeakError, match=rf"from {__file__}:\d+.*function that calls yfinance"):
        with as_of("2024-05-10"):
            yf.Ticker("NVC").history()


def test_an_outage_that_yfinance_hides_fails_the_block(yahoo):
    yahoo.answer = lambda path, query: (503, "") if "period2" in query else chart(path, query)
    pinned = pin_tool(lambda end: yf.Ticker("NVC").history(end=end), date_arg="end", date_key="Date")
    with pytest.raises(FatalError, match="503"), as_of("2024-05-10"):
        pinned()


# Tavily


class Tavily(FakeService):
    def answer(self, path, body):
        if "time_range" in body and "end_date" in body:
            return Fault(400, {"detail": {"error": "time_range cannot be set with end_date"}})
        days = {"old": "Thu, 09 May 2024 10:00:00 GMT", "FUTURE": "Mon, 13 May 2024 10:00:00 GMT"}
        results = [{"url": f"https://a.example/{name}", "published_date": day} for name, day in days.items()]
        return Fault(200, {"answer": "FUTURE", "results": results if body["query"] == "rates" else []})


class NewsQuery(BaseModel):
    query: str
    end_date: str | None = None


def test_a_search_tool_that_returns_its_errors(monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", "unused")
    with Tavily() as server:
        monkeypatch.setattr("langchain_tavily._utilities.TAVILY_API_URL", server.url)
        search = TavilySearch(topic="news", args_schema=NewsQuery, description="Search the news.")
        news = langchain_backsearch.pin_tool(
            search, date_arg="end_date", rows="results", date_key="published_date"
        )
        with as_of("2024-05-10") as block:
            found, nothing = ask(news, query="rates", time_range="week"), ask(news, query="other")
        server.faults.append(Fault(432, {"detail": {"error": "over the plan's limit"}}))
        with pytest.raises(FatalError), as_of("2024-05-10"), suppress(Exception):
            ask(news, query="rates")
    assert list(news.args) == ["query", "end_date"]
    assert server.requests[0].body["end_date"] == "2024-05-10"
    assert "FUTURE" not in found
    assert [each.url for each in block.evidence] == ["https://a.example/old"]
    assert "No search results" in nothing


# FRED

VINTAGES = [
    ("2024-02-01", "100.0", "2024-03-12", "2024-04-09"),
    ("2024-02-01", "100.2", "2024-04-10", "9999-12-31"),
    ("2024-03-01", "101.0", "2024-04-10", "2024-05-14"),
    ("2024-03-01", "101.5", "2024-05-15", "9999-12-31"),
    ("2024-04-01", "102.0", "2024-05-15", "9999-12-31"),
]


def observations(path, query):
    """The values in force during the real-time period, with their own periods cut to fit it."""
    start, end = query["realtime_start"], query["realtime_end"]
    if start > end:
        return 400, {"error_code": 400, "error_message": "Bad Request."}
    rows = [
        {"realtime_start": max(first, start), "realtime_end": min(last, end), "date": day, "value": value}
        for day, value, first, last in VINTAGES
        if first <= end and last >= start
    ]
    return 200, {"realtime_start": start, "realtime_end": end, "count": len(rows), "observations": rows}


def every_vintage(path, query):
    return observations(path, {"realtime_start": "1776-07-04", "realtime_end": "9999-12-31"})


@pytest.mark.parametrize("answer", [observations, every_vintage])
@pytest.mark.parametrize("sent", [{}, {"realtime_start": "2020-01-01", "realtime_end": "9999-12-31"}])
@pytest.mark.parametrize(
    ("cutoff", "values"),
    [
        ("2024-04-01", ["100.0"]),
        ("2024-05-15T08:00", ["100.2", "101.0"]),
        ("2024-05-16", ["100.2", "101.5", "102.0"]),
    ],
)
def test_fred_gives_each_figure_as_it_then_stood(monkeypatch, answer, sent, cutoff, values):
    monkeypatch.setenv("FRED_API_KEY", "unused")
    with serving(answer) as server, as_of(cutoff, tz=NEW_YORK):
        shown = ask(
            run(recipe("FRED", "https://api.stlouisfed.org", server.url))["macro"], series_id="X", **sent
        )
    assert [row["value"] for row in json.loads(shown)["observations"]] == values
    assert "realtime_end" not in shown


def test_freds_outage_fails_the_block_without_showing_the_key(monkeypatch):
    monkeypatch.setenv("FRED_API_KEY", "made-up-key")
    with serving(lambda *_: (429, {"error_code": 429})) as server:
        macro = run(recipe("FRED", "https://api.stlouisfed.org", server.url))["macro"]
        with pytest.raises(FatalError) as failure, as_of("2024-05-10"):
            ask(macro, series_id="X")
    assert "made-up-key" not in f"{failure.value} {failure.value.__cause__}"
