"""The namespaces that the containers of one pod share, and the volumes that are set up inside them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, dig
from hushkube.api.values.quantity import whole
from hushkube.node.keeper import requests
from hushkube.node.keeper.id_maps import IdMode
from hushkube.node.keeper.requests import Gift, Network, PodNamespaces, PodSetup, as_file
from hushkube.node.linux.keeper_client import expect
from hushkube.node.runtimes.process.runs import records_in
from hushkube.node.sandbox.protocol import PodHandle
from hushkube.node.sandbox.security import sysctls_of
from hushkube.node.volumes.contents import not_mounted
from hushkube.node.volumes.mounts import PodVolumes, VolumePath

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod, Volume
    from hushkube.node.runtimes.image.runtime import ImageRuntime

SHM_BYTES = 64 << 20
_PROJECTED = ("configMap", "secret", "downwardAPI", "projected")


class SharedNamespaces:
    """Holds one pod's `PodNamespaces`. While no agent runs, its containers' shims hold them."""

    def __init__(self, runtime: ImageRuntime, pod_folder: Path) -> None:
        self._runtime = runtime
        self._folder = pod_folder
        self.held = _find(pod_folder)

    @property
    def descriptors(self) -> PodNamespaces:
        if self.held is None:
            raise OSError("the pod's sandbox is not set up")
        return self.held

    async def prepare(self, pod: Pod, network: Network | None) -> None:
        """Raises OSError."""
        if self.held is not None:
            return
        sizes = {self._folder / "volumes" / name: size for name, size in memory_volumes(pod).items()}
        sizes[self._folder / "shm"] = SHM_BYTES
        for folder in sizes:
            folder.mkdir(parents=True, exist_ok=True)
        folders = {str(folder): size for folder, size in sizes.items()}
        setup = PodSetup(not pod["spec"].get("hostIPC"), sysctls_of(pod), folders)
        around = [await self._runtime.user_namespace()] if network is None else [network.owner, network.pod]
        with as_file(setup) as file:
            async with self._runtime.keeper.ask(requests.POD, b"", [file, *around]) as connection:
                self.held = PodNamespaces(*(await expect(connection, requests.MADE)).attached)

    async def give(self, gift: Gift) -> None:
        with as_file(gift) as file:
            async with self._runtime.keeper.ask(requests.GIVE, b"", [file, *self.descriptors]) as connection:
                await expect(connection, requests.MADE)

    def close(self) -> None:
        for descriptor in self.held or ():
            os.close(descriptor)
        self.held = None


class ImageVolumes(PodVolumes):
    """A pod's volumes with `fsGroup`, which only a process inside its namespaces can apply."""

    def __init__(self, folder: Path, handle: PodHandle, runtime: ImageRuntime, shared: SharedNamespaces) -> None:
        super().__init__(folder, handle, runtime.uplink, runtime.claims)
        self._shared = shared
        self._maps = runtime.maps
        security = handle.pod["spec"].get("securityContext", EMPTY)
        self._fs_group: int | None = None if runtime.one_uid else security.get("fsGroup")
        self._always = security.get("fsGroupChangePolicy") != "OnRootMismatch"

    @property
    def group(self) -> int | None:
        """As the host counts it."""
        for each in self._maps.gids:
            if self._fs_group is not None and 0 <= self._fs_group - each.inside < each.length:
                return each.outside + self._fs_group - each.inside
        return None

    def can_give_to(self, user: int) -> bool:
        return self._maps.mode is IdMode.ROOT and self._maps.has_uid(user)

    async def _place(self, volume: Volume) -> VolumePath:
        if self._fs_group is None or volume["name"] in self._places:
            return await super()._place(volume)
        if self.group is None:
            raise not_mounted(volume, f"the fsGroup {self._fs_group} exceeds this user's range in /etc/subgid")
        if any(kind in volume for kind in _PROJECTED):  # the files that the agent writes there inherit the group
            own = self._folder / volume["name"]
            if not own.exists():
                own.mkdir(parents=True)
                own.chmod(0o755)
            await self._shared.give(Gift(str(own), self._fs_group, always=False))
        place = await super()._place(volume)
        if place.managed and not place.read_only:
            await self._shared.give(Gift(str(place.path), self._fs_group, self._always))
        return place


def memory_volumes(pod: Pod) -> dict[str, int]:
    """The size of each, by its name, or 0 if it sets none."""
    in_memory = [each for each in pod["spec"].get("volumes", ()) if dig(each, "emptyDir", "medium") == "Memory"]
    return {volume["name"]: whole(volume["emptyDir"].get("sizeLimit", "0")) for volume in in_memory}


def _find(pod_folder: Path) -> PodNamespaces | None:
    for record in records_in(pod_folder):
        entries = [record.shim.open_entry(f"ns/{kind}") for kind in ("user", "mnt", "ipc")]
        found = [each for each in entries if each is not None]
        if len(found) == len(entries):
            return PodNamespaces(*found)
        for descriptor in found:  # it has just ended
            os.close(descriptor)
    return None
