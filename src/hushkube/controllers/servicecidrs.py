"""ServiceCIDRs: marking them ready, and holding a deleted one while Services have addresses in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.kinds import SERVICE_CIDRS, SERVICES
from hushkube.api.objects import Key, Object, is_deleting, key_of
from hushkube.api.semantics.service_ranges import networks_of
from hushkube.controllers.framework.actions import Action, drop_finalizer, set_metadata, set_status
from hushkube.controllers.framework.controller import Controller

FINALIZER = "networking.k8s.io/service-cidr-finalizer"
_READY = "Kubernetes Service CIDR is ready"
_IN_USE = "Services still have addresses in this range: delete them, or create another ServiceCIDR that has them"


def plan(service_range: Object, now: float, *, is_needed: bool) -> Iterator[Action]:
    finalizers = service_range["metadata"].get("finalizers", [])
    if not is_deleting(service_range) and FINALIZER not in finalizers:
        yield set_metadata(SERVICE_CIDRS, service_range, finalizers=[*finalizers, FINALIZER])
        return
    ready = condition("Ready", True, "", _READY, now)
    if is_deleting(service_range):
        if FINALIZER not in finalizers:
            return
        if not is_needed:
            yield drop_finalizer(SERVICE_CIDRS, service_range, FINALIZER)
            return
        ready = condition("Ready", False, "Terminating", _IN_USE, now)
    conditions = with_condition(conditions_of(service_range), {"reason": "", **ready})
    yield from set_status(SERVICE_CIDRS, service_range, {"conditions": conditions})


def stranded_without(service_range: Object, ranges: Iterable[Object], services: Iterable[Object]) -> set[Key]:
    """The Services whose addresses are in this range, and in no other that stays."""
    own = networks_of(service_range)
    texts = ((key_of(service), service["spec"].get("clusterIP", "None")) for service in services)
    addresses = ((key, IPv4Address(text)) for key, text in texts if "." in text)
    inside = {key: address for key, address in addresses if any(address in network for network in own)}
    if not inside:
        return set()
    others = [network for each in ranges if not is_deleting(each) for network in networks_of(each)]
    return {key for key, address in inside.items() if not any(address in network for network in others)}


class ServiceRanges(Controller[Object]):
    """Keeps each ServiceCIDR's finalizer and its `Ready` condition."""

    component = "service-cidr-controller"
    kind = SERVICE_CIDRS

    async def start(self) -> None:
        self._services = await self.informer(SERVICES)
        self._held_by: dict[Key, set[Key]] = {}  # the deleted ranges that wait, each with its Services
        await super().start()
        self.subscribe(self.objects, self._range_changed)
        self.subscribe(self._services, self._service_changed)

    def forget(self, obj: Object) -> None:
        self._held_by.pop(key_of(obj), None)

    def plan(self, obj: Object) -> Iterator[Action]:
        stranded = stranded_without(obj, self.objects, self._services) if is_deleting(obj) else None
        if stranded:
            self._held_by[key_of(obj)] = stranded
        return plan(obj, self.env.clock.now(), is_needed=bool(stranded))

    def _service_changed(self, old: Object | None, new: Object | None) -> None:
        if old is not None and (new is None or old["spec"].get("clusterIP") != new["spec"].get("clusterIP")):
            for key, services in self._held_by.items():
                services.discard(key_of(old))
                if not services:
                    self.enqueue(key)

    def _range_changed(self, old: Object | None, new: Object | None) -> None:
        if new is not None and (old is None or old["spec"] != new["spec"]):
            for key in self._held_by:
                self.enqueue(key)
