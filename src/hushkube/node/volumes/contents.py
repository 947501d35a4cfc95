"""The files of configMap, secret, downwardAPI and projected volumes. No I/O."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api.kinds import CONFIG_MAPS, SECRETS, Kind
from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.wellknown import ROOT_CA_CONFIG_MAP
from hushkube.node.sandbox.protocol import Blocked, PodHandle

if TYPE_CHECKING:
    from hushkube.api.generated.types import Volume


class File(NamedTuple):
    """The content and the permissions of one file of a volume."""

    data: bytes
    mode: int
    owner: int | None = None
    """As the host counts it. None leaves the file to the agent."""


class TokenRequest(NamedTuple):
    """The token that a `serviceAccountToken` projection asks for."""

    audience: str
    seconds: int


def not_mounted(volume: Volume, why: str, *, retry: bool = False) -> Blocked:
    return Blocked("FailedMount", f'MountVolume.SetUp failed for volume "{volume["name"]}" : {why}', retry=retry)


def token_requests(volume: Volume) -> list[TokenRequest]:
    return [_request(projection) for projection in _token_projections(volume)]


def with_private_tokens(volume: Volume, files: Mapping[str, File], owner: int | None) -> dict[str, File]:
    """The volume's files, with its tokens closed to all but their owner, whatever mode the volume asks for."""
    paths = {projection["path"] for projection in _token_projections(volume)}
    return {path: File(file.data, 0o600, owner) if path in paths else file for path, file in files.items()}


def files_of(
    volume: Volume, handle: PodHandle, tokens: Mapping[TokenRequest, str], root_ca: str = ""
) -> dict[str, File] | None:
    """By path; None for a volume of another type. `root_ca` stands in until a controller has published it."""
    kind = next((kind for kind in ("configMap", "secret", "downwardAPI", "projected") if kind in volume), None)
    if kind is None:
        return None
    source = dig(volume, kind)
    mode = source.get("defaultMode", 0o644)
    parts = source.get("sources") if kind == "projected" else [volume]
    files: dict[str, File] = {}
    for part in parts or ():
        try:
            files |= _files(part, mode, handle, tokens, root_ca)
        except Blocked as error:
            raise not_mounted(volume, error.message) from None
    return files


def _files(
    part: Object, mode: int, handle: PodHandle, tokens: Mapping[TokenRequest, str], root_ca: str
) -> dict[str, File]:
    if "configMap" in part:
        name = part["configMap"].get("name", "")
        stand_in = {"data": {"ca.crt": root_ca}} if root_ca and name == ROOT_CA_CONFIG_MAP else None
        return _selected(CONFIG_MAPS, name, handle.source((CONFIG_MAPS, name)) or stand_in, part["configMap"], mode)
    if "secret" in part:
        name = part["secret"].get("secretName") or part["secret"].get("name", "")
        return _selected(SECRETS, name, handle.source((SECRETS, name)), part["secret"], mode)
    if "downwardAPI" in part:
        items = part["downwardAPI"].get("items", ())
        return {item["path"]: File(handle.field(item).encode(), item.get("mode", mode)) for item in items}
    token = part.get("serviceAccountToken")
    if token:
        return {token["path"]: File(tokens[_request(token)].encode(), mode)}
    return {}


def _selected(kind: Kind[Any], name: str, found: Object | None, selector: Object, mode: int) -> dict[str, File]:
    optional = selector.get("optional", False)
    if found is None and not optional:
        raise Blocked("", f'{kind.singular} "{name}" not found')
    data = _decoded(kind, found or EMPTY)
    items = selector.get("items") or [{"key": key, "path": key} for key in data]
    missing = next((item["key"] for item in items if item["key"] not in data), None)
    if missing and not optional:
        raise Blocked("", f'{kind.singular} "{name}" has no key "{missing}"')
    return {item["path"]: File(data[item["key"]], item.get("mode", mode)) for item in items if item["key"] in data}


def _decoded(kind: Kind[Any], obj: Object) -> dict[str, bytes]:
    text = EMPTY if kind is SECRETS else obj.get("data", EMPTY)
    binary = obj.get("data" if kind is SECRETS else "binaryData")
    decoded = {key: base64.b64decode(value or "") for key, value in (binary or EMPTY).items()}
    return decoded | {key: value.encode() for key, value in text.items()}


def _token_projections(volume: Volume) -> list[Object]:
    parts = dig(volume, "projected", "sources") or ()
    return [part["serviceAccountToken"] for part in parts if "serviceAccountToken" in part]


def _request(projection: Object) -> TokenRequest:
    return TokenRequest(projection.get("audience", ""), projection.get("expirationSeconds", 3600))
