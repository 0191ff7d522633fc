"""Recency for sources that do not apply it themselves, and merging the hits of several sources."""

from collections.abc import Sequence

from backsearch._cutoff import Cutoff
from backsearch._models import Hit
from backsearch._support.documents import age_in_days

_FUSION_OFFSET = 60


def age_of(hit: Hit, cutoff: Cutoff) -> float:
    return age_in_days(hit.crawl_date, hit.publish_date, cutoff)


def prefer_recent(hits: Sequence[Hit], cutoff: Cutoff, half_life_days: float) -> list[Hit]:
    """Halve each score for every half-life of the hit's age, and sort again."""
    # Halving helps only a score that is positive and for which higher is better. Otherwise the rank serves.
    scores = [hit.score for hit in hits]
    if scores != sorted(scores, reverse=True) or any(score <= 0 for score in scores):
        scores = [1 / rank for rank in range(1, len(hits) + 1)]
    decayed = [
        hit.model_copy(update={"score": score * 0.5 ** (age_of(hit, cutoff) / half_life_days)})
        for hit, score in zip(hits, scores, strict=True)
    ]
    return sorted(decayed, key=lambda hit: (-hit.score, age_of(hit, cutoff)))


def fuse(rankings: Sequence[Sequence[Hit]]) -> list[Hit]:
    """Reciprocal rank fusion. Of a URL that several sources have, the first source's hit is shown."""
    if len(rankings) == 1:
        return list(rankings[0])
    shown: dict[str, Hit] = {}
    scores: dict[str, float] = {}
    for ranking in rankings:
        for rank, hit in enumerate(ranking, start=1):
            shown.setdefault(hit.url, hit)
            scores[hit.url] = scores.get(hit.url, 0) + 1 / (_FUSION_OFFSET + rank)
    order = sorted(scores, key=lambda url: -scores[url])
    return [shown[url].model_copy(update={"score": scores[url]}) for url in order]
