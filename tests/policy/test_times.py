"""Zones, windows and rules about time, as they are loaded."""

import re
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.kernel.checks.windows import Window
from sayso.policy import clock
from sayso.project import loading
from sayso.values.errors import ConfigError
from tests.support.bank import Bank
from tests.support.checks import findings, rule


def window(*hours, zone="Europe/Berlin", closed=()):
    minutes = frozenset().union(*map(clock.minutes_of, hours))
    return Window("it", clock.zone(zone), minutes, frozenset(map(date.fromisoformat, closed)))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("it", "now", "opens"),
    [
        (window("Mon-Fri 08:00-17:00"), "2026-03-27 16:00", "2026-03-30 06:00"),  # summer time
        (window("Mon-Fri 08:00-17:00"), "2026-10-23 15:00", "2026-10-26 07:00"),
        (window("Sun 02:30-04:00"), "2026-03-28 12:00", "2026-03-29 01:00"),  # 02:30 is skipped
        (window("Sun 02:00-02:30"), "2026-03-28 12:00", "2026-04-05 00:00"),
        (window("Sun 02:00-02:30"), "2026-10-25 00:40", "2026-10-25 01:00"),  # it comes twice
        (window("Sun 22:00-06:00"), "2026-01-05 04:59", "2026-01-05 04:59"),
        (window("Mon-Fri", closed=["2026-12-25"]), "2026-12-24 23:00", "2026-12-27 23:00"),
        (window("Sat-Mon", zone="Asia/Kolkata"), "2026-01-06 00:00", "2026-01-09 18:30"),
    ],
)
def test_a_window_goes_by_the_clock_on_the_wall(it, now, opens):
    assert it.opens_at(utc(now)) == utc(opens)


@given(
    st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
    st.sampled_from(["2026-03-28", "2026-10-24", "2026-04-04", "2026-09-05", "2026-10-03"]),
    st.integers(0, 2_000),
    st.integers(0, 22),
)
def test_no_open_minute_comes_before_the_opening(zone, day, minute, hour):
    it, now = window(f"{hour}:15-{hour:02}:45", zone=zone), int(utc(day)) + minute * 60
    assert it.opens_at(now) == next(filter(it.is_open, range(now, now + 9**6, 60)))


@pytest.mark.parametrize(
    "text",
    [
        "monday - FRIDAY 8:00 - 17:00",
        " Mon\u2013Fri\u00a008:00\u201317:00",
        "Mon,Tues-Fri 08:00-17:00",
    ],
)
def test_hours_are_read_as_people_type_them(text):
    assert clock.minutes_of(text) == clock.minutes_of("Mon-Fri 08:00-17:00")


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"open": ["Mon-Fry"]}, "'Fry', which is no day"),
        ({"open": ["08:00-25:00"]}, "an hour that no day has"),
        ({"open": ["9:00-5:00"]}, "Use the 24-hour clock"),
        ({"open": ["9am-5pm"]}, 'such as "Mon-Fri 08:00-17:00"'),
        ({"closed": ["25.12.2026"]}, "must be a date"),
        ({"timezone": "Berlin"}, "Did you mean 'Europe/Berlin'?"),
        ({"timezone": "localtime"}, "must name a time zone"),
        ({"timezone": None}, "a window needs a time zone"),
        ({"tools": ["holder"]}, "holder is a read"),
    ],
)
def test_a_wrong_window_does_not_load(changes, problem, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    given = {"name": "it", "tools": ["pay"], "timezone": "UTC", **changes}
    with pytest.raises(ConfigError, match=re.escape(problem)):
        loading.load({"windows": [given]}, [Bank().toolset()])


@pytest.mark.parametrize(
    ("condition", "problem"),
    [
        ('T.weekday == "Sat"', "Did you mean 'Saturday'?"),
        ('["Saturday", "sunday"].contains(T.weekday)', "Did you mean 'Sunday'?"),
        ('T.weekday != "Tusday"', "Did you mean 'Tuesday'?"),
        ("T.hour == 24", "from 0 to 23"),
        ("T.hour < 1700", "from 0 to 23"),
        ("T.hour > 23", "no hour meets"),
        ("if T.hour < 6 then false else T.hour < 3", "no hour meets"),
        ("T.day == 1 || (T.hour >= 22 && T.hour < 6)", "use ||"),
        ("unless { T.hour >= 8 || T.hour < 17 }", "no hour meets"),
        ('T.date == "2026-02-30"', "It is a date"),
        ("T.hours == 3", "hours"),
        ("context.time has year && T.year == 2026", "context.time never has 'year'"),
    ],
)
def test_a_rule_about_a_time_that_never_comes_does_not_load(condition, problem):
    with pytest.raises(ConfigError, match=re.escape(problem)):
        findings(rule(condition.replace("T.", "context.time."), "forbid"), timezone="UTC")


def test_a_rule_about_the_time_needs_a_zone_and_is_then_sound():
    office_hours = rule("context.time.hour >= 8 && context.time.hour < 24")
    with pytest.raises(ConfigError, match="needs a time zone"):
        findings(office_hours)
    assert findings(office_hours, timezone="UTC") == findings()
