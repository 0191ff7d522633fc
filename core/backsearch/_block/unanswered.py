"""The one rule for whether a request was answered: for tools, models, allowed hosts and our own searches.

A request counts as unanswered from when it is sent until it, or the same request made again, gets an answer.
A tool that returns with an unanswered request fails its block, and so does a block that ends with one.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from backsearch._block.block import enclosing_blocks
from backsearch._errors import FatalError, ServiceUnavailableError

if TYPE_CHECKING:
    from backsearch._block.calls import VouchedCall

# These say that the request was wrong. Model providers also use them for a bad key or an empty balance.
_CALLERS_MISTAKES = frozenset([400, 404, 405, 409, 410, 413, 422])
_CAUGHT_FAILURE = (
    "This error was caught, and the block went on without the answer. Make the same call again until it is "
    'answered, catch the error outside the block, or pass on_error="record" and check run.fatal_errors.'
)


def is_answer(status: int, *, from_model: bool = False) -> bool:
    """Return whether an HTTP status answers a request. Any other is an outage, whatever the body says."""
    return 200 <= status < 400 or (status in _CALLERS_MISTAKES and not from_model)


class PendingRequest:
    """A request, search or tool call that needs an answer.

    Args:
        key: A value that is the same for each retry of it, and differs for any other request.
        description: How an error names it, such as `A request to example.com`.
        call: The tool call that is making it. Without one, the enclosing blocks keep track of it.
        advice: What to do if it stays unanswered.
    """

    def __init__(
        self, key: Hashable, description: str, call: "VouchedCall | None", advice: str = "Run it again later."
    ) -> None:
        self._key, self._description, self._call, self._advice = key, description, call, advice
        self._blocks = enclosing_blocks()
        self._trackers = [call.unanswered] if call else [block.unanswered for block in self._blocks]
        self._outcome: str | FatalError = "was left behind with no answer"
        self.stops_models = False
        """Whether model calls are refused until it is answered, as after a search whose error was caught."""

    def wait(self) -> None:
        """Count it as unanswered from now on. An earlier attempt's failure stands until it is answered."""
        for unanswered in self._trackers:
            unanswered.setdefault(self._key, self)

    def withdraw(self) -> None:
        """Stop counting it, as when it was refused or redirected. An earlier attempt's failure stands."""
        for unanswered in self._trackers:
            if unanswered.get(self._key) is self:
                unanswered.pop(self._key, None)

    def fail(self, outcome: str | FatalError) -> None:
        """Note how it ended: with one of our errors, or with words such as `ended in HTTP 503`."""
        self._outcome = outcome
        for unanswered in self._trackers:
            unanswered[self._key] = self

    def cancel(self) -> None:
        """Note that its caller stopped waiting. If it was being retried, the earlier failure says more."""
        self.fail(self._outcome if isinstance(self._outcome, FatalError) else "was cancelled or timed out")

    def answer(self) -> None:
        """Note that it got an answer, which also settles every earlier attempt."""
        call = self._call
        while call is not None:
            call.unanswered.pop(self._key, None)
            call = call.outer
        for block in self._blocks:
            block.unanswered.pop(self._key, None)

    def error(self) -> FatalError:
        """Return the error to raise if it stays unanswered."""
        if isinstance(self._outcome, str):
            tool = "" if self._call is None else f", made by {self._call.name!r},"
            self._outcome = ServiceUnavailableError(
                f"{self._description}{tool} {self._outcome}. This is an outage, not an empty result. "
                f"{self._advice}"
            )
        elif self.stops_models and _CAUGHT_FAILURE not in getattr(self._outcome, "__notes__", ()):
            self._outcome.add_note(_CAUGHT_FAILURE)
        return self._outcome


def raise_if_unanswered() -> None:
    """Refuse to ask a model after a failed search, which the program may be passing off as no news."""
    for block in enclosing_blocks():
        if block.settings.on_error == "record":
            return
        for request in list(block.unanswered.values()):
            if request.stops_models:
                raise request.error()
