"""Short titles that tell questions apart, even when many are made from one template."""

import itertools
from collections.abc import Sequence
from typing import Any

_FITS_CHARS = 150
_OPENING_WORDS = 6
_WORDS_AFTER_FORK = 5
_SHORTEST_CUT = 3
_WORDS_COMPARED = 300


def short_titles(texts: Sequence[str]) -> list[str]:
    """Each text, or if it is long, its opening and the places where it parts from texts that began alike."""
    wordings = [text.split()[:_WORDS_COMPARED] for text in texts]
    tree: dict[str, Any] = {}
    for words in wordings:
        node = tree
        for word in words:
            node = node.setdefault(word, {})
    return [_title(words, _forks(words, tree)) for words in wordings]


def _forks(words: list[str], tree: dict[str, Any]) -> list[int]:
    forks = []
    for position, word in enumerate(words):
        if len(tree) > 1:
            forks.append(position)
        tree = tree[word]
    return forks


def _title(words: list[str], forks: list[int]) -> str:
    kept = set(range(min(_OPENING_WORDS, len(words))))
    for fork in forks:
        kept.update(range(max(0, fork - 1), min(fork + _WORDS_AFTER_FORK, len(words))))
    # Spare room goes first to what follows the last fork, which is the question's own, and then to the start.
    last_fork = max(forks, default=0)
    room = _FITS_CHARS - sum(len(words[position]) + 1 for position in kept)
    for position in [*range(last_fork, len(words)), *range(last_fork)]:
        if position not in kept:
            if (room := room - len(words[position]) - 1) < 0:
                break
            kept.add(position)
    # Cutting a word or two saves nothing, and may cut a "not".
    for before, after in itertools.pairwise(sorted(kept)):
        if after - before <= _SHORTEST_CUT:
            kept.update(range(before, after))
    shown = [
        word[:_FITS_CHARS] if position in kept else "…"
        for position, word in enumerate(words)
        if position in kept or position - 1 in kept
    ]
    return " ".join(shown)
