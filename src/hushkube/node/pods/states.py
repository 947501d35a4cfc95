"""The stages of a pod and the states of a container, and how the latter read and write as a ContainerStatus."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api.objects import EMPTY, Object, is_finished, parse_time, timestamp
from hushkube.node.sandbox.specs import ContainerRole

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod

CREATING = "ContainerCreating"
INITIALIZING = "PodInitializing"


@dataclass(frozen=True, slots=True)
class Admitted:
    """The sandbox is being set up. After a restart of the agent, containers may be running in it already."""


@dataclass(frozen=True, slots=True)
class Active:
    """Containers are started and restarted."""


@dataclass(frozen=True, slots=True)
class Terminating:
    """The containers are being stopped."""

    kill_at: float  # only ever moves earlier
    resumes: bool = False
    """The agent is stopping, and the next one will start the containers again."""


@dataclass(frozen=True, slots=True)
class Suspended:
    """Stopped until the next agent starts."""


@dataclass(frozen=True, slots=True)
class Finished:
    """No container runs or will run again."""

    phase: str


Stage = Admitted | Active | Terminating | Suspended | Finished


class PodFailure(NamedTuple):
    """Why the node fails a pod, whatever its containers return."""

    reason: str
    message: str


DEADLINE = PodFailure("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
SHUTDOWN = PodFailure("Terminated", "Pod was terminated in response to imminent node shutdown.")
EVICTED = "Evicted"
LOW_ON_RESOURCE = "The node was low on resource: "
"""How the message of an eviction begins if the node's shortage is its cause, and not a limit of the pod's own."""

_OWN_REASONS = (DEADLINE.reason, SHUTDOWN.reason, EVICTED)


def disruption_of(failure: PodFailure | None) -> Object | None:
    """The condition by which a Job's failure policy can tell the node's doing from a fault of the pod."""
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    if failure is not None and failure.reason == EVICTED and failure.message.startswith(LOW_ON_RESOURCE):
        return {**condition, "message": failure.message}
    return condition if failure == SHUTDOWN else None


def failure_of(pod: Pod) -> PodFailure | None:
    """The one in its status. Until a pod has finished, a reason that the node did not give is none."""
    status = pod.get("status", EMPTY)
    if status.get("reason") and (is_finished(pod) or status["reason"] in _OWN_REASONS):
        return PodFailure(status["reason"], status.get("message", ""))
    return None


@dataclass(frozen=True, slots=True)
class Waiting:
    """The container does not run, and is due to."""

    reason: str = ""  # empty until there has been an attempt
    message: str = ""


@dataclass(frozen=True, slots=True)
class Launched:
    """Running, with its postStart hook not yet done. The API shows it as being created."""

    id: str
    started_at: float


@dataclass(frozen=True, slots=True)
class Running:
    """The container runs, and its postStart hook, if it has one, is done."""

    id: str
    started_at: float


@dataclass(frozen=True, slots=True)
class Exited:
    """A run has ended."""

    id: str
    code: int
    reason: str
    message: str
    started_at: float | None
    finished_at: float | None


State = Waiting | Launched | Running | Exited

NOT_YET_TRIED = Waiting()
AWAITING_SANDBOX = Waiting(INITIALIZING)
"""The pod has lost its sandbox, and this container waits for its turn in the next."""
NODE_SHUTDOWN = Waiting("NodeShutdown", "The node's agent was stopped. The container starts again with it.")
NEVER_RAN = Exited("", 137, "ContainerStatusUnknown", "The pod ended before the container had started", None, None)


class ContainerRecord:
    """All that the API shows of one container. It survives a restart of the agent by way of its ContainerStatus."""

    __slots__ = ("image", "image_id", "last", "ready", "resources", "restarts", "role", "spec", "started", "state")

    def __init__(self, spec: Container, role: ContainerRole, status: Object) -> None:
        self.spec = spec
        self.role = role
        self.image: str = status.get("image") or spec.get("image", "")
        """Of the current run. The spec may have moved on."""
        self.image_id: str = status.get("imageID", "")
        self.resources: Object = status.get("resources") or spec.get("resources", EMPTY)
        """Those that the current run has. The spec may have moved on."""
        self.restarts: int = status.get("restartCount", 0)
        ended = status.get("lastState", EMPTY).get("terminated")
        self.last = _read_exit(ended) if ended else None
        self.state = _read_state(status, self.last)
        self.started: bool = isinstance(self.state, Running) and status.get("started", True)
        self.ready: bool = self.started and status.get("ready", False)

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def alive(self) -> bool:
        return isinstance(self.state, Launched | Running)

    @property
    def has_run(self) -> bool:
        return self.last is not None or isinstance(self.state, Running | Exited)

    @property
    def awaits_sandbox(self) -> bool:
        """Whether its runs so far were in a sandbox that is gone."""
        return self.state in (AWAITING_SANDBOX, NODE_SHUTDOWN)

    @property
    def resizing(self) -> bool:
        return self.alive and self.resources != self.spec.get("resources", EMPTY)

    @property
    def succeeded(self) -> bool:
        return isinstance(self.state, Exited) and self.state.code == 0

    def wait(self, state: Waiting) -> None:
        if isinstance(self.state, Exited):
            self.last = self.state
        self.state = state

    def conclude(self, *, initialized: bool) -> None:
        """The pod has ended, so a container that waits to run never will."""
        if not isinstance(self.state, Waiting):
            return
        if self.last is not None:
            self.state = self.last
            self.last = None
        else:
            self.state = NEVER_RAN if initialized and self.role is ContainerRole.MAIN else NOT_YET_TRIED

    def status(self, *, initialized: bool) -> Object:
        known = self.last if isinstance(self.state, Waiting) else self.state
        status: dict[str, Any] = {
            "name": self.name,
            "state": _write_state(self.state, CREATING if initialized else INITIALIZING),
            "lastState": _write_state(self.last, "") if self.last else {},
            "ready": self.succeeded if self.role is ContainerRole.INIT else self.ready,
            "restartCount": self.restarts,
            "image": self.image,
            "imageID": self.image_id,
            "started": self.started,
        }
        if known is not None and known.id:
            status["containerID"] = known.id
            resources = self.resources if self.alive else self.spec.get("resources")
            if resources:
                status["resources"] = resources
        requests = self.spec.get("resources", EMPTY).get("requests")
        if requests:
            status["allocatedResources"] = requests
        return status


def _write_state(state: State, untried: str) -> Object:
    match state:
        case Waiting(reason, message):
            return {"waiting": _filled(reason=reason or untried, message=message)}
        case Launched():
            return {"waiting": {"reason": CREATING}}
        case Running():
            return {"running": {"startedAt": timestamp(state.started_at)}}
        case Exited():
            times = {"startedAt": state.started_at, "finishedAt": state.finished_at}
            details = _filled(reason=state.reason, message=state.message, containerID=state.id)
            stamps = {name: None if at is None else timestamp(at) for name, at in times.items()}
            return {"terminated": {"exitCode": state.code, **details, **stamps}}


def _filled(**fields: str) -> dict[str, str]:
    return {name: value for name, value in fields.items() if value}


def _read_state(status: Object, last: Exited | None) -> State:
    state = status.get("state", EMPTY)
    container_id = status.get("containerID", "")
    if "terminated" in state:
        return _read_exit(state["terminated"])
    if "running" in state:
        return Running(container_id, _read_time(state["running"], "startedAt") or 0.0)
    if container_id and (last is None or last.id != container_id):
        return Launched(container_id, 0.0)
    waiting = state.get("waiting", EMPTY)
    if waiting.get("reason") == INITIALIZING and last is not None:
        return AWAITING_SANDBOX
    if waiting.get("reason", CREATING) in (CREATING, INITIALIZING):
        return NOT_YET_TRIED
    return Waiting(waiting["reason"], waiting.get("message", ""))


def _read_exit(ended: Object) -> Exited:
    return Exited(
        id=ended.get("containerID", ""),
        code=ended.get("exitCode", 0),
        reason=ended.get("reason", ""),
        message=ended.get("message", ""),
        started_at=_read_time(ended, "startedAt"),
        finished_at=_read_time(ended, "finishedAt"),
    )


def _read_time(holder: Object, name: str) -> float | None:
    return parse_time(holder[name]) if holder.get(name) else None
