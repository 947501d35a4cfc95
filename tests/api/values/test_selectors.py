from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushkube.api.status import BadRequest
from hushkube.api.values.selectors import FieldTerm, from_label_selector, from_labels, parse_fields, parse_labels

OBJECTS = {"a": {"tier": "web", "n": "3"}, "b": {"tier": "db", "n": "x"}, "c": {}, "d": {"tier": ""}}


@pytest.mark.parametrize(
    ("text", "matching", "printed"),
    [
        ("", "abcd", ""),
        ("tier=web", "a", "tier=web"),
        (" tier == db ", "b", "tier==db"),
        ("tier!=web", "bcd", "tier!=web"),
        ("tier=", "d", "tier="),
        ("tier", "abd", "tier"),
        ("! tier", "c", "!tier"),
        ("tier in (web, db)", "ab", "tier in (db,web)"),
        ("tier notin(db)", "acd", "tier notin (db)"),
        ("tier,n>2", "a", "n>2,tier"),
        ("n<3", "", "n<3"),
    ],
)
def test_a_label_selector_matches_and_prints(text, matching, printed):
    selector = parse_labels(text)
    assert "".join(name for name, labels in OBJECTS.items() if selector.matches(labels)) == matching
    assert str(selector) == printed


@pytest.mark.parametrize("text", ["tier in web", "a,", ",", "=b", "a=b=c", "a b", "a>x", "-a", "a=b c", "a in (b c)"])
def test_a_broken_label_selector_is_refused(text):
    with pytest.raises(BadRequest):
        parse_labels(text)


def test_no_selector_matches_nothing_and_an_empty_one_everything():
    assert not from_label_selector(None).matches({}) and not from_label_selector(None).empty
    assert from_label_selector({}).matches({"a": "b"}) and from_label_selector({}).empty


def test_equal_selectors_hash_alike():
    assert len({from_labels({"a": "1", "b": "2"}), from_label_selector({"matchLabels": {"b": "2", "a": "1"}})}) == 1


def test_field_terms_are_unescaped_and_listed_once():
    terms = parse_fields(r"a=1,a==1,b!=x\,y,c=,")
    assert terms == (FieldTerm("a", "1", True), FieldTerm("b", "x,y", False), FieldTerm("c", "", True))
    with pytest.raises(BadRequest):
        parse_fields("name")


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"ab1=!,()<>\\/ -é\n", " in ", " notin "])).map("".join))
def test_any_text_is_refused_or_survives_printing(text):
    with suppress(BadRequest):
        parse_fields(text)
    try:
        selector = parse_labels(text)
    except BadRequest:
        return
    assert parse_labels(str(selector)) == selector
