"""What a request is about, read from its method and URL alone, so that it can be authorized before anything else."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from hushkube.api.status import BadRequest
from hushkube.api.values.selectors import parse_fields
from hushkube.auth.identity import Access
from hushkube.server.http.query import Query

_VERBS = {"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_OF_NAMESPACE_ITSELF = ("", "status", "finalize")


class RequestInfo(NamedTuple):
    """The verb, resource and name that a request's method and URL give."""

    verb: str
    group: str
    version: str
    plural: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    rest: str = ""
    """What follows the subresource, still quoted: the path of a proxied request."""

    def access(self, query: Query) -> Access:
        name = self.name
        node = ""
        if self.verb in ("list", "watch", "deletecollection") and "fieldSelector" in query:
            with suppress(BadRequest):  # refused later, once the user is known to be allowed to ask
                exact = {term.field: term.value for term in parse_fields(query.text("fieldSelector")) if term.equal}
                node = exact.get("spec.nodeName", "")
                if self.verb != "deletecollection":  # as upstream, no role can be limited to a name for that
                    name = name or exact.get("metadata.name", "")
        namespace = self.name if (self.group, self.plural) == ("", "namespaces") else self.namespace
        return Access(
            self.verb,
            self.group,
            self.plural,
            self.subresource,
            namespace,
            name,
            on_node=node,
            labels=query.text("labelSelector"),
        )


def parse_request_info(method: str, raw_path: str, query: Query) -> RequestInfo | None:
    """None for a URL that names no resource, such as discovery or health."""
    match raw_path.split("/"):
        case ["", "api", version, *parts]:
            group = ""
        case ["", "apis", group, version, *parts] if group:
            pass
        case _:
            return None
    verb = _VERBS.get(method) or method.lower()
    namespace = ""
    if parts[:1] == ["watch"] and verb == "get":  # the spelling from before `?watch=true`
        verb = "watch"
        parts = parts[1:]
    if len(parts) > 2 and parts[0] == "namespaces" and parts[2] not in _OF_NAMESPACE_ITSELF:
        namespace = parts[1]
        parts = parts[2:]
    plural, name, subresource, *_ = *parts, "", "", ""
    if not plural:
        return None
    if "%" in raw_path:
        namespace, plural, name, subresource = map(unquote, (namespace, plural, name, subresource))
    if not name and verb == "get":
        verb = "watch" if query.flag("watch") else "list"
    elif not name and verb == "delete":
        verb = "deletecollection"
    return RequestInfo(verb, group, version, plural, namespace, name, subresource, "/".join(parts[3:]))
