"""From a container's spec and its image's config to the command that the keeper starts. No I/O."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig
from hushkube.node.images.documents import RunConfig
from hushkube.node.keeper.requests import Command, Privileges
from hushkube.node.network.dns.resolv_conf import hostname, own_names
from hushkube.node.sandbox.protocol import Blocked, Launch
from hushkube.node.sandbox.security import check_non_root, security_of

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod

CREATE_ERROR = "CreateContainerError"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_CAPABILITIES = (
    *("CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP"),
    *("LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER"),
    *("SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE"),
    *("SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP"),
    *("MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF"),
    "CHECKPOINT_RESTORE",
)
"""In the order of their numbers."""
_DEFAULT_CAPABILITIES = {
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP", "NET_BIND_SERVICE"),
    *("NET_RAW", "SYS_CHROOT", "MKNOD", "AUDIT_WRITE", "SETFCAP"),
}
_REAL_TIME = re.compile(r"SIGRT(MIN|MAX)([+-]\d\d?)?")
_REAL_TIME_ENDS = {"MIN": 34, "MAX": 64}


def command_of(pod: Pod, launch: Launch, image: RunConfig, *, one_uid: bool, node_name: str = "") -> Command:
    """All but its root, its network and its cgroups. Raises Blocked."""
    spec = launch.spec
    context = security_of(pod, spec)
    variables = {"PATH": DEFAULT_PATH, "HOSTNAME": node_name or hostname_of(pod) or os.uname().nodename}
    if spec.get("tty"):
        variables["TERM"] = "xterm"
    for entry in image.env or ():
        name, _, value = entry.partition("=")
        if name:
            variables[name] = value
    return Command(
        _argv(launch, image),
        variables | dict(launch.variables),
        os.path.join("/", spec.get("workingDir") or image.working_dir or ""),
        stdin=spec.get("stdin", False),
        tty=spec.get("tty", False),
        no_new_privileges=context.get("allowPrivilegeEscalation") is False,
        privileges=_privileges(context, image, one_uid=one_uid),
        own_ipc=not pod["spec"].get("hostIPC"),
    )


def hostname_of(pod: Pod) -> str:
    """Empty if the pod keeps the host's."""
    return next(iter(own_names(pod)), "") if pod["spec"].get("setHostnameAsFQDN") else hostname(pod)


def stop_signal_of(container: Container, image: RunConfig) -> int:
    """Raises Blocked."""
    given = dig(container, "lifecycle", "stopSignal") or image.stop_signal or "SIGTERM"
    name = "SIG" + given.upper().removeprefix("SIG")
    real_time = _REAL_TIME.fullmatch(name)
    if real_time:
        number = _REAL_TIME_ENDS[real_time[1]] + int(real_time[2] or 0)
    elif given.isdecimal():
        number = int(given)
    else:
        number = signal.Signals.__members__.get(name, 0)
    if not 0 < number <= _REAL_TIME_ENDS["MAX"]:
        raise Blocked(CREATE_ERROR, f'the stop signal "{given}" is not known')
    return int(number)


def _argv(launch: Launch, image: RunConfig) -> Sequence[str]:
    """`command` replaces the image's entry point and its arguments, and `args` only the arguments."""
    if launch.spec.get("command"):
        return list(launch.argv)
    entry_point = () if image.entrypoint == ("",) else image.entrypoint or ()
    argv = [*entry_point, *(launch.argv or image.cmd or ())]
    if not argv:
        raise Blocked(CREATE_ERROR, "no command specified: neither the container nor its image has one")
    return argv


def _privileges(context: Object, image: RunConfig, *, one_uid: bool) -> Privileges:
    user, _, group = str(context.get("runAsUser", image.user or "")).partition(":")
    user = user or "0"
    if user.isdecimal():
        check_non_root(context, int(user), "")
    else:
        check_non_root(context, 0, user)
    groups = [context.get("fsGroup"), *context.get("supplementalGroups", ())]
    return Privileges(
        user,
        str(context.get("runAsGroup", group)),
        [each for each in groups if each is not None],
        image_groups=context.get("supplementalGroupsPolicy") != "Strict",
        capabilities=_capabilities(context),
        one_uid=one_uid,
    )


def _capabilities(context: Object) -> int:
    """As containerd has it: `ALL` counts first, then the names that are added, then those that are dropped."""
    asked = context.get("capabilities", EMPTY)
    added = {name.upper() for name in asked.get("add", ())}
    dropped = {name.upper() for name in asked.get("drop", ())}
    if context.get("privileged"):
        return (1 << len(_CAPABILITIES)) - 1
    names = set(_CAPABILITIES if "ALL" in added else _DEFAULT_CAPABILITIES)
    if "ALL" in dropped:
        names.clear()
    names = (names | added) - dropped
    return sum(1 << number for number, name in enumerate(_CAPABILITIES) if name in names)
