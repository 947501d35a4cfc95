"""One pod's address, its ports on the host, and the agent's connections to it."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, is_static
from hushkube.node.linux.namespaces import opened, socket_in
from hushkube.node.network.dns.resolv_conf import ResolvConf, host_resolver, pod_resolver
from hushkube.node.network.host_ports import HostPorts
from hushkube.node.network.routed.node import RoutedNetwork
from hushkube.node.network.sockets import LOOPBACK, connected
from hushkube.node.runtimes.cri.client import Containerd

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class SandboxNetwork:
    """One pod's address and host ports in a routed network."""

    def __init__(self, node: RoutedNetwork, containerd: Containerd, pod: Pod) -> None:
        self._node = node
        self._containerd = containerd
        self._pod = pod
        self.on_host: bool = pod["spec"].get("hostNetwork", False)
        self.address: str = pod.get("status", EMPTY).get("podIP", "")
        self._host_ports = HostPorts(node)

    async def prepare(self, pod: Pod, given: str) -> None:
        """`pod` is the latest copy, and `given` the sandbox's address. Raises OSError."""
        self._pod = pod
        address = self._node.address if self.on_host else given
        if address != self.address:
            self.close()
            self.address = address
        if not self.on_host:
            await self._node.admit(address, pod)
            self._host_ports.open(pod, address)
            if not is_static(self._pod):  # for its variables
                await self._node.view.asked.wait()

    def close(self) -> None:
        self._host_ports.close()
        self._node.remove_pod(self.address, self._pod)

    def variables(self) -> Mapping[str, str]:
        return EMPTY if self.on_host else self._node.view.variables(self._pod)

    def resolver(self) -> ResolvConf:
        return pod_resolver(self._pod, host_resolver(), None if self.on_host else self._node.subnet)

    async def dial(self, host: str, port: int) -> Connection:
        """No host means the pod. On the host's network, that may be listening on loopback alone."""
        if not host and self.on_host:
            with suppress(ConnectionRefusedError):
                return await asyncio.open_connection(LOOPBACK, port)
        return await asyncio.open_connection(sock=await self._node.dial((host or self.address, port)))

    async def connect(self, sandbox_id: str, port: int) -> Connection:
        """As `dial`, but port-forward must also reach a server that listens only on the pod's loopback."""
        try:
            return await self.dial("", port)
        except ConnectionRefusedError:
            process = Path("/proc", str((await self._containerd.call("Get", container_id=sandbox_id)).process.pid))
            if not _is_in(process, sandbox_id):
                raise
        with opened(process / "ns/net") as namespace:
            handle = socket_in(namespace, socket.SOCK_STREAM)
        return await asyncio.open_connection(sock=await connected(handle, (LOOPBACK, port)))


def _is_in(process: Path, sandbox_id: str) -> bool:
    """A containerd in another PID namespace numbers processes in its own way."""
    with suppress(OSError):
        return sandbox_id in (process / "cgroup").read_text()
    return False
