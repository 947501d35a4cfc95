"""The network that a local node has for pods with `hostNetwork`, under `--host-network node`."""

from __future__ import annotations

import asyncio
import os
import socket

from hushkube.node.network.rootless.router import Router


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
        return os.dup(await self._wired(router))

    async def new_socket(self, router: Router, kind: int) -> socket.socket:
        """Raises OSError."""
        return await router.socket_in(await self._wired(router), socket.AF_INET, kind)

    def close(self) -> None:
        if self._namespace is not None:
            os.close(self._namespace)
            self._namespace = None

    async def _wired(self, router: Router) -> int:
        async with self._wiring:
            if self._namespace is None:
                self._namespace = await router.wire(self._address)
            return self._namespace
