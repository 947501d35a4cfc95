"""Advice on values that several kinds have: node labels and amounts of bytes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from hushkube.api.objects import Object
from hushkube.api.values.quantity import milli

Advice = Iterator[str]

_OLD_LABELS = {
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "node-role.kubernetes.io/master": "node-role.kubernetes.io/control-plane",
}


def on_node_label(path: str, label: str) -> Advice:
    if label in _OLD_LABELS:
        yield f'{path}: the label {label} is deprecated; use "{_OLD_LABELS[label]}"'


def on_node_term(path: str, term: Object, field: str = "matchExpressions") -> Advice:
    for index, expression in enumerate(term.get(field, ())):
        yield from on_node_label(f"{path}.{field}[{index}].key", expression.get("key", ""))


def on_bytes(path: str, amounts: Mapping[str, str]) -> Advice:
    for name in ("memory", "ephemeral-storage", "storage"):
        if name in amounts and amounts[name].endswith(("m", "u", "n")) and milli(amounts[name]) % 1000:
            yield f'{path}[{name}]: fractional byte value "{amounts[name]}"; m means thousandths, and M millions'


def on_resources(path: str, holder: Object) -> Advice:
    """For a container, or the spec of a claim."""
    for part, amounts in holder.get("resources", {}).items():
        if part != "claims":
            yield from on_bytes(f"{path}.resources.{part}", amounts)
