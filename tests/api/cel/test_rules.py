import pytest

from hushkube.api.cel import budget
from hushkube.api.crd import validation
from hushkube.api.crd.structure import schema_faults
from hushkube.api.crd.validation import Validator
from tests.api.cel.cases import FAILING, HOLDING, REFUSED, SCHEMA, VALUE, ruled
from tests.rigs.limits import lowered, stated

RELEASED = [
    "self.words.sort() == ['a', 'b'] && self.text.reverse().startsWith('d') && quantity('1').sign() == 1",
    "self.ports.all(port, port.wait != '') && self.at > timestamp('2025-01-01T00:00:00Z')",
    "self.nothing == null && self.free.a == 1 && self.data == 'AAE=' && [1, 'a'].size() == 2",
    "'%f'.format([self.count]) == '7.000000' && self.labels.`k` == 'v' && self.count == 7.0",
    "google.protobuf.Int64Value{value: self.count} == 7 && google.protobuf.StringValue{?value: self.?absent} == ''",
    "google.protobuf.Duration{seconds: 5, nanos: 1} == duration('5s1ns') && google.protobuf.Value{} == null",
    "google.protobuf.Struct{fields: {'a': [1]}}.a[0] / 2.0 == 0.5 && google.protobuf.FloatValue{value: 0.1} > 0.1",
    "format.dns1123Label().validate('a') == [] && format.dns1123Label().validate('A').all(why, why.size() > 0)",
    "format.IPv4().validate('a').hasValue() && format.labelValuePrefix().validate('a-').value().size() == 0",
    "lists.range(5000).distinct().sort().sortBy(n, -n).slice(0, 1) == [4999] && [1, [2]].flatten() == [1, 2]",
    "0X10 == 16 && rb'a' == b'a' && google.protobuf.NullValue.NULL_VALUE == 0 && [1, 2.5].sum() == 3.5",
]
"""Rules that the release d83647e accepted, and that a new definition may not have."""


def messages(schema, value):
    return [fault.message for fault in Validator(schema, is_resource=False).faults(value)]


def holding(inner, count):
    return {"type": "object", "properties": {"items": {"type": "array", "maxItems": count, "items": inner}}}


@pytest.mark.parametrize("rule", HOLDING)
def test_a_rule_that_holds(rule):
    assert schema_faults(ruled([rule])) == []
    assert messages(ruled([rule]), VALUE) == []


@pytest.mark.parametrize("rule", FAILING)
def test_a_rule_that_fails(rule):
    (message,) = messages(ruled([rule]), VALUE)
    assert FAILING[rule] in message


@pytest.mark.parametrize("rule", REFUSED)
def test_a_rule_that_is_refused(rule):
    (fault,) = schema_faults(ruled([rule]))
    assert REFUSED[rule] in fault.message


@pytest.mark.parametrize("rule", RELEASED)
def test_a_rule_of_an_earlier_release_still_runs_and_may_be_kept(rule):
    stored = ruled([rule])
    assert schema_faults(stored)
    assert messages(stored, VALUE) == []
    assert "failed rule" in messages(ruled([f"!({rule})"]), VALUE)[0]
    assert schema_faults(ruled(["true", rule], SCHEMA | {"description": "new"}), [stored]) == []
    assert len(schema_faults(ruled(["self.typo", rule]), [stored])) == 1


def test_a_stored_rule_that_cannot_be_parsed_is_not_passed_over():
    assert "Syntax error" in messages(ruled(["self.count =="]), VALUE)[0]


def test_the_estimated_costs_at_their_limits():
    most = stated("The estimated cost of a rule")
    rules = stated("The estimated cost of all rules in a schema") // most
    flag = {"type": "boolean"}
    assert schema_faults(holding(ruled(["self"] * rules, flag), most)) == []
    assert "estimated rule cost exceeds" in schema_faults(holding(ruled(["self"], flag), most + 1))[0].message
    assert "cost total" in schema_faults(holding(ruled(["self"] * (rules + 1), flag), most))[-1].message


def test_the_running_costs_at_their_limits():
    most = stated("The cost of one run of a CEL expression")
    runs = stated("The cost of all its rules") // most
    assert runs * most == validation.MAX_COST
    schema = holding(ruled(["self.startsWith('a')"], {"type": "string"}), 20)
    text = "a" * 10 * (most - 1)
    assert messages(schema, {"items": [text] * runs}) == []
    assert "call cost exceeds limit" in messages(schema, {"items": [text + "a"]})[0]
    assert "running out of cost budget" in messages(schema, {"items": [text] * runs + ["a"]})[0]


def test_what_a_run_may_build(monkeypatch):
    what = "Characters and items that one run of a CEL expression joins together"
    most = lowered(monkeypatch, budget, "MAX_BUILT", what, 10)
    schema = ruled(["size(self + [0]) > 0"], {"type": "array", "items": {"type": "integer"}})
    assert messages(schema, [0] * (most - 1)) == []
    assert "too large" in messages(schema, [0] * most)[0]
