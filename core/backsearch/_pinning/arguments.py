"""A pinned tool's arguments: keeping its dates within the cutoff, and its secrets out of sight."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel

from backsearch._cutoff import Cutoff
from backsearch._dates import read_capture_time, read_moment, to_instant
from backsearch._errors import ConfigurationError
from backsearch._pinning.dating import Dating, possible_stamps
from backsearch._pinning.fields import read_field, replaced
from backsearch._support.secrets import hide_secrets, is_credential_name, is_secret_name

ANY_KEYWORD = "**"
"""A tool that has this among its parameters takes keywords of any name."""

# Of a union's members, the date is given as the first that is listed here.
_TYPES: dict[str, type] = {"str": str, "datetime": datetime, "date": date, "int": int, "float": float}
_JSON_TYPES = {"string": "str", "integer": "int", "number": "float"}
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class DateArguments:
    """Keeps arguments at or before the last whole day, since most tools treat a time as its whole day.

    Args:
        types: The type of each argument, by its name or path. The last is the end of a range.
        dating: The tool's zone, and when its days are known.
        date_value: The user's function that spells a date for the tool.
        end_exclusive: Whether the tool stops before the day in the last argument.
    """

    types: Mapping[str, type]
    dating: Dating
    date_value: Callable[[Cutoff], object] | None = None
    end_exclusive: bool = False

    def __post_init__(self) -> None:
        for name, kind in self.types.items():
            if self.date_value is None and kind in (int, float):
                raise ConfigurationError(
                    f"date_arg {name!r} is a number, so give date_value=, a function of the cutoff, such as "
                    "lambda cutoff: int(cutoff.instant.timestamp())."
                )

    def applied_to(self, arguments: Mapping[str, Any], cutoff: Cutoff) -> dict[str, Any]:
        """Return the arguments with each date moved back to the cutoff, and written as the tool expects."""
        dated, last_day = dict(arguments), self.last_day(cutoff)
        for position, (name, kind) in enumerate(reversed(list(self.types.items()))):
            is_exclusive = self.end_exclusive and position == 0
            limit, given = last_day + _DAY if is_exclusive else last_day, read_field(arguments, name)
            early = self.read_if_early(given, limit, is_exclusive=is_exclusive)
            if self.date_value is not None:
                value = self.date_value(
                    self._cutoff_at(early or (limit if is_exclusive else None), cutoff, is_exclusive)
                )
            elif early and isinstance(given, date) and (kind is str or type(given) is kind):
                value = given  # it came from a program, which knows what its function takes
            else:
                value = self._write(early or limit, kind, is_exclusive)
            dated = _with_value(dated, name, value)
            # The start of a range is never after its end.
            last_day = min(last_day, _day_of(early or last_day))
        return dated

    def days_in(self, arguments: Mapping[str, Any], cutoff: Cutoff) -> set[date]:
        """Return the days that a tool was asked for, given the arguments from `applied_to`."""
        stamps = [each for name in self.types for each in possible_stamps(read_field(arguments, name))]
        limit = self.last_day(cutoff) + _DAY * self.end_exclusive
        days = {day for each in stamps if (day := self.dating.day_of(each, cutoff)) <= limit}
        # An exclusive end asks for the day before it.
        return days | {max(days) - _DAY} if days and self.end_exclusive else days

    def last_day(self, cutoff: Cutoff) -> date:
        """Return the last day to ask the tool for."""
        day = cutoff.instant.astimezone(self.dating.zone or UTC).date()
        # Rows that are known within the day are filtered one by one, so the tool is asked for today's too.
        if self.dating.delay is not None and self.dating.delay.is_within_a_day and not self.dating.known_at:
            return day
        undelayed = replace(self.dating, delay=None)
        return day if undelayed.instant_of(day, cutoff) <= cutoff.instant else day - _DAY

    def read_if_early(
        self, given: object, limit: date, *, is_exclusive: bool = False
    ) -> date | datetime | None:
        """Return the date that the model sent, if it is readable and no later than the limit."""
        zone = self.dating.zone or UTC
        try:
            written, instant = read_moment(given), read_capture_time(given, zone)
        except ValueError:
            return None
        if written is None or instant is None:
            return None
        # The tool may read the time, or only the day as it is written. Both must be early enough.
        last = limit - _DAY if is_exclusive else limit
        return written if _day_of(written) <= last and instant <= to_instant(last, zone) else None

    def _write(self, moment: date | datetime, kind: type, is_exclusive: bool) -> object:
        zone = self.dating.zone or UTC
        if kind is not datetime:
            return _day_of(moment) if kind is date else _day_of(moment).isoformat()
        if is_exclusive and not isinstance(moment, datetime):
            moment = datetime.combine(moment, time.min)
        return to_instant(moment, zone).astimezone(zone)

    def _cutoff_at(self, moment: date | datetime | None, cutoff: Cutoff, is_exclusive: bool) -> Cutoff:
        """Return the cutoff to give `date_value`, which is earlier if the model asked for an earlier date."""
        if moment is None:
            return cutoff
        zone = self.dating.zone or UTC
        if isinstance(moment, datetime):
            return min(cutoff, Cutoff.parse(moment, tz=zone))
        # An instant that is on this day both in UTC and in the zone, whichever of them the function reads.
        if is_exclusive:
            start = datetime.combine(moment, time.min)
            return Cutoff.parse(max(to_instant(start), to_instant(start, zone)), tz=zone)
        return min(cutoff, Cutoff.parse(min(to_instant(moment), to_instant(moment, zone)), tz=zone))


def _day_of(moment: date | datetime) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def _with_value(holder: Any, path: str, value: object) -> Any:
    name, _, rest = path.partition(".")
    if rest:
        value = _with_value(read_field(holder, name) or {}, rest, value)
    return replaced(holder, {name: value})


def type_at(tool: str, parameters: Mapping[str, object], path: str) -> type:
    """Return the type of a date argument. A path leads into an argument that is a dict or a model.

    Args:
        tool: The tool's name.
        parameters: The annotation or JSON schema of each parameter.
        path: The `date_arg`.
    """
    name, _, rest = path.partition(".")
    if name not in parameters and ANY_KEYWORD not in parameters:
        known = ", ".join(parameters) or "none"
        raise ConfigurationError(f"The tool {tool!r} has no argument {name!r}. It has: {known}.")
    annotation = parameters.get(name)
    if rest:
        return type_at(tool, _fields_in(annotation), rest)
    names = _type_names(annotation)
    return next((kind for name, kind in _TYPES.items() if name in names), str)


def _fields_in(annotation: Any) -> Mapping[str, object]:
    for each in (annotation, *get_args(annotation)):
        if isinstance(each, type) and issubclass(each, BaseModel):
            return {name: field.annotation for name, field in each.model_fields.items()}
    return (isinstance(annotation, Mapping) and annotation.get("properties")) or {ANY_KEYWORD: None}


def _type_names(annotation: Any) -> set[str]:
    if isinstance(annotation, str):
        # This is a postponed annotation, such as "datetime.date | None".
        return {name.rpartition(".")[2] for name in re.findall(r"[\w.]+", annotation)}
    if isinstance(annotation, Mapping):
        kinds = annotation.get("type", [])
        members = [*annotation.get("anyOf", ()), *annotation.get("oneOf", ()), *annotation.get("allOf", ())]
        own = {_JSON_TYPES.get(kind, "") for kind in ([kinds] if isinstance(kinds, str) else kinds)}
        return own.union(*map(_type_names, members))
    if get_origin(annotation) is Annotated:
        return _type_names(get_args(annotation)[0])
    return {getattr(annotation, "__name__", "")}.union(*map(_type_names, get_args(annotation)))


def parameters_of(signature: inspect.Signature) -> dict[str, object]:
    """Return the annotation of each of a function's parameters."""
    return {
        ANY_KEYWORD if each.kind is each.VAR_KEYWORD else name: each.annotation
        for name, each in signature.parameters.items()
    }


def signature_without_secrets(function: Callable[..., Any]) -> inspect.Signature | None:
    """Return a signature without the parameters whose default is a secret, or `None` if it has none.

    A model is shown each default, and a partial's keywords are defaults.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:
        return None
    bound = function.keywords if isinstance(function, functools.partial) else {}

    def is_secret(name: str, default: object) -> bool:
        if not isinstance(default, str | Mapping) or not default:
            return False
        return (
            is_credential_name(name)
            or (name in bound and is_secret_name(name))
            or hide_secrets(default) != default
        )

    secret = [name for name, each in signature.parameters.items() if is_secret(name, each.default)]
    if not secret:
        return None
    with suppress(NameError):  # postponed annotations cannot be read from a signature later
        signature = inspect.signature(function, eval_str=True)
    return signature.replace(
        parameters=[each for name, each in signature.parameters.items() if name not in secret]
    )
