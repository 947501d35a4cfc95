"""The documents that say what is served, classic and aggregated."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec

from hushkube.api.kinds import SUBRESOURCES, Kind, precedence
from hushkube.api.objects import EMPTY, Object
from hushkube.link import messages as link
from hushkube.registry.catalog import Catalog
from hushkube.registry.extensions import local_priority

REPORTS: Kind[Object] = Kind(link.GROUP, link.VERSION, "reports", "Report", False, "report", verbs=("create",))
"""Its presence tells an agent that the server speaks the link."""


class Entries(NamedTuple):
    """What discovery says of one kind, encoded."""

    classic: list[tuple[str, msgspec.Raw]]
    """By name."""
    aggregated: msgspec.Raw


class Group:
    """The documents of one group. Each is put together on first use, from the entries of its kinds."""

    def __init__(self, name: str, catalog: Catalog, local: Mapping[str, list[Entries]]) -> None:
        """`local` has the entries of each version that this server serves."""
        self.name = name
        if name == REPORTS.group:
            local = {**local, REPORTS.version: [*local.get(REPORTS.version, ()), entries_of(REPORTS)]}
        self._local = local
        self._remote = {key[1]: each.resources for key, each in catalog.extensions.items() if key[0] == name}
        priorities = {version: local_priority(name, version) for version in local}
        priorities |= {version: catalog.extensions[name, version].priority for version in self._remote}
        self.versions = sorted(priorities, key=lambda version: (-priorities[version].version, precedence(version)))
        """The preferred one comes first. There are none if the group is not served."""
        self.order = -max((each.group for each in priorities.values()), default=0), name

    def api_version(self, version: str) -> str:
        return f"{self.name}/{version}" if self.name else version

    @cached_property
    def summary(self) -> Object:
        listed = [{"groupVersion": self.api_version(version), "version": version} for version in self.versions]
        return {"name": self.name, "versions": listed, "preferredVersion": listed[0]}

    def resource_list(self, version: str) -> Object:
        if version in self._remote:
            named: list[tuple[str, object]] = [(entry["name"], entry) for entry in self._remote[version] or ()]
        else:
            named = [*chain.from_iterable(map(attrgetter("classic"), self._local[version]))]
        return {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": self.api_version(version),
            "resources": [entry for _, entry in sorted(named, key=itemgetter(0))],
        }

    @cached_property
    def aggregated(self) -> msgspec.Raw:
        versions = [self._aggregated_version(version) for version in self.versions]
        return _encoded({"metadata": {"name": self.name} if self.name else {}, "versions": versions})

    def _aggregated_version(self, version: str) -> Object:
        resources: Sequence[object]
        if version not in self._remote:
            resources = [entries.aggregated for entries in self._local[version]]
        elif (listed := self._remote[version]) is not None:
            resources = _aggregated_resources(listed, EMPTY)
        else:
            return {"version": version, "freshness": "Stale"}
        return {"version": version, "resources": resources, "freshness": "Current"}


def core_versions(address: str) -> Object:
    everyone = [{"clientCIDR": "0.0.0.0/0", "serverAddress": address}]
    return {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": everyone}


def aggregated_document(groups: Iterable[Group], version: str) -> Object:
    return {
        "kind": "APIGroupDiscoveryList",
        "apiVersion": f"apidiscovery.k8s.io/{version}",
        "metadata": {},
        "items": [group.aggregated for group in groups],
    }


def _encoded(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))


def entries_of(kind: Kind[Any]) -> Entries:
    classic = [*_classic_entries(kind)]
    (aggregated,) = _aggregated_resources(classic, {"group": kind.group, "version": kind.version})
    return Entries([(entry["name"], _encoded(entry)) for entry in classic], _encoded(aggregated))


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


def _aggregated_resources(entries: Sequence[Object], home: Object) -> list[dict[str, Any]]:
    """`home` has the group and version for the entries that name none."""
    by_name: dict[str, dict[str, Any]] = {}
    for entry in sorted(entries, key=lambda entry: "/" in entry["name"]):
        name, _, subresource = entry["name"].partition("/")
        answer = {field: entry.get(field, "") for field in ("group", "version", "kind")}
        if "version" not in entry:
            answer |= home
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
    return [*by_name.values()]
