"""A pinned tool's exceptions: which of them the model may be told of, and with no secret in their text."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from backsearch._block.unanswered import is_answer
from backsearch._errors import FatalError, RecoverableError, ServiceUnavailableError
from backsearch._pinning.options import Errors
from backsearch._support.secrets import scrub

# The HTTP and MCP libraries share no base class for these, and none of them need be installed.
_OUTAGE_CLASS = re.compile(
    r"Timeout|Connect(ion)?Error|TransportError|(Closed|Broken)Resource|EndOfStream|RateLimit|^URLError"
)
# JSON-RPC's codes for a closed connection, a timeout and an internal error.
_OUTAGE_CODES = (-32000, -32001, -32603, 408)


@dataclass(frozen=True)
class ErrorRules:
    """Decides what becomes of an exception from one tool.

    Args:
        tool: The tool's name.
        listed: The exception classes in the user's `recoverable=`.
        statuses: The HTTP statuses in it.
        told_to_model: The framework's exceptions that are meant for the model.
        control_flow: The framework's exceptions that pause or redirect a run.
    """

    tool: str
    listed: Errors
    statuses: tuple[int, ...]
    told_to_model: Errors
    control_flow: Errors

    @property
    def recoverable(self) -> Errors:
        return (*self.listed, *self.told_to_model, RecoverableError)

    @property
    def excused(self) -> Errors:
        """The exceptions that do not fail the block, even after an outage."""
        return (*self.listed, *self.control_flow)

    def is_recoverable(self, error: BaseException) -> bool:
        return isinstance(error, self.recoverable) and not isinstance(error, (FatalError, *self.control_flow))

    def translate(self, error: Exception, secrets: Collection[str]) -> Exception:
        """Return the exception that the tool's caller gets. `secrets` are the tool's secret arguments."""
        if isinstance(error, self.control_flow):
            return error
        # The error's own text goes to the model and the evidence file, and that of its causes to a log.
        for each in (error, *_causes_of(error)):
            _scrub_fields(each, secrets)
        if isinstance(error, FatalError):
            return error
        failure: Exception
        if self.is_recoverable(error):
            if (outage := self._outage_behind(error)) is None:
                return _with_scrubbed_text(error, secrets)
            failure = ServiceUnavailableError(
                f"The pinned tool {self.tool!r} got no answer ({type(outage).__name__}). "
                "This is an outage, not an empty result. Run it again later, or list that "
                "exception in recoverable= to tell the model and go on."
            )
        elif _status_of(error) in self.statuses:
            failure = RecoverableError(scrub(str(error), secrets))
        else:
            # Agents show a message to the model, and the tool's own may tell of the future.
            failure = FatalError(
                f"The pinned tool {self.tool!r} failed with {type(error).__name__}: see this error's "
                "cause. If the model can work around that exception, list it in recoverable=."
            )
        failure.__cause__ = error
        return failure

    def _outage_behind(self, error: Exception) -> BaseException | None:
        """Return the timeout, lost connection or refusal that a tool turned into a message for the model."""
        causes = _causes_of(error)
        if isinstance(error, RecoverableError) or any(
            isinstance(each, self.excused) for each in (error, *causes)
        ):
            return None
        return next(filter(self._is_outage, causes), None)

    def _is_outage(self, error: BaseException) -> bool:
        if (status := _status_of(error)) is not None:
            return not is_answer(status) and status not in self.statuses
        if type(error).__name__.lower() == "mcperror":
            return getattr(getattr(error, "error", error), "code", None) in _OUTAGE_CODES
        return any(_OUTAGE_CLASS.search(kind.__name__) for kind in type(error).__mro__)


def _status_of(error: BaseException) -> int | None:
    status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
    return status if isinstance(status, int) else None


def _causes_of(error: BaseException) -> list[BaseException]:
    causes: list[BaseException] = []
    while (cause := error.__cause__ or error.__context__) is not None and cause not in causes:
        causes.append(error := cause)
    return causes


def _scrub_fields(error: BaseException, secrets: Collection[str]) -> None:
    """Hide the secrets in an exception's arguments and attributes, such as a command and its output."""

    def scrubbed(value: Any) -> Any:
        if isinstance(value, str):
            return scrub(value, secrets)
        if isinstance(value, bytes):
            return scrub(value.decode("latin-1"), secrets).encode("latin-1")
        is_container = isinstance(value, Mapping) or type(value) in (list, tuple)
        if is_container and (text := scrub(repr(value), secrets)) != repr(value):
            return text  # as a whole, since a flag and its secret are separate items
        return value

    error.args = tuple(map(scrubbed, error.args))
    vars(error).update({name: scrubbed(value) for name, value in vars(error).items()})


def _with_scrubbed_text(error: Exception, secrets: Collection[str]) -> Exception:
    """Return the error, or a copy if it still spells out a secret, as aiohttp's do from a URL object."""
    text, shown = scrub(str(error), secrets), scrub(repr(error), secrets)
    if (text, shown) == (str(error), repr(error)):
        return error
    kind: Any = type(
        type(error).__name__, (type(error),), {"__str__": lambda _: text, "__repr__": lambda _: shown}
    )
    copy: Exception = kind.__new__(kind)
    copy.args = error.args
    vars(copy).update(vars(error))
    return copy.with_traceback(error.__traceback__)
