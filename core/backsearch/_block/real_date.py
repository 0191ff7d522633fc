"""Finding today's real date in a prompt, which shows that the agent has read the clock."""

import re
from datetime import date
from functools import lru_cache

from backsearch._block.block import current_block
from backsearch._cutoff import real_now
from backsearch._dates import MONTH_NAMES


def holds_real_date(text: str) -> bool:
    """Return whether a text has today's date, though nothing that was served in this run had."""
    block = current_block()
    return block is not None and not block.root.real_date_was_served and _names_today(text)


def note_real_date(text: str) -> None:
    """Note a served text. If it names the real date, the run's prompts may then do so too."""
    if (block := current_block()) is not None and not block.root.real_date_was_served and _names_today(text):
        block.root.real_date_was_served = True


def _names_today(text: str) -> bool:
    now = real_now()
    return any(
        str(day.year) in text and _spellings_of(day).search(text)
        for day in {now.date(), now.astimezone().date()}
    )


@lru_cache(maxsize=4)
def _spellings_of(day: date) -> re.Pattern[str]:
    """Return a pattern for the day. It looks back from the year, since a fixed start is much faster."""
    name = MONTH_NAMES[day.month - 1]
    names = {name, name[:3], f"{name[:3]}.", name[:4]}
    suffix = "th" if 11 <= day.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    days, months = {f"{day.day}", f"{day.day:02}"}, {f"{day.month}", f"{day.month:02}"}
    before = {
        spelling
        for each in (*days, f"{day.day}{suffix}")
        for month in names
        for spelling in (f"{month} {each}", f"{each} {month}", f"{each} of {month}")
    }
    behind = [rf"\b{re.escape(each)}{gap}" for each in before for gap in (" ", ", ")]
    behind += [rf"\b{each}-{name[:3]}-" for each in days]
    # C and `time.ctime` write the clock before the year.
    behind += [rf"{name[:3]} {day.day:2} \d\d:\d\d:\d\d ", rf"{name[:3]} {day.day:02} \d\d:\d\d:\d\d "]
    behind += [each for d in days for m in months for each in (rf"\b{m}/{d}/", rf"\b{d}[-/.]{m}[-/.]")]
    ahead = rf"[-/.年]0?{day.month}[-/.月]0?{day.day}(?!\d)"
    looks = "|".join(f"(?<=(?i:{each}){day.year})" for each in sorted(set(behind)))
    return re.compile(rf"{day.year}(?:{ahead}|(?![-\d])(?:{looks}))")
