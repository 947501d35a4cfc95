"""When each pod of a namespace was seen to reach each stage. The pods themselves are not kept."""

from __future__ import annotations

import time
from contextlib import aclosing
from dataclasses import dataclass

from hushkube.api.kinds import PODS
from hushkube.api.objects import Object, has_condition, is_deleting, is_finished
from hushkube.api.status import Expired
from hushkube.base.errors import FatalError
from hushkube.client.transport import HttpTransport


@dataclass(slots=True)
class Timeline:
    """When one pod was seen to reach each stage."""

    added: float
    node: str = ""
    scheduled: float | None = None
    running: float | None = None
    deleted: float | None = None


class Tracker:
    """Watches a namespace's pods, and keeps a Timeline for each."""

    def __init__(self, transport: HttpTransport, namespace: str) -> None:
        self._transport = transport
        self._path = PODS.path(namespace)
        self.pods: dict[str, Timeline] = {}
        self.started: list[float] = []
        self.gone: list[float] = []
        self.trouble = ""
        """The latest reason that a pod gave for not running."""

    async def follow(self, revision: str) -> None:
        try:
            while True:
                async with aclosing(self._transport.watch(self._path, {"resourceVersion": revision})) as events:
                    async for event in events:
                        self._note(event["type"], event["object"], time.monotonic())
                        revision = event["object"]["metadata"]["resourceVersion"]
        except Expired:
            raise FatalError("the benchmark's watch fell behind the cluster, so its times would be wrong") from None

    def _note(self, change: str, pod: Object, now: float) -> None:
        name = pod["metadata"]["name"]
        status = pod["status"]
        timeline = self.pods.get(name) or self.pods.setdefault(name, Timeline(now))
        if timeline.scheduled is None and pod["spec"].get("nodeName"):
            timeline.node = pod["spec"]["nodeName"]
            timeline.scheduled = now
        if timeline.deleted is None and (change == "DELETED" or is_deleting(pod)):
            timeline.deleted = now
        if change == "DELETED":
            self.gone.append(now)
        elif timeline.running is None and status.get("phase") == "Running" and has_condition(pod, "Ready"):
            timeline.running = now
            self.started.append(now)
        elif timeline.deleted is None and is_finished(pod):
            raise FatalError(f"pod {name} ended ({status['phase']}) when it should run: {status.get('message', '')}")
        elif timeline.running is None:
            waiting = (container["state"].get("waiting", {}) for container in status.get("containerStatuses", ()))
            reasons = (holder.get("message") for holder in (*waiting, *status.get("conditions", ())))
            self.trouble = next(filter(None, reasons), self.trouble)
