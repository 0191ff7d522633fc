"""The rules that hold someone else's tool to the cutoff. Every `pin_tool` translates to these."""

import re
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Annotated, Any, TypedDict, Unpack, get_args, get_origin

from pydantic import BaseModel

from backsearch._block import (
    Pinning,
    count,
    describe_arguments,
    filtered_call,
    guard,
    inner_block,
    record_evidence,
    report_tool_call,
    resolve_cutoff,
    warn_without_raising,
)
from backsearch._cutoff import AsOf, Cutoff, CutoffLike
from backsearch._dates import read_capture_time, read_moment, to_instant
from backsearch._errors import ConfigurationError, FatalError, RecoverableError, UnansweredCallWarning
from backsearch._pinning.dating import Dating, Span
from backsearch._pinning.rows import RowFilter, Selection
from backsearch._replay import AnswerFormat, ReplayEntry, ReplayStore, without_connection_settings
from backsearch._support.options import FilePath, read_zone

Errors = tuple[type[Exception], ...]


class PinOptions(TypedDict, total=False):
    """The keyword arguments of `pin_tool`, which explains them."""

    date_arg: str | None
    date_value: Callable[[Cutoff], object] | None
    date_key: str | None
    rows: str | None
    delay: str | timedelta | None
    tz: str | tzinfo
    as_of: AsOf
    recoverable: type[Exception] | Errors | list[type[Exception]]
    cache: FilePath | bool | None
    offline: bool | None


def _check_options(name: str, parameters: Mapping[str, object], options: Mapping[str, Any]) -> None:
    if unknown := sorted(options.keys() - PinOptions.__annotations__.keys()):
        raise TypeError(f"pin_tool() got an unexpected keyword argument {unknown[0]!r}")
    for option in ("date_arg", "date_key", "rows"):
        if (value := options.get(option)) is not None and not (isinstance(value, str) and value):
            raise ConfigurationError(f"{option} must be a name, not {value!r}.")
    date_arg = options.get("date_arg")
    if not (date_arg or options.get("date_key")):
        raise ConfigurationError(
            f"Say how to pin {name!r}: date_arg= names the argument that takes its last date, and date_key= "
            "the field that dates its rows. For a tool that has no dates, use trust_tool()."
        )
    if date_arg and date_arg not in parameters:
        known = ", ".join(parameters) or "none"
        raise ConfigurationError(f"The tool {name!r} has no argument {date_arg!r}. It has: {known}.")
    for option, needed in (("date_value", "date_arg"), ("rows", "date_key"), ("delay", "date_key")):
        if options.get(option) is not None and not options.get(needed):
            raise ConfigurationError(f"{option}= has no effect without {needed}=.")
    if options.get("offline") and not options.get("cache"):
        raise ConfigurationError("offline=True needs cache=, the file to replay from.")
    if (spell := options.get("date_value")) is not None and not callable(spell):
        raise ConfigurationError("date_value must be a function of the cutoff.")
    if (own_date := options.get("as_of")) is not None and not callable(own_date):
        Cutoff.parse(own_date)


def _read_errors(given: Any) -> Errors:
    kinds = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise ConfigurationError(f"recoverable must be an exception class or a list of them, not {given!r}.")
    return kinds


_TYPES: dict[str, type] = {"str": str, "datetime": datetime, "date": date, "int": int, "float": float}


@dataclass(frozen=True)
class DateArgument:
    """Keeps one argument at or before the last whole day, since most tools treat a time as its whole day."""

    name: str
    value_type: type
    zone: tzinfo
    spell: Callable[[Cutoff], object] | None

    def __post_init__(self) -> None:
        if self.spell is None and self.value_type in (int, float):
            raise ConfigurationError(
                f"date_arg {self.name!r} is a number, so give date_value=, a function of the cutoff, such as "
                "lambda cutoff: int(cutoff.instant.timestamp())."
            )

    def value(self, given: object, cutoff: Cutoff) -> object:
        """The model's value if it is readable and early enough, or else the latest that the cutoff allows."""
        last_day = self._last_whole_day(cutoff)
        if self._is_by(given, last_day):
            return given
        if self.spell is not None:
            return self.spell(cutoff)
        if self.value_type is datetime:
            return to_instant(last_day, self.zone).astimezone(self.zone)
        return last_day if self.value_type is date else last_day.isoformat()

    def _last_whole_day(self, cutoff: Cutoff) -> date:
        day = cutoff.instant.astimezone(self.zone).date()
        return day if to_instant(day, self.zone) <= cutoff.instant else day - timedelta(days=1)

    def _is_by(self, given: object, last_day: date) -> bool:
        try:
            written = read_moment(given)
            instant = read_capture_time(given, self.zone)
        except ValueError:
            return False
        if written is None or instant is None:
            return False
        # The tool may read the time, or only the day as it is written. Both must be early enough.
        written_day = written.date() if isinstance(written, datetime) else written
        return written_day <= last_day and instant <= to_instant(last_day, self.zone)


def type_of(annotation: object) -> type:
    """The type to give the date as. Of a union's members, the earliest in `_TYPES` is taken."""
    names = _type_names(annotation)
    return next((kind for name, kind in _TYPES.items() if name in names), str)


def _type_names(annotation: object) -> set[str]:
    if isinstance(annotation, str):
        # This is a postponed annotation, such as "datetime.date | None".
        return {name.rpartition(".")[2] for name in re.findall(r"[\w.]+", annotation)}
    if get_origin(annotation) is Annotated:
        return _type_names(get_args(annotation)[0])
    if members := get_args(annotation):
        return set().union(*map(_type_names, members))
    return {getattr(annotation, "__name__", "")}


class ToolPin:
    """What an adapter needs to write its own `pin_tool`.

        pin = ToolPin("prices", {"ticker": str, "end": str}, date_arg="end", date_key="date")
        with pin.start({"ticker": "NVC"}) as call:
            rows = call.answer(lambda: prices(**call.arguments))

    Args:
        name: The tool's name.
        parameters: The type annotation of each of the tool's arguments, by name.
        told_to_model: The framework's exceptions that are meant for the model. They do not fail the block.
        control_flow: The framework's exceptions that pause or redirect a run. They pass through untouched.
        documents: The framework's document classes, which `cache=` may store.
        options: The keyword arguments of `pin_tool`.
    """

    def __init__(
        self,
        name: str,
        parameters: Mapping[str, object],
        *,
        told_to_model: Errors = (),
        control_flow: Errors = (),
        documents: tuple[type[BaseModel], ...] = (),
        **options: Unpack[PinOptions],
    ) -> None:
        _check_options(name, parameters, options)
        zone = read_zone(options.get("tz", "UTC"), "tz")
        self.name = name
        self.own_date = options.get("as_of")
        self.control_flow = control_flow
        self.recoverable = (*_read_errors(options.get("recoverable", ())), *told_to_model, RecoverableError)
        self.date_arg = options.get("date_arg") or ""
        self.date_argument = self.row_filter = None
        if date_arg := self.date_arg:
            value_type = type_of(parameters[date_arg])
            self.date_argument = DateArgument(date_arg, value_type, zone, options.get("date_value"))
        if date_key := options.get("date_key"):
            dating = Dating.from_options(date_key, options.get("tz"), options.get("delay"))
            self.row_filter = RowFilter(name, date_key, options.get("rows"), dating)
        cache = options.get("cache")
        self.store = None if cache is None or cache is False else ReplayStore(cache, options.get("offline"))
        self.stored_format = AnswerFormat(name, documents, self.recoverable)

    @property
    def pinning(self) -> Pinning:
        """How the tool's calls are listed in `run.tool_calls`."""
        return "date_arg" if self.row_filter is None else "filtered"

    def is_recoverable(self, error: Exception) -> bool:
        """Whether an exception from the tool is one to tell the model about."""
        return isinstance(error, self.recoverable) and not isinstance(error, (FatalError, *self.control_flow))

    @contextmanager
    def start(
        self, arguments: Mapping[str, Any], *as_of: CutoffLike | None, injected: frozenset[str] = frozenset()
    ) -> Iterator["PinnedCall"]:
        """Begin a call. The body of the `with` runs in a block at the call's cutoff.

        Args:
            arguments: The arguments by name, as they were sent.
            as_of: Dates from the framework. The earliest of these, the block's and the tool's own counts.
            injected: The arguments that the framework supplies. They are left out of the records.
        """
        with guard(any_error=True):
            cutoff = resolve_cutoff(self.own_date, *as_of)
            arguments = dict(arguments)
            if (argument := self.date_argument) is not None:
                arguments[argument.name] = argument.value(arguments.get(argument.name), cutoff)
        shown = describe_arguments({name: each for name, each in arguments.items() if name not in injected})
        with guard(), inner_block(cutoff), ExitStack() as scope:
            if self.row_filter is None:
                report_tool_call(self.name, "tool", self.pinning, shown)
            else:
                scope.enter_context(filtered_call(self.name, "tool", shown))
            yield PinnedCall(self, cutoff, arguments, injected, shown)

    def __deepcopy__(self, memo: object) -> "ToolPin":
        # A copy of a simulated clock would stand still.
        return self


@dataclass(frozen=True)
class PinnedCall:
    """One call of a pinned tool, as `ToolPin.start` yields it."""

    pin: ToolPin
    cutoff: Cutoff
    arguments: dict[str, Any]
    """The arguments to run the tool with. The date among them is within the cutoff."""
    injected: frozenset[str]
    shown_arguments: str

    def answer(self, run_tool: Callable[[], Any], *, has_artifact: bool = False) -> Any:
        """Run the tool, and return what the model may see of its output.

        Args:
            run_tool: Calls the original tool with `arguments`.
            has_artifact: Whether the output is a pair of content and artifact, which are both filtered.
        """
        with self._failing_the_block():
            if (entry := self._cache_entry()) is None:
                return self._serve(self._select(run_tool(), has_artifact))
            if (stored := entry.get()) is None:
                with self._recording() as record:
                    record.update(self._to_store(run_tool(), has_artifact))
                stored = entry.put(record)
            return self._serve(self._from_store(stored, has_artifact))

    async def aanswer(self, run_tool: Callable[[], Awaitable[Any]], *, has_artifact: bool = False) -> Any:
        """The async form of `answer`."""
        with self._failing_the_block():
            if (entry := self._cache_entry()) is None:
                return self._serve(self._select(await run_tool(), has_artifact))
            if (stored := await entry.aget()) is None:
                with self._recording() as record:
                    record.update(self._to_store(await run_tool(), has_artifact))
                stored = await entry.aput(record)
            return self._serve(self._from_store(stored, has_artifact))

    @contextmanager
    def _failing_the_block(self) -> Iterator[None]:
        with guard():
            try:
                yield
            except CancelledError:
                message = f"The pinned tool {self.pin.name!r} was cancelled before it answered."
                warn_without_raising(UnansweredCallWarning(message))
                raise
            except Exception as error:
                if isinstance(error, (FatalError, *self.pin.control_flow, *self.pin.recoverable)):
                    raise
                # Agents show a message to the model, and the tool's own may tell of the future.
                raise FatalError(
                    f"The pinned tool {self.pin.name!r} failed with {type(error).__name__}: see this error's "
                    "cause. If the model can work around that exception, list it in recoverable=."
                ) from error

    def _select(self, output: Any, has_artifact: bool) -> Selection:
        if not has_artifact:
            return self._select_rows(output)
        content, artifact = output
        selection = self._select_rows(content)
        selection.output = selection.output, None if artifact is None else self._select_rows(artifact).output
        return selection

    def _select_rows(self, output: Any) -> Selection:
        row_filter = self.pin.row_filter
        # Some tools, such as Tavily's, return their exception instead of raising it.
        if isinstance(output, Mapping) and isinstance(error := output.get("error"), Exception):
            raise error
        if row_filter is None:
            return Selection(output)
        return row_filter.select(list(output) if isinstance(output, Iterator) else output, self.cutoff)

    def _cache_entry(self) -> ReplayEntry | None:
        if self.pin.store is None:
            return None
        request = {name: each for name, each in self.arguments.items() if name not in self.injected}
        # Injected objects, such as a graph's state, differ in every run. Plain values may decide the answer.
        plain = {
            name: each
            for name, each in self.arguments.items()
            if name in self.injected and isinstance(each, str | int | float | date)
        }
        rules = self.pin.row_filter
        key = {
            "arguments": request | without_connection_settings(plain, nested=False),
            "filter": rules
            and [
                rules.date_key,
                rules.rows,
                (rules.dating.delay or Span()).time.total_seconds(),
                str(rules.dating.zone or "UTC"),
            ],
        }
        return self.pin.store.tool_entry(self.pin.name, key, self.cutoff)

    @contextmanager
    def _recording(self) -> Iterator[dict[str, Any]]:
        """The record to store. It takes an error that the model is told of, so a replay tells the same."""
        record: dict[str, Any] = {}
        try:
            yield record
        except Exception as error:
            if not self.pin.is_recoverable(error):
                raise
            record["error"] = self.pin.stored_format.write_error(error)

    def _to_store(self, output: Any, has_artifact: bool) -> dict[str, Any]:
        selection = self._select(output, has_artifact)
        return {"output": self.pin.stored_format.write(selection.output), "withheld": selection.withheld}

    def _from_store(self, stored: dict[str, Any], has_artifact: bool) -> Selection:
        if "error" in stored:
            raise self.pin.stored_format.read_error(*stored["error"])
        # The rows are checked again, since the file may have come from anyone.
        selection = self._select(self.pin.stored_format.read(stored["output"]), has_artifact)
        selection.withheld += stored["withheld"]
        return selection

    def _serve(self, selection: Selection) -> Any:
        count("withheld", selection.withheld)
        record_evidence(selection.evidence, self.cutoff, self.shown_arguments, self.pin.name)
        return selection.output
