"""Where a pod's claims let it run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object, annotations_of, dig, is_deleting, key_of
from hushkube.api.semantics import volume_matching
from hushkube.api.semantics.references import claims_of
from hushkube.client.informer import Informer
from hushkube.scheduler.cache import Cache
from hushkube.scheduler.filters import NodeFilter
from hushkube.scheduler.static_volumes import NO_VOLUME, HasFreeVolume, StaticVolumes

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolume, PersistentVolumeClaim, Pod, StorageClass


class UnusableClaim(Exception):
    """No node will do until a claim changes. The argument says why."""


class UnusableResourceClaim(UnusableClaim):
    """The same, of a claim for devices."""


class VolumeNeeds(NamedTuple):
    """What a pod's claims ask of its node."""

    selectors: list[Object]
    """A node must match each of these NodeSelectors."""
    unbound: list[PersistentVolumeClaim]
    """The claims that are bound once a node has been chosen."""
    filters: list[NodeFilter]
    """A node must pass each of these."""


class VolumeBinding(NamedTuple):
    """The informers from which the scheduler works out where a pod's volumes can be reached."""

    pods: Informer[Pod]
    claims: Informer[PersistentVolumeClaim]
    volumes: Informer[PersistentVolume]
    classes: Informer[StorageClass]

    def needs_of(self, pod: Pod, cache: Cache, static: StaticVolumes) -> VolumeNeeds:
        needs = VolumeNeeds([], [], [])
        for name in claims_of(pod):
            claim = self._usable_claim(pod, name, cache)
            if dig(claim, "status", "phase") == "Bound":
                nodes: Object | HasFreeVolume | None = self._nodes_of_bound(claim)
            else:
                nodes = self._nodes_of_unbound(claim, static)
                needs.unbound.append(claim)
            if isinstance(nodes, HasFreeVolume):
                needs.filters.append(nodes)
            elif nodes is not None:
                needs.selectors.append(nodes)
        static_claims = [*self.static_claims_of(pod)] if len(needs.unbound) > 1 else []
        if len(static_claims) > 1:
            needs.filters.append(static.filter_for_several(static_claims))
        return needs

    def static_claims_of(self, pod: Pod) -> Iterator[PersistentVolumeClaim]:
        """Those that need a volume which was made beforehand, and that have neither one nor a node yet."""
        for name in dict.fromkeys(claims_of(pod)):
            claim = self.claims.get(pod["metadata"]["namespace"], name)
            if claim is not None and self._is_static(claim) and self._lacks_a_place(claim):
                yield claim

    def awaits_provisioning(self, claim: PersistentVolumeClaim) -> bool:
        return not self._is_static(claim) and self._lacks_a_place(claim)

    def _is_static(self, claim: PersistentVolumeClaim) -> bool:
        storage_class = self.classes.get("", volume_matching.class_of(claim))
        return storage_class is not None and storage_class["provisioner"] == volume_matching.NO_PROVISIONER

    def _lacks_a_place(self, claim: PersistentVolumeClaim) -> bool:
        return not is_placed(claim) and self._reserved_volume(claim) is None

    def _reserved_volume(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        """The one that the binder is about to bind the claim to."""
        for volume in self.volumes.index(volume_matching.by_claim_ref)[key_of(claim)]:
            if volume_matching.is_reserved_for(volume, claim) and not volume_matching.mismatch(volume, claim):
                return volume
        return None

    def _usable_claim(self, pod: Pod, name: str, cache: Cache) -> PersistentVolumeClaim:
        claim = self.claims.get(pod["metadata"]["namespace"], name)
        if claim is None:
            raise UnusableClaim(f'persistentvolumeclaim "{name}" not found')
        if name in volume_matching.ephemeral_volumes(pod) and not volume_matching.was_made_for(claim, pod):
            raise UnusableClaim(f'persistentvolumeclaim "{name}" was not created for this pod')
        if is_deleting(claim):
            raise UnusableClaim(f'persistentvolumeclaim "{name}" is being deleted')
        if "ReadWriteOncePod" in claim["spec"].get("accessModes", ()):
            users = self.pods.index(volume_matching.by_claim)[key_of(claim)]
            if any(key_of(user) in cache.node_of for user in users if key_of(user) != key_of(pod)):
                raise UnusableClaim(f'persistentvolumeclaim "{name}" is ReadWriteOncePod, and another pod uses it')
        return claim

    def _nodes_of_bound(self, claim: PersistentVolumeClaim) -> Object | None:
        volume = self.volumes.get("", claim["spec"].get("volumeName", ""))
        if volume is None:
            raise UnusableClaim(
                f'persistentvolumeclaim "{claim["metadata"]["name"]}" is bound to a volume that is gone'
            )
        return volume_matching.nodes_of(volume)

    def _nodes_of_unbound(self, claim: PersistentVolumeClaim, static: StaticVolumes) -> Object | HasFreeVolume | None:
        storage_class = self.classes.get("", volume_matching.class_of(claim))
        if (
            storage_class is None
            or not volume_matching.waits_for_consumer(storage_class)
            or ("volumeName" in claim["spec"] and not _is_nearly_bound(claim))
        ):
            raise UnusableClaim("pod has unbound immediate PersistentVolumeClaims")
        node = annotations_of(claim).get(volume_matching.SELECTED_NODE)
        if node:
            named = {"key": "metadata.name", "operator": "In", "values": [node]}
            return {"nodeSelectorTerms": [{"matchFields": [named]}]}
        if "volumeName" in claim["spec"]:
            return self._nodes_of_bound(claim)
        reserved = self._reserved_volume(claim)
        if reserved is not None:
            return volume_matching.nodes_of(reserved)
        if storage_class["provisioner"] != volume_matching.NO_PROVISIONER:
            return _allowed_topologies(storage_class)
        selectors = static.where(volume_matching.VolumeRequest.of(claim))
        if isinstance(selectors, HasFreeVolume):
            return selectors
        if not selectors:
            raise UnusableClaim(NO_VOLUME)
        terms = [term for selector in selectors if selector for term in selector["nodeSelectorTerms"]]
        return None if None in selectors else {"nodeSelectorTerms": terms}


def is_placed(claim: Object) -> bool:
    return "volumeName" in claim["spec"] or volume_matching.SELECTED_NODE in annotations_of(claim)


def _is_nearly_bound(claim: Object) -> bool:
    """Whether the binder has only the status left to write."""
    return volume_matching.BIND_COMPLETED in annotations_of(claim) and dig(claim, "status", "phase") == "Pending"


def _allowed_topologies(storage_class: StorageClass) -> Object | None:
    terms = [
        {"matchExpressions": [{**each, "operator": "In"} for each in term.get("matchLabelExpressions", ())]}
        for term in storage_class.get("allowedTopologies", ())
    ]
    return {"nodeSelectorTerms": terms} if terms else None
