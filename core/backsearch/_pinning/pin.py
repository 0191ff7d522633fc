"""Running one call of a pinned tool: its date, its filter and its recording. Every `pin_tool` uses this."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack

from pydantic import BaseModel

from backsearch._block.calls import Pinning, describe_arguments, report_tool_call, vouched_call
from backsearch._block.dates import resolve_cutoff
from backsearch._block.failing import guard, warn
from backsearch._block.history import note_answer
from backsearch._block.records import count, record_evidence, record_table
from backsearch._block.run import inner_block
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._errors import BackSearchWarning, ConfigurationError
from backsearch._http import is_settled
from backsearch._legacy.keys import tool_request
from backsearch._pinning.arguments import DateArguments, type_at
from backsearch._pinning.dating import Dating, read_keys
from backsearch._pinning.errors import ErrorRules
from backsearch._pinning.fields import without_secrets
from backsearch._pinning.options import (
    Errors,
    PinOptions,
    check_options,
    read_field_rules,
    read_names,
    read_recoverable,
)
from backsearch._pinning.recording import ArgumentKey, ToolKey
from backsearch._pinning.rows import RowFilter, Selection
from backsearch._replay import AnswerFormat, ReplayEntry, ReplayStore
from backsearch._support.secrets import is_credential_name, is_secret_name

_notes: ContextVar[tuple[list[str], ...]] = ContextVar("backsearch_notes_for_model", default=())


class ToolPin:
    """What an adapter needs to write its own `pin_tool`.

        pin = ToolPin("prices", {"ticker": str, "end": str}, date_arg="end", date_key="date")
        with pin.start({"ticker": "NVC"}) as call:
            rows = call.answer(lambda: prices(**call.arguments))

    Args:
        name: The tool's name.
        parameters: The type annotation or JSON schema of each of the tool's arguments, by name.
        told_to_model: The framework's exceptions that are meant for the model. They do not fail the block.
        control_flow: The framework's exceptions that pause or redirect a run. They pass through untouched.
        documents: The framework's document classes.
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
        check_options(name, options)
        self.name = name
        self.own_date = options.get("as_of")
        self.bound_arguments: Mapping[str, object] = {}
        """The keywords that the tool was given in advance, if it is a partial."""
        self.errors = ErrorRules(
            name, *read_recoverable(options.get("recoverable", ())), told_to_model, control_flow
        )
        dating = Dating.from_options(**options)
        types = {path: type_at(name, parameters, path) for path in read_names(options, "date_arg")}
        self.dates = DateArguments(
            types, dating, options.get("date_value"), bool(options.get("end_exclusive"))
        )
        self.fields = read_field_rules(name, dating, options)
        version_key = options.get("version_key")
        versions = () if version_key is None else read_keys(version_key, "version_key")
        self.row_filter = (
            RowFilter(name, dating, self.fields, options.get("rows"), versions) if dating.keys else None
        )
        cache = options.get("cache")
        self.cache_key = options.get("cache_key")
        self.follows_block = cache is None
        self.own_store = (
            None if cache is None or cache is False else ReplayStore(cache, options.get("offline"))
        )
        self.stored_format = AnswerFormat(name, documents, self.errors.recoverable)

    @property
    def pinning(self) -> Pinning:
        """How the tool's calls are listed in `run.tool_calls`."""
        return "date_arg" if self.row_filter is None else "filtered"

    @property
    def date_args(self) -> list[str]:
        """The names of the arguments that are a date, or hold one."""
        return [path.partition(".")[0] for path in self.dates.types]

    def is_recoverable(self, error: BaseException) -> bool:
        """Return whether an exception from the tool is one to tell the model about."""
        return self.errors.is_recoverable(error)

    @contextmanager
    def start(
        self,
        arguments: Mapping[str, Any],
        *as_of: CutoffLike | None,
        injected: frozenset[str] = frozenset(),
        setup: Callable[[ToolKey], object] = lambda _: None,
    ) -> Iterator["PinnedCall"]:
        """Begin a call. The body of the `with` runs in a block at the call's cutoff.

        Args:
            arguments: The arguments by name, as they were sent.
            as_of: Dates from the framework. The earliest of these, the block's and the tool's own counts.
            injected: The arguments that the framework supplies. They are left out of the records.
            setup: Describes the tool's code, settings and injected arguments, for the key of a recording.
        """
        with guard(any_error=True):
            cutoff = resolve_cutoff(self.own_date, *as_of)
            dated = self.dates.applied_to(arguments, cutoff) if self.dates.types else dict(arguments)
        shown = describe_arguments({name: each for name, each in dated.items() if name not in injected})
        with guard(), inner_block(cutoff):
            report_tool_call(self.name, "tool", self.pinning, shown)
            yield PinnedCall(self, cutoff, dated, arguments, injected, shown, setup)

    def __deepcopy__(self, memo: object) -> "ToolPin":
        # `as_of` may be a method of a simulated clock, and a copy of that clock would never advance.
        return self


@dataclass
class PinnedCall:
    """One call of a pinned tool, as `ToolPin.start` yields it."""

    pin: ToolPin
    cutoff: Cutoff
    arguments: dict[str, Any]
    """The arguments to run the tool with. The dates among them are within the cutoff."""
    _sent: Mapping[str, Any]
    """The arguments as the caller sent them."""
    _injected: frozenset[str]
    _query: str
    """The arguments as text, for the run's records."""
    _setup: Callable[[ToolKey], object]
    _has_artifact: bool = False
    _store: ReplayStore | None = None
    _entry: ReplayEntry | None = None
    _form: Literal["value", "awaitable", "iterator"] = "value"
    """How the tool handed over its output, which is how the caller gets it."""

    def answer(self, run_tool: Callable[[], Any], *, has_artifact: bool = False) -> Any:
        """Run the tool or replay it, and return what the model may see of its output.

        Args:
            run_tool: Calls the original tool with `arguments`.
            has_artifact: Whether the output is a pair of content and artifact, which are both filtered.
        """
        self._has_artifact = has_artifact
        entry = self._open_entry()
        if entry and (stored := entry.look_up()) is not None:
            if stored.get("form") == "awaitable":
                return self._replay_later(entry, stored)
            entry.wait_for_turn()
            return self._replay(stored)
        try:
            with self._running():
                output = run_tool()
                if inspect.isawaitable(output):  # an async tool behind a sync decorator has not run yet
                    return self._answer_later(output)
                outcome: Selection | Exception = self._filter_both(output, self._filter_new)
        except Exception as error:
            outcome = self._raise_if_fatal(error)
        record = self._record_of(outcome)
        kept = entry and record and entry.put(record, provisional=self._is_provisional(outcome))
        return self._conclude(outcome, record, kept)

    async def aanswer(self, run_tool: Callable[[], Awaitable[Any]], *, has_artifact: bool = False) -> Any:
        """The async form of `answer`."""
        self._has_artifact = has_artifact
        entry = self._open_entry()
        if entry and (stored := await entry.aget()) is not None:
            return self._replay(stored)
        return await self._arun(run_tool)

    async def _replay_later(self, entry: ReplayEntry, stored: dict[str, Any]) -> Any:
        await entry.await_turn()
        return self._replay(stored)

    async def _answer_later(self, output: Awaitable[Any]) -> Any:
        self._form = "awaitable"
        with guard(), inner_block(self.cutoff):
            return await self._arun(lambda: output)

    async def _arun(self, run_tool: Callable[[], Awaitable[Any]]) -> Any:
        try:
            with self._running():
                output = await run_tool()
                # A framework runs a sync wrapper in a thread, and hands back the coroutine that it returned.
                output = await output if inspect.isawaitable(output) else output
                outcome: Selection | Exception = self._filter_both(output, self._filter_new)
        except Exception as error:
            outcome = self._raise_if_fatal(error)
        entry, record = self._entry, self._record_of(outcome)
        stored = entry and record and await entry.aput(record, provisional=self._is_provisional(outcome))
        return self._conclude(outcome, record, stored)

    # Running the tool

    @contextmanager
    def _running(self) -> Iterator[None]:
        pin, rules = self.pin, self.pin.errors
        with guard():
            try:
                with vouched_call(
                    pin.name,
                    excused=rules.excused,
                    excused_statuses=rules.statuses,
                    is_filtered=pin.row_filter is not None,
                ):
                    yield
            except Exception as error:
                if (translated := rules.translate(error, self._arguments_named(is_secret_name))) is error:
                    raise
                raise translated from translated.__cause__

    def _arguments_named(self, is_wanted: Callable[[str], bool]) -> list[str]:
        named = {**self.pin.bound_arguments, **self.arguments}
        return [each for name, each in named.items() if isinstance(each, str) and is_wanted(name)]

    def _raise_if_fatal(self, error: Exception) -> Exception:
        """Return an error that the model may be told of, and raise any other."""
        if not self.pin.is_recoverable(error):
            raise error
        return error

    def _filter_both(self, output: Any, filter_one: Callable[[Any], Selection]) -> Selection:
        """Filter an output's content, and its artifact if it has one."""
        content, artifact = output if self._has_artifact else (output, None)
        selection = filter_one(content)
        if self._has_artifact:
            selection.output = selection.output, None if artifact is None else filter_one(artifact).output
        return selection

    def _filter_new(self, output: Any) -> Selection:
        pin = self.pin
        # Some tools, such as Tavily's, return their exception instead of raising it.
        if isinstance(output, Mapping) and isinstance(error := output.get("error"), Exception):
            raise error
        sent_days = tuple(pin.dates.days_in(self.arguments, self.cutoff))
        if pin.row_filter is not None:
            selection = pin.row_filter.select(output, self.cutoff, sent_days)
        else:
            if isinstance(output, Iterator):  # it is read now, so that it can be checked
                output, self._form = list(output), self._form if self._has_artifact else "iterator"
            selection = Selection(pin.fields.drop_everywhere(output))
            pin.fields.refuse_hindsight([(selection.output, sent_days)], self.cutoff)
        clean = without_secrets(selection.output, self._arguments_named(is_credential_name))
        if clean is selection.output:
            return selection
        # The evidence must describe the text that is served, as it will in a replay.
        served = self._filter_again(clean, shown=selection.shown, is_intraday=selection.is_intraday)
        served.withheld += selection.withheld
        return served

    def _filter_again(self, output: Any, *, shown: int | None, is_intraday: bool) -> Selection:
        if self.pin.row_filter is None or shown == 0:  # with no row left, its form may not be recognised
            return Selection(output)
        return self.pin.row_filter.recheck(output, self.cutoff, is_intraday=is_intraday)

    # Recording and replaying

    def _open_entry(self) -> ReplayEntry | None:
        pin = self.pin
        with guard():
            self._store = store = ReplayStore.for_block() if pin.follows_block else pin.own_store
            if store is None:
                return None
            with self._tolerating_unstorable():
                self._entry = store.tool_entry(
                    pin.name,
                    self._request(),
                    self.cutoff,
                    reuse=pin.cache_key is not None,
                    legacy_request=lambda: tool_request(pin, self._sent, self._injected, self.cutoff),
                )
        return self._entry

    def _request(self) -> dict[str, Any]:
        """Return what identifies this call in the evidence file, beside the tool's name and the cutoff."""
        pin, key = self.pin, ToolKey()
        return {
            "arguments": {name: each for name, each in self.arguments.items() if name not in self._injected},
            "tool": self._setup(key)
            if pin.cache_key is None
            else [pin.cache_key, self._setup(ArgumentKey())],
            "filter": pin.row_filter.describe(key.of) if pin.row_filter else pin.fields.drop or None,
        }

    @contextmanager
    def _tolerating_unstorable(self) -> Iterator[None]:
        """Only warn of a call that cannot be stored, unless the tool has a `cache` of its own."""
        try:
            yield
        except ConfigurationError as error:
            if self._store is None or not self.pin.follows_block:
                with guard():
                    raise
            if not self._store.runs_unrecorded_calls:
                self._store.report_bypass(f"It is to the pinned tool {self.pin.name!r}. {error}")

    def _record_of(self, outcome: Selection | Exception) -> dict[str, Any] | None:
        """Return what to store. An error that the model is told of is stored too, for a replay to repeat."""
        if self._entry is None or self._entry.is_offline:
            return None
        with self._tolerating_unstorable():
            if isinstance(outcome, Exception):
                return {"error": self.pin.stored_format.write_error(outcome), "form": self._form}
            output = self.pin.stored_format.write(outcome.output)
            return {
                "output": output,
                "shown": outcome.shown,
                "withheld": outcome.withheld,
                "intraday": outcome.is_intraday,
                "form": self._form,
            }
        return None

    def _is_provisional(self, outcome: Selection | Exception) -> bool:
        """Return whether to run the tool again next time, though it has a `cache_key`."""
        if isinstance(outcome, Exception) or not is_settled(self.cutoff.date):
            return True
        return self.pin.row_filter is not None and not outcome.shown

    def _conclude(self, outcome: Selection | Exception, record: Any, stored: Any) -> Any:
        # Of identical calls made at once, only the first is stored. The others go on with its answer.
        if stored and stored != record and json.dumps(stored) != json.dumps(record):
            return self._replay(stored)
        if isinstance(outcome, Exception):
            raise outcome
        return self._serve(outcome)

    def _replay(self, stored: dict[str, Any]) -> Any:
        with guard(any_error=True):
            if "error" in stored:
                error = self.pin.stored_format.read_error(*stored["error"])
            else:
                again = partial(
                    self._filter_again, shown=stored.get("shown"), is_intraday=bool(stored.get("intraday"))
                )
                selection = self._filter_both(self.pin.stored_format.read(stored["output"]), again)
        if "error" in stored:
            with guard():
                raise error
        self._form = stored.get("form", "value")
        selection.withheld += stored["withheld"]
        # The replies that release 0.2.0 recorded were to an answer with no note.
        return self._serve(selection, explains="form" in stored)

    # Handing over the answer

    def _serve(self, selection: Selection, *, explains: bool = True) -> Any:
        name, query, output = self.pin.name, self._query, selection.output
        count("withheld", selection.withheld)
        record_evidence(selection.documents, self.cutoff, query, name)
        if selection.table_rows:
            known_from, days = zip(*selection.table_dates, strict=True)
            digest = selection.table_hash.hexdigest()
            record_table(
                name,
                query,
                self.cutoff,
                rows=selection.table_rows,
                days=days,
                known_from=max(known_from),
                digest=digest,
            )
        if selection.withheld and not selection.shown and explains:
            output = self._explain_emptiness(output)
        note_answer(
            output[0] if self._has_artifact else output,
            request=query,
            checked=self.pin.row_filter is not None,
        )
        return iter(output) if self._form == "iterator" else output

    def _explain_emptiness(self, output: Any) -> Any:
        """Tell the user and the model that every row was withheld, which is not the same as no results."""
        warn(
            BackSearchWarning(
                f"Every row from the pinned tool {self.pin.name!r} was withheld as later or undated. "
                "If the tool can be asked for earlier rows, name that argument in date_arg=."
            )
        )
        note = f"All that {self.pin.name} found was withheld, as none of it is known by {self.cutoff.label}."
        note_answer(note, checked=True)
        for notes in _notes.get():
            notes.append(note)
        if isinstance(output, str) and output.strip()[:1] not in ("", "[", "{"):
            return with_notes(output, [note])
        is_wrapped = isinstance(output, dict) and self.pin.row_filter is not None and self.pin.row_filter.rows
        return {**output, "note": note} if is_wrapped else output


@contextmanager
def notes_for_model() -> Iterator[list[str]]:
    """Yield a list that collects notes for the model from the pinned calls made inside.

    A list or a frame has no room for a note, so the adapter that turns one into text calls `with_notes`.
    """
    notes: list[str] = []
    token = _notes.set((*_notes.get(), notes))
    try:
        yield notes
    finally:
        with suppress(ValueError):  # a task that never finished is closed from another context
            _notes.reset(token)


def with_notes(text: str, notes: Sequence[str]) -> str:
    """Return the text, followed by those of the notes that it does not hold yet."""
    new = [note for note in dict.fromkeys(notes) if note not in text]
    return "\n".join([text.rstrip("\n"), *new]) if new else text
