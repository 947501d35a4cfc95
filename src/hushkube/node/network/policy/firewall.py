"""Keeps the rules of one node's namespace in step with policies, pods and namespaces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from hushkube.api.objects import Key, Object, dig, is_finished, key_of
from hushkube.client.informer import Informer
from hushkube.node.network.dns.resolv_conf import DNS_PORT, DNS_SERVICE
from hushkube.node.network.nftables.table import Table
from hushkube.node.network.policy import rules
from hushkube.node.network.policy.rules import Compiled, Group, StandIn
from hushkube.node.network.policy.selection import Member, NamedPort, isolations_of, member_of
from hushkube.node.network.proxy.rules import Place
from hushkube.node.network.services import API_SERVICE, cluster_ip

if TYPE_CHECKING:
    from hushkube.node.network.node import NodeNetwork

DNS_NAMESPACE = DNS_SERVICE[0]
DNS_LABELS = {"k8s-app": "kube-dns"}
DNS_PORTS = (NamedPort("dns", "UDP"), DNS_PORT), (NamedPort("dns-tcp", "TCP"), DNS_PORT)
USUAL_API_PORT = 6443
"""Policies name this port for the API server, whichever one a local cluster happens to have."""


def addresses_of(pod: Object | None) -> list[str]:
    """The one by which policies know it, if it has one."""
    address = dig(pod or {}, "status", "podIP") or ""
    if pod is None or "." not in address or pod["spec"].get("hostNetwork") or is_finished(pod):
        return []
    return [address]


class Firewall:
    """What one node has written for the cluster's policies. It exists only while there is a policy."""

    def __init__(
        self,
        network: NodeNetwork[Any],
        table: Table,
        policies: Informer[Any],
        pods: Informer[Any],
        namespaces: Informer[Any],
    ) -> None:
        self._network = network
        self._table = table
        self._policies = policies
        self._pods = pods
        self._pods_at = pods.index(addresses_of)
        self._namespaces = namespaces
        self._members: dict[str, Member] = {}
        self._compiled: dict[Key, list[Compiled]] = {}
        self._groups: dict[Group, str] = {}
        self._stand_ins: list[StandIn] | None = None

    def all_addresses(self) -> set[str]:
        return {*self._pods_at, *(address for each in self._network.neighbours.networks for address in each.pods)}

    def addresses_in(self, namespace: str) -> list[str]:
        return [address for address, member in self._members.items() if member.namespace == namespace]

    def update(self, policies: Iterable[Key], addresses: Iterable[str]) -> None:
        """Those that have changed. Raises OSError."""
        self._update_rules(set(policies))
        for address in addresses:
            member = self._member_at(address)
            if member is None:
                self._members.pop(address, None)
                self._table.put(address, ())
            elif member != self._members.get(address):
                self._members[address] = member
                self._put(member)
        self._table.write()

    def _update_rules(self, changed: set[Key]) -> None:
        stand_ins = list(self._find_stand_ins())
        if stand_ins != self._stand_ins:
            self._stand_ins = stand_ins
            changed.update(map(key_of, self._policies))
        if not changed:
            return
        for key in changed:
            policy = self._policies.get(*key)
            if policy is None:
                self._compiled.pop(key, None)
            else:
                self._compiled[key] = [rules.compile_isolation(each, stand_ins) for each in isolations_of(policy)]
        compiled = [each for parts in self._compiled.values() for each in parts]
        before = self._groups
        self._groups = {group: name for each in compiled for group, name in each.groups.items()}
        self._table.sets = rules.sets_for(self._groups)
        self._table.chains = rules.chains_for(compiled, self._network.own_addresses)
        new_or_gone = dict(before.items() ^ self._groups.items())
        for member in self._members.values() if new_or_gone else ():
            if any(rules.elements_of(member, new_or_gone)):
                self._put(member)

    def _put(self, member: Member) -> None:
        self._table.put(member.address, tuple(rules.elements_of(member, self._groups)))

    def _member_at(self, address: str) -> Member | None:
        """The node that gave the address knows best whose it is: the server hears of that only later."""
        network = self._network
        owner = next((each for each in network.neighbours.networks if address in each.pods), None)
        pod: Object | None
        if owner is None:
            pod = max(self._pods_at[address], key=lambda each: each["metadata"]["creationTimestamp"], default=None)
        else:
            pod = owner.pods[address]
            listed = self._pods.get(*key_of(pod))
            if listed is not None and listed["metadata"]["uid"] == pod["metadata"]["uid"]:
                pod = listed
        if pod is None:
            return None
        is_here = pod["spec"].get("nodeName") == network.settings.name if owner is None else owner is network
        return member_of(address, pod, self._namespace(pod["metadata"]["namespace"]), is_on_this_node=is_here)

    def _namespace(self, name: str) -> Object:
        unknown = {"metadata": {"labels": {"kubernetes.io/metadata.name": name}}}
        return self._namespaces.get("", name) or unknown

    def _find_stand_ins(self) -> Iterator[StandIn]:
        network = self._network
        gateway = network.subnet.gateway
        labels = self._namespace(DNS_NAMESPACE)["metadata"].get("labels", {})
        name_server = Member(gateway, DNS_NAMESPACE, labels, DNS_LABELS, DNS_PORTS, is_on_this_node=False)
        yield from (StandIn(Place(gateway, port.protocol, number), name_server, number) for port, number in DNS_PORTS)
        service = network.view.services.get(*API_SERVICE)
        if service is None or not cluster_ip(service):
            return
        place = Place(cluster_ip(service), "TCP", service["spec"]["ports"][0]["port"])
        endpoints = list(network.view.ready_endpoints(API_SERVICE))
        ports = sorted({USUAL_API_PORT, *(port for each in endpoints for port in each.ports.values())})
        for address in (network.host_address, *(each.address for each in endpoints)):
            yield from (StandIn(place, Member.outside(address), port) for port in ports)
