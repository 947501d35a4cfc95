"""What a command sees, and how it starts and ends."""

import os
import signal
from pathlib import Path

import pytest

from hushkube.api.kinds import RESOURCE_CLAIMS
from hushkube.api.objects import is_finished
from hushkube.api.semantics.device_claims import consumer
from hushkube.link.messages import Exec
from hushkube.node.runtimes.process import driver
from hushkube.node.settings import NodeSettings
from tests.rigs.devices import resource_claim
from tests.rigs.nodes import container, logs, main, outcome, processes, running_node, shell, started, waiting_reason
from tests.rigs.waiting import eventually


@pytest.fixture
def nap():
    """A duration for `sleep` that no other process on the machine has."""
    return f"1000.{int.from_bytes(os.urandom(4))}"


async def test_this_system_allows_the_sandbox(tmp_path):
    assert await driver.refusal(NodeSettings("node", tmp_path)) is None


async def test_the_hosts_files_are_read_only_and_tmp_is_private(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", container(workingDir="/not/on/the/host"))
        await pods.until("a")
        listed = await shell(pods, "a", "awk '$4 ~ /^rw/ {print $2}' /proc/mounts")
        own = "/dev/pts /dev/shm /dev/termination-log /etc/hosts /not/on/the/host /proc /tmp /var/tmp"
        for_names = map(os.path.realpath, ("/etc/nsswitch.conf", "/etc/resolv.conf"))
        assert sorted(listed.split()) == sorted([*own.split(), *for_names])
        assert await shell(pods, "a", "ls -A /tmp; touch /tmp/x y; pwd; uname -n") == "/not/on/the/host\na\n"
        assert await shell(pods, "a", "mount -o remount,rw / 2>/dev/null || echo refused") == "refused\n"
        assert not Path("/not").exists()


async def test_hidden_files_and_folders_show_nothing(tmp_path):
    async with running_node(tmp_path, "process", hide=(Path("/usr/share"), Path("/etc/passwd"))) as pods:
        await pods.finish("a", container("ls -A /usr/share; cat /etc/passwd; echo end"))
        assert await logs(pods, "a") == "end\n"


async def test_variables_and_arguments_arrive_as_they_are(tmp_path):
    values = {"PLAIN": 'it\'s "$(x)" `y`\n\\', "with.dots-and": "dashes", "IFS": "!", "OPTIND": "no", "EMPTY": ""}
    variables = [{"name": name, "value": value} for name, value in values.items()]
    async with running_node(tmp_path, "process") as pods:
        await pods.finish("a", container(command=["printenv"], args=list(values), env=variables))
        assert await logs(pods, "a") == "".join(f"{value}\n" for value in values.values())
        await pods.finish("b", container(command=["printf", "[%s]"], args=["", "a b", "';x'", "*", "é"]))
        assert await logs(pods, "b") == "[][a b][';x'][*][é]"


@pytest.mark.parametrize("sandbox", [True, False])
async def test_a_user_can_find_and_kill_the_one_process_of_a_pod(tmp_path, nap, sandbox):
    async with running_node(tmp_path, "process", sandbox=sandbox) as pods:
        await pods.run("a", container(command=["sleep", nap]))
        [pid] = await eventually(lambda: processes(nap))
        os.kill(pid, signal.SIGTERM)
        pod = await pods.until("a", lambda pod: main(pod)["restartCount"] == 1)
        assert main(pod)["lastState"]["terminated"]["exitCode"] == 143
        assert await logs(pods, "a", previous=True) == ""


@pytest.mark.parametrize("sandbox", [True, False])
async def test_no_child_outlives_its_container(tmp_path, nap, sandbox):
    async with running_node(tmp_path, "process", sandbox=sandbox) as pods:
        await pods.finish("a", container(f"{'setsid' * sandbox} sleep {nap} & sleep 0.1"))
        await eventually(lambda: not processes(nap), within=1)


@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_an_agent_that_ends_leaves_no_process(tmp_path, nap, how):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", container(f"echo started; sleep {nap}"))
        await started(pods, "a")
        keeper = Path(f"/proc/{keeper_of(nap)}")
        await getattr(pods.agent, how)()
        assert not processes(nap) and not keeper.exists()


def keeper_of(marker):
    pid = min(processes(marker))
    while pid not in processes("hushkube.node.keeper"):
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return pid


async def test_a_killed_keeper_is_replaced_and_no_output_is_lost(tmp_path, nap):
    async with running_node(tmp_path, "process") as pods:
        script = f"echo started {nap} >/dev/null; echo started; until [ -e /tmp/go ]; do sleep 0.01; done; seq 3"
        await pods.run("a", container(script), restartPolicy="Never")
        await started(pods, "a")
        os.kill(keeper := keeper_of(nap), signal.SIGKILL)
        await eventually(lambda: not Path(f"/proc/{keeper}").exists())
        await pods.read("a", Exec("main", ["touch", "/tmp/go"]))
        assert outcome(await pods.until("a", is_finished)) == ("Succeeded", 0)
        assert await logs(pods, "a") == "started\n1\n2\n3\n"


async def test_a_container_with_no_command_waits_and_says_what_to_do(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", {"name": "main", "image": "nginx", "args": ["-v"]})
        pod = await pods.until("a", lambda pod: waiting_reason(pod) == "CreateContainerConfigError")
        assert "give the container a `command`" in main(pod)["state"]["waiting"]["message"]


@pytest.mark.parametrize(
    ("command", "why"),
    [(["absent"], "not found in $PATH"), (["/etc/passwd"], "permission denied"), (["echo", "a\0b"], "NUL")],
)
async def test_a_command_that_cannot_start_says_why(tmp_path, command, why):
    async with running_node(tmp_path, "process") as pods:
        ended = main(await pods.finish("a", container(command=command)))["state"]["terminated"]
        assert (ended["reason"], ended["exitCode"]) == ("StartError", 128) and why in ended["message"]


async def test_termination_messages_come_from_the_file_or_else_the_log(tmp_path):
    async def message(name, script, **fields):
        return main(await pods.finish(name, container(script, **fields)))["state"]["terminated"].get("message")

    fallback = {"terminationMessagePolicy": "FallbackToLogsOnError"}
    async with running_node(tmp_path, "process") as pods:
        assert await message("a", "printf bye >/dev/termination-log") == "bye"
        assert (
            await message("b", "echo log; printf bye >/usr/why; false", terminationMessagePath="/usr/why", **fallback)
            == "bye"
        )
        assert await message("c", "seq 100; false", **fallback) == "".join(f"{n}\n" for n in range(21, 101))
        assert await message("d", "echo log", **fallback) is None
        assert len(await message("e", "seq 9999 >/dev/termination-log")) == 4096


async def test_the_user_and_the_hosts_file_follow_the_spec(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        spec = {"securityContext": {"runAsUser": 1234, "runAsGroup": 56}, "hostname": "named"}
        aliases = [{"ip": "127.0.0.9", "hostnames": ["alias"]}]
        await pods.run("a", hostAliases=aliases, **spec)
        await pods.until("a")
        found = await shell(pods, "a", "id -u; id -g; uname -n; tail -n 1 /etc/hosts")
        assert found.split() == ["1234", "56", "named", "127.0.0.9", "alias"]
        assert (await shell(pods, "a", "head -n 1 /etc/hosts")).strip() == "# Kubernetes-managed hosts file."
        assert await pods.events("FieldsIgnored") == []


async def test_a_pod_that_is_given_a_device_waits_and_says_why(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        body = resource_claim("gpu")
        await pods.client.create(RESOURCE_CLAIMS, {**body, "metadata": {"namespace": "default", "name": "gpu"}})
        pod = await pods.run("a", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
        result = {"request": "gpu", "driver": "gpu.shop.test", "pool": "a", "device": "a"}
        status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [consumer(pod)]}
        await pods.client.patch(RESOURCE_CLAIMS, "default", "gpu", {"status": status}, subresource="status")
        await pods.until(
            "a", lambda pod: "needs the DRA driver gpu.shop.test" in main(pod)["state"]["waiting"]["message"]
        )


async def test_fields_that_are_not_acted_on_get_one_warning(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        limited = container("false", resources={"limits": {"memory": "1Gi"}}, securityContext={"privileged": True})
        await pods.run("a", limited, shareProcessNamespace=True)
        await pods.until("a", lambda pod: waiting_reason(pod) == "CrashLoopBackOff")
        [event] = await pods.events("FieldsIgnored")
        fields = "containers[].resources.limits, containers[].securityContext.privileged, spec.shareProcessNamespace"
        assert event["count"] == 1 and event["message"].endswith(fields)


async def test_a_pod_hears_once_that_its_images_are_not_used(tmp_path):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", container("false"), container(name="other"), initContainers=[container("true", "init")])
        await pods.until("a", lambda pod: waiting_reason(pod) == "CrashLoopBackOff")
        [event] = await eventually(lambda: pods.events("ImageNotUsed"))
        assert event["count"] == 1 and "--runtime image" in event["message"]


async def test_a_probe_that_times_out_fails_and_its_process_is_killed(tmp_path, nap):
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", container(readinessProbe={"exec": {"command": ["sleep", nap]}}))
        await eventually(lambda: processes(nap))
        [event] = await eventually(lambda: pods.events("Unhealthy"))
        assert event["message"] == "Readiness probe failed: timed out after 1s"
        await eventually(lambda: not processes(nap), within=1)
