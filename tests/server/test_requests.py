"""The server, seen over plain HTTP."""

import gzip
import json
import socket
import time
from itertools import islice

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from hushkube.api.codecs.protobuf import decode_protobuf
from hushkube.base import certificates
from hushkube.link.messages import REPORT_PATH
from hushkube.server.http.bodies import MAX_BODY_BYTES
from hushkube.server.http.responses import SHORT_LIST_ITEMS
from tests.rigs.bodies import definition, named, names, pod
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
YAML = {"Content-Type": "application/yaml"}
NOBODY = {"Authorization": None}
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "code"),
    [
        ("GET", PODS, None, NOBODY, 403),
        ("GET", PODS, None, {"Authorization": "Bearer wrong"}, 401),
        ("GET", PODS, None, {"Impersonate-User": "nobody"}, 403),
        ("GET", PODS, None, {"Impersonate-Group": "g"}, 400),
        ("GET", PODS, None, {"Impersonate-User": "\xff"}, 400),
        ("GET", PODS, None, {"Accept": "text/html"}, 406),
        ("GET", "/api/v1/pods/a", None, None, 404),
        ("GET", "/api/v1/namespaces/default/nodes", None, None, 404),
        ("GET", f"{PODS}/a/nothing", None, None, 404),
        ("GET", f"{PODS}?limit=many", None, None, 400),
        ("GET", f"{PODS}?continue=%ff", None, None, 400),
        ("GET", f"{PODS}?labelSelector=a+in", None, None, 400),
        ("GET", f"{PODS}?resourceVersion=999999999", None, None, 504),
        ("GET", f"{PODS}?resourceVersionMatch=Exact", None, None, 422),
        ("GET", f"{PODS}?watch=1&sendInitialEvents=true", None, None, 422),
        ("POST", "/api/v1/pods", pod("a"), None, 405),
        ("POST", f"{PODS}/a", pod("a"), None, 405),
        ("POST", f"{PODS}?dryRun=Some", pod("a"), None, 422),
        ("POST", PODS, b"", None, 400),
        ("POST", PODS, b"null", None, 400),
        ("POST", PODS, b"[]", None, 400),
        ("POST", PODS, b'{"metadata":{"name":"\\ud800"}}', None, 400),
        ("POST", PODS, {"kind": "Secret", **named("a")}, None, 400),
        pytest.param("POST", PODS, b"[" * 200_000, None, 400, id="deep"),
        pytest.param("POST", PODS, b'{"a":[%b{}],"a":1}' % (b"{}," * 200_000), None, 400, id="dropped"),
        pytest.param("POST", PODS, pod("a", volumes=[{}] * 5001), None, 400, id="long"),
        pytest.param("POST", PODS, BOMB.encode(), YAML, 400, id="bomb"),
        pytest.param("POST", PODS, b" " * (MAX_BODY_BYTES + 1), None, 413, id="huge"),
        ("POST", PODS, b"not gzip", {"Content-Encoding": "gzip"}, 400),
        ("POST", PODS, b"k8s\0\xff\xff", {"Content-Type": "application/vnd.kubernetes.protobuf"}, 400),
        ("PATCH", f"{PODS}/a", {}, {"Content-Type": "application/json"}, 415),
        ("PATCH", f"{PODS}/a", {}, {"Content-Type": "application/apply-patch+yaml"}, 422),
        ("DELETE", f"{PODS}/a", [], None, 400),
        ("DELETE", f"{PODS}/a", {"propagationPolicy": "Sideways"}, None, 422),
        ("DELETE", "/api/v1/namespaces", None, None, 405),
        ("POST", "/version", {}, None, 405),
        ("POST", REPORT_PATH, b"{", None, 400),
        ("POST", REPORT_PATH, {}, NOBODY, 401),
    ],
)
def test_a_bad_request_gets_a_status(api, method, path, body, headers, code):
    reply = api.request(method, path, body, headers)
    assert (reply.code, reply.json["kind"], reply.json["code"]) == (code, "Status", code) and reply.json["message"]


def test_bytes_that_are_not_tls_or_not_http_harm_nothing(cluster, api):
    for wrap in (lambda plain: plain, lambda plain: api.tls.wrap_socket(plain, server_hostname="localhost")):
        with wrap(socket.create_connection(("127.0.0.1", cluster.port))) as connection:
            connection.sendall(b"\x00\x01 nonsense\r\n\r\n")
            connection.recv(100)
    assert api.request("GET", "/readyz", headers=NOBODY).data == b"ok" and "Traceback" not in cluster.output


def test_a_client_certificate_names_its_user_and_groups(cluster, api, tmp_path):
    authority = [(cluster.folder / "pki" / name).read_bytes() for name in ("ca.crt", "ca.key")]
    key = certificates.new_key()
    (tmp_path / "pem").write_bytes(
        key + certificates.issue(authority, key, "tester", now=time.time(), days=1, groups=["a", "b"])
    )
    api.tls.load_cert_chain(tmp_path / "pem")
    review = api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}, NOBODY)
    assert review["status"]["userInfo"] == {"username": "tester", "groups": ["a", "b", "system:authenticated"]}


def test_unknown_and_duplicate_fields_are_warned_of_as_text(api, secrets):
    body = b'{"metadata":{"name":"x","name":"a"},"odd\\r\\nX-Evil: \\"":1}'
    assert (
        'duplicate field "metadata.name"'
        in api.request("POST", secrets, body, fieldValidation="Strict").json["message"]
    )
    assert "Warning" not in api.request("POST", secrets, body, fieldValidation="Ignore", dryRun="All").headers
    reply = api.request("POST", secrets, body)
    assert names([reply.json]) == ["a"] and "X-Evil" not in reply.headers
    assert reply.headers.get_all("Warning") == [
        '299 - "duplicate field \\"metadata.name\\""',
        '299 - "unknown field \\"odd  X-Evil: \\"\\""',
    ]


def test_yaml_goes_in_and_comes_out(api, secrets):
    reply = api.request(
        "POST", secrets, b"metadata: {name: a}\nstringData: {k: hi}\n", YAML | {"Accept": "application/yaml"}
    )
    assert yaml.safe_load(reply.data) == api.get(f"{secrets}/a") and b"k: aGk=" in reply.data


def test_the_data_of_a_controller_revision_is_spelled_as_go_spells_it(api, ns):
    path = f"/apis/apps/v1/namespaces/{ns}/controllerrevisions"
    data = {"z": "a && b <c >d \u2028 é", "a": 1}
    api.create(path, {"metadata": {"name": "one"}, "revision": 1, "data": data})
    spelled = r'{"z":"a \u0026\u0026 b \u003cc \u003ed \u2028 é","a":1}'.encode()
    for accept in ("application/json", "application/vnd.kubernetes.protobuf"):
        for url in (path, f"{path}/one", f"{path}?watch=1&timeoutSeconds=1"):
            assert spelled in api.request("GET", url, headers={"Accept": accept}).data
    assert (
        yaml.safe_load(api.request("GET", f"{path}/one", headers={"Accept": "application/yaml"}).data)["data"] == data
    )


def test_a_long_list_is_whole_in_every_form(api, secrets):
    wanted = [f"s{n:03}" for n in range(SHORT_LIST_ITEMS + 1)]
    for name in wanted:
        api.create(secrets, named(name, ""))
    plain = api.get(secrets)
    packed = api.request("GET", secrets, headers={"Accept-Encoding": "gzip"})
    assert names(plain["items"]) == wanted and "kind" not in plain["items"][0]
    assert json.loads(gzip.decompress(packed.data))["items"] == plain["items"]
    as_yaml = yaml.safe_load(api.request("GET", secrets, headers={"Accept": "application/yaml"}).data)
    assert (as_yaml["kind"], as_yaml["items"]) == ("SecretList", plain["items"])
    assert [row["cells"][0] for row in api.call("GET", secrets, headers=TABLE)["rows"]] == wanted


def test_a_watch_that_ends_says_where_to_resume(api, secrets):
    start = api.get(secrets)["metadata"]["resourceVersion"]
    other = api.create(secrets.replace("secrets", "configmaps"), named("other", ""))
    with api.watch(secrets, resourceVersion=start, timeoutSeconds=1, allowWatchBookmarks="true") as events:
        (mark,) = events
    assert mark["type"] == "BOOKMARK" and int(mark["object"]["metadata"]["resourceVersion"]) >= int(
        other["metadata"]["resourceVersion"]
    )


def test_a_watcher_that_stops_reading_for_a_while_misses_nothing(api, secrets):
    made = api.create(secrets, {**named("a", ""), "stringData": {"big": "x" * 200_000}})
    with api.watch(secrets, resourceVersion=made["metadata"]["resourceVersion"]) as events:
        for count in range(100):  # far more than the connection's buffers hold
            api.call("PATCH", f"{secrets}/a", {"metadata": {"labels": {"count": str(count)}}})
        assert [int(event["object"]["metadata"]["labels"]["count"]) for event in islice(events, 100)] == [*range(100)]


def test_a_watch_streams_what_exists_then_a_marker_then_changes(api, secrets):
    api.create(secrets, named("a", ""))
    options = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": "true"}
    with api.watch(secrets, **options) as events, api.watch(secrets, TABLE) as rows:
        assert [event["type"] for event in islice(events, 2)] == ["ADDED", "BOOKMARK"]
        assert next(rows)["object"]["rows"][0]["cells"][0] == "a"
        api.call("DELETE", f"{secrets}/a")
        assert next(events)["type"] == next(rows)["type"] == "DELETED"


def test_discovery_and_openapi_follow_definitions(api):
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    api.create(definitions, definition(versions=("v1alpha1", "v2beta1", "v1", "other")))
    group = until(lambda: api.get("/apis/shop.test"))
    assert [version["version"] for version in group["versions"]] == ["v1", "v2beta1", "v1alpha1", "other"]
    assert [found["name"] for found in api.get("/apis/shop.test/v1")["resources"]] == [
        "widgets",
        "widgets/scale",
        "widgets/status",
    ]
    assert api.get(api.get("/openapi/v3")["paths"]["apis/shop.test/v1"]["serverRelativeURL"])["paths"]
    api.call("DELETE", f"{definitions}/widgets.shop.test")
    until(lambda: api.request("GET", "/apis/shop.test/v1/widgets").code == 404)


def test_a_posted_report_is_answered_item_by_item_with_the_servers_copy(api, ns):
    made = api.create(f"/api/v1/namespaces/{ns}/pods", pod("a", ns, nodeName="n1"))["metadata"]
    item = {
        "type": "PodStatus",
        "node": "n1",
        "namespace": ns,
        "name": "a",
        "uid": made["uid"],
        "revision": made["resourceVersion"],
    }
    items = [item | {"status": {"phase": "Running"}}, "nonsense", item | {"status": {"phase": "Failed"}}]
    outcomes = api.create(REPORT_PATH, {"id": 1, "items": items})["outcomes"]
    assert [outcome["code"] for outcome in outcomes] == [200, 400, 409]
    assert outcomes[0]["object"]["status"]["phase"] == outcomes[2]["object"]["status"]["phase"] == "Running"


def test_metrics_count_requests_and_writes(api, secrets):
    def totals():
        samples = [
            s
            for family in text_string_to_metric_families(api.request("GET", "/metrics").data.decode())
            for s in family.samples
        ]
        wanted = ("apiserver_request_total", "hushkube_storage_writes_total", "hushkube_noop_writes_total")
        return [
            sum(s.value for s in samples if s.name == name and s.labels.get("resource") == "secrets") for name in wanted
        ]

    before = totals()
    api.call("PUT", f"{secrets}/a", api.create(secrets, named("a", "")))
    assert [after - earlier for after, earlier in zip(totals(), before, strict=True)] == [2, 1, 1]


def test_a_list_at_any_revision_comes_in_one_piece(api, secrets):
    for name in "ab":
        api.create(secrets, named(name, ""))
    assert names(api.items(secrets, limit=1)) == ["a"]
    assert names(api.items(secrets, limit=1, resourceVersion=0)) == ["a", "b"]


@pytest.mark.parametrize("patch", [{"typo": 1}, {"kind": "Pod"}, {"type": 1}])
def test_a_patch_whose_result_is_not_of_the_kind_is_invalid(api, secrets, patch):
    api.create(secrets, named("a", ""))
    reply = api.request("PATCH", f"{secrets}/a", patch, fieldValidation="Strict")
    assert (reply.code, reply.json["details"]["causes"][0]["field"]) == (422, "patch")


def test_the_row_of_a_finished_pod_is_marked(api, ns):
    pods = f"/api/v1/namespaces/{ns}/pods"
    for name in "ab":
        api.create(pods, pod(name, ns))
    api.call("PATCH", f"{pods}/b/status", {"status": {"phase": "Failed"}})
    waiting, failed = api.call("GET", pods, headers=TABLE)["rows"]
    assert "conditions" not in waiting and [each["reason"] for each in failed["conditions"]] == ["Failed"]


def test_a_custom_resource_warns_of_a_deprecated_version_and_needs_its_kind(api, ns):
    body = definition("gears", "Gear", versions=("v1", "v1beta1"))
    body["spec"]["versions"][1]["deprecated"] = True
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    gears = f"/apis/shop.test/v1beta1/namespaces/{ns}/gears"
    api.create(definitions, body)
    until(lambda: api.get(gears))
    for query in ({}, {"watch": "true"}):
        with api.open("GET", gears, **query) as response:
            assert response.headers["Warning"] == '299 - "shop.test/v1beta1 Gear is deprecated; use shop.test/v1 Gear"'
    assert api.request("POST", gears, named("a", ns)).code == 400
    deleted = api.call("DELETE", f"{definitions}/gears.shop.test")
    assert deleted["status"]["conditions"][-1]["type"] == "Terminating"


def test_protobuf_is_answered_only_to_a_client_that_takes_nothing_else(api, secrets):
    protobuf = "application/vnd.kubernetes.protobuf"
    body = {"metadata": {"name": "a"}, "data": {"key": "AP8="}}
    created = api.request("POST", secrets, body, {"Accept": protobuf})
    assert (created.code, decode_protobuf(created.data)["data"]) == (201, body["data"])
    for accept, media in {protobuf: protobuf, f"{protobuf}, */*": "application/json"}.items():
        for path in (secrets, f"{secrets}/a", f"{secrets}/absent"):
            assert api.request("GET", path, headers={"Accept": accept}).headers["Content-Type"] == media
    assert api.request("GET", secrets, headers={"Accept": f"{protobuf};as=Table;v=v1;g=meta.k8s.io"}).code == 406
