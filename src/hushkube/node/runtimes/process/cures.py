"""Why a Linux machine refuses the pods' sandbox, and what its owner can do about it."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

_APPARMOR = """\
AppArmor forbids user namespaces here, as on Ubuntu 24.04 and later. To allow them until the next boot:
    sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
To allow them for good, but only to scripts that this Python runs:
    echo 'abi <abi/4.0>, profile hushkube "{python}" flags=(unconfined) {{ userns, }}' \
| sudo tee /etc/apparmor.d/hushkube
    sudo apparmor_parser --replace /etc/apparmor.d/hushkube"""

_DOCKER = """\
This is a Docker container, whose default profiles forbid that. Give `docker run` these flags:
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"""

_PODMAN = """\
This is a Podman container, whose default profiles forbid that. Give `podman run` these flags:
    --security-opt seccomp=unconfined --security-opt label=disable --security-opt unmask=ALL"""

_SWITCHED_OFF = """\
User namespaces are switched off here. To allow them until the next boot:
    sudo sysctl {setting}={value}"""

_OTHERWISE = "The sandbox needs Linux 5.12 or later, and the right to make user namespaces."


def sandbox_cure(root: Path = Path("/")) -> str:
    """A few lines for a machine on which the sandbox has just failed."""
    cures = []
    if (root / ".dockerenv").exists():
        cures.append(_DOCKER)
    elif (root / "run/.containerenv").exists():
        cures.append(_PODMAN)
    if _sysctl(root, "kernel.apparmor_restrict_unprivileged_userns") == "1":
        cures.append(_APPARMOR.format(python=os.path.realpath(sys.executable)))
    for setting, value in (("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000)):
        if _sysctl(root, setting) == "0":
            cures.append(_SWITCHED_OFF.format(setting=setting, value=value))
    return "\n".join(cures) or _OTHERWISE


def _sysctl(root: Path, name: str) -> str | None:
    with suppress(OSError):
        return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
    return None
