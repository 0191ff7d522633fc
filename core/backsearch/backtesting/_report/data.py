"""What the report's script draws from. Each document and question is held once."""

import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from backsearch import Cutoff
from backsearch._dates import format_instant
from backsearch.backtesting._cells import MEANINGS, NEVER_SCORED, Cell
from backsearch.backtesting._scoring import Scores, Summary

if TYPE_CHECKING:
    from backsearch.backtesting._results import Results

_MOVES_SHOWN = 8


@dataclass(frozen=True)
class Audit:
    served: int
    distinct: int
    late: int


def audit(results: "Results") -> Audit:
    """Check the saved evidence again, against the cell's cutoff and the one it was served at."""
    served = [(cell, item) for cell in results.cells for item in cell.evidence]
    return Audit(
        served=len(served),
        distinct=len({(item.url, item.crawl_date) for _, item in served}),
        late=sum(item.crawl_date > min(cell.as_of, item.as_of).instant for cell, item in served),
    )


def page_data(results: "Results", scores: Scores | None) -> dict[str, Any]:
    cells_of = defaultdict(list)
    for cell in results.cells:
        cells_of[cell.question_id].append(cell)
    documents: dict[tuple[Any, ...], int] = {}
    questions, moves = [], []
    for number, question in enumerate(results.questions.values()):
        cells = cells_of[question.id]
        questions.append(
            {
                "id": question.id,
                "text": question.text,
                "outcome": question.outcome,
                "resolvedOn": question.resolved_on and str(Cutoff.parse(question.resolved_on)),
                "price": question.market_price,
                "priceAt": question.market_price_at and str(Cutoff.parse(question.market_price_at)),
                "cells": _describe_cells(cells, documents),
            }
        )
        answered = [(at, cell.probability) for at, cell in enumerate(cells) if cell.probability is not None]
        moves += [
            (round(abs(now - then), 9), number, before, after)
            for (before, then), (after, now) in itertools.pairwise(answered)
            if now != then
        ]
    return {
        "questions": questions,
        "documents": [(url, title, format_instant(crawled)) for url, title, crawled in documents],
        "moves": [move[1:] for move in heapq.nlargest(_MOVES_SHOWN, moves, key=lambda move: move[0])],
        "byDate": _curve(scores.by_date) if scores else [],
        "balanced": _curve(scores.balanced_by_date) if scores else [],
        "calibration": [vars(each) for each in scores.calibration] if scores else [],
        "meanings": MEANINGS,
        "neverScored": NEVER_SCORED,
    }


def _describe_cells(cells: list[Cell], documents: dict[tuple[Any, ...], int]) -> list[dict[str, Any]]:
    """One question's cells, each with the documents that no earlier forecast of it was served."""
    seen: set[int] = set()
    described = []
    for cell in cells:
        served = dict.fromkeys(
            documents.setdefault((item.url, item.title, item.crawl_date), len(documents))
            for item in cell.evidence
        )
        described.append(
            {
                "at": str(cell.as_of),
                "p": cell.probability,
                "note": cell.error or cell.rationale,
                "flags": cell.flags,
                "served": len(served),
                "fresh": [document for document in served if document not in seen],
            }
        )
        if cell.error is None:
            seen.update(served)
    return described


def _curve(by_date: dict[Cutoff, Summary]) -> list[dict[str, Any]]:
    return [
        {
            "at": str(cutoff),
            "n": summary.n,
            "brier": summary.brier,
            "interval": summary.brier_interval,
            "baseRate": summary.base_rate_score.brier,
        }
        for cutoff, summary in by_date.items()
    ]
