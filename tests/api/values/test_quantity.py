import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushkube.api.values.quantity import canonical, milli, parse_quantity, whole


@pytest.mark.parametrize(
    ("given_", "stored"),
    [
        (0.5, "500m"),
        (2, "2"),
        ("1000", "1k"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("0.5Ki", "512"),
        ("1.1Ki", "1126400m"),
        ("1000m", "1"),
        ("12e6", "12e6"),
        ("1E", "1E"),
        ("0Gi", "0"),
        ("-1.5", "-1500m"),
        ("0.1n", "1n"),
    ],
)
def test_canonical_spelling(given_, stored):
    assert canonical(given_) == stored


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "1e", "1.2.3", "1e999999999", "9" * 5000, "٣"])
def test_a_broken_quantity_is_refused(text):
    with pytest.raises(ValueError, match="quantit"):
        parse_quantity(text)


def test_rounding_is_upward():
    assert (milli("1500u"), whole("1500m"), whole("1Ki")) == (2, 2, 1024)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0159.-+eEimkG", "Ki", "000"]), max_size=8).map("".join))
def test_the_canonical_spelling_keeps_the_value(text):
    try:
        value = parse_quantity(text)
    except ValueError:
        return
    assert parse_quantity(canonical(text)) == value
