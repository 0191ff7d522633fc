"""`pin_tool(cache=)`: a replay gives what the first run saw, without running the tool."""

import pickle
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from langchain_core.documents import Document
from langchain_core.tools import ToolException, tool
from llama_index.core import schema

import langchain_backsearch
import llama_index_backsearch
from backsearch import CacheMissError, ConfigurationError, FatalError, as_of
from backsearch._pinning.dating import Dating
from backsearch.tools import pin_tool
from tests.pinning.prices import CLOSES, DAY, VISIBLE, aprices, history, prices

SOURCE = {schema.NodeRelationship.SOURCE: schema.RelatedNodeInfo(node_id="report")}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "evidence.db"


def serving(*outputs):
    """A tool that has only so many answers to give."""
    remaining = list(outputs)

    def feed(end: str = ""):
        """A feed."""
        if isinstance(output := remaining.pop(0), Exception):
            raise output
        return output

    return feed


async def test_a_replay_has_the_same_records_and_the_file_holds_nothing_later(cache, monkeypatch):
    runs = []
    for offline in ("0", "1"):
        monkeypatch.setenv("BACKSEARCH_OFFLINE", offline)
        monkeypatch.setenv("BACKSEARCH_CACHE", str(cache))
        pinned, apinned = (pin_tool(each, date_key="date", cache=True) for each in (prices, aprices))
        with as_of(DAY) as run:
            assert pickle.loads(pickle.dumps(pinned))() == await apinned() == VISIBLE
        runs.append((run.evidence, run.tool_calls, run.usage.withheld))
    assert runs[0] == runs[1]
    assert not any(b"2024-01-02" in file.read_bytes() for file in cache.parent.iterdir())


@pytest.mark.parametrize("changed", [{"cutoff": "2024-06-01"}, {"ticker": "X"}, {"delay": "1d"}])
def test_another_call_is_a_miss_that_fails_the_block(cache, changed):
    def call(cutoff=DAY, ticker="NVC", **options):
        with as_of(cutoff), suppress(Exception):
            pin_tool(prices, date_key="date", cache=cache, **options)(ticker)

    call()
    with pytest.raises(CacheMissError):
        call(offline=True, **changed)


@pytest.mark.parametrize(
    "output",
    [
        "text",
        None,
        {"$type": "date", 1: (2, Decimal("0.10")), date(2023, 1, 1): [np.int64(3), np.float32(0.5)]},
        datetime(2023, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")),
        history(),
        history()["Close"],
        history().iloc[:0],
        history().reset_index().assign(Note=["a", None, "c"], Split=pd.array([1, None, 2], dtype="Int64")),
        pd.concat({"NVC": history() / 3}, axis=1).set_index(pd.Index(list("abc")), append=True),
    ],
    ids=lambda output: type(output).__name__,
)
def test_answers_come_back_as_they_were(cache, output):
    pinned = pin_tool(serving(output), date_arg="end", cache=cache)
    with as_of(DAY):
        for answer in (pinned(), pinned()):
            assert answer.equals(output) if hasattr(output, "equals") else answer == output
            assert not hasattr(output, "equals") or repr(answer) == repr(output)


def test_failures_are_not_kept_but_what_the_model_was_told_is(cache):
    feed = serving(OSError(), object(), KeyError("NVC"))
    pinned = pin_tool(feed, date_arg="end", cache=cache, recoverable=LookupError, as_of=DAY)
    with pytest.raises(FatalError, match="OSError"):
        pinned()
    with pytest.raises(ConfigurationError, match="cannot store the object"):
        pinned()
    for _ in range(2):
        with pytest.raises(LookupError, match="'NVC'"):
            pinned()


def test_langchain_documents_artifacts_and_errors(cache):
    documents = [Document("close", metadata=row, id=row["date"]) for row in CLOSES]
    feed = tool(serving((CLOSES, documents), ToolException("None.")), response_format="content_and_artifact")
    feed.handle_tool_error = True
    for offline in (False, True):
        pinned = langchain_backsearch.pin_tool(feed, date_key="date", cache=cache, offline=offline, as_of=DAY)
        found, refused = (
            pinned.invoke({"type": "tool_call", "name": "feed", "id": str(offline), "args": {"end": end}})
            for end in "ab"
        )
        assert (found.artifact, refused.status, refused.content) == (documents[:2], "error", "None.")


@pytest.mark.parametrize(
    "make",
    [
        lambda row: schema.Document(text="close", metadata=row),
        lambda row: schema.NodeWithScore(
            node=schema.TextNode(text="close", metadata=row, relationships=SOURCE), score=0.5
        ),
    ],
)
async def test_llamaindex_nodes(cache, make):
    nodes = list(map(make, CLOSES))
    pinned = llama_index_backsearch.pin_tool(serving(nodes), date_key="date", cache=cache, as_of=DAY)
    assert pinned().raw_output == (await pinned.acall()).raw_output == nodes[:2]


def test_offline_needs_a_cache():
    with pytest.raises(ConfigurationError, match="needs cache="):
        pin_tool(prices, date_key="date", offline=True)


def test_replayed_rows_are_checked_again(cache, monkeypatch):
    """The file may have come from anyone, such as a release whose filter let a later row through."""
    with monkeypatch.context() as faulty, as_of(DAY):
        faulty.setattr(Dating, "instant_of", lambda *_, **__: datetime(2020, 1, 1, tzinfo=UTC))
        assert pin_tool(prices, date_key="date", cache=cache)() == CLOSES
    with as_of(DAY) as run:
        assert pin_tool(prices, date_key="date", cache=cache, offline=True)() == VISIBLE
    assert run.usage.withheld == 1
