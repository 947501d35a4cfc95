"""One container's runs: starting, hooks, probes, exits and back-off. Its pod's worker says when."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, Literal, NamedTuple

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.base.clock import Timer
from hushkube.client.events import Severity
from hushkube.node.pods.handlers import InvalidHandler, resolve
from hushkube.node.pods.order import FIRST_BACKOFF, LAST_BACKOFF, STABLE_SECONDS, crash_backoff, restarts_after
from hushkube.node.pods.probes import ProbeKind, Prober
from hushkube.node.pods.states import (
    AWAITING_SANDBOX,
    NODE_SHUTDOWN,
    NOT_YET_TRIED,
    ContainerRecord,
    Exited,
    Launched,
    Running,
    Waiting,
)
from hushkube.node.pods.stopping import GracefulStop
from hushkube.node.sandbox.environment import variables_of
from hushkube.node.sandbox.expansion import CommandSize, expand_words, sub_path_of
from hushkube.node.sandbox.protocol import (
    BAD_NAME,
    NEVER_PULL,
    PULL_FAILED,
    Blocked,
    Exit,
    HandlerResult,
    Launch,
    Purpose,
    Run,
    Sandbox,
    StartFailed,
)
from hushkube.node.sandbox.specs import SPEC_FIELD, ContainerRole, needs_restart

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container
    from hushkube.node.context import NodeContext
    from hushkube.node.pods.worker import PodWorker

CRASH_LOOP = "CrashLoopBackOff"
PULL_BACK_OFF = "ImagePullBackOff"
PULL_FAILURE_SECONDS = 2.0

_IMAGE_EVENTS = {BAD_NAME: "InspectFailed", NEVER_PULL: NEVER_PULL}

log = logging.getLogger(__name__)


class Fault(NamedTuple):
    """What a test has asked to go wrong."""

    exit_code: int | None = None
    """Stands in for that of the current run."""
    probes: frozenset[str] = frozenset()


NO_FAULT = Fault()


class ContainerWorker(ContainerRecord):
    """Starts, probes, stops and restarts one container. It has the tasks and timers of the current run."""

    __slots__ = ("_crashes", "_failures", "_pause", "_probers", "_stopping", "_task", "_worker", "blocked", "fault")

    def __init__(self, worker: PodWorker, spec: Container, role: ContainerRole, status: Object) -> None:
        super().__init__(spec, role, status)
        self._worker = worker
        self._task: asyncio.Task[None] | None = None  # the start, then the postStart hook
        self._pause: Timer | None = None  # no start until it fires
        self._stopping: GracefulStop | None = None
        self._probers: tuple[Prober, ...] = ()
        self._crashes = min(self.restarts, 2)  # short runs in a row; a new agent knows only that there were some
        self._failures = 0  # blocked starts in a row
        self.blocked = False
        """No start until the pod or one of its sources changes, or a pause ends."""
        self.fault = NO_FAULT

    @property
    def context(self) -> NodeContext:
        return self._worker.host.context

    @property
    def sandbox(self) -> Sandbox:
        return self._worker.sandbox

    @property
    def run(self) -> Run:
        """The current run, or else the latest."""
        return Run(self.name, self.restarts)

    @property
    def starting(self) -> bool:
        return self._task is not None

    @property
    def starts_anew(self) -> bool:
        """It is starting an image that it has not run before."""
        return self.starting and (not self.has_run or self.image != self.spec.get("image", ""))

    @property
    def is_being_adopted(self) -> bool:
        return self._worker.is_being_adopted

    def adopt(self) -> None:
        """Carry on from the state that an earlier agent left."""
        now = self.context.clock.now()
        match self.state:
            case Running():
                self.sandbox.adopt(self.run, self.state.started_at)
                self._begin_probing()
            case Launched():
                self.state = Launched(self.state.id, now)
                self.sandbox.adopt(self.run, now)
                self._task = self.context.spawn(self._post_start(self.state))
            case Waiting(reason) if reason == CRASH_LOOP and self.last is not None:
                self._pause_for((self.last.finished_at or 0) + FIRST_BACKOFF - now)

    def start(self) -> None:
        """Start a run, unless there is one or it is too early."""
        if not (self.alive or self.blocked or self._task or self._pause):
            self._task = self.context.spawn(self._start())

    def stop(self, kill_at: float, why: str = "", *, replace: bool = False, has_turn: bool = True) -> None:
        if self._stopping is not None:
            self._stopping.hasten(kill_at)
            if has_turn:
                self._stopping.give_turn()
        elif self.alive:
            self.record("Normal", "Killing", why or f"Stopping container {self.name}")
            self.cancel_start()
            self._keep_probers("readiness")
            self._stopping = GracefulStop(self, kill_at, replace=replace, has_turn=has_turn)

    def cancel_start(self) -> None:
        for pending in (self._task, self._pause):
            if pending is not None:
                pending.cancel()
        self._task = self._pause = None

    def unblock(self) -> None:
        self.blocked = False
        self.cancel_start()

    def reset_for_new_sandbox(self) -> None:
        """Wait for a turn in a new sandbox, with no back-off."""
        self.unblock()
        if not self.awaits_sandbox:
            self.wait(AWAITING_SANDBOX)

    def close(self) -> None:
        self.cancel_start()
        self._keep_probers()
        if self._stopping is not None:
            self._stopping.cancel()
            self._stopping = None

    def update_spec(self, spec: Container) -> None:
        """A new image replaces the run, and ends any back-off. New resources replace it if its policy says so."""
        changed = spec.get("image") != self.spec.get("image")
        self.spec = spec
        if self.alive and spec.get("image", "") != self.image:
            self._replace("definition changed, will be restarted")
        elif self.alive and needs_restart(self.resources, spec):
            self._replace("resize requires restart")
        elif changed and not self.alive:
            self.cancel_start()

    def resized(self) -> None:
        """The runtime has given the run whatever it can have without a restart."""
        if needs_restart(self.resources, self.spec):
            self._replace("resize requires restart")
        else:
            self.resources = self.spec.get("resources", EMPTY)

    def exited(self, exit: Exit) -> None:
        forced = self.fault.exit_code
        if forced is not None:
            self.fault = self.fault._replace(exit_code=None)
        self._exited(exit if forced is None else Exit(forced, exit.at))

    def _exited(self, exit: Exit) -> None:
        state = self.state
        if isinstance(state, Launched | Running):
            reason = exit.reason or ("Error" if exit.code else "Completed")
            self._end_run(Exited(state.id, exit.code, reason, exit.message, state.started_at, exit.at))

    def probed(self, kind: ProbeKind, *, ok: bool) -> None:
        if kind == "readiness":
            if self.ready != ok:
                self.ready = ok
                self._worker.step()
        elif not ok:
            grace = dig(self.spec, f"{kind}Probe").get("terminationGracePeriodSeconds", self._worker.grace)
            again = self._worker.policy != "Never" or self.role is ContainerRole.SIDECAR
            why = f"Container {self.name} failed {kind} probe" + (", will be restarted" if again else "")
            self.stop(self.context.clock.monotonic() + grace, why, replace=again)
        elif kind == "startup":
            self._mark_started()
            self._worker.step()

    def resume_probes(self) -> None:
        for prober in self._probers:
            prober.resume()

    async def run_handler(self, purpose: Purpose, handler: Object) -> HandlerResult:
        if purpose in self.fault.probes:
            return HandlerResult(False, "as a test has asked", steady=True)
        try:
            return await self.sandbox.run_handler(self.run, purpose, resolve(handler, purpose, self.spec))
        except InvalidHandler as error:
            return HandlerResult(False, str(error), errored=True)
        except Exception as error:
            log.exception("the %s handler of %s in %s crashed", purpose, self.name, self._worker)
            return HandlerResult(False, str(error), errored=True)

    async def hook(self, name: Literal["postStart", "preStop"]) -> HandlerResult:
        handler = self.spec["lifecycle"][name]
        if "sleep" in handler:
            await self.context.clock.sleep(handler["sleep"].get("seconds", 0))
            return HandlerResult(True)
        result = await self.run_handler(name, handler)
        if result.warning:
            self._worker.record("Warning", "LifecycleHTTPFallback", result.warning)
        return result

    def record(self, severity: Severity, reason: str, message: str) -> None:
        self._worker.record(severity, reason, message, f"spec.{SPEC_FIELD[self.role]}{{{self.name}}}")

    def _replace(self, why: str) -> None:
        self._crashes = 0
        self.stop(self.context.clock.monotonic() + self._worker.grace, f"Container {self.name} {why}", replace=True)

    async def _start(self) -> None:
        attempt = self.restarts + 1 if self.has_run else self.restarts
        resources = self.spec.get("resources", EMPTY)
        try:
            container_id = await self.sandbox.start(self._launch_for(attempt))
        except StartFailed as error:
            self._begin_run(attempt)
            self.record("Warning", "Failed", f"Error: {error.message}")
            now = self.context.clock.now()
            self._end_run(Exited(error.container_id, 128, "StartError", error.message, now, now))
        except Blocked as error:
            self._block(error)
        except Exception as error:
            log.exception("starting %s in %s crashed", self.name, self._worker)
            self._block(Blocked("CreateContainerError", str(error), retry=True))
        else:
            self._begin_run(attempt)
            self._task = asyncio.current_task()
            self.state = Launched(container_id, self.context.clock.now())
            self.resources = resources
            if self.resizing:  # while it was starting
                self._worker.refresh()
            self.record("Normal", "Created", f"Created container: {self.name}")
            self.record("Normal", "Started", f"Started container {self.name}")
            await self._post_start(self.state)

    def _launch_for(self, attempt: int) -> Launch:
        given = {**self.context.api_variables, **self.sandbox.service_variables()}
        size = CommandSize()
        variables = variables_of(self.spec, self._worker, given, size)
        argv = expand_words([*self.spec.get("command", ()), *self.spec.get("args", ())], variables, size)
        for mount in self.spec.get("volumeMounts", ()):
            sub_path_of(mount, variables)  # a bad one holds the container up on a runtime that mounts nothing, too
        return Launch(Run(self.name, attempt), self.spec, argv, variables)

    def _begin_run(self, attempt: int) -> None:
        self.wait(NOT_YET_TRIED)
        self._task = None
        self._failures = 0
        self.restarts = attempt
        self.image = self.spec.get("image", "")

    async def _post_start(self, launched: Launched) -> None:
        result = await self.hook("postStart") if dig(self.spec, "lifecycle", "postStart") else HandlerResult(True)
        self._task = None
        if result.ok:
            self.state = Running(launched.id, launched.started_at)
            self._begin_probing()
        else:
            self.record("Warning", "FailedPostStartHook", f"PostStartHook failed: {result.message}")
            self.stop(self.context.clock.monotonic() + self._worker.grace, "FailedPostStartHook")
        self._worker.step()

    def _block(self, error: Blocked) -> None:
        self._task = None
        self.blocked = True
        self._failures += 1
        if error.reason == PULL_FAILED:
            self._back_off_pulling(error.message)
        else:
            self.wait(Waiting(error.reason, error.message))
            self._record_blocked(error)
            if error.retry:
                self._pause_for(self.context.env.backoff(self._failures, 1.0, LAST_BACKOFF))
        self._worker.step()

    def _record_blocked(self, error: Blocked) -> None:
        own_reason = _IMAGE_EVENTS.get(error.reason)
        if own_reason:
            self.record("Warning", own_reason, error.message)
        self.record("Warning", "Failed", f"Error: {error.reason if own_reason else error.message}")

    def _back_off_pulling(self, why: str) -> None:
        """A new failure shows for a moment, and the back-off for the rest of the pause. A repeat does not show."""
        image = self.spec.get("image", "")
        pause = self.context.env.backoff(self._failures, FIRST_BACKOFF, LAST_BACKOFF)
        backing_off = Waiting(PULL_BACK_OFF, f'Back-off pulling image "{image}": {PULL_FAILED}: {why}')
        if self.state != backing_off:
            self.wait(Waiting(PULL_FAILED, why))

        def wait() -> None:
            self.wait(backing_off)
            self.record("Normal", "BackOff", f'Back-off pulling image "{image}"')
            self.record("Warning", "Failed", f"Error: {PULL_BACK_OFF}")
            self._pause_for(pause - PULL_FAILURE_SECONDS)
            self._worker.step()

        self.record("Warning", "Failed", f'Failed to pull image "{image}": {why}')
        self.record("Warning", "Failed", f"Error: {PULL_FAILED}")
        self._pause = self.context.clock.call_later(PULL_FAILURE_SECONDS, wait)

    def _pause_for(self, seconds: float) -> None:
        def over() -> None:
            self._pause = None
            self.blocked = False
            self._worker.step()

        self._pause = self.context.clock.call_later(seconds, over)

    def _begin_probing(self) -> None:
        if self.started:  # adopted: it stays as ready as it was, until a probe says otherwise
            self._start_probers("liveness", "readiness")
            self.ready = self.ready or self._ready_unprobed()
        elif "startupProbe" in self.spec:
            self._start_probers("startup")
        else:
            self._mark_started()

    def _mark_started(self) -> None:
        self.started = True
        self.ready = self._ready_unprobed()
        self._start_probers("liveness", "readiness")

    def _ready_unprobed(self) -> bool:
        return "readinessProbe" not in self.spec and self.role is not ContainerRole.EPHEMERAL

    def _start_probers(self, *kinds: ProbeKind) -> None:
        assert isinstance(self.state, Running)
        self._keep_probers()
        age = self.context.clock.now() - self.state.started_at
        self._probers = tuple(Prober(self, kind, age) for kind in kinds if f"{kind}Probe" in self.spec)

    def _keep_probers(self, *kinds: ProbeKind) -> None:
        for prober in self._probers:
            if prober.kind not in kinds:
                prober.cancel()
        self._probers = tuple(prober for prober in self._probers if prober.kind in kinds)

    def _end_run(self, ended: Exited) -> None:
        replaced = self._stopping is not None and self._stopping.replace
        self.close()
        self.state = ended
        self.started = False
        self.ready = False
        if self._worker.restarts_containers:
            if replaced:
                self.wait(NOT_YET_TRIED)
            if replaced or restarts_after(self.role, self._worker.policy, ended.code):
                self._back_off(ended)
        elif replaced and self._worker.resumes:
            self.wait(NODE_SHUTDOWN)
        self._worker.step()

    def _back_off(self, ended: Exited) -> None:
        stable = (ended.finished_at or 0) - (ended.started_at or 0) >= STABLE_SECONDS
        self._crashes = 1 if stable else self._crashes + 1
        pause = crash_backoff(self._crashes)
        if pause:
            minutes, seconds = divmod(int(pause), 60)
            spelled = f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
            what = f"restarting failed container={self.name} pod={self._worker}"
            self.wait(Waiting(CRASH_LOOP, f"back-off {spelled} {what}"))
            self.record("Warning", "BackOff", f"Back-off restarting failed container {self.name} in pod {self._worker}")
            self._pause_for(pause)
