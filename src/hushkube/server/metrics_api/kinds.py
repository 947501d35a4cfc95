"""The group's two kinds, and the one switch that serves them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hushkube.api.kinds import NODE_METRICS, NODES, POD_METRICS, PODS, Kind
from hushkube.api.objects import Object
from hushkube.api.schema.objectmeta import NAME_FIELDS
from hushkube.server.link.hub import Hub

_TEXT = {"type": "string"}
_USAGE = {"type": "object", "additionalProperties": _TEXT}


@contextmanager
def serving_metrics(hub: Hub) -> Iterator[None]:
    """While the block lasts, the group is in discovery and answers. All further code loads with the first request."""
    catalog = hub.registry.catalog
    with catalog.serving(_Metrics(NODE_METRICS, NODES, hub)), catalog.serving(_Metrics(POD_METRICS, PODS, hub)):
        yield


class _Metrics:
    def __init__(self, kind: Kind[Any], subject: Kind[Any], hub: Hub) -> None:
        self.kind = kind
        self.subject = subject
        self.fields = NAME_FIELDS
        self._hub = hub

    async def compute(self, subjects: Sequence[Object]) -> Sequence[Object]:
        from hushkube.server.metrics_api.objects import node_metrics, pod_metrics

        return await (pod_metrics if self.subject == PODS else node_metrics)(self._hub, subjects)

    def schema(self) -> Object:
        container = {"type": "object", "properties": {"name": _TEXT, "usage": _USAGE}}
        own = {"containers": {"type": "array", "items": container}} if self.subject == PODS else {"usage": _USAGE}
        return {"type": "object", "properties": {"timestamp": {**_TEXT, "format": "date-time"}, "window": _TEXT, **own}}

    def columns(self) -> Sequence[Object]:
        from hushkube.server.metrics_api.objects import COLUMNS

        return COLUMNS

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        from hushkube.server.metrics_api.objects import cells_of

        return cells_of(obj)

    def row_conditions(self, obj: Object) -> Sequence[Object]:
        return ()
