"""Whether the event in "a 90% chance of a hold" is the one that a question asks about. Text is lower case."""

import re

# Words for the same turn of events, so that "a cut" answers "Will it lower the rate?" and "a hike" does not.
_TURNS = {
    name: re.compile(rf"\b(?:{words})\b")
    for name, words in {
        "setback": r"fail(?:s|ures?|ing|ed)?|reject\w*|defeat(?:ed)?|miss(?:es|ed|ing)?|f[ae]ll\w* short"
        r"|non-?(?:occurrence|event|passage)|unsuccessful|the opposite|otherwise|los(?:es?|ing|s|t)"
        r"|veto\w*|block(?:s|ed|ing)|cancel\w*|den(?:ial|ied)|collaps\w+",
        "delay": r"delay\w*|postpon\w+|slip(?:s|ping|page)?|stall\w*|deadlock\w*|stalemate",
        "no change": r"hold(?:s|ing)?|held|paus\w+|steady|unchanged|status quo|inaction|st(?:and|ood)\w* pat"
        r"|stay\w*|remain(?:s|ed|ing)?|keep\w*|kept|maintain\w*|wait\w*",
        "down": r"cut(?:s|ting)?|lower\w*|f[ae]ll(?!\w* short)\w*|drop\w*|declin\w+|decreas\w+|reduc\w+"
        r"|eas(?:es?|ing)|below|(?:less|fewer) than",
        "up": r"hik\w+|rais\w+|ris(?:es?|en|ing)|increas\w+|tighten\w*|higher|above|exceed\w*|more than",
    }.items()
}
_USUALLY_NO = {"setback", "delay", "no change"}
_REVERSAL = re.compile(r"\b(?:not|no|never|without|avoid\w*|avert\w*|prevent\w*|escap\w+|surviv\w+)\b|n't")
_MEANS_YES = re.compile(
    r"\b(?:yes|true|happen\w*|occur\w*|resol\w+|succe\w+|pass(?:es|ed|ing|age)?|approv\w+|win\w*|victory"
    r"|reach\w*|hit(?:s|ting)?|achiev\w+|act(?:s|ing|ion)?)\b"
)
_NAMES_NOTHING = re.compile(
    r"\b(?:the|that|this|they|them|there|such|will|would|does|did|doing|being|has|have|are|was|for|and|with|she"
    r"|yes|its|their|then|here|now|overall|event|outcome|question|case|view|opinion|estimate|time|deadline"
    r"|before|within|still|seems|\w+ly)\b"
)
_STEM_LETTERS = 4


def is_another_event(event: str, clause: str, question: str) -> bool:
    """`event` follows "chance of" or "chance that". Else the `clause` may name it: "a hold is 90% likely"."""
    if not _stems(_MEANS_YES.sub("", event)):
        return _is_contrary(f"{clause} {event}", question)
    return _is_contrary(event, question) or _is_unrelated(event, question)


def _is_contrary(event: str, question: str) -> bool:
    """Whether the event goes another way than the question's, or is one that is usually a question's no."""
    turns, asked = _turns(event), _turns(question)
    if turns & _USUALLY_NO:
        return turns != asked or bool(_REVERSAL.search(question))
    return bool(turns and asked and turns.isdisjoint(asked))


def _is_unrelated(event: str, question: str) -> bool:
    """Whether the event and the question each name something, and have nothing in common."""
    if _MEANS_YES.search(event) or _turns(event) & _turns(question):
        return False
    named, asked = _stems(event), _stems(question)
    return bool(named and asked) and not any(a.startswith(b) or b.startswith(a) for a in named for b in asked)


def _turns(text: str) -> set[str]:
    return {name for name, words in _TURNS.items() if words.search(text)}


def _stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in re.findall(r"[^\W\d]{3,}", _NAMES_NOTHING.sub("", text))}
