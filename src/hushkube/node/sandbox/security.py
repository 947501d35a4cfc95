"""The kubelet's own rules about security contexts, which hold on every runtime that runs images. No I/O."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.node.sandbox.expansion import CONFIG_ERROR
from hushkube.node.sandbox.protocol import Blocked

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod

SAFE_SYSCTLS = frozenset(
    {"kernel.shm_rmid_forced"}
    | {f"net.ipv4.{name}" for name in ("ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start")}
    | {f"net.ipv4.tcp_{name}" for name in ("syncookies", "fin_timeout", "rmem", "wmem")}
    | {f"net.ipv4.tcp_keepalive_{name}" for name in ("time", "intvl", "probes")}
    | {"net.ipv4.ping_group_range"}
)


def security_of(pod: Pod, container: Container) -> Object:
    """The container's security context over the pod's."""
    return {**pod["spec"].get("securityContext", EMPTY), **container.get("securityContext", EMPTY)}


def sole_user(pod: Pod) -> int | None:
    """The `runAsUser` of all the pod's containers, if they have the same. Ephemeral ones do not count."""
    containers = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
    users = {security_of(pod, container).get("runAsUser") for container in containers}
    return users.pop() if len(users) == 1 else None


def check_non_root(context: Object, uid: int, named: str) -> None:
    """Raises Blocked. `named` is the image's user if that is a name, and `uid` is then 0."""
    if context.get("runAsNonRoot") and not uid:
        raise Blocked(CONFIG_ERROR, _why_root(context, named))


def sysctl_refusal(pod: Pod) -> tuple[str, str] | None:
    """The reason and the message, if the pod sets a sysctl that it may not."""
    why = _forbidden_sysctl(pod)
    return ("SysctlForbidden", f"Pod was rejected: {why}") if why else None


def sysctls_of(pod: Pod) -> dict[str, str]:
    """By their dotted names."""
    given = dig(pod, "spec", "securityContext", "sysctls") or ()
    return {each["name"].replace("/", "."): each.get("value", "") for each in given}


def _forbidden_sysctl(pod: Pod) -> str | None:
    for name in sysctls_of(pod):
        host = "net" if name.startswith("net.") else "ipc"
        if name not in SAFE_SYSCTLS:
            return f'forbidden sysctl: "{name}" not allowlisted'
        if pod["spec"].get("hostNetwork" if host == "net" else "hostIPC"):
            return f'forbidden sysctl: "{name}" not allowed with host {host} enabled'
    return None


def _why_root(context: Object, named: str) -> str:
    if "runAsUser" in context:
        return "container's runAsUser breaks non-root policy"
    if named:
        return f"container has runAsNonRoot and image has non-numeric user ({named}), cannot verify user is non-root"
    return "container has runAsNonRoot and image will run as root"
