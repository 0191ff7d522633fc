"""One call's entry in the evidence file: finding its answer, storing it, and explaining a miss."""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from backsearch._block.binding import recording_block
from backsearch._block.block import Block, current_block
from backsearch._block.failing import fail_block, guard
from backsearch._errors import CacheMissError, ConfigurationError, FatalError
from backsearch._evidence import AS_SERVED, PROVISIONAL, SETTLED, Answer, EvidenceFile, StoredRequest
from backsearch._legacy.files import find_answer_of_0_2, find_answer_of_0_3
from backsearch._replay.keys import with_all_results_sorted
from backsearch._replay.log import AmbiguousCall, Player, Recorder, Scope, logged_calls
from backsearch._replay.order import Call, CallId, lock
from backsearch._replay.requests import Request, digest
from backsearch._support.secrets import hide_secrets, remove_credentials_from_json

Repeats = Literal["same", "draws", "unknown"]
"""How the answers to identical calls are related.

- `"same"`: they share one answer, which later online runs reuse.
- `"draws"`: each call is a new random draw from a model, and gets its own answer.
- `"unknown"`: something outside the key may decide the answer, so it is never reused online.
"""

_DIFFERENCES_SHOWN = 5


@dataclass
class BlockReplay:
    """The evidence files that a block has opened, and its recorder or player for each."""

    files: dict[tuple[object, bool], EvidenceFile] = field(default_factory=dict)
    logs: dict[EvidenceFile, Recorder | Player] = field(default_factory=dict)


def replay_of(block: Block) -> BlockReplay:
    with lock:
        block.replay = block.replay or BlockReplay()
        return block.replay


def _log_of(block: Block | None, file: EvidenceFile, offline: bool) -> Recorder | Player:
    """Return the block's recorder or player for a file. Outside a block, each call has its own."""
    with lock:
        logs = replay_of(block).logs if block else {}
        if file not in logs:
            logs[file] = log = Player(file) if offline else Recorder(file)
            if block and isinstance(log, Recorder):
                log.has_ended = block.has_ended
                if not block.has_ended:
                    block.on_end.append(lambda: log.end(has_succeeded=block.has_succeeded))
        return logs[file]


class ReplayEntry:
    """One call's entry in the evidence file. Its answer is a dict of JSON values."""

    def __init__(
        self,
        file: EvidenceFile,
        offline: bool,
        request: Request,
        repeats: Repeats = "same",
        *,
        key_in_0_2: Callable[[], bytes | None] = lambda: None,
        may_be_missing: bool = False,
    ) -> None:
        self.is_offline = offline
        self._must_be_found = offline and not may_be_missing
        self._file, self._repeats, self._key_in_0_2 = file, repeats, key_in_0_2
        block = current_block()
        self._block = run = block and recording_block(block)
        self._scope = Scope(run.name, block.settings.samples, run.job) if block and run else Scope()
        self._as_given = self._request = request
        if request.kind == "model":
            self._request = request.normalized()
        elif repeats == "unknown":
            # The dollar sign keeps this apart from the names of the request's own parts.
            self._request = request.with_parts(**{"$sample": self._scope.samples})
        self._log = _log_of(run, file, offline)
        self._call = Call()
        self._call_id: CallId = ("", self._call.started)
        self._draw = 0
        """Online, which of a model's stored replies to identical requests this call gets."""
        self._repeat = 0
        """Offline, how many identical calls came before this one."""
        self.has_lost_race = False
        """Whether another block stored its answer to the same call first, and nothing tells the two apart."""
        if isinstance(self._log, Player):
            self._repeat = self._log.count_call(self._request.key, self._scope)

    @property
    def name(self) -> str:
        """The name of the model, tool or source."""
        return self._request.name

    @property
    def prompt(self) -> str:
        """All the text that a model is sent in this call."""
        return self._as_given.prompt

    def get(self) -> dict[str, Any] | None:
        """Return the stored answer, or `None`. Offline, a miss raises `CacheMissError` and fails the block.

        Offline, calls that are made at once return in their recorded order, so this may wait.
        """
        if (answer := self.look_up()) is not None:
            self.wait_for_turn()
        return answer

    async def aget(self) -> dict[str, Any] | None:
        """The async form of `get`."""
        answer = self.look_up() if self.is_offline else await asyncio.to_thread(self.look_up)
        if answer is not None:
            await self.await_turn()
        return answer

    def look_up(self) -> dict[str, Any] | None:
        """Like `get`, but leave `wait_for_turn` to the caller."""
        if (answer := self.find()) is None and self._must_be_found:
            with guard():
                raise self.miss()
        return answer

    def find(self, *, legacy: bool = True) -> dict[str, Any] | None:
        """Like `look_up`, but a miss is `None` offline too. `legacy` includes older releases' answers."""
        with guard():
            if isinstance(log := self._log, Recorder):
                answer = self._reusable_answer(log)
            else:
                # Release 0.3.0 told apart some calls that share a key today, so its own answers go first.
                answer = (
                    self._logged_answer(log)
                    or (self._answer_of_0_3(log) if legacy else None)
                    or self._shared_answer()
                    or (self._answer_of_0_2() if legacy else None)
                )
        return None if answer is None else dict(json.loads(answer.content))

    def wait_for_turn(self) -> None:
        """Wait until the calls that were answered before this one in the recording have been answered."""
        if isinstance(self._log, Player):
            self._log.order.wait_for_turn(self._call, self._call_id)

    async def await_turn(self) -> None:
        """The async form of `wait_for_turn`. Online, it spaces answers out so that their order is clear."""
        if isinstance(self._log, Player):
            await self._log.order.await_turn(self._call, self._call_id)
        elif self._block is not None:
            await self._log.order.leave_gap(self._call)

    def put(self, answer: Mapping[str, object], *, provisional: bool = False) -> dict[str, Any]:
        """Store an answer, and return the one that a replay of this call will get.

        Use the returned answer, so that the run sees what its replay will see. Credentials are removed from
        it. If identical calls share an answer, it is the answer of the call that finished first.

        Args:
            answer: JSON values.
            provisional: Whether the answer may change. It is then kept for offline replay alone.
        """
        return self.store(answer, PROVISIONAL if provisional or self._repeats == "unknown" else SETTLED)

    async def aput(self, answer: Mapping[str, object], *, provisional: bool = False) -> dict[str, Any]:
        """The async form of `put`."""
        kept = await asyncio.to_thread(self.put, answer, provisional=provisional)
        if not self.is_offline:
            await self.await_turn()
        return kept

    def store(self, answer: Mapping[str, object], status: int, *, failed: bool = False) -> dict[str, Any]:
        """Like `put`, with any status. An attempt that `failed` is dropped if its retry succeeds."""
        if isinstance(recorder := self._log, Player):  # release 0.2.0 did not record this call, so it ran
            return dict(answer)
        # An answer that has been paid for is stored even if the block has failed in the meantime.
        try:
            mine = Answer(status, self._encode(answer))
            key, kept = self._shared_key(self._request, self._draw), None
            if status == SETTLED:
                # The call is logged in the same transaction, unless another has taken the key first.
                self._file.stage(self._stored(key), mine)
                self._log_call(recorder, key)
                self._file.save()
                kept = self._file.get(key)
            if kept is None or (kept != mine and self._repeats == "draws"):
                # No other run may reuse this answer, so it is stored under a hash of its own content.
                key = digest([self._request.key.hex(), status, mine.content.decode()])
                # Log first, since dropping a failed attempt deletes any answer that no call points to.
                self._log_call(recorder, key, failed=failed)
                self._file.stage(self._stored(key), mine)
                if status != AS_SERVED:  # the HTTP replies behind it are on disk already
                    self._file.save()
            self.has_lost_race = kept not in (None, mine) and self._scope.name is None
            self._end_call(recorder)
        except FatalError as error:
            fail_block(error)
            raise
        return dict(json.loads((kept if kept and self._repeats == "same" else mine).content))

    def miss(self) -> CacheMissError:
        """Return the error for a call that the file does not hold."""
        player = self._log
        assert isinstance(player, Player)
        request, nearest = self._request, player.nearest(self._request, self._scope)
        advice = "Undo the change, or run it online with this file."
        if nearest is None:
            reason = "It logs no call of this kind to compare it with."
        elif labels := nearest.labels:
            more = " and more" if len(labels) > _DIFFERENCES_SHOWN else ""
            reason = f"The nearest one differs in {', '.join(labels[:_DIFFERENCES_SHOWN])}{more}."
        elif player.recorded(request.key, self._scope) or self._repeat:
            reason = f"The same request was recorded, but fewer than {self._repeat + 1} times."
            reason += " An attempt that failed and was retried does not count." * (self._repeats == "draws")
        elif not logged_calls(self._file, request.key, None):
            reason = "The nearest one differs in a value that is not stored, as it looks like a credential."
        else:
            reason = "The same request was recorded, but for another question or process job."
        if player.order.has_given_up:
            reason += " An earlier call was late or missing, so answers have not kept their recorded order."
        error = self._error(
            f"has no such call to {request.callee}", f"{reason}{self._file.note_on_releases()} {advice}"
        )
        if nearest is not None and nearest.detail:
            error.add_note(nearest.detail)  # a traceback shows notes, but an agent is given only the message
        return error

    def _error(self, problem: str, explanation: str) -> CacheMissError:
        request = self._request
        when = "outside an as_of block" if request.cutoff is None else f"at {request.cutoff}"
        shown = request.description if request.kind == "model" else hide_secrets(request.parts)
        return CacheMissError(
            f"The run is offline, and its evidence file {problem} {when}. {explanation}",
            request=json.dumps(shown),
        )

    # Online

    def _reusable_answer(self, recorder: Recorder) -> Answer | None:
        """Return an earlier run's settled answer to this call, and log it as this run's too."""
        if self._repeats == "unknown":
            return None
        own = None
        if self._repeats == "draws":
            self._draw, own = recorder.take_draw(self._request.key, self._scope, self._call)
        # Release 0.3.0 keyed a request as it was given.
        shared = (self._shared_key(each, self._draw) for each in (self._request, self._as_given))
        for key in dict.fromkeys(filter(None, [own, *shared])):
            if (answer := self._file.get(key)) is not None and answer.status == SETTLED:
                if self._block is not None:
                    self._log_call(recorder, key)
                    self._end_call(recorder)
                return answer
        return None

    def _log_call(self, recorder: Recorder, answer: bytes, *, failed: bool = False) -> None:
        recorder.add(self._call, self._request, self._scope, self._draw, answer, failed=failed)

    def _end_call(self, recorder: Recorder) -> None:
        if self._block is None:
            recorder.end(has_succeeded=True)
        elif recorder.has_ended:
            self._file.save()
        recorder.order.mark_answered(self._call)

    def _stored(self, key: bytes) -> StoredRequest:
        request = self._request
        return StoredRequest(key, request.name, request.kind, request.cutoff.date if request.cutoff else None)

    def _encode(self, answer: Mapping[str, object]) -> bytes:
        """Return an answer as JSON without credentials. Every model's, tool's and source's passes here."""
        try:
            text = json.dumps(answer, separators=(",", ":"))
        except (TypeError, ValueError) as error:
            raise ConfigurationError(
                f"The answer of {self._request.callee} cannot be stored as JSON: {error}."
            ) from error
        # A model's reply is not changed on a guess, since the run has already seen it as it was.
        return remove_credentials_from_json(text, only_certain=self._request.kind == "model").encode()

    def _shared_key(self, request: Request, draw: int) -> bytes:
        """Return the key under which every run finds this call's settled answer."""
        return (
            digest([request.key.hex(), draw, *self._scope.job]) if self._repeats == "draws" else request.key
        )

    # Offline

    def _logged_answer(self, player: Player) -> Answer | None:
        """Return the answer that this call got when its own cell, sample and process job were recorded."""
        try:
            taken = player.take(
                self._request.key, self._scope, self._call, is_strict=self._repeats == "unknown"
            )
        except AmbiguousCall as doubt:
            problem = f"cannot tell which answer belongs to this call to {self._request.callee}"
            raise self._error(problem, str(doubt)) from None
        if taken is None:
            return None
        answer_key, self._call_id = taken
        return self._file.get(answer_key)

    def _shared_answer(self) -> Answer | None:
        """Return an answer that another run got to the same call, if it is right for this one too."""
        if self._repeats != "unknown" and (
            settled := self._file.get(self._shared_key(self._request, self._repeat))
        ):
            return settled
        # Another cell's or job's answer serves if any would do, or if there is no other that could be meant.
        answers = [
            call.answer for calls in logged_calls(self._file, self._request.key, None) for call in calls
        ]
        is_only_one = len(set(answers)) == 1 and not self._repeat and self._scope.name is None
        return self._file.get(answers[0]) if answers and (self._repeats == "same" or is_only_one) else None

    def _answer_of_0_3(self, player: Player) -> Answer | None:
        request = self._as_given
        if request.kind == "model" and "messages" in request.parts:
            request = request.with_parts(messages=with_all_results_sorted(request.parts["messages"]))
        # That release had its own idea of which calls are identical, so they are counted again by its key.
        repeat = player.count_call(b"0.3.0" + request.key, self._scope)
        key = digest([request.key.hex(), repeat]) if self._repeats == "draws" else request.key
        run = [self._scope.name, self._scope.samples if self._block else None]
        return find_answer_of_0_3(self._file, key, run, repeat)

    def _answer_of_0_2(self) -> Answer | None:
        return find_answer_of_0_2(self._file, self._key_in_0_2(), self._as_given.key, self._request.callee)
