"""pytest-httpx, which cannot be installed beside the default tests' packages."""

import pytest

from backsearch import as_of
from tests.support.service import LATE, LATE_PAGE

pytestmark = pytest.mark.agents


def test_a_search_gets_its_mock_and_not_the_service(service, httpx_mock):
    httpx_mock.add_response(url=f"{service.url}/search", json={"hits": [LATE_PAGE]}, is_reusable=True)
    client = service.client(cache=False)
    assert client.search("rate", as_of=LATE).hits[0].url == LATE_PAGE["url"]
    with as_of(LATE):
        assert client.search("rate").hits[0].url == LATE_PAGE["url"]
    assert (len(httpx_mock.get_requests()), service.requests) == (2, [])
