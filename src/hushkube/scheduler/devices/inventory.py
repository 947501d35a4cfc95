"""The devices that ResourceSlices publish, where they can be reached, and which of them are in use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.semantics.device_claims import DeviceId, device_id
from hushkube.api.semantics.fit import matches_node_selector
from hushkube.client.informer import Informer
from hushkube.scheduler.cache import add_count

NETWORK = ""
"""Stands in the place of a node's name for a slice that is not tied to one node."""


class Device(NamedTuple):
    """One device of a slice."""

    id: DeviceId
    description: bytes
    """As JSON, all that a selector sees of it. Devices that are alike share their verdicts."""
    attributes: Object
    node_name: str
    node_selector: Object | None

    def attribute(self, full_name: str) -> Object | None:
        """With its type. The driver's own attributes need not be written with their domain."""
        short_name = full_name.removeprefix(f"{self.id[0]}/")
        found: Object | None = self.attributes.get(full_name) or self.attributes.get(short_name)
        return found


class Pool(NamedTuple):
    """The newest generation of a pool, as one node sees it."""

    driver: str
    name: str
    devices: Sequence[Device]
    is_complete: bool

    def repeated_name(self) -> str | None:
        counts = Counter(device.id[2] for device in self.devices)
        return next((name for name, count in counts.items() if count > 1), None)


def devices_in(resource_slice: Object) -> list[Device]:
    spec = resource_slice["spec"]
    devices = []
    for device in spec.get("devices") or ():
        attributes = device.get("attributes", EMPTY)
        seen = {"attributes": attributes, "capacity": device.get("capacity", EMPTY)}
        description = msgspec.json.encode([spec["driver"], seen])
        identity = spec["driver"], spec["pool"]["name"], device["name"]
        devices.append(Device(identity, description, attributes, node_of(resource_slice), spec.get("nodeSelector")))
    return devices


def node_of(resource_slice: Object) -> str:
    return str(resource_slice["spec"].get("nodeName", NETWORK))


def _by_node(resource_slice: Object) -> tuple[str]:
    return (node_of(resource_slice),)


def _by_pool(resource_slice: Object) -> list[tuple[str, str]]:
    return [(resource_slice["spec"]["driver"], resource_slice["spec"]["pool"]["name"])]


def _name(resource_slice: Object) -> str:
    return str(resource_slice["metadata"]["name"])


def _generation(resource_slice: Object) -> int:
    return int(resource_slice["spec"]["pool"]["generation"])


def _is_reachable(resource_slice: Object, node: Object) -> bool:
    spec = resource_slice["spec"]
    return matches_node_selector(spec["nodeSelector"], node) if "nodeSelector" in spec else bool(spec.get("allNodes"))


def exclusive_devices(allocation: Object | None) -> list[DeviceId]:
    """Admin access takes a device from nobody."""
    results = dig(allocation or EMPTY, "devices", "results") or ()
    return [device_id(result) for result in results if not result.get("adminAccess")]


class Inventory:
    """A view of the slices, with a count of the allocations that hold each device."""

    def __init__(self, slices: Informer[Object]) -> None:
        self._on_node = slices.index(_by_node)
        self._in_pool = slices.index(_by_pool)
        self._devices: dict[str, list[Device]] = {}  # by the slice's name, from their first use
        self.in_use: dict[DeviceId, int] = {}

    def forget(self, resource_slice: Object) -> None:
        """It has changed, or is gone."""
        self._devices.pop(_name(resource_slice), None)

    def count(self, identities: Iterable[DeviceId], step: int) -> list[Device]:
        """Add or take away one holder. Returns the published devices that this has put in use, or freed."""
        flipped = {identity for identity in identities if add_count(self.in_use, identity, step) == max(step, 0)}
        pools = {identity[:2] for identity in flipped}
        return [device for pool in pools for device in self._all_of(self._in_pool[pool]) if device.id in flipped]

    def pool_mates(self, resource_slice: Object) -> Iterator[Device]:
        """The devices of all slices in this one's pool."""
        return self._all_of(self._in_pool[_by_pool(resource_slice)[0]])

    def slices_for(self, node: Object) -> list[Object]:
        shared = (each for each in self._on_node[NETWORK] if _is_reachable(each, node))
        return [*sorted(self._on_node[_name(node)], key=_name), *sorted(shared, key=_name)]

    def pools_of(self, slices: Iterable[Object]) -> list[Pool]:
        grouped: dict[tuple[str, str], list[Object]] = {}
        for each in slices:
            grouped.setdefault(_by_pool(each)[0], []).append(each)
        pools = []
        for (driver, name), members in grouped.items():
            newest = max(map(_generation, members))
            current = [each for each in members if _generation(each) == newest]
            is_complete = len(current) == current[0]["spec"]["pool"]["resourceSliceCount"]
            pools.append(Pool(driver, name, list(self._all_of(current)), is_complete))
        return pools

    def _all_of(self, slices: Iterable[Object]) -> Iterator[Device]:
        for each in slices:
            if _name(each) not in self._devices:
                self._devices[_name(each)] = devices_in(each)
            yield from self._devices[_name(each)]
