"""Watches NetworkPolicies. Pods and namespaces are watched, and the rules' code is loaded, only while there is one."""

from __future__ import annotations

import asyncio
import socket
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import NAMESPACES, NETWORK_POLICIES, PODS, Kind
from hushkube.api.objects import EMPTY, Key, Object, key_of, labels_of, revision_of
from hushkube.api.status import ApiError
from hushkube.api.wellknown import POD_OUTLINES
from hushkube.client.informer import Informer
from hushkube.node.network.nftables.table import Table
from hushkube.node.network.services import watch_when_allowed

if TYPE_CHECKING:
    from hushkube.node.network.node import NodeNetwork
    from hushkube.node.network.policy.firewall import Firewall

CATCH_UP_SECONDS = 0.25
TABLE = "policies"
NOT_ENFORCED = "PolicyNotEnforced"

_EFFECT = "NetworkPolicies are not enforced on this node"


class PolicyWatch:
    """Has one node's policies enforced, or else records on each of them why it is not."""

    def __init__(self, network: NodeNetwork[Any]) -> None:
        self._network = network
        self._uplink = network.uplink
        self._policies: Informer[Any] | None = None
        self._netfilter: socket.socket | None = None
        self._firewall: Firewall | None = None
        self._lack = ""  # why this node can enforce nothing
        self._is_refused = False  # the server does not let it watch pods or namespaces, so far
        self._warned: dict[str, str] = {}  # by a policy's uid
        self._changed_policies: set[Key] = set()
        self._changed_addresses: set[str] = set()
        self._stale = asyncio.Event()
        self._applied = asyncio.Event()

    def enforce_with(self, netfilter: socket.socket) -> None:
        self._netfilter = netfilter
        self._wake()

    def give_up(self, why: str) -> None:
        self._lack = why
        self._wake()

    def address_changed(self, address: str) -> None:
        if self._firewall is not None:
            self._changed_addresses.add(address)
            self._wake()

    def rules_changed(self) -> None:
        if self._firewall is not None:
            self._wake()

    async def catch_up(self, namespace: str) -> None:
        """After an outage, a pod may come by the link before its policy comes by the watch. Raises OSError."""
        policies = self._policies
        while policies is not None and policies.may_lag:
            try:
                listed = await self._uplink.client.list(NETWORK_POLICIES, namespace)
            except ApiError as error:
                raise OSError(f"the pod's NetworkPolicies are not known: {error.message}") from None
            if {*map(revision_of, listed)} == {*map(revision_of, policies.in_namespace(namespace))}:
                return
            await self._uplink.env.clock.real.sleep(CATCH_UP_SECONDS)

    async def applied(self, *, without_server: bool) -> None:
        """Wait until all that the node has heard of holds. `without_server` waits for no answer of the server."""
        if self._policies is not None or not without_server:
            await self._applied.wait()

    async def run(self) -> None:
        with ExitStack() as held:
            held.callback(self._applied.set)
            policies = await watch_when_allowed(
                self._uplink, NETWORK_POLICIES, held, _EFFECT, refused=self._applied.set
            )
            self._policies = policies
            policies.subscribe(self._policy_changed)
            held.callback(policies.unsubscribe, self._policy_changed)
            while True:
                if self._lack:
                    self._warn(policies, self._lack)
                elif self._netfilter is not None:
                    await self._enforce(policies, Table(self._netfilter, TABLE))
                self._changed_policies.clear()
                await self._rest()

    async def _enforce(self, policies: Informer[Any], table: Table) -> None:
        """Until there is no policy, and nothing is left of any."""
        if any(policies):
            with ExitStack() as held:
                await self._open_firewall(policies, table, held)
                while self._firewall is not None and any(policies) and not self._lack:
                    self._update(self._firewall, policies)
                    await self._rest()
        if self._lack:
            self._warn(policies, self._lack)
        with suppress(OSError):  # a kernel without nftables has no table either
            table.delete()

    async def _open_firewall(self, policies: Informer[Any], table: Table, held: ExitStack) -> None:
        from hushkube.node.network.policy.firewall import Firewall, addresses_of

        def pod_changed(old: Object | None, new: Object | None) -> None:
            before = addresses_of(old)
            after = addresses_of(new)
            if before != after or (old and new and labels_of(old) != labels_of(new)):
                for address in {*before, *after}:
                    self.address_changed(address)

        def namespace_changed(old: Object | None, new: Object | None) -> None:
            if new is not None and (old is None or labels_of(old) != labels_of(new)):
                self._changed_addresses.update(firewall.addresses_in(new["metadata"]["name"]))
                self._wake()

        pods = await self._watch(PODS, policies, held, labels=POD_OUTLINES)
        namespaces = await self._watch(NAMESPACES, policies, held)
        firewall = Firewall(self._network, table, policies, pods, namespaces)
        for informer, handler in ((pods, pod_changed), (namespaces, namespace_changed)):
            informer.subscribe(handler)
            held.callback(informer.unsubscribe, handler)
        self._changed_addresses = firewall.all_addresses()
        self._firewall = firewall
        held.callback(setattr, self, "_firewall", None)

    async def _watch(self, kind: Kind[Any], policies: Informer[Any], held: ExitStack, **only: str) -> Informer[Any]:
        def refused() -> None:
            self._warn(policies, f"it may not watch {kind.plural}")
            self._is_refused = True
            self._applied.set()

        informer = await watch_when_allowed(self._uplink, kind, held, _EFFECT, refused=refused, **only)
        self._is_refused = False
        return informer

    def _update(self, firewall: Firewall, policies: Informer[Any]) -> None:
        changes = self._changed_policies, self._changed_addresses
        self._changed_policies = set()
        self._changed_addresses = set()
        try:
            try:
                firewall.update(*changes)
            except OSError:  # as when somebody has deleted the table. A second call builds it anew.
                firewall.update((), ())
        except OSError as error:
            self._warn(policies, f"its kernel does not take the rules ({error.strerror or error})")
        else:
            self._warned = {}

    async def _rest(self) -> None:
        """Everything that was known a moment ago holds now."""
        self._stale.clear()
        self._applied.set()
        await self._stale.wait()

    def _wake(self) -> None:
        self._stale.set()
        if self._policies is not None and any(self._policies) and not self._is_refused:
            self._applied.clear()

    def _policy_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or old["spec"] != new["spec"]:
            self._changed_policies.add(key_of(new or old or EMPTY))
            self._wake()

    def _warn(self, policies: Informer[Any], why: str) -> None:
        message = f"Node {self._network.settings.name} does not enforce this policy: {why}"
        warned = self._warned
        self._warned = {}
        for policy in policies:
            uid = policy["metadata"]["uid"]
            self._warned[uid] = why
            if warned.get(uid) != why:
                self._network.recorder.record(policy, "Warning", NOT_ENFORCED, message)
