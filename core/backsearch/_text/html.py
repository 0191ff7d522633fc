"""All the text that a browser would show of an HTML document. Importing this needs the `archive` extra.

An article extractor would drop a handbook's lists and a filing's tables. Recorded runs hold the text of
filings in their prompts, so the text of ordinary markup must stay the same, byte for byte.
"""

import re
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape
from itertools import groupby
from typing import NamedTuple

from backsearch._support.extras import requires_extra

with requires_extra("archive"):
    from lxml import etree  # type: ignore[import-untyped, unused-ignore]

_MAX_DEPTH = 2_000
_MAX_COLUMN_SPAN = 200
_MAX_REPEATED_CHARS = 80
# Merged cells are written out in each column, which could make a small page enormous.
_MAX_TABLE_GROWTH = 5
_MIN_TABLE_ALLOWANCE = 1_000_000
_CHARS_PER_CARRIED_CELL = 20
_CHUNK_CHARS = 65_536

_UNSEEN_TAGS = ("title", "script", "style", "template", "svg", "ix:header")
# The tags that start with ac: are Confluence's.
_BLOCK_LIST = """address article aside blockquote br caption center dd details div dl dt figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table td th tr ul
    ac:parameter ac:plain-text-body ac:rich-text-body ac:task-id ac:task-status ac:task-body"""
_BLOCK_TAGS = frozenset(_BLOCK_LIST.split())
# Tick boxes are letters in these fonts.
_SYMBOL_FONTS = {
    "wingdings": dict(zip("opqr¨þýxüû", "☐☐☐☐☐☑☒☒✓✗", strict=True)),
    "wingdings 2": dict(zip("£*RQSTPO", "☐☐☑☒☒☒✓✗", strict=True)),
}
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
_FONT_TAG = re.compile(r"<(/?)font(?=[\s>])", re.I)
_DECLARATION = re.compile(
    r"(?<![\w-])(display|visibility|opacity|font-size|font-family|text-decoration|vertical-align|position|top"
    r"|bottom)(?:-line)?\s*:\s*([^;!]{1,100})"
)
_ZERO = re.compile(r"0(\.0*)?[a-z%]*")
_FOOTNOTE_MARK = re.compile(r"(?!(st|nd|rd|th)\b)\w")


def read_html(page: str, *, is_filing: bool = False) -> tuple[str, str]:
    """Return the title and the text of a page. Raises `ValueError` with the limit that it exceeds.

    A table's row is one line, with bars between its cells. Text that is struck out is put between `~~`.

    Args:
        page: The HTML.
        is_filing: Whether to read it as a financial filing, whose cells are split, merged and nested only
            to line figures up, and whose raised text is a footnote's mark rather than a power.
    """
    reader = _Reader(is_filing, _MIN_TABLE_ALLOWANCE + _MAX_TABLE_GROWTH * len(page))
    parser = etree.HTMLParser(target=reader, huge_tree=True)
    page = _CDATA.sub(lambda section: escape(section[1]), page)
    # Old pages leave thousands of fonts open, and the parser looks at every open element for each stray end
    # tag. So it is given an empty element in place of each font tag, and the reader pairs them.
    page = _FONT_TAG.sub(lambda tag: "<basefont is-end " if tag[1] else "<basefont ", page) or " "
    for start in range(0, len(page), _CHUNK_CHARS):
        parser.feed(page[start : start + _CHUNK_CHARS])
    title_and_text: tuple[str, str] = parser.close()
    return title_and_text


class _Look(NamedTuple):
    """How text is shown, as far as that changes what it says."""

    is_invisible: bool = False
    has_no_size: bool = False
    is_struck_out: bool = False
    is_raised: bool = False
    is_preformatted: bool = False
    font: str = ""

    def inside(self, tag: str, style: Mapping[str, str]) -> "_Look":
        """Return the look of a child element, which inherits what its own tag and style do not set."""
        if not style and tag not in ("del", "s", "strike", "sup", "pre") and not self.is_raised:
            return self
        visibility, size = style.get("visibility"), style.get("font-size")
        has_line = tag in ("del", "s", "strike") or "line-through" in style.get("text-decoration", "")
        is_moved_up = style.get("position") == "relative" and (
            style.get("top", "").startswith("-") or style.get("bottom", "-")[:1] not in "-a"
        )
        is_raised = tag == "sup" or style.get("vertical-align") == "super" or is_moved_up
        return _Look(
            is_invisible=visibility in ("hidden", "collapse") if visibility else self.is_invisible,
            has_no_size=bool(_ZERO.fullmatch(size)) if size else self.has_no_size,
            is_struck_out=self.is_struck_out or has_line,
            is_raised=tag not in _BLOCK_TAGS and (self.is_raised or is_raised),
            is_preformatted=self.is_preformatted or tag == "pre",
            font=style.get("font-family", self.font).partition(",")[0].strip("'\" "),
        )


@lru_cache(maxsize=1024)
def _declarations(style: str) -> dict[str, str]:
    return {name: value.strip() for name, value in _DECLARATION.findall(style.lower())}


def _class_styles(sheet: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each class that has one plain rule, with its declarations. Word processors export such sheets."""
    sheet = re.sub(r"/\*.*?(\*/|\Z)|<!--|@import[^;]*;?", "", sheet, flags=re.S)
    mentions, depth = Counter(re.findall(r"\.([\w-]+)", sheet)), 0
    for rule in sheet.split("}"):
        selectors, _, declarations = rule.partition("{")
        for selector in selectors.split(",") if depth == 0 and "{" not in declarations else ():
            if (name := re.fullmatch(r"\w*\.([\w-]+)", selector.strip())) and mentions[name[1]] == 1:
                yield name[1], _declarations(declarations)
        depth = max(depth + rule.count("{") - 1, 0)  # the rules inside @media are not plain


@dataclass
class _Flow:
    """The text of a page or a cell, as it is gathered into lines."""

    raised_mark: str
    separator: str
    lines: list[str] = field(default_factory=list)
    pieces: list[tuple[str, _Look]] = field(default_factory=list)

    def end_line(self, *, keep_spaces: bool = False) -> None:
        if not self.pieces:
            return
        parts: list[str] = []
        was_raised = False
        runs = groupby(self.pieces, lambda piece: (piece[1].is_struck_out, piece[1].is_raised))
        for (is_struck_out, is_raised), pieces in runs:
            text = "".join(text for text, _ in pieces)
            # A footnote's number must not become a digit of the figure before or after it.
            if is_raised and parts and _FOOTNOTE_MARK.match(text) and not parts[-1][-1].isspace():
                parts.append(self.raised_mark)
            elif was_raised and text[0].isdigit() and parts[-1][-1].isalnum():
                parts.append(" ")
            if is_struck_out and (words := text.strip()):
                text = text.replace(words, f"~~{words}~~", 1)
            parts.append(text)
            was_raised = is_raised
        line, self.pieces = "".join(parts), []
        if line.strip():
            self.lines.append(line.strip("\n") if keep_spaces else " ".join(line.split()))

    def text(self) -> str:
        self.end_line()
        return self.separator.join(self.lines)


@dataclass
class _Cell:
    start: int
    end: int
    rows_below: int
    flow: _Flow
    text: str = ""


class _Table:
    def __init__(self, reader: "_Reader") -> None:
        self._reader = reader
        self._rows: list[list[_Cell]] = [[]]
        self._from_above: deque[_Cell] = deque()

    def add_row(self, *, starts_group: bool = False) -> None:
        """Start a row. A cell spans no rows outside its own head, body or foot."""
        self._rows[-1] += self._from_above
        above = [] if starts_group else [cell for cell in self._rows[-1] if cell.rows_below]
        self._reader.spend(_CHARS_PER_CARRIED_CELL * len(above))
        self._from_above = deque(map(self._carried_down, above))
        self._rows.append([])

    def _carried_down(self, cell: _Cell) -> _Cell:
        is_repeated = not self._reader.is_filing and len(cell.flow.text()) <= _MAX_REPEATED_CHARS
        return _Cell(cell.start, cell.end, cell.rows_below - 1, cell.flow if is_repeated else _Flow("", ""))

    def add_cell(self, attributes: Mapping[str, str]) -> _Flow:
        row = self._rows[-1]
        start = row[-1].end if row else 0
        while self._from_above and self._from_above[0].start <= start:
            row.append(self._from_above.popleft())
            start = max(start, row[-1].end)
        columns = min(_span(attributes, "colspan") or 1, _MAX_COLUMN_SPAN)
        rows_below = _span(attributes, "rowspan") - 1  # 0 means all the rest, as -1 never counts down to 0
        row.append(_Cell(start, start + columns, rows_below, _Flow(self._reader.raised_mark, " ")))
        return row[-1].flow

    def lines(self) -> Iterator[str]:
        """Yield the rows, in the fewest columns that keep each cell under its headings."""
        self.add_row(starts_group=True)
        rows = [cells for row in self._rows if (cells := self._with_text(row))]
        columns: list[int] = []
        for cell in sorted((cell for row in rows for cell in row), key=lambda cell: cell.end):
            if not columns or columns[-1] < cell.start:
                columns.append(cell.end - 1)
        for row in rows:
            texts: list[str] = []
            for cell in row:
                first, last = bisect_left(columns, cell.start), bisect_left(columns, cell.end)
                copies = last - first if self._is_repeated(cell) else 1
                texts += [""] * (first - len(texts)) + [cell.text] * copies
            self._reader.spend(sum(len(text) + len(" | ") for text in texts))
            yield " | ".join(texts)

    def _with_text(self, row: list[_Cell]) -> list[_Cell]:
        """Return the cells that have text. A filing's signs and brackets are put back on their figures."""
        cells: list[_Cell] = []
        for cell in row:
            cell.text = cell.flow.text()
            before = cells[-1].text if cells and self._reader.is_filing else ""
            if cell.text in (")", "%", ")%", "%)") and 0 < len(before) <= _MAX_REPEATED_CHARS:
                cells[-1].text += cell.text
            elif cell.text and before in ("$", "(", "$(", "€", "£", "¥"):
                cells[-1].text += cell.text
                cells[-1].end = cell.end
            elif cell.text:
                cells.append(cell)
        return cells

    def _is_repeated(self, cell: _Cell) -> bool:
        """Whether a merged cell is written in each of its columns. In a filing, only a heading is."""
        if not cell.start or len(cell.text) > _MAX_REPEATED_CHARS:
            return False
        return not self._reader.is_filing or bool(re.search(r"[A-Za-z]|^(19|20)\d\d$", cell.text))


def _span(attributes: Mapping[str, str], name: str) -> int:
    number = re.match(r"\s*([0-9]{1,5})", attributes.get(name, ""))
    return int(number[1]) if number else 1


class _Element(NamedTuple):
    """An open element, and where the text and the cells inside it go."""

    tag: str
    look: _Look
    flow: _Flow
    table: _Table | None = None
    is_unseen: bool = False


class _Reader:
    """Receives the events of lxml's parser."""

    def __init__(self, is_filing: bool, allowance: int) -> None:
        self.is_filing = is_filing
        self.raised_mark = " " if is_filing else "^"
        self._allowance = allowance
        self._page = _Flow(self.raised_mark, "\n")
        self._open = [_Element("", _Look(), self._page)]
        self._depth = 0
        self._title: list[str] = []
        self._sheet: list[str] = []
        self._classes: dict[str, tuple[int, dict[str, str]]] = {}
        self._unwritten_time = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        parent = self._open[-1]
        if "is-end" in attributes:
            if parent.tag == "basefont":
                self._open.pop()
            return
        self._depth += tag != "basefont"
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"its HTML is nested more than {_MAX_DEPTH:,} deep")
        style = self._style(attributes)
        display = style.get("display", "none" if "hidden" in attributes else "")
        is_removed = display == "none" or _ZERO.fullmatch(style.get("opacity", ""))
        if parent.is_unseen or tag in _UNSEEN_TAGS or is_removed:
            self._open.append(parent._replace(tag=tag, is_unseen=True))
            return
        self._break_at(parent, tag)
        flow, table = parent.flow, parent.table
        if tag == "table":
            table = None if self.is_filing and (table or flow is not self._page) else _Table(self)
        elif table and tag in ("tr", "thead", "tbody", "tfoot"):
            table.add_row(starts_group=tag != "tr")
        elif table and tag in ("td", "th"):
            flow = table.add_cell(attributes)
        self._open.append(_Element(tag, parent.look.inside(tag, style), flow, table))
        if tag == "sup":
            self.data(self.raised_mark)
        elif tag == "time":
            self._unwritten_time = attributes.get("datetime", "")

    def end(self, tag: str) -> None:
        if tag == "basefont":
            return
        self._depth -= 1
        while self._open[-1].tag == "basefont":
            self._open.pop()
        if tag == "time":  # Confluence writes a date as an empty element.
            self.data(self._unwritten_time)
        element = self._open.pop()
        if tag == "style":
            for name, declarations in _class_styles("".join(self._sheet)):
                self._classes[name] = len(self._classes), declarations
            self._sheet = []
        if element.is_unseen:
            return
        self._break_at(element, tag)
        if tag == "table" and element.table:
            element.flow.lines += element.table.lines()
            element.flow.separator = "\n"  # A cell that holds a table lays out a part of the page.

    def data(self, text: str) -> None:
        element, self._unwritten_time = self._open[-1], ""
        look, text = element.look, text.replace("\u200b", "")
        if element.tag == "style":
            self._sheet.append(text)
        elif element.tag == "title" and not self._open[-2].is_unseen:
            self._title.append(text)
        elif text and not (element.is_unseen or look.is_invisible or look.has_no_size):
            if symbols := _SYMBOL_FONTS.get(look.font):
                # Word writes these fonts' letters in a private range, 0xF000 higher.
                text = "".join(symbols.get(chr(ord(each) % 0xF000), each) for each in text)
            element.flow.pieces.append((text, look))

    def close(self) -> tuple[str, str]:
        return "".join(self._title), self._page.text()

    def spend(self, chars: int) -> None:
        """Count the work of writing out tables against the page's allowance."""
        self._allowance -= chars
        if self._allowance < 0:
            raise ValueError(
                f"its merged or nested cells would make its text over {_MAX_TABLE_GROWTH} times as long"
            )

    def _style(self, attributes: Mapping[str, str]) -> dict[str, str]:
        """Return an element's declarations. A later rule outranks an earlier one, and its own style all."""
        style = {"font-family": attributes["face"][:100].lower()} if "face" in attributes else {}
        rules = (self._classes[name] for name in attributes.get("class", "").split() if name in self._classes)
        for _, declarations in sorted(rules, key=lambda rule: rule[0]):
            style |= declarations
        return style | _declarations(attributes.get("style", ""))

    def _break_at(self, element: _Element, tag: str) -> None:
        if tag in _BLOCK_TAGS:
            element.flow.end_line(keep_spaces=element.look.is_preformatted and element.flow is self._page)
