"""The one reader of HTML, for imported pages and for filings."""

import pytest

from backsearch._text.html import read_html

RAISED = 'style="font-size:6.5pt;position:relative;top:-3.5pt"'
PAGES = {
    "struck by style": (
        'Pay <span style="text-decoration: line-through">$100 </span>$150',
        "Pay ~~$100~~ $150",
    ),
    "struck across tags": ("<del>$1<b>00</b><p>a night</p></del>$150", "~~$100~~\n~~a night~~\n$150"),
    "struck row": (
        '<table><tr style="text-decoration-line:line-through"><td>a<td>1</table>',
        "~~a~~ | ~~1~~",
    ),
    "struck by class": (
        "<style>@import url(a.css);.c1,p.c2{color:red;TEXT-DECORATION:line-through}</style>"
        '<p class="c0 c2">$100</p><p class=c3>$150',
        "~~$100~~\n$150",
    ),
    "struck font": (
        '<font style="text-decoration:line-through"><font size=2>1</font>0</font> 15',
        "~~10~~ 15",
    ),
    "unclosed font": ('<p><font style="text-decoration:line-through">10</p><p>15</font></p>', "~~10~~\n15"),
    "hidden": (
        'a<p hidden>b</p><div style="DISPLAY : none !important"><p>c</div><i style="opacity:0">d</i>',
        "a",
    ),
    "hidden by class": ("<style>/* .old */ .old { display: none }</style><p class=old>a<p>b", "b"),
    "hidden only in print": ("<style>@media print{.a{top:0}.b{display:none}}</style><p class=b>b", "b"),
    "shown by another rule": ("<style>.tab{display:none} .on .tab{display:block}</style><p class=tab>a", "a"),
    "shown by a later class": ("<style>.a{display:none}.b{display:block}</style><p class='b a'>a", "a"),
    "shown again inside": (
        '<div style="font-size:0">a<p style="font-size:0.9em">b</p></div>'
        '<div style="visibility:hidden">c<p style="visibility:visible">d</p></div>',
        "b\nd",
    ),
    "invisible cell": (
        '<table><tr><td>a<td>b<td>c<tr><td>1<td style="visibility:hidden">2<td>3</table>',
        "a | b | c\n1 |  | 3",
    ),
    "cdata": (
        "<ac:parameter>sql</ac:parameter>"
        "<ac:plain-text-body><![CDATA[where a<b &amp; c > 1]]></ac:plain-text-body>",
        "sql\nwhere a<b &amp; c > 1",
    ),
    "cdata in a script": ("<script>//<![CDATA[\nlet a;//]]></script>b", "b"),
    "time": (
        'By <time datetime="2024-03-01" />, or <time datetime="2025">later</time>',
        "By 2024-03-01, or later",
    ),
    "tick boxes": (
        'Yes <span style="font-family:\'Wingdings\',serif">o</span> No <font face="Wingdings">&#xF0FE;</font>'
        ' or <font face="Wingdings 2">T</font>',
        "Yes ☐ No ☑ or ☒",
    ),
    "raised but harmless": (f"1<span {RAISED}>st</span> Acme<span {RAISED}>®</span>", "1st Acme®"),
    "raised before a figure": (f"<span {RAISED}>1</span>200 units", "1 200 units"),
    "head never closed": ("<head><title>T</title><main>a</main>", "a"),
}


@pytest.mark.parametrize("is_filing", [False, True])
@pytest.mark.parametrize("name", PAGES)
def test_the_text_is_what_a_browser_shows(name, is_filing):
    page, text = PAGES[name]
    assert read_html(page, is_filing=is_filing)[1] == text


@pytest.mark.parametrize(
    "mark", ["<sup>1</sup>", f"<span {RAISED}>1</span>", '<i style="vertical-align:super">1</i>']
)
def test_a_raised_mark_does_not_join_its_figure(mark):
    assert read_html(f"<p>4,210{mark}")[1] == "4,210^1"
    assert read_html(f"<p>4,210{mark}", is_filing=True)[1] == "4,210 1"


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (
            "<tr><td rowspan=2>Staff<td>Oslo<td>120<tr><td>Bergen<td>90",
            "Staff | Oslo | 120\nStaff | Bergen | 90",
        ),
        (
            "<tr><td>Staff<td>Oslo<td rowspan=0>120<tr><td>All<td>Bergen",
            "Staff | Oslo | 120\nAll | Bergen | 120",
        ),
        ("<tr><td>Staff<td colspan=2>any<tr><td colspan=2>Other<td>90", "Staff | any | any\nOther |  | 90"),
        ("<thead><tr><td rowspan=9>a<td>b<td>c<tbody><tr><td>1<td>2<td>3", "a | b | c\n1 | 2 | 3"),
        ("<tr><td rowspan=2>a<td>b<td>c<tr><td>d<td>e<tr><td>1<td>2<td>3", "a | b | c\na | d | e\n1 | 2 | 3"),
        ("<tr><td>Staff<td>$<td>120", "Staff | $ | 120"),
    ],
)
def test_each_value_stays_in_its_column(rows, text):
    page = f"<table><thead><tr><th>Grade<th>City<th>Limit</thead>{rows}</table>"
    assert read_html(page)[1] == f"Grade | City | Limit\n{text}"


def test_a_table_that_lays_out_the_page_keeps_the_rows_of_one_inside_it():
    page = "<table><tr><td><h1>Limits</h1><table><tr><td>a<td>1<tr><td>b<td>2</table>Ask first.</table>"
    assert read_html(page)[1] == "Limits\na | 1\nb | 2\nAsk first."


@pytest.mark.parametrize("is_filing", [False, True])
@pytest.mark.parametrize(
    "rows",
    ["<td>a" * 201 + f"<tr><td>a<td colspan=200>{'h' * 80}" * 200, "<td rowspan=0>" * 1000 + "<tr>" * 1000],
    ids=["colspan", "rowspan"],
)
def test_merged_cells_cannot_make_a_small_page_enormous(rows, is_filing):
    with pytest.raises(ValueError, match="over 5 times as long"):
        read_html(f"<table><tr>{rows}</table>", is_filing=is_filing)
