"""A stand-in for the SEC's hosts on loopback, with the real service's traps. Its companies are made up."""

import html
import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from tests.web.wayback import Reply, Server

NO_SUCH_KEY = Reply(404, "<Error><Code>NoSuchKey</Code></Error>")
ACCESS_DENIED = Reply(403, "<Error><Code>AccessDenied</Code></Error>")


def refusal(title, status=403):
    return Reply(status, f"<html><head><title>SEC.gov | {title}</title></head><body></body></html>")


@dataclass
class Filing:
    cik: int
    accession: str
    form: str
    accepted: datetime
    """In New York."""
    filed: str
    name: str
    documents: dict
    """Each file's type and content, by name."""
    items: str = ""
    primary: str = "main.htm"
    has_header_page: bool = True
    was_private: bool = False

    @property
    def folder(self):
        return f"/Archives/edgar/data/{self.cik}/{self.accession.replace('-', '')}/"

    @property
    def url(self):
        return f"https://www.sec.gov{self.folder}{self.primary}"

    def submission(self, *, with_content):
        private = "<PRIVATE-TO-PUBLIC>\n" if self.was_private else ""
        parties = [("A Reporting Owner", 99), (self.name, self.cik)]
        return "".join(
            [
                f"<SEC-HEADER>\n<ACCEPTANCE-DATETIME>{self.accepted:%Y%m%d%H%M%S}\n{private}",
                f"ACCESSION NUMBER:\t\t{self.accession}\n",
                *(
                    f"\tCOMPANY CONFORMED NAME:\t{name}\n\tCENTRAL INDEX KEY:\t{cik:010}\n"
                    for name, cik in parties
                ),
                "</SEC-HEADER>\n",
                *(
                    f"<DOCUMENT>\n<TYPE>{kind}\n<SEQUENCE>{number}\n<FILENAME>{name}\n<TEXT>\n"
                    f"{content if with_content else ''}\n</TEXT>\n</DOCUMENT>\n"
                    for number, (name, (kind, content)) in enumerate(self.documents.items(), 1)
                ),
            ]
        )


@dataclass
class Company:
    cik: int
    name: str
    """Today's."""
    tickers: tuple
    stamps_in_utc: bool = True
    page_size: int = 1000
    filings: list = field(default_factory=list)
    facts: dict = field(default_factory=dict)

    def file(self, form, accepted, text="Made-up text.", *, filed=None, name=None, exhibits=(), **options):
        accepted = datetime.fromisoformat(accepted).replace(tzinfo=ZoneInfo("America/New_York"))
        accession = f"{self.cik:010}-{accepted:%y}-{len(self.filings) + 1:06}"
        documents = {"main.htm": (form, f"<html><body><p>{text}</p></body></html>"), **dict(exhibits)}
        filed = filed or str(accepted.date())
        self.filings.append(
            Filing(self.cik, accession, form, accepted, filed, name or self.name, documents, **options)
        )
        return self.filings[-1]

    def report(self, filing, start, end, *, currency="USD", taxonomy="us-gaap", **values):
        for concept, value in values.items():
            unit = f"{currency}/shares" if "PerShare" in concept else currency
            entry = self.facts.setdefault(taxonomy, {}).setdefault(concept, {"label": "FUTURE", "units": {}})
            fact = {"end": end, "val": value, "accn": filing.accession, "form": filing.form}
            fact |= {"filed": filing.filed, "frame": "FUTURE", "fy": 2099}
            entry["units"].setdefault(unit, []).append(fact | ({"start": start} if start else {}))

    def pages(self):
        newest = sorted(self.filings, key=lambda filing: (filing.filed, filing.accepted), reverse=True)
        return [
            newest[start : start + self.page_size] for start in range(0, len(newest), self.page_size)
        ] or [[]]

    def columns(self, filings):
        stamps = [each.accepted.astimezone(UTC) if self.stamps_in_utc else each.accepted for each in filings]
        return {
            "accessionNumber": [each.accession for each in filings],
            "filingDate": [each.filed for each in filings],
            "reportDate": ["" for _ in filings],
            "acceptanceDateTime": [f"{stamp:%Y-%m-%dT%H:%M:%S}.000Z" for stamp in stamps],
            "form": [each.form for each in filings],
            "items": [each.items for each in filings],
            "primaryDocument": [each.primary for each in filings],
        }

    def submissions(self, number):
        pages = self.pages()
        if number:
            return self.columns(pages[number])
        files = [
            {
                "name": f"CIK{self.cik:010}-submissions-{n:03}.json",
                "filingFrom": page[-1].filed,
                "filingTo": page[0].filed,
            }
            for n, page in enumerate(pages[1:], 1)
        ]
        return {
            "name": self.name,
            "tickers": self.tickers,
            "filings": {"recent": self.columns(pages[0]), "files": files},
        }


class FakeEdgar(Server):
    def __init__(self):
        super().__init__()
        self.companies = {}

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def add(self, name, *tickers, **options):
        cik = 7001 + len(self.companies)
        self.companies[cik] = Company(cik, name, tickers, **options)
        return self.companies[cik]

    def answer(self, path):
        if "@" not in self.requests[-1].headers["user-agent"]:
            return refusal("Your Request Originates from an Undeclared Automated Tool")
        if path == "/files/company_tickers.json":
            rows = [
                {"cik_str": company.cik, "ticker": ticker, "title": company.name}
                for company in self.companies.values()
                for ticker in company.tickers
            ]
            return Reply(200, json.dumps(dict(enumerate(rows))))
        if path.startswith("/Archives/"):
            return self._document(path)
        found = re.search(r"CIK(\d{10})(?:-submissions-(\d+))?\.json", path)
        company = found and self.companies.get(int(found[1]))
        if company and path.startswith("/submissions/"):
            return Reply(200, json.dumps(company.submissions(int(found[2] or 0))))
        if company and company.facts:
            return Reply(200, json.dumps({"entityName": company.name, "facts": company.facts}))
        return NO_SUCH_KEY

    def _document(self, path):
        for filing in (filing for company in self.companies.values() for filing in company.filings):
            name = path.removeprefix(filing.folder)
            if name == f"{filing.accession}-index-headers.html" and filing.has_header_page:
                return Reply(
                    200, f"<HTML><PRE>{html.escape(filing.submission(with_content=False))}</PRE></HTML>"
                )
            if name == f"{filing.accession}.txt":
                return Reply(200, filing.submission(with_content=True))
            if name in filing.documents:
                return Reply(200, filing.documents[name][1])
        return ACCESS_DENIED
