"""OpenAPI documents, protobuf answers and aggregation, beside upstream's."""

from pathlib import Path

import pytest
import yaml

from hushkube.api import kinds as k
from hushkube.api.codecs.protobuf import MAGIC, _Reader, decode_protobuf
from hushkube.api.codecs.protobuf_writer import encode_protobuf
from tests.api.samples import NAMESPACE, SAMPLES, sample_id
from tests.differential.known import expect
from tests.differential.pair import compared
from tests.rigs.extension import FISH, availability, lead_to_loopback, registered, running_extension
from tests.rigs.waiting import until

PROTOBUF = "application/vnd.kubernetes.protobuf"
AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
GVK = "x-kubernetes-group-version-kind"
BUILT_IN_PREFIXES = (
    *("io.k8s.api.", "io.k8s.apimachinery.", "io.k8s.apiextensions-apiserver.", "io.k8s.kube-aggregator."),
    *(kind.path().removesuffix(kind.plural) for kind in k.BUILT_IN),
)


@pytest.fixture(scope="module")
def swaggers(pair):
    definition = yaml.safe_load(Path(__file__).with_name("published.yaml").read_text())
    pair.define(definition, "/apis/published.test/v1/shelves")
    until(lambda: "test.published.v1.Shelf" in pair.upstream.api.get("/openapi/v2")["definitions"], 60, 0.5)
    return [side.api.get("/openapi/v2") for side in pair.sides]


def is_compared(name):
    """Of a schema or a path. Other tests leave definitions of their own behind."""
    return "published" in name or name.startswith(BUILT_IN_PREFIXES)


def as_schema(value):
    """`compared` takes some names, such as `uid`, for those of values that must differ."""
    if not isinstance(value, dict):
        return value
    keywords = {name: as_schema(part) for name, part in value.items() if name != "properties"}
    return keywords | {f"({name})": as_schema(part) for name, part in value.get("properties", {}).items()}


def test_v2_definitions(swaggers):
    theirs, ours = ({n: as_schema(s) for n, s in each["definitions"].items() if is_compared(n)} for each in swaggers)
    for side in (theirs, ours):
        del side[
            "io.k8s.apimachinery.pkg.apis.meta.v1.WatchEvent"
        ]  # upstream's names every version that there has been
    expect("openapi v2 definitions", [line[:140].rstrip() for line in compared(theirs, ours)])


def test_v2_operations(swaggers):
    def operations(swagger):
        items = ((path, item) for path, item in swagger["paths"].items() if is_compared(path))
        return {
            f"{method} {path}": [operation["operationId"], operation["x-kubernetes-action"], operation[GVK]]
            for path, item in items
            for method, operation in item.items()
            if GVK in operation
        }

    expect("openapi v2 operations", compared(*map(operations, swaggers)))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_v3_schemas_of_a_definition(pair, swaggers, version):
    def schema(side):
        path = f"/openapi/v3/apis/published.test/{version}"
        until(lambda: side.api.request("GET", path).code == 200, 60)
        return side.api.get(path)["components"]["schemas"][f"test.published.{version}.Shelf"]

    assert compared(*map(schema, pair.sides)) == []


def without_zeros(value):
    """Upstream writes them, and hushkube does not."""
    if isinstance(value, dict):
        parts = {name: without_zeros(part) for name, part in value.items()}
        return {name: part for name, part in parts.items() if part}
    return [*map(without_zeros, value)] if isinstance(value, list) else value


def field(message, *numbers):
    """The field that these numbers lead to."""
    for number in numbers:
        message = _Reader().message(message)[number]
    return message


def kind_and_field(reply, *numbers):
    assert reply.data.startswith(MAGIC)
    envelope = reply.data.removeprefix(MAGIC)
    return field(envelope, 1, 1), field(envelope, 1, 2), field(envelope, 2, *numbers)


@pytest.mark.parametrize("obj", SAMPLES, ids=sample_id)
def test_an_object_in_protobuf(pair, obj):
    """What hushkube would write for upstream's JSON must read like upstream's own protobuf."""
    (kind,) = (each for each in k.BUILT_IN if (each.api_version, each.name) == (obj["apiVersion"], obj["kind"]))
    api = pair.upstream.api
    request = ("GET", kind.path(NAMESPACE, obj["metadata"]["name"]), None)
    if api.request(*request).code == 404:  # unless another test has made it
        request = ("POST", kind.path(NAMESPACE), obj)
    reply = api.request(*request, {"Accept": PROTOBUF}, dryRun="All")
    plain = api.request(*request, dryRun="All")
    assert reply.code == plain.code < 300
    theirs, ours = (without_zeros(decode_protobuf(data)) for data in (reply.data, encode_protobuf(plain.json)))
    assert compared(theirs, ours) == []


def test_lists_errors_and_watches_in_protobuf(pair):
    path = k.CONFIG_MAPS.path(pair.namespace("protobuf"))
    for name in ("a", "b"):
        pair.differences("POST", path, {"metadata": {"name": name}, "binaryData": {"key": "AP8="}})

    def answers(api):
        only = {"Accept": PROTOBUF}
        listed = api.request("GET", path, headers=only, limit=1)
        missing = api.request("GET", f"{path}/c", headers=only)
        partial = api.request(
            "GET", f"{path}/a", headers={"Accept": f"{PROTOBUF};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
        )
        with api.open("GET", path, headers=only, watch="true") as watch:
            event = watch.read(int.from_bytes(watch.read(4)))
        return {
            "types": [each.headers["Content-Type"] for each in (listed, missing, partial, watch)],
            "remaining": kind_and_field(listed, 1, 4),
            "item": kind_and_field(listed, 2, 3),
            "message": kind_and_field(missing, 3),
            "name": kind_and_field(partial, 1, 1),
            "event": [field(event, 1), decode_protobuf(field(event, 2, 1))["binaryData"]],
        }

    assert answers(pair.hushkube.api) == answers(pair.upstream.api)


def test_a_custom_kind_has_no_protobuf(pair, swaggers):
    path = "/apis/published.test/v1/shelves"
    assert [side.api.request("GET", path, headers={"Accept": PROTOBUF}).code for side in pair.sides] == [406, 406]


def test_local_api_services(pair, swaggers):
    built_in = {f"{version}.{group}" for group, version in k.BUILT_IN_VERSIONS}

    def listed(side):
        items = side.api.items(k.API_SERVICES.path())
        found = {each["metadata"]["name"]: each for each in items}
        for each in items:
            each["metadata"].pop("managedFields", None)
        return {name: each for name, each in found.items() if "published" in name or name in built_in}

    assert compared(*map(listed, pair.sides)) == []


SPEC = {"group": "spec.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
SERVICE = {"namespace": "default", "name": "absent"}


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"service": SERVICE},
        {"service": {}},
        {"service": {**SERVICE, "port": 0}},
        {"caBundle": "YQ=="},
        {"insecureSkipTLSVerify": True},
        {"service": SERVICE, "caBundle": "YQ==", "insecureSkipTLSVerify": True},
        {"group": "", "version": "v2"},
        {"version": "V1"},
        {"groupPriorityMinimum": 20001, "versionPriority": 0},
    ],
    ids=str,
)
def test_an_api_service_is_checked(pair, change):
    spec = SPEC | change
    body = {"metadata": {"name": f"{spec['version']}.{spec['group']}"}, "spec": spec}
    assert pair.differences("POST", k.API_SERVICES.path(), body, dryRun="All") == []


def test_why_a_service_is_unavailable(pair):
    namespace = pair.namespace("unavailable")
    spec = {**SPEC, "group": "down.test", "service": {"namespace": namespace, "name": "down"}}
    endpoint_slice = {
        "metadata": {"name": "down", "labels": {"kubernetes.io/service-name": "down"}},
        "addressType": "IPv4",
        "ports": [{"name": "tls", "port": 443}],
    }
    steps = {
        "ServiceNotFound": ("POST", k.API_SERVICES.path(), {"metadata": {"name": "v1.down.test"}, "spec": spec}),
        "ServicePortError": (
            "POST",
            k.SERVICES.path(namespace),
            {"metadata": {"name": "down"}, "spec": {"ports": [{"port": 80}]}},
        ),
        "EndpointsNotFound": (
            "PATCH",
            k.SERVICES.path(namespace, "down"),
            {"spec": {"ports": [{"name": "tls", "port": 443}]}},
        ),
        "MissingEndpoints": ("POST", k.ENDPOINT_SLICES.path(namespace), endpoint_slice),
    }

    def messages(api):
        try:
            for reason, request in steps.items():
                api.call(*request)
                until(lambda reason=reason: availability(api, "v1.down.test").get("reason") == reason, 60)
                yield availability(api, "v1.down.test")["message"]
            yield until(lambda: api.request("GET", "/apis/down.test/v1/things").code == 503, 60)
        finally:
            api.request("DELETE", k.API_SERVICES.path("", "v1.down.test"))

    assert [*messages(pair.hushkube.api)] == [*messages(pair.upstream.api)]


def test_what_an_extension_server_is_sent_and_how_it_is_discovered(pair, tmp_path):
    scale = {"name": "fish/scale", "group": "autoscaling", "version": "v1", "kind": "Scale", "verbs": ["get"]}
    orphan = {"name": "pods/jobs", "kind": "MetricValueList", "verbs": ["get"]}
    user = {"Impersonate-User": "ann", "Impersonate-Group": "system:masters", "Impersonate-Uid": "7"}
    user |= {"Impersonate-Extra-a%2Fb": "c", "X-Remote-User": "root"}

    def discovered(api):
        groups = api.call("GET", "/apis", headers=AGGREGATED)["items"]
        found = [each for each in groups if each["metadata"]["name"] == "sea.test"]
        return found and found[0]["versions"][0]["freshness"] == "Current" and found[0]["versions"]

    def observed(api):
        lead_to_loopback(api)
        with registered(api, server.api_service("sea.test/v1")) as name:
            until(lambda: api.request("GET", "/apis/sea.test/v1/fish", headers=user, limit=3).code == 200, 60)
            seen = next(each for each in reversed(server.requests) if each.target.endswith("limit=3"))
            prefixes = ("x-remote-", "authorization", "impersonate-")
            return {
                "headers": sorted([n.lower(), v] for n, v in seen.headers.items() if n.lower().startswith(prefixes)),
                "condition": availability(api, name),
                "group": api.get("/apis/sea.test"),
                "versions": until(lambda: discovered(api), 60),
            }

    with running_extension(tmp_path) as server:
        server.serve(
            "sea.test/v1", FISH, *({**each, "singularName": "", "namespaced": True} for each in (scale, orphan))
        )
        assert compared(*(observed(side.api) for side in pair.sides)) == []
