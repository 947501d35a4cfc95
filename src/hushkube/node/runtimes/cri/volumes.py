"""What root can do for a pod's volumes besides: keep them in memory, hand them to a group, and pin a subPath."""

from __future__ import annotations

import asyncio
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.values.quantity import whole
from hushkube.node.keeper import syscalls
from hushkube.node.keeper.volumes import give_to_group
from hushkube.node.runtimes.cri.messages import Fields
from hushkube.node.sandbox.expansion import CONFIG_ERROR
from hushkube.node.sandbox.protocol import Blocked, Launch
from hushkube.node.volumes.mounts import PodVolumes, VolumePath

if TYPE_CHECKING:
    from hushkube.api.generated.types import Volume

_PROPAGATION = {"None": 0, "HostToContainer": 1, "Bidirectional": 2}


class ContainerVolumes(PodVolumes):
    """A pod's volumes on containerd, with tmpfs, `fsGroup` and safe subPaths."""

    @property
    def group(self) -> int | None:
        return self._security.get("fsGroup")

    def can_give_to(self, user: int) -> bool:
        return os.geteuid() == 0

    @contextmanager
    def mounted(self, launch: Launch) -> Iterator[list[Fields]]:
        """CRI's mounts, which hold until the block ends. Raises Blocked or OSError."""
        with ExitStack() as pins:
            mounts: list[Fields] = []
            for asked, (source, target, read_only) in zip(
                launch.spec.get("volumeMounts", ()), self.mounts(launch), strict=True
            ):
                if asked.get("subPath") or asked.get("subPathExpr"):
                    pin = self._folder.with_name("subpaths") / str(len(mounts))
                    source = pins.enter_context(_pinned(source, self._places[asked["name"]].path, pin))
                propagation = _PROPAGATION[asked.get("mountPropagation", "None")]
                mounts.append(
                    {"host_path": source, "container_path": target, "readonly": read_only, "propagation": propagation}
                )
            yield mounts

    @property
    def _security(self) -> Object:
        return self._handle.pod["spec"].get("securityContext", EMPTY)

    async def _place(self, volume: Volume) -> VolumePath:
        own = self._folder / volume["name"]
        is_new = volume["name"] not in self._places
        if is_new and dig(volume, "emptyDir", "medium") == "Memory" and not own.is_mount():
            own.mkdir(parents=True, exist_ok=True)
            size = whole(volume["emptyDir"].get("sizeLimit", "0"))
            syscalls.mount("tmpfs", str(own), f"size={size}" if size else "")
        place = await super()._place(volume)
        if is_new and place.managed and not place.read_only and self.group is not None:
            always = self._security.get("fsGroupChangePolicy") != "OnRootMismatch"
            await asyncio.to_thread(give_to_group, str(place.path), self.group, always=always)
        return place


@contextmanager
def _pinned(source: str, volume: Path, pin: Path) -> Iterator[str]:
    """Another container could swap a part of the path for a link to the host's files before containerd mounts it."""
    descriptor = os.open(source, os.O_PATH)
    try:
        if not Path(os.readlink(f"/proc/self/fd/{descriptor}")).is_relative_to(volume.resolve()):
            raise Blocked(CONFIG_ERROR, "a subPath leads out of its volume")
        pin.parent.mkdir(exist_ok=True)
        _remove_pin(pin)
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            pin.mkdir()
        else:
            pin.touch()
        syscalls.bind(descriptor, str(pin))
    finally:
        os.close(descriptor)
    try:
        yield str(pin)
    finally:
        _remove_pin(pin)


def _remove_pin(pin: Path) -> None:
    with suppress(OSError):
        syscalls.unmount(str(pin))
    if pin.is_dir():
        pin.rmdir()
    else:
        pin.unlink(missing_ok=True)
