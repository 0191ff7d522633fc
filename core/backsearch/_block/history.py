"""Remembering at which cutoff each answer and reply was made, so that no model reads it at an earlier one.

The memory belongs to the process, since a conversation or a node cache outlives the block that filled it. A
text is known by a few of its pieces, because programs quote, trim and reformat what they pass on.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, date, datetime
from functools import lru_cache
from itertools import chain, compress, count
from struct import Struct

from pydantic_core import from_json

from backsearch._block.block import current_block
from backsearch._cutoff import Cutoff, real_now
from backsearch._dates import MONTH_NAMES
from backsearch._errors import CutoffError

# Two generations are kept. When the newer is full, the older is forgotten.
_TEXTS_PER_GENERATION = 4_000
_CHARACTERS_PER_GENERATION = 8_000_000
_IDS_PER_GENERATION = 50_000
_LONGEST_TEXT = 20_000
_ROWS_AT_EACH_END = 50
_MOST_FIELDS = 2_000

# A shorter text, such as "Probability: 70%", could be written again at any date.
_SHORTEST_PIECE, _LONGEST_PIECE = 60, 200
_SENTENCE_BREAK = re.compile(r"(?<=[.!?:])\s+|\s*\n\s*")
# A prompt is sampled at every `_STRIDE` bytes. One sample then falls inside the head of any piece.
_STRIDE = 40
_SAMPLE = _SHORTEST_PIECE - _STRIDE + 1
# `struct` cuts out the samples several times as fast as a loop would.
_SAMPLER = Struct(f"{_SAMPLE}s{_STRIDE - _SAMPLE}x" * 64)

# The title tells a fetched page from a model's arguments to `backfetch`, which may ask for any date.
_OUR_ANSWER = re.compile(r'"as_of\\?":\\?"([^"\\]+)\\?",\\?"(?:hits|url\\?":\\?"[^"]*",\\?"title)')

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Generation:
    def __init__(self) -> None:
        self.ids: dict[str, datetime] = {}
        self.texts: dict[str, datetime] = {}
        self.characters = 0
        self.latest = datetime.min.replace(tzinfo=UTC)
        # A run that only moves forward in time never needs the index, so it is built on demand.
        self.unindexed: list[tuple[Iterable[str], datetime]] = []
        self._samples: set[int] = set()
        self._pieces_by_head: dict[bytes, dict[str, datetime]] = {}

    @property
    def is_full(self) -> bool:
        return (
            len(self.texts) >= _TEXTS_PER_GENERATION
            or self.characters >= _CHARACTERS_PER_GENERATION
            or len(self.ids) >= _IDS_PER_GENERATION
        )

    def later_pieces_in(self, prompt: str, cutoff: datetime) -> Iterator[str]:
        """The pieces in a prompt that were made after the cutoff. The time is linear in its length."""
        if self.latest <= cutoff:
            return
        self._index()
        content = _encoded(prompt)
        padded = content + bytes(-len(content) % _SAMPLER.size)
        samples = chain.from_iterable(_SAMPLER.iter_unpack(padded))
        for at in compress(count(0, _STRIDE), map(self._samples.__contains__, map(hash, samples))):
            for start in range(max(0, at - _STRIDE + 1), at + 1):
                for piece, made in self._pieces_by_head.get(
                    content[start : start + _SHORTEST_PIECE], {}
                ).items():
                    if made > cutoff and content.startswith(_encoded(piece), start):
                        yield piece

    def _index(self) -> None:
        while self.unindexed:
            pieces, made = self.unindexed.pop()
            for piece in pieces:
                head = _encoded(piece)[:_SHORTEST_PIECE]
                self._samples.update([hash(head[at : at + _SAMPLE]) for at in range(_STRIDE)])
                known = self._pieces_by_head.setdefault(head, {})
                known[piece] = min(made, known.get(piece, made))

    def settle(self, piece: str, made: datetime) -> None:
        self._pieces_by_head[_encoded(piece)[:_SHORTEST_PIECE]][piece] = made


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


_generations = [_Generation()]


def note_answer(answer: object, *, request: object = "", checked: bool = False) -> None:
    """Remember what a tool said at the enclosing block's cutoff.

    Args:
        answer: Text, or a value that a framework will turn into text.
        request: What it was asked. An echo of that proves nothing.
        checked: Whether its dates are the cutoff's world's own, as those of filtered rows or a question are.
            If it names the real date, the run's prompts may then do so too.
    """
    note_served([answer])
    _note(answer, request, checked)


def note_reply(reply: str, prompt: str) -> None:
    """Remember what a model said. It does not count as served, since anything may have been in the prompt."""
    _note(reply, prompt, checked=True)


def note_served(answers: Sequence[object]) -> None:
    """Tell the wrappers that are running of what a pinned or trusted call gave them."""
    for collected in _collectors.get():
        collected.extend(answers)


def _note(answer: object, request: object, checked: bool) -> None:
    if (block := current_block()) is None:
        return
    texts = {}
    for text in _as_texts(answer):
        if checked:
            _note_real_date(text)
        text = _clipped(text)
        texts[text] = _pieces(text)
    # A program often passes on one field, such as a headline or a rationale, in a layout of its own.
    if fields := _long_fields(answer):
        texts["\n".join(fields)] = set(fields)
    asked = str(request)
    for text, pieces in texts.items():
        _remember(text, [piece for piece in pieces if piece not in asked], block.settings.cutoff.instant)


def note_documents(documents: Sequence[tuple[str, str, datetime, str]]) -> None:
    """Remember served documents, each as made when it was captured."""
    note_served(documents)
    _note_real_date("\n".join([f"{title} {text}" for _, title, _, text in documents]))
    for _, _, captured, text in documents:
        # Not by its sentences: a question may well quote one that a page keeps through its revisions.
        _remember(_clipped(text), _ends(text), captured)


def note_ids(ids: Iterable[str], *, accumulates: bool = False) -> None:
    """Remember the ids of a reply and its tool calls. One that `accumulates` names a growing conversation."""
    if (block := current_block()) is None:
        return
    made = block.settings.cutoff.instant
    with _lock:
        for each in ids:
            dates = [known for generation in _generations if (known := generation.ids.get(each))]
            _newest().ids[each] = (max if accumulates else min)([made, *dates[-1:]])


def cutoffs_named_in(text: str) -> list[Cutoff]:
    """The cutoffs of the answers of our own tools that a text holds. Each answer opens with its cutoff."""
    cutoffs = []
    for stamp in set(_OUR_ANSWER.findall(text) if '"as_of' in text else ()):
        with suppress(CutoffError):
            cutoffs.append(Cutoff.parse(stamp))
    return cutoffs


def holds_later_history(prompt: str, ids: Iterable[str], cutoff: datetime) -> bool:
    """Whether a request has an answer or a reply that was only ever made after the cutoff."""
    if any(each.instant > cutoff for each in cutoffs_named_in(prompt)):
        return True
    with _lock:
        for each in ids:
            dates = [known for generation in _generations if (known := generation.ids.get(each))]
            if dates and dates[-1] > cutoff:
                return True
        for generation in _generations:
            for piece in generation.later_pieces_in(prompt, cutoff):
                if (made := _first_made(piece)) is None or made > cutoff:
                    return True
                generation.settle(piece, made)
    return False


def _first_made(piece: str) -> datetime | None:
    """Models and tools repeat themselves, so a piece may also stand somewhere in an earlier text."""
    texts = (pair for generation in _generations for pair in generation.texts.items())
    return min((made for text, made in texts if piece in text), default=None)


def _remember(text: str, pieces: list[str], made: datetime) -> None:
    if len(text) < _SHORTEST_PIECE:
        return
    with _lock:
        generation = _newest()
        if (known := generation.texts.get(text)) is None or made < known:
            generation.texts[text] = made
            generation.characters += len(text)
            generation.latest = max(generation.latest, made)
            generation.unindexed.append((pieces, made))


def _newest() -> _Generation:
    if _generations[-1].is_full:
        _generations[:] = [_generations[-1], _Generation()]
    return _generations[-1]


def _as_texts(answer: object) -> set[str]:
    """The ways in which the frameworks would write an answer. Of a long table, only the ends are read."""
    if isinstance(answer, str):
        return {answer}
    if isinstance(answer, list | tuple) and len(answer) > 2 * _ROWS_AT_EACH_END:
        answer = [*answer[:_ROWS_AT_EACH_END], *answer[-_ROWS_AT_EACH_END:]]
    texts = {str(answer)}
    with suppress(RecursionError, TypeError, ValueError):
        texts.add(json.dumps(answer, ensure_ascii=False))
    return texts


def _long_fields(answer: object) -> list[str]:
    """The longer strings in rows or in JSON. Of a very large answer, none: a part would give false alarms."""
    if isinstance(answer, str):
        try:
            answer = from_json(answer) if answer.startswith(("{", "[")) else None
        except ValueError:
            return []
    fields, values = [], [answer]
    for value in values:
        if isinstance(value, str) and len(value) >= _SHORTEST_PIECE:
            fields += _ends(value)
        elif isinstance(value, dict | list | tuple):
            if len(values) + len(value) > _MOST_FIELDS:
                return []
            values.extend(value.values() if isinstance(value, dict) else value)
    return fields


def _clipped(text: str) -> str:
    return (
        text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT // 2]}\n{text[-_LONGEST_TEXT // 2 :]}"
    )


def _ends(text: str) -> list[str]:
    text = text.strip()
    return [text[:_LONGEST_PIECE], text[-_LONGEST_PIECE:]] if len(text) >= _SHORTEST_PIECE else []


def _pieces(text: str) -> set[str]:
    """A text's two ends, and its first and last whole sentences that are long enough."""
    sentences = [each for each in _SENTENCE_BREAK.split(text.strip()) if len(each) >= _SHORTEST_PIECE]
    return {*_ends(text), *(each[:_LONGEST_PIECE] for each in (*sentences[:1], *sentences[-2:]))}


_collectors: ContextVar[tuple[list[object], ...]] = ContextVar("backsearch_collectors", default=())


@contextmanager
def collecting_answers() -> Iterator[list[object]]:
    """Yields a list of the answers and documents that are served inside."""
    collected: list[object] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)


def holds_real_date(text: str) -> bool:
    """Whether a text has today's date, though nothing that was served in this run had."""
    block = current_block()
    return block is not None and not block.root.real_date_was_served and _names_today(text)


def _note_real_date(text: str) -> None:
    if _names_today(text) and (block := current_block()) is not None:
        block.root.real_date_was_served = True


def _names_today(text: str) -> bool:
    now = real_now()
    return any(
        str(day.year) in text and _spellings_of(day).search(text)
        for day in {now.date(), now.astimezone().date()}
    )


@lru_cache(maxsize=4)
def _spellings_of(day: date) -> re.Pattern[str]:
    """It starts with the year and looks back from there, since a search for a fixed start is much faster."""
    name = MONTH_NAMES[day.month - 1]
    names = {name, name[:3], f"{name[:3]}.", name[:4]}
    suffix = "th" if 11 <= day.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    days, months = {f"{day.day}", f"{day.day:02}"}, {f"{day.month}", f"{day.month:02}"}
    before = {
        spelling
        for each in (*days, f"{day.day}{suffix}")
        for month in names
        for spelling in (f"{month} {each}", f"{each} {month}", f"{each} of {month}")
    }
    behind = [rf"\b{re.escape(each)}{gap}" for each in before for gap in (" ", ", ")]
    behind += [rf"\b{each}-{name[:3]}-" for each in days]
    # C and `time.ctime` write the clock before the year.
    behind += [rf"{name[:3]} {day.day:2} \d\d:\d\d:\d\d ", rf"{name[:3]} {day.day:02} \d\d:\d\d:\d\d "]
    behind += [each for d in days for m in months for each in (rf"\b{m}/{d}/", rf"\b{d}[-/.]{m}[-/.]")]
    ahead = rf"[-/.年]0?{day.month}[-/.月]0?{day.day}(?!\d)"
    looks = "|".join(f"(?<=(?i:{each}){day.year})" for each in sorted(set(behind)))
    return re.compile(rf"{day.year}(?:{ahead}|(?![-\d])(?:{looks}))")
