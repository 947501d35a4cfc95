"""What `hushkube join-token` puts in the cluster, and where it tells a node to look for the servers."""

from __future__ import annotations

import base64
import json
import secrets
import socket
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from hushkube.api import kinds as k
from hushkube.api.objects import Object, dig, key_of
from hushkube.api.semantics import bootstrap_tokens as j
from hushkube.api.status import Forbidden, NotFound
from hushkube.api.strategy import PatchType
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.base import certificates
from hushkube.base.errors import FatalError
from hushkube.client.blocking import BlockingClient
from hushkube.client.credentials import server_url
from hushkube.client.kubeconfig import published_authorities
from hushkube.client.servers import listed_servers
from hushkube.node.status.machine import default_address

PROBE_SECONDS = 3
_REQUESTS = "system:certificates.k8s.io:certificatesigningrequests"


def open_to_joining(client: BlockingClient) -> str:
    """Publish the CA and grant what joining and renewing need, unless that has been done. Returns the CA's pin."""
    pins = certificates.by_pin(client.credentials.ca_pem)
    if not pins:
        raise FatalError("the kubeconfig has no certificate-authority, so there is no CA for the token to pin")
    pin = [*pins][-1]
    published = ""
    with suppress(NotFound):
        published = published_authorities(client.request("GET", k.CONFIG_MAPS.path(*j.CLUSTER_INFO)))
    if pin not in certificates.by_pin(published):
        _apply(client, k.CONFIG_MAPS, _cluster_info(client.server, pins[pin]))
    for kind, obj in _grants():
        _apply(client, kind, obj)
    return pin


def new_token(client: BlockingClient, expires: float, node: str | None) -> str:
    letters = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
    groups = (j.JOINERS, j.tied_group(node)) if node else (j.JOINERS,)
    token = j.BootstrapToken(letters[:6], letters[6:], expires, groups)
    client.request("POST", k.SECRETS.path(SYSTEM_NAMESPACE), token.as_secret())
    return f"{token.id}.{token.secret}"


def server_addresses(client: BlockingClient) -> tuple[str, ...]:
    """Loopback addresses only if there are no others."""
    known = [client.server]
    with suppress(NotFound, Forbidden):
        known += listed_servers(client.request("GET", k.ENDPOINTS.path("default", "kubernetes")))
    found: list[str] = []
    for url in dict.fromkeys(known):
        if not is_loopback(url):
            found.append(url)
        elif is_loopback(client.server):  # otherwise this is another machine, and its loopback another thing
            found += _other_addresses(client, url)
    return tuple(dict.fromkeys(found or known))


def is_loopback(url: str) -> bool:
    return _is_loopback_host(urlsplit(url).hostname or "")


def _is_loopback_host(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _other_addresses(client: BlockingClient, url: str) -> list[str]:
    """A server that listens at all of its machine's addresses names them in its certificate."""
    host = urlsplit(url).hostname or ""
    port = urlsplit(url).port or 443
    names: Sequence[tuple[str, str]] = ()
    with (
        suppress(OSError),
        socket.create_connection((host, port), PROBE_SECONDS) as plain,
        client.credentials.tls().wrap_socket(plain, server_hostname=host) as secure,
    ):
        names = dig(secure.getpeercert() or {}, "subjectAltName") or ()
    inside = client.request("GET", k.SERVICES.path("default", "kubernetes"))["spec"]["clusterIP"]
    hosts = [name for kind, name in names if kind == "IP Address" and name != inside and not _is_loopback_host(name)]
    usual = default_address()
    return [server_url(name, port) for name in sorted(hosts, key=usual.__ne__) if name != "0.0.0.0"]


def _cluster_info(server: str, ca_pem: str) -> Object:
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(ca_pem.encode()).decode()}
    kubeconfig = {"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]}
    metadata = dict(zip(("namespace", "name"), j.CLUSTER_INFO, strict=True))
    return {"metadata": metadata, "data": {"kubeconfig": json.dumps(kubeconfig)}}


def _grants() -> Iterator[tuple[k.Kind[Any], Object]]:
    namespace, name = j.CLUSTER_INFO
    reader = {"namespace": namespace, "name": "hushkube:cluster-info"}
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]}
    yield k.ROLES, {"metadata": reader, "rules": [rule]}
    yield k.ROLE_BINDINGS, _binding(reader, "Role", reader["name"], "system:unauthenticated")
    for binding, role, group in (
        ("hushkube:node-bootstrap", "system:node-bootstrapper", j.JOINERS),
        ("hushkube:node-approval", f"{_REQUESTS}:nodeclient", j.JOINERS),
        ("hushkube:node-renewal", f"{_REQUESTS}:selfnodeclient", j.NODES_GROUP),
    ):
        yield k.CLUSTER_ROLE_BINDINGS, _binding({"name": binding}, "ClusterRole", role, group)


def _binding(metadata: Object, kind: str, role: str, group: str) -> Object:
    rbac = {"apiGroup": k.ROLES.group}
    subjects = [{**rbac, "kind": "Group", "name": group}]
    return {"metadata": metadata, "roleRef": {**rbac, "kind": kind, "name": role}, "subjects": subjects}


def _apply(client: BlockingClient, kind: k.Kind[Any], obj: Object) -> None:
    body = {"apiVersion": kind.api_version, "kind": kind.name, **obj}
    query = {"fieldManager": "hushkube", "force": "true"}
    client.request("PATCH", kind.path(*key_of(obj)), body, query, content_type=PatchType.APPLY)
