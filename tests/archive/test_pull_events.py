"""`pull_wikipedia_events`. The news in these pages is made up."""

import re
from contextlib import nullcontext
from datetime import datetime
from types import SimpleNamespace

import pytest
import vcr

from backsearch import BackSearchClient, ConfigurationError
from backsearch._cli import main
from backsearch.archive import Archive, pull_wikipedia_events
from backsearch.archive._events import read_items
from tests.archive.support import LATE
from tests.contract.recording import CASSETTES, NO_SERVER, RECORDING
from tests.web.mediawiki import MediaWiki

CASSETTE = CASSETTES / "mediawiki" / "current_events.yaml"
CONTACT = "me@example.org"
STRIKE = "*[[Port strike]]\n**[[Docker|Dockers]] close the port. [https://post.example/1 (''The Post'')]"
REWORDED = STRIKE.replace("close the port", "close the port for a week")
FLOOD = "*A flood cuts the coast road. [https://wire.example/2 (Wire)]"
VANDALISM = "*Martians land at the port. [https://spam.example/ (Spam)]"
SECRET = "*A private address is named. [https://spam.example/2 (Spam)]"
RATES = "*The bank holds its rate. [https://wire.example/3 (Wire)]"


def day(*lines):
    return (
        "{{Current events|year=2020|month=05|day=1|content=\n<!-- All news items below this line -->\n"
        "'''Business and economy'''\n" + "\n".join(lines) + "\n<!-- All news items above this line -->}}"
    )


HISTORY = {
    "Portal:Current events/2020 May 1": [
        ("2020-04-30T20:00:00Z", day("*")),
        ("2020-05-01T09:00:00Z", day(STRIKE)),
        ("2020-05-01T12:00:00Z", day(STRIKE, VANDALISM)),
        ("2020-05-01T12:03:00Z", day(STRIKE)),
        ("2020-05-01T15:00:00Z", day(STRIKE, SECRET)),
        ("2020-05-09T08:00:00Z", day(REWORDED, FLOOD)),
    ],
    "Portal:Current events/2020 May 2": [("2020-05-02T23:50:00Z", day(RATES))],
}


def test_an_item_has_its_story_and_its_sources():
    [strike, flood] = read_items(day(STRIKE, FLOOD))
    assert strike[1:] == (
        "Business and economy: Port strike",
        "Dockers close the port.\nSource: The Post https://post.example/1",
    )
    assert flood.title == "Business and economy"
    assert read_items(day(FLOOD, REWORDED))[1].key == strike.key != flood.key


@pytest.mark.parametrize(
    "wikitext",
    [
        ";Storms\n* Gales close [[ferry]] lines. [https://a.example/1 (A)]}}",
        "{{Current events|top=yes}}\n<!-- All news items below this line -->'''Storms'''\n"
        "*Gales close ferry lines. ([https://a.example/1 A])\n"
        "<!-- All news items above this line -->\n*Help out [https://wiki.example/edit here]",
        "=== Storms ===\n<!--\n*Draft. [https://a.example/0 (A)]\n-->\n*An uncited claim.\n"
        "*Gales close ferry lines. [https://a.example/1 (''[[A]]'')], [https://a.example/1 (A)].",
    ],
)
def test_the_layouts_of_different_years(wikitext):
    items = [item[1:] for item in read_items(wikitext)]
    assert items == [("Storms", "Gales close ferry lines.\nSource: A https://a.example/1")]


def test_links_in_a_sentence_or_a_footnote():
    [item] = read_items(
        "*A [http://a.example/r report] is out.<ref>{{cite web|url=http://b.example/|title=B}}</ref>"
    )
    assert item.text == "A report is out.\nSource: report http://a.example/r\nSource: http://b.example/"


def test_two_items_may_cite_one_link():
    first, second = read_items(day(FLOOD, FLOOD.replace("coast road", "railway")))
    assert first.key != second.key


def test_wikipedia_needs_a_contact(tmp_path, monkeypatch):
    monkeypatch.setattr("backsearch.sources._wikipedia.api.WIKIMEDIA_DOMAINS", ["127.0.0.1"])
    with pytest.raises(ConfigurationError, match="--contact"):
        pull_wikipedia_events(tmp_path / "a.db", "2020-05-01", base_url="http://127.0.0.1:9/api.php")
    assert list(tmp_path.iterdir()) == []


def without_port_or_day(request):
    """The requests name the day on which they are made."""
    request.uri = re.sub(r":\d+(?=/api)|&requestid=[^&]*", "", request.uri)
    request.headers = {}
    return request


def cassette(mode):
    return vcr.use_cassette(
        str(CASSETTE),
        record_mode=mode,
        match_on=["uri"],
        before_record_request=without_port_or_day,
        before_record_response=lambda response: {**response, "headers": {}},
    )


@pytest.fixture(params=["cassette", pytest.param("real", marks=pytest.mark.mediawiki)])
def wiki(request, tmp_path):
    """MediaWiki on loopback, or its recorded replies. These already hold the edits that a test makes."""
    if request.param == "cassette":
        with cassette("none") as tape:
            yield SimpleNamespace(api_url=f"{NO_SERVER}/api.php", add=lambda pages: None)
        assert tape.all_played
        return
    (tmp_path / "wiki").mkdir()
    if RECORDING:
        CASSETTE.unlink(missing_ok=True)
    with MediaWiki(tmp_path / "wiki") as wiki, cassette("all") if RECORDING else nullcontext():
        wiki.add(HISTORY)
        wiki.hide("2020-05-01T15:00:00Z")
        yield wiki


def sentences(path, as_of):
    hits = Archive(path).search("source", as_of=as_of, k=20).hits
    return sorted(Archive(path).fetch(hit.url, as_of=as_of).text.splitlines()[0] for hit in hits)


def check_the_first_pull(path):
    """An item is visible from its revision, not from the day that it tells of."""
    assert sentences(path, "2020-05-01T08:59Z") == []
    assert (
        sentences(path, "2020-05-01T09:00Z") == sentences(path, "2020-05-01") == ["Dockers close the port."]
    )
    assert sentences(path, "2020-05-08") == ["Dockers close the port.", "The bank holds its rate."]
    assert sentences(path, LATE) == [
        "A flood cuts the coast road.",
        "Dockers close the port for a week.",
        "The bank holds its rate.",
    ]
    client = BackSearchClient(archive=path)
    [hit] = client.search("flood", as_of="2020-05-09").hits
    assert "/wiki/Portal:Current_events/2020_May_1#" in hit.url
    assert (hit.crawl_date, hit.publish_date) == (
        datetime.fromisoformat("2020-05-09T08:00Z"),
        datetime.fromisoformat("2020-05-01T00:00Z"),
    )
    assert "https://wire.example/2" in client.fetch(hit.url, as_of="2020-05-09").text


def test_a_pull_from_mediawiki(wiki, tmp_path, capsys):
    path = tmp_path / "a.db"
    command = ["archive", "pull", str(path), "wikipedia-events", "--dates", "2020-05-01..2020-05-03"]
    command += ["--contact", CONTACT, "--base-url", wiki.api_url]
    assert main([*command, "--dry-run"]) == 0
    assert capsys.readouterr().err.startswith("To download: 2 of Wikipedia's daily pages, 5")
    assert not path.exists()
    assert main(command) == 0
    assert capsys.readouterr().out == f"{path}: 4 added, 1 skipped.\n"
    check_the_first_pull(path)

    def pull(dates="2020-05-01..2020-05-02"):
        return pull_wikipedia_events(Archive(path), dates, contact=CONTACT, base_url=wiki.api_url)

    report = pull()
    assert (report.added, report.parts, report.already_pulled) == (0, 0, 2)

    # This edit replaces a revision that was read while it was the latest, but did not stand for an hour.
    before = Archive(path).fingerprint("2020-05-02T23:54Z")
    wiki.add({"Portal:Current events/2020 May 2": [("2020-05-02T23:55:00Z", day(RATES, FLOOD))]})
    report = pull()
    assert (report.added, report.parts, report.already_pulled) == (1, 1, 1)
    assert Archive(path).fingerprint("2020-05-02T23:54Z") == before

    with pytest.raises(ConfigurationError, match="no Current events page"):
        pull("2020-06-01")
