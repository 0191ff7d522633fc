"""What a template shows, worked out from its call alone.

A template's own page is never read, since the wiki would expand the version it has today.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

BULLET = "\x01"
"""Stands for one level of a list while a page is being rendered."""

# Footnotes, pronunciations, icons, layout and notes to editors, whose arguments are not part of the text.
_SILENT = re.compile(
    r"cit(e|ation)\b.*|sfn.*|efn.*|harv.*|ref(n|list|begin|end|[ -].*)?|notelist.*|note|r|rp|cn|fact|clarify"
    r"|ipa.*|respell|audio|pronunciation|listen|flag ?icon.*|flagdeco|coord|anchors?|clear|toc.*|use .*"
    r"|short description|multiple (image|issues)|location map.*|maplink|.*\b(navbox(es)?|sidebar)|webarchive"
    r"|dead link|dubious|update.*|color ?box|party (color|stripe).*"
    r"|current(year|month|day|time).*|age( in .*)?"
)
_SYMBOLS = {
    "!": "|",
    "=": "=",
    "'": "\u2019",
    "'s": "\u2019s",
    "nbsp": " ",
    "spaces": " ",
    "ndash": "\u2013",
    "mdash": "\u2014",
    "snd": " \u2013 ",
    "spaced ndash": " \u2013 ",
    "dot": ", ",
    "\u00b7": ", ",
    "br": "; ",
}
# Infobox fields that set its looks.
_LAYOUT_FIELD = re.compile(
    r"(.*[ _])?(image|logo|photo|signature|map|pushpin|alt|caption|upright)\d*([ _].*)?"
    r"|(image|logo|map)size|(body|title|header|label|data|above)(style|class)|embed|child",
    re.IGNORECASE,
)
_MEDIA_FILE = re.compile(r".*\.(jpe?g|png|gif|svg|tiff?|webp|og[gav]|webm|mp3|wav|flac|pdf|djvu)", re.I)
_BODY_FIELDS = ("content", "text", "quote")
_RANGE_WORDS = frozenset({"-", "\u2013", "to", "and", "or", "by", "x", "\u00d7", "+/-"})
_FEWEST_INFOBOX_LINES = 3


@dataclass(frozen=True)
class Call:
    """A use of a template, with its arguments already rendered and the empty ones left out."""

    name: str
    positional: list[str]
    named: dict[str, str]
    lines: int
    """How many lines of wikitext it takes."""
    stands_alone: bool
    """Whether it is outside any sentence, table or other template, as banners and hatnotes are."""


def is_silent(name: str) -> bool:
    """Whether the template shows nothing worth reading. `name` is in lower case, with spaces."""
    return bool(_SILENT.fullmatch(name))


def is_media_file(name: str) -> bool:
    return bool(_MEDIA_FILE.fullmatch(name.strip()))


def show(call: Call) -> str:
    if call.name in _SYMBOLS:
        return _SYMBOLS[call.name]
    if ":" in call.name:
        # A parser function. Only this one is sure not to read another page or the clock.
        function, _, number = call.name.partition(":")
        return number.strip() if function == "formatnum" else ""
    for pattern, rule in _RULES:
        if pattern.fullmatch(call.name):
            return rule(call)
    if body := next((call.named[field] for field in _BODY_FIELDS if field in call.named), None):
        return f"\n{body}\n" if call.stands_alone else body
    # Infoboxes have other names in other languages, but are always written one field to a line.
    if call.named and call.lines > _FEWEST_INFOBOX_LINES:
        return _fields(call)
    return "" if call.stands_alone else " ".join(call.positional)


def one_line(text: str) -> str:
    """The lines or list items of a text, joined with semicolons."""
    items = (line.strip(BULLET + " ,;") for line in text.splitlines())
    return "; ".join(item for item in items if item)


def _fields(call: Call) -> str:
    lines = [
        f"{name.replace('_', ' ')}: {one_line(value)}"
        for name, value in call.named.items()
        if not _LAYOUT_FIELD.fullmatch(name) and not is_media_file(value)
    ]
    return "\n" + "\n".join(lines) + "\n"


def _quantity(call: Call) -> str:
    """The amount as it was written: `5|to|7|km|mi` gives "5 to 7 km", and `6|ft|2|in|m` gives "6 ft 2 in"."""
    words = call.positional
    end = 1
    while end + 1 < len(words) and words[end] in _RANGE_WORDS:
        end += 2
    while end + 2 < len(words) and words[end + 1].replace(".", "", 1).isdecimal():
        end += 2
    return " ".join(words[: end + 1])


def _date(call: Call) -> str:
    """The date alone. Any age beside it would be counted to today."""
    parts = call.positional[:3]
    if parts and all(part.isdecimal() for part in parts):
        return "-".join(part.zfill(2) for part in parts)
    return parts[0] if parts else ""


def _year(call: Call) -> str:
    return call.positional[0] if call.positional else ""


def _as_of(call: Call) -> str:
    return call.named.get("alt") or f"{'as' if 'lc' in call.named else 'As'} of {_date(call)}"


def _first(call: Call) -> str:
    return "".join(call.positional[:1])


def _last(call: Call) -> str:
    return call.named.get("text") or "".join(call.positional[-1:])


def _labelled(call: Call) -> str:
    return f"{call.name.upper()}: {_first(call)}"


def _money(call: Call) -> str:
    return f"{call.name.upper()}{' ' if call.name.isalpha() else ''}{_first(call)}"


def _list(call: Call) -> str:
    return one_line("\n".join(call.positional))


def _block(call: Call) -> str:
    return "\n" + "\n".join([call.named.get("text") or call.named.get("quote", ""), *call.positional]) + "\n"


def _own_name(call: Call) -> str:
    return _first(call) or call.name.upper()


_RULES: list[tuple[re.Pattern[str], Callable[[Call], str]]] = [
    (re.compile(pattern), rule)
    for pattern, rule in [
        (r".*infobox.*|taxobox|speciesbox", _fields),
        (r"convert|cvt", _quantity),
        (r"(birth|death) year and age", _year),
        (r"((birth|death|start|end|film|release)[ -])?date( and age)?2?|dts|bda|dob", _date),
        (r"as of", _as_of),
        (r"circa|c\.", lambda call: f"c. {_first(call)}"),
        (r"s?frac", lambda call: " ".join([*call.positional[:-2], "/".join(call.positional[-2:])])),
        (r"ill|interlanguage link|abbr|tooltip|url|flag(country|u)?|nihongo|lang-.*", _first),
        (r"lang|langx|transl|transliteration|sort|colou?r|font color|resize", _last),
        (r"nyse|nasdaq|lse|tsx|asx|tyo|isbn|issn", _labelled),
        (r"[a-z]{0,3}[$\u20ac\u00a3\u00a5]|usd|eur|gbp|jpy|cny|inr", _money),
        (r"ubl|ublist|hlist|(plain|flat|bulleted|unbulleted|ordered|collapsible) ?list", _list),
        (r"(block|c)?quote|columns-list", _block),
        (r"(increase|decrease|steady)(negative|positive|neutral)?", lambda call: ""),
        (r"yes|no|n/a|won|nom|tba", lambda call: _first(call) or call.name),
        (r"usa|gbr|can|aus|deu|ger|fra|ita|esp|rus|ukr|chn|jpn|ind|bra|uk|eu", _own_name),
    ]
]
