import json
import sys

from hushkube.base import dicts
from hushkube.base.dicts import tight, tight_where_unlike


def test_a_tight_copy_is_a_smaller_plain_dict_that_changes_no_other():
    value = {name: number for number, name in enumerate(["z", "__class__", "a b", *"abcdefghijk"])}
    first, second = tight(value), tight(value)
    assert type(first) is dict and sys.getsizeof(first) < 0.6 * sys.getsizeof(value)
    first |= {"z": "other", "more": 1, "yet more": 2}
    del first["a"]
    assert json.dumps(second) == json.dumps(tight(value)) == json.dumps(value)


def test_layouts_are_bounded_in_number_and_in_size(monkeypatch):
    monkeypatch.setattr(dicts, "_blanks", {})
    monkeypatch.setattr(dicts, "MAX_LAYOUTS", 2)
    values = [{}, {"x" * 1000: 1}, {"a": 1}, {"b": 1}, {"c": 1}]
    assert list(map(tight, values)) == values and list(dicts._blanks) == [("a",), ("b",)]


def test_only_what_is_not_shared_is_copied():
    shared = {"a": 1}
    value = {"same": shared, "list": [{"y": 1, "x": shared}], "other": {"new": 1}}
    made = tight_where_unlike(value, {"same": shared, "list": [{"x": shared, "y": 2}], "other": {}})
    assert json.dumps(made) == json.dumps(value)
    assert made["same"] is made["list"][0]["x"] is shared and made["list"][0] is not value["list"][0]
