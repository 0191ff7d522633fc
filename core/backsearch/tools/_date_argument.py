"""The argument through which someone else's tool is told its last date."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Annotated, get_args, get_origin

from backsearch._cutoff import Cutoff
from backsearch._dates import read_capture_time, read_moment, to_instant
from backsearch._errors import ConfigurationError

_TYPES: dict[str, type] = {"str": str, "datetime": datetime, "date": date, "int": int, "float": float}


@dataclass(frozen=True)
class DateArgument:
    """Keeps one argument at or before the last whole day, since most tools treat a time as its whole day."""

    name: str
    value_type: type
    zone: tzinfo
    spell: Callable[[Cutoff], object] | None

    def __post_init__(self) -> None:
        if self.spell is None and self.value_type in (int, float):
            raise ConfigurationError(
                f"date_arg {self.name!r} is a number, so give date_value=, a function of the cutoff, such as "
                "lambda cutoff: int(cutoff.instant.timestamp())."
            )

    def value(self, given: object, cutoff: Cutoff) -> object:
        """The model's value if it is readable and early enough, or else the latest that the cutoff allows."""
        last_day = self._last_whole_day(cutoff)
        if self._is_by(given, last_day):
            return given
        if self.spell is not None:
            return self.spell(cutoff)
        if self.value_type is datetime:
            return to_instant(last_day, self.zone).astimezone(self.zone)
        return last_day if self.value_type is date else last_day.isoformat()

    def _last_whole_day(self, cutoff: Cutoff) -> date:
        day = cutoff.instant.astimezone(self.zone).date()
        return day if to_instant(day, self.zone) <= cutoff.instant else day - timedelta(days=1)

    def _is_by(self, given: object, last_day: date) -> bool:
        try:
            written = read_moment(given)
            instant = read_capture_time(given, self.zone)
        except ValueError:
            return False
        if written is None or instant is None:
            return False
        # The tool may read the time, or only the day as it is written. Both must be early enough.
        written_day = written.date() if isinstance(written, datetime) else written
        return written_day <= last_day and instant <= to_instant(last_day, self.zone)


def type_of(annotation: object) -> type:
    """The type to give the date as. Of a union's members, the earliest in `_TYPES` is taken."""
    names = _type_names(annotation)
    return next((kind for name, kind in _TYPES.items() if name in names), str)


def _type_names(annotation: object) -> set[str]:
    if isinstance(annotation, str):
        # This is a postponed annotation, such as "datetime.date | None".
        return {name.rpartition(".")[2] for name in re.findall(r"[\w.]+", annotation)}
    if get_origin(annotation) is Annotated:
        return _type_names(get_args(annotation)[0])
    if members := get_args(annotation):
        return set().union(*map(_type_names, members))
    return {getattr(annotation, "__name__", "")}
