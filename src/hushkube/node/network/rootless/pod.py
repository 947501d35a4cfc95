"""One pod's place in the node's network: its address, its namespace and its ports on the host."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, is_finished, is_static
from hushkube.node.keeper.requests import Network
from hushkube.node.network.addresses import is_local_node
from hushkube.node.network.dns.resolv_conf import host_resolver, name_switch, pod_resolver
from hushkube.node.network.host_ports import HostPorts
from hushkube.node.network.rootless.node import RootlessNetwork
from hushkube.node.network.rootless.router import NetworkRefused
from hushkube.node.network.sockets import LOOPBACK, connected
from hushkube.node.sandbox.specs import as_hostname

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

log = logging.getLogger(__name__)


class PodNetwork:
    """One pod's address, network namespace and host ports in a rootless network."""

    def __init__(self, node: RootlessNetwork, pod: Pod, namespace: int | None, *, on_host: bool) -> None:
        """`namespace` is that of its running containers. `on_host` says that they run without one."""
        self._node = node
        self._pod = pod
        self._namespace = namespace
        self._has_host_network: bool = pod["spec"].get("hostNetwork", False)
        self._on_host = on_host or (self._has_host_network and node.shares_machine_with(pod))
        before = "" if is_finished(pod) else pod.get("status", EMPTY).get("podIP", "")
        self._leased: str = before if node.subnet.reserve(before) else ""
        self._host_ports = HostPorts(node)
        if self._has_host_network:
            self._adopt_host_network(runs_on_host=on_host)
        elif not self._leased:  # a namespace whose address is not known is of no use
            self.close()
        elif namespace is not None:
            node.add_pod(self._leased, pod)
            node.traffic.spawn(self._take_over(os.dup(namespace), self._leased))

    @property
    def address(self) -> str:
        if self._namespace is None:
            return self._node.address_on_host
        return self._node.address if self._has_host_network else self._leased

    @property
    def node_name(self) -> str:
        """Its host name, if it is in the node's own network. Otherwise empty."""
        return as_hostname(self._node.settings.name) if self._has_host_network and not self._on_host else ""

    async def prepare(self, pod: Pod) -> None:
        """`pod` is the latest copy. Raises OSError or Blocked."""
        self._pod = pod
        node = self._node
        if self._namespace is None and not self._on_host:
            await self._wire()
        if self._on_host:
            self._host_ports.lead_to_host(pod)
        elif router := await node.open():
            if not self._has_host_network:  # no policy selects such a pod
                await node.admit(self._leased, pod)
            self._host_ports.open(pod, self.address)
            if node.uses_node_host and not self._has_host_network:
                await self._host_ports.open_in_node_host(partial(node.node_host.new_socket, router))
            await node.egress_settled.wait()
            if not is_static(self._pod):  # for its variables
                await node.view.asked.wait()

    def namespaces(self) -> Network | None:
        if self._namespace is None:
            return None
        router = self._node.namespace
        if router is None:
            raise OSError("the node's network is not set up")
        return Network(router.owner, self._namespace, router.namespace)

    def variables(self) -> Mapping[str, str]:
        """From the machine's network no cluster IP can be reached, so none is named."""
        return EMPTY if self._namespace is None else self._node.view.variables(self._pod)

    def resolver(self) -> str:
        """The text of its resolv.conf."""
        return pod_resolver(self._pod, host_resolver(), None if self._namespace is None else self._node.subnet).text()

    def files(self) -> dict[str, str]:
        """Those of /etc that differ from the host's, by name."""
        if self._namespace is None and "dnsConfig" not in self._pod["spec"]:
            return {}
        return {"resolv.conf": self.resolver(), "nsswitch.conf": name_switch()}

    async def dial(self, host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """No host means the pod. On the machine's network, that may be listening on loopback alone."""
        if not host and self._namespace is None:
            with suppress(ConnectionRefusedError):
                return await asyncio.open_connection(LOOPBACK, port)
        return await asyncio.open_connection(sock=await self._node.dial((host or self.address, port)))

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """As `dial`, but port-forward must also reach a server that listens only on the pod's loopback."""
        try:
            return await self.dial("", port)
        except ConnectionRefusedError:
            if self._namespace is None or self._node.namespace is None:
                raise
        handle = await self._node.namespace.socket_in(self._namespace, socket.AF_INET, socket.SOCK_STREAM)
        return await asyncio.open_connection(sock=await connected(handle, (LOOPBACK, port)))

    def close(self) -> None:
        self._host_ports.close()
        if self._namespace is not None:
            os.close(self._namespace)
        self._node.remove_pod(self._leased, self._pod)
        self._node.subnet.release(self._leased)
        self._namespace = None
        self._leased = ""

    def _adopt_host_network(self, *, runs_on_host: bool) -> None:
        if runs_on_host:
            self._host_ports.lead_to_host(self._pod)
        elif not is_local_node(self._node.address):  # a namespace is of no use to a node that has lost its address
            self.close()
        elif self._namespace is not None:
            self._on_host = False  # whatever new pods get now
            self._node.node_host.adopt(self._namespace)
            self._node.announce_node_host()

    async def _take_over(self, namespace: int, address: str) -> None:
        """At once, and not in `prepare`, which waits for the server and is not called for a pod that terminates."""
        try:
            router = await self._node.open()
            if router:
                await router.take_over(namespace, address)
        except OSError as error:
            log.warning("the pod at %s may not reach other pods until it is replaced: %s", address, error)
        finally:
            os.close(namespace)

    async def _wire(self) -> None:
        router = await self._node.open()
        if router:
            try:
                if self._has_host_network:
                    self._namespace = await self._node.node_host.join(router)
                    self._node.announce_node_host()
                else:
                    self._leased = self._leased or self._node.subnet.lease()
                    self._namespace = await router.wire(self._leased)
                self._node.has_worked = True
            except NetworkRefused as error:
                self._node.give_up(error)
        self._on_host = self._namespace is None
