"""Being a good guest and failing plainly: contacts, limits, pauses and bad replies, on scripted servers."""

import json
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from backsearch import (
    BackSearchClient,
    ConfigurationError,
    NoCaptureError,
    PageUnavailableError,
    ServiceUnavailableError,
)
from backsearch._http import sender
from backsearch.sources import Wayback, Wikipedia, _wayback
from backsearch.sources._wikipedia import api
from tests.web.wayback import Reply, Server

CUTOFF, CONTACT, PAGE = "2021-01-01", "tests@example.org", "https://a.example/page"


def as_json(body, *headers):
    return Reply(200, json.dumps(body), list(headers))


NOTHING_FOUND = as_json({"query": {"search": []}})


@pytest.fixture
def wiki():
    with Server(lambda path: NOTHING_FOUND) as running:
        yield running


def wikipedia(server, contact=CONTACT, **options):
    return BackSearchClient(source=Wikipedia(contact, base_url=f"{server.url}/api.php"), **options)


def wayback_client(server, **options):
    return BackSearchClient(source=Wayback(base_url=server.url), **options)


def parameters(request):
    return {name: values[0] for name, values in parse_qs(urlsplit(request.path).query).items()}


@pytest.fixture
def wikimedia(wiki, monkeypatch):
    """The stand-in, taken for one of Wikimedia's own hosts."""
    monkeypatch.setattr(api, "WIKIMEDIA_DOMAINS", ["127.0.0.1"])
    return wiki


@pytest.mark.parametrize(
    ("contact", "reason"),
    [
        (None, "None was given"),
        *((each, "10 requests a minute") for each in ["my bot", "lab.ac.uk", "@me", "me@lab", "User:Bot"]),
        ("you@example.org", "placeholder"),
        ("My bot <ME@mail.Example.com>", "placeholder"),
        ("https://example.com/bot", "placeholder"),
        ("http://localhost:8000", "placeholder"),
        ("bot@lab.test", "placeholder"),
        ("your.name@gmail.com", "placeholder"),
        ("bot@yourdomain.com", "placeholder"),
        ("[[User:Name]]", "placeholder"),
        ("https://w.wiki/bot; you@example.org", "placeholder"),
    ],
)
def test_wikimedia_is_sent_nothing_without_a_contact_of_the_users_own(wikimedia, contact, reason):
    with pytest.raises(ConfigurationError, match=rf"{reason}.*contact=.*--contact.*BACKSEARCH_CONTACT"):
        wikipedia(wikimedia, contact).search("bank", as_of=CUTOFF)
    assert wikimedia.requests == []


@pytest.mark.parametrize(
    "contact",
    [
        "bot+tests@counterexample.org",
        "Tests <test@example.counterexample.org>",
        "https://counterexample.org/example",
        "[[User:Test bot]]",
        "wikipedia:de; User:Test bot",
        "(wikipedia:de; User:Test bot)",
    ],
)
def test_wikimedia_is_sent_each_form_of_contact_that_it_knows(wikimedia, contact):
    wikipedia(wikimedia, contact).search("bank", as_of=CUTOFF)
    assert wikimedia.requests[0].headers["user-agent"].endswith(f" ({contact.strip('()')})")


@pytest.mark.parametrize("host", ["de.wikipedia.org", "en.wikinews.org", "meta.wikimedia.org"])
def test_every_project_of_wikimedias_needs_a_contact(host):
    with pytest.raises(ConfigurationError, match="placeholder"):
        api.MediaWikiService(f"https://{host}/w/api.php", CONTACT).headers()


def test_an_offline_client_needs_no_contact(wikimedia, tmp_path):
    for contact, offline in [("[[User:Test bot]]", False), (None, True), (CONTACT, True)]:
        with wikipedia(wikimedia, contact, cache=tmp_path / "evidence.db", offline=offline) as client:
            assert not client.search("bank", as_of=CUTOFF).hits


def test_another_wiki_needs_no_contact(wiki):
    wikipedia(wiki, contact=None).search("bank", as_of=CUTOFF)
    assert wiki.requests[0].headers["user-agent"].startswith("backsearch/")


def test_a_page_over_the_limits_cannot_be_fetched_and_does_not_spoil_a_search():
    texts = {1: "A bank.\n{|\n" + "|-\n|rowspan=9999|a\n" * 3000, 2: "'''Harbour''' is a bank."}

    def answer(path):
        if "list=search" in path:
            return as_json({"query": {"search": [{"pageid": number} for number in texts]}})
        number = int(parse_qs(path)["pageids"][0])
        edit = {"revid": number, "timestamp": "2020-01-01T10:00:00Z"}
        page = {"pageid": number, "revisions": [{**edit, "slots": {"main": {"content": texts[number]}}}]}
        return as_json({"query": {"pages": [page]}})

    with Server(answer) as server, wikipedia(server) as client:
        assert [hit.title for hit in client.search("bank", as_of=CUTOFF).hits] == ["Harbour"]
        with pytest.raises(PageUnavailableError, match="10,000,000 characters"):
            client.fetch(f"{server.url}/index.php?curid=1", as_of=CUTOFF)


def test_each_request_has_the_contact_and_maxlag(wiki, monkeypatch):
    monkeypatch.setenv("BACKSEARCH_CONTACT", "José (jose@example.org)")
    wikipedia(wiki, contact=None).search("bank", as_of=CUTOFF)
    [agent] = {request.headers["user-agent"] for request in wiki.requests}
    assert agent.startswith("backsearch/0.")
    assert agent.endswith(" (Jos%C3%A9 %28jose@example.org%29)")
    assert {parameters(request)["maxlag"] for request in wiki.requests} == {"5"}


@pytest.mark.parametrize("contact", [None, CONTACT])
def test_the_archive_gets_a_contact_if_there_is_one(wayback, contact):
    wayback.add(PAGE, "20200101", "Old.")
    BackSearchClient(source=Wayback(contact=contact, base_url=wayback.url)).fetch(PAGE, as_of=CUTOFF)
    agent = wayback.requests[0].headers["user-agent"]
    assert agent.startswith("backsearch/")
    assert (CONTACT in agent) == bool(contact)


@pytest.mark.parametrize(
    "option",
    [{"contact": "a\r\nX-Other: b"}, {"contact": 5}, {"language": "en.example/"}, {"base_url": "wiki"}],
)
def test_a_bad_option_is_named(wiki, option):
    with pytest.raises(ConfigurationError, match=next(iter(option))):
        Wikipedia(**{"contact": CONTACT, "base_url": wiki.url, **option})


def test_a_language_gives_the_default_address(wiki, monkeypatch):
    defaults = []
    monkeypatch.setattr(
        api, "read_base_url", lambda given, variable, default: defaults.append(default) or given
    )
    Wikipedia(CONTACT, language="de", base_url=wiki.url)
    assert defaults == ["https://de.wikipedia.org/w/api.php"]


def test_the_paces_are_within_the_published_limits():
    assert api.PACE.per_minute <= 200
    assert api.PACE.at_once <= 3
    assert _wayback.REPLAY_PACE.per_minute <= 0.8 * 600
    assert _wayback.INDEX_PACE.per_minute <= 0.8 * 30


def test_threads_and_clients_share_wikipedias_limits(wiki, monkeypatch):
    monkeypatch.setattr(sender, "_WINDOW_SECONDS", 0.5)
    monkeypatch.setattr(api, "PACE", replace(api.PACE, per_minute=8))
    lock, in_flight, most = threading.Lock(), [], []

    def answer(path):
        with lock:
            in_flight.append(path)
            most.append(len(in_flight))
        time.sleep(0.02)
        in_flight.remove(path)
        return NOTHING_FOUND

    wiki.answer = answer
    start = time.monotonic()
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda number: wikipedia(wiki).search(f"bank{number}", as_of=CUTOFF), range(10)))
    assert len(wiki.requests) == 20
    assert max(most) <= 3
    assert wiki.requests[16].time - start >= 1


def test_the_archives_index_has_its_own_tighter_limit(wayback, monkeypatch):
    monkeypatch.setattr(sender, "_WINDOW_SECONDS", 0.5)
    monkeypatch.setattr(_wayback, "INDEX_PACE", replace(_wayback.INDEX_PACE, per_minute=1))
    wayback.links = False
    wayback.add(PAGE, "20220101", "Later.")
    start = time.monotonic()
    for _ in range(2):
        with pytest.raises(NoCaptureError):
            wayback_client(wayback).fetch(PAGE, as_of=CUTOFF)
    assert wayback.index_requests[1].time - start >= 0.5


@pytest.mark.parametrize(
    "fault",
    [
        as_json({"error": {"code": "maxlag"}}, ("Retry-After", "0.4")),
        Reply(429, headers=[("Retry-After", "0.4")]),
    ],
)
def test_wikipedia_is_asked_again_only_after_the_wait_it_named(wiki, fault, quick_retries):
    wiki.faults.append(fault)
    assert wikipedia(wiki).search("bank", as_of=CUTOFF).hits == []
    assert wiki.requests[1].time - wiki.requests[0].time >= 0.4


def test_the_archives_own_429_stops_every_client_for_a_minute(wayback):
    wayback.add(PAGE, "20200101", "Old.")
    wayback.faults.append(Reply(429))
    for retry_timeout in (0, 30):
        with pytest.raises(ServiceUnavailableError, match="outage"):
            wayback_client(wayback, retry_timeout=retry_timeout).fetch(PAGE, as_of=CUTOFF)
    assert len(wayback.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, "<html>Log in to this network</html>"),
        Reply(503),
        as_json([]),
        as_json({}),
        as_json({"error": {"code": "cirrussearch-backend-error", "info": "FUTURE"}}),
        as_json({"error": {"code": "badvalue", "info": "FUTURE"}}),
        as_json({"warnings": {"search": {"warnings": "The search timed out."}}, "query": {"search": []}}),
        as_json({"query": {}}),
    ],
)
def test_a_reply_that_is_no_answer_is_an_outage(wiki, reply):
    wiki.answer = lambda path: reply
    client = wikipedia(wiki, retry_timeout=0)
    for call, argument in [(client.search, "bank"), (client.fetch, f"{wiki.url}/wiki/Bank")]:
        with pytest.raises(ServiceUnavailableError) as error:
            call(argument, as_of=CUTOFF)
        assert "FUTURE" not in str(error.value)


@pytest.mark.parametrize("reply", [Reply(403), Reply(404), as_json({"error": {"code": "readapidenied"}})])
def test_a_wiki_that_refuses_is_a_matter_of_configuration(wiki, reply):
    wiki.answer = lambda path: reply
    with pytest.raises(ConfigurationError):
        wikipedia(wiki).search("bank", as_of=CUTOFF)


def test_a_wiki_that_ignores_the_cutoff_is_not_believed(wiki):
    revision = {"revid": 9, "timestamp": "2024-01-01T00:00:00Z", "slots": {"main": {"content": "FUTURE"}}}
    wiki.faults.append(as_json({"query": {"pages": [{"pageid": 1, "revisions": [revision]}]}}))
    with pytest.raises(ServiceUnavailableError, match="ignored the cutoff"):
        wikipedia(wiki).fetch(f"{wiki.url}/index.php?curid=1", as_of=CUTOFF)


def test_a_query_reaches_the_wiki_as_plain_words(wiki):
    wikipedia(wiki).search('what is the -bank\'s incategory:"failed" OR insource:/x*/', as_of=CUTOFF)
    with_filter, plain = (parameters(request) for request in wiki.requests)
    assert plain["srsearch"] == "bank incategory failed insource x"
    assert with_filter["srsearch"] == plain["srsearch"] + " creationdate:<2021-01-03"


def test_a_long_query_is_cut_to_the_wikis_limit(wiki):
    wikipedia(wiki).search(" ".join(f"word{number}" for number in range(500)), as_of=CUTOFF)
    assert 200 < len(parameters(wiki.requests[0])["srsearch"]) <= 300


def test_in_a_list_another_hosts_page_goes_to_the_archive(wiki, wayback):
    wayback.add(PAGE, "20200101", "Old.")
    sources = [Wikipedia(CONTACT, base_url=f"{wiki.url}/api.php"), Wayback(base_url=wayback.url)]
    client = pickle.loads(pickle.dumps(BackSearchClient(source=sources)))
    assert client.fetch(PAGE, as_of=CUTOFF).source == "wayback"
    assert wiki.requests == []


def test_importing_the_sources_loads_no_extra():
    extras = {"Stemmer", "trafilatura"}
    code = f"import sys, backsearch.sources; print({extras} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
