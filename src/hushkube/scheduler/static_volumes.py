"""The volumes that were made beforehand, and that wait for a pod's claim: where they are, and who counts on which."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from hushkube.api.objects import Key, Object, key_of
from hushkube.api.semantics.fit import matches_node_selector
from hushkube.api.semantics.free_volumes import NODE_NAME, FreeVolumes, Offer, WaitingRequests, pins_of
from hushkube.api.semantics.volume_matching import VolumeRequest, nodes_of, reserved_for
from hushkube.base.memo import by_identity
from hushkube.client.informer import Informer
from hushkube.scheduler.cache import Cache, NodeInfo
from hushkube.scheduler.filters import FilterFailure

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"

FEW = 8
"""The nodes of so few volumes are worked out for each pod. With more, pods that ask alike share a filter."""

_decoded = by_identity(msgspec.json.decode)


class HasFreeVolume(NamedTuple):
    """The filter for the nodes that can reach a free volume which fits."""

    request: VolumeRequest
    areas: tuple[str, ...]
    """As JSON, the node affinities of those that name no nodes. A change of them makes another filter."""
    free: FreeVolumes

    def failure(self, node_info: NodeInfo) -> FilterFailure | None:
        node = node_info.node
        assert node is not None
        if any(matches_node_selector(_decoded(area), node) for area in self.areas):
            return None
        return None if self.free.best_pinned(self.request, node) else FilterFailure((NO_VOLUME,))


class HasVolumeForEach(NamedTuple):
    """The filter for a pod with several such claims, no two of which can have the same volume."""

    requests: tuple[VolumeRequest, ...]
    area_version: int
    """A change of the volumes that name no nodes makes another filter."""
    free: FreeVolumes

    def failure(self, node_info: NodeInfo) -> FilterFailure | None:
        assert node_info.node is not None
        return None if self.free.has_one_for_each(self.requests, node_info.node) else FilterFailure((NO_VOLUME,))


class StaticVolumes:
    """A volume counts as taken from the choice of a node on, so that no second pod is sent there for it.

    The binder makes the real choice among the node's volumes. The assumption ends when it has.
    """

    def __init__(self, volumes: Informer[Any], cache: Cache) -> None:
        self._volumes = volumes
        self._cache = cache
        self._free = FreeVolumes()
        self._assumed_for: dict[Key, str] = {}  # by claim
        self._assumed: set[str] = set()
        self._offers: deque[Offer] = deque()
        self.waiting: WaitingRequests[Key] = WaitingRequests()
        """The pods that a new volume may help."""

    def where(self, request: VolumeRequest) -> list[Object | None] | HasFreeVolume:
        """The node affinity of each volume that fits, or a filter if there are many."""
        few = self._free.few_for(request, FEW)
        if few is not None:
            return [*map(nodes_of, few)]
        if self._free.best(request) is None:
            return []
        return HasFreeVolume(request, tuple(sorted(self._free.areas_for(request))), self._free)

    def filter_for_several(self, claims: Iterable[Object]) -> HasVolumeForEach:
        return HasVolumeForEach(tuple(map(VolumeRequest.of, claims)), self._free.area_version, self._free)

    def assume(self, claims: Iterable[Object], node: Object) -> list[Object]:
        """Set a volume aside for each claim, the smallest first. Returns the volumes as they are to be written."""
        reserved = []
        for claim in sorted(claims, key=lambda each: VolumeRequest.of(each).size):
            self.release(key_of(claim))
            volume = self._free.best(VolumeRequest.of(claim), node)
            if volume is not None:
                name = self._assumed_for[key_of(claim)] = key_of(volume)[1]
                self._assumed.add(name)
                self.review(name)
                reserved.append(reserved_for(claim, volume))
        return reserved

    def release(self, claim: Key) -> None:
        name = self._assumed_for.pop(claim, None)
        if name is not None:
            self._assumed.remove(name)
            self.review(name)

    def review(self, name: str) -> None:
        """Note whether a volume is free, and offer it if it is."""
        before = self._free.get(name)
        self._free.put(name, None if name in self._assumed else self._volumes.get("", name))
        after = self._free.get(name)
        for volume in filter(None, (before, after)):
            for pin in pins_of(volume) or ():
                for node in [pin.value] if pin.key == NODE_NAME else self._cache.by_hostname.get(pin.value, ()):
                    self._cache.touch(node)
        if after is not None and self.waiting:
            self._offers.append(self.waiting.offer(name))

    def next_taker(self) -> Key | None:
        """A pod to try again, since a volume that fits it has come."""
        while self._offers:
            pod = self.waiting.pop(self._offers[0], self._free)
            if pod is not None:
                return pod
            self._offers.popleft()
        return None
