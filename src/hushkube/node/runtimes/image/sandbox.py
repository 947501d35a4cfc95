"""One pod on the image runtime."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.link.messages import Exec
from hushkube.node.images.node_images import ReadyImage
from hushkube.node.keeper import requests
from hushkube.node.keeper.requests import UID_FILE, Command, ImageMount, ImageRoot, as_file
from hushkube.node.linux.keeper_client import expect, receive
from hushkube.node.linux.processes import Process
from hushkube.node.network.dns.resolv_conf import hosts_file
from hushkube.node.runtimes.image import cgroups, runs
from hushkube.node.runtimes.image.cgroups import Limits
from hushkube.node.runtimes.image.commands import CREATE_ERROR, command_of, hostname_of, stop_signal_of
from hushkube.node.runtimes.image.namespaces import ImageVolumes, SharedNamespaces, memory_volumes
from hushkube.node.runtimes.logs import LogUpdates
from hushkube.node.runtimes.process.runs import (
    ImageRecord,
    ProcessRun,
    RunRecord,
    environment_of,
    reserve_exit_code,
)
from hushkube.node.runtimes.process.sandbox import ProcessSandbox
from hushkube.node.sandbox.protocol import Blocked, HandlerResult, Launch, PodHandle, Purpose, Run, Session
from hushkube.node.sandbox.specs import needs_restart
from hushkube.node.volumes.files import remove_folder

if TYPE_CHECKING:
    from hushkube.node.runtimes.image.runtime import ImageRuntime

SECOND_START_SECONDS = 0.005
"""How often whoever needs a container looks whether its second start is done."""


class ImageSandbox(ProcessSandbox):
    """The `Sandbox` of a pod whose containers are started from their images.

    With a single uid, a container that drops root is killed and started again as that user. Its pod's worker does not
    hear of it: the run stays the same, and so do its log, its files and its ID.
    """

    scheme = "image"
    _runtime: ImageRuntime

    def __init__(self, runtime: ImageRuntime, handle: PodHandle) -> None:
        super().__init__(runtime, handle)
        self._clock = runtime.uplink.env.clock.real
        self._shared = SharedNamespaces(runtime, self._folder)
        self._volumes = ImageVolumes(self._folder / "volumes", handle, runtime, self._shared)
        if self._shared.held is None and memory_volumes(handle.pod):
            self._lost = True  # what init containers have put there is gone
        self._sized_as: dict[Run, Object] = {}
        self._second_starts: dict[Run, asyncio.Task[None]] = {}

    async def prepare(self) -> str:
        address = await super().prepare()
        for run, live in list(self._live.items()):
            spec = self._spec(run)
            resources = spec.get("resources", EMPTY)
            before = self._sized_as.get(run, EMPTY)
            if not needs_restart(before, spec) and Limits.of(before) != Limits.of(resources):
                await runs.resize(self._keeper, live.folder, run.container, Limits.of(resources))
                self._sized_as[run] = resources
        return address

    def adopt(self, run: Run, started_at: float) -> None:
        super().adopt(run, started_at)
        statuses = dig(self._handle.pod, "status") or EMPTY
        for status in (*statuses.get("initContainerStatuses", ()), *statuses.get("containerStatuses", ())):
            if status.get("name") == run.container:
                self._sized_as[run] = status.get("resources", EMPTY)

    def stop(self, run: Run) -> None:
        self._call_off_second_start(run)
        super().stop(run)

    def kill(self, run: Run) -> None:
        self._call_off_second_start(run)
        super().kill(run)

    async def run_handler(self, run: Run, purpose: Purpose, handler: Object) -> HandlerResult:
        first = self._live.get(run)
        result = await super().run_handler(run, purpose, handler)
        if not result.ok and await self._has_started_again(run, first):
            return await super().run_handler(run, purpose, handler)
        return result

    @asynccontextmanager
    async def session(self, run: Run, request: Exec) -> AsyncIterator[Session]:
        await self._has_started_again(run, self._live.get(run))
        async with super().session(run, request) as session:
            yield session

    def close(self) -> None:
        for task in self._second_starts.values():
            task.cancel()
        super().close()
        self._shared.close()
        self._runtime.images.forget(self._handle)

    async def _set_up(self) -> None:
        await super()._set_up()
        await self._shared.prepare(self._handle.pod, self._network.namespaces())

    def _etc_files(self) -> dict[str, bytes]:
        pod = self._handle.pod
        network = self._network
        return {
            "resolv.conf": network.resolver().encode(),
            "hosts": hosts_file(
                pod, network.address, like_host=network.namespaces() is None, node_name=network.node_name
            ),
            "hostname": f"{network.node_name or hostname_of(pod) or os.uname().nodename}\n".encode(),
        }

    async def _log_updates(self, run: Run) -> LogUpdates:
        while True:
            first = self._live.get(run)
            async with aclosing(super()._log_updates(run)) as updates:
                async for is_growing in updates:
                    if is_growing:
                        yield True
            if not await self._has_started_again(run, first):
                break
        yield False

    async def _spawn(self, folder: Path, launch: Launch) -> RunRecord:
        runtime = self._runtime
        run = launch.run
        overlay = await runtime.has_overlay()
        holder = self._folder / "images" / run.container
        holder.mkdir(parents=True, exist_ok=True)
        image = await runtime.images.get(self._handle, launch.spec, holder, flat=not overlay)
        command = command_of(
            self._handle.pod, launch, image.config, one_uid=runtime.one_uid, node_name=self._network.node_name
        )
        stop_signal = stop_signal_of(launch.spec, image.config)
        for earlier in (run, Run(run.container, run.attempt - 1)):
            scratch = self._home.of(earlier) / runs.SCRATCH
            if scratch.exists():
                await asyncio.to_thread(remove_folder, scratch)
        self._home.make_room_for(run)
        command = command._replace(root=self._root(folder, launch, image, overlay=overlay))
        if runtime.one_uid:
            runs.keep_command(folder, command)
        self._sized_as[run] = launch.spec.get("resources", EMPTY)
        return await self._launch(run, command, stop_signal)

    def _root(self, folder: Path, launch: Launch, image: ReadyImage, *, overlay: bool) -> ImageRoot:
        mounts = [
            ImageMount(whole.source, sub_path, whole.target, whole.read_only)
            for whole, sub_path in self._volumes.whole_mounts(launch)
        ]
        own = self._own_mounts(folder, launch, {mount.target for mount in mounts})
        return ImageRoot(
            layers=[str(layer) for layer in image.layers],
            overlay=overlay,
            mounts=mounts + [ImageMount(mount.source, "", mount.target, False) for mount in own],
            writable=[os.path.join("/", path) for path in image.config.volumes or ()],
            read_only=bool(dig(launch.spec, "securityContext", "readOnlyRootFilesystem")),
            hostname=self._network.node_name or hostname_of(self._handle.pod),
            scratch=str(folder / runs.SCRATCH),
        )

    async def _launch(self, run: Run, command: Command, stop_signal: int) -> RunRecord:
        folder = self._home.of(run)
        limits = Limits.of(self._sized_as.get(run, EMPTY))
        network = self._network.namespaces()
        command = command._replace(networked=network is not None, cgroups=self._make_cgroups(run, limits))
        with ExitStack() as opened, ExitStack() as undo:
            undo.callback(cgroups.release, command.cgroups, self._clock)
            attached = [opened.enter_context(as_file(command)), *self._shared.descriptors, *(network or ())]
            attached += self._target_of(run, opened)
            async with self._keeper.ask(requests.START_IMAGE, folder, attached) as connection:
                shim = await expect(connection, requests.SHIM)
                child = await expect(connection, requests.COMMAND)
                record = _record_of(command, shim.sender, child.sender, child.data.split(), stop_signal)
                reserve_exit_code(folder)
                await runs.have_watched(self._keeper, folder, record, limits)
                record.save(folder)
                connection.send(requests.COMMAND)
            undo.pop_all()
        return record

    def _make_cgroups(self, run: Run, limits: Limits) -> list[str]:
        try:
            return self._runtime.cgroups.make(limits)
        except OSError as error:
            why = f"The container gets no cgroup, so its memory is watched and its CPU is not limited: {error}"
            self._handle.record_event(run.container, "Warning", "CgroupFailed", why)
            return []

    def _target_of(self, run: Run, opened: ExitStack) -> list[int]:
        """The pidfd of the container whose processes an ephemeral container is to see, if it names one."""
        name = self._spec(run).get("targetContainerName")
        if not name:
            return []
        for other, live in self._live.items():
            record = RunRecord.load(live.folder) if other.container == name else None
            pidfd = record.command.open() if record else None
            if pidfd is not None:
                opened.callback(os.close, pidfd)
                return [pidfd]
        raise Blocked(CREATE_ERROR, f'the target container "{name}" is not running', retry=True)

    def _ended(self, run: Run, live: ProcessRun) -> None:
        runs.wind_up(live.folder, self._clock)
        if runs.wants_other_uid(live.folder):
            self._second_starts[run] = self._runtime.spawn(self._start_again(run, live))
        elif runs.has_exit_code(live.folder):
            super()._ended(run, live)
        else:  # the keeper may have had to kill the shim first
            self._runtime.spawn(self._report_when_logged(run, live))

    def _report(self, run: Run, live: ProcessRun, *, logs_on_error: bool) -> None:
        self._sized_as.pop(run, None)
        self._second_starts.pop(run, None)
        super()._report(run, live, logs_on_error=logs_on_error and self._shows_logs_on_error(run))

    async def _start_again(self, run: Run, first: ProcessRun) -> None:
        folder = first.folder
        try:
            async with self._keeper.ask(requests.FOLLOW, folder) as updates:  # the log can have only one writer
                while (await receive(updates)).data:
                    pass
            earlier = RunRecord.load(folder)
            if earlier is None:
                raise OSError("its record is lost")
            record = await self._launch(run, runs.second_start(folder), earlier.stop_signal)
        except (OSError, ValueError, EOFError, Blocked) as error:
            why = f"The container cannot be started again as the user that it switches to: {error}"
            self._handle.record_event(run.container, "Warning", "Failed", why)
            self._report(run, first, logs_on_error=True)
        else:
            assert record.image is not None
            self._forget(first)
            self._watch(run, record)
            uid = record.image.privileges.user
            why = f"This node has a single uid, so the container was started again as uid {uid}, which it switches to"
            self._handle.record_event(run.container, "Normal", "UserSwitched", why)
        finally:
            with suppress(OSError):
                (folder / UID_FILE).unlink()

    def _call_off_second_start(self, run: Run) -> None:
        task = self._second_starts.get(run)
        live = self._live.get(run)
        if task is not None and live is not None and task.cancel():
            self._runtime.spawn(self._report_when_logged(run, live))

    async def _has_started_again(self, run: Run, first: ProcessRun | None) -> bool:
        """Whether the run has other processes than `first` had. It waits for a second start that is due."""
        if first is None or not self._runtime.one_uid:
            return False
        while self._live.get(run) is first and runs.wants_other_uid(first.folder):
            await self._clock.sleep(SECOND_START_SECONDS)
        return self._live.get(run) not in (None, first)


def _record_of(command: Command, shim: int, child: int, ids: list[bytes], stop_signal: int) -> RunRecord:
    """`ids` are the uid, the gid and the groups that the command has been given."""
    assert command.privileges is not None
    uid, gid, *groups = map(int, ids)
    privileges = command.privileges._replace(user=str(uid), group=str(gid), groups=groups, image_groups=False)
    return RunRecord(
        Process.of(shim),
        Process.of(child),
        confined=True,
        working_folder=command.folder,
        environment=environment_of(command),
        networked=command.networked,
        stop_signal=stop_signal,
        image=ImageRecord(privileges, command.no_new_privileges, command.own_ipc, list(command.cgroups)),
    )
