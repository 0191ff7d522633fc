from dataclasses import replace

import pytest

from backsearch.sources._wikipedia import api
from tests.web import articles
from tests.web.mediawiki import MediaWiki
from tests.web.wayback import FakeWayback


@pytest.fixture(autouse=True)
def always_end_pauses(end_pauses):
    """Most of these sources are paced."""


@pytest.fixture(scope="session")
def real_wiki(tmp_path_factory):
    """MediaWiki, holding the made-up history in `articles.py`."""
    with MediaWiki(tmp_path_factory.mktemp("wiki")) as wiki:
        articles.build(wiki)
        yield wiki


@pytest.fixture
def wayback():
    with FakeWayback() as running:
        yield running


@pytest.fixture
def unpaced(monkeypatch):
    """For tests that together send one wiki more than a minute's allowance."""
    monkeypatch.setattr(api, "PACE", replace(api.PACE, per_minute=100_000))
