"""`metrics.k8s.io`, and the two URLs of a node's proxy that tell of usage."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hushkube.api.kinds import NODE_METRICS, POD_METRICS, PODS
from hushkube.api.status import BadRequest, NotFound
from hushkube.link import messages as m
from hushkube.link.summary import ContainerStats, CpuStats, MemoryStats, NodeStats, PodReference, PodStats, Summary
from hushkube.server.handlers.streams import summaries
from tests.rigs.api import account_token
from tests.rigs.bodies import define, definition, named, names, pod
from tests.rigs.cluster import running_cluster
from tests.rigs.limits import stated
from tests.rigs.nodes import container, hollow, make_default_account, running_node
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import eventually, until

GROUP = "/apis/metrics.k8s.io/v1beta1"
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """`web` is on a node of the server's process, and `db` on one of a fleet that has a link over the network."""
    folder = tmp_path_factory.mktemp("metrics")
    with (
        Hushkube(folder / "data", "--store", "memory", "--hollow-nodes", "1") as cluster,
        agent(cluster, "hollow", "--nodes", "2", "--prefix", "far", log=folder / "fleet.log"),
    ):
        api = cluster.api()
        until(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default"))
        until(lambda: len(api.items("/api/v1/nodes")) == 3)
        both = [container(name="app"), container(name="proxy")]
        for name, node, containers, usage in (
            ("web", "hollow-0", both, hollow(cpu_usage="250m", memory_usage="64Mi", cpu_usage__proxy="10m")),
            ("db", "far-1", both[:1], hollow(cpu_usage="2", memory_usage="1Gi", disk_usage="5Mi")),
            ("slow", "far-0", both[:1], hollow(start_delay="1h")),
        ):
            metadata = {"name": name, "labels": {"app": name}, "annotations": usage}
            api.create(
                PODS.path("default"), {"metadata": metadata, "spec": {"nodeName": node, "containers": containers}}
            )
        cluster.kubectl("wait", "--for=condition=Ready", "pod/web", "pod/db")
        yield cluster


def rows(done):
    return [line.split() for line in done.stdout.splitlines()[1:]]


def test_kubectl_top_shows_what_hollow_pods_are_said_to_use(cluster):
    assert rows(cluster.kubectl("top", "pods")) == [["db", "2000m", "1024Mi"], ["web", "260m", "128Mi"]]
    by_container = [["web", "app", "250m", "64Mi"], ["web", "proxy", "10m", "64Mi"]]
    assert rows(cluster.kubectl("top", "pod", "web", "--containers")) == by_container
    assert rows(cluster.kubectl("top", "nodes")) == [
        ["far-0", "0m", "0%", "0Mi", "0%"],
        ["far-1", "2000m", "6%", "1024Mi", "0%"],
        ["hollow-0", "260m", "0%", "128Mi", "0%"],
    ]


def test_selectors_tables_and_schemas_work_and_nothing_is_stored(cluster):
    api = cluster.api()
    assert names(api.items(f"{GROUP}/pods", labelSelector="app in (db,slow)")) == ["db"]
    assert names(api.items(f"{GROUP}/namespaces/default/pods", fieldSelector="metadata.name!=db")) == ["web"]
    assert api.items(f"{GROUP}/namespaces/kube-system/pods") == []
    assert names(api.items(f"{GROUP}/nodes", labelSelector="kubernetes.io/hostname=far-1")) == ["far-1"]
    assert api.get(f"{GROUP}/namespaces/default/pods/web")["metadata"]["labels"] == {"app": "web"}
    table = api.call("GET", f"{GROUP}/pods", headers=TABLE)
    assert [column["name"] for column in table["columnDefinitions"]] == ["Name", "cpu", "memory", "Window"]
    assert [row["cells"] for row in table["rows"]] == [["db", "2", "1Gi", "0s"], ["web", "260m", "128Mi", "0s"]]
    assert rows(cluster.kubectl("get", "nodemetrics", "far-1")) == [["far-1", "2", "1Gi", "0s"]]
    assert "containers" in cluster.kubectl("explain", "podmetrics").stdout

    def stores_nothing():
        before = api.get(PODS.path())["metadata"]["resourceVersion"]
        api.get(f"{GROUP}/pods")
        return api.get(PODS.path())["metadata"]["resourceVersion"] == before

    until(stores_nothing)  # once the slow pod's first status is in


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [
        ("GET", "/namespaces/default/pods/slow", 404),
        ("GET", "/namespaces/other/pods/web", 404),
        ("GET", "/nodes/none", 404),
        ("GET", "/pods?fieldSelector=spec.nodeName%3Dfar-1", 400),
        ("GET", "/pods?watch=true", 405),
        ("POST", "/namespaces/default/pods", 405),
        ("DELETE", "/nodes/far-1", 405),
    ],
)
def test_what_cannot_be_answered_is_refused(cluster, method, path, code):
    assert cluster.api().request(method, GROUP + path).code == code


def test_whoever_may_view_a_namespace_may_see_its_usage_and_no_other(cluster):
    api = cluster.api()
    viewer = {"Authorization": f"Bearer {account_token(api, 'viewer')}"}
    assert api.request("GET", f"{GROUP}/namespaces/default/pods", headers=viewer).code == 403
    cluster.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--serviceaccount=default:viewer")
    until(lambda: api.request("GET", f"{GROUP}/namespaces/default/pods", headers=viewer).code == 200)
    for path in (f"{GROUP}/pods", f"{GROUP}/nodes", "/api/v1/nodes/far-1/proxy/stats/summary"):
        assert api.request("GET", path, headers=viewer).code == 403


def test_a_node_with_no_port_answers_a_kubelets_urls_through_the_proxy(cluster):
    api = cluster.api()
    summary = api.get("/api/v1/nodes/far-1/proxy/stats/summary")
    [db] = summary["pods"]
    assert summary["node"]["memory"]["availableBytes"] == 255 << 30
    assert db["podRef"]["name"] == "db" and db["ephemeral-storage"]["usedBytes"] == 5 << 20
    assert db["containers"][0]["cpu"]["usageNanoCores"] == 2 * 10**9
    text = api.request("GET", "/api/v1/nodes/far-1/proxy/metrics/resource").data.decode()
    samples = {sample.name: sample for family in text_string_to_metric_families(text) for sample in family.samples}
    memory = samples["container_memory_working_set_bytes"]
    assert (memory.labels, memory.value) == ({"container": "app", "namespace": "default", "pod": "db"}, 1 << 30)
    assert samples["node_cpu_usage_seconds_total"].value == samples["pod_cpu_usage_seconds_total"].value > 0
    assert api.request("POST", "/api/v1/nodes/far-1/proxy/stats/summary").code == 405
    assert b"/stats/summary" in api.request("GET", "/api/v1/nodes/far-1/proxy/configz").data


def test_a_node_without_a_link_is_asked_at_its_port(tmp_path):
    flags = "--name", "real", "--data-dir", tmp_path / "node", "--heartbeat", "lease", "--address", "127.0.0.1"
    with (
        Hushkube(tmp_path / "data", "--store", "memory") as cluster,
        agent(cluster, "node", *flags, log=tmp_path / "node.log"),
    ):
        api = cluster.api()
        until(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default"))
        api.create(PODS.path("default"), {**named("busy"), "spec": {"containers": [container()]}})
        [main] = until(lambda: api.get(f"{GROUP}/namespaces/default/pods/busy"))["containers"]
        assert main["usage"]["memory"] != "0"
        assert until(lambda: api.get(f"{GROUP}/nodes/real"))["usage"]["memory"] != "0"
        assert b'pod="busy"' in api.request("GET", "/api/v1/nodes/real/proxy/metrics/resource").data


@asynccontextmanager
async def bare_agent(cluster, node, *, measures):
    """A link whose frames the test reads and writes itself, with a running pod that is named as its node."""
    async with cluster.dialer.link() as link:
        await link.send([m.Attach(node, {"metadata": {"name": node}}, measures=measures)])
        await eventually(lambda: node in cluster.plane.hub.attached())
        await make_default_account(cluster)
        await cluster.client.create(PODS, pod(node, nodeName=node))
        await cluster.client.patch(PODS, "default", node, {"status": {"phase": "Running"}}, subresource="status")
        yield link


async def asked(link):
    while True:
        for message in await link.receive():
            if isinstance(message, m.Ping):
                await link.send([m.Pong()])
            if isinstance(message, m.Open):
                return message


@pytest.mark.virtual_time
async def test_an_agent_of_an_earlier_release_is_never_sent_the_request_that_would_break_its_link():
    async with running_cluster("") as cluster, bare_agent(cluster, "old", measures=False) as link:
        assert await cluster.client.list(POD_METRICS) == await cluster.client.list(NODE_METRICS) == []
        with pytest.raises(BadRequest, match="too old to measure"):
            await summaries.summary_of(cluster.plane.hub, "old", disk=False)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asked(link), 5)


def test_a_server_of_an_earlier_release_can_read_an_attach():
    class ReleasedAttach(m.Message, frozen=True, tag="Attach"):
        node: str
        template: object

    assert msgspec.json.decode(msgspec.json.encode(m.Attach("n", {}, measures=True)), type=ReleasedAttach).node == "n"


def summary(node, *pods):
    containers = [ContainerStats("main", None, CpuStats(usage_nano_cores=5), MemoryStats(working_set_bytes=1024))]
    listed = [PodStats(PodReference(name, "default", ""), None, containers) for name in pods]
    return msgspec.json.encode(Summary(NodeStats(node), listed))


@pytest.mark.virtual_time
@pytest.mark.parametrize(
    ("answer", "listed"),
    [
        (summary("a", "a", "b", "a"), ["a"]),
        (summary("b", "b"), []),
        (summary("a", "a").replace(b":5", b":-5"), []),
        (summary("a", "a").replace(b"usageNanoCores", b"other"), []),
        (b"<html>", []),
    ],
)
async def test_a_node_is_believed_only_about_its_own_pods_and_only_if_it_makes_sense(answer, listed):
    async with (
        running_cluster("") as cluster,
        bare_agent(cluster, "a", measures=True) as link,
        bare_agent(cluster, "b", measures=False),
    ):
        listing = asyncio.ensure_future(cluster.client.list(POD_METRICS))
        async with cluster.dialer.stream((await asked(link)).id) as stream:
            for frame in (b"\x05", b"\x01" + answer, b"\x03" + json.dumps({"status": "Success"}).encode()):
                await stream.send(frame)
            assert names(await listing) == listed


@pytest.mark.virtual_time
async def test_a_node_that_does_not_answer_holds_a_list_up_only_so_long():
    async with running_cluster("", hollow_nodes=1) as cluster, bare_agent(cluster, "mute", measures=True):
        began = cluster.env.clock.monotonic()
        assert names(await cluster.client.list(NODE_METRICS)) == ["hollow-0"]
        assert cluster.env.clock.monotonic() - began == pytest.approx(stated("The wait for a node's usage"), abs=0.1)


@pytest.mark.virtual_time
async def test_a_node_measures_nothing_until_it_is_asked_and_follows_the_annotation(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a")
        await pods.until("a")
        assert "stats" not in vars(pods.agent.node_agent)
        await pods.annotate("a", cpu_usage="1.5")
        await asyncio.sleep(0.1)
        [only] = (await pods.client.get(POD_METRICS, "default", "a"))["containers"]
        assert only["usage"] == {"cpu": "1500m", "memory": "0"}


@pytest.mark.virtual_time
async def test_a_new_cluster_need_not_rewrite_its_roles_for_it():
    async with running_cluster("clusterrole-aggregation") as cluster:
        await asyncio.sleep(1)
        assert cluster.env.metrics.total("hushkube_local_requests_total", verb="PUT", resource="clusterroles") == 0


@pytest.mark.virtual_time
async def test_the_group_can_be_left_out():
    async with running_cluster("") as cluster:
        cluster.settings = replace(cluster.settings, metrics_api=False)
        await cluster.restart()
        assert POD_METRICS not in cluster.registry.catalog.served()
        with pytest.raises(NotFound):
            await cluster.client.list(POD_METRICS)


@pytest.mark.virtual_time
async def test_a_definition_that_stands_in_for_the_kind_keeps_working():
    body = definition("pods", "PodMetrics", ("v1beta1",), group="metrics.k8s.io")
    body["metadata"] = {"name": "pods.metrics.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    async with running_cluster("") as cluster:
        [kind] = await define(cluster, body)
        await cluster.client.create(kind, named("made-up"))
        assert names(await cluster.client.list(kind)) == ["made-up"]
        assert [*cluster.registry.catalog.served()].count(kind) == 1
