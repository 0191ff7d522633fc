"""A trading loop that steps through time, seeing only the news and prices from before each opening bell.

    python examples/trading_loop.py PROVIDER:MODEL [FIRM PRICES.csv]

With only a model, it trades a sample firm whose news and prices are fiction. For a real firm, give a file
with the columns date, open and close, and the news comes from the source that the environment names.
The prices and the model's replies are kept in evidence.db, so a second run makes the same trades and calls no
model.
"""

import csv
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from backsearch import BackSearchClient, Cutoff, as_of, sample_archive
from backsearch.backtesting import parse_probability
from backsearch.tools import pin_tool
from langchain_backsearch import BackSearchRetriever

MARKET_ZONE, OPENING_BELL = "America/New_York", time(9, 30)
CLOSES_SHOWN = 20
SAMPLE_FIRM = "Norvane Cells"
# The firm splits two for one later in the year, so today's feed halves these prices in adj_close.
SAMPLE_PRICES = """\
date,open,close,adj_close
2026-03-02,40.6,40.8,20.4
2026-03-03,41.0,41.2,20.6
2026-03-04,42.5,44.0,22.0
2026-03-05,44.1,39.8,19.9
2026-03-06,39.5,38.9,19.45
2026-03-09,36.8,40.3,20.15
2026-03-10,41.0,42.6,21.3
2026-03-11,42.7,41.5,20.75
"""

Bars = dict[date, tuple[float, float]]


@dataclass(frozen=True)
class Trade:
    decided_at: Cutoff
    position: int
    profit: float
    headlines: list[str]
    closes: dict[str, float]


def read_bars(lines: Iterable[str]) -> Bars:
    """Each day's open and close as they were traded. Adjusted prices foretell later splits and dividends."""
    rows = sorted(csv.DictReader(lines), key=lambda row: row["date"])
    return {date.fromisoformat(row["date"]): (float(row["open"]), float(row["close"])) for row in rows}


def trade(
    model: BaseChatModel, client: BackSearchClient, firm: str, bars: Bars, evidence: Path
) -> list[Trade]:
    """From the second day on, go long or short one share at the open, and close the position at the close."""

    def daily_closes() -> list[dict]:
        """Like most price feeds, it returns everything up to the real present."""
        return [{"date": day, "close": closing} for day, (_, closing) in bars.items()]

    # A day's close counts from the end of that day, so the opening bell never sees it.
    prices = pin_tool(daily_closes, date_key="date", tz=MARKET_ZONE)
    retriever = BackSearchRetriever(client=client, k=10)
    trades = []
    for day, (opening, closing) in list(bars.items())[1:]:
        # A bare date would mean the end of the day, and show the model the news that moved the price.
        with as_of(datetime.combine(day, OPENING_BELL), tz=MARKET_ZONE, cache=evidence) as run:
            news = sorted(retriever.invoke(firm), key=lambda document: document.metadata["crawl_date"])
            digest = "\n".join(f"{each.metadata['crawl_date']}: {each.page_content}" for each in news)
            closes = {str(row["date"]): row["close"] for row in prices()[-CLOSES_SHOWN:]}
            question = f"Will {firm} close above its opening price today? End with 'Probability: N%'."
            prompt = f"{digest}\n\nRecent closes: {closes}\n\n{question}"
            reply = model.invoke([("system", run.instructions), ("human", prompt)])
        rises = parse_probability(reply.text)
        position = 1 if rises > 0.55 else -1 if rises < 0.45 else 0
        headlines = [each.metadata["title"] for each in news]
        trades.append(Trade(run.as_of, position, round(position * (closing - opening), 2), headlines, closes))
    return trades


if __name__ == "__main__":
    match sys.argv[1:]:
        case [name]:
            print(f"Trading {SAMPLE_FIRM}, which is fiction.\n")
            client, firm, table = BackSearchClient(archive=sample_archive()), SAMPLE_FIRM, SAMPLE_PRICES
        case [name, firm, path]:
            client, table = BackSearchClient(), Path(path).read_text(encoding="utf-8-sig")
        case _:
            sys.exit(__doc__)
    for each in trade(
        init_chat_model(name), client, firm, read_bars(table.splitlines()), Path("evidence.db")
    ):
        seen = f"last close {list(each.closes.values())[-1]:.2f}  {''.join(each.headlines[-1:])}"
        print(f"{each.decided_at}  {each.position:+d}  {each.profit:+.2f}  {seen}")
