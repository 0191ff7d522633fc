"""The texts that a block has served, which an index that nobody pinned may return again."""

from collections.abc import Iterable, Iterator, Mapping

from backsearch._block.block import enclosing_blocks


def note_served(answers: Iterable[object]) -> None:
    """Remember documents, or the answers of pinned and trusted calls, in every enclosing block."""
    answers = list(answers)
    for block in enclosing_blocks():
        block.served.extend(answers)


def were_served(texts: Iterable[str]) -> bool:
    """Return whether each text is part of one that was served at this cutoff. Whitespace is ignored."""
    missing = {_without_spaces(text) for text in texts}
    if "" in missing:
        return False
    blocks = enclosing_blocks()
    # The outermost block of this date has all that the others have. One of a later date has later texts.
    block = [each for each in blocks if each.settings.cutoff <= blocks[0].settings.cutoff][-1]
    for served in _texts_in(list(block.served)[::-1]):
        if not missing:
            break
        whole = _without_spaces(served)
        missing = {text for text in missing if text not in whole}
    return not missing


def _without_spaces(text: str) -> str:
    """Splitters and scrapers change the space between words."""
    return "".join(text.split())


def _texts_in(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, Mapping):
            yield from _texts_in(value.values())
        elif isinstance(value, list | tuple):
            # A document's title and text come as a tuple, and a page shows them together.
            yield " ".join(each for each in value if isinstance(each, str))
            yield from _texts_in(each for each in value if not isinstance(each, str))
