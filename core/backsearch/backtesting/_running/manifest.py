"""A run's manifest: what was run, on what, and what may change from one call to the next."""

import asyncio
import copy
import functools
import json
import platform
import re
import reprlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from datetime import date, time, timedelta, tzinfo
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from backsearch import BackSearchClient, BackSearchWarning, ConfigurationError, Cutoff
from backsearch._block.block import current_block
from backsearch._support.options import SOURCE_VARIABLE, from_environment
from backsearch._support.secrets import remove_secrets, scrub
from backsearch.backtesting._journal import Journal, Setup, config_entries, empty_manifest
from backsearch.backtesting._memory import is_new_model
from backsearch.backtesting._questions.question import Question, QuestionView
from backsearch.backtesting._running.attempt import Attempt, SourceLike, call_in_thread, fingerprint_of
from backsearch.backtesting._running.code_hash import hash_code
from backsearch.backtesting._running.plan import Plan, name_of
from backsearch.sources import Source

_PACKAGES = ("backsearch", "langchain", "langchain-core", "langgraph", "llama-index-core")
_SHOWN_TO_FORECASTER = {field.name for field in fields(QuestionView)}
_MOST_NAMED = 3
_scrub_location = functools.lru_cache(maxsize=64)(scrub)  # every cell asks for the same few


class Manifest:
    """Keeps `values`, the manifest as plain JSON, up to date during one call.

    The versions, the code and each fingerprint stay as they were first recorded. A change of the forecaster
    is refused if a cell would run, unless the plan allows changes. It is otherwise warned of, and joins
    `values["changes"]` when this call finishes a cell, since the run is then a mixture.
    """

    def __init__(self, plan: Plan, journal: Journal, *, has_cells_to_run: bool) -> None:
        self._plan = plan
        self._journal = journal
        self._refuses_changes = has_cells_to_run and not plan.allow_changes
        self.values = copy.deepcopy(journal.earlier.manifest) if journal.earlier else empty_manifest()
        if not journal.has_forecasts:
            # While every cell has failed, mending the forecaster mixes nothing, so the record starts again.
            self.values = empty_manifest() | {"predates_manifest": self.values["predates_manifest"]}
        self._earlier_models = list(self.values["models"])
        self._earlier_sources = [_label(each["name"], each["location"]) for each in self.values["sources"]]
        self._latest_dates = {
            position: max(map(Cutoff.parse, each["fingerprints"]))
            for position, each in enumerate(self.values["sources"])
            if each["fingerprints"]
        }
        self._changes: list[str] = []
        self._fingerprints: dict[Cutoff, dict[tuple[str, str | None], asyncio.Task[str | None]]] = {}

    async def check_before_running(self, options: dict[str, Any]) -> None:
        """Notice what has changed, as far as that can be known before anything is spent."""
        now = {
            "versions": _versions(),
            "code": hash_code(self._plan.forecaster),
            **config_entries(self._plan.config),
            **options,
            "default_sources": _default_sources(),
        }
        if self.values["versions"]:
            changes = [*self._changes_of_forecaster(now), *await self._changes_of_archives()]
            self._refuse(changes)
            self._warn_of([*changes, *self._changes_of_setting(now)])
        else:
            self.values.update(now)
        # Going back to the first code, or on with a second model, is no new change, but the mixture remains.
        if mixed := [change for change in self.values["changes"] if change not in self._changes]:
            warn_about_run(
                self._plan.folder,
                f"This run was once resumed after a change, so its cells may not be alike. {' '.join(mixed)} "
                "Use another folder to start afresh.",
            )

    async def check_cell(self, attempt: Attempt) -> list[str]:
        """How a successful cell's models and sources differ from those of earlier calls.

        Raises `ConfigurationError` if they do and may not. The cell must then not be saved.
        """
        models, sources = self._earlier_models, self._earlier_sources
        changes = [
            f"The model {model} is new: earlier cells used {', '.join(models)}."
            for model in attempt.models
            if models and is_new_model(model, models)
        ]
        for source in attempt.sources:
            position = self._position_of(source, attempt.sources)
            if sources and (position is None or position >= len(sources)):
                changes.append(
                    f"The source {_label_of(source)} is new: earlier cells used {', '.join(sources)}."
                )
            elif position in self._latest_dates:
                # This call may share no date with the earlier ones. A snapshot knows only its cell's date.
                cutoff = self._latest_dates[position] if isinstance(source, Source) else attempt.cell.as_of
                changes += await self._changes_of_documents(source, position, cutoff)
        self._refuse(changes)
        return changes

    def add(self, attempt: Attempt, changes: list[str]) -> None:
        """Record the models and sources that a successful cell used, and the changes that it showed."""
        for model in attempt.models:
            if model not in self.values["models"]:
                self.values["models"].append(model)
        for model, day in attempt.model_dates.items():
            self.values["model_dates"][model] = max(
                day.isoformat(), self.values["model_dates"].get(model, "")
            )
        for source in attempt.sources:
            if self._position_of(source, attempt.sources) is None:
                self.values["sources"].append(_new_entry(source))
        self.values["changes"] = list(dict.fromkeys([*self.values["changes"], *self._changes, *changes]))
        self._warn_of(changes)

    async def add_fingerprints(self, sources: Sequence[SourceLike], cutoff: Cutoff) -> None:
        """Record what the sources held at the cutoff, if that is not on record."""
        for source in sources:
            position = self._position_of(source, sources)
            assert position is not None
            recorded = self.values["sources"][position]["fingerprints"]
            # One cell waits for the fingerprint, so that the others at its date need not.
            is_taken = (source.name, source.location) in self._fingerprints.get(cutoff, ())
            if not (is_taken or str(cutoff) in recorded) and (
                found := await self._fingerprint(source, cutoff)
            ):
                recorded[str(cutoff)] = found
                self._journal.save_fingerprint(position, cutoff, found)

    def has_fingerprinted(self, cutoff: Cutoff) -> bool:
        return cutoff in self._fingerprints

    def _changes_of_forecaster(self, now: dict[str, Any]) -> Iterator[str]:
        # Each minor version of Python has bytecode of its own.
        pythons = {each["versions"]["python"].rpartition(".")[0] for each in (self.values, now)}
        if len(pythons) == 1 and self.values["code"] != now["code"]:
            yield "The forecaster's code has changed."
        old, new = self.values["default_sources"], now["default_sources"]
        if self._earlier_sources and old and new and old != new:
            yield f"The default sources have changed from {', '.join(old)} to {', '.join(new)}."
        for option in ("web", "clock"):
            if self.values[option] != now[option]:
                yield f"The forecaster now runs {'with' if now[option] else 'without'} {option}=."
        old, new = remove_secrets((self.values["pins"], now["pins"]))
        if changed := [name for name in {**old, **new} if old.get(name) != new.get(name)]:
            yield f"The pins have changed for {name_a_few(changed)}."

    def _changes_of_setting(self, now: dict[str, Any]) -> Iterator[str]:
        old, new = self.values["versions"], now["versions"]
        for package in old:
            if package in new and old[package] != new[package]:
                yield f"The version of {package} has changed from {old[package]} to {new[package]}."
        for option in ("strict", "allowed_files"):
            if self.values[option] != now[option]:
                yield f"The option {option} has changed from {self.values[option]} to {now[option]}."

    async def _changes_of_archives(self) -> list[str]:
        changes = []
        for position, latest in self._latest_dates.items():
            location = self.values["sources"][position]["location"]
            if Path(location or "").is_file():
                # The error means that the file belongs to some other kind of source.
                with suppress(ConfigurationError), BackSearchClient(archive=location) as client:
                    changes += await self._changes_of_documents(client.sources[0], position, latest)
        return changes

    async def _changes_of_documents(self, source: SourceLike, position: int, cutoff: Cutoff) -> list[str]:
        recorded = self.values["sources"][position]["fingerprints"].get(str(cutoff))
        if recorded is None or await self._fingerprint(source, cutoff) in (None, recorded):
            return []
        return [f"The documents in the source {_label_of(source)} have changed."]

    async def _fingerprint(self, source: SourceLike, cutoff: Cutoff) -> str | None:
        """It reads a whole archive, so it is taken once, and on a thread."""
        taken, key = self._fingerprints.setdefault(cutoff, {}), (source.name, source.location)
        if key not in taken:
            taken[key] = asyncio.create_task(
                call_in_thread(functools.partial(fingerprint_of, source, cutoff))
            )
        return await taken[key]

    def _position_of(self, source: SourceLike, in_use: Sequence[SourceLike]) -> int | None:
        """The source's own entry, or else that of a file with its name, which it may be a moved copy of."""
        label, others = _label_of(source), {_location_of(each) for each in in_use} - {_location_of(source)}
        entries = self.values["sources"]
        alike = [
            position
            for position, each in enumerate(entries)
            if _label(each["name"], each["location"]) == label and each["location"] not in others
        ]
        return min(
            alike, key=lambda position: entries[position]["location"] != _location_of(source), default=None
        )

    def _refuse(self, changes: list[str]) -> None:
        if changes and self._refuses_changes:
            raise ConfigurationError(
                f"{' '.join(changes)} Going on would mix two forecasters in the run at {self._plan.folder}. "
                "Use another folder, or pass allow_changes=True (--allow-changes) if the change does not "
                "affect the forecasts. The finished cells are kept."
            )

    def _warn_of(self, changes: Iterable[str]) -> None:
        new = [change for change in dict.fromkeys(changes) if change not in self._changes]
        self._changes += new
        for change in new:
            warn_about_run(
                self._plan.folder,
                f"{change} The cells that are already finished are kept, and will not run again. "
                "Use another folder to start afresh.",
            )


def options_in_force() -> dict[str, Any]:
    """Return the options of the current block that a manifest records, inherited ones included."""
    block = current_block()
    assert block is not None
    return {
        "strict": bool(block.settings.strict),
        "allowed_files": sorted(map(str, block.settings.allowed_files)),
        "web": block.settings.web is not None,  # Each cell tells which sources it used.
        "clock": block.settings.clock,
        "pins": json.loads(json.dumps(dict(block.settings.pins), default=_describe_pin_option)),
    }


def _describe_pin_option(value: object) -> object:
    """Return a JSON value that is the same in every process, which most objects' `repr` is not."""
    if isinstance(value, date | time | timedelta | tzinfo | Path):
        return str(value)
    return sorted(value, key=str) if isinstance(value, set | frozenset) else name_of(value)


def _default_sources() -> list[str] | None:
    """The sources that the environment names. No cell would show that one had been taken away."""
    return sorted(re.findall(r"\w+", (from_environment(SOURCE_VARIABLE) or "").lower())) or None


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
        "location": _location_of(source),
        "filters_by": source.filters_by,
        "ranks_with_hindsight": source.ranks_with_hindsight,
        "fingerprints": {},
    }


def _location_of(source: SourceLike) -> str | None:
    return source.location and _scrub_location(source.location)


def _label_of(source: SourceLike) -> str:
    return _label(source.name, _location_of(source))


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
    # A run from before manifests has no versions either, until a call gives it its first config.
    if not earlier.manifest["versions"]:
        return
    now = config_entries(plan.config)
    if earlier.manifest["config_hash"] == now["config_hash"]:
        return
    old, new = earlier.manifest["config"] or {}, now["config"] or {}
    changes = (
        f"{key!r} was {_shown(old, key)} and is now {_shown(new, key)}"
        for key in {**old, **new}
        if key not in old or key not in new or old[key] != new[key]
    )
    change = next(changes, "a value that is hidden as a key has changed, so keep keys out of it")
    raise ConfigurationError(
        f"{plan.folder} holds a run with another config: {change}. Use another folder, or the same config."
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
