"""The documents that say what is served, classic and aggregated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from hushkube.api.kinds import SUBRESOURCES, Kind, precedence
from hushkube.api.objects import Object
from hushkube.link import messages as link

Groups = dict[str, dict[str, list[Kind[Any]]]]
"""Kinds by group and version. A group's preferred version comes first."""

REPORTS: Kind[Object] = Kind(link.GROUP, link.VERSION, "reports", "Report", False, "report", verbs=("create",))
"""Its presence tells an agent that the server speaks the link."""


def group_kinds(kinds: Iterable[Kind[Any]]) -> Groups:
    groups: Groups = {}
    for kind in sorted(kinds, key=lambda kind: not kind.group, reverse=True):
        groups.setdefault(kind.group, {}).setdefault(kind.version, []).append(kind)
    return {name: {v: versions[v] for v in sorted(versions, key=precedence)} for name, versions in groups.items()}


def classic_documents(groups: Groups, address: str) -> dict[str, Object]:
    """By path."""
    named = {name: _group(name, versions) for name, versions in groups.items() if name}
    everyone = [{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]
    documents: dict[str, Object] = {
        "/api": {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": everyone},
        "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(named.values())},
        **{f"/apis/{name}": {"kind": "APIGroup", "apiVersion": "v1", **group} for name, group in named.items()},
    }
    for kinds in (kinds for versions in groups.values() for kinds in versions.values()):
        resources = sorted(
            (entry for kind in kinds for entry in _classic_entries(kind)), key=lambda entry: entry["name"]
        )
        head = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": kinds[0].api_version}
        documents[kinds[0].path().rpartition("/")[0]] = {**head, "resources": resources}
    return documents


def aggregated_document(groups: Groups, version: str, *, core: bool) -> Object:
    items = [
        {
            "metadata": {"name": name} if name else {},
            "versions": [
                {"version": served, "resources": [*map(_aggregated_entry, kinds)], "freshness": "Current"}
                for served, kinds in versions.items()
            ],
        }
        for name, versions in groups.items()
        if core != bool(name)
    ]
    return {
        "kind": "APIGroupDiscoveryList",
        "apiVersion": f"apidiscovery.k8s.io/{version}",
        "metadata": {},
        "items": items,
    }


def _group(name: str, versions: Iterable[str]) -> Object:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def _names(kind: Kind[Any]) -> Object:
    return {
        field: names for field, names in (("shortNames", kind.short_names), ("categories", kind.categories)) if names
    }


def _classic_entries(kind: Kind[Any]) -> Iterator[Object]:
    own = {"name": kind.plural, "singularName": kind.singular, "namespaced": kind.namespaced, "kind": kind.name}
    yield {**own, "verbs": kind.verbs, **_names(kind)}
    for name in kind.subresources:
        verbs, body, group = SUBRESOURCES[name]
        entry = {"name": f"{kind.plural}/{name}", "singularName": "", "kind": body.format(kind.name) or kind.name}
        yield {**own, **entry, "verbs": verbs, **({"group": group, "version": "v1"} if group else {})}


def _aggregated_entry(kind: Kind[Any]) -> Object:
    own = {"group": kind.group, "version": kind.version, "kind": kind.name}
    subresources = []
    for name in kind.subresources:
        verbs, body, group = SUBRESOURCES[name]
        answer = {"group": group, "version": "v1", "kind": body.format(kind.name)} if body else own
        subresources.append({"subresource": name, "responseKind": answer, "verbs": verbs})
    return {
        "resource": kind.plural,
        "responseKind": own,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "singularResource": kind.singular,
        "verbs": kind.verbs,
        **_names(kind),
        **({"subresources": subresources} if subresources else {}),
    }
