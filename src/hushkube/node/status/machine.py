"""What a node says of itself."""

from __future__ import annotations

import os
import platform
import shutil
import socket
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from hushkube import KUBERNETES_VERSION, __version__
from hushkube.api.objects import EMPTY, Object
from hushkube.api.values.quantity import canonical
from hushkube.api.wellknown import HOSTNAME_LABEL
from hushkube.node.sandbox.specs import as_hostname
from hushkube.node.settings import NodeSettings
from hushkube.node.status.merge import merge_node_status

KUBELET_VERSION = f"{KUBERNETES_VERSION}+hushkube"

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}
_SIOCGIFADDR = 0x8915
USUAL_CONDITIONS: list[Object] = [
    {"type": kind, "status": status, "reason": reason, "message": message}
    for kind, status, reason, message in (
        ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
        ("Ready", "True", "KubeletReady", "the node agent is running"),
    )
]


@dataclass(frozen=True, slots=True)
class Machine:
    """The facts from which a Node object and its status are made."""

    name: str
    address: str
    capacity: Mapping[str, str]
    info: Mapping[str, str]
    labels: Mapping[str, str]
    taints: tuple[Object, ...]
    port: int = 0
    """Where the node listens, if it does."""
    shared_address: str = ""
    """The machine's address, if the node has one of its own. Pods on the host's network have it."""
    is_real: bool = False

    def at(self, address: str) -> Machine:
        """The same, as a node with an address of its own."""
        return replace(self, address=address, shared_address=self.address)

    def host_ip(self, pod_ip: str) -> str:
        """A pod on the host's network has the same address as its host."""
        return pod_ip if pod_ip and pod_ip == self.shared_address else self.address

    def template(self, now: float) -> Object:
        """The Node to create if there is none."""
        labels = {**kubelet_labels(self.name, self.info, EMPTY), **self.labels}
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": labels},
            "spec": {"taints": list(self.taints)} if self.taints else {},
            "status": merge_node_status(EMPTY, self.status(), now),
        }

    def status(self) -> Object:
        """The fields of the Node's status that the agent owns."""
        # A server that dials the node would try its name first, which may not resolve.
        named = [] if self.port else [{"type": "Hostname", "address": self.name}]
        return {
            "capacity": self.capacity,
            "conditions": USUAL_CONDITIONS,
            "addresses": [{"type": "InternalIP", "address": self.address}, *named],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
            "nodeInfo": self.info,
        }


def kubelet_labels(name: str, info: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The labels that a kubelet puts on its Node. They agree with those that it is `given`."""
    labels = {HOSTNAME_LABEL: as_hostname(name)}
    for label, field in (("kubernetes.io/os", "operatingSystem"), ("kubernetes.io/arch", "architecture")):
        value = given.get(label) or info.get(field) or hollow_node_info("")[field]
        labels |= {label: value, f"beta.{label}": value}
    return labels


@cache
def hollow_node_info(runtime: str) -> Mapping[str, str]:
    """The `nodeInfo` of a simulated node. The whole fleet shares one copy."""
    return {
        "architecture": _ARCHITECTURES.get(platform.machine(), platform.machine().lower()),
        "bootID": "",
        "containerRuntimeVersion": f"{runtime}://{__version__}",
        "kernelVersion": "",
        "kubeProxyVersion": "",
        "kubeletVersion": KUBELET_VERSION,
        "machineID": "",
        "operatingSystem": "linux",
        "osImage": "hollow",
        "systemUUID": "",
    }


def _real_node_info(runtime: str) -> Mapping[str, str]:
    from hushkube.node.linux.processes import boot_id  # it loads the C library, which only real nodes need

    own = {"bootID": boot_id(), "kernelVersion": platform.release(), "osImage": _system_name()}
    return {**hollow_node_info(runtime), **own}


def this_machine(settings: NodeSettings) -> Machine:
    capacity = {
        "cpu": str(len(os.sched_getaffinity(0))),
        "memory": f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') >> 10}Ki",
        "ephemeral-storage": f"{shutil.disk_usage(settings.data_dir).total >> 10}Ki",
        "pods": "110",
    }
    capacity = as_stored(capacity | dict(settings.capacity))
    address = settings.address or default_address()
    return Machine(
        settings.name,
        address,
        capacity,
        _real_node_info(settings.runtime),
        settings.labels,
        settings.taints,
        is_real=True,
    )


def as_stored(capacity: Mapping[str, str]) -> dict[str, str]:
    """Quantities as the server stores them, so that they compare equal to its copy."""
    return {name: canonical(value) for name, value in capacity.items()}


def _system_name() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return "Linux"


def address_towards(servers: Iterable[str]) -> str:
    """This machine's address on the way to the first server that is elsewhere, if there is one. Nothing is sent."""
    for url in map(urlsplit, servers):
        with suppress(OSError, ValueError), socket.socket(type=socket.SOCK_DGRAM) as handle:
            handle.connect((url.hostname, url.port or 443))
            address = str(handle.getsockname()[0])
            if not address.startswith("127."):
                return address
    return ""


def default_address() -> str:
    """The address of the interface that has the default route. Endpoints may not name loopback, so it comes last."""
    import fcntl

    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as handle:
        for interface, destination, *_ in map(bytes.split, Path("/proc/net/route").read_bytes().splitlines()):
            if destination == b"00000000":
                return socket.inet_ntoa(fcntl.ioctl(handle, _SIOCGIFADDR, struct.pack("256s", interface))[20:24])
    return "127.0.0.1"


def not_ready(conditions: Sequence[Object], why: str) -> list[Object]:
    ready = {"type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": why}
    return [ready if condition["type"] == "Ready" else condition for condition in conditions]
