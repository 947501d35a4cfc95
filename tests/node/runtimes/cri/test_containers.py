"""What a container gets on containerd: limits, its security context, volumes, logs and streams."""

import asyncio
import json
import os

from hushkube.api.kinds import CONFIG_MAPS, RUNTIME_CLASSES, SECRETS
from hushkube.api.objects import is_finished
from hushkube.link.messages import Channel, Exec, Logs
from hushkube.node.keeper.logfile import log_numbers
from hushkube.node.runtimes.cri import logs as cri_logs
from hushkube.node.runtimes.cri import runs
from tests.rigs.containers import container_node, ctr, event_saying, shared_disk
from tests.rigs.images import image_file
from tests.rigs.nodes import container, logs, main, outcome, read_to_end, shell, started, waiting_reason
from tests.rigs.waiting import eventually

LIMITS = "cd /sys/fs/cgroup; cat memory.max cpu.max 2>&- || cat memory/memory.limit_in_bytes cpu/cpu.cfs_[qp]*_us"


async def output_of(pods, name, script, spec=(), **fields):
    pod = await pods.finish(name, container(script, **fields), **dict(spec))
    assert pod["status"]["phase"] == "Succeeded", (pod["status"], await logs(pods, name))
    return (await logs(pods, name)).split()


async def test_limits_hold_can_be_resized_and_a_container_past_its_memory_is_oom_killed(tmp_path):
    async with container_node(tmp_path) as pods:
        await pods.run("a", container(resources={"limits": {"cpu": "500m", "memory": "64Mi"}}))
        hog = container("tail /dev/zero", resources={"limits": {"memory": "16Mi"}})
        ended = main(await pods.finish("hog", hog))["state"]["terminated"]
        assert (ended["exitCode"], ended["reason"]) == (137, "OOMKilled")
        await pods.until("a")
        assert sorted((await shell(pods, "a", LIMITS)).split()) == ["100000", "50000", str(64 << 20)]
        larger = {side: {"cpu": "700m", "memory": "96Mi"} for side in ("limits", "requests")}
        await pods.patch("a", {"spec": {"containers": [{"name": "main", "resources": larger}]}}, "resize")

        async def has_grown():
            return sorted((await shell(pods, "a", LIMITS)).split()) == ["100000", str(96 << 20), "70000"]

        await eventually(has_grown)
        assert main(await pods.get("a"))["restartCount"] == 0


async def test_security_contexts_are_enforced(tmp_path):
    status = "awk '/^(CapBnd|NoNewPrivs|Seccomp):/ {print $2}' /proc/self/status"
    strict = {
        "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    who = {"runAsUser": 1000, "runAsGroup": 2000, "fsGroup": 3000, "supplementalGroups": [4000]}
    sysctl = {"securityContext": {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "81"}]}}
    namespaces = "for each in net pid ipc; do readlink /proc/self/ns/$each; done"
    no_mkdir = {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}
    local = {"seccompProfile": {"type": "Localhost", "localhostProfile": "own.json"}}
    async with container_node(tmp_path) as pods:
        (pods.agent.folder / "seccomp").mkdir()
        profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [no_mkdir]}
        (pods.agent.folder / "seccomp/own.json").write_text(json.dumps(profile))
        results = await asyncio.gather(
            output_of(pods, "usual", f"touch /new; {status}; wc -c </proc/timer_list; ! mount -t tmpfs x /tmp 2>&-"),
            output_of(pods, "strict", f"{status}; ! touch /new 2>&-", securityContext=strict),
            output_of(pods, "user", "id -u; id -G", {"securityContext": who}),
            output_of(pods, "privileged", "mount -t tmpfs x /tmp && echo yes", securityContext={"privileged": True}),
            output_of(pods, "sysctl", "cat /proc/sys/net/ipv4/ip_unprivileged_port_start", sysctl),
            output_of(pods, "host", namespaces, {"hostNetwork": True, "hostPID": True, "hostIPC": True}),
            output_of(pods, "profile", "mkdir /tmp/new 2>&- || echo refused", securityContext=local),
        )
        assert results == [
            ["00000000a80425fb", "0", "0", "0"],
            ["0000000000000400", "1", "2"],
            ["1000", "2000", "3000", "4000"],
            ["yes"],
            ["81"],
            [os.readlink(f"/proc/thread-self/ns/{name}") for name in ("net", "pid", "ipc")],
            ["refused"],
        ]
        unsafe = {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}
        assert (await pods.finish("unsafe", securityContext=unsafe))["status"]["reason"] == "SysctlForbidden"
        await pods.run("root", securityContext={"runAsNonRoot": True}, hostUsers=False)
        pod = await pods.until("root", lambda pod: waiting_reason(pod) == "CreateContainerConfigError")
        assert "image will run as root" in main(pod)["state"]["waiting"]["message"]
        await event_saying(pods, "FieldsIgnored", "spec.hostUsers")


async def test_a_pod_runs_only_with_the_handler_that_its_runtime_class_names(tmp_path):
    async with container_node(tmp_path) as pods:
        for name in ("runc", "absent"):
            await pods.client.create(RUNTIME_CLASSES, {"metadata": {"name": name}, "handler": name})
            await pods.run(name, runtimeClassName=name)
        await pods.until("runc")
        await event_saying(pods, "FailedCreatePodSandBox", 'no runtime for "absent"')


async def test_a_pod_whose_runtime_class_is_gone_is_still_adopted(tmp_path):
    async with container_node(tmp_path, keep_pods=True) as pods:
        await pods.client.create(RUNTIME_CLASSES, {"metadata": {"name": "runc"}, "handler": "runc"})
        await pods.run("a", runtimeClassName="runc")
        await started(pods, "a")
        await pods.client.delete(RUNTIME_CLASSES, "", "runc")
        await pods.agent.cancel()
        pods.agent.start(keep_pods=False)
        await pods.patch("a", {"spec": {"ephemeralContainers": [container("true", "late")]}}, "ephemeralcontainers")
        await pods.until("a", lambda pod: pod["status"]["ephemeralContainerStatuses"][0]["state"]["terminated"])


async def test_an_images_own_command_user_and_stop_signal_count(tmp_path):
    script = "trap 'exit 7' USR1; echo started $0 $(id -u) $PWD; sleep 99 & wait"
    own = {"Entrypoint": ["sh", "-c", script], "Cmd": ["usual"], "User": "guest", "WorkingDir": "/tmp"}
    async with container_node(tmp_path, image_file(tmp_path, "own:1", StopSignal="SIGUSR1", **own)) as pods:
        await pods.run("a", {"name": "main", "image": "own:1"})
        await pods.run("b", {"name": "main", "image": "own:1", "args": ["given"]}, metadata={"finalizers": ["a.b/c"]})
        for name, word in {"a": "usual", "b": "given"}.items():
            assert main(await started(pods, name))["imageID"].startswith("sha256:")
            assert await logs(pods, name) == f"started {word} 405 /tmp\n"
        await pods.delete("b")
        assert outcome(await pods.until("b", is_finished)) == ("Failed", 7)


async def test_shared_processes_are_seen_and_their_orphans_reaped_and_a_debugger_sees_its_target(tmp_path):
    async with container_node(tmp_path) as pods:
        await pods.run("a", shareProcessNamespace=True)
        await pods.run("b", container("exec sleep 999"))
        await pods.until("a")
        orphan = "pid=$(sh -c 'sleep 0.05 >&- & echo $!'); while [ -e /proc/$pid ]; do sleep 0.05; done"
        assert await shell(pods, "a", f"{orphan}; cat /proc/1/comm") == "pause\n"
        await pods.until("b")
        debugger = container("cat /proc/1/comm", "debug", targetContainerName="main")
        await pods.patch("b", {"spec": {"ephemeralContainers": [debugger]}}, "ephemeralcontainers")
        await pods.until("b", lambda pod: pod["status"]["ephemeralContainerStatuses"][0]["state"]["terminated"])
        assert await logs(pods, "b", "debug") == "sleep\n"


async def test_volumes_have_their_sub_paths_modes_group_and_medium(tmp_path):
    volumes = [
        {"name": "secret", "secret": {"secretName": "s", "defaultMode": 0o400}},
        {"name": "config", "configMap": {"name": "c"}},
        {"name": "memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
        {"name": "disk", "emptyDir": {}},
    ]
    mounts = [
        *({"name": name, "mountPath": f"/{name}"} for name in ("secret", "config", "memory", "disk")),
        {"name": "config", "mountPath": "/etc/one", "subPath": "key"},
        {"name": "disk", "mountPath": "/part", "subPath": "a/b"},
        {"name": "disk", "mountPath": "/sealed", "readOnly": True},
    ]
    async with container_node(tmp_path) as pods:
        await pods.client.create(SECRETS, {"metadata": {"namespace": "default", "name": "s"}, "stringData": {"k": "x"}})
        await pods.client.create(CONFIG_MAPS, {"metadata": {"namespace": "default", "name": "c"}, "data": {"key": "1"}})
        await pods.run(
            "a", container(volumeMounts=mounts), volumes=volumes, securityContext={"runAsUser": 5, "fsGroup": 7}
        )
        folder = pods.agent.folder / "node/pods" / (await pods.until("a"))["metadata"]["uid"]
        script = """cat /secret/k; echo; touch /part/f /memory/f; stat -c %g /sealed/a/b/f /memory/f
            stat -fc %T /memory; touch /sealed/g || echo sealed
            dd if=/dev/zero of=/memory/f bs=1M count=2 || echo full"""
        assert (await shell(pods, "a", script)).split() == ["x", "7", "7", "tmpfs", "sealed", "full"]
        token = "/var/run/secrets/kubernetes.io/serviceaccount/token"
        assert (await shell(pods, "a", f"stat -Lc '%a %u %g' {token}")).split() == ["640", "5", "7"]
        await pods.client.patch(CONFIG_MAPS, "default", "c", {"data": {"key": "2"}})

        async def only_the_whole_volume_has_changed():
            return await shell(pods, "a", "cat /config/key /etc/one || true") == "21"

        await eventually(only_the_whole_volume_has_changed)
        await pods.delete("a")
        await eventually(lambda: not folder.exists())
        assert not ctr(pods.agent.folder, "containers", "list", "-q")


async def test_a_sub_path_leaves_the_mounts_under_its_host_path_in_place(tmp_path):
    with shared_disk(tmp_path / "disk") as disk, shared_disk(disk / "part/inner") as inner:
        (inner / "file").write_text("kept")
        volumes = [{"name": "host", "hostPath": {"path": str(disk)}}]
        mounts = [{"name": "host", "mountPath": "/part", "subPath": "part"}]
        async with container_node(tmp_path) as pods:
            seen = await output_of(pods, "a", "cat /part/inner/file", {"volumes": volumes}, volumeMounts=mounts)
        assert seen == ["kept"] and inner.is_mount()


async def test_termination_messages_come_from_the_file_or_the_log(tmp_path):
    async with container_node(tmp_path) as pods:
        told, logged = await asyncio.gather(
            pods.finish("a", container("printf bye >/dev/termination-log"), securityContext={"runAsUser": 5}),
            pods.finish("b", container("echo oops; exit 1", terminationMessagePolicy="FallbackToLogsOnError")),
        )
        assert [main(pod)["state"]["terminated"]["message"] for pod in (told, logged)] == ["bye", "oops\n"]


async def test_a_follower_gets_every_line_across_rotations_and_old_files_go(tmp_path, monkeypatch):
    monkeypatch.setattr(cri_logs, "FILE_BYTES", 1000)
    monkeypatch.setattr(cri_logs, "LOOK_SECONDS", 0.01)
    script = "for round in 0 1 2; do seq 100; until rm /tmp/go 2>&-; do sleep 0.02; done; done; printf end"
    hundred = "".join(f"{number}\n" for number in range(1, 101))
    async with container_node(tmp_path) as pods:
        await pods.run("a", container(script), restartPolicy="Never")
        folder = pods.agent.folder / "node/pods" / (await pods.until("a"))["metadata"]["uid"] / "runs/main.0"
        async with pods.stream("a", Logs("main", follow=True)) as stream:
            text = ""
            for turn in range(1, 4):
                while len(text) < turn * len(hundred):
                    text += (await stream.receive())[1:].decode()
                await eventually(lambda turn=turn: log_numbers(str(folder))[-1] >= turn)
                await pods.read("a", Exec("main", ["touch", "/tmp/go"]))
            assert text + (await read_to_end(stream))[0] == 3 * hundred + "end"
        assert len(log_numbers(str(folder))) == 2
        assert (await logs(pods, "a", tail_lines=1, timestamps=True)).endswith("Z end")


async def test_exec_and_attach_carry_input_terminals_exit_codes_and_what_was_said_too_early(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "ENDING_SECONDS", 30)
    end = bytes([Channel.CLOSE, Channel.STDIN])
    async with container_node(tmp_path) as pods:
        await pods.run("a", container("echo started; read word; echo got $word", stdin=True), restartPolicy="Never")
        await started(pods, "a")
        counting = Exec("main", ["sh", "-c", "wc -c; echo e >&2; exit 3"], stdin=True)
        out, errors, status = await pods.read("a", counting, b"\0" + bytes(200_000), end)
        assert (out, errors, status["details"]["causes"][0]["message"]) == ("200000\n", "e\n", "3")
        sized = Exec("main", ["sh", "-c", "until stty size 2>&- | grep 7; do sleep 0.02; done"], stdin=True, tty=True)
        assert (await pods.read("a", sized, b'\4{"Width": 70, "Height": 7}'))[0].strip() == "7 70"
        assert "no-such" in (await pods.read("a", Exec("main", ["no-such"])))[2]["message"]
        assert (await pods.read("a", Exec("main", [], stdin=True), b"\0this\n"))[0] == "got this\n"
        await pods.run("b", container("echo started; read word", stdin=True, stdinOnce=True), restartPolicy="Never")
        await started(pods, "b")
        assert (await pods.read("b", Exec("main", [], stdin=True), b"\0\n"))[0] == "started\n"
