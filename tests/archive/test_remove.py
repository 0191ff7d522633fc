import json

import pytest

from backsearch import BackSearchClient, ConfigurationError, InvalidRequestError, NoCaptureError
from backsearch._cli import main
from backsearch._text.terms import terms_of
from backsearch.archive import Archive
from tests.archive.support import LATE, WordModel, capture, found

HOSTS = ("a.example", "www.a.example", "x.a.example", "ba.example")


@pytest.fixture
def sites(archive):
    archive.add(
        capture(f"https://{host}/{host}", "oil", day) for host in HOSTS for day in ("2026-01-05", LATE)
    )
    return archive


def test_nothing_of_a_removed_capture_stays_in_the_file(tmp_path, word_model):
    """Not its text, title, URL, host, terms or vector, even where SQLite once moved rows about."""
    archive = Archive(tmp_path / "news.db", hybrid="words")
    secret = capture("https://leaked.example/hushhush", "zebrafinch quagga", title="Wombat")
    for number in range(40):
        archive.add(
            [capture(str(number), f"oil {number} " * 100), {**secret, "crawl_date": f"{1980 + number}-05-05"}]
        )
    traces = [b"zebrafinch", b"Wombat", b"hushhush", b"leaked", b"dekael", terms_of("quagga")]
    traces.append(WordModel("words").embed("Wombat\nzebrafinch quagga"))
    assert all(trace in archive.path.read_bytes() for trace in traces)

    assert archive.remove(urls=[secret["url"]]) == 40
    assert [trace for trace in traces if trace in archive.path.read_bytes()] == []
    assert [file.name for file in tmp_path.iterdir()] == ["news.db"]
    with pytest.raises(NoCaptureError):
        archive.fetch(secret["url"], as_of=LATE)


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"domains": ["A.example"]}, ["ba.example"]),
        ({"domains": "www.a.example"}, ["a.example", "ba.example", "x.a.example"]),
        (
            {"urls": ["https://a.example/a.example"], "domains": ["ba.example"]},
            ["www.a.example", "x.a.example"],
        ),
        ({"domains": [".example"]}, []),
    ],
)
def test_only_what_is_named_is_removed(sites, options, left):
    """Every capture of a URL goes, and a reader that is already open sees it."""
    reader = Archive(sites.path)
    assert len(found(reader, "oil")) == 4
    assert sites.remove(**options) == 8 - 2 * len(left)
    assert sorted(found(reader, "oil")) == sorted(reader.info().hosts) == left


@pytest.mark.parametrize(
    "domains", [None, ["example"], ["https://a.example/page"], ["a.example/page"], [""], [7]]
)
def test_a_doubtful_domain_removes_nothing(sites, domains):
    """A URL is never taken to mean its whole site."""
    with pytest.raises(InvalidRequestError):
        sites.remove(domains=domains)
    assert sites.info().captures == 8


def test_an_archive_emptied_by_removal_is_refused_until_it_is_filled(sites):
    client = BackSearchClient(archive=sites.path)
    sites.remove(domains=[".example"])
    with pytest.raises(ConfigurationError, match="empty"):
        client.search("oil", as_of="2026-01-05")
    sites.add([capture("again", "oil")])
    assert len(client.search("oil", as_of="2026-01-05").hits) == 1


def test_the_command_says_what_it_removed(sites, capsys):
    """Removing nothing is a failure, so that a mistyped takedown is noticed."""
    command = ["archive", "remove", str(sites.path)]
    assert main([*command, "--domain", "x.a.example", "--url", "https://a.example/a.example", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"removed": 4}
    assert main([*command, "--url", "http://ba.example/ba.example"]) == 1
    assert "0 removed. No capture matches" in capsys.readouterr().out
    assert main(command) == 1
    assert sites.info().captures == 4


def test_a_withdrawn_document_keeps_its_past_and_can_come_back(archive, tmp_path):
    archive.add(
        [capture("pets", "pets policy", "2021-01-01"), capture("hotel", "hotel policy", "2021-01-01")]
    )
    url, reader = "https://news.example/pets", Archive(archive.path)
    before = reader.search("policy", as_of="2022-05-01"), reader.fingerprint("2022-05-01")
    assert main(["archive", "withdraw", str(archive.path), url, "--on", "2022-05-02"]) == 0
    archive.add([capture("pets", "new pets policy", "2024-01-01")])
    copy = Archive(tmp_path / "copy.db")
    assert copy.import_file(archive.path).withdrawn == 1
    for each in (reader, copy):
        assert (each.search("policy", as_of="2022-05-01"), each.fingerprint("2022-05-01")) == before
        assert found(each, "policy", "2022-05-02") == ["hotel"]
        with pytest.raises(NoCaptureError):
            each.fetch(url, as_of="2023-12-31")
        assert each.fetch(url, as_of="2024-01-01").text == "new pets policy"
        assert each.versions() is each.versions()
        history = [(f"{time:%F}", gone) for name, time, gone in each.versions() if name == url]
        assert history == [("2021-01-01", False), ("2022-05-02", True), ("2024-01-01", False)]
        assert [row["text"] for row in each.captures()] == ["hotel policy", "pets policy", "new pets policy"]
    archive.remove(urls=[url])
    assert b"pets" not in archive.path.read_bytes()


def test_withdrawing_what_was_never_there_changes_nothing(archive):
    """A misspelt URL would leave the real document in force."""
    archive.add([capture("a", "oil")])
    with pytest.raises(NoCaptureError, match=r"'typo'.*nothing was withdrawn"):
        archive.withdraw(["https://news.example/a", "typo"], on="2026-02-01")
    assert (found(archive, "oil"), archive.info().withdrawals) == (["a"], 0)
