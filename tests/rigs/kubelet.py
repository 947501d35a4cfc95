"""Upstream's kubelet on a containerd of its own. Start it inside `own_lan`, whose end removes its bridge.

Both run in private mount and PID namespaces, so the end of one process ends every container and mount.
"""

import json
import os
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.rigs.images import busybox_image
from tests.rigs.lan import HUB
from tests.rigs.ports import free_port
from tests.rigs.process import Process
from tests.rigs.programs import program
from tests.rigs.waiting import until

IMAGE = "example.test/busybox:1"
_FIRST_PROCESS = """
for place in run var/lib var/log; do mkdir -p "$1/$place"; mount --bind "$1/$place" "/$place"; done
for host_wide in /proc/sys/vm/overcommit_memory /proc/sys/vm/panic_on_oom /proc/sys/kernel/panic*; do
    stand_in=$(mktemp -p /run); cat $host_wide >$stand_in; mount --bind $stand_in $host_wide
done
mount --make-rshared /
containerd --config "$1/containerd.toml" & wait
"""


@contextmanager
def _own_cgroups(name):
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    groups = [Path(fields[1]) / name for fields in mounts if fields[2] in ("cgroup", "cgroup2")]

    def removed():
        for folder, _, _ in (found for group in groups for found in os.walk(group, topdown=False)):
            with suppress(OSError):
                Path(folder).rmdir()
        return not any(group.exists() for group in groups)

    try:
        for group in groups:
            group.mkdir(exist_ok=True)
            for setting in ("cpuset.cpus", "cpuset.mems") if (group / "cpuset.mem_exclusive").exists() else ():
                (group / setting).write_text((group.parent / setting).read_text())
        yield
    finally:
        until(removed)


def _write_containerd_settings(folder, image):
    (folder / "cni").mkdir(parents=True, exist_ok=True)
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True}
    plugins = [{**bridge, "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}}]
    (folder / "cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": plugins}))
    (folder / "containerd.toml").write_text(f"""version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
cni.conf_dir = "{folder}/cni"
""")


def _kubelet_settings(cgroup, ca_file, rotating):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": free_port(),
        "healthzPort": 0,
        "rotateCertificates": rotating,
        "authentication": {"x509": {"clientCAFile": str(ca_file)}},  # and, by default, no anonymous caller
        "cgroupRoot": f"/{cgroup}",
        "volumePluginDir": "/var/lib/volume-plugins",
        "resolvConf": "",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    }


def _children(process):
    return [*map(int, Path(f"/proc/{process.popen.pid}/task/{process.popen.pid}/children").read_text().split())]


@contextmanager
def running_kubelet(folder, name, ca_file, *flags, image=IMAGE, archive=None):
    """`flags` give it a kubeconfig. `archive` is a tar file with `image`, whose own command must sleep.

    Yields a Process with `pid`, the kubelet's own, and `enter`, which goes before a command to run beside it.
    """
    _write_containerd_settings(folder, image)
    cgroup = f"kubelet-{os.urandom(4).hex()}"
    (folder / "kubelet.json").write_text(
        json.dumps(_kubelet_settings(cgroup, ca_file, "--bootstrap-kubeconfig" in flags))
    )
    program("containerd")
    with ExitStack() as stack:
        stack.enter_context(_own_cgroups(cgroup))
        private = "unshare", "--mount", "--pid", "--mount-proc", "--kill-child"
        runtime = Process([*private, "sh", "-ec", _FIRST_PROCESS, "sh", folder], folder / "containerd.log")
        runtime.start()
        stack.callback(runtime.kill)
        until((folder / "run/containerd/containerd.sock").exists, 60)
        enter = "nsenter", "--mount", "--pid", f"--target={_children(runtime)[0]}"
        content = Path(archive).read_bytes() if archive else busybox_image(image)
        subprocess.run([*enter, "ctr", "-n", "k8s.io", "images", "import", "-"], input=content, check=True)
        own = "--config", folder / "kubelet.json", "--hostname-override", name, "--node-ip", HUB
        kubelet = Process([*enter, program("kubelet"), *own, *flags], folder / "kubelet.log")
        kubelet.start()
        stack.callback(kubelet.kill)
        kubelet.enter, (kubelet.pid,) = enter, until(lambda: _children(kubelet))
        yield kubelet
