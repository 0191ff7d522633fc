"""The vendor's SDK is the one witness to the protocol that we did not write."""

from dataclasses import replace

import pytest
from openreward.tools import Backfetch, Backsearch, clear_web_fetch_cache
from openreward.web_service import WebServiceClient, WebServiceConfig, WebServiceError

from backsearch import BackSearchClient
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE

RATE_PAGE = "https://bank-of-ardenia.example/policy-rate"


def sdk_config(url):
    return WebServiceConfig(
        api_key=KEY,
        search_url=f"{url}/search",
        fetch_url=f"{url}/fetch",
        domain_info_url=f"{url}/policy/domain_info",
    )


@pytest.fixture
def config(serve_url):
    clear_web_fetch_cache()
    return sdk_config(serve_url)


async def test_sdk_searches_through_serve(config, serve_url):
    """The SDK's search tool shows the hits that our client gets."""
    result = await Backsearch(as_of=EARLY, config=config, k=3).run("policy rate")
    ours = await BackSearchClient(api_key=KEY, base_url=serve_url).asearch("policy rate", as_of=EARLY, k=3)
    assert result.ok, result.output
    assert len(ours.hits) == 3
    assert all(hit.url in result.output and hit.title in result.output for hit in ours.hits)


@pytest.mark.parametrize(("date", "rate"), [(EARLY, "4.25"), ("2026-02-15", "4.00")])
async def test_sdk_fetches_through_serve(config, date, rate):
    """The SDK's fetch tool passes its domain check and reads the capture for the date."""
    result = await Backfetch(as_of=date, config=config).run(RATE_PAGE, "What is the rate?")
    assert f"The policy rate is {rate} percent" in result.output


async def test_sdk_reads_the_errors_of_serve(config):
    """The SDK finds a message and a code in the error envelope."""
    for used, status in ((config, 404), (replace(config, api_key="or_wrong"), 401)):
        async with WebServiceClient(used) as sdk:
            with pytest.raises(WebServiceError) as caught:
                await sdk.fetch(url=RATE_PAGE, as_of="2020-01-01")
        assert caught.value.status == status
        assert caught.value.detail
        assert caught.value.error_code


def assert_same_request(theirs, ours):
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert all(ours.headers[name] == theirs.headers[name] for name in ("x-api-key", "content-type"))


@pytest.mark.parametrize(
    ("our_options", "their_options"),
    [
        ({}, {"corpus": ["cc_news"]}),
        ({"corpus": "service-default"}, {}),
        ({"mode": "bm25"}, {"mode": "bm25"}),
        (
            {"mode": "dense", "corpus": ["cc_sec", "cc_web"]},
            {"mode": "dense", "corpus": ["cc_sec", "cc_web"]},
        ),
    ],
)
@pytest.mark.parametrize(
    "domains", [{}, {"allowed_domains": ["wire.example"]}, {"blocked_domains": ["news.example"]}]
)
async def test_our_search_is_the_sdks(service, our_options, their_options, domains):
    """The same search is the same request from either client."""
    search = {"query": "taux d'intérêt", "as_of": LATE, "k": 2, **domains}
    async with WebServiceClient(sdk_config(service.url)) as sdk:
        await sdk.search(**search, **their_options)
    await service.client(**our_options).asearch(**search)
    assert_same_request(*service.requests[:2])


async def test_our_fetch_is_the_sdks(service, client):
    """The same fetch is the same request from either client."""
    async with WebServiceClient(sdk_config(service.url)) as sdk:
        await sdk.fetch(url=EARLY_PAGE["url"], as_of=EARLY)
    await client.afetch(EARLY_PAGE["url"], as_of=EARLY)
    assert_same_request(*service.requests)
