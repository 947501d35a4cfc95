"""Which Ingresses are ours, and where they send a request. It reads live caches, so nothing has to be rebuilt."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from hushkube.api.objects import Key, Object, annotations_of, dig, key_of
from hushkube.client.informer import Index, Informer
from hushkube.node.ingress.annotations import Options, options_of, rewritten
from hushkube.node.ingress.patterns import pattern_of
from hushkube.node.ingress.settings import CONTROLLER, DEFAULT_CLASS_ANNOTATION

CLASS_ANNOTATION = "kubernetes.io/ingress.class"

_ANY_HOST = ""


class Route(NamedTuple):
    """An IngressBackend, and the namespace and the options of the Ingress that has it."""

    namespace: str
    backend: Object
    options: Options
    target: str | None = None
    """What the backend is to be asked for, if that is not the client's path."""


class _Path(NamedTuple):
    """An HTTPIngressPath, and where it leads."""

    text: str
    is_exact: bool
    route: Route

    @property
    def is_regex(self) -> bool:
        return self.route.options.use_regex or self.route.options.rewrites(self.text)


def class_of(ingress: Object) -> str:
    """Empty if it names none."""
    return ingress["spec"].get("ingressClassName") or annotations_of(ingress).get(CLASS_ANNOTATION, "")


def backends_of(ingress: Object) -> Iterator[Object]:
    spec = ingress["spec"]
    yield from filter(None, [spec.get("defaultBackend")])
    yield from (path["backend"] for rule in spec.get("rules", ()) for path in dig(rule, "http", "paths") or ())


def bad_patterns_of(ingress: Object) -> Iterator[tuple[str, str]]:
    """Each of its paths that should be a regular expression and is none, and why."""
    for path in _paths_of(ingress, ingress["spec"].get("rules", ())):
        try:
            if path.is_regex:
                pattern_of(path.text)
        except ValueError as error:
            yield path.text, str(error)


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
        """`host` has no port, and `path` is as it was sent. Only the rules of the host's closest match count."""
        pattern, ingresses = self._closest(self._by_host, host)
        paths: list[_Path] = []
        for ingress in ingresses:
            rules = (rule for rule in ingress["spec"]["rules"] if rule.get("host", _ANY_HOST) == pattern)
            paths += _paths_of(ingress, rules)
        choose = _by_regex if any(each.is_regex for each in paths) else _by_type
        route = choose(paths, unquote_to_bytes(path.encode(errors="surrogateescape")))
        if route is not None:
            return route
        others = sorted(self._ours(self._by_default[True]), key=lambda ingress: "rules" in ingress["spec"])
        for ingress in (*ingresses, *others):
            if "defaultBackend" in ingress["spec"]:
                return Route(key_of(ingress)[0], ingress["spec"]["defaultBackend"], options_of(ingress))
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


def _paths_of(ingress: Object, rules: Iterable[Object]) -> Iterator[_Path]:
    options = options_of(ingress)
    for entry in (entry for rule in rules for entry in dig(rule, "http", "paths") or ()):
        route = Route(key_of(ingress)[0], entry["backend"], options)
        yield _Path(entry.get("path") or "/", entry["pathType"] == "Exact", route)


def _by_type(paths: Iterable[_Path], decoded: bytes) -> Route | None:
    asked = _normalized(decoded.decode(errors="surrogateescape"))
    matches = [each for each in paths if _matches(each, asked)]
    return max(matches, key=lambda each: (len(each.text.rstrip("/")), each.is_exact)).route if matches else None


def _matches(path: _Path, asked: str) -> bool:
    if path.is_exact:
        return asked == path.text
    return f"{asked}/".startswith(path.text.rstrip("/") + "/")


def _by_regex(paths: Iterable[_Path], decoded: bytes) -> Route | None:
    """As in ingress-nginx, one such path makes regular expressions of all the host's, whatever their types."""
    asked = _normalized(decoded.decode("latin-1")).encode("latin-1")
    for path in sorted(paths, key=lambda each: -len(each.text)):
        with suppress(ValueError):  # it is no regular expression, and matches nothing
            found = pattern_of(path.text).match(asked)
            if found and path.route.options.rewrites(path.text):
                return path.route._replace(target=rewritten(path.route.options.rewrite_target, found.groups()))
            if found:
                return path.route
    return None
