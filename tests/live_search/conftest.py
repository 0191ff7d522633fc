import warnings

import pytest

from backsearch import BackSearchClient, sample_archive

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import langchain_community  # noqa: F401


@pytest.fixture(autouse=True)
def keys_that_must_stay_here(tripwire, monkeypatch):
    for name in ("TAVILY_API_KEY", "SERPER_API_KEY"):
        monkeypatch.setenv(name, "tvly-made-up-0123456789abcdef")


@pytest.fixture
def sample():
    with BackSearchClient(archive=sample_archive()) as client:
        yield client
