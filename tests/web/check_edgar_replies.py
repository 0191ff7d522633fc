"""Check the EDGAR source against real replies of the SEC's, served again on loopback.

    python -m tests.web.check_edgar_replies FOLDER

FOLDER holds JSON files, each a list of replies with `url`, `status` and `body`. They are not part of the
project. Where a check needs a file that they lack, such as the list of tickers, a few rows are made up here.
"""

import json
import sys
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import pytest

from backsearch import BackSearchClient, NoCaptureError, ServiceUnavailableError
from backsearch.sources import Edgar
from backsearch.sources._edgar import api
from tests.web.edgar import NO_SUCH_KEY
from tests.web.wayback import Reply, Server

APPLE_LIST = "/submissions/CIK0000320193.json"
COLUMNS = ("accessionNumber", "filingDate", "acceptanceDateTime", "form", "primaryDocument")


class Recordings(Server):
    def __init__(self, folder):
        super().__init__()
        self.files = {file.stem: json.loads(file.read_text()) for file in folder.glob("*.json")}
        self.served = {}
        self.unused = {id(reply): reply["url"] for replies in self.files.values() for reply in replies}
        for replies in self.files.values():
            self.served |= {urlsplit(reply["url"]).path: reply for reply in replies}
        self.make_up(
            "/files/company_tickers.json", {"0": {"cik_str": 320193, "ticker": "AAPL", "title": "Apple Inc."}}
        )

    def answer(self, path):
        if (reply := self.served.get(path)) is None:
            return NO_SUCH_KEY
        self.unused.pop(id(reply), None)
        return Reply(reply["status"], reply["body"])

    def make_up(self, path, content):
        self.served[path] = {"status": 200, "body": json.dumps(content)}

    def make_up_list(self, path, *rows):
        columns = {name: [row[number] for row in rows] for number, name in enumerate(COLUMNS)}
        self.make_up(path, columns | {"reportDate": [""] * len(rows), "items": [""] * len(rows)})

    def client(self):
        return BackSearchClient(source=Edgar("tests@example.org", base_url=self.url), retry_timeout=0)


def check_figures(sec):
    row = "0001193125-09-214859", "2009-10-27", "2009-10-27T16:30:00.000Z", "10-K", "made-up.htm"
    sec.make_up_list("/submissions/CIK0000320193-submissions-001.json", row)
    client = sec.client()
    for day, year, shown, hidden in [
        ("2020-01-15", "2019-09-28", "11.89", "2.97"),
        ("2021-01-15", "2019-09-28", "2.97", "11.89"),
        ("2010-01-24", "2009-09-26", "5,704", "8,235"),
        ("2010-01-26", "2009-09-26", "8,235", "5,704"),
    ]:
        hit = client.search("AAPL financials", as_of=day).hits[0]
        for text in (hit.snippet, client.fetch(hit.url, as_of=day).text):
            assert shown in next(line for line in text.splitlines() if line.startswith(year))
            assert hidden not in text
            assert "Deprecated" not in text


def check_earnings_after_the_close(sec):
    client, rows = sec.client(), json.loads(sec.served[APPLE_LIST]["body"])["filings"]["recent"]
    releases = [number for number, items in enumerate(rows["items"]) if "2.02" in items]
    assert len(releases) > 40
    for number in releases:
        day, accession = rows["filingDate"][number], rows["accessionNumber"][number]
        close = datetime.fromisoformat(f"{day}T16:00").replace(tzinfo=ZoneInfo("America/New_York"))
        for cutoff, is_public in ((close, False), (close + timedelta(hours=15), True)):
            hits = client.search("AAPL 8-K", as_of=cutoff).hits
            assert (accession in [hit.model_extra.get("accession") for hit in hits]) == is_public, cutoff


def check_stamps_in_either_zone(sec):
    for recording in sec.files["acceptance_flips"]:
        sec.served[urlsplit(recording["url"]).path] = recording
        for time, form in (("16:51:00", "8-K"), ("16:51:20", "424B5")):
            forms = [
                hit.form for hit in sec.client().search("CIK 1677077", as_of=f"2026-03-06T{time}-05:00").hits
            ]
            assert (forms[0] == "424B5") == (form == "424B5"), forms
        hits = sec.client().search("CIK 1677077", as_of="2026-03-07", k=100).hits
        assert hits[0].title.startswith("Alzamend Neuro, Inc.:")
        assert not [hit for hit in hits if hit.form.startswith(("DRS", "DOS"))]


def check_letters(sec):
    hits = sec.client().search("AAPL", as_of="2024-05-01", k=100).hits
    assert not {"CORRESP", "UPLOAD"} & {hit.model_extra.get("form") for hit in hits}
    rows = []
    for letter in sec.files["letters_public_later"]:
        with pytest.raises(NoCaptureError):
            sec.client().fetch(letter["url"], as_of="2024-05-01")
        rows.append((Path(letter["url"]).stem, "2024-04-01", "2024-04-01T10:00:00.000Z", "OTHER", ""))
    # Listed under any other form, their headers still give them away.
    real_list = sec.served[APPLE_LIST]
    sec.make_up_list(APPLE_LIST, *rows)
    for letter in sec.files["letters_public_later"]:
        with pytest.raises(NoCaptureError):
            sec.client().fetch(letter["url"], as_of="2024-05-01")
    sec.served[APPLE_LIST] = real_list


def check_renamed_and_paged(sec):
    client = sec.client()
    assert (
        client.search("CIK 749647", as_of="2025-12-31T09:00-05:00").hits[0].title.startswith("Imunon, Inc.:")
    )
    for day in ("1997-01-01", "2005-06-01", "2015-06-01"):
        result = client.search("CIK 749647 10-Q", as_of=day)
        assert result.hits
        assert "imunon" not in result.model_dump_json().lower()
    assert not client.search("CIK 749647", as_of="1996-01-01").hits


def check_delisted(sec):
    assert sec.client().search("CIK 1009672 10-K", as_of="2019-12-31", k=1).hits[0].form == "10-K"


def check_documents(sec):
    [old], [new] = sec.files["filing_8k_2005"], sec.files["nvidia_8k"]
    row = "0000950137-05-004969", "2005-04-27", "2005-04-27T16:25:50.000Z", "8-K", ""
    sec.make_up_list("/submissions/CIK0001109357.json", row)
    page = sec.client().fetch(old["url"], as_of="2005-04-27T12:31-04:00")
    assert page.title == "EXELON CORP: Form 8-K, filed 2005-04-27"
    assert "Chief Financial Officer" in page.text
    assert not any(junk in page.text for junk in ("PRIVACY", "<", "&nbsp"))
    with pytest.raises(NoCaptureError):
        sec.client().fetch(old["url"], as_of="2005-04-27T12:30-04:00")
    row = "0001045810-26-000024", "2026-03-06", "2026-03-06T16:11:00.000Z", "8-K", "nvda-20260302.htm"
    sec.make_up_list("/submissions/CIK0001045810.json", row)
    text = sec.client().fetch(new["url"], as_of="2026-03-07").text
    assert text.startswith("UNITED STATES\nSECURITIES AND EXCHANGE COMMISSION")
    assert "| NVDA |" in text
    assert "0001045810" not in text


def check_errors(sec):
    no_such_key, access_denied, unavailable = sec.files["errors"]
    path = "/submissions/CIK0000000005.json"
    sec.served[path] = no_such_key
    assert not sec.client().search("CIK 5", as_of="2020-01-01").hits
    for sec.served[path] in (access_denied, unavailable, unavailable | {"status": 200}):
        with pytest.raises(ServiceUnavailableError):
            sec.client().search("CIK 5", as_of="2020-01-01")


def main(folder):
    api.PACE = replace(api.PACE, per_second=None, per_minute=100_000)
    with Recordings(folder) as sec:
        total = len(sec.unused)
        for name, check in list(globals().items()):
            if name.startswith("check_"):
                check(sec)
                print(f"passed: {name.removeprefix('check_').replace('_', ' ')}")
        assert not sec.unused, f"never asked for: {list(sec.unused.values())}"
        print(f"All {total} replies were read.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
