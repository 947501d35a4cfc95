"""The seam between a pod worker and the node agent above it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod
    from hushkube.api.objects import Object
    from hushkube.api.semantics.references import Source
    from hushkube.client.events import Severity
    from hushkube.node.context import NodeContext
    from hushkube.node.sandbox.protocol import Runtime
    from hushkube.node.status.machine import Machine
    from hushkube.node.status.reporter import Tracked


class PodHost(Protocol):
    """What a pod worker needs of its node."""

    context: NodeContext
    machine: Machine

    @property
    def runtime(self) -> Runtime: ...

    def source(self, namespace: str, source: Source) -> Object | None:
        """A ConfigMap or Secret that one of the node's pods uses, if it exists."""

    def may_start(self, pod: Pod) -> bool:
        """Whether the pod's sandbox may be set up now."""

    def status_changed(self, tracked: Tracked) -> None:
        """The pod's status may differ from the server's copy."""

    def stopped(self, pod: Pod) -> None:
        """None of the pod's containers runs any more, and this agent will start none."""

    def record(
        self, obj: Object, about: Tracked | None, severity: Severity, reason: str, message: str, field_path: str = ""
    ) -> None:
        """Record an event, unless the object that it is about has been deleted."""
