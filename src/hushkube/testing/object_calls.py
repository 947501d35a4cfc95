"""The methods of `Cluster` that read and write objects."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from hushkube.api.kinds import PODS
from hushkube.testing import objects, writes
from hushkube.testing.errors import ClusterError, as_cluster_error
from hushkube.testing.objects import Reference, Until
from hushkube.testing.running import ClusterPart
from hushkube.testing.writes import PatchKind, Source


class ObjectCalls(ClusterPart):
    """A target is `KIND/NAME` or `KIND`, with any name for the kind that kubectl takes."""

    def apply(
        self, *sources: Source, namespace: str = "default", status: bool | None = None
    ) -> builtins.list[dict[str, Any]]:
        """Apply files, folders or objects, and return what was stored, in the order given.

        `namespace` is for objects that name none. `status` says whether to write an object's status too.
        """
        router = self._now.router
        with as_cluster_error():
            return writes.apply(self._now.client, sources, namespace, status=status, router=router)

    def patch(
        self,
        target: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        type: PatchKind = "merge",
        subresource: str = "",
        namespace: str = "default",
    ) -> dict[str, Any]:
        """As `kubectl patch`. With the type `json`, the patch is a list of operations."""
        with as_cluster_error():
            return writes.patch(self._now.client, self._reference(target, namespace), patch, type, subresource)

    def patch_status(self, target: str, status: Mapping[str, Any], *, namespace: str = "default") -> dict[str, Any]:
        """Merge fields into an object's status, as its controller would. A field that is None is removed."""
        return self.patch(target, {"status": status}, subresource="status", namespace=namespace)

    def get(self, target: str, *, namespace: str = "default") -> dict[str, Any]:
        with as_cluster_error():
            return writes.on_object(self._now.client, "GET", self._reference(target, namespace))

    def list(self, kind: str, *, namespace: str = "default", labels: str = "") -> builtins.list[dict[str, Any]]:
        """An empty `namespace` means all."""
        if "/" in kind:
            raise ClusterError(f"`list` takes a kind alone: use `get` for {kind}")
        with as_cluster_error():
            client = self._now.client
            return objects.listing(client, Reference.parse(client, kind, namespace), {"labelSelector": labels})[0]

    def delete(
        self,
        target: str,
        *,
        namespace: str = "default",
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        grace_seconds: int | None = None,
        preconditions: Mapping[str, str] | None = None,
    ) -> None:
        """Ask for an object to be deleted, by default with its dependents after it. This does not wait."""
        options = {
            "propagationPolicy": propagation,
            "gracePeriodSeconds": grace_seconds,
            "preconditions": preconditions,
        }
        with as_cluster_error():
            writes.on_object(self._now.client, "DELETE", self._reference(target, namespace), options)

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
        the function means "not yet". Without `until`, it is enough to exist. Raises WaitTimeout or OperatorExited.
        """
        __tracebackhide__ = True
        if gone and until is not None:
            raise ValueError("give either `until` or `gone`")
        if not (until is None or isinstance(until, str) or callable(until)):
            raise TypeError(f"`until` must be a condition, a phase or a function, not {until!r}")
        with as_cluster_error():
            client = self._now.client
            return objects.wait(
                client, Reference.parse(client, target, namespace), until, labels, gone, timeout, self._now.alarm
            )

    def events(self, target: str = "", *, namespace: str = "default") -> builtins.list[dict[str, Any]]:
        """The events of a namespace, or those about one object or kind, oldest first."""
        with as_cluster_error():
            if not target:
                return objects.events_in(self._now.client, namespace)
            return objects.events_about(self._now.client, self._reference(target, namespace))

    def logs(self, pod: str, *, container: str = "", previous: bool = False, namespace: str = "default") -> str:
        reference = Reference(PODS, namespace, pod.removeprefix("pod/"))
        with as_cluster_error():
            return objects.logs(self._now.client, reference, container, previous=previous)

    def _reference(self, target: str, namespace: str) -> Reference:
        return Reference.parse(self._now.client, target, namespace)
