"""The cutoff: the last instant a run may see."""

import datetime as dt
import os
import reprlib
from dataclasses import dataclass
from typing import Self

from backsearch._dates import format_instant, parse_moment, parse_zone, to_instant
from backsearch._errors import ConfigurationError, CutoffError, MissingCutoffError

CAP_VARIABLE = "OPENREWARD_WEB_AS_OF"


@dataclass(frozen=True, order=True, repr=False)
class Cutoff:
    """An inclusive instant, in UTC. Cutoffs compare by it, and `str()` reads back as the same cutoff."""

    instant: dt.datetime

    def __post_init__(self) -> None:
        if not isinstance(self.instant, dt.datetime) or self.instant.utcoffset() is None:
            raise CutoffError("Cutoff() takes an aware datetime. Use Cutoff.parse() for anything else.")
        utc = self.instant.astimezone(dt.UTC)
        # Rebuilt so that a subclass, such as pandas' Timestamp, leaves nothing of its own behind.
        object.__setattr__(self, "instant", dt.datetime.combine(utc.date(), utc.time(), dt.UTC))

    @classmethod
    def parse(cls, value: "Self | dt.date | str", *, tz: str | dt.tzinfo | None = None) -> Self:
        """Read a cutoff. A day means its end, in UTC or in `tz`; a time needs an offset or `tz`."""
        if isinstance(value, cls):
            return value
        try:
            moment = parse_moment(value)
            if tz is None and isinstance(moment, dt.datetime) and moment.utcoffset() is None:
                raise ValueError(
                    "it has a time but no time zone. Use .date() for the whole UTC day, "
                    "add an offset such as Z, or pass tz="
                )
            return cls(to_instant(moment, dt.UTC if tz is None else parse_zone(tz)))
        except ValueError as reason:
            shown = reprlib.repr(str(value) if isinstance(value, dt.date) else value)
            raise CutoffError(f"Cannot use {shown} as a cutoff: {reason}.", detail=str(reason)) from None

    @property
    def date(self) -> dt.date:
        """The UTC day the instant falls on."""
        return self.instant.date()

    def __str__(self) -> str:
        if self.instant.time() == dt.time.max:
            return self.date.isoformat()
        return format_instant(self.instant)

    def __repr__(self) -> str:
        return f"Cutoff({str(self)!r})"


CutoffLike = Cutoff | dt.date | str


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
    """The cutoff of a call, from all that have a say in it."""
    given = [cutoff for cutoff in candidates if cutoff is not None]
    if not given:
        raise MissingCutoffError(
            "No cutoff date is set, so nothing was sent. Wrap the run in `with as_of(DATE):`, pass as_of= to "
            'the call, tool or retriever, or set LangChain\'s configurable["as_of"]. Thread pools, other '
            "processes and streams read after the block do not inherit it: wrap those in run.bind()."
        )
    return capped(min(given))
