"""CEL rules on both servers: what compiles, what it evaluates to, and what it is estimated to cost and does cost."""

import re

import pytest

from hushkube.api.cel.budget import MAX_CALL_COST, Budget
from hushkube.api.crd.declarations import Declarations
from hushkube.api.crd.rule_checks import MAX_RULE_COST
from hushkube.api.crd.rules import compile_field
from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, VALIDATING_WEBHOOK_CONFIGURATIONS, Kind
from tests.api.cel.cases import FAILING, HOLDING, REFUSED, SCHEMA, VALUE, ruled
from tests.api.samples import NAMESPACE, sample
from tests.rigs.bodies import definition

DEFINITIONS = CUSTOM_RESOURCE_DEFINITIONS.path()
PADDING = {"index": {"type": "integer"}, "most": {"type": "string", "maxLength": 99_000}, "rest": {"type": "string"}}
DECLARATION = Declarations(None).of(SCHEMA)


def defining(group, properties):
    body = definition()
    version = body["spec"]["versions"][0] | {
        "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}}
    }
    return body | {
        "metadata": {"name": f"widgets.{group}"},
        "spec": body["spec"] | {"group": group, "versions": [version]},
    }


def served(pair, group, properties):
    """A function that tries an object on both sides, and gives the differences."""
    kind = Kind(group, "v1", "widgets", "Widget")
    body = defining(group, properties)
    assert not pair.differences("POST", DEFINITIONS, body, dryRun="All")
    assert pair.code == 201, pair.answers[0]["message"]
    pair.define(body, kind.path(NAMESPACE))
    empty = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "a"}}
    return lambda fields: pair.differences("POST", kind.path(NAMESPACE), empty | fields, texts=True, dryRun="All")


def messages(answer):
    return {cause["field"]: cause["message"] for cause in answer.get("details", {}).get("causes", ())}


def test_what_rules_evaluate_to(pair):
    attempt = served(pair, "values.cel.test", {"good": ruled(HOLDING), "bad": ruled(FAILING)})
    assert (attempt({"good": VALUE}), pair.code) == ([], 201)
    assert (attempt({"bad": VALUE}), pair.code) == ([], 422)


def test_what_does_not_compile(pair):
    body = defining("refused.cel.test", {"spec": ruled(REFUSED)})
    assert not pair.differences("POST", DEFINITIONS, body, dryRun="All")
    assert len(messages(pair.answers[0])) == len(REFUSED)


def test_estimated_costs(pair):
    """Each rule is in a list so long that it is just over the budget. Then upstream tells its cost to six digits."""
    different = []
    for rule in HOLDING:
        cost = compile_field({"rule": rule}, "rule", DECLARATION).max_cost(DECLARATION)
        items = {"type": "array", "maxItems": MAX_RULE_COST // max(cost, 1) + 1, "items": ruled([rule])}
        body = defining("costs.cel.test", {"spec": items})
        different += [(rule, line) for line in pair.differences("POST", DEFINITIONS, body, texts=True, dryRun="All")]
    assert [(rule, re.sub(r"cause .*factor of|\(try.*\)", "", line)) for rule, line in different] == []


def test_running_costs(pair):
    """A padding brings each rule to the limit of a call, and then one past it."""
    schema = {**SCHEMA, "properties": SCHEMA["properties"] | PADDING}
    declaration = Declarations(None).of(schema)
    choice = " || ".join(f"self.index == {index} && ({rule})" for index, rule in enumerate(HOLDING))
    padded = f"({choice}) && self.most.contains('{'a' * 1000}') && self.rest.startsWith('')"
    attempt = served(pair, "runs.cel.test", {"spec": ruled([padded], schema)})
    program = compile_field({"rule": padded}, "rule", declaration)
    different = []
    for index, rule in enumerate(HOLDING):
        value = VALUE | {"index": index, "most": "a" * 99_000, "rest": ""}
        budget = Budget(MAX_CALL_COST, 60)
        program.run({"self": declaration.value(value)}, budget)
        for over, code in ((0, 201), (1, 422)):
            if attempt({"spec": value | {"rest": "a" * 10 * (budget.left + over)}}) or pair.code != code:
                different.append((rule, over))
    assert different == []


@pytest.mark.parametrize(
    "expression",
    [
        "authorizer.group('').resource('pods').namespace('a').fieldSelector('a=b').check('list').allowed()",
        "authorizer.requestResource.check('get').reason() == '' && namespaceObject == null",
        "request.userInfo.groups.exists(group, group == 'a') && request.namespace == 'a'",
        "request.uid == ''",
        "object.spec.enabled",
        "params.a == 1",
        "variables.a == 1",
        "authorizer.path('/a').resource('b') == null",
    ],
)
def test_the_variables_of_webhooks_and_policies(pair, expression):
    hooks = sample("ValidatingWebhookConfiguration")
    hook = sample("MutatingWebhookConfiguration")["webhooks"][0] | {
        "matchConditions": [{"name": "a", "expression": expression}]
    }
    hook.pop("reinvocationPolicy", None)
    assert not pair.differences(
        "POST", VALIDATING_WEBHOOK_CONFIGURATIONS.path(), hooks | {"webhooks": [hook]}, dryRun="All"
    )
    policy = sample("ValidatingAdmissionPolicy")
    spec = {"variables": [{"name": "a", "expression": "1 + 1"}], "validations": [{"expression": expression}]}
    path = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
    assert not pair.differences("POST", path, policy | {"spec": policy["spec"] | spec}, dryRun="All")
