"""Metadata for the filter retrievers, with the date in each form that stores hold."""

from datetime import UTC, date, datetime

from tests.support.service import EARLY

KEPT = {
    "day": EARLY,
    "spelled": "5 Jan 2026",
    "instant": f"{EARLY}T23:59:59Z",
    "date": date(2026, 1, 15),
    "datetime": datetime(2026, 1, 15, 12, tzinfo=UTC),
    "naive": datetime(2026, 1, 15, 22),
    "epoch": 1768521599,
    "epoch text": "1768521599.5",
    "milliseconds": 1768521599000,
}
DROPPED = {
    "next day": "2026-01-16",
    "offset": f"{EARLY}T20:00:00-05:00",
    "later datetime": datetime(2026, 1, 16, tzinfo=UTC),
    "later epoch": 1768521600,
    "later milliseconds": 1768521600000,
    "placeholder": "1970-01-01T00:00:00Z",
    "placeholder datetime": datetime(1970, 1, 1, tzinfo=UTC),
    "year one": "0001-01-01T00:00:00Z",
    "a day as a number": 20260316,
    "zero": 0,
    "not a number": float("nan"),
    "ambiguous": "01/02/2026",
    "none": None,
}
DOCUMENTS = {name: {"crawl_date": value} for name, value in (KEPT | DROPPED).items()} | {"undated": {}}
