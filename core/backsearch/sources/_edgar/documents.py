"""The two things that a model reads from EDGAR: a company's reported figures, and the text of a filing."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from statistics import mode
from typing import NamedTuple

from backsearch._errors import PageUnavailableError
from backsearch._support.extras import requires_extra
from backsearch.sources._edgar.api import DATA, READABLE, WWW, Company, Filing

with requires_extra("web"):
    from w3lib.encoding import html_to_unicode

    from backsearch._text.html import read_html


class Item(NamedTuple):
    """A column of the table of figures."""

    label: str
    asked_by: str
    """A pattern for the words of a query that name it."""
    concepts: str
    """Its names in US GAAP and IFRS, which companies use in place of one another."""
    fallback: str = ""
    """A concept that means nearly the same, for a period that has none of those."""


_ITEMS = (
    Item(
        "Revenue",
        "revenue|sales|turnover",
        "Revenues RevenueFromContractWithCustomerExcludingAssessedTax SalesRevenueNet "
        "RevenuesNetOfInterestExpense RegulatedAndUnregulatedOperatingRevenue Revenue",
        "RevenueFromContractWithCustomerIncludingAssessedTax SalesRevenueGoodsNet "
        "RevenueFromContractsWithCustomers",
    ),
    Item(
        "Net income",
        "income|profit|loss",
        "NetIncomeLoss ProfitLossAttributableToOwnersOfParent",
        "ProfitLoss",
    ),
    Item(
        "Diluted EPS",
        "eps|per share",
        "EarningsPerShareDiluted DilutedEarningsLossPerShare",
        "EarningsPerShareBasicAndDiluted BasicAndDilutedEarningsLossPerShare",
    ),
    Item("Gross profit", "gross|margin", "GrossProfit"),
    Item(
        "Operating income",
        "operating (income|profit)|ebit(da)?",
        "OperatingIncomeLoss ProfitLossFromOperatingActivities",
    ),
    Item(
        "Operating cash flow",
        "cash ?flow",
        "NetCashProvidedByUsedInOperatingActivities CashFlowsFromUsedInOperatingActivities",
        "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations",
    ),
    Item("Cash", "cash(?! ?flow)", "CashAndCashEquivalentsAtCarryingValue CashAndCashEquivalents"),
    Item("Assets", "assets|balance sheet", "Assets"),
    Item("Liabilities", "liabilities|balance sheet", "Liabilities"),
    Item("Long-term debt", "debt", "LongTermDebtNoncurrent", "LongTermDebt"),
    Item(
        "Equity",
        "equity|book value|balance sheet",
        "StockholdersEquity EquityAttributableToOwnersOfParent",
        "StockholdersEquityIncludingPortionAttributableToNoncontrollingInterest Equity",
    ),
    Item(
        "Diluted shares",
        "shares|share count",
        "WeightedAverageNumberOfDilutedSharesOutstanding AdjustedWeightedAverageShares",
    ),
)
_ITEM_OF = {concept: item for item in _ITEMS for concept in f"{item.concepts} {item.fallback}".split()}
# These are all of a maker's or a retailer's revenue, but only a part of a bank's, an insurer's or a
# landlord's. Each is listed with the kinds of revenue that it leaves out.
_NOT_SALES = """InterestAndDividendIncomeOperating InterestIncomeOperating NoninterestIncome
    InterestAndFeeIncomeLoansAndLeases FinancialServicesRevenue PremiumsEarnedNet OperatingLeaseLeaseIncome
    OperatingLeasesIncomeStatementLeaseRevenue RealEstateRevenueNet RevenueNotFromContractWithCustomer
    RevenueNotFromContractWithCustomerOther InsuranceRevenue RevenueFromInterest
    InterestRevenueCalculatedUsingEffectiveInterestMethod RentalIncomeFromInvestmentProperty"""
_LEFT_OUT_OF = {
    "RevenueFromContractWithCustomerExcludingAssessedTax": _NOT_SALES.split(),
    "RevenueFromContractWithCustomerIncludingAssessedTax": _NOT_SALES.split(),
    "RevenueFromContractsWithCustomers": _NOT_SALES.split(),
    "SalesRevenueNet": _NOT_SALES.split(),
    "SalesRevenueGoodsNet": [*_NOT_SALES.split(), "SalesRevenueServicesNet"],
}
_TOTAL_REVENUE = {*_ITEMS[0].concepts.split()} - _LEFT_OUT_OF.keys()
_CONCEPTS_READ = {*_ITEM_OF, *_LEFT_OUT_OF["SalesRevenueGoodsNet"]}
# Many a company sublets an office, and counts that as other income.
_NEGLIGIBLE_SHARE = Decimal("0.01")
# Each kind of period, with its length in days and how many are shown. A retailer's quarter can be 17 weeks.
_PERIODS = {"Year": (range(350, 381), 5), "Quarter": (range(77, 121), 8)}
# A search tool shows this much of a snippet.
_SNIPPET_CHARS = 1_000
_SNIPPET_COLUMNS = 3


def items_named(query: str) -> list[Item]:
    return [item for item in _ITEMS if re.search(rf"\b({item.asked_by})s?\b", query, re.I)]


class _Fact(NamedTuple):
    """A figure as one filing gave it. EDGAR's `frame` and labels are left out, since they tell of later."""

    concept: str
    unit: str
    period: str | None
    """`None` for a balance, which belongs to every period that ends on its day."""
    end: date
    value: Decimal
    accession: str
    filed: date
    is_part: bool = False
    """Whether its filing shows it to be only a part of the period's revenue."""


def _read_facts(content: bytes) -> list[_Fact]:
    taxonomies = json.loads(content, parse_float=Decimal)["facts"]
    rows = (
        (concept, unit, row)
        for taxonomy in ("us-gaap", "ifrs-full")
        for concept, entry in taxonomies.get(taxonomy, {}).items()
        if concept in _CONCEPTS_READ
        for unit, listed in entry["units"].items()
        for row in listed
    )
    facts = []
    for concept, unit, row in rows:
        end, filed, period = date.fromisoformat(row["end"]), date.fromisoformat(row["filed"]), None
        form = row.get("form") or ""
        if "start" in row:
            days = (end - date.fromisoformat(row["start"])).days
            period = next((name for name, (length, _) in _PERIODS.items() if days in length), None)
            # Twelve months in a quarterly report are the trailing ones, and no fiscal year.
            if period is None or (period == "Year" and form.startswith("10-Q")):
                continue
        # A proxy statement repeats net income beside executives' pay, often at the wrong scale.
        if end <= filed and not re.search("14[AC]", form):
            facts.append(_Fact(concept, unit, period, end, Decimal(row["val"]), row["accn"], filed))
    return _with_parts_marked(facts)


def _with_parts_marked(facts: list[_Fact]) -> list[_Fact]:
    """Return the facts that the table has a column for. Each is compared only with its own filing's."""
    statements: defaultdict[object, dict[str, Decimal]] = defaultdict(dict)
    for fact in facts:
        statements[fact.accession, fact.period, fact.end, fact.unit][fact.concept] = fact.value

    def is_part(fact: _Fact) -> bool:
        beside = statements[fact.accession, fact.period, fact.end, fact.unit]
        if totals := [beside[concept] for concept in _TOTAL_REVENUE & beside.keys()]:
            return max(totals) > fact.value
        others = (beside.get(concept, 0) for concept in _LEFT_OUT_OF[fact.concept])
        return max(others) > abs(fact.value) * _NEGLIGIBLE_SHARE

    return [
        fact._replace(is_part=fact.concept in _LEFT_OUT_OF and is_part(fact))
        for fact in facts
        if fact.concept in _ITEM_OF
    ]


@dataclass
class Figures:
    """A company's main figures, each as last filed by the cutoff."""

    currency: str
    rows: dict[tuple[str, date], dict[Item, _Fact]]
    published: datetime
    """When the newest of them appeared."""

    @classmethod
    def of(cls, company: Company) -> "Figures | None":
        facts = company.files.find(DATA, company.figures_path, _read_facts) or []
        filings = dict.fromkeys((fact.accession, fact.filed) for fact in facts)
        times = {each[0]: time for each in filings if (time := company.fact_published(*each))}
        # Only now may anything be chosen, or a later filing would have a say in it.
        facts = [fact for fact in facts if fact.accession in times]
        money = [fact for fact in facts if re.fullmatch("[A-Z]{3}", fact.unit)]
        if not money:
            return None
        # A foreign company may also give its latest year in dollars, for convenience.
        newest = max(times[fact.accession] for fact in money)
        currency = mode(fact.unit for fact in money if times[fact.accession] == newest)

        def preference(fact: _Fact) -> tuple[bool, date, datetime, Decimal]:
            # Of two kinds of revenue in one filing, the smaller is a part of the larger.
            is_exact = fact.concept in _ITEM_OF[fact.concept].concepts.split()
            return is_exact, fact.filed, times[fact.accession], fact.value

        # A later filing may repeat a part without the figures that showed it to be one.
        parts = {(fact.concept, fact.period, fact.end) for fact in facts if fact.is_part}
        chosen = {
            (fact.period, fact.end, _ITEM_OF[fact.concept]): fact
            for fact in sorted(facts, key=preference)
            if fact.unit in (currency, f"{currency}/shares", "shares")
            and (fact.concept, fact.period, fact.end) not in parts
        }
        rows = {
            (period, end): {
                item: fact
                for item in _ITEMS
                if (fact := chosen.get((period, end, item)) or chosen.get((None, end, item)))
            }
            for period, (_, shown) in _PERIODS.items()
            for end in sorted({end for kind, end, _ in chosen if kind == period}, reverse=True)[:shown]
        }
        shown_times = [times[fact.accession] for row in rows.values() for fact in row.values()]
        return cls(currency, rows, max(shown_times)) if rows else None

    def text(self) -> str:
        items = self._reported(_ITEMS)
        concepts = {item: {row[item].concept for row in self.rows.values() if item in row} for item in items}
        return "\n".join(
            [
                *self._table(items),
                "",
                "A date in brackets is that figure's own filing date. Nothing is computed, so a fourth "
                "quarter, or a quarter's cash flow, is missing if it was reported only in a longer period.",
                "",
                "XBRL concepts",
                *(f"{item.label}: {', '.join(sorted(names))}" for item, names in concepts.items()),
            ]
        )

    def snippet(self, wanted: Sequence[Item]) -> str:
        """The table with fewer columns. It ends at a whole row, so that no figure is cut short."""
        lines = self._table(self._reported([*wanted, *_ITEMS])[:_SNIPPET_COLUMNS])
        while len(text := "\n".join([*lines, "Fetch this URL for all items."])) > _SNIPPET_CHARS:
            lines.pop()
        return text

    def _reported(self, items: Sequence[Item]) -> list[Item]:
        return [item for item in dict.fromkeys(items) if any(item in row for row in self.rows.values())]

    def _table(self, items: Sequence[Item]) -> list[str]:
        lines = [
            f"In millions ({self.currency}), except per share. As last filed, not adjusted for splits since."
        ]
        for period, rows in groupby(self.rows.items(), lambda each: each[0][0]):
            lines.append(" | ".join([f"{period} ended", *(item.label for item in items), "Filed"]))
            for (_, end), row in rows:
                if dates := [row[item].filed for item in items if item in row]:
                    filed = mode(dates)
                    cells = (_figure(row[item], filed) if item in row else "n/a" for item in items)
                    lines.append(" | ".join([str(end), *cells, str(filed)]))
        return lines


def _figure(fact: _Fact, row_filed: date) -> str:
    if "/" in fact.unit:
        number = f"{fact.value:,.2f}" if round(fact.value, 2) == fact.value else f"{fact.value:,f}"
    else:
        number = f"{fact.value.scaleb(-6).normalize():,f}"
    return number if fact.filed == row_filed else f"{number} ({fact.filed})"


_WITH_PRESS_RELEASES = ("8-K", "6-K")
_EXHIBIT = re.compile(r"EX-(?!10[0-9])\d")  # Those from 100 up hold XBRL.
_UNREADABLE = "This document has no text that can be read. Only HTML, XML and text of up to 32 MB are read."


def filing_text(company: Company, filing: Filing) -> str:
    """The main document, then the press releases of a current report, and the addresses of other exhibits."""
    header, main = company.header(filing), filing.main_document
    has_releases = filing.form.startswith(_WITH_PRESS_RELEASES)
    if not main or (has_releases and header and not header.documents):
        return _complete_text(_download(company, company.path(filing)))
    parts, others = [document_text(company, filing, main)], []
    for name, kind in header.documents.items() if header else ():
        if not _EXHIBIT.match(kind) or name == main:
            continue
        if has_releases and kind.startswith("EX-99") and name.lower().endswith(READABLE):
            try:
                parts.append(f"Exhibit {kind}\n\n{document_text(company, filing, name)}")
            except PageUnavailableError:  # such as slides that are only pictures
                parts.append(f"Exhibit {kind} has no text that can be read.")
        else:
            others.append(f"{kind}: {WWW}{company.path(filing, name)}")
    return "\n\n".join([*parts, "\n".join(["Other exhibits", *others])] if others else parts)


def document_text(company: Company, filing: Filing, name: str) -> str:
    text = _as_text(_download(company, company.path(filing, name))) if name.lower().endswith(READABLE) else ""
    if not text:
        raise PageUnavailableError(_UNREADABLE)
    return text


def _download(company: Company, path: str) -> str:
    content = company.files.find(WWW, path, bytes)
    if not content:
        raise PageUnavailableError(_UNREADABLE)
    return html_to_unicode(None, content)[1]


def _complete_text(submission: str) -> str:
    """The first document and the exhibits, from the file that holds all of a filing."""
    parts = []
    for number, document in enumerate(submission.split("<DOCUMENT>")[1:]):
        kind = document.partition("<TYPE>")[2].partition("\n")[0].strip()
        if (number == 0 or _EXHIBIT.match(kind)) and (text := _as_text(document)):
            parts.append(f"Exhibit {kind}\n\n{text}" if number else text)
    if not parts:
        raise PageUnavailableError(_UNREADABLE)
    return "\n\n".join(parts)


def _as_text(document: str) -> str:
    # EDGAR leaves its own wrapper around most documents.
    if "<TEXT>" in document[:1000]:
        document = document.partition("<TEXT>")[2].rsplit("</TEXT>", 1)[0]
    if document.lstrip().startswith(("<PDF>", "%PDF", "begin 6")):
        return ""
    if not re.search(r"<(html|body|div|p|td)[\s>]", document, re.I):
        return re.sub(r"</?(PAGE|TABLE|CAPTION|S|C|FN|XML)>", lambda tag: " " * len(tag[0]), document).strip()
    try:
        # In EDGAR's own markup for tables, <S> starts the first column and strikes nothing out.
        return read_html(re.sub(r"<S>(?=\s*+<C>)", "", document, flags=re.I), is_filing=True)[1]
    except ValueError as reason:
        raise PageUnavailableError(f"This document cannot be read: {reason}.") from None
