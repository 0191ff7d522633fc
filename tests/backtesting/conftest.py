import functools

import pytest

from backsearch.backtesting import backtest
from tests.support.service import KEY, FakeService


@pytest.fixture
def service(monkeypatch):
    """A fake of the hosted service, which a client built from the environment reaches too."""
    with FakeService() as running:
        monkeypatch.setenv("OPENREWARD_SEARCH_URL", running.url)
        monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
        yield running


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def run(out):
    """`backtest`, with a folder and no progress bar."""
    return functools.partial(backtest, out=out, progress=False)
