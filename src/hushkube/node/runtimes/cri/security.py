"""From a pod's security contexts to CRI's. No I/O."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.node.runtimes.cri.messages import Fields, Message
from hushkube.node.sandbox.security import check_non_root, security_of
from hushkube.node.sandbox.specs import containers_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod, PodSpec

# CRI's NamespaceMode
_POD = 0
_CONTAINER = 1
_NODE = 2
_TARGET = 3

_PROFILE_TYPES = {"RuntimeDefault": 0, "Unconfined": 1, "Localhost": 2}
_MASKED = [
    *(f"/proc/{name}" for name in ("acpi", "asound", "interrupts", "kcore", "keys", "latency_stats", "sched_debug")),
    *(f"/proc/{name}" for name in ("scsi", "timer_list", "timer_stats")),
    *("/sys/firmware", "/sys/devices/virtual/powercap"),
]
_READ_ONLY = [f"/proc/{name}" for name in ("bus", "fs", "irq", "sys", "sysrq-trigger")]


def sandbox_security(pod: Pod) -> Fields:
    """Compiling a seccomp profile is slow, so the pause process gets one only if a container can reach it."""
    reachable = _namespaces(pod["spec"])["pid"] != _CONTAINER
    return {
        "namespace_options": _namespaces(pod["spec"]),
        "privileged": any(dig(spec, "securityContext", "privileged") for spec, _, _ in containers_of(pod)),
        "seccomp": {"profile_type": _PROFILE_TYPES["RuntimeDefault" if reachable else "Unconfined"]},
    }


def container_security(pod: Pod, container: Container, image: Message, profiles: Path, target: str) -> Fields:
    """`target` is the ID of a container whose processes this one is to see. Raises Blocked."""
    context = security_of(pod, container)
    capabilities = context.get("capabilities", EMPTY)
    group = context.get("runAsGroup")
    groups = [context.get("fsGroup"), *context.get("supplementalGroups", ())]
    unmasked = context.get("procMount") == "Unmasked"
    return _user(context, image) | {
        "run_as_group": None if group is None else {"value": group},
        "supplemental_groups": [each for each in groups if each is not None],
        "capabilities": {"add_capabilities": capabilities.get("add"), "drop_capabilities": capabilities.get("drop")},
        "privileged": context.get("privileged"),
        "readonly_rootfs": context.get("readOnlyRootFilesystem"),
        "no_new_privs": context.get("allowPrivilegeEscalation") is False,
        "namespace_options": _namespaces(pod["spec"]) | ({"pid": _TARGET, "target_id": target} if target else {}),
        "masked_paths": None if unmasked else _MASKED,
        "readonly_paths": None if unmasked else _READ_ONLY,
        "seccomp": _profile(context.get("seccompProfile") or {"type": "Unconfined"}, f"{profiles}/"),
        "apparmor": _profile(context["appArmorProfile"], "") if "appArmorProfile" in context else None,
    }


def _namespaces(spec: PodSpec) -> Fields:
    own_pid = _POD if spec.get("shareProcessNamespace") else _CONTAINER
    return {
        "network": _NODE if spec.get("hostNetwork") else _POD,
        "ipc": _NODE if spec.get("hostIPC") else _POD,
        "pid": _NODE if spec.get("hostPID") else own_pid,
    }


def _user(context: Object, image: Message) -> Fields:
    named = "" if "runAsUser" in context else image.username
    user = context.get("runAsUser", image.uid.value)
    check_non_root(context, user, named)
    return {"run_as_username": named} if named else {"run_as_user": {"value": user}}


def _profile(profile: Object, folder: str) -> Fields:
    name = profile.get("localhostProfile")
    return {"profile_type": _PROFILE_TYPES[profile["type"]], "localhost_ref": name and folder + name}
