"""Reading all objects of any cluster, and the file that holds them.

The file is JSON lines: a header with the format, one object a line, and a trailer, by which a cut file is known.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, Kind
from hushkube.api.objects import Object, annotations_of, with_metadata
from hushkube.api.status import ApiError, Expired, Unauthorized
from hushkube.base.errors import FatalError
from hushkube.client.blocking import BlockingClient

FORMAT = 1
FORMAT_FIELD = "hushkubeExport"
COUNT_FIELD = "hushkubeExportedObjects"
PAGE = 500
RESTARTS = 3
"""A list whose continue token expires begins again at most so often."""
_STAND_IN = "e30="
"""`{}`, which every type of Secret accepts as a value."""
_PASSING = ("events", "events.events.k8s.io", "leases.coordination.k8s.io", "componentstatuses", "nodes.metrics.k8s.io")
_HARMLESS_ANNOTATIONS = ("kubernetes.io/service-account.", "meta.helm.sh/")


class Exported(NamedTuple):
    """What an export holds, and why some resources are not in it."""

    objects: int
    failures: dict[str, str]


def export(client: BlockingClient, file: BinaryIO, *, with_secrets: bool) -> Exported:
    """It only ever sends GET. A resource that cannot be listed is left out, and named in the result."""
    failures: dict[str, str] = {}
    count = 0
    file.write(msgspec.json.encode({FORMAT_FIELD: FORMAT}) + b"\n")
    for kind in _kinds(client, failures.__setitem__):
        start = file.tell()
        for restarts_left in reversed(range(RESTARTS + 1)):
            try:
                count += _write_kind(client, kind, file, with_secrets)
                break
            except Unauthorized:
                raise
            except ApiError as error:
                file.seek(start)
                file.truncate()
                if not (restarts_left and isinstance(error, Expired)):
                    failures[kind.resource] = error.message
                    break
    if not count:
        raise FatalError(f"nothing could be read from {client.server}: {next(iter(failures.values()), 'it is empty')}")
    file.write(msgspec.json.encode({COUNT_FIELD: count}) + b"\n")
    return Exported(count, failures)


def _write_kind(client: BlockingClient, kind: Kind[Any], file: BinaryIO, with_secrets: bool) -> int:
    count = 0
    token = ""
    while True:
        page = client.request("GET", kind.path(), query={"limit": str(PAGE), "continue": token})
        for item in page.get("items") or ():
            obj: Object = with_metadata({"apiVersion": kind.api_version, "kind": kind.name, **item}, managedFields=None)
            if kind.resource == "secrets" and not with_secrets:
                obj = _without_values(obj)
            file.write(json.dumps(obj, separators=(",", ":")).encode() + b"\n")
            count += 1
        token = page.get("metadata", {}).get("continue")
        if not token:
            return count


def _without_values(secret: Object) -> Object:
    """Its keys stay, since pods name them. Annotations such as kubectl's last applied one hold the values too."""
    kept = {key: text for key, text in annotations_of(secret).items() if key.startswith(_HARMLESS_ANNOTATIONS)}
    return {
        **with_metadata(secret, annotations=kept or None),
        "data": dict.fromkeys(secret.get("data") or (), _STAND_IN),
    }


def _kinds(client: BlockingClient, on_failure: Callable[[str, str], object]) -> list[Kind[Any]]:
    """Each resource once. Pods come first, so that an owner which is missing has been deleted, and is not just new."""
    found: dict[str, Kind[Any]] = {}
    paths = ["/api/v1"]
    for group in client.request("GET", "/apis")["groups"]:
        versions = [group["preferredVersion"], *group["versions"]]
        paths += dict.fromkeys(f"/apis/{version['groupVersion']}" for version in versions)
    for path in paths:
        try:
            listing = client.request("GET", path)
        except ApiError as error:
            on_failure(path.removeprefix("/apis/"), error.message)
            continue
        group, _, version = listing["groupVersion"].rpartition("/")
        for resource in listing.get("resources") or ():
            kind: Kind[Any] = Kind(group, version, resource["name"], resource["kind"])
            if "list" in (resource.get("verbs") or ()) and "/" not in kind.plural and kind.resource not in _PASSING:
                found.setdefault(kind.resource, kind)
    found |= {kind.resource: kind for kind in _stored_versions(client) if kind.resource in found}
    return sorted(found.values(), key=lambda kind: kind.resource != "pods")


def _stored_versions(client: BlockingClient) -> Iterator[Kind[Any]]:
    """The twin has no conversion webhooks, so custom objects are read in the version in which they are stored."""
    try:
        definitions = client.request("GET", CUSTOM_RESOURCE_DEFINITIONS.path())["items"]
    except ApiError:
        return  # the export names this failure when it gets to that resource
    for spec in (definition["spec"] for definition in definitions):
        for version in spec["versions"]:
            if version["storage"] and version["served"]:
                yield Kind(spec["group"], version["name"], spec["names"]["plural"], spec["names"]["kind"])


def exported_lines(data: bytes, source: Path | str) -> list[tuple[int, bytes]]:
    """Each object with its line's number. Raises FatalError for a newer format, and for a file that is cut."""
    lines = [(number, line) for number, line in enumerate(data.splitlines(), 1) if line.strip()]
    version = _field(lines[0][1], FORMAT_FIELD)
    if version != FORMAT:
        raise FatalError(
            f"{source}:1: the export has the format {version}, and this hushkube reads {FORMAT}: upgrade it"
        )
    if len(lines) < 2 or _field(lines[-1][1], COUNT_FIELD) is None:
        raise FatalError(f"{source}:{lines[-1][0]}: the export breaks off here, before its last line")
    return lines[1:-1]


def _field(line: bytes, name: str) -> object:
    try:
        return json.loads(line).get(name)
    except (ValueError, AttributeError, RecursionError):
        return None
