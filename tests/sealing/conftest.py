import pytest

from tests.support.providers import World


@pytest.fixture
def world():
    with World() as running:
        yield running
