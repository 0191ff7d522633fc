"""Turning text into the terms that are indexed and searched.

A term is stored as a 48-bit hash of its stem, in the top of 8 little-endian bytes. An archive keeps the
terms that each capture had when it was added, so a better rule for a rare spelling only misses older
captures. A change to how ordinary words are read needs a new `_RULES_VERSION`.
"""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import blake2b

import Stemmer  # type: ignore[import-not-found]

TERM_BYTES = 8

_RULES_VERSION = 1
_LONGEST_WORD = 64
_MEMO_ENTRIES = 300_000
# Snowball releases disagree on these, so their stems tell one English stemmer from another.
_STEMMER_PROBE = """added biologist emergency evening hying international interval lateral organization
    paste pasted proceedly skis university vying"""
_STOP_LIST = """a about after all also am an and any anyone are as at be because been before being between
    both but by can could d did do does doing done during each for from had has have having he her here him
    his how i if in into is it its itself ll m me might must my no nor not of on or our re s shall she
    should so some such t than that the their them then there these they this those through to too upon ve
    very was we were what when where whether which while who whom whose why will with would you your"""
_STOP_WORDS = frozenset(_STOP_LIST.split())
# Where a stop word is a name or a part of one.
_NAME_PART = re.compile(
    r"""\b[A-Z]{2,}\b                            # WHO, in a query that is not all capitals
    | (?i: \b\w+(?=&\w) | (?<=\w&)\w+            # M&A, at&t
         | (?<!\w['\u2019])\b[dmst]\b )          # vitamin D, but not the end of he'd
    | (?<=\w[ -])A\b                             # Series A
    """,
    re.VERBOSE,
)

# Scripts written without spaces, and Korean, which joins its particles to the word.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
# `\w` leaves out the vowel signs of Indic scripts.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_WORD = re.compile(
    rf"(?P<unspaced>[{_UNSPACED}]+)|\d+(?:\.\d+)+"
    rf"|(?P<initials>[a-z](?:\.[a-z])+)(?!{_LETTER})|{_LETTER}+"
)
# Accents, Hebrew points, Arabic vowel signs and invisible joiners, which a plain spelling leaves out.
_MARKS = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u065f"
    "\u0670\u200c\u200d\u2060\ufe00-\ufe0f]"
)
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)
# Lower-cases ASCII and blanks its punctuation but for the full stop, leaving other UTF-8 bytes alone.
_BLANK_PUNCTUATION = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "." else ord(" ") for byte in range(256)
).lower()


def _words(text: str) -> Iterator[str]:
    if not text.isascii():
        bare = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)
    for match in _WORD.finditer(text.lower()):
        word = match[0]
        if match["unspaced"]:
            yield from word
            yield from map(str.__add__, word, word[1:])
        else:
            yield word.replace(".", "") if match["initials"] else word[:_LONGEST_WORD]


class _Memo(dict[bytes, bytes]):
    """A bounded cache whose hits cost one dictionary lookup, with no Python call."""

    def __init__(self, compute: Callable[[bytes], bytes]) -> None:
        self._compute = compute

    def __missing__(self, key: bytes) -> bytes:
        value = self._compute(key)
        if len(key) <= _LONGEST_WORD:
            if len(self) >= _MEMO_ENTRIES:
                self.clear()
            self[key] = value
        return value


def _stem(word: bytes) -> bytes:
    # A stemmer may not be shared between threads, and a new one costs less than a lock.
    stem: bytes = Stemmer.Stemmer("english", 0).stemWord(word)
    return stem


def _term(word: bytes) -> bytes:
    return b"\0\0" + blake2b(_stem(word), digest_size=6).digest()


def _chunk_terms(chunk: bytes) -> bytes:
    if (word := chunk.rstrip(b".")).isalnum():
        return _term(word[:_LONGEST_WORD])
    return b"".join([_TERM_OF_WORD[word.encode()] for word in _words(chunk.decode())])


_TERM_OF_WORD = _Memo(_term)
_TERMS_OF_CHUNK = _Memo(_chunk_terms)


def terms_of(text: str) -> bytes:
    """Every term of a text, in order, packed end to end."""
    chunks = text.encode(errors="replace").translate(_BLANK_PUNCTUATION).split()
    return b"".join(map(_TERMS_OF_CHUNK.__getitem__, chunks))


def query_terms(query: str) -> list[bytes]:
    """A query's distinct terms, sorted."""
    return sorted({_TERM_OF_WORD[word.encode()] for word in _keywords(query)})


def term_prefixes(query: str) -> dict[bytes, str]:
    """For each of a query's terms, the letters that its words start with in lower-case ASCII text.

    Looking for these is far quicker than tokenizing, and rules out most of a text.
    """
    stems = {_TERM_OF_WORD[word]: _stem(word).decode() for word in map(str.encode, _keywords(query))}
    # Stemming may change a word's last letter (happy, happi), or more of a short word (dying, die).
    return {term: stem[:-1] if len(stem) > 3 else stem[:1] for term, stem in stems.items()}


def _keywords(query: str) -> set[str]:
    """Stop words count only if there is nothing else, or if they are part of a name, like WHO or M&M."""
    words = set(_words(query))
    names = {word.lower() for word in _NAME_PART.findall(query.lower() if query.isupper() else query)}
    return words - (_STOP_WORDS - (names - {"and", "or", "not"})) or words


@cache
def tokenizer_version() -> str:
    stems = b" ".join(_stem(word) for word in _STEMMER_PROBE.encode().split())
    return f"{_RULES_VERSION}-snowball-{zlib.crc32(stems):08x}"
