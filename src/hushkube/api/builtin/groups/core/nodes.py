"""Nodes."""

from collections.abc import Sequence

from hushkube.api.builtin.groups.core.resources import amount_faults
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import duplicate, forbidden

book = Rulebook("core.v1")


@book.fill("NodeSpec")
def _first_range(spec: Draft) -> None:
    """`podCIDR` is the first of `podCIDRs`. If they disagree, the older field wins."""
    first = spec.get("podCIDR") or spec.get("podCIDRs", [""])[0]
    if first:
        spec["podCIDR"] = first
        if spec.get("podCIDRs", [""])[0] != first:
            spec["podCIDRs"] = [first]


@book.fill("NodeStatus")
def _all_is_allocatable(status: Draft) -> None:
    if "capacity" in status:
        status.setdefault("allocatable", status["capacity"])


def _amounts(amounts: Object) -> Faults:
    return (fault for name, amount in amounts.items() for fault in c.under(name, amount_faults(name, amount)))


def _taints(taints: Sequence[Object]) -> Faults:
    seen = set()
    for index, taint in enumerate(taints):
        if (taint["key"], taint["effect"]) in seen:
            yield duplicate(f"[{index}]", taint)
        seen.add((taint["key"], taint["effect"]))


def _set_once(node: Object, old: Object | None, subresource: str) -> Faults:
    for field in ("podCIDRs", "providerID"):
        if old and field in old["spec"] and node["spec"].get(field) != old["spec"][field]:
            yield forbidden(f"spec.{field}", f"node updates may not change {field} once it is set")


book.disabled("NodeSpec", "configSource")
book.fields("NodeSpec", podCIDRs=c.each(c.cidr), taints=_taints)
book.free("Taint", "key")
book.fields("Taint", key=c.qualified_name, value=c.label_value)
book.free("NodeStatus", "phase conditions addresses nodeInfo images volumesAttached config")
book.fields("NodeStatus", capacity=_amounts, allocatable=_amounts)
book.kind(
    "Node",
    KindRules(
        status_on_create=True,
        check=_set_once,
        fields={"spec.unschedulable": field_reader("spec.unschedulable", "false")},
    ),
)
