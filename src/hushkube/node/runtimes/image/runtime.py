"""The image runtime of one node."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from hushkube.base.tasks import background, task_group
from hushkube.node.images.node_images import NodeImages
from hushkube.node.images.store import ImageStore
from hushkube.node.keeper import id_maps, requests
from hushkube.node.keeper.id_maps import IdMode
from hushkube.node.keeper.requests import UserIds, as_file
from hushkube.node.linux.keeper_client import expect
from hushkube.node.runtimes.image.abilities import overlay_fault
from hushkube.node.runtimes.image.cgroups import find_cgroups
from hushkube.node.runtimes.image.host_class import ensure_host_class
from hushkube.node.runtimes.image.ignored import ignored_fields
from hushkube.node.runtimes.image.sandbox import ImageSandbox
from hushkube.node.runtimes.process.commands import HOST_CLASS
from hushkube.node.runtimes.process.runtime import ProcessRuntime
from hushkube.node.runtimes.process.sandbox import ProcessSandbox
from hushkube.node.sandbox.protocol import PodHandle
from hushkube.node.sandbox.security import sysctl_refusal
from hushkube.node.settings import NodeSettings, Uplink

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.sandbox.meter import Meter


class ImageRuntime(ProcessRuntime):
    """The `Runtime` whose containers the keeper starts from images. A pod of the class `host` is a process pod."""

    def __init__(self, settings: NodeSettings, uplink: Uplink, address: str, tasks: asyncio.TaskGroup) -> None:
        super().__init__(settings, uplink, address, tasks)
        self.maps = id_maps.available()
        self.one_uid = self.maps.mode is IdMode.SINGLE
        self.cgroups = find_cgroups()
        self.images = NodeImages(ImageStore(), self.maps, uplink.env.clock)
        self.network.find_owner = self.user_namespace
        self._has_overlay: bool | None = None
        self._users: int | None = None
        self._trying = asyncio.Lock()

    def sandbox(self, handle: PodHandle) -> ProcessSandbox:
        return super().sandbox(handle) if _is_of_host_class(handle.pod) else ImageSandbox(self, handle)

    def refusal(self, pod: Pod) -> tuple[str, str] | None:
        return None if _is_of_host_class(pod) else sysctl_refusal(pod)

    def ignored(self, pod: Pod) -> Sequence[str]:
        if _is_of_host_class(pod):
            return super().ignored(pod)
        limits_cpu = self.cgroups.cpu is not None
        networked = not self.network.shares_machine_with(pod)
        return ignored_fields(pod, networked=networked, one_uid=self.one_uid, limits_cpu=limits_cpu)

    def meter(self) -> Meter:
        from hushkube.node.runtimes.image.meter import ImageMeter

        return ImageMeter(self.pods)

    async def has_overlay(self) -> bool:
        """It is tried for the first container."""
        async with self._trying:
            if self._has_overlay is None:
                self._has_overlay = not await asyncio.to_thread(overlay_fault, self.maps, self.pods.parent)
        return self._has_overlay

    async def user_namespace(self) -> int:
        """One with all of the user's ids, which stays the runtime's to close. Raises OSError."""
        async with self._trying:
            if self._users is None:
                with as_file(UserIds(self.maps.mode.value, self.maps.uids, self.maps.gids)) as file:
                    async with self.keeper.ask(requests.USERS, b"", [file]) as connection:
                        [self._users] = (await expect(connection, requests.MADE)).attached
        return self._users

    def close(self) -> None:
        if self._users is not None:
            os.close(self._users)


@asynccontextmanager
async def image_runtime(settings: NodeSettings, uplink: Uplink, address: str) -> AsyncIterator[ImageRuntime]:
    """Unless `keep_pods` is set, no process is left after the block. Raises FatalError."""
    for archive in settings.images:
        from hushkube.node.images.archives import load_file

        await asyncio.to_thread(load_file, ImageStore(), archive)
    async with task_group() as tasks:
        runtime = ImageRuntime(settings, uplink, address, tasks)
        try:
            async with (
                runtime.running(keep_pods=settings.keep_pods),
                background(runtime.images.run(), ensure_host_class(uplink)),
            ):
                yield runtime
        finally:
            runtime.close()


def _is_of_host_class(pod: Pod) -> bool:
    return pod["spec"].get("runtimeClassName") == HOST_CLASS
