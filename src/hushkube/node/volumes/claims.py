"""Where a PersistentVolumeClaim's files are, and the folders of the volumes that the default StorageClass makes."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from hushkube.api.objects import Object, dig
from hushkube.api.status import NotFound
from hushkube.client.informer import Informer
from hushkube.client.workqueue import WorkQueue
from hushkube.node.settings import Uplink
from hushkube.node.volumes.contents import not_mounted
from hushkube.node.volumes.files import remove_folder

PROVISIONED = "/var/lib/hushkube/volumes/"
"""A hostPath under this stands for a folder in the node's own data folder."""
RETAINED = ".retained"
"""It has an empty file for each folder that must outlive its volume, whose policy cannot be read once it is gone."""


class Claims:
    def __init__(self, folder: Path, uplink: Uplink) -> None:
        self._folder, self._client = folder, uplink.client
        self._watches: dict[str, Informer[Any]] = {}  # by name, since a node may not watch all volumes
        self._last_seen: dict[str, Object] = {}
        self._queue: WorkQueue[str] = WorkQueue("provisioned-volumes", uplink.env)

    async def host_path(self, namespace: str, volume: Object) -> Object:
        """The hostPath that a pod's `persistentVolumeClaim` volume comes to. Raises Blocked or ApiError."""
        name = volume["persistentVolumeClaim"]["claimName"]
        claim = await self._client.get(PERSISTENT_VOLUME_CLAIMS, namespace, name)
        if dig(claim, "status", "phase") != "Bound":
            raise not_mounted(volume, f'the claim "{name}" is not bound', retry=True)
        bound: Object = await self._client.get(PERSISTENT_VOLUMES, "", claim["spec"]["volumeName"])
        spec, name = bound["spec"], bound["metadata"]["name"]
        if "local" in spec:
            return {"path": spec["local"]["path"], "type": "Directory", "managed": True}
        if "hostPath" not in spec:
            raise not_mounted(volume, f'the volume "{name}" is neither hostPath nor local, which is all this node has')
        if not spec["hostPath"]["path"].startswith(PROVISIONED):
            return dict(spec["hostPath"])
        with suppress(FileExistsError):
            (self._folder / name).mkdir(parents=True)
            (self._folder / name).chmod(0o777)  # a container's user may be any
        self._folder.chmod(0o700)
        self._changed(None, bound)
        return {"path": str(self._folder / name), "managed": True}

    async def run(self) -> None:
        """Remove each provisioned folder once its PersistentVolume is gone, unless that was to be retained."""
        for path in self._folder.glob("[!.]*"):
            self._queue.add(path.name)
        try:
            await self._queue.run(self._collect, workers=8)
        finally:
            for name in list(self._watches):
                self._unwatch(name)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if volume := new or old:
            self._last_seen[volume["metadata"]["name"]] = volume
            self._queue.add(volume["metadata"]["name"])

    def _note_policy(self, name: str) -> None:
        if (volume := self._last_seen.get(name)) is None:
            return
        mark = self._folder / RETAINED / name
        if volume["spec"].get("persistentVolumeReclaimPolicy") == "Delete":
            mark.unlink(missing_ok=True)
        else:
            mark.parent.mkdir(exist_ok=True)
            mark.touch()

    async def _collect(self, name: str) -> None:
        try:
            await self._client.get(PERSISTENT_VOLUMES, "", name)
        except NotFound:
            self._note_policy(name)
            self._unwatch(name)
            if not (self._folder / RETAINED / name).exists():
                await asyncio.to_thread(remove_folder, self._folder / name)
            return
        self._note_policy(name)
        if name not in self._watches:
            self._watches[name] = await self._client.informer(PERSISTENT_VOLUMES, fields=f"metadata.name={name}")
            self._watches[name].subscribe(self._changed)
            if self._watches[name].get("", name) is None:
                self._queue.add(name)

    def _unwatch(self, name: str) -> None:
        self._last_seen.pop(name, None)
        if (watch := self._watches.pop(name, None)) is not None:
            watch.unsubscribe(self._changed)
            self._client.release(watch)
