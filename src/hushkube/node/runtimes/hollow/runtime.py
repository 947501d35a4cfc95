"""The hollow runtime: a container is at most one timer on the shared clock."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from hushkube.api.objects import Object, annotations_of, dig, is_finished, timestamp
from hushkube.api.status import BadRequest
from hushkube.base.clock import Clock, Timer
from hushkube.link.messages import Channel, Exec, Logs
from hushkube.node.runtimes.hollow.addresses import NodeAddresses
from hushkube.node.runtimes.hollow.script import PREFIX, HollowScript, lenient_script_of, script_of
from hushkube.node.sandbox.protocol import (
    PULL_FAILED,
    Blocked,
    Exit,
    HandlerResult,
    Launch,
    Output,
    PodHandle,
    Purpose,
    Run,
    Session,
)
from hushkube.node.volumes.contents import files_of, token_requests

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.node.sandbox.meter import Meter

KILLED = 137
ID_SCHEME = "hollow://"
SIMULATED = "hushkube: this pod is simulated. It is on a hollow node, so its command has not run."

_ROOM_ANNOTATIONS = (f"{PREFIX}memory-usage", f"{PREFIX}disk-usage")


class HollowRuntime:
    """Simulates one node's pods. It keeps no files: the server's copy of a pod tells the next agent what runs."""

    __slots__ = ("addresses", "clock")

    def __init__(self, addresses: NodeAddresses, clock: Clock) -> None:
        self.addresses = addresses
        self.clock = clock

    def saved(self) -> Iterable[Pod]:
        return ()

    def sandbox(self, handle: PodHandle) -> HollowSandbox:
        ip = "" if is_finished(handle.pod) else dig(handle.pod, "status", "podIP") or ""
        if ip:
            self.addresses.leased.add(ip)
        return HollowSandbox(self, handle, ip)

    def on_trouble(self, tell: Callable[[str], object]) -> None:
        pass

    def refusal(self, pod: Pod) -> None:
        return None

    def ignored(self, pod: Pod) -> Sequence[str]:
        return ()

    def takes_room(self, pod: Pod) -> bool:
        return any(key.startswith(_ROOM_ANNOTATIONS) for key in annotations_of(pod))

    def directs(self, pod: Pod) -> bool:
        """Whether somebody has said how the pod is to behave, and not only what it uses."""
        return any(key.startswith(PREFIX) and "-usage" not in key for key in annotations_of(pod))

    def meter(self) -> Meter:
        from hushkube.node.runtimes.hollow.meter import HollowMeter

        return HollowMeter()

    def lease(self, *, host_network: bool) -> str:
        ip = self.addresses.host if host_network else self.addresses.take()
        if ip is None:
            raise Blocked("FailedCreatePodSandBox", "the node has no free pod address", retry=True)
        return ip

    def release(self, ip: str) -> None:
        self.addresses.leased.discard(ip)


class _HollowRun:
    __slots__ = ("run", "started_at", "stopping", "timer")

    def __init__(self, run: Run, started_at: float) -> None:
        self.run = run
        self.started_at = started_at
        self.stopping = False
        self.timer: Timer | None = None


class HollowSandbox:
    """One simulated pod: an address, and a timer for each container that is due to end."""

    __slots__ = ("_handle", "_ip", "_runs", "_runtime")

    def __init__(self, runtime: HollowRuntime, handle: PodHandle, ip: str) -> None:
        self._runtime = runtime
        self._handle = handle
        self._ip = ip
        self._runs: dict[str, _HollowRun] = {}

    async def prepare(self) -> str:
        spec = self._handle.pod["spec"]
        for live in self._runs.values():
            self._plan(live)
        self._handle.probes_changed()
        for volume in spec.get("volumes", ()):
            if not token_requests(volume):
                files_of(volume, self._handle, {})  # a missing source holds the pod up, as on a real node
        self._ip = self._ip or self._runtime.lease(host_network=spec.get("hostNetwork", False))
        return self._ip

    def service_variables(self) -> dict[str, str]:
        return {}

    async def start(self, launch: Launch) -> str:
        run = launch.run
        pod = self._handle.pod
        script = script_of(pod, run.container)
        if script.fail_pull:
            raise Blocked(PULL_FAILED, f'failed to pull image "{launch.spec.get("image")}", as asked', retry=True)
        if self._live_run(run) is None:
            if script.start_delay:
                await self._runtime.clock.sleep(script.start_delay)
            self.adopt(run, self._runtime.clock.now())
        return f"{ID_SCHEME}{pod['metadata']['uid']}.{run.container}.{run.attempt}"

    def adopt(self, run: Run, started_at: float) -> None:
        live = self._runs[run.container] = _HollowRun(run, started_at)
        self._plan(live)

    def stop(self, run: Run) -> None:
        live = self._live_run(run)
        if live and not live.stopping:
            live.stopping = True
            delay = self._script(run).stop_time
            if live.timer is None or self._runtime.clock.monotonic() + delay < live.timer.due:
                self._end(live, delay, 0)

    def kill(self, run: Run) -> None:
        live = self._live_run(run)
        if live:
            live.stopping = True
            self._end(live, 0, KILLED)

    async def run_handler(self, run: Run, purpose: Purpose, handler: Object) -> HandlerResult:
        if self._live_run(run) is None:
            return HandlerResult(False, "the container is not running")
        failing = purpose in self._script(run).failing
        return HandlerResult(not failing, "as the pod's annotation asks" if failing else "", steady=True)

    async def has_stalled(self) -> bool:
        return False

    async def logs(self, run: Run, request: Logs) -> Output:
        """A hollow container prints nothing, and its log says why."""
        is_wanted = request.tail_lines != 0 and request.stream != "Stderr"
        time = f"{timestamp(self._runtime.clock.now())} " if request.timestamps else ""
        yield Channel.STDOUT, f"{time}{SIMULATED}\n".encode()[: request.limit_bytes] if is_wanted else b""

    def session(self, run: Run, request: Exec) -> AbstractAsyncContextManager[Session]:
        raise BadRequest("the pod is on a hollow node, which runs no commands")

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        raise BadRequest("the pod is on a hollow node, where nothing listens on a port")

    def save(self) -> None:
        pass

    def close(self) -> None:
        self._runtime.release(self._ip)
        self._ip = ""
        for live in self._runs.values():
            if live.timer is not None:
                live.timer.cancel()
        self._runs.clear()

    async def remove(self) -> None:
        pass

    def _live_run(self, run: Run) -> _HollowRun | None:
        live = self._runs.get(run.container)
        return live if live is not None and live.run == run else None

    def _script(self, run: Run) -> HollowScript:
        return lenient_script_of(self._handle.pod, run.container)

    def _plan(self, live: _HollowRun) -> None:
        if live.stopping:
            return
        script = self._script(live.run)
        if script.run_time is not None:
            self._end(live, live.started_at + script.run_time - self._runtime.clock.now(), script.exit_code)
        elif live.timer is not None:
            live.timer.cancel()
            live.timer = None

    def _end(self, live: _HollowRun, delay: float, code: int) -> None:
        clock = self._runtime.clock

        def ended() -> None:
            del self._runs[live.run.container]
            self._handle.exited(live.run, Exit(code, clock.now()))

        if live.timer is not None:
            live.timer.cancel()
        live.timer = clock.call_later(max(delay, 0), ended)
