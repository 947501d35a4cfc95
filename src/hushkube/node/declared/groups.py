"""Groups of declared Nodes of one shape: reading their descriptions, and making their Nodes. No I/O."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from hushkube.api.objects import EMPTY, Object, annotations_of, dig, labels_of
from hushkube.api.semantics.simulation import is_hollow
from hushkube.api.values import names
from hushkube.api.values.quantity import parse_quantity
from hushkube.api.wellknown import DECLARED_NODE_ANNOTATION, DEVICES_ANNOTATION, HOSTNAME_LABEL, ZONE_LABEL
from hushkube.node.runtimes.hollow.devices import parse_drivers
from hushkube.node.runtimes.table import HOLLOW
from hushkube.node.settings import HOLLOW_CAPACITY
from hushkube.node.status.machine import hollow_node_info, kubelet_labels

GROUP_LABEL = "hollow.hushkube.io/group"
ZONES_ANNOTATION = "hollow.hushkube.io/zones"
"""All the zones of a node's group, so that it can grow into them again."""
MAX_NODES = 65535

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


class NodeGroup(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How many nodes named `NAME-0`, `NAME-1` and so on there are to be, and what new ones are like."""

    name: str
    nodes: Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)]
    capacity: dict[str, str | int | float] = {}
    """Replaces or adds to HOLLOW_CAPACITY."""
    labels: dict[str, str] = {}
    taints: list[str | dict[str, str]] = []
    """Each is `KEY[=VALUE]:EFFECT`, or as in a Node."""
    zones: list[str] = []
    devices: list[str] = []

    @property
    def has_shape(self) -> bool:
        return any((self.capacity, self.labels, self.taints, self.zones, self.devices))


def read_group(description: object) -> NodeGroup:
    """Raises ValueError, which names the field."""
    group = msgspec.convert(description, NodeGroup)
    checks = [
        ("name", group.name, names.dns_label),
        *(("capacity", key, names.qualified_name) for key in group.capacity),
        *(("capacity", str(amount), _amount_faults) for amount in group.capacity.values()),
        *(("labels", key, names.qualified_name) for key in group.labels),
        *(("labels", value, names.label_value) for value in group.labels.values()),
        *(("zones", zone, names.label_value) for zone in group.zones),
    ]
    for taint in map(_taint, group.taints):
        checks.append(("taints", taint.get("key", ""), names.qualified_name))
        checks.append(("taints", taint.get("effect", ""), _effect_faults))
    for field, text, faults_of in checks:
        for fault in faults_of(text):
            raise ValueError(f"{field}: {text!r}: {fault}")
    parse_drivers(group.devices)
    return group


def members_of(group: str, nodes: Iterable[Object]) -> list[Object]:
    """In the order of their numbers. A fleet's nodes count, if they have such names."""
    pattern = re.compile(rf"{re.escape(group)}-([0-9]+)")
    found = ((pattern.fullmatch(node["metadata"]["name"]), node) for node in nodes)
    numbered = [(int(match[1]), node) for match, node in found if match and is_hollow(node)]
    return [node for _, node in sorted(numbered, key=lambda each: each[0])]


def new_nodes(group: NodeGroup, count: int, existing: Sequence[Object]) -> list[Object]:
    """They take the lowest free numbers. A group that is given no shape keeps that of its first node."""
    members = members_of(group.name, existing)
    if members and not group.has_shape:
        group = _shaped_like(group, members)
    taken = {node["metadata"]["name"] for node in existing}
    free = (number for number in itertools.count() if f"{group.name}-{number}" not in taken)
    return [_node(group, number) for number in itertools.islice(free, count)]


def _shaped_like(group: NodeGroup, members: Sequence[Object]) -> NodeGroup:
    first = members[0]
    zones = annotations_of(first).get(ZONES_ANNOTATION, "").split() or [
        labels_of(each).get(ZONE_LABEL, "") for each in members
    ]
    taints = dig(first, "spec", "taints") or ()
    return replace(
        group,
        capacity=first.get("status", EMPTY).get("capacity", {}),
        labels={key: value for key, value in labels_of(first).items() if key != HOSTNAME_LABEL},
        taints=[taint for taint in taints if not taint["key"].startswith("node.kubernetes.io/")],
        zones=[*dict.fromkeys(filter(None, zones))],
        devices=annotations_of(first).get(DEVICES_ANNOTATION, "").splitlines(),
    )


def _node(group: NodeGroup, number: int) -> Object:
    name = f"{group.name}-{number}"
    labels = {**kubelet_labels(name, hollow_node_info(HOLLOW), group.labels), **group.labels, GROUP_LABEL: group.name}
    annotations = {DECLARED_NODE_ANNOTATION: "true"}
    if group.zones:
        labels[ZONE_LABEL] = group.zones[number % len(group.zones)]
        annotations[ZONES_ANNOTATION] = " ".join(group.zones)
    if group.devices:
        annotations[DEVICES_ANNOTATION] = "\n".join(group.devices)
    platform = {"architecture": labels["kubernetes.io/arch"], "operatingSystem": labels["kubernetes.io/os"]}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"taints": [*map(_taint, group.taints)]},
        "status": {"capacity": {**HOLLOW_CAPACITY, **group.capacity}, "nodeInfo": platform},
    }


def _taint(given: str | dict[str, str]) -> dict[str, str]:
    if isinstance(given, dict):
        return given
    pair, _, effect = given.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def _effect_faults(effect: str) -> Sequence[str]:
    return () if effect in _EFFECTS else [f"the effect must be one of {', '.join(_EFFECTS)}"]


def _amount_faults(amount: str) -> Sequence[str]:
    try:
        return ["must not be negative"] if parse_quantity(amount) < 0 else ()
    except ValueError:
        return ["give an amount such as 4, 500m or 16Gi"]
