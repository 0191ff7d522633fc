"""What was run, as rows of a table."""

import json
from collections.abc import Iterator, Sequence

from backsearch.backtesting._report.run import ReportedRun

_NOT_RECORDED = "(none)"
_FINGERPRINT = " fingerprint at "


def settings_of(run: ReportedRun) -> dict[str, str]:
    return {name: value for name, value in _flatten(run).items() if _FINGERPRINT not in name}


def differences(runs: Sequence[ReportedRun]) -> dict[str, list[str]]:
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


def _flatten(run: ReportedRun) -> dict[str, str]:
    manifest = {
        name: value for name, value in run.manifest.items() if name not in ("changes", "predates_manifest")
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
