"""RBAC: what rules allow, and who may grant them."""

from itertools import product

import pytest

from hushkube.api import kinds as k
from tests.differential.known import expect
from tests.rigs.waiting import until

RULES = {
    "named": {
        "apiGroups": [""],
        "resources": ["configmaps"],
        "resourceNames": ["a"],
        "verbs": ["get", "list", "create"],
    },
    "logs": {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
    "scales": {"apiGroups": ["*"], "resources": ["*/scale"], "verbs": ["*"]},
    "apps": {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["list"]},
    "no-wildcard": {"apiGroups": [""], "resources": ["pods/*"], "verbs": ["get"]},
    "granter": {"apiGroups": [k.ROLES.group], "resources": ["roles", "rolebindings"], "verbs": ["create"]},
}
TARGETS = [("", "configmaps", ""), ("", "pods", ""), ("", "pods", "log"), ("apps", "deployments", "scale")]
NAMESPACE = "access"


def binding(name, role, *users):
    subjects = [{"kind": "User", "name": user} for user in users]
    return {"metadata": {"name": name}, "roleRef": {"kind": "Role", "name": role}, "subjects": subjects}


def allowed(side, user, groups=(), **attributes):
    return side.api.create(k.SUBJECT_ACCESS_REVIEWS.path(), {"spec": {"user": user, "groups": groups, **attributes}})[
        "status"
    ]["allowed"]


@pytest.fixture(scope="module")
def granted(pair):
    """Each rule for a user of its name. The granter has `logs` too."""
    pair.namespace(NAMESPACE)
    pair.differences("POST", k.CONFIG_MAPS.path(NAMESPACE), {"metadata": {"name": "a"}})
    for name, rule in RULES.items():
        assert not pair.differences("POST", k.ROLES.path(NAMESPACE), {"metadata": {"name": name}, "rules": [rule]})
        users = [name, "granter"] if name == "logs" else [name]
        assert not pair.differences("POST", k.ROLE_BINDINGS.path(NAMESPACE), binding(name, name, *users))
    last = {"namespace": NAMESPACE, "group": k.ROLES.group, "resource": "roles", "verb": "create"}
    until(lambda: allowed(pair.upstream, "granter", resourceAttributes=last), 30, 0.05)
    return pair


@pytest.mark.parametrize("user", RULES)
def test_what_a_rule_allows(granted, user):
    for (group, resource, subresource), verb, name, namespace in product(
        TARGETS, ["get", "list", "update"], ["", "a"], [NAMESPACE, ""]
    ):
        asked = {"group": group, "resource": resource, "subresource": subresource}
        asked |= {"verb": verb, "name": name, "namespace": namespace}
        theirs, ours = (allowed(side, user, resourceAttributes=asked) for side in granted.sides)
        assert theirs == ours, asked


def test_what_everyone_may_read(pair):
    lines = []
    paths = [
        "/",
        "/api",
        "/apis/apps/v1",
        "/version",
        "/healthz",
        "/livez",
        "/metrics",
        "/openapi/v3",
        "/openid/v1/jwks",
    ]
    groups = ["system:authenticated", "system:unauthenticated", "system:serviceaccounts", "system:monitoring"]
    for path, group in product(paths, groups):
        asked = {"path": path, "verb": "get"}
        theirs, ours = (allowed(side, "ann", [group], nonResourceAttributes=asked) for side in pair.sides)
        if theirs != ours:
            lines.append(f"{group} {path}: {theirs} != {ours}")
    expect("public paths", lines)


def test_refusals_in_upstreams_words(granted):
    config_maps = k.CONFIG_MAPS.path(NAMESPACE)
    requests = [
        ("GET", f"{config_maps}/a", None, {}),
        ("GET", f"{config_maps}/b", None, {}),
        ("GET", config_maps, None, {}),
        ("GET", config_maps, None, {"fieldSelector": "metadata.name=a"}),
        ("GET", k.CONFIG_MAPS.path(), None, {}),
        ("POST", config_maps, {"metadata": {"name": "a"}}, {}),
        ("DELETE", config_maps, None, {}),
        ("GET", k.DEPLOYMENTS.path(NAMESPACE, "a", "scale"), None, {}),
        ("GET", "/metrics", None, {}),
    ]
    lines = []
    for method, path, body, query in requests:
        found = granted.differences(method, path, body, {"Impersonate-User": "named"}, texts=True, **query)
        lines += (f"{method} {path} {query}: {line}" for line in found)
    expect("refusals", lines)


@pytest.mark.parametrize(("role", "code"), [("logs", 201), ("named", 403), ("scales", 403), ("absent", 404)])
def test_nobody_grants_more_than_they_have(granted, role, code):
    def create(kind, body):
        return granted.differences("POST", kind.path(NAMESPACE), body, {"Impersonate-User": "granter"}, dryRun="All")

    assert not create(k.ROLE_BINDINGS, binding("new", role, "ann")) and granted.code == code
    if role in RULES:
        assert not create(k.ROLES, {"metadata": {"name": "new"}, "rules": [RULES[role]]}) and granted.code == code
