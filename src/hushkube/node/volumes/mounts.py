"""One pod's volumes as paths of the host, and each container's mounts of them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import Object, dig
from hushkube.api.status import ApiError
from hushkube.node.keeper.volumes import OutsideVolume, part_of
from hushkube.node.sandbox.expansion import CONFIG_ERROR, sub_path_of
from hushkube.node.sandbox.protocol import Blocked, Launch, PodHandle
from hushkube.node.sandbox.security import sole_user
from hushkube.node.sandbox.specs import containers_of
from hushkube.node.settings import Uplink
from hushkube.node.volumes.claims import ClaimPaths
from hushkube.node.volumes.contents import File, files_of, not_mounted, token_requests, with_private_tokens
from hushkube.node.volumes.files import project
from hushkube.node.volumes.tokens import PodTokens

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, Volume, VolumeMount

_HOST_PATH_TYPES = {
    "Directory": (stat.S_ISDIR, "directory"),
    "File": (stat.S_ISREG, "file"),
    "Socket": (stat.S_ISSOCK, "socket file"),
    "CharDevice": (stat.S_ISCHR, "character device"),
    "BlockDevice": (stat.S_ISBLK, "block device"),
}


class Mount(NamedTuple):
    """A path of the host, and where a container sees it."""

    source: str
    target: str
    read_only: bool


class VolumePath(NamedTuple):
    """Where one volume's files are on the host."""

    path: Path
    read_only: bool = False
    managed: bool = False
    """Its files are the cluster's and not the host's, so `fsGroup` applies."""


class PodVolumes:
    """Sets up one pod's volumes, and keeps their projected files up to date."""

    def __init__(self, folder: Path, handle: PodHandle, uplink: Uplink, claims: ClaimPaths) -> None:
        self._folder = folder
        self._handle = handle
        self._claims = claims
        self._root_ca = uplink.ca_pem
        self._tokens = PodTokens(handle, uplink)
        self._places: dict[str, VolumePath] = {}

    @property
    def group(self) -> int | None:
        """The one that is to own the files."""
        return None

    def can_give_to(self, user: int) -> bool:
        """Whether the agent can make a file that belongs to this user of the pod's containers."""
        return False

    async def prepare(self) -> None:
        """Set up or update each volume. One that fails does not keep the others from it. Raises Blocked."""
        faults = []
        for volume in self._handle.pod["spec"].get("volumes", ()):
            try:
                self._places[volume["name"]] = await self._place(volume)
            except Blocked as error:
                faults.append(error)
            except (ApiError, OSError) as error:
                faults.append(not_mounted(volume, str(error), retry=True))
        if faults:
            raise next((fault for fault in faults if fault.retry), faults[0])

    def mounts(self, launch: Launch) -> Iterator[Mount]:
        for whole, sub_path in self.whole_mounts(launch):
            try:
                source = part_of(whole.source, sub_path) if sub_path else whole.source
            except OutsideVolume as error:
                raise Blocked(CONFIG_ERROR, str(error)) from None
            yield whole._replace(source=source)

    def whole_mounts(self, launch: Launch) -> Iterator[tuple[Mount, str]]:
        """Each mount as if of its whole volume, and its subPath."""
        for mount in launch.spec.get("volumeMounts", ()):
            place = self._places[mount["name"]]
            read_only = place.read_only or mount.get("readOnly", False)
            yield Mount(str(place.path), str(_target_of(mount)), read_only), sub_path_of(mount, launch.variables)

    def close(self) -> None:
        self._tokens.close()

    async def _place(self, volume: Volume) -> VolumePath:
        own = self._folder / volume["name"]
        tokens = {request: await self._tokens.get(request) for request in token_requests(volume)}
        files = files_of(volume, self._handle, tokens, self._root_ca)
        if files is not None:
            for mount_point in _mount_points_in(volume["name"], self._handle.pod):
                _make_mount_point(own, mount_point)
            project(own, self._guarded(volume, files) if tokens else files, self.group)
            return VolumePath(own, read_only=True)
        if volume["name"] in self._places:
            return self._places[volume["name"]]
        if "emptyDir" in volume:
            own.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):  # a container has given it to a subordinate uid
                if not any(own.iterdir()):  # or a container may have set the mode that it needs
                    own.chmod(own.stat().st_mode & stat.S_ISGID | 0o777)
            return VolumePath(own, managed=True)
        if "hostPath" in volume:
            return VolumePath(_host_path(volume, volume["hostPath"]))
        metadata = self._handle.pod["metadata"]
        if "ephemeral" in volume:
            volume = {**volume, "persistentVolumeClaim": {"claimName": f"{metadata['name']}-{volume['name']}"}}
        if "persistentVolumeClaim" in volume:
            source = await self._claims.host_path(metadata["namespace"], volume)
            read_only = bool(dig(volume, "persistentVolumeClaim", "readOnly"))
            return VolumePath(_host_path(volume, source), read_only, source.get("managed", False))
        kind = next((field for field in volume if field != "name"), "untyped")
        raise not_mounted(volume, f"this node cannot mount {kind} volumes")

    def _guarded(self, volume: Volume, files: dict[str, File]) -> dict[str, File]:
        """Tokens are kept to the pod's user and group, unless that would keep them from its containers too."""
        user = sole_user(self._handle.pod)
        owner = user if user is not None and self.can_give_to(user) else None
        return files if owner is None and self.group is None else with_private_tokens(volume, files, owner)


def _target_of(mount: VolumeMount) -> Path:
    return Path(os.path.normpath("/" + mount["mountPath"].lstrip("/")))


def _mount_points_in(volume: str, pod: Pod) -> Iterator[Path]:
    """The places within a volume at which a container mounts something else."""
    for container, _, _ in containers_of(pod):
        mounts = container.get("volumeMounts", ())
        for outer in mounts:
            if outer["name"] == volume and not (outer.get("subPath") or outer.get("subPathExpr")):
                top = _target_of(outer)
                yield from (target.relative_to(top) for target in map(_target_of, mounts) if top in target.parents)


def _make_mount_point(volume: Path, mount_point: Path) -> None:
    """A runtime cannot make it, since it has mounted the volume read-only by then."""
    volume.mkdir(parents=True, exist_ok=True)
    folder = volume
    for name in mount_point.parts:
        folder /= name
        if not os.path.lexists(folder):
            folder.mkdir()
            folder.chmod(0o755)  # whatever the agent's umask


def _host_path(volume: Volume, source: Object) -> Path:
    path = Path(source["path"])
    kind = source.get("type", "")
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
