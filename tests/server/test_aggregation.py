import json

import aiohttp
import pytest

from hushkube.api import kinds as k
from hushkube.api.objects import find_condition, has_condition
from hushkube.registry.front_proxy import client_pem
from hushkube.registry.settings import ApiSettings
from tests.rigs.api import account_token
from tests.rigs.extension import AUTHENTICATION, FISH, availability, lead_to_loopback, registered, running_extension
from tests.rigs.process import Hushkube
from tests.rigs.waiting import until
from tests.rigs.webhook import versioned_definition

SEA = "/apis/sea.test/v1"
AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("aggregation") / "data", "--store", "memory", runtime="hollow") as started:
        lead_to_loopback(started.api())
        yield started


@pytest.fixture
def server(api, tmp_path):
    with running_extension(tmp_path, api.get(AUTHENTICATION)["data"]["requestheader-client-ca-file"]) as running:
        running.serve("sea.test/v1", FISH)
        yield running


@pytest.fixture
def sea(api, server):
    with registered(api, server.api_service("sea.test/v1")):
        yield server


def fish(name, **metadata):
    return {"apiVersion": "sea.test/v1", "kind": "Fish", "metadata": {"name": name, **metadata}}


def reference(obj):
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **{n: obj["metadata"][n] for n in ("name", "uid")}}


def versions_of(api, group):
    groups = api.call("GET", "/apis", headers=AGGREGATED)["items"]
    return next(each["versions"] for each in groups if each["metadata"]["name"] == group)


def set_failing(api, server, failing):
    """A change of the Service has the server checked at once."""
    server.is_failing = failing
    labels = {"poke": str(len(server.requests))}
    api.call("PATCH", k.SERVICES.path("default", "extension"), {"metadata": {"labels": labels}})
    until(lambda: availability(api, "v1.sea.test")["status"] == str(not failing), 60)


def test_a_request_arrives_with_the_proxys_certificate_and_only_the_real_user(api, sea):
    token = account_token(api, "angler", {"apiGroups": ["sea.test"], "resources": ["fish"], "verbs": ["list"]})
    headers = {"Authorization": f"Bearer {token}", "X-Remote-User": "admin", "x-remote-group": "system:masters"}
    assert api.call("GET", f"{SEA}/fish", headers=headers, labelSelector="a=b")["items"] == []
    (seen,) = (each for each in sea.requests if each.target == f"{SEA}/fish?labelSelector=a%3Db")
    assert [seen.certificate] == json.loads(api.get(AUTHENTICATION)["data"]["requestheader-allowed-names"])
    assert seen.headers.getall("X-Remote-User") == ["system:serviceaccount:default:angler"]
    groups = ["system:serviceaccounts", "system:serviceaccounts:default", "system:authenticated"]
    assert seen.headers.getall("X-Remote-Group") == groups
    assert seen.headers["X-Remote-Uid"] and seen.headers["X-Remote-Extra-authentication.kubernetes.io%2Fcredential-id"]
    assert "Authorization" not in seen.headers
    assert api.request("POST", f"{SEA}/namespaces/default/fish", fish("cod"), headers).code == 403


def test_writes_and_watches_pass_through(api, sea, ns):
    with api.watch(f"{SEA}/fish") as events:
        created = api.create(f"{SEA}/namespaces/{ns}/fish", fish("cod"))
        assert next(events) == {"type": "ADDED", "object": created}


async def test_an_upgrade_passes_through(api, sea):
    url = f"{api.credentials.server}{SEA}/namespaces/default/fish/cod/echo"
    async with (
        aiohttp.ClientSession(headers=api.credentials.headers()) as session,
        session.ws_connect(url, ssl=api.tls) as socket,
    ):
        await socket.send_str("blub")
        assert await socket.receive_str() == "BLUB"


def test_discovery_has_the_group_by_its_priority(cluster, api, sea):
    names = [group["name"] for group in api.get("/apis")["groups"]]
    assert names.index("flowcontrol.apiserver.k8s.io") + 1 == names.index("sea.test")
    assert api.get(SEA)["resources"] == [FISH]
    assert "fish.sea.test" in cluster.kubectl("api-resources", "-o", "name").stdout.split()


def test_openapi_has_the_servers_own_paths_and_schemas(cluster, api, server):
    gvk = {"group": "sea.test", "version": "v1", "kind": "Fish"}
    fins = {"type": "integer", "description": "How many fins it has."}
    schema = {"type": "object", "properties": {"fins": fins}, "x-kubernetes-group-version-kind": [gvk]}
    get = {"responses": {"200": {"schema": {"$ref": "#/definitions/sea.Fish"}}}, "x-kubernetes-group-version-kind": gvk}
    item = {"get": get, "parameters": [{"$ref": "#/parameters/pretty"}]}
    server.pages["/openapi/v2"] = {
        "paths": {f"{SEA}/fish": item, "/version/": {}},
        "definitions": {"sea.Fish": schema, "sea.Unused": {}},
        "parameters": {"pretty": {"name": "pretty", "in": "query", "type": "string"}},
    }
    server.pages["/openapi/v3"] = {"paths": {SEA[1:]: {"serverRelativeURL": f"/openapi/v3{SEA}?hash=A"}}}
    v3 = {"paths": {f"{SEA}/fish": {"get": get}}, "components": {"schemas": {"sea.Fish": schema}}}
    server.pages[f"/openapi/v3{SEA}"] = v3
    with registered(api, server.api_service("sea.test/v1")):
        until(lambda: SEA[1:] in api.get("/openapi/v3")["paths"])
        for output in ("plaintext", "plaintext-openapiv2"):
            assert "How many fins" in cluster.kubectl("explain", "fish.fins", "--output", output).stdout
        assert "sea.Unused" not in api.get("/openapi/v2")["definitions"]
    assert "sea.Fish" not in api.get("/openapi/v2")["definitions"]


def test_a_broken_openapi_document_is_left_out(api, server):
    server.pages["/openapi/v2"] = {"paths": {f"{SEA}/fish": {"get": {"$ref": "#/definitions/absent"}}}}
    with registered(api, server.api_service("sea.test/v1")):
        until(lambda: any(each.target == "/openapi/v3" for each in server.requests))
        paths = api.get("/openapi/v2")["paths"]
    assert "/api/v1/pods" in paths and f"{SEA}/fish" not in paths


def test_a_server_with_another_certificate_is_unavailable_unless_that_is_allowed(api, server):
    lead_to_loopback(api, "other")
    with registered(api, server.api_service("sea.test/v1", "other"), "FailedDiscoveryCheck") as name:
        assert "other.default.svc" in availability(api, name)["message"]
        assert api.request("GET", f"{SEA}/fish").code == 503
        assert not server.requests
        api.call("PATCH", k.API_SERVICES.path("", name), {"spec": {"caBundle": None, "insecureSkipTLSVerify": True}})
        until(lambda: api.request("GET", f"{SEA}/fish").code == 200)


def test_the_garbage_collector_and_quotas_see_its_objects(api, sea, ns):
    maps = k.CONFIG_MAPS.path(ns)
    quota = {"metadata": {"name": "catch"}, "spec": {"hard": {"count/fish.sea.test": "9"}}}
    api.create(k.RESOURCE_QUOTAS.path(ns), quota)
    pond = api.create(maps, {"metadata": {"name": "pond"}})
    cod = api.create(f"{SEA}/namespaces/{ns}/fish", fish("cod", ownerReferences=[reference(pond)]))
    api.create(maps, {"metadata": {"name": "roe", "ownerReferences": [reference(cod)]}})
    until(lambda: api.get(k.RESOURCE_QUOTAS.path(ns, "catch"))["status"].get("used") == {"count/fish.sea.test": "1"})
    api.call("DELETE", f"{maps}/pond")
    until(lambda: api.request("GET", f"{maps}/roe").code == 404)
    assert not sea.fish


def test_a_server_that_is_down_holds_up_only_the_last_step_of_a_namespaces_deletion(cluster, api, sea, ns):
    maps = k.CONFIG_MAPS.path(ns)
    cod = api.create(f"{SEA}/namespaces/{ns}/fish", fish("cod"))
    set_failing(api, sea, True)
    assert versions_of(api, "sea.test") == [{"version": "v1", "freshness": "Stale"}]
    assert api.request("GET", SEA).code == 503
    assert "kube-system" in cluster.kubectl("get", "namespaces").stdout

    api.create(maps, {"metadata": {"name": "roe", "ownerReferences": [reference(cod)]}})
    pond = api.create(maps, {"metadata": {"name": "pond"}})
    api.create(maps, {"metadata": {"name": "weed", "ownerReferences": [reference(pond)]}})
    api.call("DELETE", f"{maps}/pond")
    until(lambda: api.request("GET", f"{maps}/weed").code == 404)
    assert api.request("GET", f"{maps}/roe").code == 200

    path = k.NAMESPACES.path("", ns)
    api.call("DELETE", path)
    until(lambda: has_condition(api.get(path), "NamespaceDeletionDiscoveryFailure"))
    assert "1 failing" in find_condition(api.get(path), "NamespaceDeletionDiscoveryFailure")["message"]
    assert not api.items(maps) and sea.fish
    set_failing(api, sea, False)
    until(lambda: api.request("GET", path).code == 404, 60)
    assert not sea.fish


def test_a_watch_that_cannot_be_followed_harms_nothing(api, server, ns):
    server.pages[f"{SEA}/fish"] = {"metadata": {"resourceVersion": "opaque"}, "items": [3]}
    with registered(api, server.api_service("sea.test/v1")):
        until(lambda: any(each.target.startswith(f"{SEA}/fish") for each in server.requests))
        api.create(f"{SEA}/namespaces/{ns}/fish", fish("cod"))
        api.call("DELETE", k.NAMESPACES.path("", ns))
        until(lambda: api.request("GET", k.NAMESPACES.path("", ns)).code == 404, 60)
    assert not server.fish


@pytest.fixture
def pod(api, ns):
    """The name of the one pod of the Deployment `web`."""
    container = {"name": "web", "image": "web", "resources": {"requests": {"cpu": "100m"}}}
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    api.create(k.DEPLOYMENTS.path(ns), {"metadata": {"name": "web"}, "spec": spec})
    until(lambda: api.get(k.DEPLOYMENTS.path(ns, "web"))["status"].get("readyReplicas"))
    return api.items(k.PODS.path(ns))[0]["metadata"]["name"]


def expect_three_replicas(api, ns, source, **metric):
    """Of an autoscaler that wants 10 for each pod."""
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    metric["target"] = {"type": "AverageValue", "averageValue": "10"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3, "metrics": [{"type": source, source.lower(): metric}]}
    api.create(k.HORIZONTAL_POD_AUTOSCALERS.path(ns), {"metadata": {"name": "web"}, "spec": spec})
    until(lambda: api.get(k.DEPLOYMENTS.path(ns, "web"))["spec"]["replicas"] == 3, 60)


def test_a_users_metrics_server_replaces_the_built_in_one(cluster, api, server, ns, pod):
    usage = {"name": "web", "usage": {"cpu": "1", "memory": "30"}}
    item = {"metadata": {"name": pod, "namespace": ns}, "timestamp": "2025-01-02T03:04:05Z", "window": "15s"}
    listing = {"kind": "PodMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "metadata": {}}
    server.pages[k.POD_METRICS.path(ns)] = {**listing, "items": [{**item, "containers": [usage]}]}
    server.serve(
        "metrics.k8s.io/v1beta1", {"name": "pods", "kind": "PodMetrics", "namespaced": True, "verbs": ["list"]}
    )
    with registered(api, server.api_service("metrics.k8s.io/v1beta1")):
        assert [each["resource"] for each in versions_of(api, "metrics.k8s.io")[0]["resources"]] == ["pods"]
        assert "1000m" in cluster.kubectl("top", "pods", "-n", ns).stdout
        expect_three_replicas(api, ns, "Resource", name="memory")
    assert len(api.items(k.NODE_METRICS.path())) == 1


def test_an_autoscaler_reads_custom_metrics(api, server, ns, pod):
    api_version = "custom.metrics.k8s.io/v1beta2"
    server.serve(api_version, {"name": "pods/jobs", "kind": "MetricValueList", "namespaced": True, "verbs": ["get"]})
    item = {"describedObject": {"name": pod}, "value": "30"}
    server.pages[f"/apis/{api_version}/namespaces/{ns}/pods/*/jobs"] = {"items": [item]}
    with registered(api, server.api_service(api_version)):
        expect_three_replicas(api, ns, "Pods", metric={"name": "jobs"})


def test_an_autoscaler_reads_external_metrics(api, server, ns, pod):
    api_version = "external.metrics.k8s.io/v1beta1"
    server.serve(api_version)
    server.pages[f"/apis/{api_version}/namespaces/{ns}/jobs"] = {"items": [{"value": "30"}]}
    with registered(api, server.api_service(api_version)):
        expect_three_replicas(api, ns, "External", metric={"name": "jobs"})


def test_a_write_to_an_api_services_status_leaves_its_labels(api):
    patch = {"metadata": {"labels": {"team": "shop"}}}
    written = api.call("PATCH", k.API_SERVICES.path("", "v1.apps", "status"), patch, dryRun="All")
    assert "team" not in written["metadata"]["labels"]


def test_local_api_services_follow_definitions_and_are_stored_only_when_written(cluster, api):
    def stored():
        return (
            'apiserver_storage_objects{resource="apiservices.apiregistration.k8s.io"} 1'
            in cluster.kubectl("get", "--raw", "/metrics").stdout
        )

    path = k.API_SERVICES.path("", "v2.local.test")
    definition = versioned_definition("local.test", {"url": "https://localhost"})
    start = api.get(k.API_SERVICES.path())["metadata"]["resourceVersion"]
    with api.watch(k.API_SERVICES.path(), resourceVersion=start, fieldSelector="metadata.name=v2.local.test") as events:
        api.create(k.CUSTOM_RESOURCE_DEFINITIONS.path(), definition)
        added = next(events)
        assert added == {"type": "ADDED", "object": api.get(path)}
        assert (
            api.request("POST", k.API_SERVICES.path(), {**added["object"], "metadata": {"name": "v2.local.test"}}).code
            == 409
        )
        cluster.kubectl("delete", "apiservice", "v2.local.test")
        assert not stored()
        api.call("PATCH", path, {"metadata": {"labels": {"mine": "yes"}}})
        assert next(events)["type"] == "MODIFIED" and stored()
        api.call("DELETE", path)
        assert [next(events)["type"] for _ in range(2)] == ["DELETED", "ADDED"]
        api.call("DELETE", k.CUSTOM_RESOURCE_DEFINITIONS.path("", "gadgets.local.test"))
        assert next(events)["type"] == "DELETED"


def test_a_built_in_version_cannot_be_handed_over(api, server):
    reply = api.request("PATCH", k.API_SERVICES.path("", "v1.apps"), {"spec": server.api_service("apps/v1")["spec"]})
    assert (reply.code, reply.json["details"]["causes"][0]["field"]) == (422, "spec.service")


def test_the_front_proxy_outlives_a_restart_and_is_no_user_of_the_cluster(tmp_path):
    with Hushkube(tmp_path / "data") as cluster:
        api = cluster.api()
        published = api.get(AUTHENTICATION)
        lead_to_loopback(api)
        with running_extension(tmp_path, published["data"]["requestheader-client-ca-file"]) as server:
            server.serve("sea.test/v1", FISH)
            with registered(api, server.api_service("sea.test/v1")) as name:
                before = api.get(k.API_SERVICES.path("", name))
                cluster.stop()
                cluster.start()
                until(lambda: versions_of(api, "sea.test")[0]["freshness"] == "Current")
                assert api.items(f"{SEA}/fish") == []
                assert (api.get(AUTHENTICATION), api.get(k.API_SERVICES.path("", name))) == (published, before)
        keys = cluster.folder / "pki"
        pem = client_pem(ApiSettings(authority=(b"", (keys / "ca.key").read_bytes())))
        api.tls = api.credentials._replace(client_pem=pem).tls()
        with pytest.raises(OSError):  # noqa: PT011
            api.get("/version")
