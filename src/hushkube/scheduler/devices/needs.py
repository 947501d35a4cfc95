"""What a pod's ResourceClaims ask of a node, as a filter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from hushkube.api.objects import Object, revision_of
from hushkube.api.semantics.fit import matches_node_selector
from hushkube.scheduler.cache import NodeInfo
from hushkube.scheduler.devices.allocator import Allocator
from hushkube.scheduler.devices.effort import TooMuchEffort
from hushkube.scheduler.devices.inventory import Device, Inventory, node_of
from hushkube.scheduler.devices.search import AllocationError, Choice
from hushkube.scheduler.filters import FilterFailure

NO_DEVICES = FilterFailure(("cannot allocate all claims",))
ELSEWHERE = FilterFailure(("resourceclaim not available on the node",))
GIVEN_UP = FilterFailure(("timed out trying to allocate devices",))
FAULTY = FilterFailure(("a claim, a class or a pool is at fault",))
"""No pod is told this, but the error itself, with the name of its own claim."""


@dataclass(frozen=True)
class DeviceNeeds:
    """The `NodeFilter` of a pod with claims. Pods whose claims ask for the same have equal ones."""

    text: bytes
    """As JSON: the unallocated claims' specs, their classes, and where the allocated claims are."""
    epoch: int
    """It moves on with each change that is not about one node, which so leads to a new ranking."""
    node_selectors: Sequence[Object] = field(compare=False)
    allocator: Allocator = field(compare=False)
    inventory: Inventory = field(compare=False)
    _by_shared_slices: dict[tuple[int, ...], FilterFailure | None] = field(compare=False, default_factory=dict)

    def failure(self, node_info: NodeInfo) -> FilterFailure | None:
        assert node_info.node is not None
        failure = self._allocation_failure(node_info.node) if self.allocator.claims else None
        if failure is None and not all(matches_node_selector(each, node_info.node) for each in self.node_selectors):
            return ELSEWHERE
        return failure

    def choose(self, node: Object) -> list[Choice] | None:
        """Raises AllocationError and TooMuchEffort."""
        pools = self.inventory.pools_of(self.inventory.slices_for(node))
        return self.allocator.choose(pools, self.inventory.in_use)

    def is_concerned_by(self, devices: Sequence[Device]) -> bool:
        try:
            return any(map(self.allocator.may_want, devices))
        except TooMuchEffort:
            return True

    def _allocation_failure(self, node: Object) -> FilterFailure | None:
        """Nodes that have no devices of their own, and reach the same slices, share one search."""
        slices = self.inventory.slices_for(node)
        if any(map(node_of, slices)):
            return self._search(node)
        key = tuple(map(revision_of, slices))
        if key not in self._by_shared_slices:
            self._by_shared_slices[key] = self._search(node)
        return self._by_shared_slices[key]

    def _search(self, node: Object) -> FilterFailure | None:
        try:
            return NO_DEVICES if self.choose(node) is None else None
        except AllocationError:
            return FAULTY
        except TooMuchEffort:
            return GIVEN_UP
