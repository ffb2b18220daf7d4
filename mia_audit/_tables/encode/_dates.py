"""Dates and times in their usual spellings, whatever the machine's locale and time zone."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:k]: i for i, name in enumerate(_NAMES.split(), 1) for k in (3, 4, None)}
_CLOCK = r"(?P<h>\d\d?):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
# A zone's letters, such as IST, can mean several offsets, so only digits move a time.
_ZONE = r"(?:z|utc|[a-z]{2,3}t)? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
_TIME = rf"(?:(?:t|,? ){_CLOCK} ?{_ZONE})?"
_YEAR, _DAY = r"(?P<y>\d{4}|\d\d)", r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_FORMS = [
    re.compile(form + _TIME, re.ASCII)
    for form in (
        r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?)(?P=s)(?P<d>\d\d?)",
        # Dots with a short year need both zeros, or version numbers would be dates.
        rf"(?!\d\.\d+\.\d\d$|\d\d\.\d\.\d\d$)(?P<d>\d\d?)(?P<s>[-/.])(?P<x>\d\d?)(?P=s){_YEAR}",
        rf"{_WEEKDAY}{_DAY}\.?[- /]?(?P<m>[a-z]{{3,9}})[.,]?[- /]?{_YEAR}",
        rf"{_WEEKDAY}(?P<m>[a-z]{{3,9}})\.? {_DAY},? {_YEAR}",
        r"(?P<y>(?:19|20)\d\d)-(?P<m>0[1-9]|1[0-2])",
        r"(?P<m>[a-z]{3,9})[- ](?P<y>\d{4})",
    )
]
_TIME_OF_DAY = re.compile(_CLOCK, re.ASCII | re.IGNORECASE)


class Date(NamedTuple):
    """A cell's value with the day first and with the month first; None where it has none."""

    day_first: datetime | None
    month_first: datetime | None
    short_year: bool = False


def _moment(year: int, month: int, day: int, clock: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}{clock}")
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


def _hour(hour: str, half: str | None) -> int:
    return int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)


def read_date(cell: str, first_year: int = 1969) -> Date | None:
    """Two-digit years fall in the century that starts at `first_year`."""
    cell = cell.lower()
    found = next(filter(None, (form.fullmatch(cell) for form in _FORMS)), None)
    if found is None:
        return None
    part, clock = found.groupdict(), ""
    if part["h"]:
        clock = f"T{_hour(part['h'], part['half']):02}:{part['rest']}"
        if part["sign"]:
            clock += f"{part['sign']}{part['hours']:0>2}:{part['minutes'] or '00'}"
    year, day, short = int(part["y"]), int(part.get("d", 1)), len(part["y"]) == 2
    if short:
        year = first_year + (year - first_year) % 100
    if "x" in part:
        first = _moment(year, int(part["x"]), day, clock)
        second = _moment(year, day, int(part["x"]), clock)
        if part["s"] == "." and first:  # Nobody who writes dots puts the month first.
            second = None
    else:
        month = int(part["m"]) if part["m"].isdigit() else _MONTHS.get(part["m"], 0)
        first = second = _moment(year, month, day, clock)
    return Date(first, second, short) if first or second else None


def tightest_century(years: Iterable[int]) -> int:
    """The first year of the century in which these two-digit years lie closest together."""
    seen = sorted({year % 100 for year in years})
    start = max(zip(seen[-1:] + seen, seen, strict=False), key=lambda p: (p[1] - p[0]) % 100)[1]
    return start + (1900 if start > 30 else 2000)


def read_time(cell: str) -> float | None:
    """A time of day, or a duration in hours and minutes, as seconds."""
    found = _TIME_OF_DAY.fullmatch(cell)
    if found is None:
        return None
    minutes, _, seconds = found["rest"].replace(",", ".").partition(":")
    return 3600 * _hour(found["h"], found["half"]) + 60 * int(minutes) + float(seconds or 0)
