"""A run's manifest: what was run, on what, and what may change from one call to the next."""

import copy
import functools
import platform
import reprlib
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from backsearch import BackSearchClient, BackSearchWarning, ConfigurationError, Cutoff
from backsearch.backtesting._journal import Journal, Setup, empty_manifest
from backsearch.backtesting._questions import Question, QuestionView
from backsearch.backtesting._running.attempt import Attempt, SourceLike, call_in_thread, fingerprint_of
from backsearch.backtesting._running.code_hash import hash_code
from backsearch.backtesting._running.plan import Plan
from backsearch.sources import Source

_PACKAGES = ("backsearch", "langchain", "langchain-core", "langgraph", "llama-index-core")
_SHOWN_TO_FORECASTER = {field.name for field in fields(QuestionView)}
_MOST_NAMED = 3


class Manifest:
    """Keeps `values`, the manifest as plain JSON, up to date during one call.

    The versions, the code and each fingerprint stay as they were first recorded. A difference is warned of
    at once, and joins `values["changes"]` when this call finishes a cell, since the run is then a mixture.
    """

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._folder = plan.folder
        self.values = copy.deepcopy(journal.earlier.manifest) if journal.earlier else empty_manifest()
        if not journal.has_forecasts:
            # While every cell has failed, mending the forecaster mixes nothing, so the record starts again.
            self.values = empty_manifest() | {"predates_manifest": self.values["predates_manifest"]}
        self._earlier_models = list(self.values["models"])
        self._earlier_sources = [_label(each["name"], each["location"]) for each in self.values["sources"]]
        self._latest_dates = {
            (each["name"], each["location"]): max(map(Cutoff.parse, each["fingerprints"]))
            for each in self.values["sources"]
            if each["fingerprints"]
        }
        self._changes: list[str] = []
        self._fingerprinted: dict[Cutoff, set[tuple[str, str | None]]] = {}
        self._has_added_cells = False
        self._needs_saving = False
        now = {
            "versions": _versions(),
            "code": hash_code(plan.forecaster),
            "config": plan.config,
            "strict": plan.strict,
        }
        if self.values["versions"]:
            self._compare(now)
        else:
            self.values.update(now)
        # Going back to the first code, or on with a second model, is no new change, but the mixture remains.
        if mixed := [change for change in self.values["changes"] if change not in self._changes]:
            warn_about_run(
                self._folder,
                f"This run was once resumed after a change, so its cells may not be alike. {' '.join(mixed)} "
                "Use another folder to start afresh.",
            )

    async def check_archives(self) -> None:
        """Notice a changed archive before anything is spent, and even if no cell is left to run."""
        for entry in self.values["sources"]:
            latest = self._latest_dates.get((entry["name"], entry["location"]))
            if latest and Path(entry["location"] or "").is_file():
                # The error means that the file belongs to some other kind of source.
                with suppress(ConfigurationError), BackSearchClient(archive=entry["location"]) as client:
                    await self._check_fingerprint(client.sources[0], entry, latest)

    def add(self, attempt: Attempt) -> None:
        """Record the models and sources that a successful cell used."""
        if not self._has_added_cells:
            self._has_added_cells = True
            self._store_changes()
        for model in attempt.models:
            if model not in self.values["models"]:
                self.values["models"].append(model)
                self._needs_saving = True
                self._note_if_new("model", model, self._earlier_models)
        for source in attempt.sources:
            if self._entry_for(source, attempt.sources) is None:
                self.values["sources"].append(_new_entry(source))
                self._needs_saving = True
                self._note_if_new("source", _label_of(source), self._earlier_sources)

    async def add_fingerprints(self, sources: Sequence[SourceLike], cutoff: Cutoff) -> None:
        """Record what the sources held at the cutoff, or compare that with the record."""
        for source in sources:
            entry = self._entry_for(source, sources)
            assert entry is not None
            # This call may share no date with the earlier ones. A snapshot knows only its own cell's date.
            earlier = self._latest_dates.get((entry["name"], entry["location"]))
            if earlier and isinstance(source, Source):
                await self._check_fingerprint(source, entry, earlier)
            await self._check_fingerprint(source, entry, cutoff)

    def has_fingerprinted(self, cutoff: Cutoff) -> bool:
        return cutoff in self._fingerprinted

    def take_unsaved(self) -> dict[str, Any] | None:
        """`values` if they have changed since this was last called, or else `None`."""
        changed, self._needs_saving = self._needs_saving, False
        return self.values if changed else None

    def _compare(self, now: dict[str, Any]) -> None:
        old, new = self.values["versions"], now["versions"]
        for package in old:
            if package in new and old[package] != new[package]:
                self._note(f"The version of {package} has changed from {old[package]} to {new[package]}.")
        # Each minor version of Python has bytecode of its own.
        same_bytecode = old["python"].split(".")[:2] == new["python"].split(".")[:2]
        if same_bytecode and self.values["code"] != now["code"]:
            self._note("The forecaster's code has changed.")
        if self.values["strict"] != now["strict"]:
            self._note(f"The option strict has changed from {self.values['strict']} to {now['strict']}.")

    async def _check_fingerprint(self, source: SourceLike, entry: dict[str, Any], cutoff: Cutoff) -> None:
        done = self._fingerprinted.setdefault(cutoff, set())
        if (source.name, source.location) in done:
            return
        done.add((source.name, source.location))
        # It reads a whole archive, which must not hold up the other cells.
        found = await call_in_thread(functools.partial(fingerprint_of, source, cutoff))
        if found is None:
            return
        if str(cutoff) not in entry["fingerprints"]:
            entry["fingerprints"][str(cutoff)] = found
            self._needs_saving = True
        elif entry["fingerprints"][str(cutoff)] != found and _label_of(source) in self._earlier_sources:
            self._note(f"The documents in the source {_label_of(source)} have changed.")

    def _entry_for(self, source: SourceLike, in_use: Sequence[SourceLike]) -> dict[str, Any] | None:
        """The source's own entry, or else that of a file with its name, which it may be a moved copy of."""
        label, others = _label_of(source), {each.location for each in in_use} - {source.location}
        entries = [
            each
            for each in self.values["sources"]
            if _label(each["name"], each["location"]) == label and each["location"] not in others
        ]
        return min(entries, key=lambda each: each["location"] != source.location, default=None)

    def _note_if_new(self, kind: str, name: str, earlier: list[str]) -> None:
        if earlier:
            self._note(f"The {kind} {name} is new: earlier cells used {', '.join(earlier)}.")

    def _note(self, change: str) -> None:
        if change not in self._changes:
            self._changes.append(change)
            self._store_changes()
            warn_about_run(
                self._folder,
                f"{change} The cells that are already finished are kept, and will not run again. "
                "Use another folder to start afresh.",
            )

    def _store_changes(self) -> None:
        if self._has_added_cells:
            self.values["changes"] = list(dict.fromkeys([*self.values["changes"], *self._changes]))
            self._needs_saving = True


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _new_entry(source: SourceLike) -> dict[str, Any]:
    return {
        "name": source.name,
        "location": source.location,
        "filters_by": source.filters_by,
        "ranks_with_hindsight": source.ranks_with_hindsight,
        "fingerprints": {},
    }


def _label_of(source: SourceLike) -> str:
    return _label(source.name, source.location)


def _label(name: str, location: str | None) -> str:
    """A file goes by its name alone, since it may be moved. Its fingerprint tells if it has changed."""
    if not location:
        return name
    return f"{name} ({Path(location).name if Path(location).is_absolute() else location})"


def require_same_forecaster(earlier: Setup, plan: Plan) -> None:
    if earlier.name != plan.name:
        raise ConfigurationError(
            f"{plan.folder} holds a run of {earlier.name!r}, not of {plan.name!r}. Use another folder, "
            f"or if it is the same forecaster, give it the name {earlier.name!r}."
        )
    old, new = earlier.manifest["config"] or {}, plan.config or {}
    # A run from before manifests has no versions either, until a call gives it its first config.
    if earlier.manifest["versions"] and old != new:
        key = next(key for key in {**old, **new} if key not in old or key not in new or old[key] != new[key])
        raise ConfigurationError(
            f"{plan.folder} holds a run with another config: {key!r} was {_shown(old, key)} and is now "
            f"{_shown(new, key)}. Use another folder, or the same config."
        )


def merge_questions(earlier: Setup, plan: Plan) -> dict[str, Question]:
    """The earlier questions, brought up to date, and then the new ones."""
    merged = {**earlier.questions, **plan.questions}
    corrections = []
    for id, old in earlier.questions.items():
        # Leaving out a question that could be scored would let a run pick its best ones.
        if id not in plan.questions and old.outcome is not None:
            raise _other_questions(plan.folder, f"{id!r} is gone")
        for field, was in vars(old).items():
            if getattr(merged[id], field) == was:
                continue
            if field in _SHOWN_TO_FORECASTER:
                raise _other_questions(plan.folder, f"{id!r} has another {field}")
            if was not in (None, "", ()):
                corrections.append(f"the {field} of {id!r}")
    if corrections:
        warn_about_run(
            plan.folder,
            f"The questions differ from the last call's in {name_a_few(corrections)}. "
            "Finished cells are kept, and scored against the new values.",
        )
    return merged


def warn_about_run(folder: Path, message: str) -> None:
    # `warnings.warn` shows a message once, so a notebook would miss the forecaster's second edit.
    warnings.warn_explicit(message, BackSearchWarning, str(folder), 0, module="backsearch")


def name_a_few(items: list[str]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _shown(config: dict[str, Any], key: str) -> str:
    return reprlib.repr(config[key]) if key in config else "not set"


def _other_questions(folder: Path, change: str) -> ConfigurationError:
    return ConfigurationError(f"{folder} holds a run of other questions: {change}. Use another folder.")
