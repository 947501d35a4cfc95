"""What a device driver does for the API, for a whole fleet: a ResourceSlice for each node, and a DeviceClass."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack, suppress

from hushkube.api.kinds import DEVICE_CLASSES, NODES, RESOURCE_SLICES
from hushkube.api.objects import EMPTY, Object, annotations_of, dig, is_deleting, with_fields, with_metadata
from hushkube.api.semantics.simulation import is_declared
from hushkube.api.status import AlreadyExists
from hushkube.client.workqueue import WorkQueue
from hushkube.node.runtimes.hollow.devices import Driver, parse_drivers
from hushkube.node.runtimes.hollow.script import PREFIX
from hushkube.node.settings import Uplink

LABEL = f"{PREFIX}simulated"
"""Marks the slices that a fleet has made. It leaves all others alone."""

_LONGEST_STEM = 180  # a name has room for a hash and a driver after it


def class_of(driver: Driver) -> Object:
    selector = {"cel": {"expression": f"device.driver == '{driver.name}'"}}
    return {"metadata": {"name": driver.name}, "spec": {"selectors": [selector]}}


def slice_of(driver: Driver, node: Object, stored: Object | None) -> Object:
    """The slice as it should be. Its pool gets a new generation when its devices change."""
    name = node["metadata"]["name"]
    generation = dig(stored or EMPTY, "spec", "pool", "generation") or 1
    if stored is not None and stored["spec"].get("devices") != driver.devices:
        generation += 1
    pool = {"name": name, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": driver.name, "nodeName": name, "pool": pool, "devices": driver.devices}
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"], "controller": True}
    stem = name if len(name) <= _LONGEST_STEM else f"{name[:_LONGEST_STEM]}{zlib.crc32(name.encode()):x}"
    blank = {"metadata": {"name": f"{stem}-{driver.name}", "labels": {LABEL: "true"}}}
    return with_fields(with_metadata(stored or blank, ownerReferences=[owner]), spec=spec)


def _by_node(resource_slice: Object) -> tuple[str]:
    return (resource_slice["spec"].get("nodeName", ""),)


class DevicePublisher:
    """Keeps the ResourceSlices of a fleet's nodes as its settings, or their annotations, describe them."""

    def __init__(self, drivers_of: Callable[[Object], Sequence[Driver] | None], uplink: Uplink) -> None:
        """`drivers_of` gives None for a Node whose slices are to be left alone."""
        self._drivers_of = drivers_of
        self._classes: set[str] = set()  # the drivers for which one has been made
        self._client = uplink.client
        self._queue: WorkQueue[str] = WorkQueue("hollow-devices", uplink.env)

    async def run(self) -> None:
        with ExitStack() as cleanup:
            self._nodes = await self._client.informer(NODES)
            cleanup.callback(self._client.release, self._nodes)
            self._slices = await self._client.informer(RESOURCE_SLICES, labels=LABEL)
            cleanup.callback(self._client.release, self._slices)
            for informer, handler in ((self._nodes, self._node_changed), (self._slices, self._slice_changed)):
                cleanup.callback(informer.unsubscribe, handler)
                informer.subscribe(handler)
            await self._queue.run(self._publish)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if new is not None and (old is None or annotations_of(old) != annotations_of(new)):
            self._queue.add(new["metadata"]["name"])

    def _slice_changed(self, old: Object | None, new: Object | None) -> None:
        self._queue.add(*_by_node(new or old or EMPTY))

    async def _publish(self, name: str) -> None:
        node = self._nodes.get("", name)
        drivers = None if node is None or is_deleting(node) else self._drivers_of(node)
        if node is None or drivers is None:
            return
        for driver in drivers:
            if driver.name not in self._classes:
                with suppress(AlreadyExists):
                    await self._client.create(DEVICE_CLASSES, class_of(driver))
                self._classes.add(driver.name)
        by_driver = {each["spec"]["driver"]: each for each in self._slices.index(_by_node)[name]}
        for driver in drivers:
            stored = by_driver.pop(driver.name, None)
            wanted = slice_of(driver, node, stored)
            if stored is None:
                await self._client.create(RESOURCE_SLICES, wanted)
            elif wanted != stored:
                await self._client.update(RESOURCE_SLICES, wanted)
        for surplus in by_driver.values():
            await self._client.delete(RESOURCE_SLICES, "", surplus["metadata"]["name"])


def fleet_publisher(devices: Sequence[str], names: Container[str], uplink: Uplink) -> DevicePublisher:
    drivers = parse_drivers(devices)

    def drivers_of(node: Object) -> Sequence[Driver] | None:
        return drivers if node["metadata"]["name"] in names and not is_declared(node) else None

    return DevicePublisher(drivers_of, uplink)
