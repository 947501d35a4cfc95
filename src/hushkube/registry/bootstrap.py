"""The objects that every cluster has. Each start makes those that are missing, and writes nothing otherwise."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import msgspec

from hushkube.api import kinds as k
from hushkube.api.objects import Object, key_of, with_metadata
from hushkube.client.protocol import Client
from hushkube.registry.call import Settings
from hushkube.store.cache import Store

SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_RBAC = {kind.name: kind for kind in (k.CLUSTER_ROLES, k.CLUSTER_ROLE_BINDINGS, k.ROLES, k.ROLE_BINDINGS)}

_Wanted = tuple[k.Kind[Any], Object]


def api_address(settings: Settings) -> str:
    """The cluster IP of the `kubernetes` Service."""
    return str(IPv4Network(settings.service_range)[1])


def api_names(settings: Settings) -> list[str]:
    """What pods call the server, and so what its certificate must name."""
    labels = "kubernetes", "default", "svc", "cluster.local"
    return [api_address(settings), *(".".join(labels[: count + 1]) for count in range(len(labels)))]


async def bootstrap(store: Store, client: Client, settings: Settings) -> None:
    async def ensure(kind: k.Kind[Any], obj: Object, field: str = "") -> None:
        """`field` is put right if it has changed."""
        if (found := store[kind].get(*key_of(obj))) is None:
            await client.create(kind, obj)
        elif field and found.get(field) != obj[field]:
            await client.update(kind, with_metadata(obj, resourceVersion=found["metadata"]["resourceVersion"]))

    await asyncio.gather(*(ensure(k.NAMESPACES, {"metadata": {"name": name}}) for name in SYSTEM_NAMESPACES))
    endpoints, part = _endpoints(*settings.address)
    await asyncio.gather(
        *(ensure(kind, obj) for kind, obj in (*_roles(), *_priority_classes(), _service(settings))),
        ensure(k.ENDPOINTS, endpoints, "subsets"),
        ensure(k.ENDPOINT_SLICES, part, "ports"),
    )
    await ensure(k.ENDPOINT_SLICES, part, "endpoints")


def _roles() -> Iterator[_Wanted]:
    for obj in msgspec.json.decode((Path(__file__).parent / "generated/roles.json").read_bytes()):
        yield _RBAC[obj["kind"]], obj


def _priority_classes() -> Iterator[_Wanted]:
    for name, value in (("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)):
        yield k.PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value}


def _named(labels: Object) -> Object:
    return {"metadata": {"name": "kubernetes", "namespace": "default", "labels": labels}}


def _service(settings: Settings) -> _Wanted:
    ports = [{"name": "https", "port": 443, "targetPort": settings.address[1]}]
    named = _named({"component": "apiserver", "provider": "kubernetes"})
    return k.SERVICES, {**named, "spec": {"clusterIP": api_address(settings), "ports": ports}}


def _endpoints(address: str, port: int) -> tuple[Object, Object]:
    ports = [{"name": "https", "port": port, "protocol": "TCP"}]
    subsets = [{"addresses": [{"ip": address}], "ports": ports}]
    part = {
        **_named({"kubernetes.io/service-name": "kubernetes"}),
        "addressType": "IPv6" if ":" in address else "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": ports,
    }
    return {**_named({"endpointslice.kubernetes.io/skip-mirror": "true"}), "subsets": subsets}, part
