"""The fields of a pod that the image runtime does not act on. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.node.runtimes.process.commands import ignored_on_machine_network
from hushkube.node.sandbox.specs import fields_set

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod, PodSpec

_POD_FIELDS = ("hostPID", "resources.limits", "runtimeClassName", "shareProcessNamespace")
_CONTAINER_FIELDS = ("volumeDevices", "securityContext.privileged")
_SECURITY_FIELDS = ("securityContext.seLinuxOptions", "securityContext.windowsOptions")


def ignored_fields(pod: Pod, *, networked: bool, one_uid: bool, limits_cpu: bool) -> list[str]:
    spec = pod["spec"]
    fields = set(_of_pod(spec, networked=networked))
    if one_uid:
        fields.update(fields_set(spec, ("securityContext.fsGroup", "securityContext.supplementalGroups"), "spec."))
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        paths = _of_container(container, networked=networked, limits_cpu=limits_cpu)
        fields.update(f"containers[].{path}" for path in paths)
    return sorted(fields)


def _of_pod(spec: PodSpec, *, networked: bool) -> Iterator[str]:
    yield from fields_set(spec, _POD_FIELDS, "spec.")
    yield from (f"spec.{path}" for path in _of_security(spec))
    if spec.get("hostUsers") is False:
        yield "spec.hostUsers"
    if not networked:
        yield from ignored_on_machine_network(spec)
    for volume in spec.get("volumes", ()):
        if dig(volume, "emptyDir", "medium") != "Memory":
            yield from fields_set(volume, ("emptyDir.medium",), "volumes[].")


def _of_container(container: Container, *, networked: bool, limits_cpu: bool) -> Iterator[str]:
    yield from fields_set(container, _CONTAINER_FIELDS, "")
    yield from _of_security(container)
    for name in dig(container, "resources", "limits") or EMPTY:
        if name.startswith("hugepages-") or (name == "cpu" and not limits_cpu):
            yield f"resources.limits.{name}"
    for port in filter(lambda port: port.get("hostPort"), container.get("ports", ())):
        works = port.get("protocol") != "SCTP" if networked else port["hostPort"] == port["containerPort"]
        if not works:
            yield "ports[].hostPort"
    for mount in container.get("volumeMounts", ()):
        if mount.get("mountPropagation", "None") != "None":
            yield "volumeMounts[].mountPropagation"
        if mount.get("recursiveReadOnly", "Disabled") != "Disabled":
            yield "volumeMounts[].recursiveReadOnly"


def _of_security(holder: Object) -> Iterator[str]:
    yield from fields_set(holder, _SECURITY_FIELDS, "")
    for name in ("seccompProfile", "appArmorProfile"):
        if dig(holder, "securityContext", name, "type") not in (None, "Unconfined"):
            yield f"securityContext.{name}"
    if dig(holder, "securityContext", "procMount") == "Unmasked":
        yield "securityContext.procMount"
