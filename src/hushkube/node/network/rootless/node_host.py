"""The network that a local node has for pods with `hostNetwork`, where the machine's own would not do."""

from __future__ import annotations

import asyncio
import os
from typing import TYPE_CHECKING

from hushkube.node.network.rootless.router import Router

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


def needs_node_host(pod: Pod, local_nodes: int) -> bool:
    """On the machine's network a pod reaches no Service, and a DaemonSet's pods would all want the same port."""
    spec = pod["spec"]
    if not spec.get("hostNetwork"):
        return False
    if spec.get("dnsPolicy") == "ClusterFirstWithHostNet":
        return True
    is_daemon = any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))
    return local_nodes > 1 and is_daemon and any(container.get("ports") for container in spec["containers"])


class NodeHost:
    """One network namespace with the node's address. It is wired like a pod's, and all its pods share it."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._namespace: int | None = None
        self._wiring = asyncio.Lock()

    def adopt(self, namespace: int) -> None:
        """That of an earlier agent's container. It stays the caller's to close."""
        if self._namespace is None:
            self._namespace = os.dup(namespace)

    async def join(self, router: Router) -> int:
        """A descriptor of the namespace, which is the caller's. Raises OSError."""
        async with self._wiring:
            if self._namespace is None:
                self._namespace = await router.wire(self._address)
        return os.dup(self._namespace)

    def close(self) -> None:
        if self._namespace is not None:
            os.close(self._namespace)
            self._namespace = None
