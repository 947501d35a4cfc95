"""For each limit on a request: a request of exactly that size passes, and one that is a step larger is refused."""

import json
from itertools import count

import pytest

from tests.rigs.api import account_token
from tests.rigs.bodies import definition, named, pod
from tests.rigs.limits import stated
from tests.rigs.process import Hushkube
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
MAPS = "/api/v1/namespaces/default/configmaps"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
WIDGETS = "/apis/shop.test/v1/namespaces/default/widgets"
_serial = count()


def defined(schema, plural="gadgets", kind="Gadget"):
    body = definition(plural, kind)
    body["spec"]["versions"][0] |= {"schema": {"openAPIV3Schema": {"type": "object", **schema}}, "subresources": {}}
    return body


def ruled(*rules):
    return {"x-kubernetes-validations": [{"rule": rule} for rule in rules]}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("limits") / "data", "--store", "memory", "--controllers", "") as cluster:
        api = cluster.api()
        schema = {"x-kubernetes-preserve-unknown-fields": True}
        api.create(DEFINITIONS, defined(schema, "widgets", "Widget"))
        api.create("/api/v1/namespaces/default/serviceaccounts", named("default"))
        api.create(PODS, pod("patched"))
        until(lambda: api.request("GET", WIDGETS).code == 200)
        yield api


def tried(api, path, body, headers=None):
    return api.request("POST", path, body, headers, dryRun="All")


def widget(**fields):
    return {"apiVersion": "shop.test/v1", "kind": "Widget", "metadata": {"name": f"w{next(_serial):04}"}, **fields}


def url(api, size):
    return api.request("GET", "/version?".ljust(size, "x"))


def header(api, size):
    return api.request("GET", "/version", headers={"X": "x" * size})


def body(api, size):
    return tried(api, MAPS, json.dumps(named("a")).encode().ljust(size))


def values(api, size):
    return tried(api, WIDGETS, widget(spec=[0] * (size - 6)))


def nesting(api, depth):
    return tried(api, WIDGETS, widget(spec=json.loads("[" * (depth - 1) + "]" * (depth - 1))))


def protobuf_fields(api, size):
    def field(number, data):
        length = len(data)
        digits = []
        while length > 127:
            digits.append(length & 127 | 128)
            length >>= 7
        return bytes([number << 3 | 2, *digits, length]) + data

    config_map = field(1, field(1, b"a")) + b"\x20\x00" * (size - 6)  # `immutable: false`, over and over
    envelope = b"k8s\0" + field(1, field(1, b"v1") + field(2, b"ConfigMap")) + field(2, config_map)
    return tried(api, MAPS, envelope, {"Content-Type": "application/vnd.kubernetes.protobuf"})


def patched(api, kind, patch):
    return api.request("PATCH", f"{PODS}/patched", patch, {"Content-Type": f"application/{kind}-patch+json"})


def operations(api, size):
    return patched(api, "json", [{"op": "test", "path": "/kind", "value": "Pod"}] * size)


def copies(api, size):
    """Eight of one string and one of another."""
    part = size // 9
    sources = {"a": "x" * (part - 2), "b": "x" * (size - 8 * part - 2)}
    steps = [{"op": "add", "path": "/spare", "value": sources}]
    steps += [{"op": "copy", "from": f"/spare/{name}", "path": "/spare/copy"} for name in "a" * 8 + "b"]
    return patched(api, "json", [*steps, {"op": "remove", "path": "/spare"}])


def aliases(api, size):
    """In an unknown field, which is dropped."""
    part, rest = divmod(size - len("metadata" + "name" + "a" + "spare"), 64)
    text = f"metadata: {{name: a}}\nspare: [&a {'x' * part}{', *a' * 63}, '{'x' * rest}']"
    return tried(api, MAPS, text.encode(), {"Content-Type": "application/yaml"})


def repeats(api, size):
    return patched(api, "strategic-merge", {"spec": {"containers": [{"name": "app"}] * size}})


def rights(api, size):
    anything = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}
    roles = {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles"], "verbs": ["create"]}
    token = account_token(api, f"granter-{size}", anything, roles)
    role = named("a") | {"rules": [anything | {"resourceNames": [f"s{n}" for n in range(size)]}]}
    path = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles"
    return tried(api, path, role, {"Authorization": f"Bearer {token}"})


def stored(api, size):
    small = api.create(WIDGETS, widget(spec="x"))
    del small["metadata"]["resourceVersion"]
    return api.request("POST", WIDGETS, widget(spec="x" * (size + 1 - len(json.dumps(small, separators=(",", ":"))))))


def structs(api, size):
    return tried(api, PODS, pod("a", container={"env": [{"name": f"V{n}"} for n in range(size)]}))


def quantity(api, text):
    return tried(api, PODS, pod("a", container={"resources": {"limits": {"memory": text}}}))


def rule(api, text):
    return tried(api, DEFINITIONS, defined(ruled(text)))


def pattern(api, size):
    return tried(api, DEFINITIONS, defined({"properties": {"a": {"type": "string", "pattern": "a" * size}}}))


CASES = {
    "url": ("A URL, or one header's value", url, 400),
    "header": ("A URL, or one header's value", header, 400),
    "body": ("A body", body, 413),
    "values": ("Values in a body", values, 400),
    "nesting": ("Nesting of objects and lists in a body", nesting, 400),
    "protobuf": ("Fields in a protobuf body", protobuf_fields, 400),
    "operations": ("Operations in a JSON patch", operations, 413),
    "copies": ("JSON that a JSON patch copies", copies, 422),
    "aliases": ("Characters in a YAML body, with each alias written out", aliases, 400),
    "repeats": ("Items with one merge key in a list of a strategic patch", repeats, 400),
    "rights": ("Single rights in a role made without `escalate`", rights, 403),
    "stored": ("Its stored JSON", stored, 413),
    "structs": ("Objects in one list of a built-in kind", structs, 400),
    "digits": ("Characters in a quantity", lambda api, size: quantity(api, "1".rjust(size, "0")), 400),
    "exponent": ("A quantity's exponent", lambda api, size: quantity(api, f"1e{size}"), 400),
    "rules": (
        "CEL rules in a schema",
        lambda api, size: tried(api, DEFINITIONS, defined(ruled(*["true"] * size))),
        422,
    ),
    "expression": ("A CEL expression", lambda api, size: rule(api, "true".ljust(size - 7) + "|| true"), 422),
    "terms": (
        "Nesting in a CEL expression, as of the terms of a sum",
        lambda api, size: rule(api, "+".join("1" * (size - 1)) + " > 0"),
        422,
    ),
    "pattern": ("A regular expression", pattern, 422),
}


@pytest.mark.parametrize("case", CASES)
def test_at_the_limit_and_past_it(api, case):
    what, ask, refusal = CASES[case]
    at = ask(api, stated(what))
    past = ask(api, stated(what) + 1)
    assert (at.code < 300, past.code) == (True, refusal), (at.data[:300], past.data[:300])


def warnings(api, *fields):
    return tried(api, MAPS, named("a") | dict.fromkeys(fields, 1)).headers.get_all("Warning")


def test_warnings_are_left_out_past_the_limit(api):
    most = stated("Warnings on an answer")
    assert [len(warnings(api, *map(str, range(size)))) for size in (most, most + 1)] == [most, most]


def test_warnings_are_cut_past_the_limit(api):
    fitting = stated("The size of all warnings on an answer") - len('unknown field ""')
    assert warnings(api, "x" * fitting)[0].endswith('x\\""') and warnings(api, "x" * (fitting + 1))[0].endswith('x"')
