import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from hushkube.api.values.cron import parse_schedule


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("@daily", "0 0 * * *"),
        ("*/20 1-3 ? JUL mon-wed", "0,20,40 1,2,3 * 7 1,2,3"),
        ("50/5 0 * * 1/2", "50,55 0 * * 1,3,5"),
        ("1,,2 0 */1 * 1", "1,2 0 * * 1"),
        ("0 0 5,* * 1", "0 0 * * 1"),
        ("0 0 */15 * 1", "0 0 1,16,31 * 1"),
    ],
)
def test_a_schedule_is_read(text, parsed):
    assert parse_schedule(text) == parse_schedule(parsed)


def test_a_period_is_read_in_whole_seconds():
    assert (parse_schedule("@every 1h30m"), parse_schedule("@every 500ms")) == (5400, 1)


@pytest.mark.parametrize(
    ("text", "zone", "times"),
    [
        ("0 0 */15 * 1", "UTC", ["03-01T00:00Z", "03-08T00:00Z", "03-15T00:00Z", "03-16T00:00Z"]),
        ("0 0 2 * */6", "UTC", ["03-02T00:00Z", "03-06T00:00Z", "03-07T00:00Z"]),
        ("0 0 * * 1", "UTC", ["03-01T00:00Z", "03-08T00:00Z"]),
        ("0 0 1-31 * 1", "UTC", ["03-01T00:00Z", "03-02T00:00Z"]),
        ("30 2 * * *", "Europe/Paris", ["03-27T02:30+01:00", "03-29T02:30+02:00"]),
        ("30 2 * * *", "Europe/Paris", ["10-31T02:30+02:00", "10-31T02:30+01:00", "11-01T02:30+01:00"]),
        ("0 * * * *", "Europe/Paris", ["10-31T02:00+02:00", "10-31T02:00+01:00", "10-31T03:00+01:00"]),
        ("0 0 * * 1", "Europe/Paris", ["03-22T00:00+01:00", "03-29T00:00+02:00"]),
        ("59 23 * * 6", "Europe/Paris", ["03-27T23:59+01:00", "04-03T23:59+02:00"]),
        ("45 1 * * *", "Australia/Lord_Howe", ["04-04T01:45+11:00", "04-04T01:45+10:30", "04-05T01:45+10:30"]),
    ],
)
def test_times_follow_one_another_as_in_robfig_cron(text, zone, times):
    schedule = parse_schedule(text)
    moments = [datetime.fromisoformat(f"2027-{time}").timestamp() for time in times]
    assert [schedule.next_after(moment, ZoneInfo(zone)) for moment in moments[:-1]] == moments[1:]
    assert [schedule.latest(0, moment - 1, ZoneInfo(zone)) for moment in moments[1:]] == moments[:-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("60 * * * *", "end of range (60) above maximum (59): 60"),
        ("* * 0 * *", "beginning of range (0) below minimum (1): 0"),
        ("* 5-1 * * *", "beginning of range (5) beyond end of range (1): 5-1"),
        ("1-2-3 * * * *", "too many hyphens: 1-2-3"),
        ("*/2/2 * * * *", "too many slashes: */2/2"),
        ("* * * *", "expected exactly 5 fields, found 4: [* * * *]"),
        ("@reboot", "unrecognized descriptor: @reboot"),
    ],
)
def test_a_refusal_has_upstreams_words(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse_schedule(text)


@pytest.mark.parametrize(
    "text", ["", "* * * *", "* * * * * *", "0 0 L * *", "0 0 * * 7", "TZ=UTC * * * * *", "@every", "*/0 * * * *"]
)
def test_a_schedule_that_upstream_refuses_is_refused(text):
    with pytest.raises(ValueError, match=r"\w+"):
        parse_schedule(text)


@pytest.mark.parametrize("period", ["", "5", "1d", "1h 30m", "\N{ARABIC-INDIC DIGIT FIVE}s"])
def test_a_period_needs_plain_digits_and_a_unit(period):
    with pytest.raises(ValueError, match="such as 1h30m"):
        parse_schedule(f"@every {period}")


@pytest.mark.parametrize(
    ("period", "seconds"),
    [(".5h", 1800), ("+1m", 60), ("2.s", 2), ("4.1m", 246), ("1m1500000us", 61), ("5ns", 1), ("0", 1), ("-1h", 1)],
)
def test_a_period_is_any_duration_that_go_reads(period, seconds):
    assert parse_schedule(f"@every {period}") == seconds
