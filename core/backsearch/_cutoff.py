"""The cutoff: the last instant a run may see."""

import datetime as dt
import os
import reprlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from backsearch._dates import format_instant, parse_moment, parse_zone, to_instant
from backsearch._errors import ConfigurationError, CutoffError, MissingCutoffError

CAP_VARIABLE = "OPENREWARD_WEB_AS_OF"

_CLOCK_OFFSET = time.time() - time.monotonic()


@dataclass(frozen=True, order=True, repr=False)
class Cutoff:
    """An inclusive instant, in UTC. Cutoffs compare by it, and `str()` reads back as the same cutoff.

    Args:
        instant: An aware datetime. `Cutoff.parse` reads every other form.
        zone: The name of the time zone it was given in. It affects only `label` and `local`.
    """

    instant: dt.datetime
    zone: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.instant, dt.datetime) or self.instant.utcoffset() is None:
            raise CutoffError("Cutoff() takes an aware datetime. Use Cutoff.parse() for anything else.")
        utc = self.instant.astimezone(dt.UTC)
        # Rebuilt so that a subclass, such as pandas' Timestamp, leaves nothing of its own behind.
        object.__setattr__(self, "instant", dt.datetime.combine(utc.date(), utc.time(), dt.UTC))

    @classmethod
    def parse(cls, value: "Self | dt.date | str", *, tz: str | dt.tzinfo | None = None) -> Self:
        """Read a cutoff. A day means its end, in UTC or in `tz`; a time needs an offset or `tz`.

        Args:
            value: A date, a datetime, or text such as `"2026-01-15"` or `"2026-01-15T09:30Z"`.
            tz: A time zone or its IANA name, for a day or for a time that has no offset.
        """
        if isinstance(value, cls):
            return value
        try:
            moment = parse_moment(value)
            if tz is None and isinstance(moment, dt.datetime) and moment.utcoffset() is None:
                raise ValueError(
                    "it has a time but no time zone. Use .date() for the whole UTC day, "
                    "add an offset such as Z, or pass tz="
                )
            zone = dt.UTC if tz is None else parse_zone(tz)
            instant = to_instant(moment, zone)
            return cls(instant, None if zone is dt.UTC else _name_of(zone, instant))
        except (OverflowError, ValueError) as reason:
            shown = reprlib.repr(str(value) if isinstance(value, dt.date) else value)
            raise CutoffError(f"Cannot use {shown} as a cutoff: {reason}.", detail=str(reason)) from None

    @property
    def date(self) -> dt.date:
        """The UTC day the instant falls on."""
        return self.instant.date()

    @property
    def local(self) -> dt.datetime:
        """The instant in the time zone it was given in."""
        if self.zone is None:
            return self.instant
        is_offset = self.zone[0] in "+-"
        zone = dt.time.fromisoformat(f"00:00{self.zone}").tzinfo if is_offset else parse_zone(self.zone)
        return self.instant.astimezone(zone)

    @property
    def label(self) -> str:
        """The cutoff as it was given, for people and models: `2026-01-15 (America/New_York)`."""
        if self.zone is None:
            return f"{self} (UTC)"
        local = self.local.replace(tzinfo=None)
        return f"{(local.date() if local.time() == dt.time.max else local).isoformat()} ({self.zone})"

    def __str__(self) -> str:
        if self.instant.time() == dt.time.max:
            return self.date.isoformat()
        return format_instant(self.instant)

    def __repr__(self) -> str:
        return f"Cutoff({str(self)!r})"


CutoffLike = Cutoff | dt.date | str
AsOf = CutoffLike | Callable[[], CutoffLike] | None
"""An object's own date: a value, or a function called each time."""


def _name_of(zone: dt.tzinfo, instant: dt.datetime) -> str:
    """The zone's IANA name, as zoneinfo and pytz give it, or else its offset at that instant."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return str(name or instant.astimezone(zone).isoformat(timespec="seconds")[19:])


def real_now() -> dt.datetime:
    """The time in UTC, even while a library such as time-machine has set an agent's clock back."""
    return dt.datetime.fromtimestamp(max(time.time(), time.monotonic() + _CLOCK_OFFSET), dt.UTC)


def capped(cutoff: Cutoff) -> Cutoff:
    """The cutoff, or the vendor's environment variable if that is earlier."""
    cap = os.environ.get(CAP_VARIABLE, "").strip()
    if not cap:
        return cutoff
    try:
        return min(cutoff, Cutoff.parse(cap))
    except CutoffError as error:
        raise ConfigurationError(f"{CAP_VARIABLE} is not a usable date: {error.detail}.") from None


def earliest(*candidates: Cutoff | None) -> Cutoff:
    """The cutoff of a call, from the block's, the tool's and the call's own."""
    given = [cutoff for cutoff in candidates if cutoff is not None]
    if not given:
        raise missing_cutoff()
    return capped(min(given))


def missing_cutoff() -> MissingCutoffError:
    return MissingCutoffError(
        "No cutoff date is set, so nothing was sent. Wrap the run in `with as_of(DATE):`, pass as_of= to "
        'the call, tool or retriever, or set LangChain\'s configurable["as_of"]. A plain thread '
        "or a stream read after the block does not inherit it: wrap those in run.bind()."
    )
