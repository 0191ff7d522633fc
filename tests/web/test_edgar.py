import pickle
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import median
from zoneinfo import ZoneInfo

import pytest
import time_machine

from backsearch import (
    BackSearchClient,
    ConfigurationError,
    NoCaptureError,
    PageUnavailableError,
    ServiceUnavailableError,
    as_of,
)
from backsearch._cli import main
from backsearch._http import service as http_service
from backsearch.backtesting import Question, backtest
from backsearch.sources import Edgar, Source
from backsearch.sources._edgar import api
from backsearch.tools import SearchTool
from tests.web.edgar import ACCESS_DENIED, NO_SUCH_KEY, FakeEdgar, refusal
from tests.web.wayback import Reply

CONTACT = "tests@example.org"
PACE = api.PACE
NEW_YORK = ZoneInfo("America/New_York")
MILLION = 10**6


@pytest.fixture
def edgar(monkeypatch):
    monkeypatch.setattr(api, "PACE", replace(PACE, per_second=None, per_minute=100_000))
    with FakeEdgar() as running:
        yield running


def client_of(edgar, **options):
    return BackSearchClient(source=Edgar(CONTACT, base_url=edgar.url), **options)


@pytest.fixture
def client(edgar):
    return client_of(edgar, retry_timeout=0)


@pytest.fixture
def quince(edgar):
    """A company that restates one year, splits its shares, and is renamed."""
    company = edgar.add("FUTURE Holdings Inc.", "QNCE")
    year = "2018-10-01", "2019-09-30"
    first = company.file("10-K", "2019-10-30T16:30", name="Quince Inc.")
    company.report(
        first,
        *year,
        SalesRevenueNet=900 * MILLION,
        NetIncomeLoss=5704 * MILLION,
        EarningsPerShareDiluted=11.8,
    )
    company.report(first, None, year[1], Assets=1_234_500_000)
    amended = company.file("10-K/A", "2020-01-27T16:30", name="Quince Inc.")
    company.report(amended, *year, NetIncomeLoss=8235 * MILLION)
    company.file("8-K", "2020-04-30T16:30", name="Quince Inc.", items="2.02,9.01")
    later = company.file("10-K", "2020-10-29T16:30")
    company.report(later, *year, Revenues=890 * MILLION, EarningsPerShareDiluted=2.95)
    return company


def forms(result):
    return [hit.model_extra.get("form", "figures") for hit in result.hits]


def figures(client, query, day):
    return client.fetch(client.search(f"{query} financials", as_of=day).hits[0].url, as_of=day).text


def test_a_search_gives_filings_newest_first_and_then_the_figures(client, quince):
    result = client.search("QNCE", as_of="2020-06-01")
    assert forms(result) == ["8-K", "10-K/A", "10-K", "figures"]
    assert result.hits[0].title == "Quince Inc.: Form 8-K, filed 2020-04-30"
    assert "2.02 earnings release" in result.hits[0].snippet
    assert forms(client.search("QNCE", as_of="2020-06-01", k=2)) == ["8-K", "figures"]
    assert forms(client.search("QNCE", as_of="2020-06-01", k=1)) == ["8-K"]


@pytest.mark.parametrize(
    "words", ["financials", "revenue", "diluted EPS", "balance sheet", "net income 2019"]
)
def test_the_figures_come_first_when_they_are_asked_for(client, quince, words):
    assert forms(client.search(f"QNCE {words}", as_of="2020-06-01", k=2)) == ["figures", "8-K"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("8-K", ["8-K"]),
        ("8k", ["8-K"]),
        ("10-Ks", ["10-K405", "10-K/A", "10-K"]),
        ("annual report", ["10-K405", "10-K/A", "10-K"]),
        ("10-K/A", ["10-K/A"]),
        ("10-Q or 8-K", ["10-Q", "8-K"]),
        ("Form 4", ["4"]),
        ("S-1", ["S-1"]),
        ("13G", ["SCHEDULE 13G", "SC 13G/A"]),
        ("def 14a", ["DEF 14A"]),
        ("424B", ["424B5"]),
        ("20-F", []),
    ],
)
def test_a_form_in_the_query_narrows_the_filings(edgar, client, words, expected):
    company = edgar.add("Quince Inc.", "QNCE", page_size=4)
    every = "8-K,10-Q,10-K,10-K/A,10-K405,4,424B5,S-1,S-11,SC 13G/A,SCHEDULE 13G,DEF 14A"
    for day, form in enumerate(every.split(","), 1):
        company.file(form, f"2020-03-{day:02}T10:00")
    result = client.search(f"QNCE {words}", as_of="2020-06-01")
    assert forms(result) == expected
    assert expected or "no filing of that form" in result.note


LISTED = {
    "QNCE": "Quince Inc.",
    "MDL-B": "MEDLAR HATHERLEY INC /DE/",
    "MDX": "Medlar Hills Bancorp",
    "DAMS": "DAMSON MOTOR CO",
    "MCQ": "MCQUINCES CORP",
    "RNGE": "Range Corp",
    "ALL": "Allweather Corp",
    "AI": "Automata, Inc.",
    "NET": "Netting Works",
    "K": "Kumquat & Sloe Co",
}


@pytest.mark.parametrize(
    ("query", "tickers"),
    [
        ("qnce", "QNCE"),
        ("quince", "QNCE"),
        ("What did Quince's chief say about phones?", "QNCE"),
        ("quince phone sales", "QNCE"),
        ("latest 10-K for QNCE in 2019", "QNCE"),
        ("CIK 7001", "QNCE"),
        ("CIK0000007001 8-K", "QNCE"),
        ("7001 financials", "QNCE"),
        ("MDL.B", "MDL-B"),
        ("medlar hatherley annual meeting", "MDL-B"),
        ("Damson", "DAMS"),
        ("Damson truck sales", "DAMS"),
        ("McQuince’s", "MCQ"),
        ("Kumquat and Sloe", "K"),
        ("$K outlook", "K"),
        ("$AI outlook", "AI"),
        ("ALL 8-K", "ALL"),
        ("NET EPS", "NET"),
        ("QNCE NET income", "QNCE"),
        ("QNCE vs Damson Motor", "QNCE DAMS"),
        ("qnce dams revenue", "QNCE DAMS"),
        ("QNCE AI plans in ALL markets", "QNCE"),
        ("Medlar", ""),
        ("the range of outcomes for AI in 2020", ""),
        ("The range of outcomes is wide", ""),
        ("will the river dams hold", ""),
        ("8-K", ""),
        ("2019", ""),
        ("??", ""),
    ],
)
def test_the_companies_that_a_query_names(edgar, client, query, tickers):
    for ticker, name in LISTED.items():
        company = edgar.add(name, ticker)
        company.file("8-K", "2020-03-02T10:00")
        company.file("10-K", "2020-03-02T10:00")
    result = client.search(query, as_of="2020-06-01")
    assert {edgar.companies[hit.cik].tickers[0] for hit in result.hits} == set(tickers.split())
    assert tickers or "Give a ticker" in result.note


def test_a_company_that_files_often_does_not_crowd_out_another(edgar, client, quince):
    bank = edgar.add("Medlar Bank", "MDL")
    for day in range(1, 20):
        bank.file("424B2", f"2020-05-{day:02}T10:00")
    assert forms(client.search("QNCE MDL", as_of="2020-06-01")) == [
        "424B2",
        "424B2",
        "8-K",
        "10-K/A",
        "figures",
    ]


def test_a_query_with_no_company_adds_nothing_to_other_sources(edgar, quince):
    class News(Source):
        def search(self, request):
            return [{"url": "https://news.example/a", "crawl_date": "2020-01-01"}]

    client = BackSearchClient(source=[Edgar(CONTACT, base_url=edgar.url), News()])
    result = client.search("who will win the election", as_of="2020-06-01")
    assert ([hit.source for hit in result.hits], result.note) == (["news"], None)


def test_a_delisted_company_is_found_by_its_cik(edgar, client, quince):
    gone = edgar.add("Sloe Ceramics")
    gone.file("10-K", "2015-03-02T10:00")
    assert not client.search("Sloe Ceramics", as_of="2016-01-01").hits
    assert client.search(f"CIK {gone.cik}", as_of="2016-01-01").hits[0].title.startswith("Sloe Ceramics:")


def test_an_empty_result_says_that_a_reorganised_company_filed_under_another_cik(edgar, client):
    edgar.add("Medlar Inc.").file("10-K", "2014-02-03T10:00")
    edgar.add("Medlar Holdings Inc.", "MDLR").file("8-K12B", "2015-10-02T10:00")
    for day in ("2015-01-01", "2015-12-01"):
        assert "predecessor's CIK" in client.search("MDLR 10-K", as_of=day).note


def test_a_run_that_release_0_3_recorded_replays_with_the_note_that_it_was_given(tmp_path):
    file = shutil.copy(Path(__file__).parents[1] / "fixtures/evidence-v1-latest.db", tmp_path)
    client = BackSearchClient(source=Edgar(base_url="http://127.0.0.1:9"), cache=file, offline=True)
    assert client.search("CIK 5", as_of="2024-12-01").note.endswith("can be found only by their CIK.")


def test_a_company_that_had_not_filed_yet_is_like_one_that_never_did(client, quince):
    results = [client.search(query, as_of="2019-01-01") for query in ("QNCE financials", "ZZZZ", "CIK 5")]
    assert len({(len(result.hits), result.note) for result in results}) == 1
    with pytest.raises(NoCaptureError):
        client.fetch(
            f"https://data.sec.gov/api/xbrl/companyfacts/CIK{quince.cik:010}.json", as_of="2019-01-01"
        )


@pytest.mark.parametrize(
    ("day", "row"),
    [
        ("2020-01-27T16:00-05:00", "2019-09-30 | 900 | 5,704 | 11.80 | 1,234.5 | 2019-10-30"),
        ("2020-01-27", "2019-09-30 | 900 | 8,235 (2020-01-27) | 11.80 | 1,234.5 | 2019-10-30"),
        ("2021-01-15", "2019-09-30 | 890 | 8,235 (2020-01-27) | 2.95 | 1,234.5 (2019-10-30) | 2020-10-29"),
    ],
)
def test_each_figure_is_as_last_filed_by_the_cutoff(client, quince, day, row):
    assert row in figures(client, "QNCE", day).splitlines()


def test_nothing_later_shows_in_any_field(client, quince):
    result = client.search("QNCE financials", as_of="2020-06-01")
    pages = [client.fetch(hit.url, as_of="2020-06-01") for hit in result.hits]
    shown = "".join(each.model_dump_json() for each in [*result.hits, *pages])
    assert "SalesRevenueNet" in shown
    assert not re.search("FUTURE|QNCE|Revenues|2099|2020-10", shown)


def test_the_table_has_five_years_and_eight_quarters_and_fits_in_a_snippet(edgar, client):
    company = edgar.add("Quince Inc.", "QNCE")
    values = {
        "Revenues": 260_174 * MILLION,
        "NetIncomeLoss": -55_256 * MILLION,
        "EarningsPerShareDiluted": -1.5,
    }
    for year in range(2010, 2020):
        company.report(
            company.file("10-K", f"{year + 1}-02-01T10:00"), f"{year}-01-01", f"{year}-12-31", **values
        )
        for month in (3, 6, 9):
            filing, end = company.file("10-Q", f"{year}-{month + 1:02}-20T10:00"), f"{year}-{month:02}-30"
            company.report(filing, f"{year}-{month - 2:02}-01", end, **values)
            company.report(filing, f"{year - 1}-{month + 1:02}-01", end, NetIncomeLoss=777 * MILLION)
            company.report(filing, f"{year}-01-01", end, GrossProfit=777 * MILLION * (month > 3))
    snippet = client.search("QNCE financials", as_of="2020-06-01").hits[0].snippet
    years, quarters = snippet.split("Quarter ended")
    assert re.findall(r"^\d{4}", years, re.M) == ["2019", "2018", "2017", "2016", "2015"]
    assert len(re.findall(r"^\d{4}", quarters, re.M)) == 8
    assert "2019-09-30 | 260,174 | -55,256 | -1.50 | 2019-10-20" in quarters
    assert "777" not in figures(client, "QNCE", "2020-06-01")


def test_a_name_that_starts_like_a_figure_does_not_ask_for_one(client, quince):
    assert forms(client.search("QNCE Salesmanship", as_of="2020-06-01"))[0] == "8-K"


def test_a_named_figure_is_in_the_snippet(client, quince):
    assert "2019-09-30 | 1,234.5 |" in client.search("QNCE total assets", as_of="2020-01-01").hits[0].snippet


def test_a_figure_is_not_replaced_by_a_lookalike(edgar, client):
    company, year = edgar.add("Quince Inc.", "QNCE"), ("2019-01-01", "2019-12-31")
    annual = company.file("10-K", "2020-02-03T10:00")
    company.report(
        annual, *year, Revenues=2 * MILLION, SalesRevenueNet=19 * MILLION, NetIncomeLoss=3 * MILLION
    )
    company.report(annual, "2020-01-01", "2020-12-31", Revenues=77 * MILLION)
    company.report(company.file("DEF 14A", "2020-04-01T10:00"), *year, NetIncomeLoss=3000)
    company.report(company.file("8-K", "2020-05-01T10:00"), *year, ProfitLoss=4 * MILLION)
    assert figures(client, "QNCE", "2021-06-01").splitlines()[2:4] == ["2019-12-31 | 19 | 3 | 2020-02-03", ""]


CONTRACTS = "RevenueFromContractWithCustomerExcludingAssessedTax"


@pytest.mark.parametrize(
    ("millions", "revenue"),
    [
        ({CONTRACTS: 45, "InterestAndDividendIncomeOperating": 900, "NoninterestIncome": 120}, None),
        ({CONTRACTS: 45, "NoninterestIncome": 120, "RevenuesNetOfInterestExpense": 700}, "700"),
        ({CONTRACTS: 45, "PremiumsEarnedNet": 900}, None),
        ({CONTRACTS: 45, "OperatingLeaseLeaseIncome": 9}, None),
        ({CONTRACTS: 450, "OperatingLeaseLeaseIncome": 1}, "450"),
        ({CONTRACTS: 45}, "45"),
        ({"SalesRevenueGoodsNet": 45, "SalesRevenueServicesNet": 30}, None),
        ({"SalesRevenueGoodsNet": 45, "SalesRevenueServicesNet": 30, "SalesRevenueNet": 75}, "75"),
    ],
)
def test_a_part_of_revenue_is_never_shown_as_the_total(edgar, client, millions, revenue):
    """Nor when a later filing repeats the part alone."""
    company, year = edgar.add("Quince Inc.", "QNCE"), ("2019-01-01", "2019-12-31")
    values = {concept: value * MILLION for concept, value in millions.items()}
    company.report(company.file("10-K", "2020-02-03T10:00"), *year, NetIncomeLoss=MILLION, **values)
    if CONTRACTS in values:
        company.report(company.file("10-K", "2021-02-03T10:00"), *year, **{CONTRACTS: values[CONTRACTS]})
    for day in ("2020-06-01", "2021-06-01"):
        names, cells = (line.split(" | ") for line in figures(client, "QNCE", day).splitlines()[1:3])
        assert dict(zip(names, cells, strict=True)).get("Revenue") == revenue


def test_a_foreign_company_is_shown_in_its_own_currency(edgar, client):
    company = edgar.add("Kumquat SA", "KMQ")
    filing = company.file("20-F", "2020-04-01T10:00")
    for year, currency, value in [(2019, "USD", 11), (2019, "EUR", 10), (2018, "EUR", 9)]:
        span = f"{year}-01-01", f"{year}-12-31"
        company.report(filing, *span, currency=currency, taxonomy="ifrs-full", Revenue=value * MILLION)
    text = figures(client, "KMQ", "2020-06-01")
    assert "(EUR)" in text
    assert "2019-12-31 | 10 | 2020-04-01\n2018-12-31 | 9 |" in text


def test_a_figure_from_an_unlisted_filing_counts_from_the_end_of_its_day(client, quince):
    del quince.filings[1]
    assert "8,235" not in figures(client, "QNCE", "2020-01-27T23:59-05:00")
    assert "8,235" in figures(client, "QNCE", "2020-01-28T00:00-05:00")


@pytest.mark.parametrize("stamps_in_utc", [True, False])
@pytest.mark.parametrize(
    ("form", "accepted", "filed", "hidden_at", "shown_at"),
    [
        ("8-K", "2020-01-28T16:30", None, "2020-01-28T16:34", "2020-01-28T16:35"),
        ("8-K", "2020-07-28T08:00", None, "2020-07-28T08:04", "2020-07-28T08:05"),
        ("10-K", "2020-01-31T18:00", "2020-02-03", "2020-02-03T06:04", "2020-02-03T06:05"),
        ("10-K", "2020-01-31T18:00", "2020-01-31", "2020-02-03T06:04", "2020-02-03T06:05"),
        ("4", "2020-01-28T21:00", None, "2020-01-28T21:04", "2020-01-28T21:05"),
        ("NO ACT", "2020-03-02T10:00", "2020-01-06", "2020-03-02T10:04", "2020-03-02T10:05"),
        ("8-K", "1999-05-20T00:00", None, "1999-05-20T23:00", "1999-05-21T06:05"),
    ],
    ids=["after the close", "summer", "evening", "dated back", "insider", "paper", "no time of day"],
)
def test_when_a_filing_appears(edgar, client, stamps_in_utc, form, accepted, filed, hidden_at, shown_at):
    company = edgar.add("Quince Inc.", "QNCE", stamps_in_utc=stamps_in_utc)
    filing = company.file(form, accepted, filed=filed)
    before, after = (datetime.fromisoformat(each).replace(tzinfo=NEW_YORK) for each in (hidden_at, shown_at))
    assert not client.search("QNCE", as_of=before).hits
    with pytest.raises(NoCaptureError):
        client.fetch(filing.url, as_of=before)
    assert [hit.url for hit in client.search("QNCE", as_of=after).hits] == [filing.url]
    assert client.fetch(filing.url, as_of=after).text == "Made-up text."


@pytest.mark.parametrize("stamps_in_utc", [True, False])
def test_at_any_instant_the_hits_are_the_newest_public_filings(edgar, client, stamps_in_utc):
    company, chance = (
        edgar.add("Quince Inc.", "QNCE", stamps_in_utc=stamps_in_utc, page_size=7),
        random.Random(1),
    )
    start = datetime(2020, 3, 3, 6)
    for minutes in sorted(chance.sample(range(690), 12)):
        for day in (0, 1, 6):
            company.file("8-K", (start + timedelta(day, minutes=minutes)).isoformat())
    for _ in range(40):
        cutoff = start.replace(tzinfo=NEW_YORK) + timedelta(
            chance.choice([0, 1, 6]), chance.randrange(60_000)
        )
        public = [each for each in company.filings if each.accepted + timedelta(minutes=5) <= cutoff]
        newest = sorted(public, key=lambda each: each.accepted, reverse=True)[:5]
        assert [hit.url for hit in client.search("QNCE", as_of=cutoff).hits] == [each.url for each in newest]


def test_a_busy_day_does_not_cost_a_request_for_each_later_filing(edgar, client):
    bank = edgar.add("Medlar Bank", "MDL", stamps_in_utc=False)
    bank.file("10-K", "2020-03-02T10:00")
    for minute in range(60):
        bank.file("424B2", f"2020-03-03T14:{minute:02}")
    assert forms(client.search("MDL", as_of="2020-03-03T12:00-05:00")) == ["10-K"]
    assert len(edgar.requests) == 5


@pytest.mark.parametrize("form", ["CORRESP", "UPLOAD", "DRS", "DRS/A", "DRSLTR", "DOS", "DOS/A", "DOSLTR"])
def test_letters_and_drafts_are_never_shown(client, quince, form):
    letter = quince.file(form, "2020-05-04T10:00")
    assert form not in forms(client.search("QNCE", as_of="2020-06-01"))
    with pytest.raises(NoCaptureError):
        client.fetch(letter.url, as_of="2020-06-01")


def test_any_filing_that_was_private_at_first_cannot_be_fetched(client, quince):
    with pytest.raises(NoCaptureError):
        client.fetch(quince.file("S-1", "2020-05-04T10:00", was_private=True).url, as_of="2020-06-01")


def test_a_later_filing_is_like_one_that_never_existed(edgar, quince):
    later, outcomes = quince.filings[-1].url, []
    for url in (later, later.replace("000004/", "000099/")):
        edgar.requests.clear()
        with pytest.raises(NoCaptureError) as caught:
            client_of(edgar).fetch(url, as_of="2020-06-01")
        outcomes.append((str(caught.value), edgar.paths))
    assert outcomes[0] == outcomes[1]


RELEASE = """<html><head><title>ex99</title></head><body>
<div style="display: none"><ix:header>hidden</ix:header></div><p>Sales <b>ro</b>se.</p>
<table>
<tr><td rowspan=2></td><td colspan=7>Three months ended</td></tr>
<tr><td colspan=3>2020</td><td>&nbsp;</td><td colspan=3>2019</td></tr>
<tr><td><p>Net</p><p>sales</p></td><td>$</td><td>58,313</td><td></td><td></td><td>$</td><td>58,015<sup>1</sup></td><td></td></tr>
<tr><td>Other</td><td colspan=2>(282</td><td>)</td><td></td><td colspan=2>378</td><td></td></tr>
<tr><td>Sold unit</td><td></td><td></td><td></td><td></td><td></td><td>4.5</td><td>%</td></tr>
</table></body></html>"""
RELEASE_TEXT = """Sales rose.
 | Three months ended | Three months ended
 | 2020 | 2019
Net sales | $58,313 | $58,015 1
Other | (282) | 378
Sold unit |  | 4.5%"""
EXHIBITS = {
    "ex10.htm": ("EX-10.1", "<p>A contract.</p>"),
    "ex99.htm": ("EX-99.1", RELEASE),
    "slides.pdf": ("EX-99.2", "<PDF>\nbegin 644 slides.pdf"),
    "labels.xml": ("EX-101.LAB", "<labels/>"),
}


@pytest.mark.parametrize("options", [{}, {"has_header_page": False}, {"primary": ""}])
def test_an_8k_comes_with_its_earnings_release(client, quince, options):
    quince.file("8-K", "2020-05-04T10:00", "See the release.", exhibits=EXHIBITS, **options)
    url = client.search("QNCE 8-K", as_of="2020-06-01").hits[0].url
    page = client.fetch(url, as_of="2020-06-01", prompt="net sales")
    assert page.text.startswith("See the release.\n\n")
    assert f"Exhibit EX-99.1\n\n{RELEASE_TEXT}" in page.text
    assert not re.search("begin 644|labels", page.text)
    assert "58,313" in page.summary


def test_the_addresses_of_a_filing_and_its_exhibits(edgar, client, quince):
    filing = quince.file("10-Q", "2020-05-04T10:00", exhibits=EXHIBITS)
    folder = f"https://www.sec.gov{filing.folder}"
    for url in (
        folder,
        f"{folder}{filing.accession}-index.htm",
        f"https://sec.gov/Archives/edgar/data/{quince.cik:010}/{filing.accession}.txt",
        f"https://www.sec.gov/ix?doc={filing.folder}main.htm#part2",
        f"{edgar.url}{filing.folder}main.htm",
    ):
        page = client.fetch(url, as_of="2020-06-01")
        assert page.url == filing.url
    assert f"EX-10.1: {folder}ex10.htm" in page.text
    assert client.fetch(f"{folder}ex10.htm", as_of="2020-06-01").text == "A contract."
    with pytest.raises(PageUnavailableError):
        client.fetch(f"{folder}slides.pdf", as_of="2020-06-01")
    for url in (
        f"{folder}nothing.htm",
        f"{folder}../{quince.filings[3].folder.split('/')[-2]}/main.htm",
        f"https://www.sec.gov/submissions/CIK{quince.cik:010}.json",
        f"https://other.example{filing.folder}main.htm",
    ):
        with pytest.raises(NoCaptureError):
            client.fetch(url, as_of="2020-06-01")


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("<TABLE>\n<S>     <C>\nSales   1 < 2\n</TABLE>", "Sales   1 < 2"),
        ("<DOCUMENT>\n<TYPE>10-K\n<TEXT>\n<P>One<P>Two</TEXT></DOCUMENT>", "One\nTwo"),
        (b"<p>The Company\x92s sales rose.</p>", "The Company’s sales rose."),
        ("<p>It’s £5</p>", "It’s £5"),
        ("<?xml version='1.0' encoding='ASCII'?><html><p>A &amp; B</p></html>", "A & B"),
        ("<html><pre>a   1\nb   2</pre></html>", "a   1\nb   2"),
        ("<table><tr><td>a<td><table><tr><td>1<td>2</table><td>b</table>", "a | 1 2 | b"),
        ("<font>" * 3000 + "<p>Deep.</p>", "Deep."),
        ("<html><pre><S>  <C>\nSales  1</pre></html>", "  \nSales  1"),
        (
            "<p>4,210<font style='position:relative;top:-3pt'>1</font> <strike>4,100</strike>",
            "4,210 1 ~~4,100~~",
        ),
    ],
    ids=["plain", "wrapped", "windows", "utf-8", "xhtml", "pre", "nested", "unclosed", "columns", "styled"],
)
def test_documents_as_they_are_really_written(client, quince, content, text):
    filing = quince.file("10-K", "2020-05-04T10:00", exhibits={"main.htm": ("10-K", content)})
    assert client.fetch(filing.url, as_of="2020-06-01").text == text


def test_a_document_that_is_nested_without_end_is_unavailable(client, quince):
    with pytest.raises(PageUnavailableError, match="nested"):
        client.fetch(quince.file("10-K", "2020-05-04T10:00", "<i>a</b>" * 100_000).url, as_of="2020-06-01")


def test_a_document_over_the_limit_is_unavailable(client, quince, monkeypatch):
    monkeypatch.setattr(http_service, "MAX_REPLY_BYTES", 5000)
    with pytest.raises(PageUnavailableError, match="32 MB"):
        client.fetch(quince.file("10-K", "2020-05-04T10:00", "long " * 2000).url, as_of="2020-06-01")


def test_the_contact_is_required_and_sent(edgar, client, quince):
    for contact in (None, "https://example.org/me"):
        with pytest.raises(ConfigurationError, match="email address"):
            BackSearchClient(source=Edgar(contact, base_url=edgar.url)).search("QNCE", as_of="2020-06-01")
    assert not edgar.requests
    client.search("QNCE", as_of="2020-06-01")
    assert all(
        re.fullmatch(rf"backsearch/\S+ {CONTACT}", each.headers["user-agent"]) for each in edgar.requests
    )


def test_both_of_the_secs_hosts_share_one_limit(monkeypatch):
    monkeypatch.delenv("BACKSEARCH_EDGAR_URL")
    services = Edgar(CONTACT)._services.values()
    assert [each.base_url for each in services] == ["https://www.sec.gov", "https://data.sec.gov"]
    assert len({each.pacing_key for each in services}) == 1


def test_all_clients_together_keep_within_ten_requests_a_second(edgar, quince, monkeypatch):
    monkeypatch.setattr(api, "PACE", PACE)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: client_of(edgar).search("QNCE", as_of="2020-06-01"), range(3)))
    times = sorted(request.time for request in edgar.requests)
    assert len(times) == 12
    assert times[10] - times[0] > 0.5


@pytest.mark.parametrize(
    "reply",
    [
        Reply(429),
        refusal("Request Rate Threshold Exceeded"),
        refusal("Request Rate Threshold Exceeded", 200),
        refusal("Your Request Originates from an Undeclared Automated Tool"),
    ],
)
def test_after_a_refusal_nothing_more_is_sent(edgar, quince, reply):
    edgar.faults.append(reply)
    for _ in range(2):
        with pytest.raises(ServiceUnavailableError, match="outage"):
            client_of(edgar).search("QNCE", as_of="2020-06-01")
    assert len(edgar.requests) == 1


@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize(
    "reply",
    [refusal("File Unavailable", 503), Reply(200, "<html>Sign in</html>"), Reply(200, "{}"), Reply(403)],
)
def test_a_failure_of_any_request_is_an_outage_and_is_not_kept(edgar, client, quince, position, reply):
    answer = edgar.answer
    edgar.answer = lambda path: reply if len(edgar.requests) == position + 1 else answer(path)
    with pytest.raises(ServiceUnavailableError):
        client.search("QNCE", as_of="2020-06-01")
    assert len(client.search("QNCE", as_of="2020-06-01").hits) == 4


@pytest.mark.parametrize(("query", "reply"), [("QNCE", NO_SUCH_KEY), ("CIK 7001", ACCESS_DENIED)])
def test_a_missing_list_is_an_outage(edgar, client, quince, query, reply):
    edgar.faults.append(reply)
    with pytest.raises(ServiceUnavailableError):
        client.search(query, as_of="2020-06-01")


def test_a_median_search_with_nothing_stored_takes_at_most_five_requests(edgar, quince):
    quince.page_size, counts = 2, []
    for month in range(15):
        edgar.requests.clear()
        client_of(edgar).search("QNCE financials", as_of=date(2019, 10, 30) + timedelta(30 * month))
        counts.append(len(edgar.requests))
    assert median(counts) <= 5


def test_a_backtest_at_many_dates_downloads_each_file_once(edgar, quince, monkeypatch, tmp_path):
    for name, value in {"SOURCE": "edgar", "CONTACT": CONTACT, "EDGAR_URL": edgar.url}.items():
        monkeypatch.setenv(f"BACKSEARCH_{name}", value)
    seen = []

    def forecaster(question):
        seen.append(SearchTool().call({"query": "QNCE financials"}).content)
        return 0.5

    days = [date(2019, 11, 1) + timedelta(weeks=week) for week in range(60)]
    backtest(
        forecaster, [Question(id="q", text="Will Quince's sales rise?")], days, out=tmp_path, progress=False
    )
    assert (len(seen), sum("| 11.80 |" in each for each in seen)) == (60, 52)
    assert len([path for path in edgar.paths if path.endswith(".json")]) == 3
    assert len(edgar.paths) == len(set(edgar.paths))


def test_a_stored_copy_never_answers_for_a_later_cutoff_and_is_never_replaced(
    edgar, quince, tmp_path, monkeypatch
):
    file, annual = tmp_path / "evidence.db", quince.filings.pop()
    with monkeypatch.context() as patch:
        patch.setattr(api, "real_now", lambda: datetime(2020, 6, 10, tzinfo=UTC))
        first = client_of(edgar, cache=file).search("QNCE", as_of="2020-06-01")
    quince.filings[2:] = [annual]  # The SEC's staff have also deleted a filing.
    second = client_of(edgar, cache=file).search("QNCE", as_of="2021-01-15")
    assert second.hits[0].url == annual.url
    edgar.requests.clear()
    client_of(edgar, cache=file).search("QNCE", as_of="2021-02-15")
    offline = BackSearchClient(source=Edgar(base_url=edgar.url), cache=file, offline=True)
    assert [offline.search("QNCE", as_of=day) for day in ("2020-06-01", "2021-01-15")] == [first, second]
    assert not edgar.requests


def test_a_download_is_dated_by_the_real_clock_though_the_agents_is_set_back(edgar, client, quince):
    with time_machine.travel(datetime(2020, 6, 10, tzinfo=UTC), tick=False):
        client.search("QNCE", as_of="2020-06-01")
    edgar.requests.clear()
    assert forms(client.search("QNCE", as_of="2021-01-15"))[0] == "10-K"
    assert not [path for path in edgar.paths if path.endswith(".json")]


def test_a_day_that_is_not_over_is_asked_for_again(client, quince):
    tomorrow = datetime.now(UTC).date() + timedelta(1)
    client.search("QNCE", as_of=tomorrow)
    new = quince.file("4", f"{tomorrow - timedelta(2)}T10:00")
    assert client.search("QNCE", as_of=tomorrow).hits[0].url == new.url


@pytest.mark.parametrize("days_ago", [0, 100])
def test_a_block_replays_with_no_contact_and_no_request(edgar, quince, tmp_path, days_ago):
    def research(client, *, offline):
        with as_of(day, cache=tmp_path / "evidence.db", offline=offline):
            result = client.search("QNCE")
            return result, [client.fetch(hit.url) for hit in result.hits]

    day = datetime.now(UTC).date() - timedelta(days_ago)
    recorded = research(client_of(edgar), offline=False)
    edgar.requests.clear()
    assert research(BackSearchClient(source=Edgar(base_url=edgar.url)), offline=True) == recorded
    assert not edgar.requests


def test_a_blocked_domain_is_not_asked(edgar, client, quince):
    assert not client.search("QNCE", as_of="2020-06-01", blocked_domains=["sec.gov"]).hits
    assert not edgar.requests


async def test_a_pickled_client_works_in_a_block(client, quince):
    with as_of("2020-06-01") as run:
        await pickle.loads(pickle.dumps(client)).asearch("QNCE 8-K")
    assert [each.source for each in run.evidence] == ["edgar", "edgar"]
    assert client.sources[0].ranks_with_hindsight


def test_the_command_line(edgar, quince, monkeypatch, capsys):
    monkeypatch.setenv("BACKSEARCH_EDGAR_URL", edgar.url)
    command = [
        "search",
        "QNCE financials",
        "--as-of",
        "2020-01-15",
        "--source",
        "edgar",
        "--contact",
        CONTACT,
    ]
    assert not main(command)
    assert "2019-09-30 | 900 | 5,704 | 11.80 | 2019-10-30\n" in capsys.readouterr().out
