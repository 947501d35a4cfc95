"""The scheduler's account of devices: which are in use or promised, and which waiting pods a change concerns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from hushkube.api.objects import EMPTY, Key, Object, dig, key_of
from hushkube.api.semantics.device_claims import (
    ClaimNotReady,
    allocation_of,
    alternatives_of,
    by_resource_claim,
    consumers_of,
    is_reserved_for,
    requests_of,
    usable_claims,
)
from hushkube.api.semantics.fit import matches_node_selector
from hushkube.api.values.device_names import MAX_CONSUMERS
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.scheduler.cache import Cache, NodeInfo, add_count
from hushkube.scheduler.devices import writer
from hushkube.scheduler.devices.allocator import Allocator
from hushkube.scheduler.devices.effort import Effort
from hushkube.scheduler.devices.inventory import NETWORK, Device, Inventory, devices_in, exclusive_devices, node_of
from hushkube.scheduler.devices.needs import ELSEWHERE, FAULTY, DeviceNeeds
from hushkube.scheduler.devices.search import AllocationError
from hushkube.scheduler.devices.selectors import Selectors
from hushkube.scheduler.devices.writer import Reservation
from hushkube.scheduler.filters import Constraints
from hushkube.scheduler.queue import SchedulingQueue, UnschedulableGroup
from hushkube.scheduler.scores import Ranking
from hushkube.scheduler.volumes import UnusableResourceClaim

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod


class DeviceInformers(NamedTuple):
    """What devices are allocated from."""

    pods: Informer[Pod]
    claims: Informer[Object]
    classes: Informer[Object]
    slices: Informer[Object]


def _class_names(claim: Object) -> Iterator[tuple[str, str]]:
    """Each with the name of the request that names it."""
    for request in requests_of(claim):
        for name, wanted in alternatives_of(request):
            yield name, wanted["deviceClassName"]


def _unallocated_by_class(claim: Object) -> set[str]:
    return set() if allocation_of(claim) is not None else {class_name for _, class_name in _class_names(claim)}


class DynamicResources:
    """Upstream's plugin of that name.

    A device is in use from the decision that promises it: first for the pod that is assumed, then also for the write,
    and at last for the stored claim. These overlap, so no device is given away twice.
    """

    def __init__(self, informers: DeviceInformers, cache: Cache, retry: Callable[[Key], None]) -> None:
        """`retry` is told of a pod that may be waiting for something that has now changed."""
        self._informers = informers
        self._cache = cache
        self._retry = retry
        self._inventory = Inventory(informers.slices)
        self._effort = Effort()
        self._selectors = Selectors(self._effort)
        self._epoch = 0
        self._assumed: dict[Key, Sequence[Reservation]] = {}  # by pod
        self._being_allocated: dict[str, int] = {}  # how often each claim's UID is held
        self._news: list[Device] = []  # freed, published or withdrawn since the waiting pods were last looked at
        self._slices_changed = False

    # Deciding

    def needs_of(self, pod: Pod) -> DeviceNeeds:
        """Raises ClaimNotReady if the pod is to wait without a word, as upstream's does, and UnusableResourceClaim."""
        unallocated = []
        node_selectors = []
        for claim in self._claims_of(pod):
            allocation = allocation_of(claim)
            if allocation is None:
                unallocated.append(claim)
            elif len(consumers_of(claim)) >= MAX_CONSUMERS and not is_reserved_for(claim, pod):
                raise UnusableResourceClaim("resourceclaim in use")
            elif "nodeSelector" in allocation:
                node_selectors.append(allocation["nodeSelector"])
        if any(claim["metadata"]["uid"] in self._being_allocated for claim in unallocated):
            raise ClaimNotReady("a claim is being allocated for another pod")
        classes = dict(self._classes_of(unallocated))
        if self._effort.is_used_up:  # then some nodes in the last ranking have not had their due
            self._epoch += 1
        self._effort.begin_pod()
        text = msgspec.json.encode([[claim["spec"] for claim in unallocated], classes, node_selectors])
        allocator = Allocator(unallocated, classes, self._selectors, self._effort)
        return DeviceNeeds(text, self._epoch if unallocated else 0, node_selectors, allocator, self._inventory)

    def error_in(self, needs: DeviceNeeds, ranking: Ranking, constraints: Constraints) -> str:
        """The error that the claims meet on any node that passes the other filters, if there is one."""
        node_info = next(ranking.nodes_that_fail(FAULTY, constraints), None)
        if node_info is not None and node_info.node is not None:
            self._effort.begin_pod()
            try:
                needs.choose(node_info.node)
            except AllocationError as error:
                return f'running "DynamicResources" filter plugin: {error}'
        return ""

    def assume(self, pod: Pod, needs: DeviceNeeds, node_info: NodeInfo) -> Sequence[Reservation]:
        """Promise the pod its devices on a node that has passed the filter."""
        assert node_info.node is not None
        if self._effort.is_used_up:
            self._epoch += 1
        self._effort.begin_pod()
        choices = needs.choose(node_info.node)
        assert choices is not None
        new = iter(needs.allocator.allocations(choices))
        reservations = [Reservation(claim, allocation_of(claim) or next(new)) for claim in self._claims_of(pod)]
        self._assumed[key_of(pod)] = reservations
        self._hold(reservations, 1)
        return reservations

    def forget(self, key: Key) -> None:
        """The pod is bound or gone, or needs a new decision."""
        self._hold(self._assumed.pop(key, ()), -1)

    def claim_in_the_way(self, pod: Pod, ranking: Ranking, constraints: Constraints) -> Object | None:
        """An allocated claim that keeps the pod off a node that would do, and that no other pod uses."""
        movable = [
            claim
            for claim in self._claims_of(pod)
            if all(each["uid"] == pod["metadata"]["uid"] for each in consumers_of(claim))
            and not any(key_of(user) in self._assumed for user in self._users_of(claim))
        ]
        for node_info in ranking.nodes_that_fail(ELSEWHERE, constraints):
            for claim in movable:
                selector = dig(claim, "status", "allocation", "nodeSelector")
                if node_info.node is not None and not matches_node_selector(selector, node_info.node):
                    return claim
        return None

    def _claims_of(self, pod: Pod) -> list[Object]:
        return usable_claims(pod, self._informers.claims.get)

    def _classes_of(self, claims: Iterable[Object]) -> Iterator[tuple[str, Object]]:
        for claim in claims:
            for request, name in _class_names(claim):
                device_class = self._informers.classes.get("", name)
                if device_class is None:
                    raise UnusableResourceClaim(f"request {request}: device class {name} does not exist")
                yield name, device_class["spec"]

    # Writing

    async def reserve(self, client: Client, pod: Pod, reservations: Sequence[Reservation]) -> bool:
        """False if the pod needs a new decision. The devices stay in use meanwhile, even if the pod is deleted."""
        self._hold(reservations, 1)
        try:
            for reservation in reservations:
                if not await writer.reserve(client, self._informers.claims, pod, reservation):
                    return False
            return True
        finally:
            self._hold(reservations, -1)

    async def deallocate(self, client: Client, claim: Object) -> None:
        await writer.deallocate(client, claim)

    # Following changes

    def claim_changed(self, old: Object | None, new: Object | None) -> None:
        before = allocation_of(old or EMPTY)
        after = allocation_of(new or EMPTY)
        if before != after:
            self._count(after, 1)
            self._count(before, -1)
        self._retry_pods_of(new or old or EMPTY)

    def class_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or old["spec"] != new["spec"]:
            for claim in self._informers.claims.index(_unallocated_by_class)[key_of(new or old or EMPTY)[1]]:
                self._retry_pods_of(claim)

    def slice_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and new is not None and old["spec"] == new["spec"]:
            return
        resource_slice = new or old or EMPTY
        self._inventory.forget(resource_slice)
        self._touch(node_of(resource_slice))
        self._news += self._inventory.pool_mates(resource_slice)  # an older generation may count again
        self._news += devices_in(old) if old else ()
        self._slices_changed = True

    def wake(self, queue: SchedulingQueue) -> None:
        """Try again the waiting pods that could use a device which has changed."""
        self._effort.begin_node()
        if self._news or self._slices_changed:
            news = list({device.description: device for device in self._news}.values())
            queue.activate(lambda group: self._concerns(group, news))
            self._news.clear()
            self._slices_changed = False

    def _concerns(self, group: UnschedulableGroup, news: Sequence[Device]) -> bool:
        filters = group.constraints.signature.filters if group.constraints else ()
        needs = next((each for each in filters if isinstance(each, DeviceNeeds)), None)
        if needs is None:
            return False
        return (group.has_error and self._slices_changed) or needs.is_concerned_by(news)

    def _hold(self, reservations: Iterable[Reservation], step: int) -> None:
        for reservation in reservations:
            if reservation.is_new:
                self._count(reservation.allocation, step)
                if not add_count(self._being_allocated, reservation.claim["metadata"]["uid"], step):
                    self._retry_pods_of(reservation.claim)

    def _count(self, allocation: Object | None, step: int) -> None:
        changed = self._inventory.count(exclusive_devices(allocation), step)
        for node_name in {device.node_name for device in changed}:
            self._touch(node_name)
        if step < 0:
            self._news += changed

    def _touch(self, node_name: str) -> None:
        if node_name == NETWORK:
            self._epoch += 1
        else:
            self._cache.touch(node_name)

    def _retry_pods_of(self, claim: Object) -> None:
        for pod in self._users_of(claim):
            self._retry(key_of(pod))

    def _users_of(self, claim: Object) -> Iterable[Pod]:
        return self._informers.pods.index(by_resource_claim)[key_of(claim)]
