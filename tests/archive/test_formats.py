"""Archives written by earlier releases, and upgrading them.

Beside each stored hybrid archive are the results that it gave when it was written.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from backsearch import NoCaptureError
from backsearch._cli import main
from backsearch._text.terms import tokenizer_version
from backsearch.archive import Archive
from tests.archive.support import LATE, WordModel, capture, found

FIXTURES = Path(__file__).parents[1] / "fixtures"

pytestmark = pytest.mark.usefixtures("word_model")


def set_tokenizer(path, version):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE settings SET value = ? WHERE name = 'tokenizer'", (version,))


def stored(version, folder):
    path = Path(shutil.copy(FIXTURES / f"archive-v{version}-hybrid.db", folder))
    # Every PyStemmer release stems the fixtures' words alike, and only the part before this must match.
    with closing(sqlite3.connect(path)) as connection:
        (recorded,) = connection.execute("SELECT value FROM settings WHERE name = 'tokenizer'").fetchone()
    set_tokenizer(path, f"{recorded.rpartition('-')[0]}-{tokenizer_version().rpartition('-')[2]}")
    return Archive(path, create=False)


def recorded(version):
    return json.loads((FIXTURES / f"archive-v{version}-hybrid.json").read_text())


def results(archive, version):
    return [archive.search(**case["search"]) for case in recorded(version)]


def assert_as_recorded(archive, version):
    for result, case in zip(results(archive, version), recorded(version), strict=True):
        expected = [[url, pytest.approx(score, rel=1e-12)] for url, score in case["hits"]]
        assert [[hit.url, hit.score] for hit in result.hits] == expected


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_archive_keeps_its_order_and_scores(tmp_path, version):
    """Reading leaves the file as it is."""
    archive = stored(version, tmp_path)
    before = archive.path.read_bytes()
    assert_as_recorded(archive, version)
    if version < 3:  # these hold an "oil" that was published long before its capture
        assert found(archive, "oil", mode="bm25", max_age_days=30, as_of="2026-01-15")[-1] != "oil"
    assert archive.path.read_bytes() == before


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_archive_takes_later_captures(tmp_path, version):
    """Merging its segments keeps their terms, though pointed Hebrew is now split into fewer."""
    archive = stored(version, tmp_path)
    for number in range(20):
        archive.add([capture(f"new{number}", "oil port " * 50, "2031-01-01")])
    assert_as_recorded(archive, version)
    assert archive.info().format_version == version
    assert found(archive, "oil port", "2031-01-01", k=1)[0].startswith("new")


def test_removing_from_format_1_keeps_its_ranking(tmp_path):
    """The file moves to format 2, and its embeddings stay those of openings."""
    archive = stored(1, tmp_path)
    archive.add([capture("mistake", "oil port")])
    assert archive.remove(urls=["https://news.example/mistake"]) == 1
    assert_as_recorded(archive, 1)
    assert (archive.info().format_version, archive.info().embedded) == (2, "openings")


def test_one_command_upgrades_a_hybrid_archive(tmp_path, capsys):
    """It then answers as a new archive of the same captures does, in an open reader too."""
    archive, new = stored(1, tmp_path), Archive(tmp_path / "new.db", hybrid="words")
    archive.remove(urls=["https://news.example/gone"])
    new.import_file(archive.path)
    assert found(archive, "שלום", mode="bm25") == []
    assert found(archive, "dog slept door", mode="dense", k=1) != ["long"]

    assert main(["archive", "upgrade", str(archive.path)]) == 0
    assert "6 indexed again" in capsys.readouterr().out
    assert found(archive, "שלום", mode="bm25") == ["hebrew"]
    assert found(archive, "dog slept door", mode="dense", k=1) == ["long"]
    assert results(archive, 1) == results(new, 1)
    assert archive.info() == replace(new.info(), format_version=2)


def test_an_interrupted_upgrade_changes_nothing(tmp_path, monkeypatch):
    archive = stored(1, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(WordModel, "embed", lambda *_: 1 / 0)
        archive.upgrade()
    assert archive.info().format_version == 1
    assert_as_recorded(archive, 1)


def test_upgrading_takes_up_this_installations_tokenizer(archive):
    archive.add([capture("a", "oil")])
    set_tokenizer(archive.path, "0")
    assert main(["archive", "upgrade", str(archive.path)]) == 0
    assert Archive(archive.path).add([capture("b", "oil")]).added == 1
    assert sorted(found(archive, "oil", LATE)) == ["a", "b"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_withdrawal_moves_an_older_archive_to_format_3(tmp_path, version):
    archive = stored(version, tmp_path)
    url = results(archive, version)[0].hits[0].url
    archive.withdraw(url, on="2031-01-01")
    assert archive.info().format_version == 3
    assert_as_recorded(archive, version)
    with pytest.raises(NoCaptureError):
        archive.fetch(url, as_of="2031-01-01")


def test_a_stored_placeholder_date_is_never_visible(archive, tmp_path, monkeypatch):
    """Release 0.1.0 took 1970-01-01 for a date. Such a capture may be of any time, so it counts nowhere."""
    real = [capture("old", "oil lamps", "1850-01-01"), capture("a", "oil and gas")]
    clean = Archive(tmp_path / "clean.db")
    clean.add(real)
    archive.add(real)
    with monkeypatch.context() as patch:
        patch.setattr("backsearch._dates._PLACEHOLDER_DAYS", frozenset())
        archive.add([capture("june", "oil fell", "1970-01-01"), capture("old", "oil fell", "1900-01-01")])
    assert archive.search("oil", as_of=LATE) == clean.search("oil", as_of=LATE)
    assert (archive.fingerprint(LATE), archive.span()) == (clean.fingerprint(LATE), clean.span())
    assert archive.versions() == clean.versions()
    assert archive.fetch("https://news.example/old", as_of=LATE).text == "oil lamps"
    with pytest.raises(NoCaptureError):
        archive.fetch("https://news.example/june", as_of=LATE)
