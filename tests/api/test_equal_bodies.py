"""Work that is remembered for equal values must not let a different one through."""

import copy

import pytest

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import PODS
from hushkube.api.objects import share
from hushkube.api.status import BadRequest
from hushkube.api.strategy import PatchType
from hushkube.store.log import encode_value
from tests.rigs.workloads import pod


def conformed(body):
    return strategy_for(PODS).conform(copy.deepcopy(body), None)


def test_equal_specs_become_one_object_and_each_body_is_told_of_its_unknown_fields():
    first, second = (conformed(pod(name, container={"colour": "red"})) for name in "ab")
    assert first.obj["spec"] is second.obj["spec"]
    assert first.unknown == second.unknown == ["spec.containers[0].colour"]


@pytest.mark.parametrize(
    ("field", "right", "wrong"), [("hostPID", True, 1), ("priority", 1, True), ("priority", 1, 1.0)]
)
def test_a_value_that_only_python_holds_equal_is_still_refused(field, right, wrong):
    assert conformed(pod("a", **{field: right})).obj["spec"][field] is right
    with pytest.raises(BadRequest, match=f"spec.{field}"):
        conformed(pod("a", **{field: wrong}))


def test_text_that_json_cannot_hold_is_a_bad_request():
    with pytest.raises(BadRequest, match="cannot be written as JSON"):
        encode_value(conformed(pod("a", hostname="\udc80")).obj)
    with pytest.raises(BadRequest, match="cannot be written as JSON"):
        strategy_for(PODS).patch(pod("a"), {"spec": {"hostname": "\udc80"}}, PatchType.STRATEGIC)


@pytest.mark.parametrize("other", [True, 1.0])
def test_such_values_are_not_shared(other):
    assert type(share({"a": [{"b": 1}]}, {"a": [{"b": other}]})["a"][0]["b"]) is int
