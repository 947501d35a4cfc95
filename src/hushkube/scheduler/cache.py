"""The scheduler's books: each node, the pods that are on it or promised to it, and which nodes changed lately."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from hushkube.api.objects import Key, Object, controller_of, is_deleting, key_of, labels_of
from hushkube.api.semantics.fit import Demand, Usage, capacity_of, demand_of
from hushkube.api.semantics.resizes import demand_while_pending
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.wellknown import HOSTNAME_LABEL, ZONE_LABEL
from hushkube.base.memo import by_identity
from hushkube.scheduler.affinity import NamespaceLabels, Rule, mirrors_of

K = TypeVar("K", bound=Hashable)


REMEMBERED_DEPARTURES = 1024
"""With more deleted nodes than this in the journal, it starts afresh and every ranking is made anew."""


@by_identity
def _demand(containers: object, init_containers: object, resources: object, overhead: object) -> Demand:
    """Replicas share these parts, and so one demand."""
    parts = {"containers": containers, "initContainers": init_containers, "resources": resources, "overhead": overhead}
    return demand_of({"spec": {name: part for name, part in parts.items() if part is not None}})


class PodInfo(NamedTuple):
    """What the scheduler needs to know of a pod that takes up room."""

    key: Key
    labels: Mapping[str, str]
    demand: Demand
    priority: int
    owner: str
    mirrors: tuple[Rule, ...]
    deleting: bool

    @classmethod
    def of(cls, pod: Object) -> PodInfo:
        reference = controller_of(pod)
        owner = reference["uid"] if reference else ""
        priority = pod["spec"].get("priority", 0)
        parts = map(pod["spec"].get, ("containers", "initContainers", "resources", "overhead"))
        demand = demand_while_pending(pod) or _demand(*parts)
        return cls(key_of(pod), labels_of(pod), demand, priority, owner, mirrors_of(pod), is_deleting(pod))


class NodeInfo:
    """A node's name. It may have residents before its Node exists, and after."""

    __slots__ = ("capacity", "labels", "name", "node", "rank", "residents", "siblings", "usage", "zone")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Object | None = None  # replaced only by changes that bear on scheduling
        self.labels: Mapping[str, str] = {}
        self.zone = ""
        self.capacity: Mapping[str, int] = {}
        self.usage = Usage()
        self.residents: dict[Key, PodInfo] = {}
        self.siblings: dict[str, int] = {}  # by owner
        self.rank = (0.0, name)  # how full it is, from 0 to 1

    def weigh(self) -> None:
        used = self.usage.requested
        room = self.capacity
        shares = [used.get(name, 0) / (room.get(name) or 1) for name in ("cpu", "memory", "pods")]
        self.rank = (min(sum(shares) / 3, 1.0), self.name)


def tally(counts: dict[K, int], key: K, step: int) -> int:
    """Change a count, and keep no zeros."""
    counts[key] = count = counts.get(key, 0) + step
    if not count:
        del counts[key]
    return count


class Cache:
    def __init__(self, namespace_labels: NamespaceLabels) -> None:
        self.namespace_labels = namespace_labels
        self.hosts: dict[str, NodeInfo] = {}
        self.size = 0  # the hosts that have a Node
        self.host_of: dict[Key, NodeInfo] = {}
        self.by_hostname: dict[str, set[str]] = {}
        self.zone_siblings: dict[tuple[str, str], int] = {}  # by zone and owner
        self.version = 0
        self.horizon = 0
        """What was worked out before this version cannot be brought up to date."""
        self._journal: OrderedDict[str, int] = OrderedDict()  # each host's last change, the latest last
        self._by_priority: dict[int, dict[str, int]] = {}  # residents, by priority and host
        self._mirror_holders: dict[Rule, int] = {}
        self._mirrors: SelectorIndex[Rule] = SelectorIndex()

    def set_node(self, name: str, node: Object | None) -> None:
        host = self._host(name)
        self._file_node(host, -1)
        host.node = node
        host.capacity, host.labels = (capacity_of(node), labels_of(node)) if node else ({}, {})
        host.zone = host.labels.get(ZONE_LABEL, "")
        self._file_node(host, 1)
        self._changed(host)

    def place(self, resident: PodInfo, node_name: str) -> None:
        self.remove(resident.key)
        host = self.host_of[resident.key] = self._host(node_name)
        host.residents[resident.key] = resident
        host.usage.add(resident.demand)
        self._file_resident(host, resident, 1)

    def remove(self, key: Key) -> NodeInfo | None:
        """Returns the host that the pod was on."""
        host = self.host_of.pop(key, None)
        if host is not None:
            resident = host.residents.pop(key)
            host.usage.remove(resident.demand)
            self._file_resident(host, resident, -1)
        return host

    def invalidate(self) -> None:
        self.version = self.horizon = self.version + 1
        self._journal.clear()

    def changed_since(self, version: int) -> Iterator[str]:
        for name, changed in reversed(self._journal.items()):
            if changed <= version:
                return
            yield name

    def mirrors_for(self, resident: PodInfo) -> list[Rule]:
        """The placed pods' rules that are about this pod. Its own count too, so its replicas get the same list."""
        if not self._mirrors and not resident.mirrors:
            return []
        likely = dict.fromkeys((*resident.mirrors, *self._mirrors.matching("", resident.labels)))
        return [rule for rule in likely if rule.matches(resident.key[0], resident.labels, self.namespace_labels)]

    def hosts_with_less_than(self, priority: int) -> Iterator[str]:
        """The hosts with a resident of lower priority, the lowest first. A host may come up more than once."""
        for level in sorted(self._by_priority):
            if level < priority:
                yield from self._by_priority[level]

    def _host(self, name: str) -> NodeInfo:
        if name not in self.hosts:
            self.hosts[name] = NodeInfo(name)
        return self.hosts[name]

    def _file_node(self, host: NodeInfo, step: int) -> None:
        for owner, count in host.siblings.items():
            tally(self.zone_siblings, (host.zone, owner), step * count)
        if host.node is not None:
            self.size += step
            hostname = host.labels.get(HOSTNAME_LABEL, "")
            self.by_hostname.setdefault(hostname, set()).symmetric_difference_update({host.name})
            if not self.by_hostname[hostname]:
                del self.by_hostname[hostname]

    def _file_resident(self, host: NodeInfo, resident: PodInfo, step: int) -> None:
        if resident.owner and not resident.deleting:
            tally(host.siblings, resident.owner, step)
            tally(self.zone_siblings, (host.zone, resident.owner), step)
        tally(self._by_priority.setdefault(resident.priority, {}), host.name, step)
        if not self._by_priority[resident.priority]:
            del self._by_priority[resident.priority]
        for rule in resident.mirrors:
            holders = tally(self._mirror_holders, rule, step)
            if not holders:
                self._mirrors.discard(rule)
            elif holders == step:
                self._mirrors.add(rule, "", rule.terms[0].selector)
        self._changed(host)

    def _changed(self, host: NodeInfo) -> None:
        host.weigh()
        self.version += 1
        self._journal[host.name] = self.version
        self._journal.move_to_end(host.name)
        if host.node is None and not host.residents:
            del self.hosts[host.name]
            if len(self._journal) > len(self.hosts) + REMEMBERED_DEPARTURES:
                self.invalidate()
