"""One simulated pod."""

from __future__ import annotations

import asyncio
import math
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

from hushkube.api.objects import Object, dig, timestamp
from hushkube.api.semantics.simulation import ID_SCHEME
from hushkube.api.status import BadRequest
from hushkube.api.values.quantity import whole
from hushkube.base.clock import Timer
from hushkube.link.messages import Channel, Exec, Logs
from hushkube.node.runtimes.hollow.script import (
    KILLED,
    OOM_KILLED,
    HollowScript,
    Luck,
    Ruling,
    lenient_script_of,
    reported_times,
    script_of,
)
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
    from hushkube.node.runtimes.hollow.runtime import HollowRuntime
    from hushkube.node.runtimes.hollow.usage import Curve

SIMULATED = "hushkube: this pod is simulated. It is on a hollow node, so its command has not run."
SLACK = 0.001
"""A timer for a step of usage comes this late, so that it is certainly after the step."""


class _HollowRun:
    __slots__ = ("next_step", "over", "run", "started_at", "stopping", "timer")

    def __init__(self, run: Run, started_at: float) -> None:
        self.run = run
        self.started_at = started_at
        self.stopping = False
        self.timer: Timer | None = None
        self.next_step: Timer | None = None
        self.over: asyncio.Event | None = None  # only while somebody follows its log

    def close(self) -> None:
        for timer in filter(None, (self.timer, self.next_step)):
            timer.cancel()
        if self.over is not None:
            self.over.set()


class _RuledPod:
    """What is kept of a pod only once a rule matches it."""

    __slots__ = ("failed_pulls", "lots", "times")

    def __init__(self) -> None:
        self.lots: dict[object, str] = {}
        self.failed_pulls: dict[str, int] = {}
        self.times: dict[Run, tuple[float, float]] = {}  # of the latest runs that have ended and had a log


class HollowSandbox:
    """One simulated pod: an address, and a timer for each container that is due to end."""

    __slots__ = ("_handle", "_ip", "_ruled", "_runs", "_runtime")

    def __init__(self, runtime: HollowRuntime, handle: PodHandle, ip: str) -> None:
        self._runtime = runtime
        self._handle = handle
        self._ip = ip
        self._runs: dict[str, _HollowRun] = {}
        self._ruled: _RuledPod | None = None

    async def prepare(self) -> str:
        spec = self._handle.pod["spec"]
        for live in self._runs.values():
            self._plan(live, self._script(live.run))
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
        script = script_of(pod, run.container, self._ruling(run))
        if script.fail_pull:
            if self._ruled is not None:
                self._ruled.failed_pulls[run.container] = self._ruled.failed_pulls.get(run.container, 0) + 1
            raise Blocked(PULL_FAILED, f'failed to pull image "{launch.spec.get("image")}", as asked', retry=True)
        if self._live_run(run) is None:
            if script.start_delay:
                await self._runtime.clock.sleep(script.start_delay)
                script = self._script(run)
            live = self._runs[run.container] = _HollowRun(run, self._runtime.clock.now())
            self._plan(live, script)
        return f"{ID_SCHEME}{pod['metadata']['uid']}.{run.container}.{run.attempt}"

    def adopt(self, run: Run, started_at: float) -> None:
        live = self._runs[run.container] = _HollowRun(run, started_at)
        self._plan(live, self._script(run))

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
        script = self._script(run)
        if purpose in script.failing:
            asker = "the pod's annotation" if self._ruled is None else "an annotation or a PodRule"
            return HandlerResult(False, f"as {asker} asks", steady=True)
        if script.answers and "exec" in handler:
            from hushkube.node.runtimes.hollow.output import answer_to

            answer = answer_to(handler["exec"].get("command", ()), script.answers)
            if answer is not None and answer.get("exitCode"):
                return HandlerResult(False, answer.get("stdout", "") + answer.get("stderr", ""), steady=True)
        return HandlerResult(True, steady=True)

    async def has_stalled(self) -> bool:
        return False

    def logs(self, run: Run, request: Logs) -> Output:
        entries = self._script(run).logs
        if not entries:
            return self._notice(request)
        from hushkube.node.runtimes.hollow.output import read_log

        times = self._times_of(run, previous=request.previous)
        return read_log(entries, *times, request, lambda at: self._runs_until(run, at))

    def session(self, run: Run, request: Exec) -> AbstractAsyncContextManager[Session]:
        answers = self._script(run).answers
        if not answers:
            raise BadRequest("the pod is on a hollow node, which runs no commands")
        from hushkube.node.runtimes.hollow.output import AnsweredSession, answer_to

        answer = answer_to(request.command, answers)
        if answer is None:
            raise BadRequest("the pod is simulated, and its PodRule has no answer to this command")
        return nullcontext(AnsweredSession(answer, request))

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        name = self._handle.pod["metadata"]["name"]
        raise BadRequest(f"the pod is on a hollow node, where nothing listens on a port: see `hushkube why {name}`")

    def save(self) -> None:
        pass

    def close(self) -> None:
        self._runtime.release(self._ip)
        self._ip = ""
        for live in self._runs.values():
            live.close()
        self._runs.clear()

    async def remove(self) -> None:
        pass

    def _live_run(self, run: Run) -> _HollowRun | None:
        live = self._runs.get(run.container)
        return live if live is not None and live.run == run else None

    def _ruling(self, run: Run) -> Ruling | None:
        pod = self._handle.pod
        behaviour = self._runtime.rules.behaviour(pod, run.container)
        if behaviour is None:
            return None
        ruled = self._ruled = self._ruled or _RuledPod()
        return Ruling(behaviour, Luck(pod, run, ruled.failed_pulls.get(run.container, 0), ruled.lots))

    def _script(self, run: Run) -> HollowScript:
        return lenient_script_of(self._handle.pod, run.container, self._ruling(run))

    def _plan(self, live: _HollowRun, script: HollowScript) -> None:
        if live.stopping:
            return
        for timer in filter(None, (live.timer, live.next_step)):
            timer.cancel()
        live.timer = None
        if script.run_time is not None:
            left = live.started_at + script.run_time - self._runtime.clock.now()
            self._end(live, left, script.exit_code, script.reason)
        if script.usage is not None and script.usage.takes_room:
            self._follow_usage(live, script.usage)

    def _follow_usage(self, live: _HollowRun, usage: Curve) -> None:
        """Kill a container that is over its memory limit, and else come back when its room changes."""
        clock = self._runtime.clock
        steps = usage.from_now(live.started_at, clock.now())
        _, present = next(steps)
        if present.memory > self._memory_limit(live.run.container):
            self._end(live, 0, KILLED, OOM_KILLED)
            return

        def stepped() -> None:
            self._plan(live, self._script(live.run))
            self._handle.usage_changed()

        changes = (wait for wait, step in steps if (step.memory, step.disk) != (present.memory, present.disk))
        wait = next(changes, None)
        if wait is not None:
            live.next_step = clock.call_later(wait + SLACK, stepped)

    def _memory_limit(self, container: str) -> float:
        spec = self._handle.pod["spec"]
        found = (each for each in (*spec["containers"], *spec.get("initContainers", ())) if each["name"] == container)
        return whole(dig(next(found, {}), "resources", "limits", "memory") or "0") or math.inf

    def _end(self, live: _HollowRun, delay: float, code: int, reason: str = "") -> None:
        clock = self._runtime.clock
        run = live.run

        def ended() -> None:
            del self._runs[run.container]
            live.close()
            if self._ruled is not None:
                self._ruled.times[run] = live.started_at, clock.now()
                self._ruled.times.pop(Run(run.container, run.attempt - 2), None)
            self._handle.exited(run, Exit(code, clock.now(), reason))

        if live.timer is not None:
            live.timer.cancel()
        live.timer = clock.call_later(max(delay, 0), ended)

    async def _notice(self, request: Logs) -> Output:
        """A hollow container prints nothing, and its log says why."""
        is_wanted = request.tail_lines != 0 and request.stream != "Stderr"
        time = f"{timestamp(self._runtime.clock.now())} " if request.timestamps else ""
        yield Channel.STDOUT, f"{time}{SIMULATED}\n".encode()[: request.limit_bytes] if is_wanted else b""

    def _times_of(self, run: Run, *, previous: bool) -> tuple[float, float]:
        """When a run began, and how far it has got."""
        now = self._runtime.clock.now()
        live = self._live_run(run)
        if live is not None:
            return live.started_at, now
        if self._ruled is not None and run in self._ruled.times:
            return self._ruled.times[run]
        return reported_times(self._handle.pod, run.container, now, previous=previous)

    async def _runs_until(self, run: Run, at: float) -> bool:
        clock = self._runtime.clock
        live = self._live_run(run)
        if live is None:
            return self._ruled is not None and run in self._ruled.times and at <= self._ruled.times[run][1]
        live.over = live.over or asyncio.Event()
        with suppress(TimeoutError):
            async with nullcontext() if at == math.inf else clock.timeout(at - clock.now()):
                await live.over.wait()
        return await self._runs_until(run, at) if live.over.is_set() else True
