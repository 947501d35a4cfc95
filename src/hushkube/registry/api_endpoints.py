"""The Endpoints and EndpointSlices of the `kubernetes` Service, which lead to the servers."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any

from hushkube.api.kinds import ENDPOINT_SLICES, ENDPOINTS, Kind
from hushkube.api.objects import Object, key_of, labels_of, with_metadata
from hushkube.api.wellknown import SERVICE_NAME_LABEL, SKIP_MIRROR_LABEL
from hushkube.client.protocol import Client
from hushkube.store.cache import Store
from hushkube.store.collection import Scope

NAMESPACE = "default"
NAME = "kubernetes"

_Address = tuple[str, int]


async def publish_servers(store: Store, client: Client, addresses: Iterable[_Address]) -> None:
    """Writes only what differs. Raises Conflict, AlreadyExists or NotFound if another server was quicker."""

    async def put(kind: Kind[Any], obj: Object) -> None:
        found = store[kind].get(*key_of(obj))
        if found is not None and found.get("addressType") != obj.get("addressType"):  # which cannot be changed
            await client.delete(kind, *key_of(obj))
            found = None
        if found is None:
            await client.create(kind, obj)
        elif any(found.get(field) != obj[field] for field in obj.keys() - {"metadata"}):
            await client.update(kind, with_metadata(obj, resourceVersion=found["metadata"]["resourceVersion"]))

    groups = _groups(addresses)
    slices = {endpoint_slice["metadata"]["name"]: endpoint_slice for endpoint_slice in _slices(groups)}
    await asyncio.gather(
        put(ENDPOINTS, _endpoints(groups)),
        *(put(ENDPOINT_SLICES, endpoint_slice) for endpoint_slice in slices.values()),
    )
    for endpoint_slice in [*filter(is_published, store[ENDPOINT_SLICES].within(Scope(NAMESPACE)))]:
        if endpoint_slice["metadata"]["name"] not in slices:
            await client.delete(ENDPOINT_SLICES, *key_of(endpoint_slice))


def is_published(endpoint_slice: Object) -> bool:
    """Whether an EndpointSlice of the Service's namespace is one of those made here."""
    return (
        labels_of(endpoint_slice).get(SERVICE_NAME_LABEL) == NAME
        and endpoint_slice["metadata"]["name"].rstrip("-0123456789") == NAME
    )


def _groups(addresses: Iterable[_Address]) -> dict[tuple[str, int], list[str]]:
    """The hosts by family and port, since a slice has only one of each."""
    groups: dict[tuple[str, int], list[str]] = {}
    for host, port in sorted(set(addresses)):
        groups.setdefault(("IPv6" if ":" in host else "IPv4", port), []).append(host)
    return groups


def _endpoints(groups: dict[tuple[str, int], list[str]]) -> Object:
    subsets = [
        {"addresses": [{"ip": host} for host in hosts], "ports": _ports(port)} for (_, port), hosts in groups.items()
    ]
    return {"metadata": _metadata(NAME, {SKIP_MIRROR_LABEL: "true"}), "subsets": subsets}


def _slices(groups: dict[tuple[str, int], list[str]]) -> Iterator[Object]:
    for number, ((family, port), hosts) in enumerate(groups.items(), 1):
        yield {
            "metadata": _metadata(NAME if number == 1 else f"{NAME}-{number}", {SERVICE_NAME_LABEL: NAME}),
            "addressType": family,
            "endpoints": [{"addresses": [host], "conditions": {"ready": True}} for host in hosts],
            "ports": _ports(port),
        }


def _metadata(name: str, labels: Object) -> Object:
    return {"name": name, "namespace": NAMESPACE, "labels": labels}


def _ports(port: int) -> list[Object]:
    return [{"name": "https", "port": port, "protocol": "TCP"}]
