"""One pod on the process runtime: a folder, its volumes and its runs."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import Object, dig
from hushkube.api.status import BadRequest
from hushkube.link.messages import Exec, Logs
from hushkube.node.keeper import requests
from hushkube.node.keeper.requests import Command, as_file
from hushkube.node.linux.keeper_client import Misconfigured, NotStarted, handshake, receive
from hushkube.node.linux.processes import Process
from hushkube.node.network.dns.resolv_conf import hosts_file
from hushkube.node.network.rootless.pod import PodNetwork
from hushkube.node.runtimes.checks import MAX_PROBE_OUTPUT, check, port_unreachable
from hushkube.node.runtimes.folders import PodFolder, remove_pod_folder
from hushkube.node.runtimes.logs import LogUpdates, read_log
from hushkube.node.runtimes.process.commands import HOST_CLASS, command_of, scratch_folders
from hushkube.node.runtimes.process.logs import log_updates
from hushkube.node.runtimes.process.losses import has_lost_sandbox
from hushkube.node.runtimes.process.runs import (
    ProcessRun,
    RunRecord,
    environment_of,
    records_in,
    remove_cgroups,
    reserve_exit_code,
)
from hushkube.node.runtimes.process.sessions import attach, execute
from hushkube.node.sandbox.expansion import CONFIG_ERROR
from hushkube.node.sandbox.protocol import (
    Blocked,
    HandlerResult,
    Launch,
    Output,
    PodHandle,
    Purpose,
    Run,
    Session,
    StartFailed,
)
from hushkube.node.sandbox.specs import spec_of
from hushkube.node.volumes.mounts import Mount, PodVolumes

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container
    from hushkube.node.runtimes.process.runtime import ProcessRuntime

KEEPER_SECONDS = 0.5
NAME_CACHE = "/var/run/nscd"
"""Through it, the host would answer a pod's lookups."""


class ProcessSandbox:
    """The `Sandbox` of a pod whose containers the keeper starts, from the host's programs."""

    scheme = "process"

    def __init__(self, runtime: ProcessRuntime, handle: PodHandle) -> None:
        self._runtime = runtime
        self._handle = handle
        self._keeper = runtime.keeper
        self._home = PodFolder(runtime.pods, handle)
        self._folder = self._home.path
        self._volumes = PodVolumes(self._folder / "volumes", handle, runtime.uplink, runtime.claims)
        # This holds unless a run is found alive, and until the pod worker has been told.
        self._lost = has_lost_sandbox(self._folder)
        self._network = self._find_network()
        self._etc: list[str] = []  # the names of the files that replace the host's
        self._live: dict[Run, ProcessRun] = {}

    async def prepare(self) -> str:
        if self._lost:
            self._lost = False
            self._handle.sandbox_lost()
        self._keeper.wake()
        try:
            await self._set_up()
        except OSError as error:
            raise Blocked("FailedCreatePodSandBox", str(error), retry=True) from None
        await self._volumes.prepare()
        return self._network.address

    def service_variables(self) -> Mapping[str, str]:
        return self._network.variables()

    async def start(self, launch: Launch) -> str:
        run = launch.run
        folder = self._home.of(launch.run)
        container_id = f"{self.scheme}://{self._folder.name}.{folder.name}"
        if run not in self._live:
            try:
                record = RunRecord.load(folder)  # an earlier agent may have started this very run
                if record is None:
                    record = await self._spawn(folder, launch)
                self._watch(run, record)
            except NotStarted as error:
                raise StartFailed(container_id, str(error)) from None
            except Misconfigured as error:
                raise Blocked(CONFIG_ERROR, str(error)) from None
            except OSError as error:
                raise Blocked("CreateContainerError", str(error), retry=True) from None
        return container_id

    def adopt(self, run: Run, started_at: float) -> None:
        self._watch(run, RunRecord.load(self._home.of(run)))
        with suppress(OSError):  # the first release kept no room
            reserve_exit_code(self._home.of(run))
        self._keeper.wake()

    def stop(self, run: Run) -> None:
        live = self._live.get(run)
        if live:
            live.stop()

    def kill(self, run: Run) -> None:
        live = self._live.get(run)
        if live:
            live.kill()

    async def has_stalled(self) -> bool:
        return await self._keeper.stalls.has_stalled()

    async def run_handler(self, run: Run, purpose: Purpose, handler: Object) -> HandlerResult:
        if "exec" not in handler:
            return await check(handler, purpose, self._network.address, self._network.dial)
        output = b""
        try:
            async with self.session(run, Exec(run.container, handler["exec"].get("command") or [""])) as session:
                async with aclosing(session.output()) as chunks:
                    async for _, data in chunks:
                        output = (output + data)[:MAX_PROBE_OUTPUT]
                return HandlerResult(await session.wait() == 0, output.decode(errors="replace"))
        except BadRequest as error:
            return HandlerResult(False, error.message, errored=True)

    def logs(self, run: Run, request: Logs) -> Output:
        return read_log(self._home.of(run), request, self._log_updates(run))

    @asynccontextmanager
    async def session(self, run: Run, request: Exec) -> AsyncIterator[Session]:
        live = self._live.get(run)
        if live is None:
            raise BadRequest(f'container "{run.container}" is not running')
        keeper = self._keeper
        spec = self._spec(run)
        opening = execute(keeper, live, request) if request.command else attach(keeper, live.folder, spec, request)
        try:
            async with opening as session:
                yield session
        except OSError as error:
            raise BadRequest(str(error)) from None

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        try:
            return await self._network.connect(port)
        except OSError as error:
            raise port_unreachable(port, error) from None

    def save(self) -> None:
        self._home.save()

    def close(self) -> None:
        self._volumes.close()
        self._network.close()
        while self._live:
            self._forget(self._live.popitem()[1])

    async def remove(self) -> None:
        await asyncio.to_thread(_clean_up, self._folder)

    async def _set_up(self) -> None:
        """All that the pod's containers share, apart from its volumes. Raises OSError."""
        (self._folder / "shm").mkdir(parents=True, exist_ok=True)
        await self._network.prepare(self._handle.pod)
        self._etc = self._etc or self._write_etc()

    def _log_updates(self, run: Run) -> LogUpdates:
        return log_updates(self._keeper, self._home.of(run))

    def _explain_images(self, container: Container) -> None:
        """Raises Blocked if the container cannot do without its image."""
        if self._handle.pod["spec"].get("runtimeClassName") == HOST_CLASS:
            if not container.get("command"):
                why = f"the RuntimeClass {HOST_CLASS} runs the host's programs, not images"
                raise Blocked(CONFIG_ERROR, f"{why}: give the container a `command`")
            return
        why = "the process runtime runs the host's programs, not images"
        if not container.get("command"):
            cures = "start the node with `--runtime image` to run it or `--runtime hollow` to simulate it"
            raise Blocked(CONFIG_ERROR, f"{why}: give the container a `command`, or {cures}")
        if not (self._folder / "runs").exists():  # so it is the pod's first
            message = f"The pod's images are not used: {why}. A node with `--runtime image` runs them"
            self._handle.record_event("", "Normal", "ImageNotUsed", message)

    async def _spawn(self, folder: Path, launch: Launch) -> RunRecord:
        self._explain_images(launch.spec)
        namespaces = self._network.namespaces()
        command = self._command(folder, launch)._replace(networked=namespaces is not None)
        with as_file(command) as file:
            async with self._keeper.ask(requests.START, folder, [file, *(namespaces or ())]) as connection:
                shim, child = map(Process.of, await handshake(connection))
                environment = environment_of(command)
                record = RunRecord(shim, child, self._runtime.confines, command.folder, environment, command.networked)
                reserve_exit_code(folder)
                record.save(folder)
                connection.send(requests.COMMAND)
        return record

    def _command(self, folder: Path, launch: Launch) -> Command:
        self._home.make_room_for(launch.run)
        if not self._runtime.confines:
            return command_of(self._handle.pod, launch, None, ())
        mounts = list(self._volumes.mounts(launch))
        taken = {mount.target for mount in mounts}
        mounts += self._own_mounts(folder, launch, taken)
        if dig(launch.spec, "securityContext", "readOnlyRootFilesystem"):
            for number, target in enumerate(scratch_folders(launch.spec, taken)):
                cover = folder / f"empty.{number}"
                cover.mkdir()
                mounts.append(Mount(str(cover), target, True))
        return command_of(
            self._handle.pod, launch, mounts, [*self._runtime.hidden, NAME_CACHE], self._network.node_name
        )

    def _own_mounts(self, folder: Path, launch: Launch, taken: set[str]) -> list[Mount]:
        """Those that every container has, unless one of its volumes has `taken` the place."""
        (folder / "message").touch()
        (folder / "message").chmod(0o666)
        own = {
            **{f"/etc/{name}": self._folder / name for name in self._etc},
            "/dev/shm": self._folder / "shm",
            launch.spec.get("terminationMessagePath") or "/dev/termination-log": folder / "message",
        }
        return [Mount(str(source), target, False) for target, source in own.items() if target not in taken]

    def _etc_files(self) -> dict[str, bytes]:
        files = {name: text.encode() for name, text in self._network.files().items()}
        hosts = hosts_file(self._handle.pod, self._network.address, like_host=True, node_name=self._network.node_name)
        return files | {"hosts": hosts}

    def _write_etc(self) -> list[str]:
        files = self._etc_files()
        for name, content in files.items():
            path = self._folder / name
            if path.exists() and not os.access(path, os.W_OK):  # a container has given it to a subordinate uid
                continue
            if not path.exists() or path.read_bytes() != content:
                path.write_bytes(content)  # in place, since adopted containers have this file mounted
                path.chmod(0o644)
        return list(files)

    def _find_network(self) -> PodNetwork:
        """An earlier agent's containers hold the pod's namespace, if any of them still runs."""
        for record in records_in(self._folder):
            namespace = record.shim.open_entry("ns/net")
            if namespace is not None:
                self._lost = False
                if record.networked:
                    return PodNetwork(self._runtime.network, self._handle.pod, namespace, on_host=False)
                os.close(namespace)
                return PodNetwork(self._runtime.network, self._handle.pod, None, on_host=True)
        return PodNetwork(self._runtime.network, self._handle.pod, None, on_host=False)

    def _watch(self, run: Run, record: RunRecord | None) -> None:
        live = self._live[run] = ProcessRun(self._home.of(run), record, partial(self._ended, run))
        self._runtime.live.add(live)

    def _ended(self, run: Run, live: ProcessRun) -> None:
        if self._shows_logs_on_error(run):
            self._runtime.spawn(self._report_when_logged(run, live))
        else:
            self._report(run, live, logs_on_error=False)

    async def _report_when_logged(self, run: Run, live: ProcessRun) -> None:
        await self._catch_up(live)
        self._report(run, live, logs_on_error=True)

    async def _catch_up(self, live: ProcessRun) -> None:
        """Wait until the keeper has written all that it knows of the run."""
        with suppress(OSError):
            async with self._keeper.ask(requests.FOLLOW, live.folder) as updates:
                await receive(updates)

    def _shows_logs_on_error(self, run: Run) -> bool:
        return self._spec(run).get("terminationMessagePolicy") == "FallbackToLogsOnError"

    def _report(self, run: Run, live: ProcessRun, *, logs_on_error: bool) -> None:
        if self._live.pop(run, None) is not None:
            self._forget(live)
            self._handle.exited(run, live.exit(self._runtime.uplink.env.clock, logs_on_error=logs_on_error))

    def _forget(self, live: ProcessRun) -> None:
        live.close()
        self._runtime.live.discard(live)

    def _spec(self, run: Run) -> Container:
        return spec_of(self._handle.pod, run.container)


def kill_runs(pod_folder: Path) -> None:
    """Whatever still runs, whether or not an agent has been watching it."""
    for record in records_in(pod_folder):
        record.command.signal(signal.SIGKILL)
        if record.image is not None:
            if not record.shim.ends_within(KEEPER_SECONDS):  # no keeper is there to end it
                record.shim.signal(signal.SIGKILL)
                record.command.ends_within(KEEPER_SECONDS)
            remove_cgroups(record.image.cgroups)


def _clean_up(pod_folder: Path) -> None:
    kill_runs(pod_folder)
    remove_pod_folder(pod_folder)
