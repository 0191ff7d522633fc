"""The client and both adapters on recorded HTTP. `make record` runs these same tests against the servers."""

import asyncio
import json
from contextlib import ExitStack
from decimal import Decimal

import pytest
from vcr.errors import CannotOverwriteExistingCassetteException

import langchain_backsearch
import llama_index_backsearch
from backsearch import (
    AuthenticationError,
    BackSearchClient,
    BalanceExhaustedError,
    CoverageWarning,
    NoCaptureError,
    PageUnavailableError,
    ServiceUnavailableError,
    as_of,
)
from tests.contract.recording import CASSETTES, NO_SERVER, RECORDING, cassette
from tests.support.service import EARLY, EARLY_PAGE, KEY, Fault

AFTER_THE_CUT = "2026-02-15"
RATE_PAGE = "https://bank-of-ardenia.example/policy-rate"
CUT_STORY = "https://northern-wire.example/ardenia/bank-cuts"
QUERY = "bank cuts policy rate"


@pytest.fixture
def replay(request):
    """Gives a client on a cassette of `backsearch serve`, or of the fake service if there are `faults`."""

    def start(name, *faults, **options):
        url = NO_SERVER
        if RECORDING and faults:
            service = request.getfixturevalue("service")
            service.faults.extend(faults)
            url = service.url
        elif RECORDING:
            url = request.getfixturevalue("serve_url")
        stack.enter_context(cassette(f"{'faults' if faults else 'serve'}/{name}", record=RECORDING))
        return BackSearchClient(api_key=KEY, base_url=url, **options)

    with ExitStack() as stack:
        yield start


class Caller:
    """Calls the sync or the async form of a method, so that one test and one cassette cover both."""

    def __init__(self, prefix):
        self.prefix = prefix

    def __call__(self, target, method, *arguments, **options):
        result = getattr(target, self.prefix + method)(*arguments, **options)
        return asyncio.run(result) if self.prefix else result


@pytest.fixture(params=["", "a"], ids=["sync", "async"])
def call(request):
    return Caller(request.param)


def refusal(status, message, **headers):
    return Fault(status, {"result": False, "message": message, "errorCode": status}, headers)


def test_search_at_two_dates(replay, call):
    """The story of the cut is found after it and not before, and a repeated search is not sent."""
    client = replay("search")
    before, after, again = (
        call(client, "search", QUERY, as_of=date, k=3) for date in (EARLY, AFTER_THE_CUT, EARLY)
    )
    assert len(before.hits) == 3
    assert CUT_STORY not in {hit.url for hit in before.hits}
    assert CUT_STORY in {hit.url for hit in after.hits}
    assert again == before
    assert (client.usage.cache_hits, client.usage.cost) == (1, Decimal("0.02"))


def test_search_of_one_site(replay, call):
    """A domain list is sent, so the client has nothing to withhold."""
    client = replay("search_one_site")
    result = call(client, "search", QUERY, as_of=EARLY, k=2, allowed_domains=["ardenia-ledger.example"])
    assert {hit.host for hit in result.hits} == {"ardenia-ledger.example"}
    assert client.usage.withheld == 0


def test_search_before_the_archive(replay, call):
    """A date before the archive begins gives no hits and a warning."""
    with pytest.warns(CoverageWarning):
        assert call(replay("search_too_early"), "search", QUERY, as_of="2020-01-01").hits == []


def test_fetch_of_a_rewritten_page(replay, call):
    """Each date gets its own capture, and a prompt gets a summary."""
    client = replay("fetch")
    assert "rate is 4.25" in call(client, "fetch", RATE_PAGE, as_of=EARLY).text
    assert "rate is 4.00" in call(client, "fetch", RATE_PAGE, as_of=AFTER_THE_CUT).text
    assert (
        "4.25"
        in call(
            client, "fetch", RATE_PAGE, as_of=EARLY, prompt="What is the policy rate?", allow_summaries=True
        ).summary
    )


def test_fetch_before_the_capture(replay, call):
    """A page that is not captured yet is an error that costs nothing."""
    client = replay("fetch_too_early")
    with pytest.raises(NoCaptureError):
        call(client, "fetch", CUT_STORY, as_of=EARLY)
    assert client.usage.cost == 0


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (refusal(401, "Invalid API key"), AuthenticationError),
        (refusal(402, "Insufficient balance"), BalanceExhaustedError),
        (refusal(503, "Over capacity", **{"retry-after": 3600}), ServiceUnavailableError),
    ],
    ids=["401", "402", "503"],
)
def test_fatal_status(replay, call, fault, error):
    """A refused key, an empty balance and a long outage each raise after one request."""
    with pytest.raises(error) as caught:
        call(replay(f"{fault.status}", fault), "search", QUERY, as_of=EARLY)
    assert caught.value.status == fault.status


@pytest.mark.parametrize("statuses", [(429,), (500, 502, 504)], ids=["429", "5xx"])
def test_passing_fault_is_retried(replay, call, quick_retries, statuses):
    """The answer after a passing fault is used, and paid for once."""
    faults = [refusal(status, "Try again", **{"retry-after": 0}) for status in statuses]
    client = replay("_".join(map(str, (*statuses, "then_200"))), *faults)
    assert [hit.url for hit in call(client, "search", QUERY, as_of=EARLY).hits] == [EARLY_PAGE["url"]]
    assert client.usage.cost == Decimal("0.01")


def test_broken_page_is_recoverable(replay, call):
    """A server error on a fetch is about that page."""
    with pytest.raises(PageUnavailableError):
        call(replay("500_on_fetch", Fault(500), retry_timeout=0), "fetch", EARLY_PAGE["url"], as_of=EARLY)


@pytest.fixture(params=["langchain", "llamaindex"])
def use(request, call):
    """Builds one of an adapter's classes, calls it in the framework's way, and gives what a model reads."""

    def in_langchain(name, client, text, **options):
        result = call(getattr(langchain_backsearch, name)(client=client, **options), "invoke", text)
        return [each.page_content for each in result] if isinstance(result, list) else json.loads(result)

    def in_llamaindex(name, client, text, **options):
        built = getattr(llama_index_backsearch, name)(client=client, **options)
        if name == "BackSearchRetriever":
            return [each.text for each in call(built, "retrieve", text)]
        return json.loads(call(built, "call", text).content)

    return in_langchain if request.param == "langchain" else in_llamaindex


def test_adapter_tools(replay, use):
    """Both frameworks' tools send the same requests and show the block's date."""
    client = replay("tools")
    with as_of(EARLY):
        found = use("BackSearchTool", client, QUERY, k=3)
        page = use("BackFetchTool", client, RATE_PAGE)
    assert (found["as_of"], len(found["hits"])) == (EARLY, 3)
    assert "rate is 4.25" in page["text"]


def test_adapter_retriever(replay, use):
    """Both frameworks' retrievers search, then fetch the whole page."""
    client = replay("retriever")
    options = {"k": 1, "full_text": True, "allowed_domains": ["bank-of-ardenia.example"]}
    with as_of(AFTER_THE_CUT):
        (text,) = use("BackSearchRetriever", client, "current policy rate", auto_recency=False, **options)
    assert "rate is 4.00" in text
    assert (client.usage.searches, client.usage.fetches) == (1, 1)


@pytest.mark.parametrize("name", ["BackSearchTool", "BackSearchRetriever"])
def test_adapter_raises_on_an_empty_balance(replay, use, name):
    """A 402 leaves either adapter as an error that says how to top up."""
    with pytest.raises(BalanceExhaustedError, match="Top up"):
        use(name, replay("402", refusal(402, "Insufficient balance")), QUERY, as_of=EARLY)


def test_another_body_is_not_replayed():
    """A request that differs only in its date finds no recording."""
    client = BackSearchClient(api_key=KEY, base_url=NO_SERVER)
    with pytest.raises(ServiceUnavailableError) as caught, cassette("serve/search"):
        client.search(QUERY, as_of="2026-01-16", k=3)
    assert isinstance(caught.value.__cause__, CannotOverwriteExistingCassetteException)


def test_cassettes_hold_no_key_or_port():
    """Nothing of the machine that recorded them is in the files."""
    texts = [path.read_text(encoding="utf-8") for path in CASSETTES.rglob("*.yaml")]
    assert texts
    assert not any(word in text.lower() for text in texts for word in (KEY, "x-api-key", "127.0.0.1:"))
