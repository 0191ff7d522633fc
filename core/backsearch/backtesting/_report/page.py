"""Filling in the page."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from backsearch._support.extras import requires_extra
from backsearch.backtesting._cells import MEANINGS, Flag, describe_spending, dollars
from backsearch.backtesting._questions.kinds import percent
from backsearch.backtesting._report.analysis import analyse
from backsearch.backtesting._report.audit import UNAUDITED_FLAGS, group_failures, group_warnings
from backsearch.backtesting._report.data import PageData
from backsearch.backtesting._report.words import count_of, local_time, number, span
from backsearch.backtesting._saved_run import SavedRun

_FOLDER = Path(__file__).parent
_SCRIPTS = ("elements.js", "charts.js", "detail.js", "page.js")
_NOT_RECORDED = "(none)"
_FINGERPRINT = " fingerprint at "


def render_page(run: SavedRun, against: Sequence[SavedRun], unwanted: Collection[Flag]) -> str:
    with requires_extra("backtest"):
        import jinja2
        from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    analysis = analyse(run, against, unwanted)
    data = PageData(analysis)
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
        local_time=local_time,
        dollars=dollars,
        percent=percent,
    )
    return templates.get_template("page.html").render(
        **vars(analysis),
        run=run,
        data=data,
        pairs={data.pair_key(pair): pair for section in analysis.sections for pair in section.pairs},
        date_count=len({cell.as_of for cell in run.cells} | {cutoff for _, cutoff in run.missing}),
        spending=describe_spending(run.usage),
        failures=group_failures(run),
        warnings=group_warnings(run),
        missing=missing,
        settings={name: value for name, value in _flatten(run).items() if _FINGERPRINT not in name},
        differences=differences([run, *against]),
        flags={flag: count for flag, count in run.flag_counts.items() if flag in UNAUDITED_FLAGS},
        meanings=MEANINGS,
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


def differences(runs: Sequence[SavedRun]) -> dict[str, list[str]]:
    """Each setting on which the runs differ, with every run's value."""
    settings = list(map(_flatten, runs))
    rows: dict[str, list[str]] = {}
    changed_sources = set()
    for name in dict.fromkeys(name for each in settings for name in each):
        values = [each.get(name, _NOT_RECORDED) for each in settings]
        source, is_fingerprint, _ = name.partition(_FINGERPRINT)
        if not is_fingerprint:
            if len(set(values)) > 1:
                rows[name] = values
        # A run has no fingerprint for a date that it did not use, and the first that differs says enough.
        elif len(set(values) - {_NOT_RECORDED}) > 1 and source not in changed_sources:
            changed_sources.add(source)
            rows[name] = values
    return rows


def _flatten(run: SavedRun) -> dict[str, str]:
    manifest = {
        name: value
        for name, value in run.manifest.items()
        if name not in ("changes", "config_hash", "predates_manifest")
    }
    sources = manifest.pop("sources", [])
    described = {
        "config": manifest.pop("config", None),
        "sources": [" ".join(filter(None, [source["name"], source["location"]])) for source in sources],
        "samples": run.samples,
        "model_cutoff": run.model_cutoff and run.model_cutoff.label,
        **manifest,
    }
    for source in sources:
        for day, fingerprint in source["fingerprints"].items():
            described[f"{source['name']}{_FINGERPRINT}{day}"] = fingerprint
    return dict(_leaves("", described))


def _leaves(path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(f"{path}.{name}" if path else name, inner)
    elif value is not None and value != []:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = "\n".join(value)
        yield path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
