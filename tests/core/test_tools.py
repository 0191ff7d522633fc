import json
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backsearch import (
    BackSearchWarning,
    BalanceExhaustedError,
    ConfigurationError,
    CutoffError,
    InvalidRequestError,
    MissingCutoffError,
    UnansweredCallWarning,
    as_of,
)
from backsearch.tools import FetchTool, Retriever, SearchTool, default_client, make_tools
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, LATE_PAGE, Fault, capture

URL = EARLY_PAGE["url"]


@pytest.fixture
def search(client):
    return SearchTool(client=client, as_of=EARLY)


@pytest.fixture
def fetch(client):
    return FetchTool(client=client, as_of=EARLY)


def shown(result):
    return json.loads(result.content)


async def test_answers_are_compact_json(search, fetch):
    """Sync and async give the same bytes."""
    facts = '"url":"https://news.example/held","title":"Held","crawl_date":"2026-01-10T09:00:00Z"'
    assert (
        search.call("rate").content
        == f'{{"as_of":"{EARLY}","hits":[{{{facts},"snippet":"The bank held its rate."}}]}}'
    )
    assert fetch.call(URL).content == f'{{"as_of":"{EARLY}",{facts},"text":"The bank held its rate."}}'
    assert (await search.acall("rate"), await fetch.acall(URL)) == (search.call("rate"), fetch.call(URL))


def test_paging_reads_the_whole_text_for_one_fetch(fetch, service):
    """The cap is 15,000 characters, and the program still gets the page uncut."""
    text = "".join(f"{n}é " for n in range(7000))
    service.captures = [capture(URL, "2026-01-01", text)]
    pages = [shown(fetch.call(URL))]
    while pages[-1].get("truncated"):
        pages.append(shown(fetch.call({"url": URL, "offset": str(pages[-1]["next_offset"])})))
    assert [len(page["text"]) for page in pages] == [15_000, 15_000, len(text) - 30_000]
    assert "".join(page["text"] for page in pages) == fetch.call(URL).data["text"] == text
    assert "past the end" in fetch.call({"url": URL, "offset": len(text)}).content
    assert len(service.requests) == 1


async def test_a_prompt_gets_passages_and_the_services_model_is_never_asked(fetch, client, service):
    text = "Filler about the weather. " * 200 + "The governor resigned on Monday. " + "More filler. " * 200
    service.captures = [{**EARLY_PAGE, "text": text, "summary": "FUTURE"}]
    answer = fetch.call({"url": URL, "prompt": "Who resigned?"})
    assert answer == await fetch.acall({"url": URL, "prompt": "Who resigned?"})
    assert shown(answer)["excerpts"] is True
    assert "The governor resigned" in shown(answer)["text"]
    assert shown(answer)["text"] in text[1:-1]
    assert client.fetch(URL, as_of=EARLY, prompt="Who resigned?").summary == shown(answer)["text"]
    assert shown(fetch.call({"url": URL, "prompt": "zebra"}))["text"] == text
    assert [request.body for request in service.requests] == [{"as_of": EARLY, "url": URL}]
    assert fetch.parameters == FetchTool(client=client, allow_summaries=True).parameters


def test_summaries(client, service):
    """One replaces the text and is marked; an empty one does not; `allow_summaries=False` never asks."""
    fetch = FetchTool(client=client, as_of=EARLY, allow_summaries=True)
    assert (
        shown(fetch.call({"url": URL, "prompt": "why"})).items()
        >= {"text": "In short: why", "summary": True}.items()
    )
    plain = FetchTool(client=client, as_of=EARLY, allow_summaries=False)
    service.captures = [{**EARLY_PAGE, "summary": "FUTURE"}]
    assert shown(plain.call({"url": URL, "prompt": "why"}))["text"] == EARLY_PAGE["text"]
    assert "prompt" not in {*plain.parameters["properties"], *service.requests[-1].body}
    service.captures = [{**EARLY_PAGE, "summary": ""}]
    assert "summary" not in shown(fetch.call({"url": URL, "prompt": "how"}))


def test_a_redirect_can_be_followed(fetch, service):
    """The model is told where to go rather than shown an empty page."""
    service.captures.append(
        capture("https://old.example/", "2026-01-01", "", redirect={"to": URL, "status": 301})
    )
    assert shown(fetch.call(shown(fetch.call("https://old.example/"))["redirect_to"]))["title"] == "Held"


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ({"k": "7"}, {"k": 7}),
        ({"k": 7.0}, {"k": 7}),
        ({"k": 500}, {"k": 20}),
        ({"k": -3}, {"k": 1}),
        ({"k": 0}, {}),
        ({"k": None, "allowed_domains": None, "blocked_domains": [], "as_of": "", "topn": 3}, {}),
        ({"k": "", "allowed_domains": "null", "blocked_domains": "[]"}, {}),
        ({"allowed_domains": '["b.example", "a.example"]'}, {"allowed_domains": ["a.example", "b.example"]}),
        ({"allowed_domains": "a.example, b.example"}, {"allowed_domains": ["a.example", "b.example"]}),
        ({"allowed_domains": "['a.example']", "blocked_domains": [""]}, {"allowed_domains": ["a.example"]}),
        (
            {"blocked_domains": ["https://www.A.example:443/x?y", "*.a.example"]},
            {"blocked_domains": ["a.example"]},
        ),
        ({"blocked_domains": "bücher.example"}, {"blocked_domains": ["xn--bcher-kva.example"]}),
        ({"query": 2008}, {"query": "2008"}),
        ({"query": None, "input": "cut"}, {"query": "cut"}),
    ],
)
def test_arguments_as_models_send_them(search, service, arguments, sent):
    """Each has one clear meaning, also when the whole object arrives as a string."""
    whole = {"query": "rate", **arguments}
    assert search.call(whole) == search.call(json.dumps(whole))
    usual = {"query": "rate", "as_of": EARLY, "k": 5, "mode": "hybrid", "corpus": ["cc_news"]}
    assert [request.body for request in service.requests] == [usual | sent]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"query": None}, "query is required"),
        ({"query": ""}, "too short"),
        ({"query": ["a b", "c d"]}, "one piece of text"),
        ({"k": "many"}, "whole number"),
        ({"k": True}, "whole number"),
        ({"k": float("inf")}, "whole number"),
        ({"allowed_domains": ["a.example"], "blocked_domains": ["a.example"]}, "leaves nothing"),
        ({"allowed_domains": {"a": 1}}, "list of domains"),
        ({"allowed_domains": ["The Daily Paper"]}, "example.com"),
        ({"allowed_domains": ["reuters"]}, "example.com"),
        ({"blocked_domains": ["lehman brothers"]}, "'lehman brothers' is a name. Give a domain, like"),
        ({"blocked_domains": "lehman"}, "cannot filter by topic"),
        ({"query": None, "url": URL}, "call backfetch"),
        ({"allowed_domains": ["gov"]}, "'.gov'"),
        ({"as_of": "last week"}, "YYYY-MM-DD"),
    ],
)
def test_unclear_arguments_get_one_line(search, service, arguments, advice):
    """Nothing is sent, and the block goes on."""
    with as_of(EARLY) as run:
        result = search.call({"query": "rate", **arguments})
    assert result.is_error
    assert advice in shown(result)["error"]
    assert (service.requests, run.fatal_errors) == ([], [])


TEXT = st.text(st.characters(codec=None), max_size=12)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | TEXT
    | TEXT.map("https://".__add__)
    | st.dates().map(str),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
NAMES = st.sampled_from(
    ["query", "url", "k", "offset", "prompt", "as_of", "allowed_domains", "blocked_domains", "max_age_days"]
)


@pytest.mark.filterwarnings("ignore::backsearch.CoverageWarning")
@settings(
    derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
@given(arguments=st.dictionaries(NAMES, JSON, max_size=3))
def test_no_argument_crashes_a_tool_or_moves_the_date_on(search, fetch, arguments):
    """Whatever JSON a model sends, it gets JSON back."""
    for tool in (search, fetch):
        answer = shown(tool.call({"query": "rate", "url": LATE_PAGE["url"], **arguments}))
        assert "error" in answer or answer["as_of"] <= EARLY
    # Arguments that only the other tool takes are no reason to fail.
    for_search = {name: value for name, value in arguments.items() if name in ("k", "query")}
    for_fetch = {name: value for name, value in arguments.items() if name in ("offset", "prompt")}
    assert shown(search.call({**for_fetch, "query": "rate"}))["hits"][0]["url"] == EARLY_PAGE["url"]
    assert shown(fetch.call({**for_search, "url": EARLY_PAGE["url"]}))["text"] == EARLY_PAGE["text"]


def test_an_allowed_domain_may_come_with_any_blocked_one(search):
    lists = {"allowed_domains": "news.example wire.example", "blocked_domains": ["other.example"]}
    assert [hit["url"] for hit in shown(search.call({"query": "rate", **lists}))["hits"]] == [URL]
    lists["blocked_domains"] = ["news.example"]
    assert shown(search.call({"query": "rate", **lists}))["hits"] == []


def test_an_allow_list_that_matches_nothing_does_not_pass_for_no_news(search, client):
    note = shown(search.call({"query": "rate", "allowed_domains": ["a.example"]}))["note"]
    assert "limited to a.example" in note
    assert note.endswith("Search again without allowed_domains.")
    fixed = SearchTool(client=client, as_of=EARLY, allowed_domains=["a.example"])
    assert shown(fixed.call("rate"))["note"].endswith("Other sites may have news of this.")


def test_a_url_sent_with_a_query_is_pointed_to_the_fetch_tool_by_its_name(client):
    search, fetch = make_tools(client=client, search_name="news", fetch_name="read")
    with as_of(EARLY) as run:
        answer = shown(search.call({"query": "rate", "url": URL}))
        fetch.call(URL)
    assert (len(answer["hits"]), "call read with" in answer["note"]) == (1, True)
    assert [call.name for call in run.tool_calls] == ["news", "read"]
    with pytest.raises(ConfigurationError, match="must differ"):
        make_tools(client=client, search_name="backfetch")


@pytest.mark.parametrize(
    ("sent", "found"),
    [
        ("news.example/held", URL),
        ("www.news.example/held/", "https://www.news.example/held"),
        ("//news.example/held", URL),
        ("http://news.example/held", URL),
        ("news.example/old", "http://news.example/old"),
    ],
)
def test_a_url_may_lack_its_scheme_or_have_the_plain_one(client, service, sent, found):
    service.captures = [capture(found, "2026-01-10")]
    assert (
        shown(FetchTool(client=client, as_of=EARLY, allowed_domains=["news.example"]).call(sent))["url"]
        == found
    )
    assert FetchTool(client=client, as_of=EARLY, blocked_domains=["news.example"]).call(sent).is_error


def test_the_developers_k_is_default_and_ceiling(client, service):
    """The model may ask for fewer."""
    tool = SearchTool(client=client, as_of=EARLY, k=8)
    for number, k in enumerate((None, 15, 2)):
        tool.call({"query": f"query {number}", "k": k})
    assert [request.body["k"] for request in service.requests] == [8, 8, 2]


@pytest.mark.parametrize("exposed", [False, True])
def test_a_models_date_can_only_narrow(client, exposed):
    """A later one is clamped, and the answer shows the date used."""
    tool = SearchTool(client=client, expose_as_of=exposed)
    assert ("as_of" in tool.parameters["properties"]) is exposed
    with as_of("2026-02-01"):
        used = [shown(tool.call({"query": "rate", "as_of": day}))["as_of"] for day in (LATE, EARLY, None)]
    assert used == ["2026-02-01", EARLY, "2026-02-01"]


def test_a_models_date_suffices_only_when_exposed(client, monkeypatch):
    """Even then the vendor's variable caps it."""
    with pytest.raises(MissingCutoffError):
        SearchTool(client=client).call({"query": "rate", "as_of": EARLY})
    exposed = SearchTool(client=client, expose_as_of=True)
    assert shown(exposed.call({"query": "rate", "as_of": LATE}))["as_of"] == LATE
    assert "as_of is required" in exposed.call("rate").content
    monkeypatch.setenv("OPENREWARD_WEB_AS_OF", EARLY)
    assert shown(exposed.call({"query": "rate", "as_of": LATE}))["as_of"] == EARLY


def test_an_objects_date_that_undercuts_its_block_warns(client):
    """It would flatten a backtest; a later one simply yields."""
    with as_of(LATE), pytest.warns(BackSearchWarning, match="backtest"):
        assert shown(SearchTool(client=client, as_of=EARLY).call("rate"))["as_of"] == EARLY
    with as_of(EARLY):
        assert shown(SearchTool(client=client, as_of=LATE).call("rate"))["as_of"] == EARLY


def test_a_clock_that_gives_no_date_is_an_error(client):
    """It does not fall back on the block's."""
    with pytest.raises(CutoffError), as_of(LATE):
        SearchTool(client=client, as_of=lambda: None).call("rate")


@pytest.mark.parametrize(
    ("developer", "model", "sent"),
    [
        (
            {"allowed_domains": ["a.example"]},
            {"allowed_domains": ["x.a.example", "b.example"]},
            ["x.a.example"],
        ),
        ({"allowed_domains": ["x.a.example"]}, {"allowed_domains": ["a.example"]}, ["x.a.example"]),
        ({"allowed_domains": ["a.example", "b.example"]}, {"blocked_domains": ["b.example"]}, ["a.example"]),
        (
            {"blocked_domains": ["b.example"]},
            {"allowed_domains": ["a.example", "x.b.example"]},
            ["a.example"],
        ),
        ({"allowed_domains": ["a.example"]}, {"allowed_domains": ["b.example"]}, None),
        ({"allowed_domains": ["a.example"]}, {"blocked_domains": ["a.example"]}, None),
    ],
)
def test_domain_lists_are_intersected(client, service, developer, model, sent):
    """One list is sent, and an empty intersection is an error."""
    result = SearchTool(client=client, as_of=EARLY, **developer).call({"query": "rate", **model})
    assert result.is_error is (sent is None)
    assert [(r.body["allowed_domains"], r.body.get("blocked_domains")) for r in service.requests] == [
        (sent, None)
    ] * bool(sent)


def test_domain_lists_are_enforced_by_the_client(client, service):
    """The stand-in ignores them, and look-alike hosts and the `host` field fool nobody."""
    good = ["https://a.example/1", "https://X.A.example.:8443/2"]
    bad = [
        "https://nota.example/",
        "https://a.example.b.example/",
        "https://b.example/a.example",
        "https://a.example@b.example/",
    ]
    service.captures = [capture(url, "2026-01-01", host="a.example") for url in bad + good]
    for lists, admitted in (
        ({"allowed_domains": ["a.example"]}, good),
        ({"blocked_domains": ["a.example"]}, bad),
    ):
        search, fetch = make_tools(client=client, as_of=EARLY, k=4, **lists)
        assert [hit["url"] for hit in shown(search.call("rate"))["hits"]] == admitted
        assert [url for url in good + bad[:3] if not fetch.call(url).is_error] == admitted[:3]


@pytest.mark.parametrize(
    "options",
    [
        {"allowed_domains": []},
        {"blocked_domains": ["polymarket"]},
        {"blocked_domains": iter(["a.example"])},
        {"k": 0},
        {"max_chars": "9"},
        {"client": "x"},
    ],
)
def test_a_developers_mistake_is_fatal_when_built(client, options):
    """It must not become a message to the model."""
    with pytest.raises(ConfigurationError, match=f"{next(iter(options))}|is a name"):
        make_tools(**{"client": client, **options})


def test_the_default_client_is_shared_and_follows_the_environment(monkeypatch):
    """With no source there are no tools, or an error."""
    assert make_tools(optional=True) == []
    with pytest.raises(ConfigurationError):
        make_tools(as_of=EARLY)[0].call("rate")
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    first = default_client()
    assert [tool.client for tool in make_tools(optional=True)] == [first, first]
    monkeypatch.setenv("OPENREWARD_API_KEY", "or_other")
    assert default_client() is not first


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_full_text_fetches_at_once_and_keeps_a_snippet_where_it_must(service, asynchronous):
    """A missing page and a broken one stay in the results, marked."""
    service.captures = [capture(f"https://a.example/{n}", "2026-01-01", f"{n} " * 300) for n in range(4)]
    service.choose_fault = lambda received: {"0": Fault(404), "1": Fault(500)}.get(
        received.body.get("url", " ")[-1]
    )
    service.delay = 0.15
    retriever = Retriever(client=service.client(retry_timeout=0), full_text=True)
    with as_of(EARLY) as run:
        passages = await retriever.aretrieve("rate") if asynchronous else retriever.retrieve("rate")
    assert [(p.metadata["text_kind"], len(p.text)) for p in passages] == [("snippet", 200)] * 2 + [
        ("page", 600)
    ] * 2
    assert service.most_in_flight > 1
    assert (run.usage.fetches, run.usage.failed_fetches) == (2, 2)


def test_a_passages_id_follows_its_content_not_the_cutoff(client, service):
    """Upserting at each date stores a capture once, and a rewrite anew."""
    service.captures = [EARLY_PAGE, capture(URL, "2026-03-01", "Rewritten")]
    ids = [Retriever(client=client, as_of=day).retrieve("rate")[0].id for day in (EARLY, "2026-01-20", LATE)]
    assert ids[0] == ids[1] != ids[2]


def test_a_retriever_rewords_a_query_the_service_cannot_parse(client, service):
    """If that fails too, the run keeps a warning, whoever swallows the error."""
    client.search("a first success", as_of=EARLY)
    service.requests.clear()
    service.faults.extend([Fault(400)] * 2)
    with as_of(EARLY) as run:
        with pytest.raises(InvalidRequestError):
            Retriever(client=client).retrieve("rate (cut)")
        client.search("another success")
        service.faults.append(Fault(400))
        assert Retriever(client=client).retrieve("what is f(x)?")
    assert [request.body["query"] for request in service.requests] == [
        "rate (cut)",
        "rate cut",
        "another success",
        "what is f(x)?",
        "what is f x",
    ]
    assert [type(warning) for warning in run.warnings] == [UnansweredCallWarning]


@pytest.mark.skipif(sys.platform == "win32", reason="the signal is sent as on POSIX")
def test_ctrl_c_stops_a_full_text_retriever_and_its_fetches(service):
    """The process ends at once in an outage. It could not if a thread went on retrying."""
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from backsearch import BackSearchClient\n"
        "from backsearch.tools import Retriever\n"
        f"client = BackSearchClient(api_key='key', base_url='{service.url}', retry_timeout=600)\n"
        f"Retriever(client=client, as_of='{LATE}', full_text=True).retrieve('rate')"
    )
    service.choose_fault = lambda received: Fault(503) if received.path == "/fetch" else None
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as process:
        try:
            service.wait_for(3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()


def test_one_fatal_fetch_stops_the_others(service):
    def choose_fault(received):
        return {URL: Fault(503), LATE_PAGE["url"]: Fault(402)}.get(received.body.get("url"))

    service.choose_fault, started = choose_fault, time.monotonic()
    with pytest.raises(BalanceExhaustedError):
        Retriever(client=service.client(retry_timeout=60), as_of=LATE, full_text=True).retrieve("rate")
    assert time.monotonic() - started < 30
