"""`Edgar`: its options, the queries and addresses that it takes, and the documents that it returns."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from importlib import import_module
from itertools import chain, islice, zip_longest
from typing import NamedTuple
from urllib.parse import unquote

from backsearch._legacy.files import predates_0_4
from backsearch._support.domains import DomainFilter, host_of
from backsearch.sources._contact import read_contact
from backsearch.sources._edgar.api import DATA, WWW, Company, EdgarService, Files, Filing
from backsearch.sources._source import Document, FetchRequest, Hits, HttpSource, SearchRequest, excerpt_fields

# A company that had not yet filed gets the same note as one that never did.
_HOW_TO_ASK = (
    "EDGAR is searched by company, and this query names none with filings by this date. Give a ticker in "
    "capitals, a full name, or CIK and the company's number, and then a form such as 8-K, or 'financials'. "
    "Some companies can be found only by their CIK."
)
_NO_SUCH_FORM = "The company has no filing of that form by this date. Leave the form out to see its others."
# This too is said of every company, since saying it of one would foretell its reorganisation.
_MAY_HAVE_FILED = (
    " This does not show that it filed nothing: a ticker or name finds a reorganised company only under its "
    "new CIK, and its earlier filings are under its predecessor's CIK."
)
_FILING_PATH = re.compile(r"/Archives/edgar/data/(\d{1,10})/(\d{10}-?\d\d-?\d{6})/?([^?#&]*)", re.A)
_FIGURES_PATH = re.compile(r"/api/xbrl/companyfacts/CIK(\d{10})\.json", re.A)
_MOST_COMPANIES = 10


class Edgar(HttpSource):
    """Companies' filings and figures at the SEC, as they had been filed by the cutoff. Free, with `web`.

        client = BackSearchClient(source=Edgar())  # with your email address in BACKSEARCH_CONTACT
        client.search("AAPL financials", as_of="2020-01-15")

    A query names companies by ticker, name or CIK, and may name forms, such as 8-K. Today's list of tickers
    picks the company, so `ranks_with_hindsight` is true, and a delisted company needs its CIK.

    Args:
        contact: Your email address, which the SEC asks of every program. It is sent in the User-Agent
            header. Default: `BACKSEARCH_CONTACT`. An offline client needs none.
        base_url: A server to ask in place of all the SEC's hosts. Documents keep their addresses at sec.gov.
            Default: `BACKSEARCH_EDGAR_URL`, or else the SEC's.
    """

    name = "edgar"
    description = "companies' SEC filings and financial figures (by ticker, name or CIK)"
    ranks_with_hindsight = True
    matches_urls_exactly = False

    def __init__(self, contact: str | None = None, *, base_url: str | None = None) -> None:
        # This needs the web extra, which importing `backsearch.sources` must not. Its lack is an error now.
        import_module("backsearch.sources._edgar.documents")
        self._services = {host: EdgarService(host, base_url, read_contact(contact)) for host in (WWW, DATA)}
        super().__init__(self._services[WWW])

    def search(self, request: SearchRequest) -> Hits:
        from backsearch.sources._edgar.documents import Figures, items_named

        domains = DomainFilter(request.allowed_domains, request.blocked_domains)
        if not (domains.admits(WWW) or domains.admits(DATA)):
            return []
        files = Files(self._services, request)
        query, items = _Query(request.query), items_named(request.query)
        filings: list[Iterator[Document]] = []
        figures: list[Document] = []
        for cik in query.companies(files)[:_MOST_COMPANIES]:
            company = Company(files, cik)
            if (name := _name_at_cutoff(company)) is None:
                continue
            filings.append(_filing_hits(company, name, query))
            if table := Figures.of(company):
                figures.append({**_figures(company, name, table.published), "snippet": table.snippet(items)})
        figures_first = bool(items) or query.asks_for_financials
        figures = figures[: request.k if figures_first else request.k // 2]
        # Each company gets its share of the hits, however often the others file.
        in_turn = filter(None, chain.from_iterable(zip_longest(*filings)))
        newest = list(islice(in_turn, request.k - len(figures)))
        if len(filings) > 1:
            newest.sort(key=lambda hit: hit["crawl_date"], reverse=True)
        hits = [*figures, *newest] if figures_first else [*newest, *figures]
        if hits:
            return hits
        note, replayed = _NO_SUCH_FORM if filings else _HOW_TO_ASK, request.session.replayed_file
        if replayed is None or not predates_0_4(replayed, request.cutoff.date):
            note += _MAY_HAVE_FILED
        return {"hits": [], "note": note}

    def fetch(self, request: FetchRequest) -> Document | None:
        if host_of(request.url) not in ("sec.gov", host_of(WWW), host_of(DATA), host_of(self.location)):
            return None
        files, page = Files(self._services, request), None
        if address := _FIGURES_PATH.search(request.url):
            page = _figures_page(Company(files, int(address[1])))
        elif address := _FILING_PATH.search(unquote(request.url)):
            page = _filing_page(Company(files, int(address[1])), address[2].replace("-", ""), address[3])
        return page and {**page, **excerpt_fields(page["text"], request.prompt)}


def _name_at_cutoff(company: Company) -> str | None:
    """The name on its newest filing, or `None` if it had filed nothing yet."""
    return next((company.name_in(filing) for filing, _ in company.filings()), None)


def _figures(company: Company, name: str, published: datetime) -> Document:
    url = DATA + company.figures_path
    return {"url": url, "title": f"{name}: reported figures", "crawl_date": published, "cik": company.cik}


def _figures_page(company: Company) -> Document | None:
    from backsearch.sources._edgar.documents import Figures

    if (name := _name_at_cutoff(company)) is None or (table := Figures.of(company)) is None:
        return None
    return {**_figures(company, name, table.published), "text": table.text()}


def _filing(company: Company, name: str, filing: Filing, published: datetime) -> Document:
    return {
        "url": WWW + company.path(filing, filing.main_document),
        "title": f"{name}: Form {filing.form}, filed {filing.filed}",
        "crawl_date": published,
        "cik": company.cik,
        "form": filing.form,
        "accession": filing.accession,
    }


def _filing_hits(company: Company, name: str, query: "_Query") -> Iterator[Document]:
    for filing, published in company.filings(query.admits_form):
        kind, period = _FORMS.get(filing.form.removesuffix("/A")), filing.period and f"for {filing.period}"
        snippet = ", ".join(filter(None, [f"Form {filing.form}", kind, period])) + f". CIK {company.cik}."
        if filing.form.startswith("8-K") and filing.items:
            items = (f"{item} {_EVENTS.get(item, '')}".strip() for item in filing.items.split(","))
            snippet += f" Items: {'; '.join(items)}."
        yield {**_filing(company, name, filing, published), "snippet": snippet}


def _filing_page(company: Company, accession: str, name: str) -> Document | None:
    from backsearch.sources._edgar.documents import document_text, filing_text

    if (found := company.filing(accession)) is None:
        return None
    filing, published = found
    page, header = _filing(company, company.name_in(filing), filing, published), company.header(filing)
    is_whole = name.removeprefix(filing.accession) in ("", ".txt", "-index.htm", "-index.html")
    if is_whole or name == filing.document:
        return {**page, "text": filing_text(company, filing)}
    if header is None or name not in header.documents:
        return None
    url, title = WWW + company.path(filing, name), f"{page['title']}, {header.documents[name]}"
    return {**page, "url": url, "title": title, "text": document_text(company, filing, name)}


def _words_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FORMS = {
    "10-K": "annual report",
    "20-F": "annual report",
    "40-F": "annual report",
    "10-Q": "quarterly report",
    "8-K": "current report",
    "6-K": "current report",
    "DEF 14A": "proxy statement",
    "S-1": "registration statement",
    "4": "insider trade",
}
_EVENTS = {
    "1.01": "material agreement",
    "1.02": "end of a material agreement",
    "1.03": "bankruptcy or receivership",
    "2.01": "acquisition or disposal",
    "2.02": "earnings release",
    "2.03": "new debt",
    "3.01": "listing notice",
    "4.01": "change of auditor",
    "4.02": "earlier statements not to be relied on",
    "5.02": "directors and officers",
    "5.07": "shareholders' vote",
    "7.01": "Regulation FD disclosure",
    "8.01": "other events",
    "9.01": "exhibits",
}
_FORM = re.compile(
    r"(?<![\w$-])(?:form\s+(\d{1,3}(?![\w-])|D\b|SD\b)"
    r"|((?:NT ?)?(?:10-?[KQD]|[168]-?K|11-?K|[24]0-?F)|[SF]-(?:[1348]|1[01])"
    r"|(?:DEF|PRE)[AM]? ?14[AC]|(?:SC |schedule )?13-?[DG]|13-?F(?:-HR)?|424B\d?))(/A)?(?:'?s)?(?![\w-])",
    re.I,
)
_CIK = re.compile(r"\bCIK[\s:#=]*(\d{1,10})\b|\b(0\d{9})\b", re.I | re.A)
_FINANCIALS = re.compile(
    r"\b(financials?(?! (?:group|corp|inc))|fundamentals|figures|earnings|results)\b", re.I
)
_ABOUT_FILINGS = _words_of(
    "annual assets balance book cash cashflow company count debt diluted earnings ebit ebitda edgar eps "
    "equity fcf figures filed filing filings financial financials fiscal flow flows form fundamentals gaap "
    "gross income insider liabilities loss margin margins net operating pe profit profits quarter quarterly "
    "release report reported reports results revenue revenues roe sales sec share shares sheet statement "
    "statements stock ticker total ttm turnover value yoy"
)
# Some of these are tickers or names as well. They count as that only with a `$`, or if nothing else could.
_ORDINARY = _words_of(
    "a about ai all an and any are as at be by can ceo cfo compare cpi did do does eu ev fed for from fy "
    "gdp go has have how i in ipo is it its last latest me most much new news next now of on or out per pm "
    "recent see show so the to tv uk up us usa usd versus vs was were what when who will with year years "
    "you"
)
_LEGAL_FORMS = _words_of(
    "ag co com company corp corporation inc incorporated limited llc lp ltd nv plc sa se"
)
_PERIOD = re.compile(r"(fy)?(19|20)\d\d|fy\d\d|[qh][1-4]|\d\d?")
_LONGEST_NAME = 8


class _Directory(NamedTuple):
    """Today's listed companies."""

    tickers: dict[str, int]
    names: dict[tuple[str, ...], int]
    openings: dict[tuple[str, ...], int]
    """The first words of a name, where they start no other company's."""


def _words(text: str) -> list[str]:
    """The words of a name or a query. BRK.B and McDonald's are one word each."""
    return re.findall(r"\$?[^\W_]+(?:'[^\W_]+|[.-][A-Za-z]\b)*", text.replace("\u2019", "'"))


def _key(words: Iterable[str]) -> tuple[str, ...]:
    """A name without what people leave out of it, such as "The" and "Inc."."""
    key = [re.sub("['.]", "", word.lower()) for word in words if word.lower() not in ("the", "and")]
    while len(key) > 1 and key[-1] in _LEGAL_FORMS:
        key.pop()
    return tuple(key)


def _named(names: dict[tuple[str, ...], int], words: Sequence[str]) -> int | None:
    return names.get(_key(words)) or names.get(_key(word.removesuffix("'s") for word in words))


def _ticker(word: str) -> str:
    return word.removesuffix("'s").lstrip("$").upper().replace(".", "-")


def _read_directory(content: bytes) -> _Directory:
    directory = _Directory({}, {}, {})
    starts: dict[tuple[str, ...], set[int]] = {}
    for row in json.loads(content).values():
        # A name can end in a note, such as /DE/ for its state. The larger of two namesakes is listed first.
        cik, name = int(row["cik_str"]), _key(_words(re.sub(r"\s*[/\\]\s*\w{0,3}[/\\]?$", "", row["title"])))
        directory.tickers.setdefault(row["ticker"].upper(), cik)
        directory.names.setdefault(name, cik)
        for length in range(1, len(name)):
            starts.setdefault(name[:length], set()).add(cik)
    if not directory.tickers:
        raise ValueError("the list is empty")
    directory.openings.update((start, ciks.pop()) for start, ciks in starts.items() if len(ciks) == 1)
    return directory


def _form_key(form: str) -> str:
    return re.sub(r"^SC(HEDULE)?(?= )|[ -]", "", form.upper())


class _Query:
    """The companies and forms that a query names."""

    def __init__(self, text: str) -> None:
        self.asks_for_financials = bool(_FINANCIALS.search(text))
        self._ciks = [int(labelled or padded) for labelled, padded in _CIK.findall(text)]
        self._forms = [_form_key("".join(parts)) for parts in _FORM.findall(text)]
        if not self._forms:
            self._forms = [_form_key(form) for form, kind in _FORMS.items() if kind in text.lower()]
        self._words = _words(_FORM.sub(" ", _CIK.sub(" ", text)))
        self._is_about_filings = bool(self._forms or _ABOUT_FILINGS.intersection(map(str.lower, self._words)))

    def admits_form(self, form: str) -> bool:
        """A form stands for its amendments and variants too, as 10-K does for 10-K/A and 10-K405."""
        key = _form_key(form)
        return not self._forms or any(
            key.startswith(wanted)
            if re.fullmatch(r"\d+[A-Z]+", wanted)
            else wanted in (key, key.removesuffix("/A"))
            for wanted in self._forms
        )

    def companies(self, files: Files) -> list[int]:
        """Their CIKs, in the query's order."""
        subject = [word for word in self._words if not _is_filler(word)]
        if all(re.fullmatch("[0-9]{4,10}", word) for word in subject) and (subject or self._ciks):
            return list(dict.fromkeys([*self._ciks, *map(int, subject)]))
        directory = files.get(WWW, "/files/company_tickers.json", _read_directory)
        found = [*self._ciks, *self._plainly_named(directory)] or self._loosely_named(directory, subject)
        return list(dict.fromkeys(found))

    def _plainly_named(self, directory: _Directory) -> Iterator[int]:
        """Names, and tickers in capitals, anywhere in a sentence. The longest name at each word is taken."""
        position = 0
        while position < len(self._words):
            for length in range(min(_LONGEST_NAME, len(self._words) - position), 0, -1):
                if cik := self._company_in(self._words[position : position + length], directory):
                    yield cik
                    break
            position += length

    def _company_in(self, words: list[str], directory: _Directory) -> int | None:
        first, ticker = words[0], _ticker(words[0])
        if all(map(_is_filler, words)) or not _key([first]):
            return None
        is_ticker = first.startswith("$") or (first.removesuffix("'s").isupper() and len(ticker) > 1)
        if len(words) == 1 and is_ticker and ticker in directory.tickers:
            return directory.tickers[ticker]
        # In lower case, one word such as "target" or "gap" is more often no company.
        is_capitalised = not first.islower()
        if is_capitalised and self._is_about_filings and not _is_filler(words[-1]):
            return _named(directory.names, words) or _named(directory.openings, words)
        return _named(directory.names, words) if is_capitalised or len(_key(words)) > 1 else None

    def _loosely_named(self, directory: _Directory, subject: list[str]) -> list[int]:
        """Names and tickers in any case, which count only if they are all that the query is about."""
        if cik := _named(directory.names, subject) or _named(directory.openings, subject):
            return [cik]
        if not subject:  # as in "ALL 10-K"
            capitals = [word for word in self._words if word.isupper() and word in directory.tickers]
            subject = capitals if len(capitals) == 1 else []
        named = [_named(directory.names, [word]) for word in subject]
        ciks = [cik or directory.tickers.get(_ticker(word)) for cik, word in zip(named, subject, strict=True)]
        if all(ciks) and (len(ciks) == 1 or self._is_about_filings):
            return list(filter(None, ciks))
        return list(filter(None, named)) if self._is_about_filings else []


def _is_filler(word: str) -> bool:
    word = word.lower().removesuffix("'s")
    return word in _ORDINARY or word in _ABOUT_FILINGS or bool(_PERIOD.fullmatch(word))
