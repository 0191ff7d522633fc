import pytest

from backsearch.archive import Archive
from tests.archive.support import WordModel


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path / "news.db") as archive:
        yield archive


@pytest.fixture
def word_model(monkeypatch):
    """Hybrid archives with no download. `make test-embedding` runs the real model."""
    monkeypatch.setattr("backsearch.archive._embeddings._loaded", WordModel)
