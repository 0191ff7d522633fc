"""Wikitext becomes plain text with no help from the wiki. The articles are made up."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backsearch import PageUnavailableError
from backsearch.sources._wikipedia.wikitext import MAX_WIKITEXT_CHARS, lead_of, render
from tests.web import hard_pages

INFOBOX = """{{Infobox company
| name = Harbour Bank
| logo = Harbour.svg
| logo_size = 200px
| traded_as = {{ubl|{{NASDAQ|HRBR}}|[[Index 500]] component}}
| founded = {{Start date and age|1983|10|7}}<br />[[Port Town, Westland|Port Town]]
| key_people = {{plainlist|
* The chair ([[Chief executive officer|CEO]])
* The treasurer
}}
| revenue = {{Increase}} {{US$|7.4&nbsp;billion|link=yes}} (2019)<ref name="a/b">{{cite web}}</ref>
| parent = <!-- none -->
}}"""


def test_an_infobox_gives_a_line_for_each_value():
    assert render(INFOBOX).splitlines() == [
        "name: Harbour Bank",
        "traded as: NASDAQ: HRBR; Index 500 component",
        "founded: 1983-10-07; Port Town",
        "key people: The chair (CEO); The treasurer",
        "revenue: ▲ US$7.4 billion (2019)",
    ]


def test_an_infobox_is_known_by_its_shape_in_any_language():
    text = render("{{Ficha de banco\n|nombre = Banco\n|sede = [[Puerto]]\n}}")
    assert text == "Ficha de banco\nnombre: Banco\nsede: Puerto"


def test_a_table_gives_a_line_for_each_row():
    table = """{| class="wikitable"
|+ Results
! Year !! Half !! Profit
|-
| rowspan="2" | 2019 || first || style="color:red" | {{US$|5}} ''million
|-
| second || +7
|-
| 2020
|
| {{n/a}}
|}"""
    assert render(table).splitlines() == [
        "Results",
        "Year | Half | Profit",
        "2019 | first | US$5 million",
        "2019 | second | +7",
        "2020 | | n/a",
    ]


@pytest.mark.parametrize(
    ("wikitext", "text"),
    [
        (
            "A '''bold''' [[bank]]s, [[Port Town|port]] and [https://a.example site].",
            "A bold banks, port and site.",
        ),
        ("== History ==\n* one\n** two\n# three", "## History\n\n- one\n  - two\n- three"),
        ("It is {{convert|5|km|mi}} long.", "It is 5 km long."),
        ("It is {{convert|5|to|7|km|mi|0}} long.", "It is 5 to 7 km long."),
        ("It is {{cvt|6|ft|2|in|m}} tall.", "It is 6 ft 2 in tall."),
        ("It is {{convert|5|km|0}} long.", "It is 5 km long."),
        ("{{As of|2020|5}}, it had {{formatnum:1200}} staff.", "As of 2020-05, it had 1200 staff."),
        ("The {{lang|fr|Banque}} ({{IPAc-en|b|a}}) lends.{{sfn|Book|2001}}", "The Banque lends."),
        ("The {{Some new template|lender|style=x}} lends.{{Citation needed|date=May}}", "The lender lends."),
        ("{{About|the bank|the port|Port}}{{Use dmy dates}}\nText.\n{{Main|Other}}", "Text."),
        ("Text.<ref>Note</ref><ref name=a /> More.<!-- unseen -->__NOTOC__", "Text. More."),
        ("[[File:A.jpg|thumb|A [[b]]]][[Datei:B.PNG|mini]]Text.\n[[Kategorie:Bank|B]]\n[[de:Bank]]", "Text."),
        ("[[Port Town: A History]]", "Port Town: A History"),
        ("10<sup>6</sup> &amp; <nowiki>[[x]]</nowiki>", "10^6 & [[x]]"),
        ("<table><tr><th>a</th><td>b</td></tr><tr><td>c</td></tr></table>", "a | b\nc"),
        ("{{Current events|year=2020|content=\n;Business\n*Topic\n**Item}}", "Business\n- Topic\n  - Item"),
        ("<center>Never closed</span> and 1 <b", "Never closed and 1 <b"),
        ("Unclosed {{template and [[link", "Unclosed {{template and [[link"),
    ],
)
def test_markup(wikitext, text):
    assert render(wikitext) == text


@pytest.mark.parametrize(
    ("wikitext", "text"),
    [
        ("Born {{birth date and age|1950|1|2}} here", "Born 1950-01-02 here"),
        ("Born {{birth year and age|1950}} here", "Born 1950 here"),
        ("Aged {{age|1950|1|2}} in {{CURRENTYEAR}} or {{#time:Y}} here", "Aged in or here"),
        ("See {{:Other page}} {{#property:P169}} {{#invoke:Data|rate}} {{PAGENAME}} here", "See here"),
    ],
)
def test_nothing_is_worked_out_from_the_clock_or_another_page(wikitext, text):
    assert render(wikitext) == text


@pytest.mark.parametrize(
    ("wikitext", "name"),
    [
        (
            f"{{{{About|'''x'''}}}}\n{INFOBOX}\n[[File:A.jpg|'''Office''']]\n'''Harbour Bank''' lends.",
            "Harbour Bank",
        ),
        ("The '''''Port Town'' Gazette''' is a paper.", "Port Town Gazette"),
        ("'''Harbour''' \"'''Old'''\" '''Bank''' or '''HB''' lends.", 'Harbour "Old" Bank'),
        ("An '''anchor''' holds.", "Anchor"),
        ("The '''eTide''' is a gauge.", "eTide"),
        ("This is a list of '''banks'''.", None),
        ("Nothing is bold.\n== Later ==\n'''Bold'''", None),
    ],
)
def test_bold_name(wikitext, name):
    assert lead_of(wikitext).bold_name == name


PIECES = [
    "{{",
    "}}",
    "{{convert|",
    "{{dts|",
    "[[",
    "]]",
    "|",
    "=",
    "\n",
    "{|",
    "|}",
    "|-",
    "|+",
    "rowspan=2|",
]
PIECES += [
    "<ref>",
    "</ref>",
    "<table>",
    "</table>",
    "<br>",
    "'''",
    "*",
    ":",
    "1",
    "a",
    " ",
    "&#0;",
    "&#xFDD0;",
    "<nowiki>",
    "</nowiki>",
    "<td colspan=2>",
    "{{val|",
    "{{frac|",
    "&#xD800;",
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_wikitext_renders_to_text_that_can_be_saved(wikitext):
    text = render(wikitext) + lead_of(wikitext).text
    assert text.encode().decode() == text
    assert not any("\ufdd0" <= character <= "\ufdef" for character in text)


def test_deep_nesting_is_rendered():
    assert "core" in render("a " + "{{nowrap|<span>" * 300 + "core" + "</span>}}" * 300)


@pytest.mark.parametrize(
    ("wikitext", "text"),
    [
        ("{{USD|45|million}}", "USD 45 million"),
        ("{{US$|45|2010}}", "US$45 (2010)"),
        ("3{{e|8}}", "3\u00d710^8"),
        ("{{val|1.5|0.2|e=6|u=m}}", "(1.5 ± 0.2)\u00d710^6 m"),
        ("1{{frac|4}}", "1 1/4"),
        ("{{frac|2|1|4}}", "2 1/4"),
        ("{{decrease}}2.1", "▼2.1"),
        ("{{minus}}4", "\u22124"),
        ("{{dts|2019|March|4}}", "2019 March 4"),
        ("{{convert|5|to(-)|7|km}}", "5 to 7 km"),
        ("{{convert|2=km|1=5}}", "5 km"),
        ("{{nowrap|1200}}", "1200"),
        ("10<sup>n</sup> on the 1<sup>st</sup>", "10^n on the 1st"),
        ('<span style="display:none">003</span>3', "3"),
        ("5&nbsp;000 &#124; <math>x_{{1}}</math>", "5 000 | x_{{1}}"),
        # No rule knows these.
        ("{{CHF|45|million}}", "CHF 45 million"),
        ("{{Height|ft=5|in=11}}", "Height (ft: 5, in: 11)"),
        ("{{Marriage|a clerk|end=divorced}}", "a clerk (end: divorced)"),
        ("{{Score|1|234}}", "Score 1, 234"),
        ("3{{Power|8}}", "3 Power 8"),
        ("5{{Some dash}}7", "5 7"),
        ("{{Glow|12 ships}}", "12 ships"),
        ("{{NZL}}", "NZL"),
        ("9{{Who|date=May 2020|reason=Said in 2019}}", "9"),
    ],
)
def test_a_figure_is_neither_changed_nor_lost(wikitext, text):
    assert render(f"It is {wikitext} now.") == f"It is {text} now."


def test_templates_on_lines_of_their_own_are_rows():
    box = """{{POV|section|date=May 2020}}
{{Election box begin|title=Northby}}
{{Election box winning candidate|party=Red|votes=2010|change={{decrease}}3}}
{{Election box hold|winner=Red}}{{Medal|1996|Singles}}
{{Election box turnout
|votes=3500
|percentage=61
}}
{{Election box end}}"""
    assert render(box).splitlines() == [
        "Election box begin | title: Northby",
        "Election box winning candidate | party: Red | votes: 2010 | change: ▼3",
        "Election box hold | winner: Red",
        "Medal | 1996 | Singles",
        "Election box turnout",
        "votes: 3500",
        "percentage: 61",
    ]
    assert lead_of(box + "\n'''Northby''' votes.") == ("Northby votes.", "Northby")


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (
            ["! rowspan=2 | Firm !! colspan=2 | Party !! rowspan=2 | Lead", "! Red !! Blue", "|A||41||38||3"],
            ["Firm | Party | Party | Lead", "Firm | Red | Blue | Lead", "A | 41 | 38 | 3"],
        ),
        (["|colspan=2 rowspan='2'|a||b", "|c"], ["a | a | b", "a | a | c"]),
        (["|a||b||c", "|colspan=2 {{n/a}}||3"], ["a | b | c", "n/a | n/a | 3"]),
        (["|a||b||rowspan=2|c", "|d", "|e||f||g"], ["a | b | c", "d | | c", "e | f | g"]),
        (["|a||b||c", "|colspan=3|Note", "|d||colspan=99|e"], ["a | b | c", "Note", "d | e | e"]),
        (["|a||b||c", f"|colspan=2|{'x' * 61}||d"], ["a | b | c", f"{'x' * 61} | | d"]),
        (["|{{val|-5}}\n|<b>+6</b>\n|[[a|-7]]"], ["-5 | +6 | -7"]),
        (["|a||{{flagicon|b}}||colspan=2|c", "|1||2||3||4"], ["a | | c | c", "1 | 2 | 3 | 4"]),
        (["!a!!b\n{{Poll|1|2}}", "{{Poll|3|4}}"], ["a | b", "Poll | 1 | 2", "Poll | 3 | 4"]),
        (["|a\n{|\n|1||2\n|}\n|b"], ["a | b", "1 | 2"]),
    ],
)
def test_each_value_stays_under_its_heading(rows, lines):
    assert render("{|\n" + "\n|-\n".join(rows) + "\n|}").splitlines() == lines


def test_a_table_that_is_not_closed_ends_with_its_section():
    assert render("{|\n|a||b\n== Next ==\nText.") == "a | b\n\n## Next\n\nText."


def test_a_footnote_that_is_not_closed_hides_no_prose():
    assert render("A<ref>b. C.<ref>d</ref> E.") == "Ab. C. E."


def test_a_page_over_wikipedias_own_limit_is_refused():
    with pytest.raises(PageUnavailableError, match="2,097,152 characters"):
        render("a" * (MAX_WIKITEXT_CHARS + 1))


@pytest.mark.parametrize("shape", hard_pages.SHAPES)
def test_costly_markup_is_read_on_a_small_page(shape):
    assert hard_pages.outcome(hard_pages.page(shape, 1000)) == "read"


@pytest.mark.full_size
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("shape", hard_pages.SHAPES)
def test_the_largest_page_is_read_or_refused_under_a_memory_cap(shape):
    outgrows_its_page = shape.startswith("nested") or shape in ("rowspan", "colspan", "unclosed tables")
    outcome = subprocess.check_output([sys.executable, hard_pages.__file__, shape], text=True)
    assert outcome.strip() == ("refused" if outgrows_its_page else "read")
