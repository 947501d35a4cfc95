"""ValidatingAdmissionPolicies: the same refusals and warnings, word for word."""

import pytest

from hushkube.api import kinds as k
from hushkube.api.patches.merge import merge_patch
from tests.api.samples import sample
from tests.differential.pair import MERGE
from tests.rigs.policies import BINDINGS, POLICIES, binding, policy, rule
from tests.rigs.waiting import until

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}
ABSENT = "object.data.absent == 'a'"
HUNDRED = f"[{','.join('0' * 100)}]"
LONG = f"'{'a' * 3000}'"
COSTLY = f"{HUNDRED}.all(i, {LONG}.contains({LONG}) || true)"
NEARLY_TOO_COSTLY = f"[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(i, {LONG}.contains({LONG}))"
FAILING = {"name": "failing", "expression": ABSENT}


def case(*validations, bound=None, actions=(), **spec):
    return policy("", *validations, **spec), binding("", *actions, **(bound or {}))


def with_params(*validations, kind=CONFIG_MAP, missing="Deny", failurePolicy="Fail", actions=(), **reference):
    bound = {"paramRef": {"parameterNotFoundAction": missing, **reference}}
    return case(*validations, paramKind=kind, failurePolicy=failurePolicy, bound=bound, actions=actions)


def message(expression, **more):
    return {"expression": "false", "messageExpression": expression, **more}


def showing(expression, **spec):
    return case(message(expression), **spec)


CASES = {
    "plain": case("true", " object.data.size == 'small' ", "false"),
    "message": case({"expression": "false", "message": " no "}),
    "reason-forbidden": case({"expression": "false", "reason": "Forbidden"}),
    "reason-too-large": case({"expression": "false", "reason": "RequestEntityTooLarge"}),
    "computed-message": showing("' it is ' + object.data.size"),
    "failing-message": case(message("'a' + object.data.absent", message="instead")),
    "empty-message": showing("' '"),
    "two-line-message": showing("'a\\nb'"),
    "long-message": showing(f"{LONG} + {LONG}"),
    "error": case(ABSENT),
    "ignored-error": case(ABSENT, failurePolicy="Ignore"),
    "ignored-error-then-false": case(ABSENT, "false", failurePolicy="Ignore"),
    "warn": case("false", {"expression": "false", "message": 'a "b"'}, ABSENT, actions=["Warn", "Audit"]),
    "audit": case("false", actions=["Audit"]),
    "variables": showing(
        "variables.b",
        variables=[FAILING, {"name": "a", "expression": "'a'"}, {"name": "b", "expression": "variables.a + 'b'"}],
    ),
    "failing-variable": case("variables.failing", variables=[FAILING]),
    "false-condition": case("false", matchConditions=[FAILING, {"name": "no", "expression": "false"}]),
    "true-condition": case("false", matchConditions=[{"name": "yes", "expression": "namespaceObject == null"}]),
    "failing-condition": case("true", matchConditions=[FAILING]),
    "failing-conditions": case("true", matchConditions=[FAILING, {"name": "b", "expression": "object.b == 1"}]),
    "ignored-condition": case("false", matchConditions=[FAILING], failurePolicy="Ignore"),
    "failing-annotation": case(
        "true", auditAnnotations=[{"key": "a", "valueExpression": "string(object.absent)"}], actions=["Warn"]
    ),
    "annotation": case("true", auditAnnotations=[{"key": "a", "valueExpression": "null"}]),
    "one-costly-expression": case(COSTLY),
    "over-budget": case(*[NEARLY_TOO_COSTLY] * 12),
    "within-budget": case(*[NEARLY_TOO_COSTLY] * 11),
    "conditions-over-budget": case(
        "true", matchConditions=[{"name": name, "expression": NEARLY_TOO_COSTLY} for name in "abc"]
    ),
    "request": showing(
        "[request.operation, request.name, request.kind.kind, request.resource.resource, request.userInfo.username,"
        " string(request.dryRun), string(request.options.kind), string(has(request.subResource))].join(' ')"
    ),
    "namespace": showing("namespaceObject.metadata.name + namespaceObject.status.phase + string(oldObject == null)"),
    "authorizer": case("!authorizer.requestResource.check('delete').allowed()"),
    "other-user": case("authorizer.serviceAccount('default', 'a').group('').resource('pods').check('get').allowed()"),
    "named": case("false", on=rule(resourceNames=["a"])),
    "named-otherwise": case("false", on=rule(resourceNames=["b"])),
    "other-operation": case("false", on=rule("configmaps", "UPDATE")),
    "other-scope": case("false", on=rule(scope="Cluster")),
    "excluded": case("false", bound={"matchResources": {"excludeResourceRules": [rule(resourceNames=["a"])]}}),
    "bound-elsewhere": case("false", bound={"matchResources": {"resourceRules": [rule("secrets")]}}),
    "selected": case("false", bound={"matchResources": {"objectSelector": {"matchLabels": {"tier": "web"}}}}),
    "not-selected": case("false", bound={"matchResources": {"objectSelector": {"matchLabels": {"tier": "db"}}}}),
    "param": with_params(message("'' + params.kind + params.data.size"), name="small"),
    "params": with_params(
        message("'in ' + params.metadata.name"), selector={}, actions=["Warn"], namespace="policy-param"
    ),
    "selected-params": with_params(message("'in ' + params.metadata.name"), selector={"matchLabels": {"size": "tiny"}}),
    "absent-param": with_params("true", name="absent", actions=["Warn"]),
    "allowed-absent-param": with_params("false", name="absent", missing="Allow"),
    "ignored-absent-param": with_params("false", name="absent", failurePolicy="Ignore"),
    "no-param": case("params != null", paramKind=CONFIG_MAP),
    "unknown-param-kind": with_params("true", kind={"apiVersion": "absent.test/v1", "kind": "Limit"}, name="a"),
    "cluster-param": with_params(
        message("'' + params.kind"), kind={"apiVersion": "v1", "kind": "Namespace"}, name="default"
    ),
    "misplaced-param": with_params(
        "true", kind={"apiVersion": "v1", "kind": "Namespace"}, name="default", namespace="a"
    ),
    "update": showing("'' + oldObject.data.size + object.data.size", on=rule("configmaps", "UPDATE")),
    "delete": showing("string(object == null) + oldObject.metadata.name", on=rule("configmaps", "DELETE")),
    "scale": showing(
        "request.kind.kind + string(object.spec.replicas)", on=rule("deployments/scale", "UPDATE", group="apps")
    ),
    "equivalent": showing(
        "request.requestKind.version + object.apiVersion", on=rule("horizontalpodautoscalers", group="autoscaling")
    ),
    "last": case("false"),
}
CASES = {f"policy-{name}": bodies for name, bodies in CASES.items()}
"""Each is bound to a namespace of its name."""


@pytest.fixture(scope="module")
def bound(pair):
    """All policies at once, since upstream takes a second to notice any."""
    for name, (made, bond) in CASES.items():
        pair.namespace(name)
        for size in ("small", "tiny") if "param" in name or name in ("policy-update", "policy-delete") else ():
            pair.differences("POST", k.CONFIG_MAPS.path(name), config_map(size, size))
        own = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}
        made = merge_patch(made, {"metadata": {"name": name}, "spec": {"matchConstraints": own}})
        bond = merge_patch(bond, {"metadata": {"name": name}, "spec": {"policyName": name}})
        for kind, body in ((POLICIES, made), (BINDINGS, bond)):
            assert not pair.differences("POST", kind.path(), body), name
            assert pair.code == 201, pair.answers
    until(lambda: create(pair, "policy-last")[0]["code"] == 422, 60, 0.05)
    yield pair
    for name in CASES:
        for kind in (BINDINGS, POLICIES):
            pair.differences("DELETE", kind.path("", name))


def config_map(name, size):
    return {"metadata": {"name": name, "labels": {"tier": "web", "size": size}}, "data": {"size": size}}


def create(pair, namespace):
    return pair.verdicts("POST", k.CONFIG_MAPS.path(namespace), config_map("a", "large"), dryRun="All")


def about_policies(verdict):
    """Upstream goes through parameters in any order."""
    return {**verdict, "warnings": sorted(warning for warning in verdict["warnings"] if "AdmissionPolicy" in warning)}


def agrees(ask):
    """Upstream fills its caches of parameters in its own time."""

    def same():
        theirs, ours = map(about_policies, ask())
        assert ours == theirs
        return ours

    return until(same, 30, 0.05)


@pytest.mark.parametrize("name", CASES)
def test_a_create(bound, name):
    agrees(lambda: create(bound, name))


def test_other_requests(bound):
    def refused(*request):
        assert agrees(lambda: bound.verdicts(*request, dryRun="All"))["code"] == 422

    def moved(name, namespace):
        return merge_patch(sample(name), {"metadata": {"namespace": namespace, "name": "a"}})

    refused("PATCH", k.CONFIG_MAPS.path("policy-update", "small"), {"data": {"size": "huge"}}, MERGE)
    refused("DELETE", k.CONFIG_MAPS.path("policy-delete", "small"))
    bound.differences("POST", k.DEPLOYMENTS.path("policy-scale"), moved("Deployment", "policy-scale"))
    refused("PATCH", k.DEPLOYMENTS.path("policy-scale", "a", "scale"), {"spec": {"replicas": 7}}, MERGE)
    autoscaler = moved("HorizontalPodAutoscaler", "policy-equivalent")
    refused("POST", k.HORIZONTAL_POD_AUTOSCALERS.path("policy-equivalent"), autoscaler)


def annotation(key="a", expression="'a'"):
    return {"key": key, "valueExpression": expression}


POLICY_SPECS = [
    *(
        {"paramKind": {"apiVersion": version, "kind": "A"}}
        for version in ("", "a/b/c", "A_/v1", "a/", "1", "a.test/v1")
    ),
    *({"paramKind": {"apiVersion": "v1", "kind": name}} for name in ("", "A b")),
    *({"variables": [{"name": name, "expression": "1"}]} for name in ("", " ", "a-b", "in", "_a")),
    *({"variables": [{"name": "a", "expression": source}]} for source in ("", " ", "variables.a")),
    *({"validations": [{"expression": source}]} for source in ("", " ", "1", "params.a")),
    *({"validations": [{"expression": "true", "message": text}]} for text in (" ", "a\nb", "a\n")),
    *({"validations": [message(source)]} for source in (" ", "1", "authorizer.path('/').check('get').reason()")),
    *({"validations": [{"expression": "true", "reason": reason}]} for reason in ("", "Unauthorized", "Forbidden")),
    *({"auditAnnotations": [annotation(key)]} for key in ("", "a/b", "a b")),
    *({"auditAnnotations": [annotation("a", source)]} for source in ("", " ", "1", f"{LONG} + {LONG}")),
    {"auditAnnotations": [annotation(), annotation()]},
    {"auditAnnotations": [annotation(f"a{number}") for number in range(21)]},
    *({"matchConditions": [{"name": name, "expression": "true"}]} for name in ("", "a b")),
    *({"matchConditions": [{"name": "a", "expression": source}]} for source in ("", " ", "1", "params.a == 1")),
    {"matchConditions": [FAILING, FAILING]},
    {"matchConditions": [{**FAILING, "name": f"a{number}"} for number in range(65)]},
    {"variables": [FAILING], "matchConditions": [{"name": "a", "expression": "variables.failing"}]},
    {"paramKind": CONFIG_MAP, "matchConditions": [{"name": "a", "expression": "params.a == 1"}]},
    *({"matchConstraints": {"resourceRules": [rule(resourceNames=names)]}} for names in (["a", "a"], ["a/b"], [".."])),
    *(
        {"matchConstraints": {"resourceRules": [rule(resources=names.split())]}}
        for names in ("*/* a", "* a", "a *", "* a/b", "a/* a/b", "a/b a/*", "*/b a/b")
    ),
    {"matchConstraints": {"objectSelector": {"matchLabels": {"a b": "c"}}}},
    {"matchConstraints": {"excludeResourceRules": [{}]}},
]
PARAM_REFS = [
    {},
    {"name": "a"},
    {"name": "a/b", "parameterNotFoundAction": "Skip"},
    {"name": "a", "selector": {}, "parameterNotFoundAction": "Deny"},
    {"selector": {"matchLabels": {"a b": "c"}}, "parameterNotFoundAction": "Allow", "namespace": "Not valid"},
]
WARNING = {"fieldRef": "spec.validations[0].expression", "warning": "a"}


def test_the_two_kinds_are_validated_alike(pair):
    bodies = [(POLICIES, merge_patch(policy("checked", "true"), {"spec": spec})) for spec in POLICY_SPECS]
    bodies += [(BINDINGS, binding("checked", paramRef=reference)) for reference in PARAM_REFS]
    found = [(body["spec"], pair.differences("POST", kind.path(), body, dryRun="All")) for kind, body in bodies]
    assert [each for each in found if each[1]] == []


def test_a_policys_status_is_validated_alike(pair):
    pair.differences("POST", POLICIES.path(), policy("with-status", "true"))
    warnings = [WARNING, {**WARNING, "warning": ""}, {**WARNING, "fieldRef": ""}]
    statuses = [{"typeChecking": {"expressionWarnings": [warning]}} for warning in warnings]
    for status in (*statuses, {"conditions": [{"type": "A", "status": "Maybe"}]}):
        path = POLICIES.path("", "with-status", "status")
        assert not pair.differences("PATCH", path, {"status": status}, MERGE, dryRun="All"), status
    pair.differences("DELETE", POLICIES.path("", "with-status"))


def test_whoever_chooses_parameters_must_be_allowed_to_read_them(pair):
    rbac = {"apiGroup": k.ROLES.group}
    rules = [
        {"apiGroups": [POLICIES.group], "resources": ["*"], "verbs": ["create"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
    ]
    named = {"metadata": {"name": "policy-writer"}}
    role = {**rbac, "kind": "ClusterRole", "name": "policy-writer"}
    pair.differences("POST", k.CLUSTER_ROLES.path(), {**named, "rules": rules})
    subjects = [{**rbac, "kind": "User", "name": "writer"}]
    pair.differences("POST", k.CLUSTER_ROLE_BINDINGS.path(), {**named, "roleRef": role, "subjects": subjects})
    pair.differences("POST", POLICIES.path(), policy("readable", "true", paramKind=CONFIG_MAP))

    def code(kind, body):
        assert not pair.differences("POST", kind.path(), body, {"Impersonate-User": "writer"}, dryRun="All")
        return pair.code

    def referring(name, /, **reference):
        return binding(name, paramRef={"parameterNotFoundAction": "Deny", **reference})

    assert until(lambda: code(BINDINGS, referring("readable", name="a")) == 201, 60, 0.05)
    assert code(POLICIES, policy("a", "true", paramKind=CONFIG_MAP)) == 201
    assert code(POLICIES, policy("a", "true", paramKind={"apiVersion": "v1", "kind": "Secret"})) == 422
    assert code(BINDINGS, referring("readable", selector={})) == 422
    assert code(BINDINGS, referring("absent", name="a")) == 422
    for kind, name in (
        (POLICIES, "readable"),
        (k.CLUSTER_ROLES, "policy-writer"),
        (k.CLUSTER_ROLE_BINDINGS, "policy-writer"),
    ):
        pair.differences("DELETE", kind.path("", name))
