"""Turning wikitext into plain text, with no help from the wiki."""

import re
from typing import NamedTuple

from backsearch._support.extras import requires_extra
from backsearch._support.options import encodable
from backsearch.sources._wikipedia import templates
from backsearch.sources._wikipedia.templates import BULLET

with requires_extra("web"):
    import mwparserfromhell
    from mwparserfromhell import nodes
    from mwparserfromhell.wikicode import Wikicode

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


class Lead(NamedTuple):
    """An article's prose before its first heading."""

    text: str
    bold_name: str | None
    """The name in bold that it opens with, which by custom is its subject's."""


def render(wikitext: str) -> str:
    """The text that a reader saw. Infoboxes become `field: value` lines, and table rows `a | b | c`."""
    return _tidied(_render(_parse(wikitext), in_body=True))


def lead_of(wikitext: str) -> Lead:
    lead = _parse(wikitext.partition("\n==")[0])
    lead.nodes = [node for node in lead.nodes if not _is_box(node)]
    marked_up = _render(lead, in_body=True).strip()
    bold = _BOLD_OPENING.match(marked_up)
    name = _tidied(bold[1]) if bold else ""
    if name.partition(" ")[0].islower():
        name = name[0].upper() + name[1:]
    return Lead(_tidied(marked_up), name if 1 < len(name) <= _MAX_NAME_CHARS else None)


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
    """The positions of the templates on lines that hold nothing but templates."""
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
            if ":" in title and (templates.is_media_file(title) or title.lower().startswith("category:")):
                return ""
            return _render(node.text) or title.lstrip(":")
        case nodes.ExternalLink():
            return _render(node.title if node.brackets else node.url)
        case nodes.Tag():
            return _tag(node)
    return ""


def _template(node: nodes.Template, stands_alone: bool) -> str:
    name = " ".join(_render(node.name).replace("_", " ").lower().split()).removeprefix("template:")
    if templates.is_silent(name):
        return ""
    positional, named = [], {}
    for parameter in node.params:
        key, value = str(parameter.name).strip(), _render(parameter.value).strip()
        if value and key.isdecimal():
            positional.append(value)
        elif value:
            named[key] = value
    return templates.show(templates.Call(name, positional, named, str(node).count("\n") + 1, stands_alone))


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
    """One line for each row. A cell that spans rows is repeated in each, so that every line stands alone."""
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
                text, rows_left = templates.one_line(_render(cell.contents)), _rowspan(cell)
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
