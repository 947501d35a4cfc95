"""The scheduler's cache: each node, the pods that are bound, assumed or nominated there, and what changed lately."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from hushkube.api.objects import Key, Object, controller_of, is_deleting, key_of, labels_of
from hushkube.api.semantics.fit import Demand, Usage, capacity_of, shared_demand_of
from hushkube.api.semantics.resizes import demand_while_pending
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.wellknown import HOSTNAME_LABEL, ZONE_LABEL
from hushkube.base.memo import by_identity
from hushkube.scheduler.affinity import NamespaceLabels, TopologyRule, symmetric_rules_of

K = TypeVar("K", bound=Hashable)


REMEMBERED_OWNERS = 1024
MAX_DELETED_NODES = 1024
"""With more deleted nodes than this in the journal, it starts afresh and every ranking is made anew."""


@by_identity
def _capacity(allocatable: object) -> Mapping[str, int]:
    """Nodes that are alike share that part, and so one capacity."""
    return capacity_of({"status": {"allocatable": allocatable}})


class PodInfo(NamedTuple):
    """What the scheduler needs to know of a pod that uses a node's resources."""

    key: Key
    labels: Mapping[str, str]
    demand: Demand
    priority: int
    owner: str
    symmetric_rules: tuple[TopologyRule, ...]
    deleting: bool

    @classmethod
    def of(cls, pod: Object) -> PodInfo:
        reference = controller_of(pod)
        owner = reference["uid"] if reference else ""
        priority = pod["spec"].get("priority", 0)
        demand = demand_while_pending(pod) or shared_demand_of(pod)
        return cls(key_of(pod), labels_of(pod), demand, priority, owner, symmetric_rules_of(pod), is_deleting(pod))

    def is_like(self, other: PodInfo) -> bool:
        """Whether all but their names is the same."""
        return self.key[0] == other.key[0] and self[1:] == other[1:]


class NodeInfo:
    """A node and its pods. It exists while there is a Node of this name, or a pod that names it."""

    __slots__ = ("_marks", "capacity", "labels", "name", "node", "pods", "pods_by_owner", "rank", "usage", "zone")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Object | None = None  # replaced only by changes that bear on scheduling
        self.labels: Mapping[str, str] = {}
        self.zone = ""
        self.capacity: Mapping[str, int] = {}
        self.usage = Usage()
        self.pods: dict[Key, PodInfo] = {}
        """Replicas share one value, whose `key` has the namespace and no name."""
        self.pods_by_owner: dict[str, int] = {}
        self.rank = (0.0, name)  # how full it is, from 0 to 1
        self._marks: dict[Hashable, int] | None = None  # counted from the first question on

    def count_with(self, mark: tuple[str, str] | TopologyRule) -> int:
        """How many of its pods have this label, or this symmetric rule."""
        if self._marks is None:
            self._marks = {}
            for pod_info in self.pods.values():
                self.count_marks(pod_info, 1)
        return self._marks.get(mark, 0)

    def count_marks(self, pod_info: PodInfo, step: int) -> None:
        if self._marks is not None:
            for mark in (*pod_info.labels.items(), *set(pod_info.symmetric_rules)):
                add_count(self._marks, mark, step)

    def pod_infos(self) -> Iterator[PodInfo]:
        """Each with its own key."""
        return (pod_info._replace(key=key) for key, pod_info in self.pods.items())

    def update_rank(self) -> None:
        used = self.usage.requested
        shares = [used.get(name, 0) / (self.capacity.get(name) or 1) for name in ("cpu", "memory", "pods")]
        self.rank = (min(sum(shares) / 3, 1.0), self.name)


def add_count(counts: dict[K, int], key: K, step: int) -> int:
    """Change a count, and keep no zeros."""
    count = counts.get(key, 0) + step
    counts[key] = count
    if not count:
        del counts[key]
    return count


class Cache:
    """All nodes with their pods. A journal of changes lets a ranking update only the nodes that changed."""

    def __init__(self, namespace_labels: NamespaceLabels) -> None:
        self.namespace_labels = namespace_labels
        self.nodes: dict[str, NodeInfo] = {}
        self.size = 0  # how many of them have a Node object
        self.node_of: dict[Key, NodeInfo] = {}
        self.by_hostname: dict[str, set[str]] = {}
        self.pods_by_zone_and_owner: dict[tuple[str, str], int] = {}
        self.version = 0
        self.oldest_version = 0
        """The journal begins here. A ranking of an older version must be built again."""
        self._journal: OrderedDict[str, int] = OrderedDict()  # each node's last change, the latest last
        self._latest_of_owner: dict[str, PodInfo] = {}
        self._by_priority: dict[int, dict[str, int]] = {}  # numbers of pods, by priority and node
        self._symmetric_rule_counts: dict[TopologyRule, int] = {}
        self._symmetric_rules: SelectorIndex[TopologyRule] = SelectorIndex()

    def set_node(self, name: str, node: Object | None) -> None:
        node_info = self._node_info(name)
        self._index_node(node_info, -1)
        node_info.node = node
        node_info.capacity = _capacity(node["status"].get("allocatable")) if node and "status" in node else {}
        node_info.labels = labels_of(node) if node else {}
        node_info.zone = node_info.labels.get(ZONE_LABEL, "")
        self._index_node(node_info, 1)
        self._changed(node_info)

    def add_pod(self, pod_info: PodInfo, node_name: str) -> None:
        self.remove(pod_info.key)
        node_info = self._node_info(node_name)
        self.node_of[pod_info.key] = node_info
        node_info.pods[pod_info.key] = self._nameless(pod_info)
        node_info.usage.add(pod_info.demand)
        self._index_pod(node_info, pod_info, 1)

    def remove(self, key: Key) -> NodeInfo | None:
        """Returns the node that the pod was on."""
        node_info = self.node_of.pop(key, None)
        if node_info is not None:
            pod_info = node_info.pods.pop(key)
            node_info.usage.remove(pod_info.demand)
            self._index_pod(node_info, pod_info, -1)
        return node_info

    def touch(self, name: str) -> None:
        """Something else that a filter reads of the node has changed."""
        if name in self.nodes:
            self._changed(self.nodes[name])

    def invalidate(self) -> None:
        self.version += 1
        self.oldest_version = self.version
        self._journal.clear()

    def changed_since(self, version: int) -> Iterator[str]:
        for name, changed in reversed(self._journal.items()):
            if changed <= version:
                return
            yield name

    def symmetric_rules_for(self, pod_info: PodInfo) -> list[TopologyRule]:
        """The scheduled pods' rules that match this pod. Its own count too, so its replicas get the same list."""
        if not self._symmetric_rules and not pod_info.symmetric_rules:
            return []
        candidates = dict.fromkeys((*pod_info.symmetric_rules, *self._symmetric_rules.matching("", pod_info.labels)))
        return [rule for rule in candidates if rule.matches(pod_info.key[0], pod_info.labels, self.namespace_labels)]

    def nodes_with_lower_priority(self, priority: int) -> Iterator[str]:
        """The nodes with a pod of lower priority, the lowest first. A node may come up more than once."""
        for level in sorted(self._by_priority):
            if level < priority:
                yield from self._by_priority[level]

    def _nameless(self, pod_info: PodInfo) -> PodInfo:
        latest = self._latest_of_owner.get(pod_info.owner)
        if latest is None or not latest.is_like(pod_info):
            if len(self._latest_of_owner) >= REMEMBERED_OWNERS:
                self._latest_of_owner.clear()
            latest = self._latest_of_owner[pod_info.owner] = pod_info._replace(key=(pod_info.key[0], ""))
        return latest

    def _node_info(self, name: str) -> NodeInfo:
        if name not in self.nodes:
            self.nodes[name] = NodeInfo(name)
        return self.nodes[name]

    def _index_node(self, node_info: NodeInfo, step: int) -> None:
        """Add the node to the indexes if `step` is 1, or take it out if it is -1."""
        for owner, count in node_info.pods_by_owner.items():
            add_count(self.pods_by_zone_and_owner, (node_info.zone, owner), step * count)
        if node_info.node is not None:
            self.size += step
            hostname = node_info.labels.get(HOSTNAME_LABEL, "")
            self.by_hostname.setdefault(hostname, set()).symmetric_difference_update({node_info.name})
            if not self.by_hostname[hostname]:
                del self.by_hostname[hostname]

    def _index_pod(self, node_info: NodeInfo, pod_info: PodInfo, step: int) -> None:
        """Add the pod to the indexes if `step` is 1, or take it out if it is -1."""
        node_info.count_marks(pod_info, step)
        if pod_info.owner and not pod_info.deleting:
            add_count(node_info.pods_by_owner, pod_info.owner, step)
            add_count(self.pods_by_zone_and_owner, (node_info.zone, pod_info.owner), step)
        add_count(self._by_priority.setdefault(pod_info.priority, {}), node_info.name, step)
        if not self._by_priority[pod_info.priority]:
            del self._by_priority[pod_info.priority]
        for rule in pod_info.symmetric_rules:
            holders = add_count(self._symmetric_rule_counts, rule, step)
            if not holders:
                self._symmetric_rules.discard(rule)
            elif holders == step:  # the first pod with this rule
                self._symmetric_rules.add(rule, "", rule.terms[0].selector)
        self._changed(node_info)

    def _changed(self, node_info: NodeInfo) -> None:
        node_info.update_rank()
        self.version += 1
        self._journal[node_info.name] = self.version
        self._journal.move_to_end(node_info.name)
        if node_info.node is None and not node_info.pods:
            del self.nodes[node_info.name]
            if len(self._journal) > len(self.nodes) + MAX_DELETED_NODES:
                self.invalidate()
