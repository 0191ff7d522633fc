"""Passages, snippets, and hybrid search deep in a long document."""

import os
import random
import subprocess
import sys
import threading

import pytest

from backsearch._text.passages import best_passages, passage_spans, snippet
from backsearch._text.terms import query_terms, term_prefixes
from backsearch.archive import Archive
from tests.archive.support import FILLER, LATE, WordModel, capture


@pytest.mark.parametrize(
    "text", [FILLER, "x" * 5000, "港は閉鎖された。" * 500, "a line\n\n" * 700, " short ", " "], ids=len
)
def test_passages_hold_the_whole_text_once(text):
    passages = [text[start:end] for start, end in passage_spans(text)]
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(len(passage) <= 1200 and (len(passage) >= 500 or len(passages) == 1) for passage in passages)


def test_the_best_passages_come_first_and_the_opening_fills_up():
    text = f"{FILLER}The strike began. {FILLER}The port strike ended. {FILLER}"
    first, second, third = best_passages(text, "port strikes", 3)
    assert "ended" in text[slice(*first)]
    assert "began" in text[slice(*second)]
    assert third == passage_spans(text)[0]


def test_the_snippet_is_the_sentence_that_answers(archive):
    """Rare words of the title choose the document, and do not pull the snippet to its boilerplate."""
    common = "Some participants favored raising the target range by 25 basis points."
    text = f"Effective June 15, 2023, the Desk keeps the target range. {FILLER}{common} {FILLER}"
    archive.add([capture("june", text, title="Minutes of June 14, 2023")])
    archive.add(capture(str(number), common, title="Minutes") for number in range(20))
    query = "June 2023 minutes some participants favored raising target range 25 basis points"
    assert archive.search(query, as_of=LATE).hits[0].snippet.startswith(common)


def test_prefixes_change_no_snippet():
    spellings = "dying die happy using used U.S. us Zürich zurich rate ratio “rates” skies sky 4.25 港"
    words = spellings.split()
    chance = random.Random(0)
    for _ in range(300):
        text = " ".join(f"It was said of {' '.join(chance.sample(words, 3))} today." for _ in range(20))
        query = " ".join(chance.sample(words, 3))
        weights = {term: chance.choice([1, 2]) for term in query_terms(query)}
        assert snippet(text, weights, prefixes=term_prefixes(query)) == snippet(text, weights)


@pytest.mark.parametrize("model", ["words", pytest.param(True, marks=pytest.mark.embedding)])
def test_a_hit_found_by_meaning_shows_the_passage_that_matched(tmp_path, request, model):
    if model == "words":
        request.getfixturevalue("word_model")
    archive = Archive(tmp_path / "a.db", hybrid=model)
    archive.add(
        [capture("long", FILLER + "A puppy. " * 150 + FILLER), capture("title", "", title="Taxes rose")]
    )
    for mode in ("hybrid", "dense"):
        best = archive.search("dog", as_of=LATE, mode=mode).hits[0]
        assert best.url.endswith("long")
        assert "puppy" in best.snippet
    assert len(archive.search("morning session", as_of=LATE).hits[0].snippet) <= 400


def test_embedding_uses_every_core_and_shows_progress(tmp_path, word_model, monkeypatch, capsys):
    """The four passages of one capture are embedded at the same time."""
    together, embed = threading.Barrier(4, timeout=30), WordModel.embed
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    monkeypatch.setattr(WordModel, "embed", lambda *arguments: (together.wait(), embed(*arguments))[1])
    assert (
        Archive(tmp_path / "a.db", hybrid="words").add([capture("a", FILLER[:3500])], progress=True).added
        == 1
    )
    assert "embedding" in capsys.readouterr().err


@pytest.mark.embedding
def test_the_model_can_be_downloaded_in_one_block_and_loaded_in_an_earlier_one(tmp_path):
    program = """
import sys
from backsearch import as_of
from backsearch.archive import Archive

with as_of(sys.argv[1]) as run:
    archive = Archive("a.db", hybrid=True)
    archive.add([{"url": "a", "text": "A puppy.", "crawl_date": "2020-01-01"}])
    assert archive.search("dog", as_of=run.as_of).hits
assert not run.warnings
"""
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path / "models")}
    for day in ("2024-01-01", "2021-01-01"):
        subprocess.run([sys.executable, "-c", program, day], cwd=tmp_path, env=environment, check=True)
    assert list((tmp_path / "models").glob("*/snapshots/*/tokenizer.json"))
