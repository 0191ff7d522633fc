"""A trading loop that steps through time, seeing only the news and prices from before each opening bell.

    python examples/trading_loop.py PROVIDER:MODEL

The prices and the model's replies are kept in evidence.db, so a second run makes the same trades and calls no
model. The firm, its news and its prices are fiction.
"""

import sys
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool

from backsearch import BackSearchClient, Cutoff, as_of, sample_archive
from backsearch.backtesting import parse_probability
from langchain_backsearch import BackSearchRetriever, ModelCache, pin_tool

FIRM = "Norvane Cells"
MARKET_ZONE, OPENING_BELL = "America/New_York", time(9, 30)
OPEN_AND_CLOSE = {
    date(2026, 3, 3): (41.0, 41.2),
    date(2026, 3, 4): (42.5, 44.0),
    date(2026, 3, 5): (44.1, 39.8),
    date(2026, 3, 6): (39.5, 38.9),
    date(2026, 3, 9): (36.8, 40.3),
    date(2026, 3, 10): (41.0, 42.6),
    date(2026, 3, 11): (42.7, 41.5),
}


@dataclass(frozen=True)
class Trade:
    decided_at: Cutoff
    position: int
    profit: float
    headlines: list[str]
    closes: dict[str, float]


@tool
def daily_closes(firm: str) -> list[dict]:
    """A firm's closing prices. Like most price feeds, it returns everything up to the real present."""
    return [{"date": day, "close": closing} for day, (_, closing) in OPEN_AND_CLOSE.items()]


def trade(model: BaseChatModel, evidence: Path) -> list[Trade]:
    """Each day, go long or short one share at the open, and close the position at the end of the day."""
    model = model.model_copy(update={"cache": ModelCache(evidence)})
    # A day's close counts from the end of that day, so the opening bell never sees it.
    prices = pin_tool(daily_closes, date_key="date", tz=MARKET_ZONE, cache=evidence)
    # On the hosted service, use BackSearchClient(cache=evidence) to replay the searches as well.
    retriever = BackSearchRetriever(client=BackSearchClient(archive=sample_archive()), k=10)
    trades = []
    for day, (opening, closing) in OPEN_AND_CLOSE.items():
        # A bare date would mean the end of the day, and show the model the news that moved the price.
        with as_of(datetime.combine(day, OPENING_BELL), tz=MARKET_ZONE, strict=True) as run:
            news = sorted(retriever.invoke(FIRM), key=lambda document: document.metadata["crawl_date"])
            digest = "\n".join(f"{each.metadata['crawl_date']}: {each.page_content}" for each in news)
            closes = {str(row["date"]): row["close"] for row in prices.invoke(FIRM)}
            question = f"Will {FIRM} close above its opening price today? End with 'Probability: N%'."
            prompt = f"{digest}\n\nCloses so far: {closes}\n\n{question}"
            reply = model.invoke([("system", run.instructions), ("human", prompt)])
        rises = parse_probability(reply.text)
        position = 1 if rises > 0.55 else -1 if rises < 0.45 else 0
        headlines = [each.metadata["title"] for each in news]
        trades.append(Trade(run.as_of, position, round(position * (closing - opening), 2), headlines, closes))
    return trades


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for each in trade(init_chat_model(sys.argv[1]), Path("evidence.db")):
        print(f"{each.decided_at}  {each.position:+d}  {each.profit:+.2f}  latest: {each.headlines[-1]}")
