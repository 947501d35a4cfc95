"""What a NetworkPolicy says, in terms of sets of pods, ranges of addresses and ports. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

from hushkube.api.objects import Object, labels_of
from hushkube.api.values.selectors import Selector, from_label_selector

DIRECTIONS = "Ingress", "Egress"


class NamedPort(NamedTuple):
    """A port that has its number from the pod that is dialled."""

    name: str
    protocol: str


class PortRange(NamedTuple):
    """Ports by number, with both ends."""

    first: int
    last: int
    protocol: str


class Member(NamedTuple):
    """All that policies ask about a pod."""

    address: str
    namespace: str
    namespace_labels: Mapping[str, str]
    labels: Mapping[str, str]
    ports: Sequence[tuple[NamedPort, int]]
    is_on_this_node: bool

    @classmethod
    def outside(cls, address: str) -> Member:
        """What is no pod, and so is in no namespace."""
        return cls(address, "", {}, {}, (), is_on_this_node=False)


class PodGroup(NamedTuple):
    """The pods that a policy or one of its peers selects."""

    namespaces: str | Selector
    """The name of one, or the labels of several."""
    pods: Selector
    only_this_node: bool = False

    def has(self, member: Member) -> bool:
        if not member.namespace or (self.only_this_node and not member.is_on_this_node):
            return False
        if isinstance(self.namespaces, str):
            return self.namespaces == member.namespace and self.pods.matches(member.labels)
        return self.namespaces.matches(member.namespace_labels) and self.pods.matches(member.labels)


class AddressRange(NamedTuple):
    """A part of an `ipBlock`, with both ends."""

    first: IPv4Address
    last: IPv4Address


class Permission(NamedTuple):
    """One peer and one port of a policy's rule. None stands for all."""

    peer: PodGroup | AddressRange | None
    port: NamedPort | PortRange | None

    def covers(self, member: Member, protocol: str, port: int) -> bool:
        """Whether it lets a pod dial this port of `member`."""
        match self.peer:
            case PodGroup() if not self.peer.has(member):
                return False
            case AddressRange(first, last) if not first <= IPv4Address(member.address) <= last:
                return False
        match self.port:
            case NamedPort():
                return self.port.protocol == protocol and (self.port, port) in member.ports
            case PortRange():
                return self.port.protocol == protocol and self.port.first <= port <= self.port.last
        return True


class Isolation(NamedTuple):
    """One direction of one policy: the pods that it closes, and what it opens again."""

    direction: str
    pods: PodGroup
    permissions: Sequence[Permission]


def isolations_of(policy: Object) -> Iterator[Isolation]:
    namespace = policy["metadata"]["namespace"]
    spec = policy["spec"]
    pods = PodGroup(namespace, from_label_selector(spec.get("podSelector") or {}), only_this_node=True)
    for direction, peers_field in zip(DIRECTIONS, ("from", "to"), strict=True):
        if direction in spec.get("policyTypes", ()):
            permissions = [
                Permission(peer, port)
                for rule in spec.get(direction.lower()) or ()
                for peer in _peers(rule.get(peers_field), namespace)
                for port in _ports(rule.get("ports"))
            ]
            yield Isolation(direction, pods, permissions)


def member_of(address: str, pod: Object, namespace: Object, *, is_on_this_node: bool) -> Member:
    spec = pod["spec"]
    sidecars = (each for each in spec.get("initContainers", ()) if each.get("restartPolicy") == "Always")
    ports = [
        (NamedPort(port["name"], port.get("protocol", "TCP")), port["containerPort"])
        for container in (*spec["containers"], *sidecars)
        for port in container.get("ports", ())
        if port.get("name")
    ]
    return Member(address, pod["metadata"]["namespace"], labels_of(namespace), labels_of(pod), ports, is_on_this_node)


def _peers(peers: Sequence[Object] | None, namespace: str) -> Iterator[PodGroup | AddressRange | None]:
    if not peers:
        yield None
    for peer in peers or ():
        if "ipBlock" in peer:
            yield from _ranges(peer["ipBlock"]["cidr"], peer["ipBlock"].get("except") or ())
        else:
            namespaces = from_label_selector(peer["namespaceSelector"]) if "namespaceSelector" in peer else namespace
            yield PodGroup(namespaces, from_label_selector(peer.get("podSelector") or {}))


def _ranges(cidr: str, exceptions: Iterable[str]) -> Iterator[AddressRange]:
    """Pods have no IPv6, so such a block has none of their peers."""
    if ":" in cidr:
        return
    first, last = _ends(cidr)
    for start, end in sorted(_ends(each) for each in exceptions if ":" not in each):
        if first < start:
            yield AddressRange(IPv4Address(first), IPv4Address(start - 1))
        first = max(first, end + 1)
    if first <= last:
        yield AddressRange(IPv4Address(first), IPv4Address(last))


def _ends(cidr: str) -> tuple[int, int]:
    """The API takes leading zeros, and bits beyond the prefix."""
    address, _, prefix = cidr.partition("/")
    network = IPv4Network((bytes(map(int, address.split("."))), int(prefix)), strict=False)
    return int(network[0]), int(network[-1])


def _ports(ports: Sequence[Object] | None) -> Sequence[NamedPort | PortRange | None]:
    return [*map(_port, ports)] if ports else [None]


def _port(port: Object) -> NamedPort | PortRange:
    protocol = port.get("protocol") or "TCP"
    number = port.get("port")
    if isinstance(number, str):
        return NamedPort(number, protocol)
    if number is None:
        return PortRange(0, 65535, protocol)
    return PortRange(number, port.get("endPort") or number, protocol)
