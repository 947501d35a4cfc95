"""What the parts of `Cluster` share."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hushkube.api.wellknown import TESTING_PATH
from hushkube.client.blocking import BlockingClient
from hushkube.testing.alarm import Alarm
from hushkube.testing.errors import ClusterError, as_cluster_error
from hushkube.testing.launcher import ClusterHost

if TYPE_CHECKING:
    from hushkube.testing.operators import Operator
    from hushkube.testing.webhooks import WebhookRouter


@dataclass
class Running:
    """All that a cluster has only while it runs."""

    host: ClusterHost
    folder: Path
    client: BlockingClient
    webhook_urls: tuple[str, ...]
    """Of the local webhook servers that its objects may name."""
    alarm: Alarm = field(default_factory=Alarm)
    operators: list[Operator] = field(default_factory=list)
    router: WebhookRouter | None = None


class ClusterPart:
    """The base of each group of `Cluster`'s methods."""

    _running: Running | None = None

    @property
    def _now(self) -> Running:
        if self._running is None:
            raise ClusterError("this cluster is not running: use it inside `with` or `async with`")
        return self._running

    def _control(self, action: str, **fields: object) -> Any:
        with as_cluster_error():
            return self._now.client.request("POST", TESTING_PATH + action, fields, seconds=None)
