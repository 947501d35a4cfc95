import pytest

from hushkube.api.cron import parse_schedule


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("@daily", "0 0 * * *"),
        ("*/5 1-3 ? jul mon-fri", "*/5 1-3 * jul mon-fri"),
        ("@every 1h30m", 5400),
        ("@every 500ms", 1),
        ("0 0 31 2 *", None),
        ("0 0 31 2 1", "0 0 31 2 1"),
    ],
)
def test_a_schedule_is_read(text, parsed):
    assert parse_schedule(text) == parsed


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
