"""Questions that runtimes ask of a pod's spec."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from hushkube.api.objects import EMPTY, Object, dig


class ContainerRole(StrEnum):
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


def containers_of(pod: Object) -> Iterator[tuple[Object, ContainerRole, Object]]:
    """Each container's spec, role and status, in the order in which they start."""
    for role in (ContainerRole.INIT, ContainerRole.MAIN, ContainerRole.EPHEMERAL):
        statuses = {status.get("name"): status for status in pod.get("status", EMPTY).get(STATUS_FIELD[role], ())}
        for spec in pod["spec"].get(SPEC_FIELD[role], ()):
            sidecar = role is ContainerRole.INIT and spec.get("restartPolicy") == "Always"
            yield spec, ContainerRole.SIDECAR if sidecar else role, statuses.get(spec["name"], EMPTY)


def spec_of(pod: Object, container: str) -> Object:
    return next(spec for spec, _, _ in containers_of(pod) if spec["name"] == container)


def fields_set(holder: Object, paths: Sequence[str], prefix: str) -> Iterator[str]:
    """Those of the dotted paths that have a value, each with the prefix."""
    return (prefix + path for path in paths if dig(holder, *path.split(".")))


def needs_restart(running_with: Object, container: Object) -> bool:
    """Whether the container's `resizePolicy` forbids to give it its resources while it runs with those."""
    return any(
        dig(running_with, side, policy["resourceName"]) != dig(container, "resources", side, policy["resourceName"])
        for policy in container.get("resizePolicy", ())
        if policy["restartPolicy"] == "RestartContainer"
        for side in ("requests", "limits")
    )
