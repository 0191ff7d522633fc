"""What a template shows, worked out from its call alone.

A template's own page is never read, since the wiki would expand the version it has today. One that has no
rule here keeps its data, beside its name, which is all that says what the figures mean.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

# While a page is being rendered, Unicode's noncharacters stand for its layout and its literal punctuation.
BULLET = "\ufdd0"
"""One level of a list."""
BREAK = "\ufdd1"
"""A line break that starts no new line of wikitext."""
ROW = "\ufdd2"
"""The start of a line that a template makes."""
TABLE_BAR = "\ufdd3"
"""A table's `|` that does not end a template's argument."""
_MARKS = re.compile("[\ufdd0-\ufdef]")
_STAND_INS = {character: chr(0xFDD4 + index) for index, character in enumerate("|[]{}<>'*#:;=!&_-")}
_TO_STAND_INS = str.maketrans(_STAND_INS)
BAR = _STAND_INS["|"]

# Templates whose arguments are not part of the text.
_SILENT = re.compile(
    # Footnotes, pronunciations and notes to editors
    r"v?cit(e|ation)\b.*|sfn.*|efn.*|harv.*|ref(n|list|begin|end|improve.*|[ -].*)?|notelist.*|note|r|rp|cn"
    r"|fact|clarify|ipa.*|respell|audio|pronunciation|listen|webarchive|dead link|dubious|update.*|.*-fn"
    r"|use .*|pp(-.*)?|short description|multiple issues|engvarb|bots"
    # Pictures, layout and hidden sort keys
    r"|flag ?icon.*|flagdeco|coord|anchors?|clear.*|toc.*|(multiple|double|wide) images?|location map.*"
    r"|maplink|colou?r ?box|legend.*|party (colou?r|stripe|shading).*|div col.*|col-?(begin|break|end|\d)"
    r"|hs|ntsh"
    # Pointers to other pages
    r"|main( .*)?|see ?also|further.*|details\d?|about|for|other ?(uses|people).*|redirect.*|distinguish\d?"
    r"|hatnote|portal.*|commons.*|wik(i|t)(source|quote|books|news|voyage|species|versity|ionary).*"
    r"|sister.*|authority control|.*\b(navbox(es)?|sidebar)"
    # What is worked out from the clock
    r"|current(year|month|day|time).*|age( in .*)?"
)
_SYMBOLS = {
    "!": "|",
    "!!": "||",
    "!-": "|-",
    "(!": "{|",
    "!)": "|}",
    "end": "\n|}",
    "=": "=",
    "'": "\u2019",
    "'s": "\u2019s",
    "nbsp": " ",
    "spaces": " ",
    "ndash": "\u2013",
    "en dash": "\u2013",
    "mdash": "\u2014",
    "em dash": "\u2014",
    "snd": " \u2013 ",
    "spaced ndash": " \u2013 ",
    "spaced en dash": " \u2013 ",
    "minus": "\u2212",
    "times": "\u00d7",
    "dot": ", ",
    "\u00b7": ", ",
    "br": "; ",
}
# Arguments that set a template's looks.
_LAYOUT_FIELD = re.compile(
    r"(.*[ _])?(image|logo|photo|signature|map|pushpin|caption|upright)\d*([ _].*)?|(.*[ _])?alt\d*"
    r"|(image|logo|map|font-?)size|(body|title|header|label|data|above)(style|class)"
    r"|embed|child|style|align|float|df|mf|link|lk|abbr|nocat|collapsible",
    re.IGNORECASE,
)
_LAYOUT_VALUE = re.compile(r"\d+(px|em)|(un|auto)?collapsed|(background|color):[^ ]+")
_MEDIA_FILE = re.compile(r".*\.(jpe?g|png|gif|svg|tiff?|webp|og[gav]|webm|mp3|wav|flac|pdf|djvu)", re.I)
_DIGIT = re.compile(r"\d")
_LETTER = re.compile(r"[^\W\d]")
_BETWEEN_FIGURES = re.compile(rf"(?<=\d){BREAK}(?=[-+\u2212.]?\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PART = re.compile(rf"\d+|{_MONTH}", re.I)
_TAGGING_DATE = re.compile(rf"{_MONTH} \d{{4}}", re.I)
_COUNTRY_CODE = re.compile(r"[A-Z]{2,3}")
_RANGE_WORD = re.compile(r"(?:[-\u2013x\u00d7,+\u00b1]|to|and|or|by|\+/-)(?:\(-\))?")
_FEWEST_INFOBOX_LINES = 4


class Template(NamedTuple):
    """A use of a template, with its arguments already rendered and the empty ones left out."""

    title: str
    positional: list[str]
    named: dict[str, str]
    lines: int
    """How many lines of wikitext it takes."""

    @property
    def name(self) -> str:
        return self.title.lower()


def without_marks(text: str) -> str:
    return _MARKS.sub("", text)


def literal(text: str) -> str:
    """The text with stand-ins for the punctuation that would be read as markup."""
    return text.translate(_TO_STAND_INS)


def restored(text: str) -> str:
    for character, stand_in in _STAND_INS.items():
        text = text.replace(stand_in, character)
    return text


def one_line(text: str) -> str:
    """The lines or list items of a text, joined with semicolons."""
    items = [line.strip(f"{BULLET}{ROW} \t,;") for line in text.replace(BREAK, "\n").splitlines()]
    return "; ".join(filter(None, items))


def is_silent(name: str) -> bool:
    """Whether the template shows nothing worth reading. `name` is in lower case, with spaces."""
    return bool(_SILENT.fullmatch(name))


def is_media_file(name: str) -> bool:
    return bool(_MEDIA_FILE.fullmatch(name.strip()))


def show(template: Template) -> str:
    """A template in a sentence, a table's cell or another template."""
    if rule := _rule_for(template.name):
        return rule(template)
    values, fields = _data_of(template)
    if not values and not fields:
        return template.title if _COUNTRY_CODE.fullmatch(template.title) and not template.named else ""
    if template.lines >= _FEWEST_INFOBOX_LINES:
        return ROW + _rows([template.title, f" {BAR} ".join(values), *fields])
    # Mere words, or one phrase, are being wrapped in some style. Figures need the name to mean anything.
    is_phrase = len(values) == 1 and _LETTER.search(values[0])
    if values and (is_phrase or not _has_figures(values)):
        words = " ".join(values)
    else:
        listed = BREAK.join(["", template.title, *map(one_line, values)])
        words = _BETWEEN_FIGURES.sub(", ", listed).replace(BREAK, " ")
    return f"{words} ({', '.join(fields)})" if fields else words


def show_alone(template: Template) -> str:
    """A template on a line that has no prose. It is often one row of a table that other templates frame."""
    if not _rule_for(template.name) and template.lines < _FEWEST_INFOBOX_LINES:
        values, fields = _data_of(template)
        if values or fields:
            return ROW + f" {BAR} ".join([template.title, *map(one_line, values), *fields])
    return show(template)


def _data_of(template: Template) -> tuple[list[str], list[str]]:
    """The unnamed values, and the `field: value` pairs. A tag for editors, known by its date, has none."""
    values = [value for value in template.positional if not _is_layout(value)]
    named = {
        name: value
        for name, value in template.named.items()
        if not _LAYOUT_FIELD.fullmatch(name) and not _is_layout(value)
    }
    if _TAGGING_DATE.fullmatch(named.get("date", "")):
        others = [value for name, value in named.items() if name not in ("date", "reason", "talk")]
        if not _has_figures(values + others) and "infobox" not in template.name:
            # Some tags wrap the words that they query.
            return [named["text"]] if "text" in named else [each for each in values if " " in each], []
    values[:0] = (named.pop(name) for name in ("content", "text", "quote") if name in named)
    return values, [f"{name.replace('_', ' ')}: {one_line(value)}" for name, value in named.items()]


def _is_layout(value: str) -> bool:
    return bool(_LAYOUT_VALUE.fullmatch(value)) or is_media_file(value)


def _has_figures(texts: list[str]) -> bool:
    return any(map(_DIGIT.search, texts))


def _rows(lines: list[str]) -> str:
    return "".join(BREAK + line for line in lines if line) + BREAK


def _infobox(template: Template) -> str:
    values, fields = _data_of(template)
    return _rows([*values, *fields])


def _quantity(template: Template) -> str:
    """The amount as it was written: `5|to|7|km|mi` gives "5 to 7 km", and `6|ft|2|in|m` gives "6 ft 2 in"."""
    words = template.positional
    end = 1
    while end + 1 < len(words) and _RANGE_WORD.fullmatch(words[end]):
        end += 2
    while end + 2 < len(words) and not _LETTER.search(words[end + 1]):
        end += 2
    return " ".join(word.replace("(-)", "") for word in words[: end + 1])


def _value(template: Template) -> str:
    """A measurement, with any margin of error, power of ten and unit."""
    named = template.named
    others = (f"\u00b1 {each}" if each[0].isdigit() else each for each in template.positional[1:])
    amount = " ".join([_first(template), *others])
    if "e" in named:
        amount = (f"({amount})" if " " in amount else amount or "1") + f"\u00d710^{named['e']}"
    unit = "/".join(named[key] for key in ("u", "ul", "up", "upl") if key in named)
    return f"{named.get('p', '')}{amount}{named.get('s', '')} {unit}".strip()


def _fraction(template: Template) -> str:
    parts = template.positional if len(template.positional) != 1 else ["1", *template.positional]
    terms = [f"({part})" if re.search("[-+\u2212 ]", part[1:]) else part for part in parts[-2:]]
    return " ".join([*parts[:-2], "/".join(terms)])


def _date(template: Template) -> str:
    """The date alone. Any age beside it would be counted to today."""
    parts = template.positional[:3]
    if not all(map(_DATE_PART.fullmatch, parts)):
        return _first(template)
    return "-".join(part.zfill(2) for part in parts) if "".join(parts).isdecimal() else " ".join(parts)


def _as_of(template: Template) -> str:
    return template.named.get("alt") or f"{'as' if 'lc' in template.named else 'As'} of {_date(template)}"


def _first(template: Template) -> str:
    return "".join(template.positional[:1])


def _last(template: Template) -> str:
    return template.named.get("text") or "".join(template.positional[-1:])


def _money(template: Template) -> str:
    """A word after the amount is its scale, and a number is the year of its prices."""
    others = (f" ({each})" if each.isdecimal() else f" {each}" for each in template.positional[1:])
    return (
        f"{template.name.upper()}{' ' if template.name.isalpha() else ''}{_first(template)}{''.join(others)}"
    )


def _change(template: Template) -> str:
    """The arrow is often the only sign that the figure beside it has."""
    return ("\u25b2" if template.name.startswith(("increase", "gain")) else "\u25bc") + _first(template)


def _list(template: Template) -> str:
    return one_line("\n".join([template.named.get("title", ""), *template.positional]))


def _block(template: Template) -> str:
    named = (template.named.get(name, "") for name in ("content", "text", "quote"))
    return _rows([*named, *template.positional, template.named.get("author", "")])


def _parser_function(template: Template) -> str:
    # Only this one is sure not to read another page or the clock.
    function, _, number = template.title.partition(":")
    return number.strip() if function.lower() == "formatnum" else ""


_Rule = Callable[[Template], str]
_RULES: list[tuple[re.Pattern[str], _Rule]] = [
    (re.compile(pattern), rule)
    for pattern, rule in [
        (r"|steady", lambda template: ""),
        ("|".join(map(re.escape, _SYMBOLS)), lambda template: _SYMBOLS[template.name]),
        (r".*:.*", _parser_function),
        (r".*infobox.*|.*taxobox|speciesbox", _infobox),
        (r"convert|cvt", _quantity),
        (r"val", _value),
        (r"e|x10\^", lambda template: f"\u00d710^{_first(template)}"),
        (r"sup", lambda template: f"^{_first(template)}"),
        (r"chem|sub", lambda template: "".join(template.positional)),
        (r"s?frac|fraction", _fraction),
        (r"((birth|death|start|end|film|release)[ -])?date( and age)?2?|dts|bda|dob", _date),
        (r"as of", _as_of),
        (r"circa|c\.", lambda template: "c. " + "\u2013".join(template.positional)),
        (r"(birth|death) year and age|nowrap|nobr|small(er)?|big|nobold|center|nts|format ?price", _first),
        (r"ill|interlanguage link|abbr|tooltip|url|flag(country|u)?|nihongo|lang-.*", _first),
        (r"lang|langx|transl|transliteration|sort|colou?r|font color|resize", _last),
        (
            r"nyse|nasdaq|lse|tsx|asx|tyo|isbn|issn",
            lambda template: f"{template.name.upper()}: {_first(template)}",
        ),
        (r"[a-z]{0,3}[$\u20ac\u00a3\u00a5]|usd|eur|gbp|jpy|cny|inr", _money),
        (r"ubl|ublist|v?unblist|hlist|(plain|flat|bulleted|unbulleted|ordered|collapsible) ?list", _list),
        (r"(block|b|c)?quote|quotation|columns-list|current events", _block),
        (r"(increase|decrease|gain|loss)( ?(negative|positive|neutral))?", _change),
        (r"yes|no|n/a|won|nom|tba", lambda template: _first(template) or template.name),
    ]
]


@lru_cache(maxsize=1024)
def _rule_for(name: str) -> _Rule | None:
    return next((rule for pattern, rule in _RULES if pattern.fullmatch(name)), None)
