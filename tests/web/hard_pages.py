"""Wikitext that is costly to render, at any size. Run, it renders one shape at 2 MB under a memory cap."""

import resource
import sys

from backsearch import PageUnavailableError
from backsearch.sources._wikipedia.wikitext import MAX_WIKITEXT_CHARS, lead_of, render

MEMORY_CAP_BYTES = 600 * 1024 * 1024

# What each page starts with, what it repeats, and what closes each repetition at the end.
SHAPES = {
    "unclosed templates": ("", "{{a|", ""),
    "unclosed links": ("", "[[a|", ""),
    "unclosed external links": ("", "[http://a b ", ""),
    "unclosed footnotes": ("", "<ref>a", ""),
    "footnotes closed at the end": ("", "<ref>a", "</ref>"),
    "unclosed nowiki": ("", "<nowiki>a", ""),
    "unclosed tags": ("", "<span a=", ""),
    "unclosed tables": ("", "{|\n|a\n", ""),
    "one long tag": ("<span ", "display:none ", ""),
    "braces": ("", "{", "}"),
    "nested templates": ("", "{{nowrap|a", "}}"),
    "nested unknown templates": ("", "{{a|1|\n\n\n", "}}"),
    "nested links": ("", "[[a", "]]"),
    "dense article": ("", "A [[b|c]] of {{convert|5|km}}, ''d''.<ref>{{cite|e}}</ref> {{f|1|g=2}}\n", ""),
    "small templates": ("", "{{a|1}}", ""),
    "one long template": ("{{a", "|1", "}}"),
    "dense table": ("{|\n", "|-\n|1||2||3\n", ""),
    "rowspan": ("{|\n", "|-\n|rowspan=9999|a\n", ""),
    "colspan": ("{|\n", "|-\n|colspan=9999 rowspan=9999|a\n", ""),
    "quotes": ("", "'''a'' ", ""),
    "entities": ("", "&#91;", ""),
    "spaces": ("{{a|", " ", "}}"),
    "commas": ("(", " ,", ""),
    "categories": ("", "[[a:b]] ", "x"),
}


def page(shape, size):
    start, repeated, closing = SHAPES[shape]
    times = (size - len(start)) // len(repeated + closing)
    return start + repeated * times + closing * times


def outcome(wikitext):
    try:
        render(wikitext)
        lead_of(wikitext)
    except PageUnavailableError:
        return "refused"
    return "read"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    print(outcome(page(sys.argv[1], MAX_WIKITEXT_CHARS)))
