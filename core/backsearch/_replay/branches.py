"""The tasks, threads and pool jobs of a block, each with an id that is the same in a replay.

Identical calls that are made at once arrive in any order, so they are told apart by their branch.
"""

import asyncio
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from hashlib import sha256
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from backsearch._block.binding import recording_block
from backsearch._block.block import Block, current_block

if TYPE_CHECKING:
    from backsearch._replay.order import Call

Work = Callable[..., Any]


class Branch:
    """A task, thread or pool job. The root stands for the code that opened the block."""

    def __init__(self, parent: "Branch | None" = None, name: str = "") -> None:
        self.parent = parent
        self.root: Branch = parent.root if parent else self
        self.id = "" if parent is None else parent._next_id(name)  # noqa: SLF001
        self.has_ended = False
        self.open_call: Call | None = parent.open_call if parent else None
        """The call that is waiting for its answer here, or was when this branch was started."""
        self.last_call: Call | None = None
        """The latest answered call of this branch, or of one that it started and that has ended."""
        self._started: dict[str, Iterator[int]] = {}

    def _next_id(self, name: str) -> str:
        # Each function has its own count, since an HTTP library starts tasks that a replay does not.
        number = next(self._started.setdefault(name, itertools.count()))
        return sha256(f"{self.id} {name} {number}".encode()).hexdigest()[:12]

    def lineage(self) -> Iterator["Branch"]:
        """Yield this branch, the one that started it, and so on."""
        branch: Branch | None = self
        while branch is not None:
            yield branch
            branch = branch.parent

    def end(self) -> None:
        self.has_ended = True
        if (call := self.last_call) is not None:
            call.move_to(next(each for each in self.lineage() if not each.has_ended))


_roots: WeakKeyDictionary[Block, Branch] = WeakKeyDictionary()
# A context variable would not do, since frameworks run a job in a copy of its caller's context.
_of_task: WeakKeyDictionary[asyncio.Task[Any], Branch] = WeakKeyDictionary()
_of_thread = threading.local()


def current_branch() -> Branch:
    """Return the branch that is running."""
    if (block := current_block()) is None:
        return Branch()
    recording = recording_block(block)
    root = _roots.get(recording) or _roots.setdefault(recording, Branch())
    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    branch = (task and _of_task.get(task)) or getattr(_of_thread, "branch", None)
    return branch if branch is not None and branch.root is root else root


def in_new_branch(work: Work) -> Work:
    """Wrap the work of a thread that is being started."""
    branch = _new_branch(work)
    return work if branch is None else _running_in(branch, work, then=branch.end)


def submit_in_new_branch(submit: Callable[[Work], Future[Any]], work: Work) -> Future[Any]:
    """Submit a pool's job. Its branch ends only when those who wait for its future have been told."""
    if (branch := _new_branch(work)) is None:
        return submit(work)
    future = submit(_running_in(branch, work))
    future.add_done_callback(lambda _: branch.end())
    return future


def _running_in(branch: Branch, work: Work, then: Callable[[], None] = lambda: None) -> Work:
    def run(*args: Any, **kwargs: Any) -> Any:
        before, _of_thread.branch = getattr(_of_thread, "branch", None), branch
        try:
            return work(*args, **kwargs)
        finally:
            _of_thread.branch = before
            then()

    return run


def create_task_in_new_branch(create_task: Callable[..., Any], loop: Any, coro: Any, **options: Any) -> Any:
    """The hook for an event loop's `create_task`."""
    task = create_task(loop, coro, **options)
    if (branch := _new_branch(coro)) is not None:
        _of_task[task] = branch
        task.add_done_callback(lambda _: branch.end())
    return task


def _new_branch(work: object) -> Branch | None:
    block = current_block()
    return Branch(current_branch(), _name_of(work)) if block and block.settings.cache else None


def _name_of(work: object) -> str:
    if isinstance(work, functools.partial):  # such as partial(context.run, function)
        return " ".join(map(_name_of, [work.func, *filter(callable, work.args[:1])]))
    return str(getattr(work, "__qualname__", ""))
