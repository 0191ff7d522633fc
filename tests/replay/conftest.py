import pytest

from tests.support.model_server import SamplingModelServer


@pytest.fixture
def server():
    with SamplingModelServer() as running:
        yield running


@pytest.fixture
def file(tmp_path):
    return tmp_path / "evidence.db"
