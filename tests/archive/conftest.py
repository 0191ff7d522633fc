import pytest

from backsearch.archive import Archive


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path / "news.db") as archive:
        yield archive
