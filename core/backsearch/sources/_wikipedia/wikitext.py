"""Turning wikitext into plain text, with no help from the wiki.

There are three passes, in MediaWiki's own order: tags, then templates and links, then lines and tables.
None goes back over its text, so markup that is never closed costs no more than any other.
"""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from backsearch._errors import PageUnavailableError
from backsearch._support.options import encodable
from backsearch.sources._wikipedia import templates
from backsearch.sources._wikipedia.templates import (
    BAR,
    BREAK,
    BULLET,
    ROW,
    TABLE_BAR,
    Template,
    literal,
    one_line,
)

MAX_WIKITEXT_CHARS = 2 * 1024 * 1024
"""Wikipedia's own limit on a page, which it counts in bytes."""
MAX_EXPANDED_CHARS = 10_000_000
"""Nested text counts once at each level, and a table's cell once for each row and column that it spans."""

# What a line or a repeated cell counts for, beyond its characters.
_COST_OF_A_STEP = 10
_MAX_NAME_CHARS = 200
# One word, such as "The", may come first. A name with a nickname in quotes is bold in several parts.
_BOLD_OPENING = re.compile(r"(?:[^\s']+ )?[\"']{0,2}('''.+?'''(?:[ \"]+'''.+?''')*)")
_EMPHASIS = re.compile(r"'{2,}")
_BREAKS = re.compile(f"[\n{BREAK}{ROW}]+")
_BULLETS = re.compile(f"^({BULLET}+) ?", re.M)
# What is left where a pronunciation or a footnote stood.
_LEFTOVERS = re.compile(r" \([ ,;]*\)|(?<=\()[ ,;]+| (?=[,.](?:\s|$))")


class Lead(NamedTuple):
    """An article's prose before its first heading."""

    text: str
    bold_name: str | None
    """The name in bold that it opens with, which by custom is its subject's."""


def render(wikitext: str) -> str:
    """The text that a reader saw. Infoboxes become `field: value` lines, and table rows `a | b | c`.

    Raises:
        PageUnavailableError: The page is over `MAX_WIKITEXT_CHARS` or `MAX_EXPANDED_CHARS`.
    """
    return _tidied(_marked_up(wikitext, prose_only=False))


def lead_of(wikitext: str) -> Lead:
    marked_up = _marked_up(wikitext.partition("\n==")[0], prose_only=True).strip(f" \t\r\n{BREAK}")
    bold = _BOLD_OPENING.match(marked_up, endpos=5 * _MAX_NAME_CHARS)
    name = _tidied(bold[1]) if bold else ""
    if name.partition(" ")[0].islower():
        name = name[0].upper() + name[1:]
    return Lead(_tidied(marked_up), name if 1 < len(name) <= _MAX_NAME_CHARS else None)


class _Allowance:
    """Bounds the two kinds of work that can outgrow the page: nesting, and cells that span."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED_CHARS

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise PageUnavailableError(
                "This page cannot be read: its tables and nested templates expand to over "
                f"{MAX_EXPANDED_CHARS:,} characters. Use another result."
            )


def _marked_up(wikitext: str, *, prose_only: bool) -> str:
    if len(wikitext) > MAX_WIKITEXT_CHARS:
        raise PageUnavailableError(
            f"This page cannot be read: it is over {MAX_WIKITEXT_CHARS:,} characters. Use another result."
        )
    allowance = _Allowance()
    pieces = _nested(_without_tags(templates.without_marks(encodable(wikitext))), allowance)
    text = "".join(_with_templates(line, prose_only) for line in _lines_of(pieces))
    return _blocks(_EXTERNAL_LINK.sub(r"\1", text), allowance, prose_only)


def _tidied(marked_up: str) -> str:
    broken = _BREAKS.sub(_as_newlines, _EMPHASIS.sub("", marked_up))
    spaced = (" ".join(line.split()) for line in broken.splitlines())
    text = _LEFTOVERS.sub("", "\n".join(line for line in spaced if line.strip(BULLET + " ") or not line))
    text = _BULLETS.sub(lambda match: "  " * (len(match[1]) - 1) + "- ", text).replace(BULLET, "")
    return templates.restored(re.sub(r"\n{3,}", "\n\n", text).strip("\n"))


def _as_newlines(run: re.Match[str]) -> str:
    return "\n" * (run[0].count("\n") + (run[0][0] != "\n"))


# Tags

_UNSEEN_TAGS = (
    "ref|references|gallery|imagemap|timeline|graph|score|mapframe|maplink|includeonly|templatestyles"
    "|templatedata|style|script|indicator|inputbox|categorytree"
)
_VERBATIM_TAGS = "nowiki|pre|math|chem|ce|source|syntaxhighlight|hiero"
_BLOCK_TAGS = "p|div|blockquote|br|hr|ul|ol|dl|dt|dd|poem|center|h[1-6]"
_INLINE_TAGS = (
    "abbr|b|bd[io]|big|cite|code|data|del|dfn|em|font|i|ins|kbd|mark|noinclude|onlyinclude|q|r[bpt]|ruby|s"
    "|samp|section|small|span|strike|strong|su[bp]|t(?:body|foot|head)|time|tt|u|var|wbr"
)
_OPAQUE = re.compile(rf"<!--|<(?:({_UNSEEN_TAGS})|({_VERBATIM_TAGS}))(?=[\s/>])[^<>]*+>", re.I | re.A)
_REF = re.compile(r"<ref\b", re.I)
_TAG = re.compile(
    rf"<(/?)(?:({_BLOCK_TAGS})|(table|caption|t[dhr]|li)|{_INLINE_TAGS})(?=[\s/>])([^<>]*+)>", re.I | re.A
)
# Tables hide a sort key before a figure, which would otherwise become its first digits.
_HIDDEN = re.compile(r"<span(?=[^<>]*?display: ?none)[^<>]*+>[^<>]*+</span>", re.I)
_POWER = re.compile(r"<sup>(?=[-+\u2212]?\d)|(?<=\d)<sup>(?!st|nd|rd|th|er?<|\W)", re.I)
_INDEX = re.compile(r"(?<=\d)<sub>(?=\d)", re.I)
_ENTITY = re.compile(r"&#?\w{1,32};", re.A)
_SWITCH = re.compile(r"__[A-Z]+__")
# A line that holds only links with a prefix lists categories or other languages, whatever their local names.
_CATEGORY_LINE = re.compile(r"^(?:\[\[[^\[\]|:\n]++:[^\[\] \n][^\[\]\n]*+\]\] *+)++$", re.M)
# Once the markup has gone, the cell `|<b>-5</b>` must not read as `|-`, which starts a row.
_BAR_BEFORE_MARKUP = re.compile(r"\|(?=<(?!!)|\[\[|\{\{(?!!))")
_PARAMETER = re.compile(r"\{\{\{[^{}|]*+\|?([^{}]*+)\}\}\}")


def _without_tags(wikitext: str) -> str:
    text = _HIDDEN.sub("", "".join(_visible_parts(_BAR_BEFORE_MARKUP.sub("| ", wikitext))))
    text = _TAG.sub(_as_markup, _INDEX.sub("_", _POWER.sub("^", text)))
    return _PARAMETER.sub(r"\1", _CATEGORY_LINE.sub("", _SWITCH.sub("", _unescaped(text))))


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda entity: literal(templates.without_marks(html.unescape(entity[0]))), text)


def _visible_parts(text: str) -> Iterator[str]:
    """The text less its comments and footnotes, with the inside of `<nowiki>` and its like made literal."""
    position = 0
    closings: dict[str, re.Match[str] | None] = {}
    while opening := _OPAQUE.search(text, position):
        yield text[position : opening.start()]
        position = opening.end()
        if opening[0].endswith("/>"):
            continue
        name = (opening[1] or opening[2] or "").lower()
        # No stretch of text is searched twice for the same closing tag.
        if name not in closings or ((known := closings[name]) and known.start() < position):
            pattern = rf"</{name}\s*>" if name else r"-->|\Z"
            closings[name] = re.compile(pattern, re.I).search(text, position)
        closing = closings[name]
        # A footnote that was left open must not swallow the article up to the end of the next one.
        if closing is None or (name == "ref" and _REF.search(text, position, closing.start())):
            continue
        if opening[2]:
            yield literal(_unescaped(text[position : closing.start()]))
        position = closing.end()
    yield text[position:]


def _as_markup(tag: re.Match[str]) -> str:
    closes, is_block, name, attributes = tag.groups()
    if not name:
        return BREAK if is_block else ""
    name = name.lower()
    if name == "li":
        return "" if closes else BREAK + BULLET
    if name == "table":
        return f"\n{TABLE_BAR}}}\n" if closes else f"\n{{{TABLE_BAR}\n"
    if name == "tr" or closes:
        return "" if closes else f"\n{TABLE_BAR}-\n"
    return f"\n{TABLE_BAR}{'+' * (name == 'caption')} {' '.join(attributes.split())} {TABLE_BAR} "


# Templates and links

# In a run of three, the bracket that is left over is the outer one of `[[[` and the inner one of `]]]`.
_BRACKETS = re.compile(r"(\{\{(?!\{(?!\{))|\}\}|\[\[(?!\[)|\]\](?!\](?!\])))")
_ARGUMENT_NAME = re.compile(rf"\s*+([^=\[\n{TABLE_BAR}{BREAK}]{{1,100}}+)\s*+=")
_EXTERNAL_LINK = re.compile(r"\[(?:(?:https?:|ftp:)?//|mailto:)[^\s\[\]]*+ *+([^\[\]\n]*+)\]", re.I)
_LONGEST_TITLE = 255


class _Link(str):
    """A link's text, whose bars and equals signs mean nothing to the template around it."""

    __slots__ = ()


_Piece = str | Template


def _nested(text: str, allowance: _Allowance) -> list[_Piece]:
    """The text between the outermost templates and links, and each of those. Unclosed brackets stay text."""
    pieces: list[_Piece] = []
    open_templates: list[int] = []
    open_links: list[int] = []
    for token in _BRACKETS.split(text):
        if token in ("{{", "[["):
            (open_templates if token == "{{" else open_links).append(len(pieces))
        elif token == "}}" and open_templates:
            start = open_templates.pop()
            while open_links and open_links[-1] > start:
                open_links.pop()
            pieces[start:] = [_template(pieces[start + 1 :], allowance)]
            continue
        elif token == "]]" and open_links and (not open_templates or open_links[-1] > open_templates[-1]):
            start = open_links.pop()
            pieces[start:] = [_link(pieces[start + 1 :], allowance)]
            continue
        pieces.append(token)
    return pieces


def _link(pieces: list[_Piece], allowance: _Allowance) -> _Link:
    inside = _joined(pieces)
    allowance.spend(len(inside))
    title, _, label = inside.partition("|")
    title = title.strip()
    if ":" in title and (templates.is_media_file(title) or title.lower().startswith("category:")):
        return _Link()
    return _Link((label.lstrip() or title.lstrip(":")).replace("|", BAR))


def _template(pieces: list[_Piece], allowance: _Allowance) -> Template:
    parts: list[list[_Piece]] = [[]]
    lines = 1
    for piece in pieces:
        if type(piece) is str:
            lines += piece.count("\n")
            rest_of_part, *new_parts = piece.split("|")
            parts[-1].append(rest_of_part)
            parts += ([text] for text in new_parts)
        else:
            parts[-1].append(piece)
    title = _joined(parts[0])
    allowance.spend(len(title))
    title = " ".join(title[:_LONGEST_TITLE].replace("_", " ").split())
    template = Template(title[9:] if title.lower().startswith("template:") else title, [], {}, lines)
    if templates.is_silent(template.name):
        return Template("", [], {}, lines)
    numbered: dict[int, str] = {}
    count = 0
    for first, *others in parts[1:]:
        assert isinstance(first, str)
        if named := _ARGUMENT_NAME.match(first):
            key, first = named[1].strip(), first[named.end() :]
        else:
            key = str(count := count + 1)
        if value := _argument(_joined([first, *others]), allowance):
            if key.isdecimal():
                numbered[int(key)] = value
            else:
                template.named[key] = value
    template.positional.extend(numbered[number] for number in sorted(numbered))
    return template


def _argument(text: str, allowance: _Allowance) -> str:
    allowance.spend(len(text))
    text = _EXTERNAL_LINK.sub(r"\1", text).rstrip()
    if "\n" in text:
        allowance.spend(_COST_OF_A_STEP * text.count("\n"))
        text = _blocks(text, allowance)
    return text.strip()


def _lines_of(pieces: list[_Piece]) -> Iterator[list[_Piece]]:
    """The pieces of each line. Lines that hold no template may come together."""
    line: list[_Piece] = []
    for piece in pieces:
        if isinstance(piece, str) and "\n" in piece:
            ending = piece.rindex("\n") + 1
            beginning = piece.index("\n") + 1
            yield [*line, piece[:beginning]]
            yield [piece[beginning:ending]]
            line = [piece[ending:]]
        else:
            line.append(piece)
    yield line


def _with_templates(line: list[_Piece], prose_only: bool) -> str:
    """One line of the page, outside any template."""
    if any(isinstance(piece, str) and piece.strip(" \t\r\n" + BREAK) for piece in line):
        return _joined([piece for piece in line if not (prose_only and _is_box(piece))])
    return _joined(line, (lambda template: "") if prose_only else templates.show_alone)


def _is_box(piece: _Piece) -> bool:
    return isinstance(piece, Template) and (piece.lines > 1 or "infobox" in piece.name)


def _joined(pieces: list[_Piece], show: Callable[[Template], str] = templates.show) -> str:
    """The pieces as running text. No template may run two figures together."""
    texts: list[str] = []
    at_template = False
    for piece in pieces:
        is_template = isinstance(piece, Template)
        text = show(piece) if isinstance(piece, Template) else piece
        at_template = at_template or is_template
        if text:
            if at_template and texts and texts[-1][-1].isdigit() and text[0].isdigit():
                texts.append(" ")
            texts.append(text)
            at_template = is_template
    return "".join(texts)


# Lines and tables

_LIST_MARKS = re.compile(r"[*#:;]+|-{4,}")
_TABLE_START = re.compile(r"[:\s]*+\{\|")
_ATTRIBUTES = re.compile(
    r"(?:\s*+(?:(?:col|row)span|style|class|v?align|bgcolor|width|scope|data-[\w-]++)"
    r"\s*+=\s*+(?:\"[^\"]*+\"|'[^']*+'|\S++))*+",
    re.I,
)
_SPAN = re.compile(r"(col|row)span\s*+=[\s\"']*+(\d{1,5})", re.I)
_WIDEST_SPAN = 1000  # as in HTML
_LONGEST_REPEATED = 60


@dataclass
class _Cell:
    lines: list[str]
    columns: int = 1
    rows: int = 1


@dataclass
class _Row:
    cells: list[_Cell] = field(default_factory=list)
    below: list[str] = field(default_factory=list)
    """Lines that belong to no column: a caption, a table inside a cell, or a row that a template makes."""


def _blocks(text: str, allowance: _Allowance, prose_only: bool = False) -> str:
    """The text with its headings, lists and tables laid out."""
    page: list[str] = []
    tables: list[list[_Row]] = []

    def close_table() -> None:
        lines = [] if prose_only else list(_table_lines(tables[-1], allowance))
        tables.pop()
        if tables:
            allowance.spend(_COST_OF_A_STEP * len(lines))
            tables[-1][-1].below += lines
        else:
            page.extend(["", *lines, ""])

    for line in text.replace(TABLE_BAR, "|").split("\n"):
        bare = line.strip()
        if line.startswith("=") and bare.endswith("=") and bare.strip("="):
            # A template may have closed the table, so it is taken to end with its section.
            while tables:
                close_table()
            level = min(len(bare) - len(bare.lstrip("=")), len(bare) - len(bare.rstrip("=")), 6)
            page += ["", f"{literal('#' * level)} {bare[level:-level].strip()}", ""]
        elif _TABLE_START.match(line):
            tables.append([_Row()])
        elif bare.startswith("|}"):
            if tables:
                close_table()
            if bare[2:]:
                (tables[-1][-1].below if tables else page).append(bare[2:])
        elif bare.startswith("|-") and not tables:
            tables.append([_Row()])  # A template opened it.
        elif tables:
            _add_to_table(tables[-1], line)
        else:
            page.append(_list_item(line))
    while tables:
        close_table()
    return "\n".join(page)


def _list_item(line: str) -> str:
    if marks := _LIST_MARKS.match(line):
        return BULLET * (marks[0].count("*") + marks[0].count("#")) + line[marks.end() :]
    return line


def _add_to_table(rows: list[_Row], line: str) -> None:
    bare, row = line.strip(), rows[-1]
    if bare.startswith("|-"):
        rows.append(_Row())
    elif bare.startswith("|+"):
        row.below += _cell(bare[2:]).lines
        rows.append(_Row())
    elif bare.startswith(("|", "!")):
        cells = bare[1:].replace("!!", "||") if bare[0] == "!" else bare[1:]
        row.cells += map(_cell, cells.split("||"))
    elif row.cells and not (bare.startswith(ROW) and row.cells[-1].lines[0].strip()):
        row.cells[-1].lines.append(_list_item(line))
    elif bare:
        row.below.append(_list_item(line))


def _cell(source: str) -> _Cell:
    attributes, bar, text = source.partition("|")
    if not bar:
        # The bar may be inside a template, as in `colspan=2 {{n/a}}`.
        found = _ATTRIBUTES.match(source) if "=" in source else None
        attributes, text = (found[0], source[found.end() :]) if found else ("", source)
    if not attributes:
        return _Cell([text])
    spans = {kind.lower(): max(int(count), 1) for kind, count in _SPAN.findall(attributes)}
    return _Cell([text], min(spans.get("col", 1), _WIDEST_SPAN), spans.get("row", 1))


def _table_lines(rows: list[_Row], allowance: _Allowance) -> Iterator[str]:
    """A line for each row. A cell is repeated wherever it spans, so each value stays under its heading."""
    laid_out: list[list[str]] = []
    from_above: dict[int, tuple[str, int]] = {}
    width = 0
    for row in rows:
        texts: list[str] = []
        waiting = row.cells[::-1]
        carried, from_above = (from_above, {}) if waiting else ({}, from_above)
        while waiting or carried:
            if len(texts) in carried or not waiting:
                text, rows_left = carried.pop(len(texts), ("", 1))
                spread = [text]
                allowance.spend(len(text) + _COST_OF_A_STEP)
            else:
                cell = waiting.pop()
                text, rows_left = one_line("\n".join(cell.lines)).replace("|", BAR), cell.rows
                width = max(width, len(texts) + 1)
                spread = [text] + [text if len(text) <= _LONGEST_REPEATED else ""] * (cell.columns - 1)
                allowance.spend((cell.columns - 1) * (len(spread[-1]) + _COST_OF_A_STEP))
            for text in spread:
                carried.pop(len(texts), None)
                if rows_left > 1:
                    from_above[len(texts)] = text, rows_left - 1
                texts.append(text)
        # A cell that is alone in its row is a subheading or a note.
        is_alone = len(row.cells) == 1 and len(texts) == row.cells[0].columns
        laid_out.append(texts[:1] if is_alone else texts)
    for row, texts in zip(rows, laid_out, strict=True):
        if any(texts):
            # Editors write colspan=99 for "to the end".
            yield f" {BAR} ".join(texts[:width])
        yield from row.below
