"""The documents that say what is served, classic and aggregated."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hushkube.api.kinds import SUBRESOURCES, Kind, precedence
from hushkube.api.objects import Object
from hushkube.link import messages as link
from hushkube.registry.catalog import Catalog
from hushkube.registry.extensions import Priority, local_priority

REPORTS: Kind[Object] = Kind(link.GROUP, link.VERSION, "reports", "Report", False, "report", verbs=("create",))
"""Its presence tells an agent that the server speaks the link."""


class GroupVersion(NamedTuple):
    """One version of a group, served here or by an extension server."""

    group: str
    version: str
    priority: Priority
    resources: Sequence[Object] | None
    """As in an APIResourceList. None while its server does not answer."""
    is_local: bool = True


Groups = dict[str, list[GroupVersion]]
"""In the order of discovery. A group's preferred version comes first."""


def served_groups(catalog: Catalog) -> Groups:
    local: dict[tuple[str, str], list[Object]] = {}
    for kind in (*catalog.served(), REPORTS):
        local.setdefault((kind.group, kind.version), []).extend(_classic_entries(kind))
    versions = [GroupVersion(*key, local_priority(*key), resources) for key, resources in local.items()]
    for key, extension in catalog.extensions.items():
        versions.append(GroupVersion(*key, extension.priority, extension.resources, is_local=False))
    groups: Groups = {}
    for each in sorted(versions, key=lambda each: (-each.priority.group, each.group)):
        groups.setdefault(each.group, []).append(each)
    for listed in groups.values():
        listed.sort(key=lambda each: (-each.priority.version, precedence(each.version)))
    return groups


def classic_documents(groups: Groups, address: str) -> dict[str, Object]:
    """By path."""
    named = {name: _group(name, versions) for name, versions in groups.items() if name}
    everyone = [{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]
    documents: dict[str, Object] = {
        "/api": {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": everyone},
        "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(named.values())},
        **{f"/apis/{name}": {"kind": "APIGroup", "apiVersion": "v1", **group} for name, group in named.items()},
    }
    for group, version, _, resources, _ in (each for versions in groups.values() for each in versions):
        api_version = f"{group}/{version}" if group else version
        documents[f"/apis/{api_version}" if group else f"/api/{version}"] = {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": api_version,
            "resources": sorted(resources or (), key=lambda entry: entry["name"]),
        }
    return documents


def aggregated_document(groups: Groups, version: str, *, core: bool) -> Object:
    items = [
        {"metadata": {"name": name} if name else {}, "versions": [*map(_aggregated_version, versions)]}
        for name, versions in groups.items()
        if core != bool(name)
    ]
    return {
        "kind": "APIGroupDiscoveryList",
        "apiVersion": f"apidiscovery.k8s.io/{version}",
        "metadata": {},
        "items": items,
    }


def _group(name: str, versions: Iterable[GroupVersion]) -> Object:
    listed = [{"groupVersion": f"{name}/{each.version}", "version": each.version} for each in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _classic_entries(kind: Kind[Any]) -> Iterator[Object]:
    own = {"name": kind.plural, "singularName": kind.singular, "namespaced": kind.namespaced, "kind": kind.name}
    optional = {
        "shortNames": kind.short_names,
        "categories": kind.categories,
        "storageVersionHash": _storage_hash(kind),
    }
    yield {**own, "verbs": kind.verbs, **{field: value for field, value in optional.items() if value}}
    for name in kind.subresources:
        verbs, body, group = SUBRESOURCES[name]
        entry = {"name": f"{kind.plural}/{name}", "singularName": "", "kind": body.format(kind.name) or kind.name}
        yield {**own, **entry, "verbs": verbs, **({"group": group, "version": "v1"} if group else {})}


def _storage_hash(kind: Kind[Any]) -> str:
    """It changes with the version in which a kind is stored, which tells a migrator to rewrite the objects."""
    if "watch" not in kind.verbs:
        return ""
    stored = kind.stored_as or kind
    digest = hashlib.sha256(f"{stored.group}/{stored.version}/{stored.name}".encode()).digest()
    return base64.b64encode(digest[:8]).decode()


def _aggregated_version(served: GroupVersion) -> Object:
    if served.resources is None:
        return {"version": served.version, "freshness": "Stale"}
    by_name: dict[str, dict[str, Any]] = {}
    for entry in sorted(served.resources, key=lambda entry: "/" in entry["name"]):
        name, _, subresource = entry["name"].partition("/")
        answer = {field: entry.get(field, "") for field in ("group", "version", "kind")}
        if served.is_local and "version" not in entry:
            answer |= {"group": served.group, "version": served.version}
        # An adapter for custom metrics lists subresources without their resource.
        no_kind = {"group": "", "version": "", "kind": ""}
        scope = "Namespaced" if entry["namespaced"] else "Cluster"
        bare = {"resource": name, "responseKind": no_kind, "scope": scope, "singularResource": "", "verbs": None}
        resource = by_name.setdefault(name, bare)
        if subresource:
            part = {"subresource": subresource, "responseKind": answer, "verbs": entry["verbs"]}
            resource.setdefault("subresources", []).append(part)
        else:
            resource |= {"responseKind": answer, "singularResource": entry["singularName"], "verbs": entry["verbs"]}
            resource |= {field: entry[field] for field in ("shortNames", "categories") if field in entry}
    return {"version": served.version, "resources": [*by_name.values()], "freshness": "Current"}
