"""Which Ingresses are ours, and where they send a request. It reads live caches, so nothing has to be rebuilt."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hushkube.api.objects import Key, Object, annotations_of, dig, key_of
from hushkube.client.informer import Index, Informer
from hushkube.node.ingress.settings import CONTROLLER, DEFAULT_CLASS_ANNOTATION

CLASS_ANNOTATION = "kubernetes.io/ingress.class"

_ANY_HOST = ""


class Route(NamedTuple):
    """An IngressBackend, and the namespace of the Ingress that has it."""

    namespace: str
    backend: Object


def class_of(ingress: Object) -> str:
    """Empty if it names none."""
    return ingress["spec"].get("ingressClassName") or annotations_of(ingress).get(CLASS_ANNOTATION, "")


def backends_of(ingress: Object) -> Iterator[Object]:
    spec = ingress["spec"]
    yield from filter(None, [spec.get("defaultBackend")])
    yield from (path["backend"] for rule in spec.get("rules", ()) for path in dig(rule, "http", "paths") or ())


def secrets_of(ingress: Object) -> list[Key]:
    return [secret for _, secret in _certificates_of(ingress)]


class Routes:
    """Looks up the backend for a request and the Secret for a handshake. Where Ingresses disagree, the oldest wins."""

    def __init__(self, ingresses: Informer[Object], classes: Informer[Object]) -> None:
        self._classes = classes
        self._by_host = ingresses.index(_hosts_of)
        self._by_tls_host = ingresses.index(_tls_hosts_of)
        self._by_default = ingresses.index(_has_default)

    def is_ours(self, ingress: Object) -> bool:
        """One that names no class, since it is older than the classes, belongs to the default class."""
        name = class_of(ingress)
        if name:
            classes = [*filter(None, [self._classes.get("", name)])]
        else:
            classes = [each for each in self._classes if annotations_of(each).get(DEFAULT_CLASS_ANNOTATION) == "true"]
        return bool(classes) and all(each["spec"]["controller"] == CONTROLLER for each in classes)

    def find(self, host: str, path: str) -> Route | None:
        """`host` has no port, and `path` is decoded. Only the rules of the host's closest match count."""
        pattern, ingresses = self._closest(self._by_host, host)
        path = _normalized(path)
        matches = [
            (_closeness(entry), Route(key_of(ingress)[0], entry["backend"]))
            for ingress in ingresses
            for rule in ingress["spec"]["rules"]
            if rule.get("host", _ANY_HOST) == pattern
            for entry in dig(rule, "http", "paths") or ()
            if _matches(entry, path)
        ]
        if matches:
            return max(matches, key=lambda match: match[0])[1]
        others = sorted(self._ours(self._by_default[True]), key=lambda ingress: "rules" in ingress["spec"])
        for ingress in (*ingresses, *others):
            if "defaultBackend" in ingress["spec"]:
                return Route(key_of(ingress)[0], ingress["spec"]["defaultBackend"])
        return None

    def secrets_for(self, host: str) -> list[Key]:
        """Those that may have the host's certificate, the best first."""
        pattern, ingresses = self._closest(self._by_tls_host, host)
        return [secret for ingress in ingresses for hosts, secret in _certificates_of(ingress) if pattern in hosts]

    def _closest(self, index: Index[str, Object], host: str) -> tuple[str, list[Object]]:
        """The host itself, or else a wildcard for its first label, or else no host at all."""
        host = host.lower().removesuffix(".")
        for pattern in (host, f"*.{host.partition('.')[2]}", _ANY_HOST):
            ingresses = self._ours(index[pattern])
            if ingresses:
                return pattern, ingresses
        return _ANY_HOST, []

    def _ours(self, ingresses: Iterable[Object]) -> list[Object]:
        ours = filter(self.is_ours, ingresses)
        return sorted(ours, key=lambda ingress: (ingress["metadata"]["creationTimestamp"], key_of(ingress)))


def _hosts_of(ingress: Object) -> list[str]:
    return [rule.get("host", _ANY_HOST) for rule in ingress["spec"].get("rules", ())]


def _tls_hosts_of(ingress: Object) -> list[str]:
    return [host for hosts, _ in _certificates_of(ingress) for host in hosts]


def _has_default(ingress: Object) -> list[bool]:
    return [True] if "defaultBackend" in ingress["spec"] else []


def _certificates_of(ingress: Object) -> Iterator[tuple[list[str], Key]]:
    """An entry without hosts is for those of the rules."""
    for entry in ingress["spec"].get("tls", ()):
        if entry.get("secretName"):
            yield entry.get("hosts") or _hosts_of(ingress) or [_ANY_HOST], (key_of(ingress)[0], entry["secretName"])


def _normalized(path: str) -> str:
    """As the backend will read it, so that `/public/../private` is not taken for public."""
    plain = posixpath.normpath("/" + path.lstrip("/"))
    return f"{plain}/" if path.endswith("/") and plain != "/" else plain


def _matches(entry: Object, path: str) -> bool:
    if entry["pathType"] == "Exact":
        return bool(path == entry["path"])
    return f"{path}/".startswith(entry.get("path", "").rstrip("/") + "/")


def _closeness(entry: Object) -> tuple[int, bool]:
    return len(entry.get("path", "").rstrip("/")), entry["pathType"] == "Exact"
