"""Read a day as pages show it, or as people type it. Days are in UTC, as on the pages."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from sayso.queries.walks import Period
from sayso.values.errors import InvalidInput

MOST_WORDS = 7  # as in "Friday, April 3, 2026, 2:05 PM UTC"

_DAY_SECONDS = 86_400
_YEARS = range(1971, 2100)
_DAYS_AGO = {"today": 0, "yesterday": 1}
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]{0,3}day)?,? )?"
_TIME = (
    r"(?:(?:,? (?:at )?|t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:\.\d+)?)? ?(?P<half>[ap]m)?)?"
    r"(?: ?utc|z|\+00:00)?"
)
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.ASCII)
    for form in (
        rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"{_DAY}[ -]?(?:of )?{_MONTH}(?:,?[ -]?{_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? {_YEAR})?",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}|\d\d)",  # with points, the day is first
        r"(?P<day>\d\d?)(?P<either>[-/])(?P<month>\d\d?)(?P=either)(?P<year>\d{4}|(?<=/)\d\d)",
        rf"{_MONTH},? {_YEAR}",
    )
]


def period(text: str, now: float) -> Period | None:
    """The month, day or minute that lower-case text names. None if it names none."""
    today = datetime.fromtimestamp(now, UTC).date()
    if text in _DAYS_AGO:
        start = _midnight(today - timedelta(_DAYS_AGO[text]))
        return Period(start, start + _DAY_SECONDS)
    found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    parts = found.groupdict() if found else {}
    days = _days(parts, today) if parts else []
    if not days:
        return None
    if len(days) > 1:
        one, other = (f"{each.day} {each:%B %Y}" for each in days)
        raise InvalidInput(
            f"{text} could be {one} or {other}. Type the one that you mean.", code="ambiguous_date"
        )
    start = _midnight(days[0])
    if "day" not in parts:
        return Period(start, _midnight((days[0] + timedelta(31)).replace(day=1)))
    if parts["hour"] is None:
        return Period(start, start + _DAY_SECONDS)
    hour = int(parts["hour"])
    hour = hour % 12 + 12 * (parts["half"] == "pm") if parts["half"] else hour
    start += 3_600 * hour + 60 * int(parts["minute"])
    return Period(start, start + 60)


def _days(parts: dict[str, str], today: date) -> list[date]:
    """Each day that it could be. Without a year it is the last such day, or this year's."""
    day, month = int(parts.get("day", 1)), _MONTHS.get(parts["month"]) or int(parts["month"])
    year = int(parts["year"] or today.year - ((month, day) > (today.month, today.day)))
    year += 2000 * (year < 100)
    found = []
    for order in [(month, day), (day, month)][: 2 if "either" in parts else 1]:
        with suppress(ValueError):
            found.append(date(year, *order))
    return list(dict.fromkeys(found)) if year in _YEARS else []


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
