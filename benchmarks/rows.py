"""What `pin_tool` costs on a long table of prices, beside the least that any filter must do.

    python -m benchmarks.rows [--rows 1000000] [--repeats 5] [--tables ...]

The peer is pandas alone: a mask on the date, a copy of the rows that are kept, and a hash of them.
Nine tenths of the rows are kept. Memory is the peak that tracemalloc sees, which leaves out Arrow's buffers.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from hashlib import sha256
from statistics import median

import numpy as np
import pandas as pd

from backsearch import as_of
from backsearch.tools import pin_tool

ZONE, TICKERS = "America/New_York", 500


def prices(rows: int) -> pd.DataFrame:
    dice = np.random.default_rng(0)
    columns = {name: dice.uniform(10, 500, rows) for name in ("open", "high", "low", "close")}
    return pd.DataFrame(columns | {"volume": dice.integers(10**7, size=rows)})


def minute_bars(rows: int) -> tuple[pd.DataFrame, dict]:
    """Every row has a time of its own."""
    times = pd.date_range("2020-01-01", periods=rows, freq="min", tz=ZONE)
    return prices(rows).assign(date=times), {"delay": "1min"}


def daily_panel(rows: int) -> tuple[pd.DataFrame, dict]:
    """Many tickers on each day."""
    days = pd.bdate_range("2010-01-01", periods=-(-rows // TICKERS), tz=ZONE).repeat(TICKERS)[:rows]
    tickers = np.resize([f"T{number}" for number in range(TICKERS)], rows)
    return prices(rows).assign(date=days, ticker=tickers), {}


def text_dates(rows: int) -> tuple[pd.DataFrame, dict]:
    """The same, as `read_csv` gives it."""
    frame, options = daily_panel(rows)
    return frame.assign(date=frame["date"].dt.tz_localize(None).astype(str)), options


TABLES = {each.__name__: each for each in (minute_bars, daily_panel, text_dates)}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def measure(name: str, rows: int, repeats: int) -> str:
    frame, options = TABLES[name](rows)
    first_withheld = frame["date"].iloc[rows * 9 // 10]
    cutoff = pd.Timestamp(first_withheld).to_pydatetime()
    pinned = pin_tool(lambda: frame, date_key="date", tz=ZONE, **options)

    def peer() -> pd.DataFrame:
        kept = frame[frame["date"] < first_withheld].copy()
        sha256(pd.util.hash_pandas_object(kept).to_numpy()).digest()
        return kept

    def ours() -> tuple[pd.DataFrame, int]:
        with as_of(cutoff, tz=ZONE) as run:
            return pinned(), len(run.evidence)

    shown, records = ours()
    pd.testing.assert_frame_equal(shown, peer())
    pairs = [(seconds(peer), seconds(ours)) for _ in range(repeats)]
    alone, with_pin = map(median, zip(*pairs, strict=True))
    return (
        f"{name:12} {alone * 1000:9.1f} {with_pin * 1000:10.1f} {with_pin / alone:6.2f}"
        f" {peak_megabytes(peer):10.0f} {peak_megabytes(ours):10.0f} {records:17}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    print("table        pandas ms  pinned ms  ratio  pandas MB  pinned MB  evidence records")
    for name in arguments.tables:
        print(measure(name, arguments.rows, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
