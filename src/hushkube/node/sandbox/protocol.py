"""The seam between a pod's life, which is the same everywhere, and what its containers are."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from hushkube.api.objects import Object
from hushkube.link.messages import Channel, Exec, Logs

if TYPE_CHECKING:
    import asyncio

    from hushkube.api.generated.types import Container, Pod
    from hushkube.api.semantics.references import Source
    from hushkube.client.events import Severity
    from hushkube.node.sandbox.meter import Meter

Purpose = Literal["startup", "liveness", "readiness", "postStart", "preStop"]
HOOKS = ("postStart", "preStop")
NETWORK_ACTIONS = ("httpGet", "tcpSocket", "grpc")
Output = AsyncGenerator[tuple[Channel, bytes]]


class Run(NamedTuple):
    """One life of a container. `attempt` is its restart count."""

    container: str
    attempt: int


class Launch(NamedTuple):
    """All that a runtime needs to start one run of a container."""

    run: Run
    spec: Container
    argv: Sequence[str]
    """`command` and `args`, expanded."""
    variables: Mapping[str, str]


class Exit(NamedTuple):
    """How and when a run ended."""

    code: int
    at: float
    reason: str = ""
    """Only if the code does not tell it."""
    message: str = ""


class HandlerResult(NamedTuple):
    """The outcome of a probe or a hook."""

    ok: bool
    message: str = ""
    steady: bool = False
    """Asking again gives the same, until the runtime calls `PodHandle.probes_changed`."""
    inconclusive: bool = False
    """The runtime could not ask, so this says nothing of the container."""
    errored: bool = False
    """It could not be carried out. For a probe that is worth a warning, and is not a failure."""
    warning: str = ""
    """What was odd about a success."""


# Reasons of `Blocked` that a pod worker treats in a way of their own
PULL_FAILED = "ErrImagePull"
BAD_NAME = "InvalidImageName"
NEVER_PULL = "ErrImageNeverPull"
RESIZE_ERROR = "ResizeError"


class Blocked(Exception):
    """A volume or a container cannot be set up for now. It is tried again when the pod or its sources change."""

    def __init__(self, reason: str, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.retry = retry
        """The cure may come unannounced, so it is also tried again with back-off."""


class StartFailed(Exception):
    """The container was made but its command did not start. It counts as a run."""

    def __init__(self, container_id: str, message: str) -> None:
        super().__init__(message)
        self.container_id = container_id
        self.message = message


class PodHandle(Protocol):
    """A pod, as its sandbox sees it. `exited` is never called from inside a method of the sandbox."""

    @property
    def pod(self) -> Pod:
        """With the resources that the node has granted, which a resize may not yet have changed."""

    def status(self) -> Object: ...

    def source(self, source: Source) -> Object | None:
        """A ConfigMap or Secret that the pod uses."""

    def field(self, selector: Object, container: str = "") -> str:
        """The value of a `fieldRef` or `resourceFieldRef`, given the object that holds it."""

    def exited(self, run: Run, exit: Exit) -> None: ...

    def sandbox_lost(self) -> None:
        """What earlier runs have set up, if there were any, is gone. None of them is left, or their exits follow."""

    def image_found(self, container: str, image_id: str) -> None:
        """For the run that is being started."""

    def record_event(self, container: str, severity: Severity, reason: str, message: str) -> None:
        """Record an event about a container, or with no name about the pod."""

    def probes_changed(self) -> None: ...

    def usage_changed(self) -> None:
        """A simulated container now takes more or less memory or disk, though its pod is the same."""

    def refresh(self) -> None:
        """Ask for another call of `Sandbox.prepare`."""


class Session(Protocol):
    """A command run in a container, or an attachment to the container's own."""

    def output(self) -> Output: ...

    async def write(self, data: bytes) -> None: ...

    def close_input(self) -> None: ...

    def resize(self, width: int, height: int) -> None: ...

    async def wait(self) -> int:
        """The exit code."""


class Sandbox(Protocol):
    """One pod's volumes, address and containers. The streams raise ApiError when they cannot be opened."""

    async def prepare(self) -> str:
        """Set up the network and the volumes, or bring them up to date, and return the pod's IP. Raises Blocked."""

    def service_variables(self) -> Mapping[str, str]:
        """Those that name the Services which the pod can reach."""

    async def start(self, launch: Launch) -> str:
        """Return the container's ID. A run that exists is adopted. If this is cancelled, nothing has started.

        Raises Blocked or StartFailed.
        """

    def adopt(self, run: Run, started_at: float) -> None:
        """Watch a run that an earlier agent started. If it has ended or is lost, its exit follows at once."""

    def stop(self, run: Run) -> None:
        """SIGTERM."""

    def kill(self, run: Run) -> None: ...

    async def run_handler(self, run: Run, purpose: Purpose, handler: Object) -> HandlerResult:
        """Carry out the `exec`, `httpGet`, `tcpSocket` or `grpc` of a probe or hook. Cancelling ends it.

        Its port is a number. An `httpGet` probe ends by itself after its `timeoutSeconds`.
        """

    async def has_stalled(self) -> bool:
        """Asked when a probe has timed out: whether that is the runtime's fault, and not the container's."""

    def logs(self, run: Run, request: Logs) -> Output: ...

    def session(self, run: Run, request: Exec) -> AbstractAsyncContextManager[Session]: ...

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]: ...

    def save(self) -> None:
        """Keep the pod with its present status, for `Runtime.saved` to return to the next agent."""

    def close(self) -> None:
        """Give up the address and all timers. Logs stay, and so does whatever still runs."""

    async def remove(self) -> None:
        """After `close`: leave nothing behind."""


class Runtime(Protocol):
    """Makes the sandboxes of one node's pods."""

    def saved(self) -> Iterable[Pod]: ...

    def sandbox(self, handle: PodHandle) -> Sandbox: ...

    def on_trouble(self, tell: Callable[[str], object]) -> None:
        """`tell` hears why the runtime cannot run pods, and an empty text once it can again."""

    def refusal(self, pod: Pod) -> tuple[str, str] | None:
        """The reason and the message, if this runtime will not run the pod."""

    def ignored(self, pod: Pod) -> Sequence[str]:
        """The fields that this pod sets and this runtime does not act on."""

    def meter(self) -> Meter:
        """Its code is loaded by this call, so that a node which nobody asks does without it."""

    def takes_room(self, pod: Pod) -> bool:
        """Whether the pod can use any memory or disk, so that the node has to watch out."""
