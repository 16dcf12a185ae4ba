"""Time as sayso.toml writes it: a zone, opening hours and dates."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from functools import cache
from importlib import resources
from typing import Any
from zoneinfo import ZoneInfo

from sayso.kernel.checks.windows import DAY_MINUTES, WEEKDAYS
from sayso.values.errors import did_you_mean

_DAY = r"[^\W\d]+"
_DAYS = rf"{_DAY}(?: ?- ?{_DAY})?"
_TIME = r"([0-9]{1,2}):([0-5][0-9])"
_OPENING = re.compile(rf"({_DAYS}(?: ?, ?{_DAYS})*)?(?:(?:^| ){_TIME} ?- ?{_TIME})?")
_WEEK_MINUTES = 7 * DAY_MINUTES


@cache
def zone(name: str) -> ZoneInfo:
    """From the tzdata package and not from the system, so that every node has the same rules."""
    with resources.files("tzdata").joinpath("zoneinfo", *name.split("/")).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


def zone_name(value: Any) -> str:
    names = resources.files("tzdata").joinpath("zones").read_text("ascii").split()
    given = str(value).strip().lower().replace(" ", "_")
    if found := [name for name in names if name.lower() == given]:
        return found[0]
    cities = [name for name in names if name.lower().endswith(f"/{given}")]
    hint = did_you_mean(cities[0] if cities else str(value), names)
    raise ValueError(f'must name a time zone, such as "Europe/Berlin" or "UTC".{hint}'.rstrip("."))


def opening(value: Any) -> str:
    minutes_of(value)
    return str(value)


def minutes_of(value: Any) -> set[int]:
    """Of the week, for "Mon-Fri 08:00-17:00". Hours that end before they start end the next day."""
    text = " ".join(value.replace("\N{EN DASH}", "-").split()) if isinstance(value, str) else ""
    if not (text and (match := _OPENING.fullmatch(text))):
        raise ValueError('must be days, hours or both, such as "Mon-Fri 08:00-17:00"')
    start, end = 0, DAY_MINUTES
    if match[2]:
        start, end = int(match[2]) * 60 + int(match[3]), int(match[4]) * 60 + int(match[5])
    if start >= DAY_MINUTES or end > DAY_MINUTES:
        raise ValueError("has an hour that no day has. They run from 00:00 to 24:00")
    if start == end:
        raise ValueError("closes when it opens. For the whole day, leave the hours out")
    if end < start and match[4] and len(match[4]) == 1:
        raise ValueError(
            f"ends at {match[4]}:{match[5]}. Use the 24-hour clock, or write"
            f" 0{match[4]}:{match[5]} for the next morning"
        )
    end += DAY_MINUTES * (end < start)
    return {
        (day * DAY_MINUTES + minute) % _WEEK_MINUTES
        for days in (match[1] or "Mon-Sun").split(",")
        for day in _days(days)
        for minute in range(start, end)
    }


def _days(text: str) -> list[int]:
    first, _, last = text.partition("-")
    start, end = _day(first), _day(last or first)
    return [(start + step) % 7 for step in range((end - start) % 7 + 1)]


def _day(text: str) -> int:
    word = text.strip().title()
    for number, name in enumerate(WEEKDAYS):
        if len(word) >= 3 and name.startswith(word):
            return number
    raise ValueError(f"has {text.strip()!r}, which is no day. Use Mon, Tue, Wed and so on")


def day(value: Any) -> date:
    """TOML has dates of its own, and people put them in quotes too."""
    if isinstance(value, date) and not isinstance(value, datetime):
        return value
    with suppress(ValueError, AttributeError):
        return date.fromisoformat(value.strip())
    raise ValueError("must be a date, such as 2026-12-25")


def moment(value: Any) -> datetime:
    """It has no zone unless it was given an offset."""
    with suppress(ValueError):
        if ":" in str(value):
            found = datetime.fromisoformat(str(value).strip())
            if 1970 < found.year < 9000:
                return found
    raise ValueError('must be a date and a time, such as "2026-01-31 09:30"')


def timestamp(at: datetime, otherwise: tzinfo | None) -> float:
    return at.replace(tzinfo=at.tzinfo or otherwise or UTC).timestamp()


def for_rules(at: float, where: ZoneInfo) -> dict[str, str | int]:
    local = datetime.fromtimestamp(at, where)
    numbers = {name: getattr(local, name) for name in ("hour", "minute", "day", "month")}
    return {"weekday": WEEKDAYS[local.weekday()], "date": local.date().isoformat(), **numbers}
