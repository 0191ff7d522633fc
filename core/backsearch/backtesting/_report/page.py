"""Filling in the page."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from backsearch._dates import format_instant
from backsearch._support.extras import requires_extra
from backsearch.backtesting._cells import MEANINGS, NEVER_SCORED, describe_spending
from backsearch.backtesting._questions import percent
from backsearch.backtesting._report.analysis import analyse
from backsearch.backtesting._report.data import PageData
from backsearch.backtesting._report.failures import group_failures, group_warnings
from backsearch.backtesting._report.manifests import differences, settings_of
from backsearch.backtesting._report.run import ReportedRun
from backsearch.backtesting._report.words import count_of, number, span, verdict

_FOLDER = Path(__file__).parent
_SCRIPTS = ("elements.js", "charts.js", "detail.js", "page.js")


def render_page(run: ReportedRun, against: Sequence[ReportedRun]) -> str:
    with requires_extra("backtest"):
        import jinja2
        from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    analysis = analyse(run, against)
    missing = defaultdict(list)
    for id, cutoff in dict.fromkeys(run.missing):
        missing[id].append(cutoff)
    scripts = [get_plotlyjs(), "\n".join(map(_asset, _SCRIPTS))]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(
        count_of=count_of,
        number=number,
        span=span,
        thousands="{:,}".format,
        instant=format_instant,
        percent=percent,
    )
    return templates.get_template("page.html").render(
        **vars(analysis),
        run=run,
        data=PageData(analysis),
        verdict_of=verdict,
        cells_scored=sum(
            len(each.samples) for part in analysis.sections for each in part.selection.forecasts
        ),
        date_count=len({cell.as_of for cell in run.cells} | {cutoff for _, cutoff in run.missing}),
        spending=describe_spending(run.usage),
        failures=group_failures(run),
        warnings=group_warnings(run),
        missing=missing,
        settings=settings_of(run),
        differences=differences([run, *against]),
        meanings=MEANINGS,
        never_scored=NEVER_SCORED,
        style=_asset("page.css"),
        scripts=scripts,
        script_hashes=" ".join(map(_policy_hash, scripts)),
    )


def _asset(name: str) -> str:
    return (_FOLDER / "assets" / name).read_text(encoding="utf-8")


def _policy_hash(script: str) -> str:
    # Browsers hash what they parsed, in which every line ends with a newline alone.
    digest = hashlib.sha256(script.replace("\r\n", "\n").encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
