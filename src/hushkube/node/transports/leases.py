"""Renews the Leases of nodes for which no link serves as the heartbeat."""

from dataclasses import replace

from hushkube.api.kinds import LEASES
from hushkube.api.objects import micro_timestamp
from hushkube.api.status import ApiError, NotFound
from hushkube.client.workqueue import WorkQueue
from hushkube.link.lease import NAMESPACE
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import NodeContext

DURATION = 40
RENEW_EVERY = 10.0
RETRY_AFTER = 2.0


class LeaseRenewer:
    """Renews each node's Lease as a kubelet does, for as long as it is asked to."""

    def __init__(self, context: NodeContext) -> None:
        self._client = context.uplink.client
        self._servers = context.uplink.servers
        self._env = replace(context.env, clock=context.clock.real)
        self._queue: WorkQueue[NodeAgent] = WorkQueue("node-leases", self._env)
        self._renewed: set[NodeAgent] = set()

    def renew(self, node: NodeAgent, *, wanted: bool = True) -> None:
        if wanted:
            self._renewed.add(node)
            self._queue.add(node)
        else:
            self._renewed.discard(node)

    async def run(self) -> None:
        await self._queue.run(self._renew, workers=32)

    async def _renew(self, node: NodeAgent) -> None:
        if node not in self._renewed:
            return
        pause = RENEW_EVERY
        generation = self._servers.generation if self._servers else 0
        try:
            if node.tracked_node is not None:
                async with self._env.clock.timeout(RENEW_EVERY):
                    await self._write(node.name, node.tracked_node.copy["metadata"]["uid"])
        except ApiError:
            pause = RETRY_AFTER
        except TimeoutError:
            pause = RETRY_AFTER
            if self._servers is not None:
                self._servers.went_silent(generation)
        self._queue.add_after(node, pause * self._env.random.uniform(0.9, 1.0))

    async def _write(self, name: str, node_uid: str) -> None:
        now = micro_timestamp(self._env.clock.now())
        spec = {"holderIdentity": name, "leaseDurationSeconds": DURATION, "renewTime": now}
        owners = [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": node_uid}]
        lease = {"metadata": {"namespace": NAMESPACE, "name": name, "ownerReferences": owners}, "spec": spec}
        try:
            await self._client.patch(LEASES, NAMESPACE, name, lease)
        except NotFound:
            await self._client.create(LEASES, {"apiVersion": LEASES.api_version, "kind": LEASES.name, **lease})
