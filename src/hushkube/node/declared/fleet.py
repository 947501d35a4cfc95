"""Starts an agent for each declared Node, and stops it when the Node goes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from ipaddress import IPv4Network

from hushkube.api.kinds import NODES, PODS
from hushkube.api.objects import EMPTY, Object, annotations_of, dig, is_finished, labels_of
from hushkube.api.semantics.simulation import is_declared
from hushkube.api.status import ApiError
from hushkube.api.wellknown import DEVICES_ANNOTATION
from hushkube.base.tasks import task_group
from hushkube.client.events import Recorder
from hushkube.client.informer import Informer
from hushkube.client.workqueue import WorkQueue
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.context import NodeContext, node_context
from hushkube.node.declared.agent import DeclaredAgent
from hushkube.node.declared.status import address_of, info_of
from hushkube.node.network.addresses import DECLARED_RANGE
from hushkube.node.runtimes.hollow.addresses import AddressPool, NodeAddresses
from hushkube.node.runtimes.hollow.rulebook import RuleBook
from hushkube.node.runtimes.hollow.runtime import HollowRuntime
from hushkube.node.settings import DeclaredSettings, Uplink
from hushkube.node.simulated.agent import follow_rules
from hushkube.node.status.machine import kubelet_labels
from hushkube.node.status.reporter import Reporter
from hushkube.node.transports.leases import LeaseRenewer
from hushkube.node.transports.link import LinkTransport

NODE_ADDRESSES = 1 << 17
"""So many addresses at the start of the range are for nodes, and the rest are for pods."""


async def run_declared_nodes(
    settings: DeclaredSettings, uplink: Uplink, on_agent: Callable[[NodeAgent], object] | None
) -> None:
    """Until cancelled. The pods stay as they are, for the next run to adopt."""
    client = uplink.client
    with ExitStack() as stack:
        nodes: Informer[Object] = await client.informer(NODES)
        stack.callback(client.release, nodes)
        pods = await client.informer(PODS)
        in_use = {dig(pod, "status", "podIP") or "" for pod in pods if not is_finished(pod)}
        client.release(pods)
        async with node_context(uplink, normal_events=settings.normal_events) as context, task_group() as tasks:
            leases = LeaseRenewer(context)
            reporter = Reporter(uplink.env)
            link = LinkTransport(reporter, context, leases, asyncio.Semaphore(), tasks)
            fleet = DeclaredFleet(settings, nodes, context, reporter, link, _Addresses(nodes, in_use), on_agent)
            context.on_close(fleet.close)
            tasks.create_task(leases.run())
            tasks.create_task(link.run())
            await fleet.run()


class _Addresses:
    """Keeps the addresses of all declared nodes and their pods apart."""

    def __init__(self, nodes: Informer[Object], of_pods: set[str]) -> None:
        whole = range(int(DECLARED_RANGE[1]), int(DECLARED_RANGE[-1]))
        self._of_nodes = {address_of(node.get("status", EMPTY)) for node in nodes}
        self._of_pods = of_pods
        self._for_nodes = AddressPool(whole[:NODE_ADDRESSES], self._of_nodes)
        self._for_pods = AddressPool(whole[NODE_ADDRESSES:], of_pods)

    def take(self, node: Object) -> NodeAddresses:
        host = address_of(node.get("status", EMPTY)) or self._for_nodes.take() or str(DECLARED_RANGE[0])
        self._of_nodes.add(host)
        subnets = [IPv4Network(each, strict=False) for each in dig(node, "spec", "podCIDRs") or () if ":" not in each]
        own = [AddressPool(range(int(each[0]) + 2, int(each[-1])), self._of_pods) for each in subnets]
        return NodeAddresses(host, [*own, self._for_pods], self._of_pods)

    def release(self, addresses: NodeAddresses) -> None:
        self._of_nodes.discard(addresses.host)


class DeclaredFleet:
    """The agents of all declared Nodes. They share one link."""

    def __init__(
        self,
        settings: DeclaredSettings,
        nodes: Informer[Object],
        context: NodeContext,
        reporter: Reporter,
        link: LinkTransport,
        addresses: _Addresses,
        on_agent: Callable[[NodeAgent], object] | None,
    ) -> None:
        self._settings = settings
        self._nodes = nodes
        self._context = context
        self._reporter = reporter
        self._link = link
        self._addresses = addresses
        self._on_agent = on_agent
        self._agents: dict[str, DeclaredAgent] = {}
        self._has_devices = False
        self._rules = RuleBook()
        follow_rules(self._rules, context, self._agents.values())
        self._queue: WorkQueue[str] = WorkQueue("declared-nodes", context.env)

    async def run(self) -> None:
        self._nodes.subscribe(self._node_changed)
        try:
            await self._queue.run(self._start)
        finally:
            self._nodes.unsubscribe(self._node_changed)

    def close(self) -> None:
        for agent in self._agents.values():
            agent.close()

    def _is_wanted(self, node: Object) -> bool:
        return is_declared(node, kwok=self._settings.kwok)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        name = (new or old or EMPTY)["metadata"]["name"]
        if new is not None and self._is_wanted(new):
            if name not in self._agents:
                self._queue.add(name)
            if not self._has_devices and DEVICES_ANNOTATION in annotations_of(new):
                self._publish_devices()
        elif name in self._agents:
            agent = self._agents.pop(name)
            self._link.remove(agent)
            agent.close()
            self._addresses.release(agent.runtime.addresses)

    def _publish_devices(self) -> None:
        from hushkube.node.runtimes.hollow.device_publisher import DevicePublisher
        from hushkube.node.runtimes.hollow.devices import Driver, parse_drivers

        def drivers_of(node: Object) -> list[Driver] | None:
            text = annotations_of(node).get(DEVICES_ANNOTATION)
            if text is None or not self._is_wanted(node):
                return None
            try:
                return parse_drivers(filter(str.strip, text.splitlines()))
            except ValueError as error:
                events.record(node, "Warning", "InvalidDevices", f"The annotation {DEVICES_ANNOTATION} has {error}")
                return None

        uplink = self._context.uplink
        events = Recorder("kubelet", uplink.client, uplink.env)
        self._has_devices = True
        self._context.serve(events.run())
        self._context.serve(DevicePublisher(drivers_of, uplink).run())

    async def _start(self, name: str) -> None:
        node = self._nodes.get("", name)
        if node is not None and self._is_wanted(node) and not dig(node, "status", "conditions"):
            await self._label(node)
        node = self._nodes.get("", name)
        if node is None or not self._is_wanted(node) or name in self._agents:
            return
        runtime = HollowRuntime(self._addresses.take(node), self._context.clock, self._rules)
        agent = self._agents[name] = DeclaredAgent(node, runtime, self._context, self._reporter)
        if self._on_agent is not None:
            self._on_agent(agent)
        self._link.add(agent)

    async def _label(self, node: Object) -> None:
        """Add those labels of a kubelet that a new Node lacks. Charts and affinities count on them."""
        name = node["metadata"]["name"]
        usual = kubelet_labels(name, info_of(node.get("status", EMPTY)), labels_of(node))
        missing = {key: value for key, value in usual.items() if key not in labels_of(node)}
        if missing:
            patch = {"metadata": {"uid": node["metadata"]["uid"], "labels": missing}}
            with suppress(ApiError):  # a webhook that refuses them must not keep the node from running
                await self._context.uplink.client.patch(NODES, "", name, patch)
