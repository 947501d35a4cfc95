"""What all the nodes of one process have in common, so that each further node costs little."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import Any, Protocol
from urllib.parse import urlsplit

from hushkube.api.objects import Object, T, controller_of, share
from hushkube.api.semantics.tight_pods import tightened
from hushkube.base.tasks import spawn, task_group
from hushkube.client.events import EventCorrelator
from hushkube.node.settings import Uplink

REMEMBERED_OWNERS = 1024


class RuleSink(Protocol):
    """Takes the PodRules that a transport hears of."""

    def changed(self, obj: Object) -> None: ...

    def removed(self, uid: str) -> None: ...

    def keep_only(self, uids: Collection[str]) -> None: ...


class NodeContext:
    """The client, clock, task group and event series that the nodes of one process share."""

    def __init__(self, uplink: Uplink, tasks: asyncio.TaskGroup, closing: ExitStack, *, normal_events: bool) -> None:
        self.uplink = uplink
        self.env = uplink.env
        self.clock = uplink.env.clock
        self.spawn = partial(spawn, tasks)
        """Start a task that ends by itself, or that its starter cancels when it closes."""
        self.on_close: Callable[[Callable[[], object]], object] = closing.callback
        self.events = EventCorrelator("kubelet", uplink.env)
        self.normal_events = normal_events
        self.rules: RuleSink | None = None
        """None unless the nodes simulate pods."""
        self.outage_logged = False
        """So that a fleet with many links says it once."""
        self.api_variables = _api_variables(uplink.server)
        self.pod_start_seconds = uplink.env.metrics.histogram(
            "kubelet_pod_start_duration_seconds", "From a node first seeing a pod to all its containers running."
        )
        self._latest_by_owner: OrderedDict[tuple[str, str], Object] = OrderedDict()

    def serve(self, service: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that runs until the nodes close."""
        task = self.spawn(service)
        self.on_close(task.cancel)
        return task

    def compact(self, obj: T, old: Object | None) -> T:
        """An equal object that shares what it can with its last copy and with its latest sibling."""
        owner = controller_of(obj)
        family = obj["kind"], owner["uid"] if owner else ""
        like = self._latest_by_owner.pop(family, None)
        if old is not None:
            like = {**old, "status": (like or old).get("status")}
        compacted: T = share(obj, like)
        if obj["kind"] == "Pod" and compacted is not like:
            compacted = tightened(compacted, old)
        self._latest_by_owner[family] = compacted
        if len(self._latest_by_owner) > REMEMBERED_OWNERS:
            self._latest_by_owner.popitem(last=False)
        return compacted


@asynccontextmanager
async def node_context(uplink: Uplink, *, normal_events: bool = True) -> AsyncIterator[NodeContext]:
    async with task_group() as tasks:
        with ExitStack() as closing:
            yield NodeContext(uplink, tasks, closing, normal_events=normal_events)


def _api_variables(server: str) -> dict[str, str]:
    """How a client library finds the API from a pod that cannot reach the `kubernetes` Service."""
    url = urlsplit(server)
    port = str(url.port or 443)
    return {
        "KUBERNETES_SERVICE_HOST": url.hostname or "",
        "KUBERNETES_SERVICE_PORT": port,
        "KUBERNETES_SERVICE_PORT_HTTPS": port,
    }
