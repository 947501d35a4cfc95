import asyncio
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hushkube.api.kinds import NODES, PODS, PRIORITY_CLASSES
from hushkube.api.objects import find_condition, has_condition, is_finished, parse_time
from hushkube.cli import eviction, up
from hushkube.node.agent.eviction import policy
from hushkube.node.runtimes.hollow.meter import HollowMeter
from hushkube.node.runtimes.meter import FolderMeter, Footprint, footprint_of
from hushkube.node.sandbox.meter import MachineUsage, Room
from tests.rigs.containers import containerd_ready
from tests.rigs.images import image_file
from tests.rigs.nodes import NODE, POLITE, container, hollow, logs, main, running_node, started
from tests.rigs.process import Hushkube
from tests.rigs.waiting import eventually, until

virtual_time = pytest.mark.virtual_time
MI = 1 << 20
GI = 1 << 30
SMALL = {"memory": "1Gi", "ephemeral-storage": "1Gi"}


@pytest.mark.parametrize(
    ("capacity", "available", "used_by_pods", "added_by_pods", "is_short"),
    [
        (500 * GI, 5 * GI, 50 * MI, 50 * MI, False),
        (500 * GI, 0, 50 * MI, 50 * MI, False),
        (500 * GI, 500 * MI, 2 * GI, 2 * GI, False),
        (500 * GI, 2 * GI, 400 * GI, 0, False),
        (500 * GI, 0, 2 * GI, 0, False),
        (500 * GI, 100 * MI, 2 * GI, 200 * MI, False),
        (500 * GI, 50 * MI, 2 * GI, 900 * MI, True),
        (500 * GI, 900 * MI, 400 * GI, 0, True),
        (64 * MI, 1 * MI, 0, 0, False),
        (64 * MI, 0, 3 * MI, 0, True),
    ],
)
def test_by_default_a_disk_is_short_only_if_the_pods_have_filled_it(
    capacity, available, used_by_pods, added_by_pods, is_short
):
    disk = Room(capacity, available)
    threshold = policy.default_disk_threshold(disk, used_by_pods, added_by_pods)
    assert (policy.may_lack_disk(disk) and available < threshold) == is_short


@virtual_time
async def test_a_pod_keeps_its_files_while_something_else_fills_the_disk(tmp_path, monkeypatch):
    disk = {"available": 50 * GI}

    def machine(meter):
        return MachineUsage(0, Room(16 * GI, 8 * GI), Room(500 * GI, disk["available"]))

    monkeypatch.setattr(HollowMeter, "machine", machine)
    async with running_node(tmp_path) as pods:
        await pods.run("database", annotations=hollow(disk_usage="1Gi"))
        for available, used, gone in (
            (900 * MI, "1Gi", []),
            (50 * GI, "2Gi", []),
            (0, "3Gi", []),
            (10 * MI, "4Gi", ["database"]),
        ):
            await asyncio.sleep(60)
            disk["available"] = available
            await pods.annotate("database", disk_usage=used)
            await asyncio.sleep(60)
            assert await evicted(pods) == gone


def asking(side="requests", name="main", script=POLITE, **amounts):
    return container(script, name, resources={side: {key.replace("_", "-"): text for key, text in amounts.items()}})


async def node(pods):
    return await pods.client.get(NODES, "", NODE)


async def evicted(pods):
    return sorted(pod["metadata"]["name"] for pod in await pods.all() if pod["status"].get("reason") == "Evicted")


@virtual_time
@pytest.mark.parametrize(
    ("resource", "usage", "condition", "taint"),
    [
        ("memory", "memory_usage", "MemoryPressure", "memory-pressure"),
        ("ephemeral-storage", "disk_usage", "DiskPressure", "disk-pressure"),
    ],
)
async def test_pods_go_one_at_a_time_in_the_kubelets_order(tmp_path, resource, usage, condition, taint):
    async with running_node(tmp_path, controllers="nodelifecycle", capacity=SMALL) as pods:
        await pods.client.create(PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 10})
        for name, request, used, priority in (
            ("within", "300Mi", "200Mi", None),
            ("important", "0", "300Mi", "high"),
            ("little-above", "150Mi", "200Mi", None),
            ("far-above", "10Mi", "100Mi", None),
            ("critical", "0", "100Mi", "system-node-critical"),
        ):
            spec = asking(**{resource: request})
            await pods.run(name, spec, annotations=hollow(**{usage: used}), priorityClassName=priority)
        await asyncio.sleep(60)
        assert await evicted(pods) == [] and not has_condition(await node(pods), condition)
        await pods.annotate("critical", **{usage: "400Mi"})
        await asyncio.sleep(60)
        assert await evicted(pods) == ["far-above", "little-above"]
        pod = await pods.get("far-above")
        message = (
            f"The node was low on resource: {resource}. Threshold quantity: 0, available: 0. "
            f"Container main was using 100Mi, request is 10Mi, has larger consumption of {resource}. "
        )
        assert (pod["status"]["phase"], pod["status"]["message"]) == ("Failed", message)
        assert find_condition(pod, "DisruptionTarget")["reason"] == "TerminationByKubelet"
        assert [each["key"] for each in (await node(pods))["spec"]["taints"]] == [f"node.kubernetes.io/{taint}"]
        await pods.annotate("critical", **{usage: "2Gi"})
        await asyncio.sleep(60)
        order = [event["involvedObject"]["name"] for event in sorted(await pods.events("Evicted"), key=when)]
        assert order == ["far-above", "little-above", "important", "within"]
        assert await pods.events("EvictionThresholdMet")


def when(event):
    return event["firstTimestamp"]


@virtual_time
async def test_a_node_under_pressure_rejects_pods_until_five_minutes_after_it(tmp_path):
    async with running_node(tmp_path, capacity=SMALL) as pods:
        await pods.run("hog", annotations=hollow(memory_usage="2Gi"))
        await pods.until("hog", is_finished)
        await pods.run("best-effort")
        await pods.run("tolerant", tolerations=[{"operator": "Exists"}])
        await pods.run("burstable", asking(cpu="1m"))
        await asyncio.sleep(290)
        assert await evicted(pods) == ["best-effort", "hog"] and has_condition(await node(pods), "MemoryPressure")
        message = "Pod was rejected: The node had condition: [MemoryPressure]. "
        assert (await pods.get("best-effort"))["status"]["message"] == message
        await asyncio.sleep(20)
        assert not has_condition(await node(pods), "MemoryPressure")
        assert await pods.events("NodeHasInsufficientMemory") and await pods.events("NodeHasSufficientMemory")
        assert pods.cluster.env.clock.until_next_timer() is None


@virtual_time
@pytest.mark.parametrize(
    ("thresholds", "gone"), [({}, []), ({"nodefs.available": "1"}, []), ({"memory.available": "60%"}, ["a"])]
)
async def test_thresholds_of_the_users_replace_the_defaults(tmp_path, thresholds, gone):
    async with running_node(tmp_path, capacity=SMALL, eviction_hard=thresholds) as pods:
        await pods.run("a", annotations=hollow(memory_usage="500Mi" if gone else "2Gi"))
        await asyncio.sleep(60)
        assert await evicted(pods) == gone


@virtual_time
async def test_a_soft_threshold_raises_the_condition_at_once_and_evicts_after_an_unbroken_grace_period(tmp_path):
    soft = {"eviction_soft": {"memory.available": "50%"}, "eviction_soft_grace_period": {"memory.available": 90}}
    async with running_node(tmp_path, capacity=SMALL, **soft) as pods:
        await pods.run("a")
        for used in ("600Mi", "100Mi", "600Mi"):
            await pods.annotate("a", memory_usage=used)
            await asyncio.sleep(80)
            assert await evicted(pods) == [] and has_condition(await node(pods), "MemoryPressure")
        await asyncio.sleep(20)
        assert "Threshold quantity: 512Mi, available: 424Mi" in (await pods.get("a"))["status"]["message"]


@virtual_time
@pytest.mark.parametrize(
    ("used", "own", "most", "expected"),
    [("600Mi", 30, 20, 20), ("600Mi", 10, 20, 10), ("600Mi", 30, 0, 1), ("2Gi", 30, 20, 1)],
)
async def test_only_after_a_soft_threshold_a_pod_gets_time_to_stop(tmp_path, used, own, most, expected):
    soft = {"eviction_soft": {"memory.available": "50%"}, "eviction_soft_grace_period": {"memory.available": 5}}
    async with running_node(tmp_path, capacity=SMALL, eviction_max_pod_grace_period=most, **soft) as pods:
        await pods.run("a", annotations=hollow(memory_usage=used, stop_time="1h"), terminationGracePeriodSeconds=own)
        pod = await pods.until("a", is_finished)
        [event] = await pods.events("Evicted")
        ended = main(pod)["state"]["terminated"]["finishedAt"]
        assert parse_time(ended) - parse_time(when(event)) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(
    ("signal", "resource", "condition", "script"),
    [
        ("pid.available", "pids", "PIDPressure", "for n in 1 2 3 4 5 6 7 8; do sleep 999 & done"),
        ("nodefs.inodesFree", "inodes", "DiskPressure", "cd /scratch; touch 1 2 3 4 5 6 7 8"),
    ],
)
async def test_for_process_ids_or_inodes_the_pod_that_has_most_goes(
    tmp_path, monkeypatch, signal, resource, condition, script
):
    left = {resource: 500}
    measure = FolderMeter.machine

    def machine(meter):
        short = {name: Room(1000, available) for name, available in left.items()}
        left[resource] = 500  # the first eviction ends the shortage
        return measure(meter)._replace(**short)

    monkeypatch.setattr(FolderMeter, "machine", machine)
    async with running_node(tmp_path, "process", eviction_hard={signal: "10%"}) as pods:
        volumes = [{"name": "scratch", "emptyDir": {}}]
        for name, first in (("modest", "true"), ("greedy", script), ("plain", "true")):
            await pods.run(name, container(f"{first}; {POLITE}", **SCRATCH), volumes=volumes)
            await started(pods, name)
        left[resource] = 7
        message = (await pods.until("greedy", is_finished))["status"]["message"]
        assert message == f"The node was low on resource: {resource}. Threshold quantity: 100, available: 7. "
        assert has_condition(await node(pods), condition)
        late = await pods.finish("late", asking(cpu="1m"))
        assert late["status"]["message"] == f"Pod was rejected: The node had condition: [{condition}]. "
        assert await evicted(pods) == ["greedy", "late"]


def test_a_machine_has_some_process_ids_left(tmp_path):
    pids = FolderMeter(tmp_path).machine().pids
    assert 0 < pids.available < pids.capacity


@virtual_time
async def test_a_hollow_node_whose_pods_use_nothing_never_looks(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.run("a")
        await pods.until("a")
        assert pods.agent.node_agent.eviction is None


@virtual_time
@pytest.mark.parametrize(
    ("used", "message"),
    [
        ("1Mi", None),
        ("2Mi", 'Container main exceeded its local ephemeral storage limit "1Mi". '),
        ("5Mi", "Pod ephemeral local storage usage exceeds the total limit of containers 4Mi. "),
    ],
)
async def test_a_pod_past_its_limit_on_storage_is_evicted_and_that_is_no_disruption(tmp_path, used, message):
    async with running_node(tmp_path) as pods:
        both = asking("limits", ephemeral_storage="1Mi"), asking("limits", "other", ephemeral_storage="3Mi")
        await pods.run("a", *both, annotations=hollow(disk_usage__main=used))
        await asyncio.sleep(60)
        pod = await pods.get("a")
        assert pod["status"].get("message") == message and not has_condition(pod, "DisruptionTarget")
        assert not has_condition(await node(pods), "DiskPressure")


def writing(megabytes, path):
    return f"head -c {megabytes * MI} /dev/zero >{path}; {POLITE}"


SCRATCH = {"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}


@pytest.fixture(params=["process", "image", "containerd"])
def real_node(request, tmp_path):
    if request.param == "containerd":
        with containerd_ready(tmp_path) as needed:
            yield running_node(tmp_path, **{"runtime": "containerd", **needed})
    else:
        images = (image_file(tmp_path, "none"),) if request.param == "image" else ()
        yield running_node(tmp_path, request.param, images=images)


async def test_an_empty_dir_past_its_size_is_removed_with_its_pod_and_the_log_stays(tmp_path, real_node):
    async with real_node as pods:
        for name, megabytes in (("modest", 1), ("greedy", 3)):
            volumes = [{"name": "scratch", "emptyDir": {"sizeLimit": "2Mi"}}]
            script = "echo hello; " + writing(megabytes, "/scratch/file")
            await pods.run(name, container(script, **SCRATCH), volumes=volumes)
        greedy = await pods.until("greedy", is_finished)
        assert greedy["status"]["message"] == 'Usage of EmptyDir volume "scratch" exceeds the limit "2Mi". '
        await started(pods, "modest")
        await eventually(
            lambda: [file.stat().st_size for file in tmp_path.glob("data/node/pods/*/volumes/*/file")] == [MI]
        )
        assert "hello" in await logs(pods, "greedy")
        assert await evicted(pods) == ["greedy"] and not await pods.events("FieldsIgnored")


@pytest.mark.parametrize("overlay", [True, False])
async def test_what_a_container_writes_counts_and_its_image_does_not(tmp_path, overlay):
    images = (image_file(tmp_path, "none", {"ballast": os.urandom(3 * MI)}),)
    async with running_node(tmp_path, "image", images=images) as pods:
        pods.agent.node_agent.runtime._has_overlay = overlay
        await pods.run("modest", asking("limits", script=writing(1, "/file"), ephemeral_storage="2Mi"))
        await started(pods, "modest")
        await pods.run("greedy", asking("limits", script=writing(3, "/file"), ephemeral_storage="2Mi"))
        await pods.until("greedy", is_finished)
        await eventually(lambda: len([*tmp_path.glob("data/node/pods/*/runs/*/container")]) == 1)
        assert await evicted(pods) == ["greedy"]


async def test_real_pods_that_use_more_memory_than_the_node_offers_lose_the_largest(tmp_path):
    async with running_node(tmp_path, "process", capacity={"memory": "30Mi"}) as pods:
        await pods.run("modest")
        await started(pods, "modest")
        await pods.run("greedy", container(f"big=$(head -c {40 * MI} /dev/zero | tr '\\0' x); {POLITE}"))
        assert has_condition(await pods.until("greedy", is_finished), "DisruptionTarget")
        assert await evicted(pods) == ["greedy"]


def test_a_disk_that_is_full_of_other_things_evicts_only_the_pod_that_fills_the_rest(tmp_path):
    disk = tmp_path / "data/node"
    disk.mkdir(parents=True)
    cluster = Hushkube(tmp_path / "data", "--store", "memory", runtime="process")
    small_disk = (
        f'mount -t tmpfs -o size=100m,mode=700 disk {disk} && head -c {96 * MI} /dev/zero >{disk}/other && exec "$@"'
    )
    cluster.argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", small_disk, "sh", *cluster.argv]
    with cluster:
        api = cluster.api()
        until(lambda: api.get("/api/v1/namespaces/default/serviceaccounts/default"))

        def run(name, script, **empty_dir):
            volumes = [{"name": "scratch", "emptyDir": empty_dir}]
            spec = {"containers": [container(script, **SCRATCH)], "volumes": volumes}
            api.create(PODS.path("default"), {"metadata": {"name": name}, "spec": spec})

        def status(name):
            return api.get(PODS.path("default", name))["status"]

        run("modest", POLITE)
        cluster.kubectl("wait", "--for=condition=Ready", "pod/modest")
        run("witness", "echo more than nothing >/scratch/file; " + POLITE, sizeLimit="1")
        until(lambda: status("witness")["phase"] == "Failed")  # so the node has looked
        assert not has_condition(api.items(NODES.path())[0], "DiskPressure")
        run("greedy", writing(8, "/scratch/file"))
        until(lambda: status("greedy")["phase"] == "Failed")
        assert "low on resource: ephemeral-storage" in status("greedy")["message"]
        [name] = (each["metadata"]["name"] for each in api.items(NODES.path()) if has_condition(each, "DiskPressure"))
        summary = f"/api/v1/nodes/{name}/proxy/stats/summary"
        until(lambda: api.get(summary)["node"]["fs"]["availableBytes"] > 3 * MI)
        assert status("modest")["phase"] == "Running"


def test_files_are_counted_as_du_counts_them(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/file").write_bytes(os.urandom(MI))
    (tmp_path / "a/twin").hardlink_to(tmp_path / "a/b/file")
    (tmp_path / "a/out").symlink_to("/usr")
    with open(tmp_path / "a/sparse", "wb") as file:
        file.truncate(GI)
    counted = [subprocess.check_output(["du", "-sx", unit, tmp_path / "a"]) for unit in ("-B1", "--inodes")]
    assert footprint_of(tmp_path / "a") == Footprint(*(int(each.split()[0]) for each in counted))
    assert footprint_of(tmp_path / "none") == Footprint(0, 0)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("imagefs.available<1Gi", "must begin with one of memory.available, nodefs.available"),
        ("memory.available=1Gi", "must begin with"),
        ("memory.available<lots", "must end with a quantity"),
        ("memory.available<", "must end with a quantity"),
        ("nodefs.available<101%", "must end with a quantity"),
    ],
)
def test_a_bad_threshold_is_refused(text, hint):
    result = CliRunner().invoke(up.command, ["--eviction-hard", text])
    assert result.exit_code == 2 and hint in result.output


@pytest.mark.parametrize(
    ("periods", "hint"),
    [
        ("pid.available=soon", "is not a duration"),
        ("pid.available=-1m", "is not a duration"),
        ("pid.available<1m", "and then ="),
        ("memory.available=1m", "needs a time for pid.available"),
    ],
)
def test_a_soft_threshold_without_a_good_grace_period_is_refused(tmp_path, periods, hint):
    flags = ["--data-dir", tmp_path, "--port=0", "--eviction-soft=pid.available<5%"]
    argv = [sys.executable, "-m", "hushkube", "up", *flags, f"--eviction-soft-grace-period={periods}"]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert result.returncode and hint in result.stderr


def test_the_command_line_takes_every_signal_that_a_node_knows():
    assert set(eviction.SIGNALS) == set(policy.SIGNALS.values())


def test_a_system_that_hides_its_process_ids_still_tells_of_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("hushkube.node.runtimes.meter.KERNEL_SETTINGS", tmp_path)
    machine = FolderMeter(tmp_path).machine()
    assert machine.memory.capacity and not machine.pids.capacity
