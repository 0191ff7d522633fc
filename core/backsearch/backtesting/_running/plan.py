"""Planning a run: its dates, its name, and the checks on the arguments of `backtest`."""

import calendar
import functools
import itertools
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch._block.settings import BlockOptions
from backsearch._dates import parse_moment, parse_zone
from backsearch._support.options import Dollars, parse_dollars, read_count, read_seconds
from backsearch.backtesting._cells import CellKey
from backsearch.backtesting._questions.question import Question, index_by_id
from backsearch.backtesting._running.attempt import Forecaster
from backsearch.backtesting._running.code_hash import is_credential

T = TypeVar("T")
Dates = CutoffLike | Iterable[CutoffLike] | Callable[[Question], Iterable[CutoffLike]]

MAX_DATES = 100_000
_STEP = re.compile(r"(\d{1,6}) ?(h|hours?|d|days?|bd|w|weeks?|mo|months?|)", re.ASCII)
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "": timedelta(days=1), "w": timedelta(weeks=1)}
_PLAIN = (str, int, float, type(None))
MAX_SAMPLES = 1000


def date_range(
    start: CutoffLike, end: CutoffLike, step: int | str | timedelta = 1, *, tz: str | tzinfo | None = None
) -> list[Cutoff]:
    """Cutoffs from `start` up to and including `end`.

    Args:
        start: The first date.
        end: The last date that the range may reach.
        step: A number of days, a `timedelta`, or text such as `"6h"`, `"3d"`, `"2w"` or `"1mo"`.
            `"1bd"` is one business day: Monday to Friday, with no holidays.
        tz: The time zone in which days end. A time of day stays the same across its clock changes.
    """
    if isinstance(start, Cutoff) and start.zone and tz is None:  # its zone says which day of the week it is
        tz, start = start.local.tzinfo, start.label.partition(" ")[0]
    first, last = Cutoff.parse(start, tz=tz), Cutoff.parse(end, tz=tz)
    if last < first:
        raise ConfigurationError(f"The range of dates ends ({last}) before it starts ({first}).")
    span, months, business_days = _read_step(step)
    origin = parse_moment(str(start) if isinstance(start, Cutoff) else start)
    if span % timedelta(days=1):
        if not isinstance(origin, datetime):
            raise ConfigurationError("A step in hours needs a start with a time, such as 2026-01-05T09:30Z.")
        origin = first.instant
    elif isinstance(origin, datetime) and tz is not None:
        origin = first.instant.astimezone(parse_zone(tz)).replace(tzinfo=None)
    cutoffs: list[Cutoff] = []
    for count in itertools.count():
        try:
            if business_days:
                moment = _add_business_days(origin, business_days * count)
            else:
                moment = _add_months(origin, months * count) + span * count
            cutoff = Cutoff.parse(moment, tz=tz)
        except (OverflowError, ValueError):  # after the year 9999, and so after the end
            break
        if cutoff > last:
            break
        if count == MAX_DATES:
            raise ConfigurationError(f"A range holds at most {MAX_DATES:,} dates. Use a longer step.")
        cutoffs.append(cutoff)
    return cutoffs


def plan_cells(questions: Mapping[str, Question], dates: Dates, samples: int) -> list[CellKey]:
    """Every cell of a run, earliest date first."""
    if callable(dates):
        pairs = [(id, cutoff) for id, question in questions.items() for cutoff in _cutoffs(dates(question))]
    else:
        pairs = [(id, cutoff) for cutoff in _cutoffs(dates) for id in questions]
    if not pairs:
        raise ConfigurationError("There are no dates.")
    pairs.sort(key=lambda pair: pair[1].instant)
    return [CellKey(id, cutoff, sample) for id, cutoff in pairs for sample in range(samples)]


def _cutoffs(dates: CutoffLike | Iterable[CutoffLike]) -> set[Cutoff]:
    several = isinstance(dates, Iterable) and not isinstance(dates, str)
    return {Cutoff.parse(value) for value in (dates if several else [dates])}  # type: ignore[arg-type,union-attr]


def _read_step(step: int | str | timedelta) -> tuple[timedelta, int, int]:
    """The step as a span, a number of months and a number of business days, of which two are zero."""
    if isinstance(step, timedelta) and step > timedelta(0):
        return step, 0, 0
    found = _STEP.fullmatch(str(step).strip().lower())
    if found is None or not (count := int(found[1])):
        raise ConfigurationError(f"Cannot use {step!r} as a step. Write one such as 6h, 3d, 1bd, 2w or 1mo.")
    unit = found[2][:1]
    return _UNITS.get(unit, timedelta(0)) * count, count if unit == "m" else 0, count if unit == "b" else 0


def _add_business_days(origin: date, count: int) -> date:
    """A weekend counts as the Monday after it."""
    weeks, weekday = divmod(min(origin.weekday(), 5) + count, 5)
    return origin + timedelta(weeks=weeks, days=weekday - origin.weekday())


def _add_months(origin: date, months: int) -> date:
    year, month = divmod(origin.year * 12 + origin.month - 1 + months, 12)
    return origin.replace(year, month + 1, min(origin.day, calendar.monthrange(year, month + 1)[1]))


def name_of(forecaster: object) -> str:
    """The default name of a run. Partials and lambdas get a digest of their plain values as well."""
    if isinstance(forecaster, functools.partial) and not hasattr(forecaster, "__qualname__"):
        pairs = sorted(forecaster.keywords.items())
        keywords = [part for pair in pairs if not is_credential(*pair) for part in pair]
        return name_of(forecaster.func) + _digest([*forecaster.args, *keywords])
    named = forecaster if hasattr(forecaster, "__qualname__") else type(forecaster)
    name = f"{named.__module__}:{named.__qualname__}"
    if name.endswith("<lambda>") and (code := getattr(forecaster, "__code__", None)):
        return name + _digest([*code.co_names, *code.co_freevars, *code.co_consts])
    return name


def _digest(values: Iterable[object]) -> str:
    plain = [value for value in values if isinstance(value, _PLAIN)]
    return f"#{zlib.crc32(ascii(plain).encode()):08x}"


class BacktestOptions(BlockOptions, total=False):
    """The options of `backtest`, whose docstring describes them."""

    name: str | None
    config: Mapping[str, Any] | None
    samples: int
    model_cutoff: CutoffLike | None
    recall: Callable[[str], object] | None
    allow_changes: bool
    max_concurrency: int
    timeout: float | None
    max_cost: Dollars | None
    max_model_cost: Dollars | None
    executor: Executor | None
    progress: bool


class Plan:
    """The arguments of `backtest`, checked and given their defaults, with `cells` in place of the dates."""

    def __init__(
        self,
        forecaster: Forecaster,
        questions: Iterable[Question],
        dates: Dates,
        out: str | os.PathLike[str],
        options: BacktestOptions,
    ) -> None:
        if unknown := options.keys() - BacktestOptions.__optional_keys__:
            raise TypeError(f"backtest() got an unexpected keyword argument {min(unknown)!r}")
        self.forecaster = forecaster
        self.recall = options.get("recall")
        self.executor = options.get("executor")
        self._check_types()
        self.name = str(options.get("name") or name_of(forecaster))
        self.folder = Path(out).expanduser().absolute()
        self.questions = index_by_id(questions)
        self.samples = read_count(options.get("samples", 1), "samples", MAX_SAMPLES)
        self.cells = plan_cells(self.questions, dates, self.samples)
        self.config = _unless_none(_read_config, options.get("config"))
        self.model_cutoff = _unless_none(Cutoff.parse, options.get("model_cutoff"))
        self.allow_changes = bool(options.get("allow_changes"))
        self.max_concurrency = read_count(options.get("max_concurrency", 8), "max_concurrency")
        self.timeout = _unless_none(read_seconds, options.get("timeout", 600), "timeout")
        self.max_cost = _unless_none(parse_dollars, options.get("max_cost"), "max_cost")
        self.max_model_cost = _unless_none(parse_dollars, options.get("max_model_cost"), "max_model_cost")
        self.progress = options.get("progress", True)
        # The options open two blocks, and the first would use up an iterator.
        self.block_options: dict[str, Any] = {
            name: list(value) if isinstance(value, Iterator) else value
            for name, value in options.items()
            if name in BlockOptions.__optional_keys__
        }

    def _check_types(self) -> None:
        if not callable(self.forecaster):
            raise ConfigurationError(
                f"The forecaster must be a function of the question, not {type(self.forecaster).__name__}. "
                "Build and run an agent inside one."
            )
        if self.recall is not None and not callable(self.recall):
            raise ConfigurationError(
                "recall must be a function from a prompt to the model's reply, not "
                f"{type(self.recall).__name__}. For LangChain, pass lambda prompt: model.invoke(prompt).text."
            )
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise ConfigurationError(
                f"executor must be a concurrent.futures.Executor, not {type(self.executor).__name__}. "
                "For Dask, pass client.get_executor()."
            )


def _unless_none(read: Callable[..., T], value: object, *arguments: str) -> T | None:
    return None if value is None else read(value, *arguments)


def _read_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config as it will read back from the run's file, so that the two can be compared."""
    if not isinstance(config, Mapping):
        raise ConfigurationError(f"config must be a dict, not {type(config).__name__}.")
    try:
        return dict(json.loads(json.dumps(dict(config), default=_as_text, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ConfigurationError(f"config must hold only JSON values, dates and paths: {error}.") from None


def _as_text(value: object) -> str:
    # The text of other objects may hold an address or a key, and differ from one process to the next.
    if not isinstance(value, date | Decimal | Path | Cutoff):
        raise TypeError(f"it holds an object of type {type(value).__name__}")
    return str(value)
