"""The objects that every cluster has. Each start makes those that are missing, and writes nothing otherwise."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import msgspec

from hushkube.api import kinds as k
from hushkube.api.objects import NODE_LEASES, Object, key_of, with_fields
from hushkube.api.status import AlreadyExists
from hushkube.api.wellknown import PUBLIC_NAMESPACE, SYSTEM_NAMESPACE
from hushkube.auth.identity import API_SERVER
from hushkube.client.protocol import Client
from hushkube.registry.api_endpoints import NAME, NAMESPACE
from hushkube.registry.settings import ApiSettings
from hushkube.store.cache import Store

SYSTEM_NAMESPACES = ("default", SYSTEM_NAMESPACE, PUBLIC_NAMESPACE, NODE_LEASES)
_RBAC = {kind.name: kind for kind in (k.CLUSTER_ROLES, k.CLUSTER_ROLE_BINDINGS, k.ROLES, k.ROLE_BINDINGS)}

_Wanted = tuple[k.Kind[Any], Object]


def api_address(settings: ApiSettings) -> str:
    """The cluster IP of the `kubernetes` Service."""
    return str(IPv4Network(settings.service_range)[1])


def api_names(settings: ApiSettings) -> list[str]:
    """What pods call the server, and so what its certificate must name."""
    names = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"]
    return [api_address(settings), *names]


async def bootstrap(store: Store, client: Client, settings: ApiSettings, *, metrics_api: bool) -> None:
    await _ensure(store, client, ((k.NAMESPACES, {"metadata": {"name": name}}) for name in SYSTEM_NAMESPACES))
    roles = _roles("roles.json")
    if metrics_api:
        roles = _with_metrics_reader(roles)
    if not settings.fills_aggregated_roles:
        roles = map(_unaggregated, roles)
    await _ensure(store, client, (*roles, _kubelet_access(), *_priority_classes(), _service(settings)))


async def bootstrap_for_upstream_controllers(store: Store, client: Client, settings: ApiSettings) -> None:
    """What kube-controller-manager and kube-scheduler need, where they may stand in for controllers of ours."""
    metadata = {"namespace": SYSTEM_NAMESPACE, "name": "extension-apiserver-authentication"}
    authentication = {"metadata": metadata, "data": {"client-ca-file": settings.client_ca or settings.root_ca}}
    # The use of tokens is not tracked, so its cleaner must never take one for unused.
    name = "kube-apiserver-legacy-service-account-token-tracking"
    tracking = {"metadata": {**metadata, "name": name}, "data": {"since": "2200-01-01"}}
    await _ensure(
        store, client, (*_roles("controller_roles.json"), (k.CONFIG_MAPS, authentication), (k.CONFIG_MAPS, tracking))
    )


async def _ensure(store: Store, client: Client, wanted: Iterable[_Wanted]) -> None:
    async def create(kind: k.Kind[Any], obj: Object) -> None:
        with suppress(AlreadyExists):  # by another server
            await client.create(kind, obj)

    await asyncio.gather(*(create(kind, obj) for kind, obj in wanted if store[kind].get(*key_of(obj)) is None))


def _roles(file: str) -> Iterator[_Wanted]:
    for obj in msgspec.json.decode((Path(__file__).parent / "generated" / file).read_bytes()):
        yield _RBAC[obj["kind"]], obj


def _with_metrics_reader(roles: Iterable[_Wanted]) -> Iterator[_Wanted]:
    """Who may view pods may see what they use. The name is not metrics-server's, so that can still be installed.

    The aggregated roles begin with the rule, as their controller would have them, so that it need not rewrite them.
    """
    labels = {f"{k.ROLES.group}/aggregate-to-{role}": "true" for role in ("admin", "edit", "view")}
    rule = {"apiGroups": [k.POD_METRICS.group], "resources": ["pods", "nodes"], "verbs": ["get", "list", "watch"]}
    metadata = {"name": "hushkube:aggregated-metrics-reader", "labels": labels}
    yield k.CLUSTER_ROLES, {"metadata": metadata, "rules": [rule]}
    for kind, role in roles:
        yield kind, with_fields(role, rules=[rule, *role["rules"]]) if "aggregationRule" in role else role


def _unaggregated(wanted: _Wanted) -> _Wanted:
    kind, obj = wanted
    return (kind, with_fields(obj, rules=None)) if "aggregationRule" in obj else wanted


def _kubelet_access() -> _Wanted:
    """A kubelet asks whether whoever dials it may use it."""
    rbac = {"apiGroup": k.ROLES.group}
    return k.CLUSTER_ROLE_BINDINGS, {
        "metadata": {"name": "hushkube:kubelet-access"},
        "roleRef": {**rbac, "kind": "ClusterRole", "name": "system:kubelet-api-admin"},
        "subjects": [{**rbac, "kind": "User", "name": API_SERVER}],
    }


def _priority_classes() -> Iterator[_Wanted]:
    for name, value in (("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)):
        yield k.PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value}


def _service(settings: ApiSettings) -> _Wanted:
    ports = [{"name": "https", "port": 443, "targetPort": settings.address[1]}]
    metadata = {"name": NAME, "namespace": NAMESPACE, "labels": {"component": "apiserver", "provider": "kubernetes"}}
    return k.SERVICES, {"metadata": metadata, "spec": {"clusterIP": api_address(settings), "ports": ports}}
