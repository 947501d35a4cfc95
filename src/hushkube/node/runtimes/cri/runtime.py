"""The containerd runtime of one node: what its pods share."""

from __future__ import annotations

import asyncio
import itertools
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.base.tasks import TaskSet
from hushkube.node.images.policy import ImagePuller
from hushkube.node.linux.mounts import unmount_under
from hushkube.node.network.routed.node import RoutedNetwork
from hushkube.node.runtimes.cri.cgroups import Cgroups
from hushkube.node.runtimes.cri.client import Containerd, CriRefused
from hushkube.node.runtimes.cri.configs import OWNER, UID, ignored_fields
from hushkube.node.runtimes.cri.exits import ExitWatcher
from hushkube.node.runtimes.cri.images import ContainerdImages
from hushkube.node.runtimes.cri.logs import LogWatcher
from hushkube.node.runtimes.cri.pods import remove_sandbox
from hushkube.node.runtimes.cri.sandbox import CriSandbox
from hushkube.node.runtimes.folders import remove_pod_folder, saved_pods
from hushkube.node.sandbox.protocol import PodHandle
from hushkube.node.sandbox.security import sysctl_refusal
from hushkube.node.state.folder import STATE
from hushkube.node.volumes.claims import ClaimPaths

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.sandbox.meter import Meter

STARTS_PER_CPU = 3
"""More sandboxes and containers than this wait their turn, so that probes do not time out meanwhile."""
FIRST_RETRY = 1.0
LAST_RETRY = 60.0

log = logging.getLogger(__name__)


class CriRuntime:
    """The `Runtime` whose containers containerd runs."""

    def __init__(self, identity: str, containerd: Containerd, network: RoutedNetwork, tasks: asyncio.TaskGroup) -> None:
        data_dir = network.settings.data_dir.resolve()
        clock = network.uplink.env.clock.real
        self.identity = identity
        self.containerd = containerd
        self.network = network
        self.uplink = network.uplink
        self.pods = data_dir / STATE / "pods"
        self.profiles = data_dir / "seccomp"
        self.pods.mkdir(exist_ok=True)
        self.claims = ClaimPaths(data_dir, self.uplink)
        self.cgroups = Cgroups(identity)
        self.memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.exits = ExitWatcher(containerd, clock)
        self.images = ImagePuller(ContainerdImages(containerd), clock)
        self.writes = LogWatcher(clock)
        self.starting = asyncio.Semaphore(STARTS_PER_CPU * len(os.sched_getaffinity(0)))
        self.watchers = TaskSet(tasks)
        self.changes = TaskSet(tasks)
        """They end by themselves, and a stopping agent waits for them."""

    def saved(self) -> list[Pod]:
        return list(saved_pods(self.pods, unmount_under))

    def sandbox(self, handle: PodHandle) -> CriSandbox:
        return CriSandbox(self, handle)

    def on_trouble(self, tell: Callable[[str], object]) -> None:
        self.containerd.on_trouble = tell
        tell(self.containerd.trouble)

    def refusal(self, pod: Pod) -> tuple[str, str] | None:
        return sysctl_refusal(pod)

    def ignored(self, pod: Pod) -> Sequence[str]:
        return ignored_fields(pod)

    def takes_room(self, pod: Pod) -> bool:
        return True

    def meter(self) -> Meter:
        from hushkube.node.runtimes.cri.meter import CriMeter

        return CriMeter(self.pods, self.containerd, self.identity)

    def close(self) -> None:
        self.changes.close()
        self.watchers.close()
        self.writes.close()
        self.network.close()

    async def remove_all_but(self, wanted: Sequence[Pod]) -> None:
        listed = await self.containerd.call_when_up("ListPodSandbox", filter={"label_selector": {OWNER: self.identity}})
        uids = {pod["metadata"]["uid"] for pod in wanted}
        await asyncio.gather(*(self.remove(each.id) for each in listed.items if each.labels[UID] not in uids))

    async def remove(self, sandbox_id: str) -> None:
        """If that fails, as with a broken CNI plugin, it is tried again with back-off and holds nobody up."""
        try:
            await remove_sandbox(self.containerd, sandbox_id)
        except CriRefused as error:
            log.warning("a pod's sandbox cannot be removed yet: %s", error)
            self.watchers.spawn(self._remove_later(sandbox_id))

    def clean_up(self, pod_folder: Path) -> None:
        try:
            unmount_under(pod_folder)
        except OSError as error:
            log.warning("cannot remove %s: %s", pod_folder, error.strerror)
        else:
            remove_pod_folder(pod_folder)

    async def _remove_later(self, sandbox_id: str) -> None:
        for failures in itertools.count(1):
            await self.uplink.env.clock.real.sleep(self.uplink.env.backoff(failures, FIRST_RETRY, LAST_RETRY))
            with suppress(CriRefused):
                await remove_sandbox(self.containerd, sandbox_id)
                return
