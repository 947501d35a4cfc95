"""ServiceCIDRs: marking them ready, and holding a deleted one while Services have addresses in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.kinds import SERVICE_CIDRS, SERVICES
from hushkube.api.objects import Object, is_deleting, key_of
from hushkube.api.semantics.service_ranges import networks_of
from hushkube.controllers.framework.actions import Action, drop_finalizer, set_metadata, set_status
from hushkube.controllers.framework.controller import Controller

FINALIZER = "networking.k8s.io/service-cidr-finalizer"
_READY = "Kubernetes Service CIDR is ready"
_IN_USE = "Services still have addresses in this range: delete them, or create another ServiceCIDR that has them"


def plan(service_range: Object, ranges: Iterable[Object], services: Iterable[Object], now: float) -> Iterator[Action]:
    finalizers = service_range["metadata"].get("finalizers", [])
    if not is_deleting(service_range) and FINALIZER not in finalizers:
        yield set_metadata(SERVICE_CIDRS, service_range, finalizers=[*finalizers, FINALIZER])
        return
    ready = condition("Ready", True, "", _READY, now)
    if is_deleting(service_range):
        if FINALIZER not in finalizers:
            return
        if not _would_strand(service_range, ranges, services):
            yield drop_finalizer(SERVICE_CIDRS, service_range, FINALIZER)
            return
        ready = condition("Ready", False, "Terminating", _IN_USE, now)
    conditions = with_condition(conditions_of(service_range), {"reason": "", **ready})
    yield from set_status(SERVICE_CIDRS, service_range, {"conditions": conditions})


def _would_strand(service_range: Object, ranges: Iterable[Object], services: Iterable[Object]) -> bool:
    own = networks_of(service_range)
    others = [network for each in ranges if not is_deleting(each) for network in networks_of(each)]
    texts = (service["spec"].get("clusterIP", "None") for service in services)
    for address in (IPv4Address(text) for text in texts if "." in text):
        if any(address in network for network in own) and not any(address in network for network in others):
            return True
    return False


class ServiceRanges(Controller[Object]):
    """Keeps each ServiceCIDR's finalizer and its `Ready` condition."""

    component = "service-cidr-controller"
    kind = SERVICE_CIDRS

    async def start(self) -> None:
        self._services = await self.informer(SERVICES)
        await super().start()
        self.subscribe(self.objects, self._recheck_deleted)
        self.subscribe(self._services, self._service_changed)

    def plan(self, obj: Object) -> Iterator[Action]:
        return plan(obj, self.objects, self._services, self.env.clock.now())

    def _service_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and (new is None or old["spec"].get("clusterIP") != new["spec"].get("clusterIP")):
            self._recheck_deleted()

    def _recheck_deleted(self, *_: object) -> None:
        for service_range in filter(is_deleting, self.objects):
            self.enqueue(key_of(service_range))
