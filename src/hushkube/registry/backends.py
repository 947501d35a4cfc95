"""Where a Service's port leads."""

from collections.abc import Iterator
from typing import NamedTuple

from hushkube.api.kinds import ENDPOINT_SLICES, ENDPOINTS, SERVICES
from hushkube.api.objects import Object, dig, labels_of
from hushkube.api.status import NotFound, Unavailable
from hushkube.api.wellknown import SERVICE_NAME_LABEL
from hushkube.store.cache import Store
from hushkube.store.collection import Scope


class Backend(NamedTuple):
    """One ready endpoint of a Service, with the name of its pod if it has one."""

    address: str
    port: int
    pod: str | None

    @property
    def authority(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


def backends_of(store: Store, namespace: str, name: str, port: int | str) -> list[Backend]:
    """The ready endpoints, at least one, of the Service's port with this number or name."""
    service = store[SERVICES].get(namespace, name)
    if service is None:
        raise NotFound.of(SERVICES, name)
    ports = service["spec"].get("ports", ())
    port_name = next((p.get("name", "") for p in ports if port in (p["port"], p.get("name", ""))), None)
    if port_name is None:
        raise Unavailable(f'no service port {port!r} found for service "{name}"')
    found = [*_in_slices(store, namespace, name, port_name)] or [*_in_endpoints(store, namespace, name, port_name)]
    if not found:
        raise Unavailable(f'no endpoints available for service "{name}"')
    return found


def _in_slices(store: Store, namespace: str, name: str, port_name: str) -> Iterator[Backend]:
    for endpoint_slice in store[ENDPOINT_SLICES].within(Scope(namespace)):
        if labels_of(endpoint_slice).get(SERVICE_NAME_LABEL) != name:
            continue
        port = _number(endpoint_slice, port_name)
        if port:
            for endpoint in endpoint_slice.get("endpoints") or ():
                if dig(endpoint, "conditions", "ready") is not False:
                    yield Backend(endpoint["addresses"][0], port, _pod_of(endpoint))


def _in_endpoints(store: Store, namespace: str, name: str, port_name: str) -> Iterator[Backend]:
    for subset in (store[ENDPOINTS].get(namespace, name) or {}).get("subsets", ()):
        port = _number(subset, port_name)
        if port:
            yield from (Backend(address["ip"], port, _pod_of(address)) for address in subset.get("addresses", ()))


def _number(holder: Object, port_name: str) -> int | None:
    return next((port.get("port") for port in holder.get("ports") or () if port.get("name", "") == port_name), None)


def _pod_of(endpoint: Object) -> str | None:
    name: str | None = dig(endpoint, "targetRef", "name")
    return name if dig(endpoint, "targetRef", "kind") == "Pod" else None
