"""`Wikipedia` against MediaWiki: replayed from a cassette, or the real one with `make test-mediawiki`."""

from datetime import datetime

import pytest
import vcr

from backsearch import BackSearchClient, CacheMissError, NoCaptureError, as_of
from backsearch._cli import main
from backsearch.sources import Wikipedia
from tests.contract.recording import CASSETTES, NO_SERVER, RECORDING
from tests.web.articles import CUTOFF, MOVED, RECENT

pytestmark = pytest.mark.usefixtures("unpaced")
CASSETTE = CASSETTES / "mediawiki" / "wikipedia.yaml"
TODAY = "2024-06-01"


def _without_port(request):
    request.uri = "http://127.0.0.1/" + request.uri.split("/", 3)[3]
    request.headers = {}
    return request


def _cassette(mode):
    return vcr.use_cassette(
        str(CASSETTE),
        record_mode=mode,
        match_on=["uri"],
        allow_playback_repeats=True,
        before_record_request=_without_port,
        before_record_response=lambda response: {**response, "headers": {}},
    )


@pytest.fixture(scope="module", params=["cassette", pytest.param("real", marks=pytest.mark.mediawiki)])
def site(request):
    """The wiki's root."""
    if request.param == "cassette":
        with _cassette("none"):
            yield NO_SERVER
    elif RECORDING:
        CASSETTE.unlink(missing_ok=True)
        with _cassette("all") as tape:
            yield request.getfixturevalue("real_wiki").url
            tape.data = sorted({asked.uri: (asked, reply) for asked, reply in tape.data}.values(), key=str)
    else:
        yield request.getfixturevalue("real_wiki").url


@pytest.fixture
def source(site):
    return Wikipedia(contact="tests@example.org", base_url=f"{site}/api.php")


@pytest.fixture
def client(source):
    with BackSearchClient(source=source, retry_timeout=0) as client:
        yield client


@pytest.fixture
def fetch(client, site):
    def fetch(path, cutoff=CUTOFF, **options):
        page = client.fetch(site + path, as_of=cutoff, **options)
        assert cutoff != CUTOFF or "FUTURE" not in page.model_dump_json()
        return page

    return fetch


@pytest.fixture
def titles(client):
    def titles(query, cutoff=CUTOFF, **options):
        hits = client.search(query, as_of=cutoff, **options).hits
        assert cutoff != CUTOFF or "FUTURE" not in str(hits)
        return [hit.title for hit in hits]

    return titles


def test_a_search_gives_the_articles_as_they_stood(client, site):
    with as_of(CUTOFF) as run:
        bank, town = client.search("Harbour Bank").hits
        page = client.fetch(bank.url)
    assert (bank.title, town.title) == ("Harbour Bank", "Port Town")
    assert bank.url.startswith(f"{site}/index.php?oldid=")
    assert (bank.source, bank.crawl_date) == ("wikipedia", datetime.fromisoformat(RECENT))
    assert bank.snippet.startswith("Harbour Bank is a lender in Port Town")
    assert (page.url, page.title, page.crawl_date) == (bank.url, bank.title, bank.crawl_date)
    assert (run.usage.searches, run.usage.fetches, run.usage.cost) == (1, 1, 0)


def test_a_page_has_its_infobox_and_table_and_no_template_of_today(fetch):
    assert fetch("/wiki/Harbour_Bank").text.splitlines() == [
        "name: Harbour Bank",
        "assets: US$12 billion",
        "",
        "Harbour Bank is a lender in Port Town, 5 km from the sea. Its status is.",
        "",
        "## Results",
        "",
        "Year | Profit",
        "2019 | 40 million",
    ]


def test_a_prompt_gets_excerpts(fetch):
    page = fetch("/wiki/Harbour_Bank", prompt="profit")
    assert page.summary_kind == "excerpts"
    assert "40 million" in page.summary


async def test_async_calls_give_the_same(client):
    [hit] = (await client.asearch("Harbour Bank", as_of=CUTOFF, k=1)).hits
    assert (await client.afetch(hit.url, as_of=CUTOFF)).title == "Harbour Bank"


@pytest.mark.parametrize(
    ("cutoff", "text"),
    [
        ("2021-01-01", "Lighthouse is lit."),
        ("2021-01-01T23:59:59Z", "Lighthouse is lit."),
        # The revision in force a moment earlier has been hidden since.
        ("2021-01-01T23:59:58.9Z", "Lighthouse stands."),
    ],
)
def test_the_cutoff_holds_to_the_second(fetch, cutoff, text):
    assert fetch("/wiki/Lighthouse", cutoff).text == text


@pytest.mark.parametrize(
    "query",
    [
        "collapse",
        "lender collapse",
        "lender -new collapse",
        "collapse OR lender",
        "collaps*",
        'incategory:"defunct banks"',
        "zed",
        "victory",
        "?!",
    ],
)
def test_words_from_later_text_or_names_find_nothing(titles, query):
    assert titles(query) == []


def test_later_text_is_found_at_a_later_cutoff(titles):
    assert "Harbour Bank" in titles("lender collapse", TODAY)


def test_a_word_that_came_true_finds_just_what_one_that_did_not_finds(titles):
    assert titles("Will Harbour Bank collapse?") == titles("Will Harbour Bank prosper?")
    assert titles("Will Harbour Bank collapse?") == ["Harbour Bank", "Port Town"]


def test_a_page_that_was_then_a_redirect_is_no_hit(titles):
    assert titles("Pier Fund") == []


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("messaging service", "Chirper"),
        ("tram crews", "Tram strike"),
        ("ferry crews", "Ferry strike"),
        # The summary of this page's move is hidden, and the next page's is forged.
        ("bus crews", "Since July the bus crews have stayed away."),
        ("rope", "Rope is made here."),
    ],
)
def test_a_hit_has_the_name_of_its_time(client, titles, fetch, site, query, title):
    assert titles(query) == [title]
    [hit] = client.search(query, as_of=CUTOFF).hits
    assert fetch(hit.url.removeprefix(site)).title == title


@pytest.mark.parametrize(
    ("path", "title", "text"),
    [
        ("/wiki/harbour Bank#Results", "Harbour Bank", "is a lender"),
        ("/index.php?title=Harbour_Bank&action=history", "Harbour Bank", "is a lender"),
        ("/wiki/Caf%C3%A9_%26_Co%3F_100%25", "Café & Co? 100%", "made-up"),
        # Redirects are those of the time.
        ("/wiki/HB", "Harbour Bank", "is a lender"),
        ("/wiki/Dock_Savings", "Dock Savings", "Dock Savings is a lender"),
        ("/wiki/Pier_Fund", "Port Town", "is a town"),
        ("/wiki/Old_name", "Renamed early", "Renamed early"),
        # So are names.
        ("/wiki/Chirper", "Chirper", "messaging"),
        ("/wiki/Chirp", "Chirper", "messaging"),
        ("/wiki/Mill", "Mill", "Mill"),
        ("/wiki/Comet", "Comet", "is a ship"),
        ("/wiki/Comet_(train)", "Comet (train)", "is a train"),
        ("/wiki/Quay", "Quay", "Quay"),
        ("/wiki/Guarded", "Guarded", "Guarded"),
        ("/wiki/Stormy", "Stormy", "Stormy"),
    ],
)
def test_a_name_leads_where_it_led_then(fetch, path, title, text):
    page = fetch(path)
    assert page.title == title
    assert text in page.text


@pytest.mark.parametrize(
    "path",
    [
        "/wiki/Collapse_of_Harbour_Bank",
        "/wiki/Harbor_Bank",
        "/wiki/Removed",
        "/wiki/FUTURE_Zed",
        "/index.php?title=FUTURE_Zed",
        "/wiki/Wishful_link",
        "/wiki/FUTURE_mill",
        "/wiki/FUTURE_factory",
        "/wiki/FUTURE_wreck",
        "/wiki/FUTURE_quay",
        "/wiki/FUTURE_bus_defeat",
        "/wiki/FUTURE_market",
        "/wiki/Circle_one",
        "/wiki/Special:RecentChanges",
        "/wiki/Special:Redirect/page/2",
        "/wiki/wikipedia:Other_wiki",
        "/wiki/Harbour_Bank|Port_Town",
        "/wiki/Talk:",
        "/wiki/%25FF",
        "/wiki/",
        "/api.php?action=parse&page=Harbour_Bank",
        "/index.php?oldid=99999",
        "/index.php?oldid=99999999999999999999",
        "/index.php?oldid=2|4",
        "/index.php?curid=99999",
    ],
)
def test_whatever_came_later_fails_just_as_what_never_was(fetch, path):
    with pytest.raises(NoCaptureError) as never:
        fetch("/wiki/Never_written")
    with pytest.raises(NoCaptureError) as error:
        fetch(path)
    assert (str(error.value), vars(error.value)) == (str(never.value), vars(never.value))


def test_a_new_name_works_from_the_moment_of_the_move(fetch):
    assert fetch("/wiki/FUTURE_Zed", MOVED).title == "FUTURE Zed"
    assert fetch("/wiki/Chirper", MOVED).title == "FUTURE Zed"


def test_a_later_revision_cannot_be_guessed(fetch, site):
    old, later = (fetch("/wiki/Harbour_Bank", day).url.removeprefix(site) for day in (CUTOFF, TODAY))
    with pytest.raises(NoCaptureError):
        fetch(later)
    for extra in ("&diff=next", "&direction=next", "&title=Anything"):
        assert fetch(old + extra).url == site + old


def test_an_older_permalink_gives_the_revision_in_force(fetch, site):
    first = fetch("/wiki/Harbour_Bank", "2020-01-01")
    assert first.text == "Harbour Bank is a new lender."
    assert fetch(first.url.removeprefix(site)).crawl_date == datetime.fromisoformat(RECENT)


def test_domain_lists_and_age_apply(titles):
    assert titles("Harbour Bank", allowed_domains=["example.com"]) == []
    assert titles("Harbour Bank", max_age_days=365) == ["Harbour Bank"]


def test_a_run_replays_offline_with_no_contact(source, site, tmp_path):
    def work(client):
        with client, pytest.raises(NoCaptureError):
            answers = (
                client.search("ferry crews", as_of=CUTOFF),
                client.fetch(f"{site}/wiki/Chirp", as_of=CUTOFF),
            )
            client.fetch(f"{site}/wiki/FUTURE_Zed", as_of=CUTOFF)
        return answers

    cache = tmp_path / "evidence.db"
    online = work(BackSearchClient(source=source, cache=cache))
    with BackSearchClient(source=Wikipedia(base_url=source.location), cache=cache, offline=True) as offline:
        assert work(offline) == online
        with pytest.raises(CacheMissError):
            offline.search("ferry crews", as_of="2020-01-01")
    assert b"tests@example.org" not in cache.read_bytes()


def test_the_command_line_needs_only_a_source_and_a_contact(site, monkeypatch, capsys):
    monkeypatch.setenv("BACKSEARCH_WIKIPEDIA_URL", f"{site}/api.php")
    main(["search", "Harbour Bank", "--as-of", CUTOFF, "--source", "wikipedia", "--contact", "a@example.org"])
    assert "Harbour Bank is a lender in Port Town" in capsys.readouterr().out
