"""Wikitext as release 0.2.0 rendered it, for replaying its runs. Never change what this gives.

That release stored the wiki's replies, and keyed a model's reply on the text that it made of them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

from backsearch._support.options import encodable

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
    """Return the lines or list items of a text, joined with semicolons."""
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
    """Return the amount as written: `5|to|7|km|mi` is "5 to 7 km", and `6|ft|2|in|m` is "6 ft 2 in"."""
    words = call.positional
    end = 1
    while end + 1 < len(words) and words[end] in _RANGE_WORDS:
        end += 2
    while end + 2 < len(words) and words[end + 1].replace(".", "", 1).isdecimal():
        end += 2
    return " ".join(words[: end + 1])


def _date(call: Call) -> str:
    """Return the date alone. Any age beside it would be counted to today."""
    parts = call.positional[:3]
    if parts and all(part.isdecimal() for part in parts):
        return "-".join(part.zfill(2) for part in parts)
    return parts[0] if parts else ""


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
        (r"(birth|death) year and age", _first),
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


_MAX_NAME_CHARS = 200
# Comments and footnotes are half of a long article, so cutting them first halves the time to parse it.
_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<ref\b[^<>]*/>|<ref\b[^<>]*>(?:(?!<ref\b).)*?</ref\s*>", re.S | re.I)
_SWITCH = re.compile(r"__[A-Z]+__")
# A line that holds only links with a prefix lists categories or other languages, whatever their local names.
_CATEGORY_LINE = re.compile(r"^(?:\[\[[^\[\]|:\n]+:[^\[\] \n][^\[\]\n]*\]\] *)+$", re.M)
_UNSEEN_TAGS = frozenset(
    {"ref", "references", "gallery", "imagemap", "timeline", "graph", "score", "mapframe", "maplink"}
    | {"includeonly", "templatestyles", "templatedata", "style", "script", "indicator", "inputbox"}
)
_BLOCK_TAGS = frozenset({"p", "div", "blockquote", "br", "hr", "ul", "ol", "dl", "poem", "pre", "center"})
# One word, such as "The", may come first. A name with a nickname in quotes is bold in several parts.
_BOLD_OPENING = re.compile(r"(?:[^\s']+ )?[\"']{0,2}('''.+?'''(?:[ \"]+'''.+?''')*)")
# The parser leaves a tag as text if it is never closed or never opened.
_STRAY_TAG = re.compile(
    r"</?(?:big|br|center|div|font|li|ol|p|small|span|sub|sup|t[dhr]|ul)\b[^<>\n]*>", re.I
)
_EMPHASIS = re.compile(r"'{2,}")
_BULLETS = re.compile(f"^[ \t]*({BULLET}+)[ \t]*", re.M)
# What is left where a pronunciation or a footnote stood.
_LEFTOVERS = re.compile(r" \([ ,;]*\)|(?<=\()[ ,;]+| +(?=[,.](?:\s|$))")


def render(wikitext: str) -> str:
    """Return the text that a reader saw. Infoboxes become `field: value` lines, and rows `a | b | c`."""
    return _tidied(_render(_parse(wikitext), in_body=True))


def lead_of(wikitext: str) -> tuple[str, str | None]:
    lead = _parse(wikitext.partition("\n==")[0])
    lead.nodes = [node for node in lead.nodes if not _is_box(node)]
    marked_up = _render(lead, in_body=True).strip()
    bold = _BOLD_OPENING.match(marked_up)
    name = _tidied(bold[1]) if bold else ""
    if name.partition(" ")[0].islower():
        name = name[0].upper() + name[1:]
    return _tidied(marked_up), name if 1 < len(name) <= _MAX_NAME_CHARS else None


def _tidied(marked_up: str) -> str:
    lines = (_LEFTOVERS.sub("", " ".join(line.split())) for line in _EMPHASIS.sub("", marked_up).splitlines())
    text = "\n".join(line for line in lines if line.strip(BULLET + " ") or not line)
    text = _BULLETS.sub(lambda match: "  " * (len(match[1]) - 1) + "- ", text).replace(BULLET, "")
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")


def _is_box(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Template):
        return "\n" in node or "infobox" in node.name.lower()
    return isinstance(node, nodes.Tag) and node.tag == "table"


def _parse(wikitext: str) -> Wikicode:
    visible = _CATEGORY_LINE.sub("", _SWITCH.sub("", _UNSEEN.sub("", wikitext.replace(BULLET, ""))))
    # One unbalanced '' would otherwise leave the table or template around it unparsed.
    return mwparserfromhell.parse(visible, skip_style_tags=True)


def _render(code: Wikicode | None, *, in_body: bool = False) -> str:
    if code is None:
        return ""
    alone = _outside_sentences(code) if in_body else set()
    return "".join(
        _template(node, index in alone) if isinstance(node, nodes.Template) else _node(node)
        for index, node in enumerate(code.nodes)
    )


def _outside_sentences(code: Wikicode) -> set[int]:
    """Return the positions of the templates on lines that hold only templates."""
    outline = "".join(
        "T" if isinstance(node, nodes.Template) else re.sub(r"[^\s]+", "x", str(node)) for node in code.nodes
    )
    positions = (index for index, node in enumerate(code.nodes) if isinstance(node, nodes.Template))
    alone = set()
    for line in outline.split("\n"):
        on_line = [next(positions) for _ in range(line.count("T"))]
        if "x" not in line:
            alone.update(on_line)
    return alone


def _node(node: nodes.Node) -> str:
    match node:
        case nodes.Text():
            return _STRAY_TAG.sub("", node.value)
        case nodes.HTMLEntity():
            return encodable(node.normalize())
        case nodes.Heading():
            return f"\n{'#' * node.level} {_render(node.title).strip()}\n"
        case nodes.Wikilink():
            title = _render(node.title).strip()
            if ":" in title and (is_media_file(title) or title.lower().startswith("category:")):
                return ""
            return _render(node.text) or title.lstrip(":")
        case nodes.ExternalLink():
            return _render(node.title if node.brackets else node.url)
        case nodes.Tag():
            return _tag(node)
    return ""


def _template(node: nodes.Template, stands_alone: bool) -> str:
    name = " ".join(_render(node.name).replace("_", " ").lower().split()).removeprefix("template:")
    if _SILENT.fullmatch(name):
        return ""
    positional, named = [], {}
    for parameter in node.params:
        key, value = str(parameter.name).strip(), _render(parameter.value).strip()
        if value and key.isdecimal():
            positional.append(value)
        elif value:
            named[key] = value
    return show(Call(name, positional, named, str(node).count("\n") + 1, stands_alone))


def _tag(node: nodes.Tag) -> str:
    name = str(node.tag).strip().lower()
    if name in _UNSEEN_TAGS:
        return ""
    if name == "table":
        return "\n" + "\n".join(_rows(node)) + "\n"
    if name == "li":
        return BULLET if node.wiki_markup else f"\n{BULLET}{_render(node.contents)}"
    if name == "sup" and (power := _render(node.contents)).lstrip("-\u2212").isdecimal():
        return f"^{power}"
    contents = _render(node.contents)
    if name in _BLOCK_TAGS:
        return f"\n{contents}\n" if contents else "\n"
    return f" {contents}" if name == "dd" else contents


def _rows(table: nodes.Tag) -> list[str]:
    """Return a line for each row. A cell that spans rows is repeated, so that every line stands alone."""
    lines = []
    spanning: dict[int, tuple[str, int]] = {}
    for cells in _cells_by_row(table):
        row: list[str] = []
        waiting = list(reversed(cells))
        while waiting or len(row) in spanning:
            if len(row) in spanning:
                text, rows_left = spanning.pop(len(row))
            else:
                cell = waiting.pop()
                text, rows_left = one_line(_render(cell.contents)), _rowspan(cell)
            if rows_left > 1:
                spanning[len(row)] = text, rows_left - 1
            row.append(text)
        if any(row):
            lines.append(" | ".join(row))
    return lines


def _cells_by_row(table: nodes.Tag) -> list[list[nodes.Tag]]:
    rows: list[list[nodes.Tag]] = [[]]
    for child in table.contents.filter_tags(recursive=False):
        if child.tag in ("tr", "thead", "tbody"):
            rows += [*_cells_by_row(child), []]
        elif child.tag == "caption" or str(child).startswith("|+"):
            # The parser takes a caption for a cell that starts with a plus sign.
            child.contents = mwparserfromhell.parse(str(child.contents).removeprefix("+"))
            rows += [[child], []]
        elif child.tag in ("td", "th"):
            rows[-1].append(child)
    return [row for row in rows if row]


def _rowspan(cell: nodes.Tag) -> int:
    span = re.match(r"\s*(\d{1,4})", str(cell.get("rowspan").value)) if cell.has("rowspan") else None
    return int(span[1]) if span else 1
