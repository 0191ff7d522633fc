"""One of each value that a program may have pickled, built through the public interface."""

from datetime import UTC, date, datetime
from decimal import Decimal

import backsearch
from backsearch import CoverageWarning, Cutoff, Evidence, Hit, LeakError, Page, SearchResult, Usage
from backsearch.archive import AddReport
from backsearch.backtesting import Cell, Forecast, InvalidForecastError, Question, QuestionView, Score
from backsearch.tools import Passage, ToolResult

ERRORS = """AuthenticationError BackSearchError BalanceExhaustedError BudgetExceededError CacheMissError
    ConfigurationError CutoffError FatalError InvalidRequestError LeakError MissingCutoffError NoCaptureError
    PageUnavailableError RecoverableError ServiceUnavailableError""".split()  # noqa: SIM905


def comparable_values():
    cutoff, crawled = Cutoff.parse("2026-01-15"), datetime(2026, 1, 10, 9, tzinfo=UTC)
    document = {"url": "https://news.example/held", "title": "Held", "crawl_date": crawled}
    hit = Hit(**document, host="news.example", snippet="The bank held.", score=1.5, corpus="cc_news")
    evidence = Evidence(**document, as_of=cutoff, query="rates", sha256="ab" * 32)
    usage = Usage(searches=2, cost=Decimal("0.02"))
    return {
        "cutoff": cutoff,
        "zoned cutoff": Cutoff.parse("2026-01-15", tz="America/New_York"),
        "result": SearchResult(query="rates", as_of=cutoff, hits=[hit], mode="hybrid", candidates=1),
        "page": Page(**document, host="news.example", as_of=cutoff, text="The bank held."),
        "evidence": evidence,
        "usage": usage,
        "question": Question("cut", "Will it cut?", deadline="2026-06-18", outcome=True, market_price=0.4),
        "view": QuestionView("cut", "Will it cut?", "", date(2026, 6, 18), cutoff),
        "forecast": Forecast(0.7, "It said so."),
        "cell": Cell("cut", cutoff, 0.7, rationale="It said so.", evidence=(evidence,), usage=usage),
        "score": Score(2, 2, 0.1, (0.05, 0.2), 0.3, None),
        "report": AddReport(3, 1),
        "passage": Passage("id", "The bank held.", 1.5, {"url": document["url"]}),
        "tool result": ToolResult("{}", {}),
    }


def errors():
    return [
        *(getattr(backsearch, name)("It failed.", status=503, detail="busy") for name in ERRORS),
        LeakError("Late.", url="https://wire.example/cut", crawl_date=datetime(2026, 3, 10, tzinfo=UTC)),
        CoverageWarning("Early.", date(2025, 12, 1), date(2026, 7, 31)),
        InvalidForecastError("No number."),
    ]
