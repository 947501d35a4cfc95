import pytest

from hushkube.api.patches import json_patch, merge_patch, strategic_patch
from hushkube.api.schema.shapes import named
from hushkube.api.status import BadRequest, Invalid, TooLarge

DOCUMENT = {"a": {"b/c": 1}, "list": [1, 2], "other": {}}


@pytest.mark.parametrize(
    ("operation", "change"),
    [
        ({"op": "add", "path": "/list/-", "value": 3}, {"list": [1, 2, 3]}),
        ({"op": "add", "path": "/list/0", "value": 3}, {"list": [3, 1, 2]}),
        ({"op": "remove", "path": "/list/-1"}, {"list": [1]}),
        ({"op": "replace", "path": "/a/b~1c", "value": None}, {"a": {"b/c": None}}),
        ({"op": "move", "from": "/list/0", "path": "/a/d"}, {"a": {"b/c": 1, "d": 1}, "list": [2]}),
        ({"op": "copy", "from": "/list", "path": "/a"}, {"a": [1, 2]}),
        ({"op": "test", "path": "/missing", "value": None}, {}),
    ],
)
def test_a_json_patch_changes_a_copy_and_shares_the_rest(operation, change):
    result = json_patch(DOCUMENT, [operation])
    assert result == DOCUMENT | change and result["other"] is DOCUMENT["other"]
    assert DOCUMENT["list"] == [1, 2] and DOCUMENT["a"] == {"b/c": 1}


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "test", "path": "/list/0", "value": True},
        {"op": "remove", "path": "/missing"},
        {"op": "add", "path": "/missing/a", "value": 1},
        {"op": "replace", "path": "/list/2", "value": 1},
        {"op": "move", "from": "/a", "path": "/a/inside"},
        {"op": "add", "path": "a"},
    ],
)
def test_an_operation_that_cannot_apply_is_refused(operation):
    with pytest.raises(Invalid, match="operation 0"):
        json_patch(DOCUMENT, [operation])


def test_a_json_patch_is_bounded():
    with pytest.raises(TooLarge):
        json_patch({}, [{"op": "test", "path": ""}] * 10_001)
    with pytest.raises(Invalid, match="may copy at most"):
        json_patch({"a": ["x" * 100]}, [{"op": "copy", "from": "/a", "path": "/a/-"}] * 60)
    wrap = [
        {"op": "add", "path": "/b", "value": {}},
        {"op": "move", "from": "/a", "path": "/b/a"},
        {"op": "move", "from": "/b", "path": "/a"},
    ]
    with pytest.raises(BadRequest, match="nested"):
        json_patch({"a": 1}, wrap * 3000)


def test_a_merge_patch_removes_nulls_and_replaces_lists():
    assert merge_patch(DOCUMENT, {"a": None, "list": [3], "new": {"x": None}}) == {"list": [3], "other": {}, "new": {}}


def items(names):
    return [{"name": name} for name in names]


@pytest.mark.parametrize(
    ("patch", "names"),
    [
        ({"containers": items("d")}, "dabc"),
        ({"containers": items("cb")}, "acb"),
        ({"containers": [{"name": "b", "$patch": "delete"}]}, "ac"),
        ({"containers": [{"$patch": "replace"}, *items("d")]}, "d"),
        ({"$setElementOrder/containers": items("cba")}, "cba"),
        ({"$setElementOrder/containers": items("acd"), "containers": items("d")}, "abcd"),
    ],
)
def test_a_strategic_patch_merges_a_list_by_its_key(patch, names):
    assert strategic_patch({"containers": items("abc")}, patch, named("core.v1.PodSpec")) == {
        "containers": items(names)
    }


@pytest.mark.parametrize(
    ("patch", "result"),
    [
        ({"finalizers": ["c", "a"]}, {"finalizers": ["c", "a", "b"], "labels": {"a": "1"}}),
        ({"$deleteFromPrimitiveList/finalizers": ["a"]}, {"finalizers": ["b"], "labels": {"a": "1"}}),
        ({"$retainKeys": ["labels"], "labels": {"b": "2"}}, {"labels": {"a": "1", "b": "2"}}),
        ({"finalizers": None, "labels": {"$patch": "replace", "b": "2"}}, {"labels": {"b": "2"}}),
    ],
)
def test_strategic_directives(patch, result):
    metadata = {"finalizers": ["a", "b"], "labels": {"a": "1"}}
    assert strategic_patch(metadata, patch, named("meta.v1.ObjectMeta")) == result


def test_an_item_without_its_merge_key_is_refused():
    with pytest.raises(BadRequest, match="merge key, name"):
        strategic_patch({"containers": items("a")}, {"containers": [{"image": "b"}]}, named("core.v1.PodSpec"))


def test_a_strategic_patch_may_not_repeat_one_key_without_end():
    with pytest.raises(BadRequest, match="same name"):
        strategic_patch({"containers": items("a")}, {"containers": items("a" * 9)}, named("core.v1.PodSpec"))
