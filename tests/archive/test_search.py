import shutil
from pathlib import Path

import pytest

from backsearch.archive import Archive
from tests.archive.support import LATE, capture, found

TEXTS = {
    "fr": "Le Café de Zürich, à Łódź",
    "zh": "中国人民银行宣布降息。",
    "ja": "東京でラーメンを食べる",
    "us": "The U.S. cut rates to 4.25% on the Fed’s advice",
    "who": "WHO warns",
    "he": "שָׁלוֹם יִשְׂרָאֵל",
    "ar": "هٰذَا",
}


@pytest.mark.parametrize(
    ("query", "name"),
    [
        *[(query, "fr") for query in ("CAFE", "zurich", "lodz", 'cafe" AND (NEAR* -x:\0\ud83d')],
        *[(query, "us") for query in ("US", "4.25", "fed", "cutting", "the")],
        ("降息", "zh"),
        ("ラーメン", "ja"),
        ("what did the WHO say", "who"),
        *[(query, "he") for query in ("שלום", "ישראל", "שָׁלוֹם")],
        ("هذا", "ar"),
    ],
)
def test_words_are_found_in_any_spelling(archive, query, name):
    """Accents, case, inflection, unspaced scripts and query syntax do not stand in the way."""
    archive.add(capture(key, text) for key, text in TEXTS.items())
    assert found(archive, query) == [name]


@pytest.mark.parametrize(
    ("name", "query"),
    [
        *[(name, f"{name} profit") for name in ("M&M", "AT&T", "M&A", "T-Mobile", "Vitamin D", "Series A")],
        ("M&M", "m&m profit"),
        ("M&M", "M&M PROFIT"),
        ("M&S", "M & S profit"),
    ],
)
def test_a_stop_word_counts_in_a_name(archive, name, query):
    other = "Mobile vitamin series: profit, profit"
    archive.add([capture("named", f"{name} made some profit this year"), capture("other", other)])
    assert found(archive, query) == ["named", "other"]


@pytest.mark.parametrize("query", ["I'm after the bank’s profit", "A bank profit isn't", "bank AND profit"])
def test_the_ends_of_contractions_stay_stop_words(archive, query):
    archive.add([capture("bank", "bank profit"), capture("letters", "a m s t and")])
    assert found(archive, query) == ["bank"]


def test_domains_cover_subdomains_only(archive):
    """Both lists apply at once, and a mere suffix is not a subdomain."""
    archive.add(capture(f"https://{h}.example/{h}", "oil") for h in ("a", "x.a", "y.a", "ba"))
    hits = found(archive, "oil", allowed_domains=["a.example"], blocked_domains=["y.a.example"])
    assert sorted(hits) == ["a", "x.a"]


def test_snippets_and_excerpts_follow_the_query(archive):
    """The matching passage is quoted from deep in a page."""
    filler = "Nothing much happened in the morning session. " * 100
    archive.add([capture("a", f"{filler}The harbour strike ended on Monday. {filler}")])
    snippet = archive.search("strikes", as_of=LATE).hits[0].snippet
    page = archive.fetch("https://news.example/a", as_of=LATE, prompt="When did the strike end?")
    assert snippet.startswith("The harbour strike")
    assert len(snippet) <= 400
    assert (page.summary[:18], page.summary_kind) == ("The harbour strike", "excerpts")


def test_no_embeddings_means_bm25(archive):
    """The mode reported is the one used."""
    assert archive.search("oil", as_of=LATE, mode="hybrid").mode == "bm25"


@pytest.mark.filterwarnings("ignore:.*was indexed with tokenizer")
def test_format_1_still_opens(tmp_path):
    """A file written by the first release answers as it did then."""
    path = shutil.copy(Path(__file__).parents[1] / "fixtures" / "archive-v1.db", tmp_path)
    archive = Archive(path, create=False)
    assert found(archive, "cafe", "2026-01-04") == []
    assert found(archive, "cafe 降息", "2026-01-05") == ["a"]
    assert archive.fetch("https://news.example/a", as_of=LATE).text == "Rates were cut."
    assert archive.info().hosts == {"news.example": 2}


def test_a_title_with_blank_text(archive):
    """Such a capture is found, with an empty snippet."""
    archive.add([capture("a", " " * 500, title="Oil")])
    assert [hit.snippet for hit in archive.search("oil", as_of=LATE).hits] == [""]
