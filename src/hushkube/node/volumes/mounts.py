"""One pod's volumes as paths of the host, and each container's mounts of them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hushkube.api.objects import Object, dig
from hushkube.api.status import ApiError
from hushkube.node.pods.environment import CONFIG_ERROR, expand
from hushkube.node.runtimes.protocol import Blocked, Launch, Tenant
from hushkube.node.settings import Uplink
from hushkube.node.volumes.claims import Claims
from hushkube.node.volumes.contents import files_of, not_mounted, token_requests
from hushkube.node.volumes.files import project
from hushkube.node.volumes.tokens import Tokens

_HOST_PATH_TYPES = {
    "Directory": (stat.S_ISDIR, "directory"),
    "File": (stat.S_ISREG, "file"),
    "Socket": (stat.S_ISSOCK, "socket file"),
    "CharDevice": (stat.S_ISCHR, "character device"),
    "BlockDevice": (stat.S_ISBLK, "block device"),
}


class Mount(NamedTuple):
    source: str
    target: str
    read_only: bool


class _Place(NamedTuple):
    path: Path
    read_only: bool = False


class Volumes:
    def __init__(self, folder: Path, tenant: Tenant, uplink: Uplink, claims: Claims) -> None:
        self._folder, self._tenant, self._claims = folder, tenant, claims
        self._root_ca = uplink.ca_pem
        self._tokens = Tokens(tenant, uplink)
        self._places: dict[str, _Place] = {}

    async def prepare(self) -> None:
        """Set up or update each volume. One that fails does not keep the others from it. Raises Blocked."""
        faults = []
        for volume in self._tenant.pod["spec"].get("volumes", ()):
            try:
                self._places[volume["name"]] = await self._place(volume)
            except Blocked as error:
                faults.append(error)
            except (ApiError, OSError) as error:
                faults.append(not_mounted(volume, str(error), retry=True))
        if faults:
            raise next((fault for fault in faults if fault.retry), faults[0])

    def mounts(self, launch: Launch) -> Iterator[Mount]:
        for mount in launch.spec.get("volumeMounts", ()):
            place = self._places[mount["name"]]
            sub_path = mount.get("subPath") or expand(mount.get("subPathExpr", ""), launch.variables)
            source = _within(place.path, sub_path) if sub_path else place.path
            target = os.path.normpath("/" + mount["mountPath"].lstrip("/"))
            yield Mount(str(source), target, place.read_only or mount.get("readOnly", False))

    def close(self) -> None:
        self._tokens.close()

    async def _place(self, volume: Object) -> _Place:
        own = self._folder / volume["name"]
        tokens = {request: await self._tokens.get(request) for request in token_requests(volume)}
        if (files := files_of(volume, self._tenant, tokens, self._root_ca)) is not None:
            project(own, files)
            return _Place(own, read_only=True)
        if volume["name"] in self._places:
            return self._places[volume["name"]]
        if "emptyDir" in volume:
            own.mkdir(parents=True, exist_ok=True)
            own.chmod(0o777)
            return _Place(own)
        if "hostPath" in volume:
            return _Place(_host_path(volume, volume["hostPath"]))
        metadata = self._tenant.pod["metadata"]
        if "ephemeral" in volume:
            volume = {**volume, "persistentVolumeClaim": {"claimName": f"{metadata['name']}-{volume['name']}"}}
        if "persistentVolumeClaim" in volume:
            path = _host_path(volume, await self._claims.host_path(metadata["namespace"], volume))
            return _Place(path, bool(dig(volume, "persistentVolumeClaim", "readOnly")))
        kind = next((field for field in volume if field != "name"), "untyped")
        raise not_mounted(volume, f"this node cannot mount {kind} volumes")


def _host_path(volume: Object, source: Object) -> Path:
    path, kind = Path(source["path"]), source.get("type", "")
    if not path.exists():
        if kind in ("", "DirectoryOrCreate"):
            path.mkdir(parents=True, exist_ok=True)
        elif kind == "FileOrCreate":
            path.touch()
    if kind:
        is_right, noun = _HOST_PATH_TYPES[kind.removesuffix("OrCreate")]
        if not path.exists() or not is_right(path.stat().st_mode):
            raise not_mounted(volume, f"hostPath type check failed: {path} is not a {noun}", retry=True)
    return path


def _within(volume: Path, sub_path: str) -> Path:
    path = (volume / sub_path).resolve()
    if not path.is_relative_to(volume.resolve()):
        raise Blocked(CONFIG_ERROR, f'the subPath "{sub_path}" leads out of its volume')
    if not path.exists():
        path.mkdir(parents=True)
    return path
