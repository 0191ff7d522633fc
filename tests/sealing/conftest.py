import pytest

from tests.support.providers import World


@pytest.fixture
def world():
    with World() as running:
        yield running


@pytest.fixture
def no_certificates(monkeypatch):
    """Loading them for each new client would be most of these tests' time."""
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *_, **__: None)
