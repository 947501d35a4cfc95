"""From a container's spec to the command that the keeper starts, and the fields that are lost on the way."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.node.keeper.requests import Command, Confinement
from hushkube.node.network.dns.resolv_conf import hostname
from hushkube.node.sandbox.protocol import Blocked, Launch
from hushkube.node.sandbox.security import security_of
from hushkube.node.sandbox.specs import fields_set
from hushkube.node.volumes.contents import token_requests
from hushkube.node.volumes.mounts import Mount

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod, PodSpec

NOBODY = 65534
HOST_CLASS = "host"
"""The RuntimeClass of pods that ask for the machine's own programs."""

_IDENTITY = ("runAsUser", "runAsGroup", "runAsNonRoot")
_POD_FIELDS = ("hostPID", "imagePullSecrets", "resources.limits", "shareProcessNamespace")
_CONTAINER_FIELDS = ("volumeDevices", "lifecycle.stopSignal")
_VOLUME_FIELDS = ("emptyDir.medium", "emptyDir.sizeLimit")


def command_of(
    pod: Pod, launch: Launch, mounts: Sequence[Mount] | None, hidden: Sequence[str], node_name: str = ""
) -> Command:
    """With no `mounts`, it runs outside a sandbox."""
    spec = launch.spec
    name = node_name or hostname(pod)
    home = os.environ.get("HOME", "/") if mounts is None else "/tmp"
    variables = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "HOSTNAME": name or os.uname().nodename}
    if spec.get("tty"):
        variables["TERM"] = "xterm"
    confinement = None if mounts is None else Confinement(mounts, list(hidden), name, *_identity(pod, spec))
    folder = os.path.join("/", spec.get("workingDir", ""))
    streams = spec.get("stdin", False), spec.get("tty", False)
    command = Command(list(launch.argv), variables | dict(launch.variables), folder, *streams, confinement=confinement)
    may_escalate = dig(spec, "securityContext", "allowPrivilegeEscalation") is not False
    return command._replace(no_new_privileges=confinement is not None and not may_escalate)


def scratch_folders(container: Container, mounted: Collection[str]) -> list[str]:
    """The folders that a sandbox makes writable although no volume is there: `readOnlyRootFilesystem` covers them."""
    folders = [folder for folder in ("/tmp", "/var/tmp") if os.path.isdir(folder)]
    working_folder = os.path.normpath(os.path.join("/", container.get("workingDir", "")))
    if not os.path.exists(working_folder):
        folders.append(working_folder)
    return [folder for folder in folders if not any(Path(folder).is_relative_to(target) for target in mounted)]


def ignored_fields(pod: Pod, *, confined: bool, networked: bool) -> list[str]:
    return sorted(set(_ignored(pod["spec"], confined=confined, networked=networked)))


def ignored_on_machine_network(spec: PodSpec) -> Iterator[str]:
    if spec.get("hostNetwork") and spec.get("dnsPolicy") == "ClusterFirstWithHostNet":
        yield "spec.dnsPolicy (the machine's network has no cluster DNS: see --host-network node)"


def _ignored(spec: PodSpec, *, confined: bool, networked: bool) -> Iterator[str]:
    yield from fields_set(spec, (*_POD_FIELDS, "setHostnameAsFQDN"), "spec.")
    if spec.get("runtimeClassName", HOST_CLASS) != HOST_CLASS:
        yield "spec.runtimeClassName"
    yield from _security(spec, "spec.", confined=confined)
    volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
    for volume in volumes.values():
        if dig(volume, "emptyDir", "medium"):
            yield from fields_set(volume, _VOLUME_FIELDS, "volumes[].")
    if not confined:
        yield from fields_set(spec, ("hostname", "hostAliases", "dnsConfig"), "spec.")
    if not networked:
        yield from ignored_on_machine_network(spec)
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        yield from fields_set(container, _CONTAINER_FIELDS, "containers[].")
        if any(name != "ephemeral-storage" for name in dig(container, "resources", "limits") or ()):
            yield "containers[].resources.limits"
        yield from _security(container, "containers[].", confined=confined)
        for port in filter(lambda port: port.get("hostPort"), container.get("ports", ())):
            works = port.get("protocol") != "SCTP" if networked else port["hostPort"] == port["containerPort"]
            if not works:
                yield "containers[].ports[].hostPort"
        for mount in container.get("volumeMounts", ()):
            volume = volumes.get(mount["name"], {})
            if not (confined or token_requests(volume) or dig(volume, "hostPath", "path") == mount["mountPath"]):
                yield "containers[].volumeMounts"
            if mount.get("mountPropagation", "None") != "None":
                yield "containers[].volumeMounts[].mountPropagation"
            if mount.get("recursiveReadOnly", "Disabled") != "Disabled":
                yield "containers[].volumeMounts[].recursiveReadOnly"


def _security(holder: Object, prefix: str, *, confined: bool) -> Iterator[str]:
    honoured = (*_IDENTITY, "readOnlyRootFilesystem", "allowPrivilegeEscalation") if confined else ()
    for name, value in holder.get("securityContext", EMPTY).items():
        if name not in honoured and (name, value) != ("privileged", False):
            yield f"{prefix}securityContext.{name}"


def _identity(pod: Pod, container: Container) -> tuple[int, int]:
    """There is no image to name a user, so it is root unless the pod says otherwise."""
    context = security_of(pod, container)
    user = context.get("runAsUser", NOBODY if context.get("runAsNonRoot") else 0)
    if user == 0 and context.get("runAsNonRoot"):
        raise Blocked("CreateContainerConfigError", "container's runAsUser breaks non-root policy")
    return user, context.get("runAsGroup", 0)
