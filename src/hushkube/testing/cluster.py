"""The cluster that a test holds."""

from __future__ import annotations

import builtins
import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from hushkube.api.status import ApiError, NotFound
from hushkube.api.wellknown import OWN_CLIENT, TESTING_PATH
from hushkube.client.blocking import BlockingClient
from hushkube.client.credentials import Credentials
from hushkube.node.runtimes.table import RUNTIMES, TEST_RUNTIMES
from hushkube.testing import objects
from hushkube.testing.diagnosis import diagnose
from hushkube.testing.errors import ClusterError, as_cluster_error
from hushkube.testing.launcher import ClusterHost, the_host
from hushkube.testing.noise import QuietCheck, RequestCount, request_counts
from hushkube.testing.objects import Reference, Source, Until

if TYPE_CHECKING:
    from hushkube.testing.awaitable import AsyncCluster

MAX_NODES = {name: RUNTIMES[name].max_test_nodes for name in TEST_RUNTIMES}


class _Running(NamedTuple):
    host: ClusterHost
    folder: Path
    client: BlockingClient


class Cluster:
    """A cluster in memory, on a free port of loopback. It runs inside `with` or `async with`.

    Its nodes are `node-0` and so on. `controllers` is as for `hushkube up --controllers`. `images` are archives
    that the runtime `image` loads first. By default it has one node and all controllers. With `envtest` it has none
    of either by default, and answers as kube-apiserver does when envtest starts it.
    """

    def __init__(
        self,
        nodes: int | None = None,
        *,
        runtime: Literal["hollow", "image", "process"] = "hollow",
        controllers: str | None = None,
        images: Sequence[str | os.PathLike[str]] = (),
        envtest: bool = False,
    ) -> None:
        if nodes is None:
            nodes = 0 if envtest else 1
        if controllers is None:
            controllers = "" if envtest else "*"
        if runtime not in MAX_NODES:
            raise ValueError(f"runtime must be {' or '.join(map(repr, TEST_RUNTIMES))}, not {runtime!r}")
        if type(nodes) is not int or not 0 <= nodes <= MAX_NODES[runtime]:
            raise ValueError(
                f"nodes must be a number from 0 to {MAX_NODES[runtime]} for {runtime} nodes, not {nodes!r}"
            )
        if not isinstance(controllers, str):
            raise TypeError(f"controllers must be one string, such as '*,-job', not {controllers!r}")
        if isinstance(images, str | os.PathLike):
            raise TypeError(f"images must be a list of archives, not {images!r}")
        if images and "--import-image" not in RUNTIMES[runtime].flags:
            raise ValueError(f"archives of images need the runtime 'image', not {runtime!r}")
        archives = [os.path.abspath(archive) for archive in images]
        self._options = {"nodes": nodes, "runtime": runtime, "controllers": controllers, "images": archives}
        self._options["envtest"] = bool(envtest)
        self._running: _Running | None = None
        self._switching = threading.Lock()

    def __enter__(self) -> Self:
        with self._switching:
            if self._running is not None:
                raise ClusterError("this cluster is already running")
            host = the_host()
            answer = host.ask({"start": self._options})
            client = BlockingClient(Credentials(answer["server"], answer["ca"], answer["token"]), OWN_CLIENT)
            self._running = _Running(host, Path(answer["folder"]), client)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._switching:
            if self._running is None:
                return
            if isinstance(error, Exception):
                error.add_note(self.diagnosis())
            running = self._running
            self._running = None
            if error is None or running.host.is_usable:
                running.host.ask({"stop": str(running.folder)})

    async def __aenter__(self) -> AsyncCluster:
        from hushkube.testing.awaitable import start

        return await start(self)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        from hushkube.testing.awaitable import stop

        await stop(self, error)

    @property
    def kubeconfig(self) -> Path:
        """A file with an administrator's credentials, which any client can load."""
        return self._now.folder / "kubeconfig"

    # Objects. A target is `KIND/NAME` or `KIND`, with any name for the kind that kubectl takes.

    def apply(self, *sources: Source, namespace: str = "default") -> builtins.list[dict[str, Any]]:
        """Apply files, folders or objects, and return what was stored, in the order given.

        `namespace` is for objects that name none.
        """
        with as_cluster_error():
            return objects.apply(self._now.client, sources, namespace)

    def get(self, target: str, *, namespace: str = "default") -> dict[str, Any]:
        return self._on_object("GET", target, namespace)

    def list(self, kind: str, *, namespace: str = "default", labels: str = "") -> builtins.list[dict[str, Any]]:
        """An empty `namespace` means all."""
        if "/" in kind:
            raise ClusterError(f"`list` takes a kind alone: use `get` for {kind}")
        with as_cluster_error():
            client = self._now.client
            return objects.listing(client, Reference.parse(client, kind, namespace), {"labelSelector": labels})[0]

    def delete(self, target: str, *, namespace: str = "default") -> None:
        """Ask for an object to be deleted, and its dependents after it. This does not wait."""
        self._on_object("DELETE", target, namespace, {"propagationPolicy": "Background"})

    def wait_for(
        self,
        target: str,
        until: Until = None,
        *,
        gone: bool = False,
        namespace: str = "default",
        labels: str = "",
        timeout: float = 10,
    ) -> Any:
        """Watch an object, or the list of a kind's objects, and return it as soon as `until` holds.

        `until` is a condition (`"Ready"`, `"Ready=False"`), a phase (`"Succeeded"`) or a function. A LookupError in
        the function means "not yet". Without `until`, it is enough to exist. Raises WaitTimeout.
        """
        __tracebackhide__ = True
        if gone and until is not None:
            raise ValueError("give either `until` or `gone`")
        if not (until is None or isinstance(until, str) or callable(until)):
            raise TypeError(f"`until` must be a condition, a phase or a function, not {until!r}")
        with as_cluster_error():
            client = self._now.client
            return objects.wait(client, Reference.parse(client, target, namespace), until, labels, gone, timeout)

    # Time and failure. Each of these returns once the controllers and hollow nodes have reacted.

    def advance(self, *, seconds: float = 0, minutes: float = 0, hours: float = 0, days: float = 0) -> None:
        """Let time pass at once for evictions, back-offs, probes, deadlines, TTLs and CronJobs."""
        self._control("advance", seconds=seconds + 60 * (minutes + 60 * (hours + 24 * days)))

    def kill_node(self, name: str) -> None:
        """The node is Ready=Unknown at once, and its pods become unready 8 s later."""
        self._control("kill-node", node=name)

    def freeze_node(self, name: str) -> None:
        """The node stops answering, which nobody notices for 8 s."""
        self._control("freeze-node", node=name)

    def revive_node(self, name: str) -> None:
        self._control("revive-node", node=name)

    def crash_container(self, pod: str, *, container: str = "", exit_code: int = 1, namespace: str = "default") -> None:
        """End a running container, by default the pod's first."""
        self._control("crash-container", pod=pod, container=container, exitCode=exit_code, namespace=namespace)

    def fail_probe(
        self,
        pod: str,
        probe: Literal["startup", "liveness", "readiness"],
        *,
        failing: bool = True,
        container: str = "",
        namespace: str = "default",
    ) -> None:
        """Fail each check of a probe, until this is called with `failing=False`. Its period and threshold apply."""
        self._control("fail-probe", pod=pod, probe=probe, failing=failing, container=container, namespace=namespace)

    def fail_requests(
        self, code: Literal[409, 429, 500], *, verb: str = "", resource: str = "", client: str = "", count: int = 1
    ) -> None:
        """Answer the next `count` matching requests with an error. The same call with `count=0` ends it early."""
        self._control("fail-requests", code=code, verb=verb, resource=resource, client=client, count=count)

    def drop_watches(self) -> None:
        """End every open watch."""
        self._control("drop-watches")

    def compact(self) -> None:
        """Forget all past changes, so that a watch or a paged list that resumes from before now gets 410."""
        self._control("compact")

    # What is going on

    def requests(self) -> builtins.list[RequestCount]:
        """The requests so far, most frequent first. Those of this object's own methods are not counted."""
        with as_cluster_error():
            return request_counts(self._now.client)

    @contextmanager
    def expect_quiet(
        self, *, seconds: float = 1, client: str | None = None, ignore: Collection[str] = ()
    ) -> Iterator[None]:
        """Raise NotQuiet if there is any request but a watch during the block, which lasts at least `seconds`.

        `client` limits this to one client, which must have been seen. `ignore` names resources, such as `leases`.
        """
        spell = QuietCheck(self._now.client, seconds, client, ignore)
        yield
        spell.check()

    def diagnosis(self) -> str:
        """The pods that are not ready, with what they wait for, and the recent events."""
        with suppress(ApiError):
            return diagnose(self._now.client)
        return f"The cluster does not answer. Its log:\n{self._now.host.log()}"

    @property
    def _now(self) -> _Running:
        if self._running is None:
            raise ClusterError("this cluster is not running: use it inside `with` or `async with`")
        return self._running

    def _on_object(self, method: str, target: str, namespace: str, body: object = None) -> dict[str, Any]:
        with as_cluster_error():
            client = self._now.client
            reference = Reference.parse(client, target, namespace)
            try:
                answer: dict[str, Any] = client.request(method, reference.path(named=True), body)
            except NotFound:
                raise NotFound(objects.absence(client, reference)) from None
            return answer

    def _control(self, action: str, **fields: object) -> None:
        with as_cluster_error():
            self._now.client.request("POST", TESTING_PATH + action, fields, seconds=None)
