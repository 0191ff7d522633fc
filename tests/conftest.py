import os

import pytest

from backsearch._http import sender
from tests.support.service import FakeService
from tests.support.tripwire import no_internet


def pytest_configure(config):
    for mark in ("benchmark", "vcr"):
        config.addinivalue_line("markers", f"{mark}: used inside langchain-tests")
    # The frameworks' own use of deprecated calls is not ours to mend.
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:(?!.*backsearch|tests)")
    # LlamaIndex's `Memory` never closes its database.
    config.addinivalue_line("filterwarnings", "ignore:<aiosqlite.core.Connection:ResourceWarning")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, request, tmp_path_factory):
    """Keep the developer's own key, archive and proxy out of every test but the live ones."""
    if request.node.get_closest_marker("live"):
        return
    for name in list(os.environ):
        if name.startswith(("OPENREWARD_", "BACKSEARCH_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_")):
            monkeypatch.delenv(name)
    # Should a test forget its server, the request still goes nowhere but loopback.
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("BACKSEARCH_WIKIPEDIA_URL", "http://127.0.0.1:9/api.php")
    monkeypatch.setenv("BACKSEARCH_WAYBACK_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("BACKSEARCH_EDGAR_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("BACKSEARCH_COMMON_CRAWL_URL", "http://127.0.0.1:9")
    # The marks of written files go there. Downloaded packages and models should stay in reach.
    if not any(map(request.node.get_closest_marker, ("embedding", "install"))):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("ANONYMIZED_TELEMETRY", "False")


@pytest.fixture
def service():
    with FakeService() as running:
        yield running


@pytest.fixture
def client(service):
    return service.client()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("backsearch._http.sender._FIRST_WAIT", 0.002)
    monkeypatch.setattr("backsearch._http.sender._LONGEST_WAIT", 0.02)


@pytest.fixture
def end_pauses(monkeypatch):
    """A pause lasts for the process, so it must not outlive a test and meet another on the same port."""
    pause = sender.Pacer.pause
    paused = []
    monkeypatch.setattr(
        sender.Pacer, "pause", lambda pacer, seconds: (paused.append(pacer), pause(pacer, seconds))
    )
    yield
    for pacer in paused:
        pacer._paused_until = 0


@pytest.fixture
def tripwire(monkeypatch):
    with no_internet(monkeypatch) as running:
        yield running
