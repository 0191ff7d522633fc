"""Wikitext becomes plain text with no help from the wiki. The articles are made up."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backsearch.sources._wikipedia.wikitext import lead_of, render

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
        "revenue: US$7.4 billion (2019)",
    ]


def test_an_infobox_is_known_by_its_shape_in_any_language():
    assert (
        render("{{Ficha de banco\n|nombre = Banco\n|sede = [[Puerto]]\n}}") == "nombre: Banco\nsede: Puerto"
    )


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
    "&#xD800;",
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_wikitext_renders_to_text_that_can_be_saved(wikitext):
    text = render(wikitext) + lead_of(wikitext).text
    assert text.encode().decode() == text
    assert "\x01" not in text


def test_deep_nesting_is_rendered():
    assert "core" in render("a " + "{{nowrap|<span>" * 300 + "core" + "</span>}}" * 300)
