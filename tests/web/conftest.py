from dataclasses import replace

import pytest

from backsearch.sources._http import pacing
from backsearch.sources._wikipedia import api
from tests.web import articles
from tests.web.mediawiki import MediaWiki
from tests.web.wayback import FakeWayback


@pytest.fixture(autouse=True)
def end_pauses(monkeypatch):
    """A pause lasts for the process, so it must not outlive a test and meet another on the same port."""
    pause = pacing.Pacer.pause
    paused = []
    monkeypatch.setattr(
        pacing.Pacer, "pause", lambda pacer, seconds: (paused.append(pacer), pause(pacer, seconds))
    )
    yield
    for pacer in paused:
        pacer._paused_until = 0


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
