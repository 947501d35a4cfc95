"""Repeated keys, the standing objects of flow control and addresses, and the headers of every answer."""

import re

import pytest

from hushkube.api import kinds as k
from tests.api.samples import NAMESPACE
from tests.differential.pair import compared

TWICE = b'{"size":1,"metadata":{"name":"a","name":"b"},"immutable":true,"odd":2,"immutable":false}'
TWICE_IN_YAML = b"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: twice\ndata:\n  a: b\n  a: c\n"
FAULT = re.compile(r'(?:unknown|duplicate) field "[\w.]+"|line \d+: key "\w+" already set in map')


@pytest.mark.parametrize("strictness", ["Strict", "Warn", "Ignore"])
@pytest.mark.parametrize(
    ("method", "media", "body"),
    [("POST", "json", TWICE), ("POST", "yaml", TWICE_IN_YAML), ("PATCH", "apply-patch+yaml", TWICE_IN_YAML)],
    ids=["json", "yaml", "apply"],
)
def test_repeated_and_unknown_fields_are_named_in_order(pair, strictness, method, media, body):
    def named(side):
        path = k.CONFIG_MAPS.path(NAMESPACE, "twice" if method == "PATCH" else "")
        headers = {"Content-Type": f"application/{media}"}
        reply = side.api.request(
            method, path, body, headers, fieldValidation=strictness, fieldManager="a", dryRun="All"
        )
        text = reply.json.get("message", "") + "".join(reply.headers.get_all("Warning", [])).replace("\\", "")
        return reply.code, FAULT.findall(text)

    assert named(pair.hushkube) == named(pair.upstream)


@pytest.mark.parametrize("kind", [k.FLOW_SCHEMAS, k.PRIORITY_LEVEL_CONFIGURATIONS], ids=lambda kind: kind.plural)
def test_the_standing_objects_of_flow_control(pair, kind):
    def standing(side):
        items = side.api.items(kind.path())
        return [
            (each["metadata"]["name"], each["spec"], each["status"])
            for each in items
            if "annotations" in each["metadata"]
        ]

    theirs, ours = ([[*each] for each in standing(side)] for side in pair.sides)
    assert len(theirs) > 5 and not compared(theirs, ours)
    assert not pair.differences(
        "PUT", kind.path("", "catch-all"), lambda obj: {**obj, "spec": theirs[-1][1]}, dryRun="All"
    )


@pytest.mark.parametrize(("kind", "name"), [(k.SERVICE_CIDRS, "kubernetes"), (k.IP_ADDRESSES, "10.96.0.1")])
def test_the_objects_of_the_default_range(pair, kind, name):
    theirs, ours = (side.api.get(kind.path("", name)) for side in pair.sides)
    del theirs["metadata"]["managedFields"]
    assert not compared(theirs, ours)


@pytest.mark.parametrize(
    ("user", "group", "path"),
    [
        ("admin", "system:masters", "/api/v1/pods"),
        ("ann", "shop", "/api/v1/pods"),
        ("ann", "shop", "/healthz"),
        ("system:node:a", "system:nodes", "/api/v1/nodes/a"),
        ("system:node:a", "system:nodes", "/api/v1/pods"),
        ("system:kube-scheduler", "shop", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/a"),
        ("system:kube-scheduler", "shop", "/api/v1/pods"),
        ("system:serviceaccount:kube-system:a", "system:serviceaccounts", "/version"),
        ("system:serviceaccount:shop:a", "system:serviceaccounts", "/version"),
    ],
)
def test_an_answer_names_its_flow_schema_its_level_and_its_audit_id(pair, user, group, path):
    def named(side):
        sent = {"Impersonate-User": user, "Impersonate-Group": group, "Audit-Id": "mine"}
        headers = side.api.request("GET", path, headers=sent).headers
        objects = [*side.api.items(k.FLOW_SCHEMAS.path()), *side.api.items(k.PRIORITY_LEVEL_CONFIGURATIONS.path())]
        names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in objects}
        matched = [names[headers[f"X-Kubernetes-PF-{part}-UID"]] for part in ("FlowSchema", "PriorityLevel")]
        return matched, headers["Audit-Id"]

    assert named(pair.hushkube) == named(pair.upstream)
