"""A trading loop that steps through time, seeing only the news from before each opening bell.

    python examples/trading_loop.py PROVIDER:MODEL

The model's replies are kept in a folder, so a second run makes the same trades and calls no model.
The firm, its news and its prices are fiction.
"""

import hashlib
import json
import sys
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

from langchain.chat_models import init_chat_model
from langchain_core.caches import BaseCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration

from backsearch import BackSearchClient, Cutoff, as_of, sample_archive
from backsearch.backtesting import parse_probability
from langchain_backsearch import BackSearchRetriever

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


class ReplyCache(BaseCache):
    """A file for each reply. The prompt holds the date and the news, so one day never gets another's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def lookup(self, prompt, llm_string):
        file = self._file(prompt, llm_string)
        if not file.exists():
            return None
        return [ChatGeneration(message=each) for each in messages_from_dict(json.loads(file.read_text()))]

    def update(self, prompt, llm_string, return_val):
        file = self._file(prompt, llm_string)
        draft = file.with_suffix(".tmp")
        draft.write_text(json.dumps([message_to_dict(each.message) for each in return_val]))
        draft.replace(file)

    def clear(self, **kwargs):
        for file in self.folder.glob("*.json"):
            file.unlink()

    def _file(self, prompt: str, llm_string: str) -> Path:
        return self.folder / f"{hashlib.sha256((llm_string + prompt).encode()).hexdigest()}.json"


def trade(model: BaseChatModel, replies: Path) -> list[Trade]:
    """Each day, go long or short one share at the open, and close the position at the end of the day."""
    model = model.model_copy(update={"cache": ReplyCache(replies)})
    # On the hosted service, use BackSearchClient(cache="searches.db") to replay the searches as well.
    retriever = BackSearchRetriever(client=BackSearchClient(archive=sample_archive()), k=10)
    trades = []
    for day, (opening, closing) in OPEN_AND_CLOSE.items():
        # A bare date would mean the end of the day, and show the model the news that moved the price.
        with as_of(datetime.combine(day, OPENING_BELL), tz=MARKET_ZONE) as run:
            news = sorted(retriever.invoke(FIRM), key=lambda document: document.metadata["crawl_date"])
            digest = "\n".join(f"{each.metadata['crawl_date']}: {each.page_content}" for each in news)
            question = f"Will {FIRM} close above its opening price today? End with 'Probability: N%'."
            reply = model.invoke([("system", run.instructions), ("human", f"{digest}\n\n{question}")])
        rises = parse_probability(reply.text)
        position = 1 if rises > 0.55 else -1 if rises < 0.45 else 0
        headlines = [each.metadata["title"] for each in news]
        trades.append(Trade(run.as_of, position, round(position * (closing - opening), 2), headlines))
    return trades


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for each in trade(init_chat_model(sys.argv[1]), Path("model-replies")):
        print(f"{each.decided_at}  {each.position:+d}  {each.profit:+.2f}  latest: {each.headlines[-1]}")
