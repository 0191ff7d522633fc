"""Recording the order in which a block's calls were answered, and keeping to that order in a replay.

A program may join parallel work in the order that it finished, as `as_completed` does. The time when a reply
arrived only roughly gives that order, since the program handles the reply afterwards. So a call's position
is updated at each *step* that follows its answer: its branch (see `branches.py`) ends, the parent of that
branch ends, or the branch makes its next call. A replay lets a call take the same number of steps before it
answers the next one.
"""

import asyncio
import bisect
import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple

from backsearch._replay.branches import Branch, current_branch

# A step that comes later than this is ignored, since the program has probably been doing other work.
_STEP_SECONDS = 1.0
# How long a replay waits for the next call before it gives up the order.
_PATIENCE_SECONDS = 2.0
# If two jobs end at the same moment, the code that joins them may see them in either order. So answers are
# spaced out: by a short pause for threads, and by some rounds of the event loop for tasks.
_GAP_SECONDS = 0.002
_GAP_ROUNDS = 10
_LONGEST_GAP_SECONDS = 0.2

CallId = tuple[str, int]
"""A request's key, and how many identical calls were started before this one."""

lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

_ticks = itertools.count(1)


class Call:
    """One call, from its start until the program has gone on from its answer."""

    def __init__(self) -> None:
        self.branch = branch = current_branch()
        self.on_step: Callable[[Call], None] = lambda _: None
        self.steps = 0
        self.answered = self.placed = 0
        """Like `started`, these are ticks of one counter. Calls are ordered by `placed`."""
        self.answered_at = 0.0
        with lock:
            if branch.last_call is not None:
                branch.last_call.move_to(None)
            self.started = next(_ticks)
            self._outer, branch.open_call = branch.open_call, self
        self.holder: Branch | None = None
        """The branch whose end or next call is this call's next step."""

    def mark_answered(self) -> None:
        with lock:
            self.answered = self.placed = next(_ticks)
            self.answered_at = time.monotonic()
            self.holder, self.branch.last_call, self.branch.open_call = self.branch, self, self._outer

    def move_to(self, holder: Branch | None) -> None:
        """Take a step. `holder` is the branch that has the next one, or `None` if this is the last."""
        with lock:
            if self.holder is not None:
                self.holder.last_call = None
            self.holder = holder
            if holder is not None:
                holder.last_call = self
            self.on_step(self)

    def has_made_way_for(self, call: "Call") -> bool:
        """Whether this call has taken all its steps, except those that may be waiting for `call`."""
        return self.holder is None or self.holder in call.branch.lineage()

    @property
    def is_nested(self) -> bool:
        """Whether it was made by another call, such as a pinned tool. A replay does not run that one."""
        outer = self._outer
        while outer is not None and outer.answered < self.started:
            outer = outer._outer  # noqa: SLF001
        return outer is not None


async def _let_other_tasks_run() -> None:
    for _ in range(_GAP_ROUNDS):
        await asyncio.sleep(0)


class Turn(NamedTuple):
    """A call's place in a recorded order."""

    key: str
    repeat: int
    branch: str
    steps: int
    started_calls: int
    """How many calls had been started by the time that it was answered."""


class OrderRecorder:
    """Notes the order of a run's calls."""

    def __init__(self) -> None:
        self._latest_start = 0
        self._gaps: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}
        self._previous: tuple[Call, float] | None = None

    async def leave_gap(self, call: Call) -> None:
        """Hold an answer back for a moment, if the program is still handling the one before it."""
        try:
            loop, arrived = asyncio.get_running_loop(), time.monotonic()
        except RuntimeError:  # httpx also runs on trio
            return
        async with self._gaps.setdefault(loop, asyncio.Lock()):
            if self._previous is not None:
                previous, released = self._previous
                deadline = min(arrived, released) + _LONGEST_GAP_SECONDS
                await _let_other_tasks_run()
                while not previous.has_made_way_for(call) and time.monotonic() < deadline:
                    await asyncio.sleep(_GAP_SECONDS)
                await _let_other_tasks_run()
            self._previous = call, time.monotonic()

    def mark_answered(self, call: Call) -> None:
        with lock:
            call.on_step = self._place_again
            call.mark_answered()
            self._latest_start = max(self._latest_start, call.started)

    def _place_again(self, call: Call) -> None:
        # A call that began after this answer may depend on it, and so has to stay behind it.
        if self._latest_start < call.answered and time.monotonic() - call.answered_at < _STEP_SECONDS:
            call.placed = next(_ticks)
            call.steps += 1

    @staticmethod
    def turns(calls: dict[Call, CallId]) -> list[Turn]:
        """Return the order of these calls."""
        ordered = sorted((call for call in calls if not call.is_nested), key=lambda call: call.placed)
        starts = sorted(call.started for call in ordered)
        turns, earliest = [], next(_ticks)
        for call in reversed(ordered):
            # A replay must not wait for a start that needs the answer to a later turn.
            earliest = min(earliest, call.answered)
            turns.append(Turn(*calls[call], call.branch.id, call.steps, bisect.bisect(starts, earliest)))
        return turns[::-1]


class OrderPlayer:
    """Holds each call of a replay back until its turn."""

    def __init__(self) -> None:
        self.has_given_up = False
        self._turns: Sequence[Turn] = ()
        self._ordered: set[CallId] = set()
        self._next = 0
        self._arrived: set[CallId] = set()
        self._waiting: dict[CallId, tuple[Call, Future[None]]] = {}
        self._previous: tuple[Call, Turn] | None = None
        self._last_progress = time.monotonic()

    def follow(self, turns: Sequence[Turn]) -> None:
        """Keep to this order from now on."""
        with lock:
            self._turns, self._next = turns, 0
            self._ordered = {(turn.key, turn.repeat) for turn in turns}
            for call_id in self._waiting.keys() - self._ordered:
                self._release(call_id)

    def wait_for_turn(self, call: Call, call_id: CallId) -> None:
        turn = self._queue(call, call_id)
        is_contended = not turn.done() or bool(self._waiting)
        while not turn.done():
            wait([turn], self._seconds_left())
        if is_contended:
            time.sleep(_GAP_SECONDS)

    async def await_turn(self, call: Call, call_id: CallId) -> None:
        turn = self._queue(call, call_id)
        if turn.done():
            return
        released = asyncio.wrap_future(turn)
        try:
            while not released.done():
                await asyncio.wait([released], timeout=self._seconds_left())
        except asyncio.CancelledError:
            with lock:
                self._waiting.pop(call_id, None)
                self._advance()
            raise
        await _let_other_tasks_run()

    def _queue(self, call: Call, call_id: CallId) -> Future[None]:
        turn: Future[None] = Future()
        with lock:
            has_lost_its_turn = call_id in self._arrived
            self._arrived.add(call_id)
            self._waiting[call_id] = call, turn
            self._last_progress = time.monotonic()
            if self.has_given_up or has_lost_its_turn or call_id not in self._ordered:
                self._release(call_id)
            self._advance(call)
        return turn

    def _advance(self, newcomer: Call | None = None) -> None:
        """Release each call whose turn has come."""
        while self._next < len(self._turns) and self._waiting:
            turn = self._turns[self._next]
            call_id = turn.key, turn.repeat
            if call_id in self._waiting:
                call = self._waiting[call_id][0]
                if len(self._arrived) < turn.started_calls or not self._previous_is_done(call):
                    return
                self._previous = call, turn
                self._release(call_id)
            elif call_id not in self._arrived:
                # A call was left out if its branch is already waiting with a later one.
                if newcomer is None or newcomer.answered or newcomer.branch.id != turn.branch:
                    return
                self._arrived.add(call_id)
            self._next += 1

    def _previous_is_done(self, next_call: Call) -> bool:
        """Whether the call before has taken the steps that it took in the recording."""
        if self._previous is None:
            return True
        call, turn = self._previous
        return call.steps >= turn.steps or call.has_made_way_for(next_call)

    def _count_step(self, call: Call) -> None:
        call.steps += 1
        self._advance()

    def _release(self, call_id: CallId) -> None:
        call, turn = self._waiting.pop(call_id)
        call.on_step = self._count_step
        call.mark_answered()
        self._last_progress = time.monotonic()
        turn.set_result(None)

    def _seconds_left(self) -> float:
        """Return how much longer to wait. Once that time is up, every call is released."""
        with lock:
            left = self._last_progress + _PATIENCE_SECONDS - time.monotonic()
            if left <= 0 and self._waiting:
                self.has_given_up = True
                for call_id in list(self._waiting):
                    self._release(call_id)
            return max(left, 0)
