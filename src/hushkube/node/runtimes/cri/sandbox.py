"""One pod on the containerd runtime: a folder, its volumes, a CRI sandbox and its runs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from hushkube.api.kinds import RUNTIME_CLASSES
from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.status import ApiError, BadRequest
from hushkube.api.values.quantity import whole
from hushkube.link.messages import Exec, Logs
from hushkube.node.network.dns.resolv_conf import hosts_file
from hushkube.node.runtimes.checks import check, port_unreachable
from hushkube.node.runtimes.cri import configs
from hushkube.node.runtimes.cri.logs import OUTPUT, publish
from hushkube.node.runtimes.cri.messages import Fields, Message
from hushkube.node.runtimes.cri.network import Connection, SandboxNetwork
from hushkube.node.runtimes.cri.pods import SCHEME, CriPod
from hushkube.node.runtimes.cri.runs import CriRun, Finder
from hushkube.node.runtimes.cri.security import container_security
from hushkube.node.runtimes.cri.sessions import LateAttachment, open_session, try_command
from hushkube.node.runtimes.cri.volumes import ContainerVolumes
from hushkube.node.runtimes.folders import PodFolder
from hushkube.node.runtimes.logs import no_updates, read_log
from hushkube.node.sandbox.protocol import (
    HOOKS,
    RESIZE_ERROR,
    Blocked,
    HandlerResult,
    Launch,
    Output,
    PodHandle,
    Purpose,
    Run,
    Session,
)
from hushkube.node.sandbox.specs import needs_restart, spec_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container
    from hushkube.node.runtimes.cri.runtime import CriRuntime

NO_SANDBOX = "FailedCreatePodSandBox"


class CriSandbox:
    """The `Sandbox` of a pod on the containerd runtime."""

    def __init__(self, runtime: CriRuntime, handle: PodHandle) -> None:
        self._runtime = runtime
        self._handle = handle
        self._containerd = runtime.containerd
        self._folder = PodFolder(runtime.pods, handle)
        self._volumes = ContainerVolumes(self._folder.path / "volumes", handle, runtime.uplink, runtime.claims)
        self._network = SandboxNetwork(runtime.network, runtime.containerd, handle.pod)
        self._pod = CriPod(runtime, handle.pod["metadata"]["uid"])
        self._id = ""  # of CRI's sandbox, while it is known to run
        self._guard: asyncio.Task[None] | None = None
        self._runs: dict[str, tuple[Run, CriRun]] = {}  # each container's latest
        self._turn = asyncio.Lock()  # containers start in the order in which they are asked to
        self._closed = False

    async def prepare(self) -> str:
        try:
            await self._volumes.prepare()
        except Blocked:
            if self._living():  # they need their ports and limits, whatever has become of a volume
                await self._open()
            raise
        await self._open()
        return self._network.address

    def service_variables(self) -> Mapping[str, str]:
        return self._network.variables()

    async def start(self, launch: Launch) -> str:
        async with self._turn:
            live = self._live(launch.run)
            if live is None:
                try:
                    live = await self._start(launch)
                except OSError as error:
                    raise Blocked("CreateContainerError", str(error), retry=True) from None
        return SCHEME + live.id

    def adopt(self, run: Run, started_at: float) -> None:
        self._watch(run, partial(self._pod.find, run))

    def stop(self, run: Run) -> None:
        live = self._live(run)
        if live:
            live.stop.set()

    def kill(self, run: Run) -> None:
        live = self._live(run)
        if live:
            live.kill.set()

    async def run_handler(self, run: Run, purpose: Purpose, handler: Object) -> HandlerResult:
        if "exec" not in handler:
            return await check(handler, purpose, self._network.address, self._network.dial)
        if purpose not in HOOKS and not self._containerd.up.is_set():
            return HandlerResult(False, self._containerd.trouble, inconclusive=True)
        try:
            command = handler["exec"].get("command") or [""]
            live = await self._running(run)
        except BadRequest as error:
            return HandlerResult(False, error.message, inconclusive=True)
        return await try_command(self._containerd, live.id, command, retry=purpose in HOOKS)

    async def has_stalled(self) -> bool:
        return not await self._containerd.is_prompt()

    def logs(self, run: Run, request: Logs) -> Output:
        live = self._live(run)
        return read_log(self._folder.of(run), request, live.updates() if live else no_updates())

    @asynccontextmanager
    async def session(self, run: Run, request: Exec) -> AsyncIterator[Session]:
        live = await self._running(run)
        one_shot = request.stdin and not request.command and spec_of(self._handle.pod, run.container).get("stdinOnce")
        async with open_session(self._containerd, live.id, request) as session:
            yield LateAttachment(session, partial(live.output_if_ending, request)) if one_shot else session

    async def connect(self, port: int) -> Connection:
        try:
            return await self._network.connect(self._id, port)
        except OSError as error:
            raise port_unreachable(port, error) from None

    def save(self) -> None:
        self._folder.save()

    def close(self) -> None:
        self._volumes.close()
        self._network.close()
        if self._guard is not None:
            self._guard.cancel()
        if not self._closed and not self._living():
            self._pod.change(self._release)
        for live in self._living():
            live.close()
        self._closed = True

    async def remove(self) -> None:
        await self._pod.change(self._release)
        await asyncio.to_thread(self._runtime.clean_up, self._folder.path)

    async def _open(self) -> None:
        try:
            if not self._id:
                self._folder.path.mkdir(exist_ok=True)
                opening = partial(self._pod.open_sandbox, self._config(), self._handler, self._before_new_sandbox)
                status = await self._pod.change(opening)
                await self._network.prepare(self._handle.pod, status.network.ip)
                self._write_hosts()
                self._id = status.id
                self._guard = self._runtime.watchers.spawn(self._replace_when_lost(status.id))
        except (OSError, ApiError) as error:
            raise Blocked(NO_SANDBOX, f"Failed to create pod sandbox: {error}", retry=True) from None
        await self._resize()

    async def _handler(self) -> str:
        name = self._handle.pod["spec"].get("runtimeClassName")
        if name:
            return str((await self._runtime.uplink.client.get(RUNTIME_CLASSES, "", name))["handler"])
        return ""

    async def _replace_when_lost(self, sandbox_id: str) -> None:
        await self._runtime.exits.of(sandbox_id)
        self._id = ""
        self._handle.record_event(
            "", "Normal", "SandboxChanged", "Pod sandbox changed, it will be killed and re-created."
        )
        self._handle.sandbox_lost()
        await self._pod.change(self._release)
        self._handle.refresh()

    async def _resize(self) -> None:
        for name, (_, live) in list(self._runs.items()):
            await live.found.wait()
            spec = spec_of(self._handle.pod, name)
            if live.over or needs_restart(live.sized_as, spec):
                continue
            wanted = self._resources(name)
            if wanted != live.resources:
                self._check_memory(live, spec)
                try:
                    await self._containerd.call_when_up("UpdateContainerResources", container_id=live.id, linux=wanted)
                except OSError as error:
                    if not live.over:
                        raise Blocked(RESIZE_ERROR, f"cannot resize {name}: {error}", retry=True) from None
                live.resources = wanted
            live.sized_as = spec.get("resources", EMPTY)

    def _check_memory(self, live: CriRun, spec: Container) -> None:
        """A limit below what a container uses would get it killed, so the resize waits until it uses less."""
        limit = whole(dig(spec, "resources", "limits", "memory") or "0")
        used = self._runtime.cgroups.memory_used(live.id)
        if 0 < limit < used:
            why = f'attempting to set container "{spec["name"]}" memory limit ({limit}) below current usage ({used})'
            raise Blocked(RESIZE_ERROR, f"cannot decrease memory limits: {why}", retry=True)

    async def _start(self, launch: Launch) -> CriRun:
        image = await self._runtime.images.get(self._handle, launch.spec)
        self._handle.image_found(launch.run.container, next(iter(image.repo_digests), image.id))
        resources = self._resources(launch.run.container)
        try:
            container_id = await self._pod.change(partial(self._create, launch, image, resources))
        except asyncio.CancelledError:
            self._pod.change(partial(self._pod.discard, launch.run))
            raise
        live = self._watch(launch.run, container_id)
        live.resources = resources
        live.sized_as = launch.spec.get("resources", EMPTY)
        return live

    async def _create(self, launch: Launch, image: Message, resources: Fields) -> str:
        pod = self._handle.pod
        run = launch.run
        if run.container in self._runs:
            await self._runs[run.container][1].settled.wait()
        adopted = await self._pod.tidy(run)
        if adopted:
            return adopted
        if not self._id:
            raise Blocked("ContainerCreating", "the pod's sandbox is being replaced")
        target = self._runs.get(str(launch.spec.get("targetContainerName")))
        security = container_security(pod, launch.spec, image, self._runtime.profiles, target[1].id if target else "")
        with self._volumes.mounted(launch) as mounts:
            config = configs.command_config(launch) | {
                "image": {"image": image.id, "user_specified_image": launch.spec["image"]},
                "labels": configs.labels_for(pod, self._runtime.identity) | {configs.CONTAINER: run.container},
                "log_path": str(self._folder.of(run).relative_to(self._folder.path) / OUTPUT),
                "mounts": mounts + self._own_mounts(launch, {mount["container_path"] for mount in mounts}),
                "linux": {"resources": resources, "security_context": security},
            }
            return await self._pod.start(self._id, self._config(), config)

    def _own_mounts(self, launch: Launch, taken: set[str]) -> list[Fields]:
        """Also makes the run's files."""
        folder = self._folder.make_room_for(launch.run)
        for name, mode in (("message", 0o666), (OUTPUT, 0o600)):
            (folder / name).touch()
            (folder / name).chmod(mode)
        publish(folder)
        message = launch.spec.get("terminationMessagePath") or "/dev/termination-log"
        own = {"/etc/hosts": self._folder.path / "hosts", message: folder / "message"}
        return [
            {"container_path": inside, "host_path": str(path)} for inside, path in own.items() if inside not in taken
        ]

    def _write_hosts(self) -> None:
        path = self._folder.path / "hosts"  # in place, since adopted containers have it mounted
        path.write_bytes(hosts_file(self._handle.pod, self._network.address, like_host=self._network.on_host))
        path.chmod(0o644)

    async def _release(self) -> None:
        await self._kill_runs()
        await self._pod.remove()

    async def _before_new_sandbox(self) -> None:
        """For a new sandbox."""
        self._handle.sandbox_lost()
        await self._kill_runs()

    async def _kill_runs(self) -> None:
        """Exit codes and last lines would be lost with the sandbox."""
        for live in self._living():
            live.kill.set()
        for _, live in list(self._runs.values()):
            await live.settled.wait()

    async def _running(self, run: Run) -> CriRun:
        live = self._live(run)
        if live:
            await live.found.wait()
        if live is None or live.over:
            raise BadRequest(f'container "{run.container}" is not running')
        return live

    def _watch(self, run: Run, container: str | Finder) -> CriRun:
        spec = spec_of(self._handle.pod, run.container)
        live = CriRun(self._runtime, self._folder.of(run), spec, container, partial(self._handle.exited, run))
        self._runs[run.container] = run, live
        return live

    def _live(self, run: Run) -> CriRun | None:
        latest, live = self._runs.get(run.container, (None, None))
        return live if latest == run else None

    def _living(self) -> list[CriRun]:
        return [live for _, live in self._runs.values() if not live.over]

    def _resources(self, container: str) -> Fields:
        pod = self._handle.pod
        runtime = self._runtime
        return configs.resources_of(pod, spec_of(pod, container), runtime.memory, unified=runtime.cgroups.unified)

    def _config(self) -> Fields:
        owner = self._runtime.identity
        cgroup = self._runtime.cgroups.parent
        return configs.sandbox_config(self._handle.pod, owner, cgroup, self._folder.path, self._network.resolver())
