"""Questions about the sample archive's storylines, and a forecaster with no model."""

import re
from datetime import timedelta

from backsearch import BackSearchClient, sample_archive
from backsearch.backtesting import Forecast, Question, QuestionView, date_range

DATES = date_range("2026-01-05", "2026-06-01", "3w")
QUESTIONS = [
    Question(id, text, asked_on="2026-01-05", deadline=deadline, outcome=outcome, resolved_on=resolved_on)
    for id, text, deadline, outcome, resolved_on in (
        ("rates", "Will the Bank of Ardenia cut its rate in June?", "2026-06-18", True, "2026-06-18"),
        ("strike", "Will the Port Calloway dockers' strike end by 15 May?", "2026-05-15", True, "2026-05-06"),
        ("merger", "Will the Quillon-Tarnwick rail merger be approved?", "2026-06-30", False, "2026-06-23"),
        ("launch", "Will the Petrel-2 satellite launch before July?", "2026-06-30", False, "2026-06-30"),
        ("barrage", "Will Sorvale's referendum on a tidal barrage pass?", "2026-06-07", False, "2026-06-07"),
        ("factory", "Will Norvane Cells open its battery factory by July?", "2026-06-30", True, "2026-06-24"),
    )
]

_FOR = re.compile(r"\b(?:agreed|approved|breakthrough|confident|expects?|likely|on track|progress|support)\b")
_AGAINST = re.compile(r"\b(?:concerns?|delay|doubt|oppose|postponed|reject\w*|setback|stalled|unlikely)\b")
_HALF_LIFE = timedelta(days=30)
_PRIOR_WEIGHT = 0.5


def keyword_forecaster(question: QuestionView) -> Forecast:
    """Weigh hopeful words against doubtful ones in the top hits, recent hits most."""
    with BackSearchClient(archive=sample_archive()) as client:
        hits = client.search(question.text, k=6).hits
    hopeful = doubtful = 0.0
    for hit in hits:
        text = f"{hit.title} {hit.snippet}".lower()
        weight = hit.score / hits[0].score * 0.5 ** ((question.as_of.instant - hit.crawl_date) / _HALF_LIFE)
        hopeful += weight * len(_FOR.findall(text))
        doubtful += weight * len(_AGAINST.findall(text))
    return Forecast(
        (hopeful + _PRIOR_WEIGHT) / (hopeful + doubtful + 2 * _PRIOR_WEIGHT),
        f"In {len(hits)} articles, hopeful words weigh {hopeful:.1f} and doubtful ones {doubtful:.1f}.",
    )
