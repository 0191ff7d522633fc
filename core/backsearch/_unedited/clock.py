"""`clock=True`: the calendar shows the cutoff, in this task or thread alone.

The choice is made each time that code looks up `datetime.now` or the like. Outside such a block, and in the
packages that need the real time, the lookup finds Python's own function, so nothing there can change.
"""

import dis
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, date, datetime, timedelta, tzinfo
from types import CodeType, FrameType, MethodType, ModuleType
from typing import Any

from backsearch._block.block import Block, current_block, dated_block
from backsearch._block.calls import is_own_request
from backsearch._errors import ConfigurationError
from backsearch._support.patching import set_attribute
from backsearch._unedited.overlap import other_dates_beside

_SUPPORTED_PYTHONS = [("cpython", 3, 11), ("cpython", 3, 12), ("cpython", 3, 13)]

# The packages and modules that keep the real calendar, beside the standard library.
_REAL_CALENDAR = {
    "our own code": "backsearch langchain_backsearch llama_index_backsearch genai_prices",
    "our page readers": "courlan htmldate trafilatura",
    "logging": "IPython _pytest ipykernel jupyter_client loguru rich structlog tqdm",
    "tracing": """ddtrace langchain_core.tracers langfuse langsmith llama_index.core.callbacks
        llama_index_instrumentation logfire mlflow opentelemetry sentry_sdk wandb weave""",
    "signing": """OpenSSL aiobotocore asknews_sdk.security authlib azure botocore cryptography databricks
        google jose jwt minio msal oauthlib oci snowflake""",
    "HTTP": """aiohttp anthropic curl_cffi dspy._vendor grpc httpx httpx2 huggingface_hub langchain_openai
        litellm openai qh3 redis requests requests_cache urllib3""",
    "checkpoints": "langgraph langgraph_sdk",
    "other clocks": "freezegun time_machine",
}
_REAL_MODULES = sys.stdlib_module_names | set(" ".join(_REAL_CALENDAR.values()).split())

_SECONDS_BEFORE_A_LOOP_IS_WAITING = 1.0

_is_paused: ContextVar[bool] = ContextVar("backsearch_real_calendar", default=False)
_waiting_since: ContextVar[dict[Any, float] | None] = ContextVar("backsearch_waiting_since", default=None)
_install_lock = threading.Lock()


@contextmanager
def real_calendar() -> Iterator[None]:
    """Show the real date to the code inside, whatever the block says."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def _clock_block() -> Block | None:
    """Return the block whose date the calendar shows here, if there is one."""
    block = current_block()
    if block is None or not block.settings.clock or _is_paused.get() or is_own_request.get():
        return None
    # A plain thread may be a worker that is serving another date by now.
    return dated_block() or (None if other_dates_beside(block) else block)


@functools.cache
def _keeps_real_calendar(module: str) -> bool:
    return module in _REAL_MODULES or ("." in module and _keeps_real_calendar(module.rpartition(".")[0]))


def _sees_cutoff(frame: FrameType | None) -> bool:
    return frame is not None and not _keeps_real_calendar(frame.f_globals.get("__name__") or "")


# Loops that wait on the clock


def _time_waited(block: Block, frame: FrameType | None) -> timedelta:
    """Return how far past the cutoff the clock has run for this caller.

    The clock usually stands still, so that a prompt is the same in a replay and the next day never begins.
    But a deadline would then never come. So the clock runs for a `while` loop that keeps comparing it with
    something, or that keeps reading it and calls no model or tool in between.
    """
    is_compared = frame is not None and frame.f_lineno in _comparing_lines(frame.f_code)
    calls = None if is_compared else block.model_requests + len(block.tool_calls) + len(block.evidence)
    # A loop's key has the count of calls in it, so each model or tool call starts its timer again.
    loops = [(*loop, id(block), calls) for loop in _loops_around(frame)]
    current = [*loops, *((*loop[:-1], None) for loop in loops)]
    since = {loop: began for loop, began in (_waiting_since.get() or {}).items() if loop in current}
    now = time.monotonic()
    waited = now - since.setdefault(loops[0], now) if loops and loops[0][0] == "while" else 0
    _waiting_since.set(since)
    return timedelta(seconds=waited if waited > _SECONDS_BEFORE_A_LOOP_IS_WAITING else 0)


def _loops_around(frame: FrameType | None) -> Iterator[tuple[str, int, int]]:
    """Yield the kind and identity of each loop that a reading is in, innermost first."""
    for _ in range(3):  # the clock is often read through a helper or two
        if frame is None or not _sees_cutoff(frame):
            return
        for kind, start, end in _loops_in(frame.f_code):
            if start <= frame.f_lasti <= end:
                yield kind, id(frame), start
        frame = frame.f_back


@functools.lru_cache(maxsize=1024)
def _comparing_lines(code: CodeType) -> set[int | None]:
    steps = dis.get_instructions(code)
    return {step.positions and step.positions.lineno for step in steps if step.opname == "COMPARE_OP"}


@functools.lru_cache(maxsize=1024)
def _loops_in(code: CodeType) -> list[tuple[str, int, int]]:
    """Return the kind and the first and last offsets of each loop in a function, shortest first."""
    steps = list(dis.get_instructions(code))
    for_lines = {step.positions for step in steps if step.opname in ("FOR_ITER", "GET_ANEXT")}
    for_starts = {step.offset for step in steps if step.positions in for_lines}
    ends = {
        step.argval: step.offset
        for step in steps
        if "JUMP_BACKWARD" in step.opname and step.opname != "JUMP_BACKWARD_NO_INTERRUPT"
    }
    loops = [("for" if start in for_starts else "while", start, end) for start, end in ends.items()]
    return sorted(loops, key=lambda loop: loop[2] - loop[1])


# The replacements for Python's functions. Code may keep one and call it after the block, so each checks.


def _local_time(*, may_run: bool = False) -> datetime:
    block = _clock_block()
    if block is None:
        return datetime.now().astimezone()
    reader = sys._getframe(1).f_back  # noqa: SLF001
    return block.cutoff.local + _time_waited(block, reader) if may_run else block.cutoff.local


def now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
    moment = _local_time(may_run=True)
    return _as_instance(cls, moment.replace(tzinfo=None) if tz is None else moment.astimezone(tz))


def utcnow(cls: type[datetime]) -> datetime:
    return _as_instance(cls, _local_time(may_run=True).astimezone(UTC).replace(tzinfo=None))


def today(cls: type[date]) -> date:
    moment = _local_time(may_run=issubclass(cls, datetime))
    if issubclass(cls, datetime):
        return _as_instance(cls, moment.replace(tzinfo=None))
    return cls(moment.year, moment.month, moment.day)


def _as_instance(cls: type[datetime], moment: datetime) -> datetime:
    if cls is datetime:
        return moment
    return cls(*moment.timetuple()[:6], moment.microsecond, moment.tzinfo, fold=moment.fold)


def localtime(seconds: float | None = None, /) -> time.struct_time:
    if seconds is not None or _clock_block() is None:
        return time.localtime(seconds)
    moment = _local_time()
    offset = moment.utcoffset() or timedelta()
    return time.struct_time((*moment.timetuple(), moment.tzname(), int(offset.total_seconds())))


def gmtime(seconds: float | None = None, /) -> time.struct_time:
    return time.gmtime(_local_time().timestamp() if seconds is None else seconds)


def strftime(pattern: str, moment: Any = None, /) -> str:
    return time.strftime(pattern, localtime() if moment is None else moment)


def asctime(moment: Any = None, /) -> str:
    return time.asctime(localtime() if moment is None else moment)


def ctime(seconds: float | None = None, /) -> str:
    return time.asctime(localtime(seconds))


# Installing the replacements

_TIME_FUNCTIONS = {each.__name__: each for each in (localtime, gmtime, strftime, asctime, ctime)}
_real_time_functions: dict[str, Callable[..., Any]] = {}


def _lookup_sees_cutoff() -> bool:
    return _clock_block() is not None and _sees_cutoff(sys._getframe(1).f_back)  # noqa: SLF001


class _CalendarMethod:
    """A class method of `date` or `datetime` that is ours or Python's, depending on who looks it up."""

    def __init__(self, real: Any, moved: Callable[..., Any]) -> None:
        self._real = real
        self._moved = moved

    def __get__(self, instance: object, owner: type) -> Any:
        return MethodType(self._moved, owner) if _lookup_sees_cutoff() else self._real.__get__(None, owner)


def _look_up_in_time_module(name: str) -> Any:
    if name not in _real_time_functions:
        raise AttributeError(f"module 'time' has no attribute {name!r}")
    return _TIME_FUNCTIONS[name] if _lookup_sees_cutoff() else _real_time_functions[name]


def install_clock() -> None:
    """Make the calendar follow blocks that have `clock=True`. Doing it again changes nothing."""
    if (sys.implementation.name, *sys.version_info[:2]) not in _SUPPORTED_PYTHONS:
        raise ConfigurationError(
            "clock=True works only on CPython 3.11 to 3.13. Use one of those, or give the agent its date "
            "from current_as_of()."
        )
    with _install_lock:
        for owner, moved in ((datetime, now), (datetime, utcnow), (date, today)):
            if not isinstance(real := vars(owner)[moved.__name__], _CalendarMethod):
                set_attribute(owner, moved.__name__, _CalendarMethod(real, moved))
        if not _real_time_functions:
            _real_time_functions.update({name: vars(time)[name] for name in _TIME_FUNCTIONS})
            # They leave the module's dictionary below, but `dir` and `import *` must still find them.
            names = dir(time)
            public = [name for name in names if not name.startswith("_")]
            vars(time).update(__getattr__=_look_up_in_time_module, __dir__=names.copy, __all__=public)
        for module_name, module in list(sys.modules.items()):
            if module is time or not _keeps_real_calendar(module_name):
                _replace_time_functions(module)


def _replace_time_functions(module: object) -> None:
    """Replace a module's time functions, such as the copy that `from time import strftime` makes."""
    if not issubclass(type(module), ModuleType):  # cffi's libraries only claim to be modules
        return
    # The ordinary way to read an attribute would make a lazy module load.
    names = object.__getattribute__(module, "__dict__")
    for name, real in _real_time_functions.items():
        if names.get(name) is real and module is time:
            del names[name]  # so that its `__getattr__` is asked
        elif names.get(name) is real:
            names[name] = _TIME_FUNCTIONS[name]
