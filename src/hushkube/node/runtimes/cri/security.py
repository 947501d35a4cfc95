"""From a pod's security contexts to CRI's. No I/O."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.node.runtimes.cri.messages import Fields, Message
from hushkube.node.sandbox.expansion import CONFIG_ERROR
from hushkube.node.sandbox.protocol import Blocked
from hushkube.node.sandbox.specs import containers_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod, PodSpec

SAFE_SYSCTLS = frozenset(
    {"kernel.shm_rmid_forced"}
    | {f"net.ipv4.{name}" for name in ("ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start")}
    | {f"net.ipv4.tcp_{name}" for name in ("syncookies", "fin_timeout", "rmem", "wmem")}
    | {f"net.ipv4.tcp_keepalive_{name}" for name in ("time", "intvl", "probes")}
    | {"net.ipv4.ping_group_range"}
)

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


def sysctls_of(pod: Pod) -> dict[str, str]:
    """By their dotted names."""
    given = dig(pod, "spec", "securityContext", "sysctls") or ()
    return {each["name"].replace("/", "."): each.get("value", "") for each in given}


def forbidden_sysctl(pod: Pod) -> str | None:
    for name in sysctls_of(pod):
        host = "net" if name.startswith("net.") else "ipc"
        if name not in SAFE_SYSCTLS:
            return f'forbidden sysctl: "{name}" not allowlisted'
        if pod["spec"].get("hostNetwork" if host == "net" else "hostIPC"):
            return f'forbidden sysctl: "{name}" not allowed with host {host} enabled'
    return None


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
    context = {**pod["spec"].get("securityContext", EMPTY), **container.get("securityContext", EMPTY)}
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
    if context.get("runAsNonRoot") and not user:
        raise Blocked(CONFIG_ERROR, _why_root(context, named))
    return {"run_as_username": named} if named else {"run_as_user": {"value": user}}


def _why_root(context: Object, named: str) -> str:
    if "runAsUser" in context:
        return "container's runAsUser breaks non-root policy"
    if named:
        return f"container has runAsNonRoot and image has non-numeric user ({named}), cannot verify user is non-root"
    return "container has runAsNonRoot and image will run as root"


def _profile(profile: Object, folder: str) -> Fields:
    name = profile.get("localhostProfile")
    return {"profile_type": _PROFILE_TYPES[profile["type"]], "localhost_ref": name and folder + name}
