"""What we assume of the free services: asked of the public ones by `make test-live`, else on loopback."""

import os
from dataclasses import dataclass

import pytest

from backsearch import BackSearchClient, NoCaptureError
from backsearch.archive import Archive, pull_cc_news, pull_wikipedia_events
from backsearch.sources import Edgar, MediaWikiApi, Wayback, Wikipedia
from tests.web.articles import CUTOFF
from tests.web.edgar import FakeEdgar

PUBLIC = pytest.param("public", marks=[pytest.mark.live, pytest.mark.enable_socket])


@dataclass
class Wiki:
    """A wiki, and facts about its history."""

    base_url: str
    cutoff: str
    article: str
    created_later: str
    old_name: str
    later_name: str

    def url(self, title):
        return MediaWikiApi("unused", base_url=self.base_url).article_url(title)


@pytest.fixture(params=[pytest.param("loopback", marks=pytest.mark.mediawiki), PUBLIC])
def wiki(request):
    if request.param == "loopback":
        request.getfixturevalue("unpaced")
        request.getfixturevalue("monkeypatch").setenv("BACKSEARCH_CONTACT", "tests@example.org")
        address = request.getfixturevalue("real_wiki").api_url
        return Wiki(address, CUTOFF, "Harbour Bank", "Collapse of Harbour Bank", "Chirper", "FUTURE Zed")
    if not os.environ.get("BACKSEARCH_CONTACT"):
        pytest.skip("Wikipedia needs your email address in BACKSEARCH_CONTACT")
    return Wiki(
        "https://en.wikipedia.org/w/api.php",
        "2021-01-01",
        "Silicon Valley Bank",
        "Collapse of Silicon Valley Bank",
        "Facebook, Inc.",
        "Meta Platforms",
    )


@pytest.fixture
def client(wiki):
    with BackSearchClient(source=Wikipedia(base_url=wiki.base_url), cache=True, offline=False) as client:
        yield client


def test_a_search_finds_the_old_article(client, wiki):
    hits = client.search(wiki.article, as_of=wiki.cutoff).hits
    assert hits[0].title == wiki.article
    page = client.fetch(hits[0].url, as_of=wiki.cutoff)
    assert page.url == client.fetch(wiki.url(wiki.article), as_of=wiki.cutoff).url
    assert f"name: {wiki.article}" in page.text
    assert "{{" not in page.text


def test_a_renamed_page_has_only_its_old_name(client, wiki):
    assert client.fetch(wiki.url(wiki.old_name), as_of=wiki.cutoff).title == wiki.old_name
    for title in (wiki.later_name, wiki.created_later):
        with pytest.raises(NoCaptureError):
            client.fetch(wiki.url(title), as_of=wiki.cutoff)


@pytest.mark.live
@pytest.mark.enable_socket
@pytest.mark.parametrize("wiki", ["public"], indirect=True)
def test_wikipedias_search_can_leave_out_newer_pages(wiki):
    query = f"{wiki.article} creationdate:<{wiki.cutoff}"
    found = MediaWikiApi(base_url=wiki.base_url).query(list="search", srsearch=query, srqiprofile="empty")
    titles = [page["title"] for page in found["search"]]
    assert wiki.article in titles
    assert wiki.created_later not in titles


# The Wayback Machine's nearest capture to this cutoff is from 24 November 2017.
BIRDS, BIRDS_CUTOFF = "https://www.fws.gov/birds/", "2017-11-01"


@pytest.fixture(params=["loopback", PUBLIC])
def archive(request):
    base_url = "https://web.archive.org"
    if request.param == "loopback":
        stand_in = request.getfixturevalue("wayback")
        stand_in.add(BIRDS, "20170929", "A made-up page on birds.")
        stand_in.add(BIRDS, "20171124", "A later made-up page on birds.")
        base_url = stand_in.url
    with BackSearchClient(source=Wayback(base_url=base_url), cache=True, offline=False) as client:
        yield client


def test_the_archive_gives_the_capture_before_the_nearest(archive):
    page = archive.fetch(BIRDS, as_of=BIRDS_CUTOFF)
    assert "2017-09-29" <= page.crawl_date.date().isoformat() <= BIRDS_CUTOFF
    assert "bird" in page.text.lower()


@pytest.mark.parametrize(("url", "cutoff"), [(BIRDS, "1997-01-01"), ("https://never.invalid/", BIRDS_CUTOFF)])
def test_the_archive_has_no_capture(archive, url, cutoff):
    with pytest.raises(NoCaptureError):
        archive.fetch(url, as_of=cutoff)


@pytest.mark.live
@pytest.mark.enable_socket
@pytest.mark.parametrize("wiki", ["public"], indirect=True)
def test_a_day_of_current_events(wiki, tmp_path):
    assert pull_wikipedia_events(tmp_path / "a.db", "2023-03-10").added >= 5
    with Archive(tmp_path / "a.db") as events:
        assert events.search("Silicon Valley Bank", as_of="2023-03-12").hits
        assert not events.search("Silicon Valley Bank", as_of="2023-03-08").hits


@pytest.mark.live
@pytest.mark.enable_socket
def test_common_crawl_lists_a_day_of_news(tmp_path):
    report = pull_cc_news(tmp_path / "a.db", "2025-01-09", dry_run=True)
    assert 5 <= report.parts <= 40
    assert report.download_bytes > 10**9


@pytest.fixture(params=["loopback", PUBLIC])
def filer(request):
    """A client, and a company that released earnings after the close on 28 January 2020 and later split."""
    if request.param == "public":
        if not os.environ.get("BACKSEARCH_CONTACT"):
            pytest.skip("The SEC needs your email address in BACKSEARCH_CONTACT")
        yield (
            BackSearchClient(source=Edgar(base_url="https://www.sec.gov"), cache=True, offline=False),
            "AAPL",
        )
        return
    with FakeEdgar() as stand_in:
        company = stand_in.add("Quince Inc.", "QNCE")
        for accepted, value in (("2019-10-31T10:00", 11.89), ("2020-10-30T10:00", 2.97)):
            filing = company.file("10-K", accepted)
            company.report(filing, "2018-09-30", "2019-09-28", Revenues=10**9, EarningsPerShareDiluted=value)
        release = {"ex99.htm": ("EX-99.1", "<table><tr><td>Total net sales<td>$<td>9</table>")}
        company.file("8-K", "2020-01-28T16:30", exhibits=release)
        yield BackSearchClient(source=Edgar("tests@example.org", base_url=stand_in.url)), "QNCE"


def test_edgar_gives_figures_and_earnings_as_they_were(filer):
    client, ticker = filer
    before, after = (
        client.search(f"{ticker} EPS", as_of=day).hits[0] for day in ("2020-01-15", "2021-01-15")
    )
    assert "11.89" in before.snippet
    assert "2.97" not in before.snippet
    assert "2.97" in after.snippet
    earnings = client.search(f"{ticker} 8-K", as_of="2020-01-28T17:00-05:00").hits[0]
    assert earnings.title.endswith("Inc.: Form 8-K, filed 2020-01-28")
    assert "Total net sales" in client.fetch(earnings.url, as_of="2020-01-29").text
    with pytest.raises(NoCaptureError):
        client.fetch(earnings.url, as_of="2020-01-28T16:00-05:00")
