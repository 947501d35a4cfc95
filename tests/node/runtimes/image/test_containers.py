"""What the container of an image sees and may do, on a node of whoever runs the tests."""

import json
import os
from contextlib import asynccontextmanager

import pytest

from hushkube.api.objects import is_finished
from hushkube.link.messages import Channel, Exec
from hushkube.node.runtimes.image import runtime
from hushkube.node.runtimes.image.cgroups import Cgroups, find_cgroups
from hushkube.node.runtimes.process.runs import records_in
from tests.rigs.images import Entry, image_file
from tests.rigs.nodes import POLITE, container, logs, main, outcome, running_node, shell, started, waiting_reason
from tests.rigs.process import hushkube
from tests.rigs.programs import program
from tests.rigs.waiting import eventually

pytestmark = pytest.mark.slow


@asynccontextmanager
async def image_node(folder, *layers, **settings):
    """Its image is the one that `container` names."""
    async with running_node(folder, "image", images=(image_file(folder, "none", *layers, **settings),)) as pods:
        yield pods


async def printed(pods, name, *containers, **spec):
    pod = await pods.finish(name, *containers, **spec)
    output = await logs(pods, name)
    assert outcome(pod) == ("Succeeded", 0), output
    return output.splitlines()


def plain(**fields):
    return {"name": "main", "image": "none", "imagePullPolicy": "Never", **fields}


async def test_the_image_gives_command_variables_user_folder_and_stop_signal(tmp_path):
    script = 'trap "exit 9" QUIT; echo $0 $$ $(id -un) $PWD $A $B $(hostname) started; while :; do sleep 0.05; done'
    settings = {"Env": ["PATH=/bin", "A=image", "B=image"], "User": "guest", "WorkingDir": "/new", "StopSignal": "QUIT"}
    async with image_node(tmp_path, Entrypoint=["sh", "-c", script], Cmd=["word"], **settings) as pods:
        await pods.run("a", plain(env=[{"name": "B", "value": "pod"}, {"name": "odd.name", "value": "kept"}]))
        pod = await started(pods, "a")
        assert await logs(pods, "a") == "word 1 guest /new image pod a started\n"
        assert main(pod)["containerID"].startswith("image://") and "sha256:" in main(pod)["imageID"]
        assert (await pods.read("a", Exec("main", ["env"])))[0].count("odd.name=kept\n") == 1
        await pods.patch("a", {"spec": {"activeDeadlineSeconds": 1}})
        assert outcome(await pods.until("a", is_finished)) == ("Failed", 9)


@pytest.mark.parametrize("overlay", [True, False], ids=["overlay", "copy"])
async def test_layers_are_merged_and_what_a_container_writes_is_its_own(tmp_path, monkeypatch, overlay):
    if not overlay:
        monkeypatch.setattr(runtime, "overlay_fault", lambda maps, folder: "as on overlayfs itself")
    lower = {"a/gone": b"", "a/kept": Entry(b"image\n", mode=0o4750), "a/link": "kept"}
    async with image_node(tmp_path, lower, {"a/.wh.gone": b""}) as pods:
        script = (
            "ls /a; stat -c %a /a/kept; cat /a/link; echo mine >/a/kept; rm -r /a; grep -c ' / overlay' /proc/mounts; :"
        )
        for name in ("first", "second"):
            assert await printed(pods, name, container(script)) == ["kept", "link", "4750", "image", f"{overlay:d}"]


async def test_a_read_only_root_leaves_only_volumes_writable_and_no_link_leads_to_the_host(tmp_path):
    (tmp_path / "outside").mkdir()
    async with image_node(tmp_path, {"out": str(tmp_path / "outside")}, Volumes={"/state": {}}) as pods:
        script = "for at in / /tmp /state /out/v /ro /dev/shm /sys; do touch $at/x 2>&- && echo $at; done; :"
        mounts = [{"name": "v", "mountPath": "/out/v"}, {"name": "v", "mountPath": "/ro", "readOnly": True}]
        strict = container(script, securityContext={"readOnlyRootFilesystem": True}, volumeMounts=mounts)
        writable = await printed(pods, "a", strict, volumes=[{"name": "v", "emptyDir": {}}])
        assert writable == ["/state", "/out/v", "/dev/shm"]
    assert not any((tmp_path / "outside").iterdir())


async def test_containers_share_memory_volumes_and_safe_sysctls(tmp_path):
    async with image_node(tmp_path) as pods:
        mounts = [{"name": "v", "mountPath": "/v"}]
        writer = container("echo shared | tee /v/a >/dev/shm/a", "init", volumeMounts=mounts)
        script = "cat /v/a /dev/shm/a /proc/sys/kernel/shm_rmid_forced /proc/sys/net/ipv4/tcp_fin_timeout"
        reader = container(f"{script}; head -c 2000000 /dev/zero >/v/b 2>&- || echo full", volumeMounts=mounts)
        sysctls = [{"name": "kernel.shm_rmid_forced", "value": "1"}, {"name": "net.ipv4.tcp_fin_timeout", "value": "7"}]
        volumes = [{"name": "v", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}]
        spec = {"initContainers": [writer], "volumes": volumes, "securityContext": {"sysctls": sysctls}}
        assert await printed(pods, "a", reader, **spec) == ["shared", "shared", "1", "7", "full"]
        unsafe = await pods.finish("b", securityContext={"sysctls": [{"name": "kernel.msgmax", "value": "1"}]})
        assert unsafe["status"]["reason"] == "SysctlForbidden"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
async def test_a_token_is_kept_to_the_pods_one_user_and_to_its_group(tmp_path):
    script = (
        "cd /var/run/secrets/kubernetes.io/serviceaccount; cat token >/dev/null && stat -Lc '%a %u %g' token ca.crt"
    )
    other = container("true", "other", securityContext={"runAsUser": 6})
    async with image_node(tmp_path) as pods:

        async def modes(name, *others, **security):
            return await printed(pods, name, container(script), *others, securityContext=security)

        assert await modes("neither") == ["644 0 0", "644 0 0"]
        assert await modes("user", runAsUser=5) == ["600 5 0", "644 0 0"]
        assert await modes("two-users", other, runAsUser=5) == ["644 0 0", "644 0 0"]
        assert await modes("group", other, runAsUser=5, fsGroup=7) == ["640 0 7", "644 0 7"]
        assert await modes("both", runAsUser=5, fsGroup=7) == ["640 5 7", "644 0 7"]


async def test_what_cannot_start_says_why(tmp_path):
    async with image_node(tmp_path, {"garbage": b"\0\1"}, User="stranger") as pods:
        root = {"securityContext": {"runAsUser": 0}}
        await pods.run("stranger", plain())
        await pods.run("unverified", plain(securityContext={"runAsNonRoot": True}))
        linker = container("ln -s /etc /v/part", "init", volumeMounts=[{"name": "v", "mountPath": "/v"}], **root)
        part = plain(volumeMounts=[{"name": "v", "mountPath": "/v", "subPath": "part"}], **root)
        await pods.run("escaping", part, initContainers=[linker], volumes=[{"name": "v", "emptyDir": {}}])
        for name, reason, words in (
            ("stranger", "CreateContainerError", "unable to find user stranger"),
            ("unverified", "CreateContainerConfigError", "non-numeric user (stranger)"),
            ("escaping", "CreateContainerConfigError", "leads out of its volume"),
        ):
            pod = await pods.until(name, lambda pod, reason=reason: waiting_reason(pod) == reason)
            assert words in main(pod)["state"]["waiting"]["message"]
        missing = main(await pods.finish("missing", plain(command=["absent"], **root)))["state"]["terminated"]
        assert (missing["reason"], missing["exitCode"]) == ("StartError", 128)
        assert outcome(await pods.finish("garbage", plain(command=["/garbage"], **root))) == ("Failed", 255)
        assert await logs(pods, "garbage") == "exec /garbage: exec format error\n"


async def test_exec_attach_and_an_ephemeral_container_reach_the_container(tmp_path):
    async with image_node(tmp_path) as pods:
        strict = {"runAsUser": 405, "allowPrivilegeEscalation": False}
        script = 'echo started; read -r line; echo "got $line" >/dev/stdout'
        await pods.run("a", container(script, stdin=True, tty=True, securityContext=strict), restartPolicy="Never")
        await started(pods, "a")
        assert (await shell(pods, "a", "id -u; grep NoNewPrivs /proc/self/status")).split() == [
            "405",
            "NoNewPrivs:",
            "1",
        ]
        out, _, status = await pods.read("a", Exec("main", ["sh", "-c", "tty >/dev/stdout; exit 3"], tty=True))
        assert (out.strip(), status["details"]["causes"][0]["message"]) == ("/dev/pts/0", "3")

        debugger = container("cat /proc/1/cmdline", "debug", targetContainerName="main")
        await pods.patch("a", {"spec": {"ephemeralContainers": [debugger]}}, "ephemeralcontainers")
        await pods.until("a", lambda pod: "terminated" in pod["status"]["ephemeralContainerStatuses"][0]["state"])
        assert script in await logs(pods, "a", "debug")

        lingering = container("echo started; sleep 300", "lingering", targetContainerName="main")
        await pods.patch("a", {"spec": {"ephemeralContainers": [lingering]}}, "ephemeralcontainers")
        await pods.until(
            "a", lambda pod: any("running" in each["state"] for each in pod["status"]["ephemeralContainerStatuses"])
        )

        await pods.read("a", Exec("main", [], stdin=True, tty=True), bytes([Channel.STDIN]) + b"input\n")
        assert outcome(await pods.until("a", is_finished)) == ("Succeeded", 0)
        assert "got input" in await logs(pods, "a")


@pytest.mark.skipif(not all(find_cgroups()), reason="this user has been given no cgroup")
async def test_a_cgroup_limits_a_container_follows_a_resize_and_goes_with_it(tmp_path):
    async with image_node(tmp_path) as pods:
        shown = "cd /sys/fs/cgroup; cat memory.max cpu.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us 2>&-; :"
        script = f"trap 'exec dd if=/dev/zero of=/dev/null bs=100M count=1' USR1; {POLITE}"
        limits = {"limits": {"memory": "32Mi", "cpu": "500m"}}
        await pods.run("a", container(script, resources=limits), restartPolicy="Never")
        await started(pods, "a")
        assert (await shell(pods, "a", shown)).split()[:2] == [str(32 << 20), "50000"]
        more = {"memory": "48Mi", "cpu": "1"}
        resources = {"limits": more, "requests": more}
        await pods.patch("a", {"spec": {"containers": [{"name": "main", "resources": resources}]}}, "resize")
        await pods.until("a", lambda pod: main(pod)["resources"]["limits"]["memory"] == "48Mi")
        assert (await shell(pods, "a", shown)).split()[:2] == [str(48 << 20), "100000"]
        [record] = records_in(next(tmp_path.glob("data/node/pods/*")))
        await pods.read("a", Exec("main", ["kill", "-USR1", "1"]))
        ended = main(await pods.until("a", is_finished))["state"]["terminated"]
        assert (ended["reason"], ended["exitCode"]) == ("OOMKilled", 137)
        await pods.delete("a")
        await eventually(lambda: not any(map(os.path.exists, record.image.cgroups)))


async def test_a_container_whose_cgroup_cannot_be_made_is_watched_instead(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "find_cgroups", lambda: Cgroups(memory=tmp_path / "taken-away"))
    async with image_node(tmp_path) as pods:
        greedy = container("dd if=/dev/zero bs=64M count=1 | sleep 300", resources={"limits": {"memory": "24Mi"}})
        assert main(await pods.finish("a", greedy))["state"]["terminated"]["reason"] == "OOMKilled"
        await eventually(lambda: pods.events("CgroupFailed"))


def test_a_test_cluster_runs_the_images_that_it_is_given(tmp_path):
    archive = image_file(tmp_path, "none", Cmd=["sh", "-c", "echo from the image >/dev/termination-log"])
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}
    (tmp_path / "pod.json").write_text(json.dumps(pod | {"spec": {"restartPolicy": "Never", "containers": [plain()]}}))
    wait = "wait", "pod/a", "--for=jsonpath={.status.containerStatuses[0].state.terminated.message}", "--timeout=60s"
    flags = "--runtime", "image", "--import-image", archive, "-f", tmp_path / "pod.json"
    done = hushkube("run", *flags, "--", program("kubectl"), "--cache-dir", tmp_path, *wait, "-o", "json")
    assert main(json.loads(done.stdout))["state"]["terminated"]["message"] == "from the image\n"
    refused = hushkube("run", "--import-image", archive, "--", "true", check=False)
    assert "need the runtime 'image'" in refused.stderr
