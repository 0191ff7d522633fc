"""An invented price history, and the functions that serve it."""

import pandas as pd

DAY = "2023-03-01"
CLOSES = [
    {"date": "2023-02-28", "close": 101.5},
    {"date": "2023-03-01", "close": 102.25},
    {"date": "2024-01-02", "close": 999.0},
]
VISIBLE = CLOSES[:2]


def prices(ticker: str = "NVC", end: str | None = None) -> list[dict]:
    """Daily closes. Like many real tools, it cannot be relied on to respect `end`."""
    return [dict(row) for row in CLOSES]


async def aprices(ticker: str = "NVC", end: str | None = None) -> list[dict]:
    """Daily closes."""
    return prices(ticker, end)


def history(ticker: str = "NVC") -> pd.DataFrame:
    """Daily bars, each stamped with the exchange's midnight."""
    index = pd.DatetimeIndex([row["date"] for row in CLOSES], tz="America/New_York", name="Date")
    return pd.DataFrame({"Close": [row["close"] for row in CLOSES], "Volume": [10, 20, 30]}, index=index)


def listed(run):
    return [(call.name, call.pinning) for call in run.tool_calls]
