"""The cluster that a test holds."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from hushkube.api.status import ApiError
from hushkube.api.wellknown import OWN_CLIENT
from hushkube.client.blocking import BlockingClient
from hushkube.client.credentials import Credentials
from hushkube.node.runtimes.table import HOST_NETWORKS, RUNTIMES, TEST_RUNTIMES
from hushkube.testing.diagnosis import diagnose
from hushkube.testing.errors import ClusterError, ClusterWarning, as_cluster_error
from hushkube.testing.failure_calls import FailureCalls
from hushkube.testing.launcher import the_host
from hushkube.testing.node_calls import NodeCalls
from hushkube.testing.noise import QuietCheck, RequestCount, request_counts
from hushkube.testing.object_calls import ObjectCalls
from hushkube.testing.operator_calls import OperatorCalls
from hushkube.testing.running import Running
from hushkube.testing.snapshots import Snapshot

if TYPE_CHECKING:
    from hushkube.testing.awaitable import AsyncCluster

MAX_NODES = {name: RUNTIMES[name].max_test_nodes for name in TEST_RUNTIMES}
_USER_OF_WITH = 3


def _check_devices(devices: Sequence[str], runtime: str) -> None:
    from hushkube.node.runtimes.hollow.devices import parse_drivers

    if not isinstance(devices, list | tuple) or not all(isinstance(text, str) for text in devices):
        raise TypeError(f"devices must be a list such as ['gpu.example.com=8'], not {devices!r}")
    if runtime != "hollow":
        raise ValueError(f"devices need the runtime 'hollow', not {runtime!r}")
    parse_drivers(devices)


def _check_host_network(host_network: str, runtime: str) -> None:
    if host_network not in HOST_NETWORKS:
        raise ValueError(f"host_network must be {' or '.join(map(repr, HOST_NETWORKS))}, not {host_network!r}")
    if host_network == "node" and "--host-network" not in RUNTIMES[runtime].flags:
        raise ValueError(f"a node's own network needs a runtime that runs pods, such as 'image', not {runtime!r}")


class Cluster(ObjectCalls, NodeCalls, FailureCalls, OperatorCalls):
    """A cluster in memory, on a free port of loopback. It runs inside `with` or `async with`.

    Its nodes are `node-0` and so on. `controllers` is as for `hushkube up --controllers`. `images` are archives
    that the runtime `image` loads first. By default it has one node and all controllers. With `envtest` it has none
    of either by default, and answers as kube-apiserver does when envtest starts it. With a `snapshot` it starts with
    that one's objects, and by default with its nodes and controllers. With `ingress` it serves Ingresses, at the
    free ports that their status shows. Each hollow node advertises `devices`, such as
    `["gpu.example.com=8,memory=80Gi"]`. With `simulate_pods`, real nodes run only the chosen pods and simulate
    the others. With `kwok_nodes`, a Node that has kwok's annotation comes alive. `host_network` is as for
    `hushkube up --host-network`.
    """

    def __init__(
        self,
        nodes: int | None = None,
        *,
        runtime: Literal["hollow", "image", "process"] = "hollow",
        controllers: str | None = None,
        images: Sequence[str | os.PathLike[str]] = (),
        ingress: bool = False,
        devices: Sequence[str] = (),
        simulate_pods: bool = False,
        host_network: Literal["machine", "node"] = "machine",
        kwok_nodes: bool = False,
        envtest: bool = False,
        snapshot: Snapshot | None = None,
    ) -> None:
        defaults: dict[str, Any] = {"nodes": 0, "controllers": ""} if envtest else {"nodes": 1, "controllers": "*"}
        if snapshot is not None:
            if not isinstance(snapshot, Snapshot):
                raise TypeError(f"snapshot must be what Cluster.snapshot() returned, not {snapshot!r}")
            defaults = dict(snapshot._options)
            envtest = envtest or defaults["envtest"]
            ingress = ingress or defaults["ingress"]
            devices = devices or defaults["devices"]
            kwok_nodes = kwok_nodes or defaults["kwok_nodes"]
        if nodes is None:
            nodes = defaults["nodes"]
        if controllers is None:
            controllers = defaults["controllers"]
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
        if simulate_pods and RUNTIMES[runtime].simulated:
            raise ValueError(
                f"simulate_pods needs a runtime that can run pods for real, such as 'image', not {runtime!r}"
            )
        _check_host_network(host_network, runtime)
        if devices:
            _check_devices(devices, runtime)
        self._options = {
            "nodes": nodes,
            "runtime": runtime,
            "controllers": controllers,
            "images": [os.path.abspath(archive) for archive in images],
            "envtest": bool(envtest),
            "ingress": bool(ingress),
            "devices": list(devices),
            "simulate_pods": bool(simulate_pods),
            "host_network": host_network,
            "kwok_nodes": bool(kwok_nodes),
        }
        self._snapshot = snapshot
        self._switching = threading.Lock()

    def __enter__(self) -> Self:
        with self._switching:
            if self._running is not None:
                raise ClusterError("this cluster is already running")
            host = the_host()
            snapshot = self._snapshot
            if snapshot is not None and snapshot._host is not host:
                raise ClusterError("a snapshot can be used only in the process that took it")
            answer = host.ask({"start": {**self._options, "snapshot": snapshot and snapshot._name}})
            client = BlockingClient(Credentials(answer["server"], answer["ca"], answer["token"]), OWN_CLIENT)
            self._running = Running(host, Path(answer["folder"]), client, snapshot._webhook_urls if snapshot else ())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        with self._switching:
            running = self._running
            if running is None:
                return
            try:
                if isinstance(error, Exception):
                    error.add_note(self.diagnosis())
                elif error is None:
                    self._report_unnoticed()
            finally:
                for operator in running.operators:
                    operator.kill()
                self._running = None
                if error is None or running.host.is_usable:
                    running.host.ask({"stop": str(running.folder)})

    def _report_unnoticed(self) -> None:
        """A test must not pass in silence with a dead operator, or with a failure that never happened."""
        __tracebackhide__ = True
        if not self._now.alarm.was_heard:
            self._now.alarm.check()
        with suppress(ClusterError):  # if the host has ended, stopping the cluster says so
            for message in self._unused_rules():
                warnings.warn(message, ClusterWarning, _USER_OF_WITH)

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

    def snapshot(self) -> Snapshot:
        """The objects and the clock, once the controllers have done what they can. `Cluster(snapshot=)` takes it."""
        running = self._now
        if self._options["runtime"] != "hollow":
            raise ClusterError("a snapshot needs hollow nodes: it could not hold real pods' processes and files")
        name = running.host.ask({"snapshot": str(running.folder)})["name"]
        return Snapshot(running.host, name, self._options, running.webhook_urls)

    def requests(self) -> list[RequestCount]:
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
        self._now.alarm.check()  # a dead operator is quiet too

    def diagnosis(self) -> str:
        """What is not ready or is stuck, the latest refusals and events, and each operator's last output."""
        running = self._now
        report = f"The cluster does not answer. Its log:\n{running.host.log()}"
        with suppress(ApiError, ClusterError):
            report = "\n".join((diagnose(running.client), *self._unused_rules()))
        return "\n".join((report, *map(str, running.operators)))
