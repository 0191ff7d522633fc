"""A block's evidence and usage. Each record is added to every block that encloses the caller."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from functools import cache
from hashlib import sha256
from typing import Any

from backsearch._block.block import enclosing_blocks
from backsearch._block.history import note_documents
from backsearch._block.ledger import Bill, Ledger, add_model_call, tally
from backsearch._cutoff import Cutoff
from backsearch._support.domains import page_key


def current_ledgers() -> list[Ledger]:
    return [block.ledger for block in enclosing_blocks()]


def count(counter: str, amount: int = 1) -> None:
    """Add to one of the counters of `Usage`."""
    tally(current_ledgers(), counter, amount)


def record_evidence(
    documents: Iterable[tuple[str, str, datetime, str]],
    cutoff: Cutoff,
    query: str | None,
    source: str | None = None,
) -> None:
    """Record documents that were served. Each is its URL, title, crawl date and text."""
    if (candidates := _candidates.get()) is not None:
        candidates.extend((document, cutoff, query, source) for document in documents)
    elif blocks := enclosing_blocks():
        documents = list(documents)
        note_documents(documents)
        if query is not None and blocks[0].settings.web:
            blocks[-1].found_urls.update({page_key(url): url for url, *_ in documents})
        for url, title, crawled, text in documents:
            digest = sha256(text.encode(errors="replace")).hexdigest()
            record = (url, title, crawled, cutoff.instant, query, digest, source)
            for block in blocks:
                block.evidence.append(record)


_candidates: ContextVar[list[Any] | None] = ContextVar("backsearch_candidates", default=None)


@contextmanager
def choosing_evidence() -> Iterator[list[str]]:
    """Of the documents found inside, record only those whose URLs are put in the list that this yields."""
    candidates: list[Any] = []
    chosen: list[str] = []
    token = _candidates.set(candidates)
    try:
        yield chosen
    finally:
        _candidates.reset(token)
    by_url = {candidate[0][0]: candidate for candidate in reversed(candidates)}
    for url in chosen:
        document, cutoff, query, source = by_url[url]
        record_evidence([document], cutoff, query, source)


def record_table(
    tool: str,
    query: str,
    cutoff: Cutoff,
    *,
    rows: int,
    days: Sequence[date],
    known_from: datetime,
    digest: str,
) -> None:
    """Record the rows that a pinned tool served as one piece of evidence. `days` has both ends."""
    first, last = min(days), max(days)
    title = f"1 row, {first}" if rows == 1 else f"{rows:,} rows, {first} to {last}"
    for block in enclosing_blocks():
        block.evidence.append(("", title, known_from, cutoff.instant, query, digest, tool, rows, first, last))


def record_source(identity: object, source: object) -> None:
    for block in enclosing_blocks():
        block.sources.setdefault(identity, source)


def record_model(name: str, known_by: date | None = None) -> None:
    """Name a model, with the day by which its training had ended if that is known."""
    for block in enclosing_blocks():
        block.models[name] = None
        block.model_requests += 1
        if known_by is not None:
            block.model_dates[name] = known_by


def record_model_call(bill: Bill) -> None:
    """Record a call that was really made. One unknown cost makes the total unknown."""
    add_model_call(current_ledgers(), cache(bill))
