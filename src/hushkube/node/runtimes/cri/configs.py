"""From a pod's spec to what CRI is told of its sandbox and containers, and the fields that are lost on the way."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, dig
from hushkube.api.values.quantity import milli, whole
from hushkube.node.network.dns.resolv_conf import ResolvConf, hostname, own_names
from hushkube.node.runtimes.cri.messages import Fields
from hushkube.node.runtimes.cri.security import sandbox_security
from hushkube.node.sandbox.expansion import CONFIG_ERROR
from hushkube.node.sandbox.protocol import Blocked, Launch
from hushkube.node.sandbox.security import sysctls_of
from hushkube.node.sandbox.specs import fields_set

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod, PodSpec

# Labels
OWNER = "io.hushkube.node"
"""By it, a node leaves alone whatever else runs on its containerd."""
UID = "io.kubernetes.pod.uid"
CONTAINER = "io.kubernetes.container.name"

CPU_PERIOD = 100_000
LEAST_QUOTA = 1000
LEAST_SHARES = 2
MOST_SHARES = 262_144

_POD_FIELDS = ("resources.limits",)
_CONTAINER_FIELDS = ("volumeDevices", "lifecycle.stopSignal")
_SECURITY_FIELDS = ("securityContext.seLinuxOptions", "securityContext.windowsOptions")


def labels_for(pod: Pod, owner: str) -> dict[str, str]:
    metadata = pod["metadata"]
    names = {f"io.kubernetes.pod.{part}": metadata[part] for part in ("name", "namespace")}
    return {OWNER: owner, UID: metadata["uid"], **names}


def sandbox_config(pod: Pod, owner: str, cgroup: str, folder: Path, resolver: ResolvConf) -> Fields:
    full_name = pod["spec"].get("setHostnameAsFQDN") and next(iter(own_names(pod)), "")
    return {
        "metadata": {part: pod["metadata"][part] for part in ("name", "namespace", "uid")},
        "hostname": full_name or hostname(pod),
        "log_directory": str(folder),
        "dns_config": resolver._asdict(),
        "labels": labels_for(pod, owner),
        "linux": {"cgroup_parent": cgroup, "security_context": sandbox_security(pod), "sysctls": sysctls_of(pod)},
    }


def command_config(launch: Launch) -> Fields:
    """Raises Blocked."""
    for name, value in launch.variables.items():
        if "\0" in value:  # runc would quote the value, which may be a Secret's
            raise Blocked(CONFIG_ERROR, f"the variable {name} holds a NUL character")
        if not _is_text(value):
            why = f"the variable {name} holds invalid UTF-8, which containerd cannot pass on: mount it as a file"
            raise Blocked("CreateContainerError", why)
    spec = launch.spec
    program = len(launch.spec.get("command", ()))
    return {
        "metadata": {"name": launch.run.container, "attempt": launch.run.attempt},
        "command": launch.argv[:program],
        "args": launch.argv[program:],
        "working_dir": spec.get("workingDir"),
        "envs": [{"key": name, "value": value} for name, value in launch.variables.items()],
        "stdin": spec.get("stdin"),
        "stdin_once": spec.get("stdinOnce"),
        "tty": spec.get("tty"),
    }


def resources_of(pod: Pod, container: Container, node_memory: int, *, unified: bool) -> Fields:
    limits = dig(container, "resources", "limits") or EMPTY
    requests = dig(container, "resources", "requests") or EMPTY
    cpus = milli(limits.get("cpu", "0"))
    memory = whole(limits.get("memory", "0"))
    return {
        "cpu_shares": min(max(milli(requests.get("cpu", "0")) * 1024 // 1000, LEAST_SHARES), MOST_SHARES),
        "cpu_period": CPU_PERIOD,
        "cpu_quota": cpus and max(cpus * CPU_PERIOD // 1000, LEAST_QUOTA),
        "memory_limit_in_bytes": memory,
        "oom_score_adj": _oom_score(pod, whole(requests.get("memory", "0")) * 1000 // node_memory),
        "unified": {"memory.oom.group": "1"} if unified else None,
    }


def ignored_fields(pod: Pod) -> list[str]:
    return sorted(set(_ignored(pod["spec"])))


def _oom_score(pod: Pod, requested_per_mille: int) -> int:
    """Who asks for least is the first that the kernel kills when the machine runs out."""
    scores = {"Guaranteed": -997, "Burstable": min(max(1000 - requested_per_mille, 3), 999)}
    return scores.get(dig(pod, "status", "qosClass"), 1000)


def _is_text(value: str) -> bool:
    """A Secret need not be text, but what CRI carries must be."""
    return value.encode(errors="surrogateescape").decode(errors="replace") == value


def _ignored(spec: PodSpec) -> Iterator[str]:
    yield from fields_set(spec, (*_POD_FIELDS, *_SECURITY_FIELDS), "spec.")
    if spec.get("hostUsers") is False:
        yield "spec.hostUsers"
    if dig(spec, "securityContext", "supplementalGroupsPolicy") == "Strict":
        yield "spec.securityContext.supplementalGroupsPolicy"
    if spec.get("hostNetwork") and spec.get("dnsPolicy") == "ClusterFirstWithHostNet":
        yield "spec.dnsPolicy"
    for volume in spec.get("volumes", ()):
        if dig(volume, "emptyDir", "medium") != "Memory":
            yield from fields_set(volume, ("emptyDir.medium",), "volumes[].")
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        yield from (f"containers[].{path}" for path in _ignored_of_container(container))


def _ignored_of_container(container: Container) -> Iterator[str]:
    yield from fields_set(container, (*_CONTAINER_FIELDS, *_SECURITY_FIELDS), "")
    limits = dig(container, "resources", "limits") or EMPTY
    yield from (f"resources.limits.{name}" for name in limits if name.startswith("hugepages-"))
    if any(port.get("hostPort") and port.get("protocol") == "SCTP" for port in container.get("ports", ())):
        yield "ports[].hostPort"
    if any(mount.get("recursiveReadOnly", "Disabled") != "Disabled" for mount in container.get("volumeMounts", ())):
        yield "volumeMounts[].recursiveReadOnly"
