import copy
import os
import pickle
import subprocess
import sys

import pytest
from pydantic import ValidationError

import backsearch
from backsearch import (
    BackSearchClient,
    BackSearchError,
    ConfigurationError,
    InvalidRequestError,
    NoCaptureError,
    as_of,
    sample_archive,
)
from backsearch.archive import Archive
from tests.support.service import EARLY, EARLY_PAGE, KEY, Fault, capture


def test_requests_follow_the_protocol(client, service):
    """Keys with no value are left out, and the corpus is named."""
    client.search(
        "rate decision", as_of="2026-01-15T23:00:00Z", allowed_domains=["https://www.News.example/x"]
    )
    page = client.fetch(EARLY_PAGE["url"], as_of=EARLY, prompt="why", allow_summaries=True)
    assert [(request.path, request.body) for request in service.requests] == [
        (
            "/search",
            {
                "query": "rate decision",
                "as_of": EARLY,
                "k": 5,
                "mode": "hybrid",
                "corpus": ["cc_news"],
                "allowed_domains": ["news.example"],
            },
        ),
        ("/fetch", {"url": EARLY_PAGE["url"], "as_of": EARLY, "prompt": "why", "summarize": True}),
    ]
    assert service.requests[0].headers["x-api-key"] == KEY
    assert (page.text, page.summary, page.summary_kind) == (EARLY_PAGE["text"], "In short: why", "summary")
    with pytest.raises(ValidationError, match="frozen"):
        page.text = ""


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"mode": "bm25"}, None),
        ({"corpus": "service-default"}, None),
        ({"corpus": ["a", "b", "a"]}, ["a", "b"]),
    ],
)
def test_corpus(service, options, sent):
    """None goes with bm25, and none is named twice."""
    service.client(**options).search("rate", as_of=EARLY)
    assert service.requests[0].body.get("corpus") == sent


def test_offline_with_no_file_is_refused(service):
    with pytest.raises(ConfigurationError, match="needs an evidence file"):
        service.client(offline=True).search("rate", as_of=EARLY)
    assert service.requests == []


def test_which_source_is_chosen(service, monkeypatch):
    """Arguments beat the environment; there, an archive beats a key; with neither there is an error."""
    with pytest.raises(ConfigurationError, match=r"OPENREWARD_API_KEY.*sample_archive"):
        BackSearchClient().search("rate", as_of=EARLY)
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY + "\n")
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url + "/")
    assert BackSearchClient().search("rate", as_of=EARLY).hits
    monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(sample_archive()))
    assert repr(BackSearchClient()) == f"BackSearchClient(archive={str(sample_archive())!r})"
    assert repr(BackSearchClient(api_key=KEY)) == f"BackSearchClient(base_url={service.url!r})"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"archive": "a.db"}, "not both"),
        ({"api_key": ""}, "API key"),
        ({"api_key": "or_a\r\nx: y"}, "API key"),
        ({"base_url": "localhost:80"}, "base_url"),
        ({"base_url": "http://me:secret@127.0.0.1"}, "base_url"),
        ({"mode": "bm25", "corpus": ["cc_news"]}, "bm25"),
        ({"mode": "fuzzy"}, "mode"),
        ({"corpus": []}, "corpus"),
        ({"on_leak": "ignore"}, "on_leak"),
        ({"max_cost": -1}, "max_cost"),
        ({"max_concurrency": 0}, "max_concurrency"),
        ({"timeout": 0}, "timeout"),
        ({"cache": 3}, "cache"),
    ],
)
def test_bad_options_are_named_when_built(service, options, named):
    """No mistake waits for the first call, and no secret is repeated."""
    with pytest.raises(ConfigurationError, match=named) as caught:
        service.client(**options)
    assert "secret" not in str(caught.value)


def test_a_missing_archive_is_not_created(tmp_path):
    """A misspelt path must not pass for an empty archive."""
    with pytest.raises(ConfigurationError, match="no archive"):
        BackSearchClient(archive=tmp_path / "typo.db")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": " x "},
        {"query": None},
        {"query": "x" * 10_001},
        {"query": "rate", "k": 0},
        {"query": "rate", "k": 101},
        {"query": "rate", "allowed_domains": ["a.example"], "blocked_domains": ["a.example"]},
        {"query": "rate", "allowed_domains": ["not a domain"]},
        {"url": "held"},
        {"url": "file:///notes.txt"},
        {"url": "https://me@news.example/"},
        {"url": "https://news.example/a or https://news.example/b"},
        {"url": "https://news.example/" + "x" * 2000},
    ],
)
def test_bad_requests_are_never_sent(client, service, arguments):
    """They cost nothing and are recoverable."""
    with pytest.raises(InvalidRequestError):
        (client.fetch if "url" in arguments else client.search)(**arguments, as_of=EARLY)
    assert service.requests == []


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("https://a.example/café", "https://a.example/caf%C3%A9"),
        ("https://a.example/café/?q=%20", "https://a.example/caf%C3%A9?q=%20"),
        ("https://a.example/x", "https://a.example/x/"),
        ("https://www.a.example/x", "https://a.example/x"),
        ("https://a.example/a%20b/", "https://a.example/a%20b"),
    ],
)
def test_respelled_urls_are_repaired(client, service, stored, asked):
    """The URL goes first as given, and only the page that is found is billed."""
    service.captures = [capture(stored, "2026-01-01T00:00:00Z")]
    assert client.fetch(asked, as_of=EARLY).url == stored
    assert service.requests[0].body["url"] == asked
    assert (client.usage.fetches, client.usage.failed_fetches, str(client.usage.cost)) == (1, 0, "0.002")


def test_no_capture_is_free_and_cached(client, service):
    """At most three other spellings are tried, once."""
    for _ in range(2):
        with pytest.raises(NoCaptureError, match="will not help"):
            client.fetch("https://a.example/caf%C3%A9", as_of=EARLY)
    assert len(service.requests) == 4
    assert (client.usage.failed_fetches, client.usage.cache_hits, client.usage.cost) == (2, 1, 0)


async def test_an_archive_serves_the_same_calls(tmp_path):
    """It is never cached, costs nothing, and may name documents otherwise than by web address."""
    archive = Archive(tmp_path / "a.db")
    archive.add([EARLY_PAGE])
    async with BackSearchClient(archive=tmp_path / "a.db") as client, as_of(EARLY):
        assert len((await client.asearch("bank rate")).hits) == 1
        archive.add([capture("memo:7", "2026-01-12")])
        assert len(client.search("bank rate").hits) == 2
        assert (await client.afetch("memo:7")).title == "Rates"
        assert client.fetch("https://www.news.example/held", prompt="rate").summary_kind == "excerpts"
    assert (client.usage.searches, client.usage.fetches, client.usage.cost) == (2, 2, 0)
    assert client.search("bank rate", as_of=EARLY).mode == "bm25"


def test_copies(service):
    """A deep copy is the same client; an unpickled one has its own usage and cap."""
    client = service.client(max_cost="0.01")
    client.search("first", as_of=EARLY)
    assert copy.deepcopy(client) is client
    twin = pickle.loads(pickle.dumps(client))
    assert twin.search("second", as_of=EARLY).hits
    assert twin.usage == client.usage


def test_a_key_from_the_environment_is_in_no_pickle(service, monkeypatch):
    """The other side reads its own environment, even if the key has been rotated or unset meanwhile."""
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    clients = BackSearchClient(base_url=service.url), service.client(api_key=os.environ["OPENREWARD_API_KEY"])
    monkeypatch.delenv("OPENREWARD_API_KEY")
    pickled = pickle.dumps(clients)
    assert KEY.encode() not in pickled
    with pytest.raises(ConfigurationError, match="in this process"):
        pickle.loads(pickled)[0].search("rate", as_of=EARLY)
    monkeypatch.setenv("OPENREWARD_API_KEY", "or_other")
    pickle.loads(pickled)[0].search("rate", as_of=EARLY)
    assert service.requests[0].headers["x-api-key"] == "or_other"


@pytest.mark.parametrize("status", [400, 401, 503])
def test_a_key_echoed_by_the_service_goes_no_further(service, caplog, tmp_path, status):
    """It is in no error, log or evidence file."""
    caplog.set_level("DEBUG")
    service.choose_fault = lambda _: Fault(status, {"detail": f"bad key {KEY}"})
    with pytest.raises(BackSearchError) as caught:
        service.client(retry_timeout=0.01, cache=tmp_path / "c.db").search("rate", as_of=EARLY)
    assert "bad key ***" in caught.value.detail
    assert (
        KEY.encode()
        not in pickle.dumps(caught.value) + caplog.text.encode() + (tmp_path / "c.db").read_bytes()
    )


@pytest.mark.parametrize("name", [name for name in backsearch.__all__ if name.endswith("Error")])
def test_errors_pickle_with_their_attributes(name):
    """They cross process boundaries in backtests."""
    error = pickle.loads(pickle.dumps(getattr(backsearch, name)("what to do", status=503)))
    assert (type(error).__name__, str(error), error.status) == (name, "what to do", 503)
    assert isinstance(error, BackSearchError)


def test_a_forked_child_leaves_its_parent_working(service, tmp_path):
    """Both go on with the inherited client, and nothing is left unclosed at either exit."""
    program = f"""
import os, sys
from backsearch import BackSearchClient
client = BackSearchClient(api_key="or_test", base_url={service.url!r}, cache="c.db", retry_timeout=0)
client.search("before", as_of={EARLY!r})
if os.fork() == 0:
    sys.exit(len(client.search("child", as_of={EARLY!r}).hits) != 1)
assert os.wait()[1] == 0
client.search("child", as_of={EARLY!r}), client.search("after", as_of={EARLY!r})
"""
    flags = ["-X", "dev", "-W", "ignore::DeprecationWarning"]
    done = subprocess.run(
        [sys.executable, *flags, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    assert [request.body["query"] for request in service.requests] == ["before", "child", "after"]


def test_a_thread_that_outlives_the_main_one(service, tmp_path):
    """Python has shut its pools down by then, and name lookups and the evidence file still work."""
    program = f"""
import threading
from backsearch import BackSearchClient
client = BackSearchClient(api_key="or_test", base_url="http://localhost:{service.server_port}", cache="c.db")
def work():
    threading.main_thread().join()
    print(client.search("rate", as_of={EARLY!r}).hits[0].title)
threading.Thread(target=work).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "Held\n"
