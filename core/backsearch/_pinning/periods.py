"""Telling when a table's rows may stand for periods, such as hours or months.

Such a row is usually stamped with its start, but holds its close, and may be published later still. Only
the user can say how much later, with `delay=`.
"""

import calendar
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from backsearch._cutoff import Cutoff
from backsearch._dates import stamped_day
from backsearch._pinning.dating import Dating, PeriodEnd, Span, Stamp

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
# The most that a daily series skips, and that a month's first or last trading day moves.
_LONG_WEEKEND_DAYS = 4
# How many stamps on either side of the cutoff show a table's usual gap.
_STAMPS_BEFORE, _STAMPS_AFTER = 9, 4


class Spacing:
    """The distinct stamps of one table, as local days and times."""

    def __init__(self, stamps: Collection[Stamp], dating: Dating, cutoff: Cutoff) -> None:
        self._stamps, self._known_at = stamps, dating.known_at
        zone = dating.local_zone(cutoff)
        moments = set()
        for stamp in (each for each in stamps if 1 < each.year < 9999):
            if not isinstance(stamp, datetime) or stamped_day(stamp, zone):
                moments.add(datetime.combine(dating.day_of(stamp, cutoff), time.min))
            else:
                local = stamp.astimezone(dating.zone) if dating.zone and stamp.tzinfo else stamp
                moments.add(datetime.combine(local.date(), local.time()))
        self._moments = sorted(moments)
        self._times = [each for each in self._moments if each.time() != time.min]
        at = bisect_right(self._moments, cutoff.local.replace(tzinfo=None))
        self._usual_gap = _usual_gap(self._moments[max(at - _STAMPS_BEFORE, 0) : at + _STAMPS_AFTER])

    @property
    def is_intraday(self) -> bool:
        """True if rows come evenly, several times a day, so that a midnight is a time like any other."""
        is_frequent = self._usual_gap is not None and self._usual_gap <= _DAY / 2
        return is_frequent and all(isinstance(each, datetime) for each in self._stamps)

    def why_periods(self, *, are_numbers: bool, have_titles: bool, sent_days: Collection[date]) -> str | None:
        """Return why the rows may be periods and an example of `delay=`, or `None` if they need none.

        Args:
            are_numbers: Whether the rows are mostly numbers.
            have_titles: Whether they have titles, as news does.
            sent_days: The days that the tool was asked for.
        """
        if any(isinstance(each, PeriodEnd) for each in self._stamps):
            return 'are named periods, whose figures come out after they end. Add delay="45d"'
        # A stamp with minutes or seconds is when something happened, and starts no month.
        days = sorted({each.date() for each in self._moments if each.time() == time(each.hour)})
        if 2 * len(days) > len(self._moments) and _are_months(days, sent_days):
            # A quarter's or a year's figure comes out that much later after its first day.
            months = round((days[-1] - days[0]).days / max(len(days) - 1, 1) / 30.4)
            delay = f"{months}mo 45d" if months > 1 else "45d"
            return f'are dated at the start or end of a month, or whole months apart. Add delay="{delay}"'
        if any(each.time() == self._known_at for each in self._times):
            return 'are stamped exactly at known_at, when a day may open or close. Add delay="1d"'
        usual_gap = self._usual_gap if are_numbers or not have_titles else None
        is_daily = self._known_at and len({each.date() for each in self._times}) == len(self._times)
        if self._times and not is_daily:
            on_the_minute = sum(not (each.second or each.microsecond) for each in self._times)
            if (usual_gap and 2 * len(self._times) >= len(self._moments)) or (
                are_numbers and 2 * on_the_minute >= len(self._moments)
            ):
                return (
                    "are stamped on a grid of times, as bars are. If they are days, give their zone as tz= "
                    f'and a market\'s close as known_at="16:00". Otherwise add delay="{self._step()}"'
                )
        gaps = [later.date() - earlier.date() for earlier, later in pairwise(self._moments)]
        if usual_gap == _WEEK or (are_numbers and gaps and all(gap and not gap % _WEEK for gap in gaps)):
            return f'are whole weeks apart. Add delay="{Span(usual_gap or min(gaps))}"'
        # A few days can be evenly spaced by chance.
        if usual_gap and usual_gap > _DAY and len(gaps) >= _LONG_WEEKEND_DAYS:
            return f'are {Span(usual_gap)} apart. Add delay="{Span(usual_gap)}"'
        return None

    def _step(self) -> Span:
        """Return the likely length of a bar, for a message."""
        minutes = math.gcd(*(round((b - a) / timedelta(minutes=1)) for a, b in pairwise(self._moments)))
        return Span(self._usual_gap or timedelta(minutes=minutes or 60))


def _usual_gap(moments: Iterable[datetime]) -> timedelta | None:
    """Return the gap that half of the rows share, if any. Markets close at night and on some days."""
    gaps = [later - earlier for earlier, later in pairwise(moments)]
    counts = Counter(_WEEK if abs(gap - _WEEK) <= _DAY else gap for gap in gaps)
    return next((gap for gap, count in counts.most_common(1) if count >= max(2, len(gaps) // 2)), None)


def _are_months(days: Sequence[date], sent_days: Collection[date]) -> bool:
    """Return whether half of the gaps are months. A feed may end its months with a row for today."""
    if len(days) == 1:
        return days[0].day == 1 and days[0] not in sent_days
    pairs = [(earlier, later) for earlier, later in pairwise(days) if later - earlier > _DAY]
    exact = sum(_days_from_edge(earlier) == _days_from_edge(later) == 0 for earlier, later in pairs)
    # Some are dated by their first or last trading day, or by a fixed day such as the 15th.
    close = sum(
        later - earlier > 3 * _WEEK
        and (earlier.day == later.day or max(map(_days_from_edge, (earlier, later))) < _LONG_WEEKEND_DAYS)
        for earlier, later in pairs
    )
    return 2 * max(exact, close if close > 1 else 0) >= len(days) - 1


def _days_from_edge(day: date) -> int:
    return min(day.day - 1, calendar.monthrange(day.year, day.month)[1] - day.day)
