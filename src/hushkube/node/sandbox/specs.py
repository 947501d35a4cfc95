"""Questions that runtimes ask of a pod's spec."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod


class ContainerRole(StrEnum):
    """What kind of container it is, which decides when it starts, restarts and stops."""

    INIT = "init"
    SIDECAR = "sidecar"
    MAIN = "main"
    EPHEMERAL = "ephemeral"


SPEC_FIELD = {
    ContainerRole.INIT: "initContainers",
    ContainerRole.SIDECAR: "initContainers",
    ContainerRole.MAIN: "containers",
    ContainerRole.EPHEMERAL: "ephemeralContainers",
}
STATUS_FIELD = {role: f"{field[:-1]}Statuses" for role, field in SPEC_FIELD.items()}


def containers_of(pod: Pod) -> Iterator[tuple[Container, ContainerRole, Object]]:
    """Each container's spec, role and status, in the order in which they start."""
    for role in (ContainerRole.INIT, ContainerRole.MAIN, ContainerRole.EPHEMERAL):
        statuses = {status.get("name"): status for status in dig(pod, "status", STATUS_FIELD[role]) or ()}
        for spec in dig(pod, "spec", SPEC_FIELD[role]) or ():
            sidecar = role is ContainerRole.INIT and spec.get("restartPolicy") == "Always"
            yield spec, ContainerRole.SIDECAR if sidecar else role, statuses.get(spec["name"], EMPTY)


def spec_of(pod: Pod, container: str) -> Container:
    return next(spec for spec, _, _ in containers_of(pod) if spec["name"] == container)


def fields_set(holder: Object, paths: Sequence[str], prefix: str) -> Iterator[str]:
    """Those of the dotted paths that have a value, each with the prefix."""
    return (prefix + path for path in paths if dig(holder, *path.split(".")))


def needs_restart(running_with: Object, container: Container) -> bool:
    """Whether the container's `resizePolicy` forbids to give it its resources while it runs with those."""
    return any(
        dig(running_with, side, policy["resourceName"]) != dig(container, "resources", side, policy["resourceName"])
        for policy in container.get("resizePolicy", ())
        if policy["restartPolicy"] == "RestartContainer"
        for side in ("requests", "limits")
    )


def as_hostname(name: str) -> str:
    """A pod's or a node's name, cut to the length of a DNS label."""
    return name[:63].rstrip(".-")
