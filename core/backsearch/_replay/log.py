"""The log of calls in the evidence file: which answer each call of a run got, and in what order.

A *recording* is one pass through an outermost block, or one cell of a backtest. Each of its calls is a row of
`calls`, which points to the request in `texts` and to the answer in `answers`. A call's *scope* is its cell,
sample numbers and process job, and a replay looks for its answer in the same scope.
"""

import itertools
import json
import os
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

from backsearch._evidence import EvidenceFile
from backsearch._replay.order import Call, CallId, OrderPlayer, OrderRecorder, Turn, lock
from backsearch._replay.requests import Difference, Request, digest, load_description, store_description

_PROCESS = secrets.token_hex(8)
_REQUESTS_COMPARED = 20


class Scope(NamedTuple):
    """Where a call was made: the backtest question, the sample numbers and the process pool job."""

    name: str | None = None
    samples: tuple[int, ...] = ()
    job: tuple[int, ...] = ()

    def __str__(self) -> str:
        return json.dumps(self)


class LoggedCall(NamedTuple):
    """A row of the `calls` table."""

    recording: int
    process: str
    number: int
    branch: str
    draw: int
    answer: bytes
    """The key of its answer."""


def logged_calls(file: EvidenceFile, key: bytes, scope: Scope | None) -> list[list[LoggedCall]]:
    """Return the calls with this key in each recording. The last recording to succeed comes first."""
    rows = file.query(
        f"""SELECT recording, process, number, branch, draw, answer
        FROM calls JOIN recordings ON recording = id WHERE key = ? {"AND scope = ?" if scope else ""}
        ORDER BY has_succeeded DESC, recordings.rowid DESC, number""",
        *([key, str(scope)] if scope else [key]),
    )
    by_recording = itertools.groupby(map(LoggedCall._make, rows), lambda call: call.recording)
    return [list(calls) for _, calls in by_recording]


def read_recordings(file: EvidenceFile, day: date | None, question: str | None) -> Iterator[dict[str, Any]]:
    """Yield each recording with its calls as JSON values, the calls in the order that they were started."""
    rows = file.query(
        """SELECT recording, has_succeeded, scope, kind, request, answer
        FROM calls JOIN recordings ON recording = id WHERE ?1 IS NULL OR day = ?1
        ORDER BY recordings.rowid, number""",
        day and str(day),
    )
    for (_, has_succeeded), of_recording in itertools.groupby(rows, lambda row: row[:2]):
        calls, name = [], None
        for *_, scope, kind, request, key in of_recording:
            name, samples, _ = json.loads(scope)
            if question in (None, name) and (answer := file.get(key)) is not None:
                described = load_description(file, request)
                calls.append(
                    {"kind": kind, "sample": samples, **described, "answer": json.loads(answer.content)}
                )
        if calls:
            yield {"question": name, "succeeded": bool(has_succeeded), "calls": calls}


class _StagedCall(NamedTuple):
    key: bytes
    scope: Scope
    answer: bytes


class Recorder:
    """Writes one recording."""

    def __init__(self, file: EvidenceFile) -> None:
        self.file = file
        self._id = secrets.randbits(63)
        self._process = f"{_PROCESS} {os.getpid()}"
        self.order = OrderRecorder()
        self._calls: dict[Call, _StagedCall] = {}
        self._failed: dict[str, list[Call]] = {}
        """For each branch, the attempts at one request that have just failed in it."""
        self._earlier: dict[tuple[bytes, Scope], list[LoggedCall]] = {}
        self._draws: defaultdict[bytes, set[int]] = defaultdict(set)
        self.has_ended = False

    def take_draw(self, key: bytes, scope: Scope, call: Call) -> tuple[int, bytes | None]:
        """Return the number of this call's draw, and the key of that draw's answer in the last run."""
        if (key, scope) not in self._earlier:
            self._earlier.setdefault((key, scope), next(iter(logged_calls(self.file, key, scope)), []))
        with lock:
            taken = self._draws[key]
            free = [each for each in self._earlier[key, scope] if each.draw not in taken]
            same_branch = (each.draw for each in free if each.branch == call.branch.id)
            draw = next(itertools.chain(same_branch, (n for n in itertools.count() if n not in taken)))
            taken.add(draw)
        return draw, next((each.answer for each in free if each.draw == draw), None)

    def add(
        self, call: Call, request: Request, scope: Scope, draw: int, answer: bytes, *, failed: bool
    ) -> None:
        """Stage a call for the file. An answer replaces the failed attempts that it was a retry of."""
        key, text = request.key, store_description(self.file, request.description)
        row = key, str(scope), call.branch.id, draw, request.day, request.kind, request.opening, text, answer
        with lock:
            attempts = [each for each in self._failed.pop(call.branch.id, []) if self._calls[each].key == key]
            if failed:
                self._draws[key].discard(draw)
                self._failed[call.branch.id] = [*attempts, call]
            elif attempts:
                call.started = attempts[0].started
                for attempt in attempts:
                    self._remove(attempt)
            self._calls[call] = _StagedCall(key, scope, answer)
            self.file.stage_statements(
                # Work that outlives its block adds to a recording that has ended.
                (
                    "INSERT INTO recordings VALUES (?, ?, ?, NULL, NULL) "
                    "ON CONFLICT (id) DO UPDATE SET fingerprint = NULL",
                    (self._id, self._process, self.has_ended),
                ),
                (
                    f"INSERT OR REPLACE INTO calls VALUES ({', '.join('?' * 11)})",
                    (self._id, call.started, *row),
                ),
            )

    def _remove(self, call: Call) -> None:
        key, _, answer = self._calls.pop(call)
        unused = "NOT EXISTS (SELECT * FROM calls WHERE key = ?2 AND answer = ?1)"
        self.file.stage_statements(
            ("DELETE FROM calls WHERE recording = ? AND number = ?", (self._id, call.started)),
            (f"DELETE FROM answers WHERE key = ?1 AND {unused}", (answer, key)),
        )

    def end(self, *, has_succeeded: bool) -> None:
        """Save the order of the calls. The recording replaces any other that had exactly the same answers."""
        with lock:
            self.has_ended = True
            calls = sorted(self._calls.items(), key=lambda item: item[0].started)
            if not calls:
                return
            repeats: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
            ids = {
                call: (name := _request_id(each.key, each.scope), next(repeats[name])) for call, each in calls
            }
            turns = json.dumps(self.order.turns(ids), separators=(",", ":"))
            fingerprint = digest(
                [has_succeeded, sorted((ids[call][0], each.answer.hex()) for call, each in calls)]
            )
            same = "SELECT id FROM recordings WHERE fingerprint = ? AND id != ?"
            self.file.stage_statements(
                (f"DELETE FROM calls WHERE recording IN ({same})", (fingerprint, self._id)),
                (
                    "INSERT OR REPLACE INTO recordings VALUES (?, ?, ?, ?, ?)",
                    (self._id, self._process, has_succeeded, fingerprint, turns),
                ),
            )
        self.file.save()


def _request_id(key: bytes, scope: Scope) -> str:
    """Return the short id that stands for a request in a recorded order."""
    return digest([key.hex(), scope]).hex()[:12]


class AmbiguousCall(Exception):
    """The log has several answers to a call, and nothing tells which is meant. The message says why."""


class Player:
    """Finds the answers to the calls of one replay."""

    def __init__(self, file: EvidenceFile) -> None:
        self.file = file
        self.order = OrderPlayer()
        self._counts: defaultdict[tuple[bytes, Scope], Iterator[int]] = defaultdict(itertools.count)
        self._following: int | None = None
        self._recorded: dict[tuple[bytes, Scope], list[list[LoggedCall]]] = {}
        self._used: defaultdict[str, set[int]] = defaultdict(set)

    def count_call(self, key: bytes, scope: Scope) -> int:
        """Count a call, and return how many with the same key came before it."""
        with lock:
            return next(self._counts[key, scope])

    def recorded(self, key: bytes, scope: Scope) -> list[list[LoggedCall]]:
        """Like `logged_calls`, but query the file only once for each request."""
        if (key, scope) not in self._recorded:
            self._recorded[key, scope] = logged_calls(self.file, key, scope)
        return self._recorded[key, scope]

    def take(self, key: bytes, scope: Scope, call: Call, *, is_strict: bool) -> tuple[bytes, CallId] | None:
        """Return the key of a call's answer, and its id in the order. `None` if none is left in its scope.

        With `is_strict`, calls with one key may have meant different things, so any doubt raises.
        """
        if not (recordings := self.recorded(key, scope)):
            return None
        # Several recordings may hold this call. Prefer the one that the earlier calls came from.
        calls = next((each for each in recordings if each[0].recording == self._following), recordings[0])
        if is_strict and scope.name is None:
            _require_agreement(calls, (each for each in recordings if each[0].process == calls[0].process))
        with lock:
            if calls[0].recording != self._following:
                self._follow(calls[0].recording)
            used = self._used[name := _request_id(key, scope)]
            if not (free := [repeat for repeat in range(len(calls)) if repeat not in used]):
                return None
            own = [repeat for repeat in free if calls[repeat].branch == call.branch.id]
            if is_strict and not own and len({calls[repeat].answer for repeat in free}) > 1:
                raise AmbiguousCall(
                    "It got several different answers when it was recorded, in other tasks or threads than "
                    "this one. Make what tells those calls apart an argument, and record again."
                )
            used.add(repeat := (own or free)[0])
        return calls[repeat].answer, (name, repeat)

    def _follow(self, recording: int) -> None:
        self._following = recording
        for (turns,) in self.file.query("SELECT turns FROM recordings WHERE id = ?", recording):
            self.order.follow([Turn(*each) for each in json.loads(turns or "[]")])

    def nearest(self, request: Request, scope: Scope) -> Difference | None:
        """Compare a request with the recorded ones that it may be a change of, and return the closest."""
        file, same_day = self.file, (request.day, request.kind)
        of_day, limit = "FROM calls WHERE day = ? AND kind = ?", f"LIMIT {_REQUESTS_COMPARED}"
        latest = file.query(
            f"SELECT recording {of_day} AND scope = ? ORDER BY rowid DESC LIMIT 1", *same_day, str(scope)
        )
        query = "SELECT key, request FROM calls WHERE recording = ? AND +kind = ? ORDER BY number"
        in_run = file.query(query, self._following or (latest and latest[0][0]) or 0, request.kind)
        # A replay that has got this far has most likely changed one of the calls that it has yet to make.
        unused = [(text,) for key, text in in_run if not self._used.get(_request_id(key, scope))]
        found = unused[:_REQUESTS_COMPARED]
        # Add the requests whose text sorts just after and just before this one's.
        for side in (">= ? ORDER BY opening", "< ? ORDER BY opening DESC"):
            found += file.query(
                f"SELECT request {of_day} AND opening {side} {limit}", *same_day, request.opening
            )
        found = found or file.query(f"SELECT request FROM calls WHERE kind = ? {limit}", request.kind)
        differences = (
            Difference(request.description, load_description(file, text)) for (text,) in dict.fromkeys(found)
        )
        return min(differences, key=lambda each: each.distance, default=None)


def _require_agreement(calls: list[LoggedCall], of_same_process: Iterable[list[LoggedCall]]) -> None:
    """Raise if another block of the same process got different answers to these calls."""

    def answers(calls: list[LoggedCall]) -> list[bytes]:
        return [call.answer for call in sorted(calls, key=lambda call: call.branch)]

    for others in of_same_process:
        if any(mine != theirs for mine, theirs in zip(answers(calls), answers(others), strict=False)):
            raise AmbiguousCall(
                "Two blocks of one process made it and got different answers, so something other than its "
                "arguments decides the answer. Make that an argument, or give each block its own sample=, "
                "and record again."
            )
