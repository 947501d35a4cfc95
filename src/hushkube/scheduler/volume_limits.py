"""How many volumes of a CSI driver a node can have attached, as its CSINode says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import EMPTY, Object, dig, key_of
from hushkube.api.semantics.references import claims_of
from hushkube.api.semantics.volume_matching import by_claim, class_of
from hushkube.client.informer import Informer
from hushkube.scheduler.cache import NodeInfo
from hushkube.scheduler.filters import FilterFailure
from hushkube.scheduler.volumes import VolumeBinding

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

_TOO_MANY = FilterFailure(("node(s) exceed max volume count",), resolvable=True)


class Volume(NamedTuple):
    """A volume of a CSI driver."""

    driver: str
    handle: str
    """For one that is yet to be provisioned, its claim's UID."""


def _by_node(attachment: Object) -> tuple[str]:
    return (attachment["spec"]["nodeName"],)


def _by_volume(attachment: Object) -> tuple[str]:
    return (dig(attachment, "spec", "source", "persistentVolumeName") or "",)


class VolumeLimits(NamedTuple):
    """The informers from which the volumes of a pod and of a node are counted."""

    binding: VolumeBinding
    csi_nodes: Informer[Object]
    attachments: Informer[Object]

    def filter_for(self, pod: Pod) -> VolumeCount | None:
        """A volume that no node can have yet loses its handle, so that replicas get equal filters."""
        volumes: dict[Volume, bool] = {}
        for claim, volume in self._volumes_of(pod):
            is_attached = bool(self.attachments.index(_by_volume)[claim["spec"].get("volumeName", "-")])
            volumes[volume] = is_attached or len(self.binding.pods.index(by_claim)[key_of(claim)]) > 1
        shared = frozenset(volume for volume, is_shared in volumes.items() if is_shared)
        own = tuple(sorted(volume.driver for volume in volumes.keys() - shared))
        return VolumeCount(own, shared, self) if volumes else None

    def limits_of(self, node_name: str) -> dict[str, int]:
        drivers = dig(self.csi_nodes.get("", node_name) or EMPTY, "spec", "drivers") or ()
        counts = {driver["name"]: dig(driver, "allocatable", "count") for driver in drivers}
        return {name: count for name, count in counts.items() if count is not None}

    def volumes_on(self, node_info: NodeInfo) -> set[Volume]:
        """Those of its pods, and those that are still attached without one."""
        pods = filter(None, (self.binding.pods.get(*key) for key in node_info.pods))
        volumes = {volume for pod in pods for _, volume in self._volumes_of(pod)}
        for attachment in self.attachments.index(_by_node)[node_info.name]:
            attached = self._stored_volume(*_by_volume(attachment))
            if attached:
                volumes.add(attached)
        return volumes

    def _volumes_of(self, pod: Pod) -> Iterator[tuple[Object, Volume]]:
        for name in claims_of(pod):
            claim = self.binding.claims.get(key_of(pod)[0], name)
            if claim is None:
                continue
            if "volumeName" in claim["spec"]:
                volume = self._stored_volume(claim["spec"]["volumeName"])
            else:
                storage_class = self.binding.classes.get("", class_of(claim))
                volume = Volume(storage_class["provisioner"], claim["metadata"]["uid"]) if storage_class else None
            if volume:
                yield claim, volume

    def _stored_volume(self, name: str) -> Volume | None:
        source = dig(self.binding.volumes.get("", name) or EMPTY, "spec", "csi")
        return Volume(source["driver"], source["volumeHandle"]) if source else None


@dataclass(frozen=True)
class VolumeCount:
    """The `NodeFilter` of a pod with CSI volumes."""

    own: tuple[str, ...]
    """The driver of each volume that only this pod uses."""
    shared: frozenset[Volume]
    source: VolumeLimits = field(compare=False)

    def failure(self, node_info: NodeInfo) -> FilterFailure | None:
        limits = self.source.limits_of(node_info.name)
        if not limits:
            return None
        present = self.source.volumes_on(node_info)
        counts = Counter(volume.driver for volume in present)
        added = Counter([*self.own, *(volume.driver for volume in self.shared - present)])
        exceeds = any(counts[driver] + count > limits[driver] for driver, count in added.items() if driver in limits)
        return _TOO_MANY if exceeds else None
