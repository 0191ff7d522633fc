"""The report: one HTML page that needs no network. Scores are filled in here, charts drawn by `page.js`."""

import base64
import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from backsearch._support.extras import requires_extra
from backsearch.backtesting._cells import MEANINGS, NEVER_SCORED, Cell
from backsearch.backtesting._errors import NotScorableError
from backsearch.backtesting._report.data import audit, page_data
from backsearch.backtesting._scoring import Interval

with requires_extra("backtest"):
    import jinja2
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

if TYPE_CHECKING:
    from backsearch.backtesting._results import Results


def render(results: "Results", against: "Results | None") -> str:
    scores = None
    with suppress(NotScorableError):  # the page says why, from the counts
        scores = results.score(allow_failed=True)
    failures: defaultdict[str | None, list[Cell]] = defaultdict(list)
    for cell in results.failed:
        failures[cell.error].append(cell)
    scripts = [get_plotlyjs(), _asset("page.js")]
    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(count_of=_count_of, interval=_interval, thousands="{:,}".format)
    return templates.from_string(_asset("page.html")).render(
        results=results,
        scores=scores,
        against=against,
        comparison=against and results.compare(against, allow_failed=True),
        audit=audit(results),
        date_count=len({cell.as_of for cell in results.cells}),
        failures=sorted(failures.items(), key=lambda failure: -len(failure[1])),
        warnings=Counter(warning for cell in results.cells for warning in cell.warnings).most_common(),
        meanings=MEANINGS,
        never_scored=NEVER_SCORED,
        data=page_data(results, scores),
        style=_asset("page.css"),
        scripts=scripts,
        script_hashes=" ".join(map(_policy_hash, scripts)),
    )


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _policy_hash(script: str) -> str:
    # Browsers hash what they parsed, in which every line ends with a newline alone.
    digest = hashlib.sha256(script.replace("\r\n", "\n").encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{'es' if noun.endswith('ch') else 's'}"


def _interval(interval: Interval | None) -> str:
    return "" if interval is None else f"{interval[0]:.3f} to {interval[1]:.3f}"
