"""The pod worker: the only code that acts on a pod.

It is a state machine, not a task. Whatever happens (a change of the pod, an exit, a probe's result, a deadline)
updates a field and calls `step`, which never awaits. So an idle pod costs no task and no timer.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig, is_deleting, is_finished, key_of, parse_time, timestamp
from hushkube.api.semantics.resizes import IN_PROGRESS
from hushkube.base.clock import Timer
from hushkube.client.events import Severity
from hushkube.node.pods import order
from hushkube.node.pods.container import ContainerWorker
from hushkube.node.pods.resizing import PendingResize
from hushkube.node.pods.setup import SandboxSetup
from hushkube.node.pods.states import (
    DEADLINE,
    SHUTDOWN,
    Active,
    Admitted,
    Finished,
    Launched,
    PodFailure,
    Running,
    Stage,
    Suspended,
    Terminating,
    Waiting,
    disruption_of,
    failure_of,
)
from hushkube.node.pods.status import lifecycle_status, unmet_readiness_gates
from hushkube.node.pods.stopping import LATE_GRACE
from hushkube.node.sandbox.environment import pod_field, resource_field
from hushkube.node.sandbox.protocol import RESIZE_ERROR, Blocked, Exit, Run
from hushkube.node.sandbox.specs import ContainerRole, containers_of
from hushkube.node.status.reporter import LocalStatus, Tracked

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.api.semantics.references import Source
    from hushkube.node.pods.host import PodHost

HOLD_SECONDS = 1.0
"""For this long, a container that is starting an image for the first time is not reported.

So a pod costs one write, and a new image does not make it unready, as the kubelet swaps the two between reports.
"""
ADOPTION_SECONDS = 30.0
"""The longest that a starting agent excuses failed probes for. It may never hear from its server."""


class PodWorker:
    """One pod's life on its node, from its admission until its last container has stopped."""

    __slots__ = (
        *("_deadline", "_generation", "_hold", "_ip", "_seen_at", "_setup", "_start_time", "_failure"),
        *("_adopted_at", "_lost_sandbox", "_pending_resize", "_resize_error"),
        *("containers", "host", "pod", "sandbox", "stage", "tracked"),
    )

    def __init__(self, host: PodHost, pod: Pod) -> None:
        """Takes over from the pod's status, which is empty for a new pod. Nothing happens until `begin` or `refuse`."""
        status: Object = pod.get("status", EMPTY)
        self.host = host
        self.pod = pod
        self.stage: Stage = Admitted()
        self.tracked: Tracked | None = None
        self.containers = [ContainerWorker(self, *described) for described in containers_of(pod)]
        self.sandbox = host.runtime.sandbox(self)
        self._ip: str = status.get("podIP", "")
        self._start_time: str = status.get("startTime") or timestamp(host.context.clock.now())
        self._generation = status.get("observedGeneration") or pod["metadata"].get("generation")
        self._failure = failure_of(pod)
        self._seen_at = None if "startTime" in status else host.context.clock.monotonic()  # None once it has run
        self._adopted_at = host.context.clock.real.monotonic() if "startTime" in status else None
        self._lost_sandbox = False  # and its containers have yet to be reset for the next
        self._pending_resize: PendingResize | None = None
        self._resize_error = ""
        self._setup = SandboxSetup(self)
        self._hold: Timer | None = None
        self._deadline: Timer | None = None

    def __str__(self) -> str:
        namespace, name = key_of(self.pod)
        return f"{name}_{namespace}({self.pod['metadata']['uid']})"

    @property
    def policy(self) -> str:
        return self.pod["spec"].get("restartPolicy", "Always")

    @property
    def grace(self) -> float:
        return self.pod["spec"].get("terminationGracePeriodSeconds", 30)

    @property
    def restarts_containers(self) -> bool:
        return isinstance(self.stage, Admitted | Active)

    @property
    def resumes(self) -> bool:
        return isinstance(self.stage, Terminating) and self.stage.resumes

    @property
    def is_being_adopted(self) -> bool:
        """The agent is still starting, and has not yet its ways into the pod. So a probe that fails proves nothing."""
        if self._adopted_at is None or not isinstance(self.stage, Admitted):
            return False
        return self.host.context.clock.real.monotonic() < self._adopted_at + ADOPTION_SECONDS

    # What the node asks

    def begin(self) -> None:
        if is_finished(self.pod) and "containerStatuses" not in self.pod["status"]:
            self.containers = []  # it was refused
        for container in self.containers:
            container.adopt()
        ignored = () if self._seen_at is None else self.host.runtime.ignored(self.pod)
        if ignored:
            self.record("Warning", "FieldsIgnored", f"This node's runtime does not act on {', '.join(ignored)}")
        self._apply_pod()
        self.refresh()
        self.step()

    def running(self) -> dict[Run, float]:
        """The runs that use something, and when each began."""
        return {
            each.run: each.state.started_at for each in self.containers if isinstance(each.state, Launched | Running)
        }

    def resting_run(self, container: str) -> Run | None:
        """The latest run of a container by the pod's status, for a worker that has left its pod alone so far."""
        return None

    def wake(self) -> None:
        """A fault is about to be injected. Only a worker that has left its pod alone so far has something to do."""

    def refuse(self, failure: PodFailure) -> None:
        self.containers = []
        self.record("Warning", *failure)
        self._failure = failure
        self.terminate(0)

    def update(self, pod: Pod, pending: PendingResize | None = None) -> None:
        """`pod` has the resources that are granted, and `pending` says why those are not the ones that it asks for."""
        old = self.pod
        self.pod = pod
        resize_changed = pending != self._pending_resize
        self._pending_resize = pending
        if resize_changed and pending is not None:
            self.record("Warning", f"Resize{pending.reason}", pending.message)
        shown = ("labels", "annotations", "deletionGracePeriodSeconds")
        metadata_changed = any(old["metadata"].get(name) != pod["metadata"].get(name) for name in shown)
        ended_by_server = is_finished(pod) and self.restarts_containers
        if pod["spec"] != old["spec"] or metadata_changed:
            self._apply_pod()
            self.refresh()
            self.step()
        elif resize_changed or ended_by_server or unmet_readiness_gates(pod) != unmet_readiness_gates(old):
            self._apply_pod()
            self.step()

    def refresh(self) -> None:
        """The pod, or something that it uses, has changed."""
        if self.restarts_containers and self.host.may_start(self.pod):
            self._setup.request()

    def terminate(self, grace: float, failure: PodFailure | None = None) -> None:
        self._begin_termination(grace, failure)
        self.step()

    def suspend(self, most: float) -> None:
        """Stop for a shutdown of the agent. A pod that may not restart fails, because its work was cut short."""
        if not self.restarts_containers:
            self.terminate(most)
        elif self.policy == "Never" and any(container.alive for container in self.containers):
            self.terminate(min(self.grace, most), SHUTDOWN)
        else:
            self._begin_termination(min(self.grace, most), resumes=True)
            self.step()

    def close(self) -> None:
        """Let go of every task and timer, and leave the containers as they are."""
        self._stop_starting()
        for container in self.containers:
            container.close()
        self.sandbox.close()

    def local_status(self) -> LocalStatus | None:
        is_held_back = self._hold is not None and self._hold.callback is not None  # the timer has yet to fire
        if is_held_back:
            return None
        return LocalStatus(self.status(), isinstance(self.stage, Finished))

    def status(self) -> Object:
        """The fields of the pod's status that the node owns."""
        if self.containers:
            status = lifecycle_status(self.pod, self.stage, self.containers, has_sandbox=bool(self._ip))
            host_ip = self.host.machine.host_ip(self._ip)
            status |= {"hostIP": host_ip, "hostIPs": [{"ip": host_ip}]}
            disruption = disruption_of(self._failure)
            if disruption is not None:
                status["conditions"].append(disruption)
            if self.restarts_containers:
                status["conditions"] += self._resize_conditions()
        else:
            status = {"phase": "Failed"}
        status["startTime"] = self._start_time
        if self._ip:
            status |= {"podIP": self._ip, "podIPs": [{"ip": self._ip}]}
        # A deletion is a new generation, which alone is not worth a write: the final status tells of it.
        generation = self.pod["metadata"].get("generation") if isinstance(self.stage, Finished) else self._generation
        if generation:
            status["observedGeneration"] = generation
        if self._failure is not None:
            status |= {name: text for name, text in self._failure._asdict().items() if text}
        return status

    def container(self, name: str) -> ContainerWorker | None:
        return next((container for container in self.containers if container.name == name), None)

    # What the sandbox, the setup and the containers tell and ask

    def source(self, source: Source) -> Object | None:
        return self.host.source(self.pod["metadata"]["namespace"], source)

    def field(self, selector: Object, container: str = "") -> str:
        if "resourceFieldRef" in selector:
            return resource_field(self.pod, selector["resourceFieldRef"], container, self.host.machine.capacity)
        addresses = {"podIP": self._ip, "hostIP": self.host.machine.host_ip(self._ip)}
        return pod_field(self.pod, dig(selector, "fieldRef", "fieldPath") or "", addresses)

    def exited(self, run: Run, exit: Exit) -> None:
        container = self.container(run.container)
        if container and container.run == run:
            container.exited(exit)

    def sandbox_lost(self) -> None:
        if self.restarts_containers and any(each.has_run or each.alive for each in self.containers):
            self.stage = Admitted()
            self._lost_sandbox = True
            for container in self.containers:
                if container.starting and not container.alive:
                    container.cancel_start()
            self.step()

    def image_found(self, container: str, image_id: str) -> None:
        found = self.container(container)
        if found:
            found.image_id = image_id

    def record_event(self, container: str, severity: Severity, reason: str, message: str) -> None:
        (self.container(container) or self).record(severity, reason, message)

    def probes_changed(self) -> None:
        for container in self.containers:
            container.resume_probes()

    def usage_changed(self) -> None:
        if self.tracked is not None:
            self.host.status_changed(self.tracked)  # which has the node look at its room

    def prepared(self, ip: str) -> None:
        """The sandbox has its network and its volumes, so containers may start."""
        blocked = [container for container in self.containers if container.blocked]
        resizing = [container for container in self.containers if container.resizing]
        self._resize_error = ""
        if isinstance(self.stage, Admitted) or blocked or resizing or ip != self._ip:
            self._ip = ip
            self.stage = Active()
            for container in resizing:
                container.resized()
            for container in blocked:
                container.unblock()
            self.step()

    def not_prepared(self, error: Blocked) -> None:
        self.record("Warning", error.reason, error.message)
        if error.reason == RESIZE_ERROR:
            self._resize_error = error.message
            self.stage = Active()  # all else is set up, so an adopted pod's containers may restart meanwhile
            self.step()
        elif isinstance(self.stage, Admitted):
            first = self.containers[0]
            if not first.has_run and not first.alive:
                first.wait(Waiting(message=error.message))
            self.step()

    def record(self, severity: Severity, reason: str, message: str, field_path: str = "") -> None:
        self.host.record(self.pod, self.tracked, severity, reason, message, field_path)

    def step(self) -> None:
        """The kubelet's `syncPod`: start or stop whatever is due, and then report the status."""
        if self.restarts_containers and order.work_is_done(self.containers, self.policy):
            self._begin_termination(self.grace)
        if self._lost_sandbox and self.restarts_containers and not any(each.alive for each in self.containers):
            self._reset_for_new_sandbox()
        match self.stage:
            case Active() if not self._lost_sandbox:
                self._start_containers()
            case Terminating():
                self._stop_containers(self.stage)
        self._update_status()

    # The stages

    def _apply_pod(self) -> None:
        """Act on what the pod object says."""
        pod = self.pod
        clock = self.host.context.clock
        if is_deleting(pod):
            self._begin_termination(_grace_left(pod, clock.now()))
        elif is_finished(pod) or self._failure is not None:
            self._begin_termination(self.grace)
        elif self.restarts_containers:
            self._generation = pod["metadata"].get("generation")
            self._update_specs()
            if self._deadline is not None:
                self._deadline.cancel()
            seconds = pod["spec"].get("activeDeadlineSeconds")
            if seconds:
                seconds_left = parse_time(self._start_time) + seconds - clock.now()
                self._deadline = clock.call_later(seconds_left, self._deadline_exceeded)

    def _update_specs(self) -> None:
        for spec, role, _ in containers_of(self.pod):
            container = self.container(spec["name"])
            if container:
                container.update_spec(spec)
            else:
                self.containers.append(ContainerWorker(self, spec, role, EMPTY))

    def _deadline_exceeded(self) -> None:
        self.record("Normal", *DEADLINE)
        self.terminate(self.grace, DEADLINE)

    def _reset_for_new_sandbox(self) -> None:
        """What init containers and sidecars had set up went with the sandbox, so all begins again, in order."""
        self._lost_sandbox = False
        for container in order.to_run_again(self.containers, self.policy):
            container.reset_for_new_sandbox()

    def _resize_conditions(self) -> list[Object]:
        conditions = [] if self._pending_resize is None else [self._pending_resize.condition()]
        if any(container.resizing for container in self.containers):
            fault = {"reason": "Error", "message": self._resize_error} if self._resize_error else {}
            conditions.append({"type": IN_PROGRESS, "status": "True", **fault})
        return conditions

    def _start_containers(self) -> None:
        for container in order.due(self.containers, self.policy):
            container.start()
            if container.starting and dig(container.spec, "lifecycle", "postStart"):
                break
        main_containers = (each for each in self.containers if each.role is ContainerRole.MAIN)
        if self._seen_at is not None and all(each.has_run for each in main_containers):
            self.host.context.pod_start_seconds.observe(self.host.context.clock.monotonic() - self._seen_at)
            self._seen_at = None

    def _begin_termination(self, grace: float, failure: PodFailure | None = None, *, resumes: bool = False) -> None:
        kill_at = self.host.context.clock.monotonic() + grace
        match self.stage:
            case Admitted() | Active() | Suspended():
                self._failure = self._failure or failure
                self.stage = Terminating(kill_at, resumes)
            case Terminating():
                self.stage = Terminating(min(kill_at, self.stage.kill_at), resumes and self.stage.resumes)
            case Finished():
                return
        self._stop_starting()

    def _stop_starting(self) -> None:
        self._setup.cancel()
        for timer in (self._hold, self._deadline):
            if timer is not None:
                timer.cancel()
        self._hold = self._deadline = None
        for container in self.containers:
            container.cancel_start()

    def _stop_containers(self, stage: Terminating) -> None:
        in_turn = order.next_to_stop(self.containers)
        for container in self.containers:
            container.stop(stage.kill_at, replace=stage.resumes, has_turn=container in in_turn)
        if any(container.alive for container in self.containers):
            return
        if stage.resumes:
            self._reset_for_new_sandbox()
        self.stage = Suspended() if stage.resumes else self._finish()
        self.close()
        self.host.stopped(self.pod)

    def _finish(self) -> Finished:
        initialized = not order.incomplete(self.containers)
        for container in self.containers:
            container.conclude(initialized=initialized)
        if is_finished(self.pod):
            return Finished(self.pod["status"]["phase"])
        return Finished("Failed" if self._failure else order.final_phase(self.containers))

    def _update_status(self) -> None:
        """Report the status, but hold it back for up to HOLD_SECONDS while a first start is under way."""
        first_start = any(container.starts_anew for container in self.containers)
        if first_start or (self._setup.busy and not self._ip):
            self._hold = self._hold or self.host.context.clock.call_later(HOLD_SECONDS, self._save_and_report)
        elif self._hold is not None:
            self._hold.cancel()
            self._hold = None
        self._save_and_report()

    def _save_and_report(self) -> None:
        self.sandbox.save()
        if self.tracked is not None:
            self.host.status_changed(self.tracked)


def _grace_left(pod: Pod, now: float) -> float:
    """A node that hears of a deletion late does not start its grace period afresh."""
    granted = max(pod["metadata"].get("deletionGracePeriodSeconds", 0), 1)
    left = parse_time(pod["metadata"]["deletionTimestamp"]) + 1 - now  # the stamp is rounded down
    return min(granted, max(left, LATE_GRACE))
