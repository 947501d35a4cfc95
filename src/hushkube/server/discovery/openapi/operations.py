"""What can be asked at each URL of a kind, under the names that upstream gives those operations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from hushkube.api.kinds import SUBRESOURCES, Kind

_WRITE = {"dryRun": "string", "fieldManager": "string", "fieldValidation": "string"}
_DELETE = {
    "dryRun": "string",
    "gracePeriodSeconds": "integer",
    "orphanDependents": "boolean",
    "propagationPolicy": "string",
}
_LIST = {
    "allowWatchBookmarks": "boolean",
    "continue": "string",
    "fieldSelector": "string",
    "labelSelector": "string",
    "limit": "integer",
    "resourceVersion": "string",
    "resourceVersionMatch": "string",
    "sendInitialEvents": "boolean",
    "timeoutSeconds": "integer",
    "watch": "boolean",
}
_TERMINAL = {"container": "string", "stderr": "boolean", "stdin": "boolean", "stdout": "boolean", "tty": "boolean"}
_STREAM_OPTIONS: Mapping[str, Mapping[str, str]] = {
    "attach": _TERMINAL,
    "exec": {**_TERMINAL, "command": "string"},
    "portforward": {"ports": "integer"},
    "proxy": {},
    "log": {
        "container": "string",
        "follow": "boolean",
        "limitBytes": "integer",
        "previous": "boolean",
        "sinceSeconds": "integer",
        "tailLines": "integer",
        "timestamps": "boolean",
    },
}


class _Verb(NamedTuple):
    method: str
    action: str
    word: str
    """How an operation's id begins."""
    options: Mapping[str, str]


_VERBS = {
    "list": _Verb("get", "list", "list", _LIST),
    "create": _Verb("post", "post", "create", _WRITE),
    "deletecollection": _Verb("delete", "deletecollection", "delete", _DELETE | _LIST),
    "get": _Verb("get", "get", "read", {}),
    "update": _Verb("put", "put", "replace", _WRITE),
    "patch": _Verb("patch", "patch", "patch", {**_WRITE, "force": "boolean"}),
    "delete": _Verb("delete", "delete", "delete", _DELETE),
}


class Operation(NamedTuple):
    """One method at one URL."""

    path: str
    method: str
    action: str
    identifier: str
    subject: Kind[Any]
    """The kind of its body and its answer."""
    options: Mapping[str, str]
    """The types of its query parameters."""
    is_stream: bool = False


def operations(kind: Kind[Any], *, is_custom: bool) -> Iterator[Operation]:
    words = (kind.group.removesuffix(".k8s.io") or "core").split(".")
    api = "".join(_capital(part) for word in (*words, kind.version) for part in word.split("-"))
    noun = f"Namespaced{kind.name}" if kind.namespaced else kind.name
    collection = kind.path("{namespace}")
    one = kind.path("{namespace}", "{name}")
    for verb in kind.verbs:
        if verb in _VERBS:
            path = collection if verb in ("list", "create", "deletecollection") else one
            yield _operation(verb, path, kind, api + ("Collection" if verb == "deletecollection" else "") + noun)
    if kind.namespaced and "list" in kind.verbs:
        yield _operation("list", kind.path(), kind, f"{api}{kind.name}ForAllNamespaces")
    if "watch" in kind.verbs and not is_custom:
        yield _watch("watch", one, kind, api + noun)
        yield _watch("watchlist", collection, kind, f"{api}{noun}List")
        if kind.namespaced:
            yield _watch("watchlist", kind.path(), kind, f"{api}{kind.name}ListForAllNamespaces")
    for subresource in kind.subresources:
        yield from _of_subresource(kind, subresource, api, noun + _capital(subresource))


def _of_subresource(kind: Kind[Any], subresource: str, api: str, noun: str) -> Iterator[Operation]:
    verbs, body, group = SUBRESOURCES[subresource]
    path = kind.path("{namespace}", "{name}", subresource)
    subject: Kind[Any] = Kind(group, "v1", subresource, body.format(kind.name), verbs=()) if body else kind
    if subresource not in _STREAM_OPTIONS:
        yield from (_operation(verb, path, subject, api + noun) for verb in verbs)
        return
    options = _STREAM_OPTIONS[subresource]
    if subresource == "log":
        yield Operation(path, "get", "get", f"read{api}{noun}", kind, options, is_stream=True)
        return
    methods = [_VERBS[verb].method for verb in verbs]
    suffixes = {path: ""}
    if subresource == "proxy":
        methods += ("head", "options")
        suffixes[f"{path}/{{path}}"] = "WithPath"
    for url, suffix in suffixes.items():
        for method in methods:
            identifier = f"connect{api}{_capital(method)}{noun}{suffix}"
            yield Operation(url, method, "connect", identifier, subject, options, is_stream=True)


def _operation(verb: str, path: str, subject: Kind[Any], name: str) -> Operation:
    method, action, word, options = _VERBS[verb]
    return Operation(path, method, action, word + name, subject, options)


def _watch(action: str, path: str, kind: Kind[Any], name: str) -> Operation:
    """The spelling from before `?watch=true`."""
    root = kind.path().rpartition("/")[0]
    return Operation(f"{root}/watch{path.removeprefix(root)}", "get", action, f"watch{name}", kind, _LIST)


def _capital(word: str) -> str:
    return word[:1].upper() + word[1:]
