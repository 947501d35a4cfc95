"""The folders of the volumes that the default StorageClass makes, and when one may be removed."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from hushkube.api.kinds import PERSISTENT_VOLUMES
from hushkube.api.objects import dig, is_deleting
from hushkube.api.status import NotFound
from hushkube.base.files import write_file
from hushkube.client.informer import Informer
from hushkube.client.workqueue import WorkQueue
from hushkube.node.settings import Uplink
from hushkube.node.state.folder import STATE, VOLUMES
from hushkube.node.volumes.files import remove_folder

if TYPE_CHECKING:
    from hushkube.api.generated.types import PersistentVolume

FORMAT = 1
RETAINED = ".retained"
"""It has an empty file for each folder that is meant to outlive its volume, and so needs no warning."""

log = logging.getLogger(__name__)


class _Owner(msgspec.Struct):
    """The PersistentVolume for which a folder was made. One of the same name in another cluster has another UID."""

    format: int
    uid: str
    deleted: bool = False
    """Its deletion has been seen, so a removal that was interrupted may go on."""


def is_being_reclaimed(volume: PersistentVolume) -> bool:
    """Whether this copy of a volume shows that its files are to go with it."""
    if volume["spec"].get("persistentVolumeReclaimPolicy") != "Delete":
        return False
    phase = dig(volume, "status", "phase")
    return phase == "Released" or (is_deleting(volume) and phase != "Bound")


class ProvisionedFolders:
    """Makes a folder for each volume, and removes it when it has seen that very volume being deleted.

    A volume that is merely absent proves nothing: the server may hold another cluster, or an older backup.
    """

    def __init__(self, data_dir: Path, uplink: Uplink) -> None:
        self._folder = data_dir / VOLUMES
        self._owners = data_dir / STATE / "volume-owners"
        self._client = uplink.client
        self._watches: dict[str, Informer[Any]] = {}  # by name, since a node may not watch all volumes
        self._last_seen: dict[str, PersistentVolume] = {}
        self._queue: WorkQueue[str] = WorkQueue("provisioned-volumes", uplink.env)

    def folder_of(self, volume: PersistentVolume) -> Path:
        folder: Path = self._folder / volume["metadata"]["name"]
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)  # a container's user may be any
            (self._owners / folder.name).unlink(missing_ok=True)  # of a folder that the user has removed
        self._folder.chmod(0o700)
        self._changed(None, volume)
        return folder

    async def run(self) -> None:
        for path in self._folder.glob("[!.]*"):
            self._queue.add(path.name)
        try:
            await self._queue.run(self._review, workers=8)
        finally:
            for name in list(self._watches):
                self._unwatch(name)

    def _changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        volume = new or old
        if volume:
            self._last_seen[volume["metadata"]["name"]] = volume
            self._queue.add(volume["metadata"]["name"])

    async def _review(self, name: str) -> None:
        watch = self._watches.get(name)
        try:
            # Once there is a watch, only it is believed: a request could overtake the events that show a deletion.
            volume = await self._client.get(PERSISTENT_VOLUMES, "", name) if watch is None else watch.get("", name)
        except NotFound:
            volume = None
        if volume is None:
            await self._settle(name)
            return
        if watch is None:
            self._last_seen[name] = volume
            self._watches[name] = await self._client.informer(PERSISTENT_VOLUMES, fields=f"metadata.name={name}")
            self._watches[name].subscribe(self._changed)
            self._queue.add(name)
        self._note(volume)

    def _note(self, volume: PersistentVolume) -> None:
        name = volume["metadata"]["name"]
        owner = self._owner_of(name)
        if owner is None or owner.deleted:
            self._save(name, _Owner(FORMAT, volume["metadata"]["uid"]))
        mark = self._folder / RETAINED / name
        if volume["spec"].get("persistentVolumeReclaimPolicy") == "Delete":
            mark.unlink(missing_ok=True)
        else:
            mark.parent.mkdir(exist_ok=True)
            mark.touch()

    async def _settle(self, name: str) -> None:
        """The server has no such volume."""
        last = self._last_seen.get(name)
        if last is not None:
            with suppress(OSError):  # a full disk must not keep files from being removed
                self._note(last)
        self._unwatch(name)
        owner = self._owner_of(name)
        if last is not None and is_being_reclaimed(last) and (owner is None or owner.uid == last["metadata"]["uid"]):
            owner = _Owner(FORMAT, last["metadata"]["uid"], deleted=True)
            with suppress(OSError):
                self._save(name, owner)
        folder = self._folder / name
        if owner is not None and owner.deleted:
            await asyncio.to_thread(remove_folder, folder)
        elif folder.exists() and not (self._folder / RETAINED / name).exists():
            log.warning(
                "%s is kept: this cluster has no PersistentVolume of that name, but the deletion of the one that "
                "made it was not seen. Remove the folder if you do not need its files",
                folder,
            )
        if not folder.exists():
            (self._owners / name).unlink(missing_ok=True)

    def _owner_of(self, name: str) -> _Owner | None:
        """None if there is no record. One that cannot be understood matches no volume, so its folder stays."""
        try:
            owner = msgspec.json.decode((self._owners / name).read_bytes(), type=_Owner)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError):
            return _Owner(FORMAT, "")
        return owner if owner.format <= FORMAT else _Owner(FORMAT, "")

    def _save(self, name: str, owner: _Owner) -> None:
        self._owners.mkdir(exist_ok=True)
        write_file(self._owners / name, msgspec.json.encode(owner))

    def _unwatch(self, name: str) -> None:
        self._last_seen.pop(name, None)
        watch = self._watches.pop(name, None)
        if watch is not None:
            watch.unsubscribe(self._changed)
            self._client.release(watch)
