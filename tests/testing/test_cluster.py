"""`hushkube.testing`, used as its guide says."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hushkube.testing import Cluster, ClusterError, NotQuiet, RequestCount, WaitTimeout
from tests.rigs import bodies
from tests.rigs.api import Api
from tests.rigs.process import processes
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"
PROBED = {"readinessProbe": {"exec": {"command": ["true"]}}, "livenessProbe": {"exec": {"command": ["true"]}}}


def pod(name="a", **spec):
    return {"apiVersion": "v1", "kind": "Pod", **bodies.pod(name, **spec)}


def deployment(replicas):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": bodies.pod("")["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


def container(cluster):
    return cluster.get("pod/a")["status"]["containerStatuses"][0]


def readiness(cluster, node):
    return next(c["status"] for c in cluster.get(f"node/{node}")["status"]["conditions"] if c["type"] == "Ready")


@pytest.fixture
def cluster():
    with Cluster(nodes=3) as started:
        yield started


def test_clusters_are_ready_at_once_and_share_nothing(cluster):
    assert [node["spec"] for node in cluster.list("nodes")] == [{}] * 3
    cluster.apply(pod())
    with Cluster(0, controllers="*,-deployment") as other:
        other.apply(deployment(1))
        other.advance(seconds=5)
        assert other.list("pods") == other.list("rs") == []
        kubeconfig = other.kubeconfig
    assert not kubeconfig.exists() and cluster.wait_for("po/a", "Ready")


def test_a_wait_follows_an_object_a_list_or_an_absence(cluster):
    threading.Timer(0.05, cluster.apply, [deployment(4)]).start()
    assert cluster.wait_for("deploy/web", "Available")["kind"] == "Deployment"
    assert len(cluster.wait_for("pods", lambda pods: pods[3], labels="app=web")) == 4
    cluster.delete("deployments.apps/web")
    assert cluster.wait_for("pods", gone=True) is None


def test_a_wait_that_times_out_says_what_it_waited_for_and_what_it_saw(cluster):
    cluster.apply(pod("stuck", nodeSelector={"disk": "tape"}))
    with pytest.raises(WaitTimeout, match=r"(?s)waited 0\.2 s for pods/stuck to be Ready.*Unschedulable"):
        cluster.wait_for("pod/stuck", "Ready", timeout=0.2)
    with pytest.raises(WaitTimeout, match=r"(?s)test_cluster\.py:\d+.*KeyError\('podIP'\)"):
        cluster.wait_for("pod/stuck", lambda found: found["status"]["podIP"], timeout=0)
    with pytest.raises(WaitTimeout, match="did you mean stuck"):
        cluster.wait_for("pod/stuk", timeout=0)


def test_an_unknown_name_lists_the_near_ones(cluster, tmp_path):
    cluster.apply(pod("web-1"))
    (tmp_path / "bad.yaml").write_text("apiVersion: v1\nkind: Secret\nmetadata:\n  name: Bad\n")
    for call, words in (
        (lambda: cluster.kill_node("node0"), "did you mean node-0"),
        (lambda: cluster.crash_container("web"), "did you mean web-1"),
        (lambda: cluster.get("pod/web1"), "did you mean web-1"),
        (lambda: cluster.list("deploymnts"), "did you mean deployments"),
        (lambda: cluster.fail_requests(500, resource="pod"), "did you mean pod"),
        (lambda: cluster.fail_requests(200), ">= 400"),
        (lambda: cluster.fail_probe("web-1", "liveness"), "no liveness probe"),
        (lambda: cluster.apply(tmp_path / "bad.yaml"), r"bad\.yaml:4: .*metadata\.name"),
        (Cluster(controllers="*,-jobb").__enter__, "did you mean job"),
    ):
        with pytest.raises(ClusterError, match=words):
            call()


@pytest.mark.parametrize(("fault", "at_once"), [("kill_node", "Unknown"), ("freeze_node", "True")])
def test_a_lost_nodes_pods_move_when_time_passes_and_it_can_come_back(cluster, fault, at_once):
    def placement():
        return sorted(p["spec"]["nodeName"] for p in cluster.list("pods") if "deletionTimestamp" not in p["metadata"])

    cluster.apply(deployment(3))
    getattr(cluster, fault)("node-0")
    assert readiness(cluster, "node-0") == at_once
    cluster.advance(minutes=5)
    assert readiness(cluster, "node-0") == "Unknown" and placement() == ["node-0", "node-1", "node-2"]
    cluster.advance(minutes=1)
    assert len(placement()) == 3 and "node-0" not in placement() and len(cluster.list("pods")) == 4
    cluster.revive_node("node-0")
    assert (readiness(cluster, "node-0"), cluster.get("node/node-0")["spec"], len(cluster.list("pods"))) == (
        "True",
        {},
        3,
    )


@pytest.mark.parametrize("runtime", ["hollow", "process"])
def test_containers_crash_and_probes_fail_on_demand(runtime):
    with Cluster(runtime=runtime) as cluster:
        cluster.apply(pod(container={"command": ["sleep", "1000"], **PROBED}))
        cluster.wait_for("pod/a", "Ready")
        cluster.crash_container("a", exit_code=42)
        cluster.wait_for(
            "pod/a", lambda found: (first := found["status"]["containerStatuses"][0])["restartCount"] and first["ready"]
        )
        assert container(cluster)["lastState"]["terminated"]["exitCode"] == 42
        cluster.fail_probe("a", "readiness")
        cluster.advance(seconds=40)
        cluster.wait_for("pod/a", "Ready=False")
        cluster.fail_probe("a", "readiness", failing=False)
        cluster.wait_for("pod/a", "Ready")
        assert container(cluster)["restartCount"] == 1


def test_advancing_lives_through_every_schedule_and_ttl(cluster):
    job = {"ttlSecondsAfterFinished": 1800, "template": {"spec": bodies.pod("", restartPolicy="Never")["spec"]}}
    spec = {"schedule": "*/10 * * * *", "successfulJobsHistoryLimit": 100, "jobTemplate": {"spec": job}}
    cluster.apply({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "tick"}, "spec": spec})
    cluster.advance(minutes=50)
    made = [event for event in cluster.list("events") if event["involvedObject"]["kind"] == "CronJob"]
    assert sum(event["reason"] == "SuccessfulCreate" for event in made) == 5 and len(cluster.list("jobs")) == 3


def test_chosen_requests_fail_as_often_as_asked(cluster):
    api = Api(cluster.kubeconfig)
    cluster.fail_requests(429, verb="list", resource="pods", count=2)
    for_another = cluster.fail_requests(409, client="another", count=9)
    assert cluster.list("pods") == []
    replies = [api.request("GET", path) for path in ("/api/v1/nodes", PODS, PODS, PODS)]
    assert [reply.code for reply in replies] == [200, 429, 429, 200] and replies[1].headers["Retry-After"] == "1"
    for_another.end()


def test_a_dropped_watch_that_resumes_after_compaction_gets_410(cluster):
    api = Api(cluster.kubeconfig)
    start = api.get(PODS)["metadata"]["resourceVersion"]
    with api.watch(PODS, resourceVersion=start, allowWatchBookmarks="true") as events:
        cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}})
        cluster.compact()
        cluster.drop_watches()
        assert list(events) == []
    with api.watch(PODS, resourceVersion=start) as events:
        assert next(events)["object"]["code"] == 410


def test_requests_are_counted_and_a_noisy_client_is_named(cluster):
    api = Api(cluster.kubeconfig)
    with cluster.expect_quiet(seconds=0), api.watch(PODS):
        cluster.apply(pod())
    with pytest.raises(NotQuiet) as noise, cluster.expect_quiet(seconds=0, ignore=["nodes"]):  # noqa: PT012
        for _ in range(3):
            api.call("PATCH", f"{PODS}/a", {"metadata": {"labels": {"a": "b"}}})
        for path in (f"{PODS}/absent", PODS, f"{PODS}?labelSelector=a", "/api/v1/nodes"):
            api.request("GET", path)
    assert str(noise.value).splitlines()[1:] == [
        "  test: 3 x patch pods (2 changed nothing)",
        "  test: 2 x list pods (1 with no selector)",
        "  test: 1 x get pods (1 not found)",
    ]
    assert cluster.requests()[0] == RequestCount("test", "patch", "pods", 3, 2, 0, 0)


def test_only_an_administrator_may_cause_failures(cluster):
    reply = Api(cluster.kubeconfig).request("POST", "/hushkube/v1/testing/compact", {}, {"Impersonate-User": "guest"})
    assert reply.code == 403


async def test_an_async_cluster_leaves_the_loop_free():
    async with Cluster() as cluster:
        waiting = asyncio.ensure_future(cluster.wait_for("pod/a", "Running"))
        async with cluster.expect_quiet(seconds=0):
            await cluster.apply(pod())
        assert (await waiting)["spec"]["nodeName"] == "node-0"
        assert {name for name in dir(Cluster) if name[0] != "_"} == {name for name in dir(cluster) if name[0] != "_"}


def test_many_clusters_in_a_row_leave_nothing():
    def held():
        (host,) = (
            pid for pid in processes(lambda command, _: b"hushkube.testing" in command) if parent(pid) == os.getpid()
        )
        return [len(os.listdir(f"/proc/{pid}/{part}")) for pid in (os.getpid(), host) for part in ("fd", "task")]

    def parent(pid):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])

    def cycle(count):
        for _ in range(count):
            with Cluster(2) as cluster:
                cluster.apply(deployment(2))

    cycle(2)
    before = held()
    cycle(15)
    until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def test_nothing_outlives_a_test_process_that_is_killed(tmp_path):
    body = pod(container={"command": ["sleep", "1000"], "env": [{"name": "MARK", "value": str(tmp_path)}]})
    script = (
        "import time; from hushkube.testing import Cluster\n"
        f"with Cluster(runtime='process') as c: c.apply({body}); "
        "c.wait_for('po/a', 'Ready'); print(flush=True); time.sleep(60)"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path), "KUBECONFIG": str(tmp_path / "own"), "HOME": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, start_new_session=True
    ) as test:
        assert test.stdout.readline() == b"\n"
        os.killpg(test.pid, signal.SIGKILL)
    until(lambda: not processes(lambda command, environment: str(tmp_path).encode() in command + environment))
    assert list(tmp_path.iterdir()) == []


def test_quiet_is_not_granted_to_a_client_that_was_never_seen(cluster):
    Api(cluster.kubeconfig).get(PODS)
    with cluster.expect_quiet(seconds=0, client="test"):
        pass
    with pytest.raises(ClusterError, match="did you mean test"), cluster.expect_quiet(seconds=0, client="tests"):
        pass


def test_apply_returns_objects_in_the_order_given(cluster):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
    assert [obj["kind"] for obj in cluster.apply(deployment(0), namespace, namespace="shop")] == [
        "Deployment",
        "Namespace",
    ]


def test_a_call_that_would_mean_something_else_is_refused(cluster):
    async def never(node):
        return False

    for call, error, words in (
        (lambda: cluster.list("node/node-0"), ClusterError, "use `get`"),
        (lambda: cluster.wait_for("node/"), ClusterError, "no name"),
        (lambda: cluster.get("pod/a", namespace=""), ClusterError, "give the namespace"),
        (lambda: cluster.wait_for("node/node-0", never), TypeError, "not an async one"),
        (lambda: cluster.wait_for("node/node-0", True), TypeError, "not True"),
    ):
        with pytest.raises(error, match=words):
            call()


async def test_many_waits_do_not_hold_up_the_call_that_ends_them():
    async with Cluster() as cluster:
        waits = [cluster.wait_for("pod/a", timeout=float("inf")) for _ in range(33)]
        found = await asyncio.wait_for(asyncio.gather(*waits, cluster.apply(pod())), 60)
        assert [obj["metadata"]["name"] for obj in found[:-1]] == ["a"] * 33


def test_a_start_that_is_interrupted_leaves_the_other_clusters_running(cluster):
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    timer = threading.Timer(0.01, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            with Cluster(200):
                timer.join()
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    with Cluster(1) as other:
        assert (len(other.list("nodes")), len(cluster.list("nodes"))) == (1, 3)


def test_when_every_node_is_lost_pods_are_unready_but_stay():
    with Cluster() as cluster:
        cluster.apply(pod())
        cluster.kill_node("node-0")
        cluster.advance(hours=1)
        assert "deletionTimestamp" not in cluster.wait_for("pod/a", "Ready=False", timeout=0)["metadata"]
