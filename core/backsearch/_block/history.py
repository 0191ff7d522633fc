"""Remembering at which cutoff each answer and reply was made, so that no model reads it at an earlier one.

The memory belongs to the process, since a conversation or a node cache outlives the block that filled it. A
text is known by a few of its pieces, because programs quote, trim and reformat what they pass on.
"""

import json
import os
import re
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, compress, count
from struct import Struct

from backsearch._block.block import current_block
from backsearch._block.calls import open_call
from backsearch._block.failing import report_leak
from backsearch._block.real_date import note_real_date
from backsearch._block.served import note_served
from backsearch._cutoff import Cutoff
from backsearch._errors import CutoffError, LeakError, LeakWarning
from backsearch._support.json import parse_json

_LATER_HISTORY = (
    "A request to a model holds an answer or a reply that was made at a later cutoff than {}, so it may tell "
    "of the future. Start a new thread, memory, chat engine, node cache or model cache for each date, or go "
    "through the dates in ascending order."
)

# Replies, tools' answers, pages and system prompts each have these limits, so that none pushes out another.
_TEXTS_PER_GENERATION = 4_000
_CHARACTERS_PER_GENERATION = 8_000_000
_IDS_PER_GENERATION = 50_000
_LONGEST_TEXT = 20_000
_LONGEST_QUESTION = 2_000
_ROWS_AT_EACH_END = 50
_MOST_FIELDS = 2_000

# A shorter text, such as "Probability: 70%", could be written again at any date.
_SHORTEST_PIECE, _LONGEST_PIECE = 60, 200
_SENTENCE_BREAK = re.compile(r"(?<=[.!?:])\s+|\s*\n\s*")
# A prompt is sampled at every `_STRIDE` bytes, so one sample falls in the first 60 bytes of any piece.
_STRIDE = 40
_SAMPLE = _SHORTEST_PIECE - _STRIDE + 1
# `struct` cuts out the samples several times as fast as a loop would.
_SAMPLER = Struct(f"{_SAMPLE}s{_STRIDE - _SAMPLE}x" * 64)

# The title tells a fetched page from a model's arguments to `backfetch`, which may ask for any date.
_OUR_ANSWER = re.compile(r'"as_of\\?":\\?"([^"\\]+)\\?",\\?"(?:hits|url\\?":\\?"[^"]*",\\?"title)')

# A conversation that a program has written into one prompt, as LlamaIndex does to condense a question.
_QUOTED_TURNS = re.compile(r"\n(?i:user|human): (.+)\n+(?i:assistant|ai): (.+)")
_ROW_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ](?!00:00)\d\d:\d\d)?")
_ROW_SAMPLE = 12

Turns = Sequence[tuple[bool, str]]
"""For each turn of a conversation: whether it is the model's, and its text."""

_BEFORE_ANY_CUTOFF = datetime.min.replace(tzinfo=UTC)
_order = count()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@dataclass(slots=True)
class _Text:
    text: str
    made: datetime
    order: int
    """Its place among all the texts that the process has noted."""


class _Generation:
    """A batch of remembered texts of one kind, with an index of their pieces."""

    def __init__(self) -> None:
        self.texts: dict[Hashable, _Text] = {}
        self.questions: dict[int, list[tuple[str, datetime]]] = {}
        """By the hash of a whole reply: what the model had been asked each time that it gave it, and when."""
        self.size = self.characters = 0
        self.latest = _BEFORE_ANY_CUTOFF
        # A run that only moves forward in time never needs the index, so it is built on demand.
        self._unindexed: list[tuple[Iterable[str], datetime]] = []
        self._samples: set[int] = set()
        self._pieces_by_head: dict[bytes, dict[str, datetime]] = {}

    def has(self, key: Hashable, made: datetime) -> bool:
        return (known := self.texts.get(key)) is not None and known.made <= made

    def add(self, key: Hashable, text: str, pieces: Iterable[str], made: datetime) -> None:
        if len(text) >= _SHORTEST_PIECE and not self.has(key, made):
            self.texts[key] = _Text(text, made, next(_order))
            self._unindexed.append((pieces, made))

    def later_pieces_in(self, prompt: str, cutoff: datetime) -> Iterator[str]:
        """Yield the pieces in a prompt that were made after the cutoff, in time linear in its length."""
        if self.latest <= cutoff:
            return
        self._index()
        content = _encoded(prompt)
        padded = content + bytes(-len(content) % _SAMPLER.size)
        samples = chain.from_iterable(_SAMPLER.iter_unpack(padded))
        for at in compress(count(0, _STRIDE), map(self._samples.__contains__, map(hash, samples))):
            for start in range(max(0, at - _STRIDE + 1), at + 1):
                head = content[start : start + _SHORTEST_PIECE]
                for piece, made in self._pieces_by_head.get(head, {}).items():
                    if made > cutoff and content.startswith(_encoded(piece), start):
                        yield piece

    def _index(self) -> None:
        while self._unindexed:
            pieces, made = self._unindexed.pop()
            for piece in pieces:
                head = _encoded(piece)[:_SHORTEST_PIECE]
                self._samples.update([hash(head[at : at + _SAMPLE]) for at in range(_STRIDE)])
                known = self._pieces_by_head.setdefault(head, {})
                known[piece] = min(made, known.get(piece, made))

    def backdate(self, piece: str, made: datetime) -> None:
        """Note that a piece was also made earlier, so that it is not looked into again."""
        self._pieces_by_head[_encoded(piece)[:_SHORTEST_PIECE]][piece] = made


class _Memory:
    """The latest two generations of one kind of text. When the newer is full, the older is forgotten."""

    def __init__(self) -> None:
        self.generations = [_Generation()]

    def make_room(self, characters: int, made: datetime) -> _Generation:
        """Count one more reply, answer or page, and return the generation that it belongs in."""
        newest = self.generations[-1]
        if newest.size >= _TEXTS_PER_GENERATION or newest.characters >= _CHARACTERS_PER_GENERATION:
            self.generations = [newest, _Generation()]
            newest = self.generations[-1]
        newest.size += 1
        newest.characters += characters
        newest.latest = max(newest.latest, made)
        return newest

    def texts_with(self, piece: str) -> list[_Text]:
        return [
            each
            for generation in self.generations
            for each in generation.texts.values()
            if piece in each.text
        ]


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


_replies, _answers, _pages, _instructions = _Memory(), _Memory(), _Memory(), _Memory()
_ids: list[dict[str, datetime]] = [{}, {}]
"""When each id was made: the older generation, then the newer."""


def note_answer(answer: object, *, request: object = "", checked: bool = False) -> None:
    """Remember what a tool said at the enclosing block's cutoff.

    Args:
        answer: Text, or a value that a framework will turn into text.
        request: What it was asked. Text that only repeats the request is not remembered.
        checked: True if the text was already filtered by the cutoff, as pinned rows and a question are.
            If it names the real date, the run's prompts may then do so too.
    """
    note_served([answer])
    if (block := current_block()) is not None:
        spellings = _as_texts(answer)
        for text in spellings if checked else ():
            note_real_date(text)
        _remember(_answers, [*spellings, _long_fields(answer)], str(request), block.settings.cutoff.instant)


def note_reply(reply: str | Sequence[str], prompt: str, turns: Turns = ()) -> None:
    """Remember what a model said at the enclosing block's cutoff.

    Args:
        reply: Its text, or each of its texts.
        prompt: All the text that it was sent. Text that only repeats the prompt is not remembered.
        turns: The conversation that it was sent, if that is known.
    """
    texts = [text.strip() for text in ([reply] if isinstance(reply, str) else reply) if text.strip()]
    if (block := current_block()) is None or not texts:
        return
    note_real_date("\n".join(texts))
    made, examples = block.settings.cutoff.instant, list(_exchanges(prompt, turns))
    question = next((text for from_model, text in reversed(turns) if not from_model), prompt)
    with _lock:
        generation = _remember(_replies, [*texts, *map(_long_fields, texts)], prompt, made)
        for text in {*texts, "".join(texts)}:
            # A prompt's worked examples are older than any reply to it.
            if not any(said == text and _is_quoted(asked, question) for asked, said in examples):
                known = generation.questions.setdefault(hash(text), [])
                known.append((_clipped(question, _LONGEST_QUESTION), made))


def note_instructions(text: str) -> None:
    """Remember a system prompt, so that it is not taken for later history if a reply quotes it."""
    text = _clipped(text)
    with _lock:
        if text and not _instructions.generations[-1].has(text, _BEFORE_ANY_CUTOFF):
            _instructions.make_room(len(text), _BEFORE_ANY_CUTOFF).add(text, text, (), _BEFORE_ANY_CUTOFF)


def note_documents(documents: Sequence[tuple[str, str, datetime, str]]) -> None:
    """Remember served documents. Each counts as made at the time of its capture."""
    note_served(documents)
    note_real_date("\n".join([part for _, title, _, text in documents for part in (title, text)]))
    with _lock:
        for url, _, captured, text in documents:
            # This is much cheaper than hashing the text, which a cached search serves again and again.
            key = (url, captured, len(text), text[:_SHORTEST_PIECE])
            if len(text) >= _SHORTEST_PIECE and not _pages.generations[-1].has(key, captured):
                kept = _clipped(text)
                # Only its ends count. A question may quote a sentence that earlier revisions had too.
                _pages.make_room(len(kept), captured).add(key, kept, _ends(kept), captured)


def _remember(memory: _Memory, texts: list[str | list[str]], request: str, made: datetime) -> _Generation:
    """Remember one reply or answer: its texts, and its lists of fields."""
    found: dict[str, Iterable[str]] = {}
    for each in texts:
        if isinstance(each, str):
            text = _clipped(each)
            found[text] = _pieces(text)
        else:
            # A program often passes on one field, such as a headline or a rationale, in a layout of its own.
            found["\n".join(each)] = set(each)
    with _lock:
        generation = memory.make_room(sum(map(len, found)), made)
        for text, pieces in found.items():
            generation.add(text, text, [piece for piece in pieces if piece not in request], made)
    return generation


def note_ids(ids: Iterable[str], *, accumulates: bool = False) -> None:
    """Remember the ids of a reply and its tool calls. One that `accumulates` names a growing conversation."""
    if (block := current_block()) is None:
        return
    made = block.settings.cutoff.instant
    with _lock:
        for each in ids:
            _ids[-1][each] = (max if accumulates else min)(made, _date_of_id(each) or made)
        if len(_ids[-1]) >= _IDS_PER_GENERATION:
            _ids[:] = [_ids[-1], {}]


def is_known_id(name: str) -> bool:
    """Return whether a provider gave this id to any block of this process."""
    return _date_of_id(name) is not None


def _date_of_id(name: str) -> datetime | None:
    older, newer = _ids
    return newer.get(name) or older.get(name)


def cutoffs_named_in(text: str) -> list[Cutoff]:
    """Return the cutoffs of our own tools' answers in a text. Each such answer opens with its cutoff."""
    cutoffs = []
    for stamp in set(_OUR_ANSWER.findall(text) if '"as_of' in text else ()):
        with suppress(CutoffError):
            cutoffs.append(Cutoff.parse(stamp))
    return cutoffs


def refuse_later_history(prompt: str, cutoff: Cutoff, ids: Iterable[str] = (), turns: Turns = ()) -> None:
    """Refuse a request that has an answer or a reply which was only ever made after the cutoff.

    Args:
        prompt: All its text.
        cutoff: The cutoff at which it is sent.
        ids: The ids of the replies, tool calls and stored objects that it names.
        turns: Its conversation.
    """
    with _lock:
        found = next(_later_history(prompt, cutoff, ids, turns), None)
    if found is None:
        return
    message, block = _LATER_HISTORY.format(cutoff), current_block()
    # A tool's error is shown to its model, and so may be any error of a block that goes on after it.
    if block is not None and block.settings.on_error == "raise" and open_call() is None:
        message += f" It holds: {found!r}"
    try:
        report_leak(message, LeakWarning)
    except LeakError as error:
        error.detail = found
        raise


def _later_history(prompt: str, cutoff: Cutoff, ids: Iterable[str], turns: Turns) -> Iterator[str]:
    """Yield each text or id in a request that was only ever made after the cutoff."""
    instant = cutoff.instant
    yield from (f'"as_of":"{each}"' for each in cutoffs_named_in(prompt) if each > cutoff)
    yield from (each for each in ids if (_date_of_id(each) or instant) > instant)
    for generation in (*_replies.generations, *_answers.generations, *_pages.generations):
        for piece in generation.later_pieces_in(prompt, instant):
            if (made := _first_made(piece)) <= instant:
                generation.backdate(piece, made)
            elif not _is_earlier_part_of_table(piece, prompt, cutoff):
                yield piece
    if any(generation.latest > instant for generation in _replies.generations):
        yield from (
            said[:_LONGEST_PIECE]
            for asked, said in _exchanges(prompt, turns)
            if _is_later(asked, said, instant)
        )


def _exchanges(prompt: str, turns: Turns) -> Iterator[tuple[str, str]]:
    """Yield each of the model's turns, after the last thing that the user had said."""
    asked = ""
    for from_model, text in turns:
        if not from_model:
            asked = text
        elif asked:
            yield asked, text.strip()
    for asked, said in _QUOTED_TURNS.findall(f"\n{prompt}"):
        yield asked, said.strip()


def _is_later(asked: str, said: str, cutoff: datetime) -> bool:
    """Return whether a model has given this whole reply to this question, and only after the cutoff."""
    known = (each for generation in _replies.generations for each in generation.questions.get(hash(said), ()))
    dates = [made for question, made in known if _is_quoted(asked, question)]
    return bool(dates) and min(dates) > cutoff


def _is_quoted(asked: str, question: str) -> bool:
    # A program may keep the user's bare words, and send them inside a template.
    asked = asked.strip()
    return asked[:_LONGEST_PIECE] in question and asked[-_LONGEST_PIECE:] in question


def _first_made(piece: str) -> datetime:
    """Return when a piece was first made. Models and tools repeat themselves, and quote system prompts."""
    texts = [each for memory in (_replies, _answers, _pages) for each in memory.texts_with(piece)]
    first = min(each.order for each in texts)
    texts += [each for each in _instructions.texts_with(piece) if each.order < first]
    return min(each.made for each in texts)


def _is_earlier_part_of_table(piece: str, prompt: str, cutoff: Cutoff) -> bool:
    """Return whether a prompt shares only rows from before the cutoff with a tool's later table.

    Anyone may have those rows. The table itself is known by both of its ends, or by any later row.
    """
    day = cutoff.local.date().isoformat()
    later_rows = [
        (row[0], prompt[row.start() : row.end() + _ROW_SAMPLE])
        for row in _ROW_DATE.finditer(prompt)
        if row[0] > day
    ]
    for table in _answers.texts_with(piece):
        if not _ROW_DATE.search(piece) or len(set(_ROW_DATE.findall(table.text))) < 3:
            return False
        if all(end in prompt for end in _ends(table.text)):
            return False
        for stamp, row in later_rows:
            was_cut_out = stamp not in table.text and stamp <= table.made.isoformat()
            if row in table.text or was_cut_out:
                return False
    return not (_replies.texts_with(piece) or _pages.texts_with(piece))


def _as_texts(answer: object) -> set[str]:
    """Return the ways in which the frameworks would write an answer, or the ends of a long table."""
    if isinstance(answer, str):
        return {answer}
    if isinstance(answer, list | tuple) and len(answer) > 2 * _ROWS_AT_EACH_END:
        answer = [*answer[:_ROWS_AT_EACH_END], *answer[-_ROWS_AT_EACH_END:]]
    texts = {str(answer)}
    with suppress(RecursionError, TypeError, ValueError):
        texts.add(json.dumps(answer, ensure_ascii=False))
    return texts


def _long_fields(answer: object) -> list[str]:
    """Return the longer strings in rows or JSON, or none if there are too many to remember them all."""
    if isinstance(answer, str):
        answer = parse_json(answer) if answer.startswith(("{", "[")) else None
    fields, values = [], [answer]
    for value in values:
        if isinstance(value, str) and len(value) >= _SHORTEST_PIECE:
            fields += _ends(value)
        elif isinstance(value, dict | list | tuple):
            if len(values) + len(value) > _MOST_FIELDS:
                return []
            values.extend(value.values() if isinstance(value, dict) else value)
    return fields


def _clipped(text: str, longest: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]}\n{text[-longest // 2 :]}"


def _ends(text: str) -> list[str]:
    text = text.strip()
    return [text[:_LONGEST_PIECE], text[-_LONGEST_PIECE:]] if len(text) >= _SHORTEST_PIECE else []


def _pieces(text: str) -> set[str]:
    """Return a text's two ends, and its first and last whole sentences that are long enough."""
    sentences = [each for each in _SENTENCE_BREAK.split(text.strip()) if len(each) >= _SHORTEST_PIECE]
    return {*_ends(text), *(each[:_LONGEST_PIECE] for each in (*sentences[:1], *sentences[-2:]))}
