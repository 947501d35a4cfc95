"""Setting the containerd runtime up, and taking it down so that nothing is left."""

from __future__ import annotations

import asyncio
import hashlib
import json
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial

from hushkube.base.errors import FatalError
from hushkube.base.tasks import background, race, task_group
from hushkube.node.linux.mounts import unmount_under
from hushkube.node.network.routed.node import RoutedNetwork
from hushkube.node.network.routed.peers import taken_blocks
from hushkube.node.network.routed.switch import Switch
from hushkube.node.runtimes.cri import pause
from hushkube.node.runtimes.cri.client import Containerd
from hushkube.node.runtimes.cri.daemon import ContainerdDaemon
from hushkube.node.runtimes.cri.imports import import_image
from hushkube.node.runtimes.cri.runtime import CriRuntime
from hushkube.node.settings import NodeSettings, Uplink
from hushkube.node.state.folder import STATE

OWN_START_SECONDS = 120.0
ATTACH_SECONDS = 3.0
REMOVAL_SECONDS = 30.0
AWAY_SECONDS = 3.0

log = logging.getLogger(__name__)


@asynccontextmanager
async def containerd_runtime(settings: NodeSettings, uplink: Uplink, address: str) -> AsyncIterator[CriRuntime]:
    """Unless `keep_pods` is set, nothing is left after the block. A start that fails leaves earlier pods alone."""
    async with task_group() as tasks, AsyncExitStack() as held:
        try:
            runtime = await _Opening(settings, uplink, held).open(address, tasks)
        except OSError as error:
            raise FatalError(f"cannot set up the containerd runtime: {error}") from None
        async with background(runtime.claims.run(), runtime.network.run()):
            yield runtime


class _Opening:
    """Sets the runtime up step by step, and puts each step's undoing on `held`."""

    def __init__(self, settings: NodeSettings, uplink: Uplink, held: AsyncExitStack) -> None:
        self._settings = settings
        self._uplink = uplink
        self._held = held
        self._clock = uplink.env.clock.real
        self._folder = settings.data_dir.resolve() / STATE / "containerd"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._identity = f"hushkube-{hashlib.sha256(bytes(self._folder)).hexdigest()[:12]}"
        self._daemon = None if settings.cri_socket else ContainerdDaemon(self._folder, self._identity, uplink.env)
        self._switch = held.enter_context(closing(Switch(self._folder, shows_services=self._daemon is None)))
        self._keep = self._switch.was_there

    async def open(self, address: str, tasks: asyncio.TaskGroup) -> CriRuntime:
        settings = self._settings
        uplink = self._uplink
        switch = self._switch
        daemon = self._daemon
        self._held.callback(lambda: None if self._keep else switch.tear_down())
        switch.build(settings.name, () if switch.was_there or not daemon else await taken_blocks(uplink, settings.name))
        containerd = Containerd(daemon.socket if daemon else str(settings.cri_socket), uplink.env)
        runtime = CriRuntime(self._identity, containerd, RoutedNetwork(settings, uplink, address, switch, tasks), tasks)
        self._held.callback(runtime.close)
        self._held.callback(self._clear_machine, runtime)
        if daemon:
            daemon.start(switch)
            runtime.watchers.spawn(daemon.keep_log_short(runtime.writes))
        self._held.callback(tasks.create_task(containerd.run(daemon.revive if daemon else None)).cancel)
        await self._await_answer(containerd)
        await self._load_images(runtime)
        self._keep = settings.keep_pods
        self._held.push_async_callback(self._remove_pods, runtime)
        return runtime

    async def _await_answer(self, containerd: Containerd) -> None:
        daemon = self._daemon
        socket = containerd.socket
        deadline = self._clock.monotonic() + (OWN_START_SECONDS if daemon else ATTACH_SECONDS)
        while not containerd.up.is_set():
            if daemon and not daemon.alive:
                raise FatalError(f"containerd does not start: {daemon.last_error() or f'see {self._folder}/log'}")
            if self._clock.monotonic() > deadline or (daemon and "unknown service" in containerd.trouble):
                raise FatalError(f"no containerd serves CRI v1 at {socket} ({containerd.trouble})")
            await self._clock.sleep(0.01)

    async def _load_images(self, runtime: CriRuntime) -> None:
        containerd = runtime.containerd
        archives = self._settings.images
        if self._daemon is None:
            status = await containerd.call_when_up("Status", verbose=True)
            config = json.loads(status.info.get("config", "{}")).get("containerd", {})
            default = config.get("runtimes", {}).get(config.get("defaultRuntimeName"), {})
            if (default.get("options") or {}).get("SystemdCgroup"):
                runtime.cgroups.leave_to_systemd()
            snapshotter = config.get("snapshotter") or "overlayfs"
        else:
            snapshotter = self._daemon.snapshotter
            if not (await containerd.call_when_up("ImageStatus", image={"image": pause.IMAGE})).HasField("image"):
                await import_image(containerd, pause.archive(), snapshotter, self._clock)
        for archive in archives:
            await import_image(containerd, archive, snapshotter, self._clock)
        await runtime.remove_all_but(runtime.saved())

    async def _remove_pods(self, runtime: CriRuntime) -> None:
        time_limit = partial(self._time_limit, runtime.containerd, self._clock.monotonic())
        await race(runtime.changes.done(), time_limit())
        runtime.watchers.close()
        if not self._keep:
            await race(self._remove_all(runtime), time_limit())

    async def _remove_all(self, runtime: CriRuntime) -> None:
        """A sandbox that ends at the moment of its removal makes that fail."""
        for _ in range(2):
            await runtime.remove_all_but(())

    async def _time_limit(self, containerd: Containerd, begun: float) -> None:
        """Returns when the time for removing pods is up, which is sooner while containerd is down."""
        while self._clock.monotonic() < begun + (REMOVAL_SECONDS if containerd.up.is_set() else AWAY_SECONDS):
            await self._clock.sleep(0.1)

    def _clear_machine(self, runtime: CriRuntime) -> None:
        """It needs no help from containerd, which may be dead. It never awaits, so no Ctrl-C can cut it short."""
        if self._keep:
            return
        try:
            runtime.cgroups.remove()
            if self._daemon:
                self._daemon.stop()
                runtime.cgroups.remove()  # of starts that were under way
            unmount_under(runtime.pods)
        except OSError as error:
            log.warning("not all that the pods used could be removed: %s", error)
