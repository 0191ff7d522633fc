"""What we assume of the service: asked of the hosted one by `make test-live`, else of `backsearch serve`."""

import os
from contextlib import suppress

import pytest
from pydantic import SecretStr

from backsearch import (
    AuthenticationError,
    BackSearchClient,
    CoverageWarning,
    NoCaptureError,
    RecoverableError,
    as_of,
)
from tests.contract.live_cost import MAX_COST
from tests.support.service import KEY

QUERY, DATE, EARLIER = "central bank interest rate decision", "2026-02-15", "2026-01-05"
HOSTED = pytest.param("hosted", marks=[pytest.mark.live, pytest.mark.enable_socket])


@pytest.fixture(scope="module", params=["serve", HOSTED])
def source(request):
    fresh = {"offline": False, "cache": True}
    if request.param == "hosted":
        # A failing test prints its arguments.
        return {**fresh, "api_key": SecretStr(os.environ["OPENREWARD_API_KEY"])}
    return {**fresh, "api_key": KEY, "base_url": request.getfixturevalue("serve_url")}


@pytest.fixture(scope="module")
def client(source):
    """One for all the tests, so that they share its cap and pay once for a repeated request."""
    return BackSearchClient(**source, max_cost=MAX_COST)


@pytest.fixture
def run():
    with as_of(DATE) as run:
        yield run
    assert run.usage.withheld == 0, "the service sent documents that it should have left out"


@pytest.fixture
def hits(client, run):
    return client.search(QUERY, k=3).hits


@pytest.fixture
def page(client, hits):
    for hit in hits:
        with suppress(RecoverableError):  # a few real hits cannot be fetched
            if (page := client.fetch(hit.url)).text:
                return page
    pytest.fail("none of the hits could be fetched")


def test_search_gives_k_complete_hits(hits, run):
    """A hit has a title, a snippet, a host and a crawl date by the cutoff."""
    assert len(hits) == 3
    assert all(hit.title and hit.snippet and hit.host in hit.url for hit in hits)
    assert max(hit.crawl_date for hit in hits) <= run.as_of.instant


def test_earlier_date_gives_earlier_hits(client, run):
    """The service itself filters by the date."""
    result = client.search(QUERY, as_of=EARLIER, k=3)
    assert max(hit.crawl_date for hit in result.hits) <= result.as_of.instant


def test_date_before_the_archive_is_empty(client, run):
    """Before the archive begins there are no hits, and no error."""
    with pytest.warns(CoverageWarning):
        assert client.search(QUERY, as_of="1980-01-01").hits == []


def test_allowed_domains_are_honoured(client, hits):
    """Only the named site is searched."""
    found = client.search(QUERY, k=3, allowed_domains=[hits[0].host]).hits
    assert found
    assert all(hit.host.endswith(hits[0].host.removeprefix("www.")) for hit in found)


def test_blocked_domains_are_honoured(client, hits):
    """The named site is left out."""
    found = client.search(QUERY, k=3, blocked_domains=[hits[0].host]).hits
    assert found
    assert hits[0].host not in {hit.host for hit in found}


def test_hit_can_be_fetched(page, hits, run):
    """A hit's URL gives a capture from the cutoff or before."""
    assert page.url in {hit.url for hit in hits}
    assert page.crawl_date <= run.as_of.instant


def test_prompt_gives_a_summary(client, page):
    """A prompt is answered in `summary`."""
    assert client.fetch(
        page.url, prompt="What did the bank decide on its rate?", allow_summaries=True
    ).summary


def test_page_is_missing_before_its_capture(client, page):
    """A known page is "no capture" at a date before it existed."""
    with pytest.raises(NoCaptureError):
        client.fetch(page.url, as_of="1980-01-01")


def test_wrong_key_is_refused(source):
    """A wrong key is an authentication error."""
    with pytest.raises(AuthenticationError), as_of(DATE):
        BackSearchClient(**{**source, "api_key": "or_not_a_key"}).search(QUERY)
