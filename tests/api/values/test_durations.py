import pytest

from hushkube.api.values.durations import parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("1.5", 1.5), ("500ms", 0.5), ("1h5m2.5s", 3902.5)])
def test_a_duration_is_read_in_seconds(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "s", "-1s", "1d", "1m30", "1.2.3", "1 s", "9" * 400])
def test_anything_else_is_no_duration(text):
    assert parse_duration(text) is None
