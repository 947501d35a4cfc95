"""The quicker way out of the node's namespace: `pasta`, which turns pods' packets into ordinary sockets on the host."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from hushkube.base.clock import Clock
from hushkube.node.keeper import syscalls
from hushkube.node.keeper.requests import memory_file
from hushkube.node.linux.descriptors import readable
from hushkube.node.network.addresses import HOST
from hushkube.node.network.nftables.expressions import LEAVING_INTERFACE
from hushkube.node.network.nftables.masquerade import masquerade

if TYPE_CHECKING:
    from hushkube.node.network.rootless.router import Router

TUN = "/dev/net/tun"
START_SECONDS = 10.0
RESTART_PAUSE = 1.0

_INTERFACE = "out"
_OPTIONS = (
    *("--foreground", "--quiet", "--stderr", "--ipv4-only", "--config-net", "--no-dhcp", "--mtu", "65520"),
    *("--ns-ifname", _INTERFACE, "--address", "10.111.255.2", "--netmask", "30", "--gateway", HOST),
    *("--tcp-ports", "none", "--udp-ports", "none", "--tcp-ns", "none", "--udp-ns", "none"),
    "--no-netns-quit",  # or, from 2025 on, it ends with the visitor, the short-lived process whose ID it is given
)
# Its input is a pipe from the agent, so it ends with the agent, however that ends.
_END_WITH_AGENT = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&- </dev/null'

log = logging.getLogger(__name__)


def what_is_missing() -> str | None:
    """Why pasta cannot be used, and the cure. None if it should work."""
    lacks = []
    if shutil.which("pasta") is None:
        lacks.append("the program `pasta` is missing (install the package `passt`)")
    if not os.access(TUN, os.R_OK | os.W_OK):
        lacks.append(f"this user cannot open {TUN} (as root: `modprobe tun; chmod 666 {TUN}`)")
    return ", and ".join(lacks) or None


async def keep_running(router: Router, netfilter: socket.socket, clock: Clock, settled: asyncio.Event) -> None:
    """Until cancelled, or until it fails to start. `settled` is set once it works."""
    try:
        # pasta answers to one address only, so all pods must seem to have that.
        masquerade(netfilter, "hushkube", LEAVING_INTERFACE, _INTERFACE)
        with open(memory_file(), "rb") as output:  # noqa: ASYNC230 (it is in memory)
            while True:
                await _run_pasta(router, clock, settled, output)
                log.warning("pasta, the pods' way out, has ended and is started again: %s", _last_line(output))
                await clock.sleep(RESTART_PAUSE)
    except OSError as error:
        log.warning("the node itself carries its pods' outbound connections: %s", error.strerror or error)


async def _run_pasta(router: Router, clock: Clock, settled: asyncio.Event, output: IO[bytes]) -> None:
    """Returns if it ends after it has worked. Raises OSError if it never does."""
    pasta = None
    try:
        async with router.visitor() as visitor:
            pasta = _start(visitor, output)
            deadline = clock.monotonic() + START_SECONDS
            while not _has_default_route(visitor):
                if pasta.poll() is not None or clock.monotonic() > deadline:
                    raise OSError(f"pasta does not start: {_last_line(output)}")
                await clock.sleep(0.005)
        settled.set()
        with open(syscalls.pidfd_open(pasta.pid), "rb") as pidfd:  # noqa: ASYNC230 (it is no file)
            await readable(pidfd.fileno())
    finally:
        if pasta is not None:
            with pasta, suppress(ProcessLookupError):
                os.killpg(pasta.pid, signal.SIGKILL)


def _start(visitor: int, output: IO[bytes]) -> subprocess.Popen[bytes]:
    user = "--runas", f"{os.geteuid()}:{os.getegid()}"
    argv = ["/bin/sh", "-c", _END_WITH_AGENT, "sh", "pasta", *_OPTIONS, *user, str(visitor)]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True)


def _has_default_route(pid: int) -> bool:
    return f"{_INTERFACE}\t00000000\t" in Path(f"/proc/{pid}/net/route").read_text()


def _last_line(output: IO[bytes]) -> str:
    output.seek(0)
    lines = [line for line in output.read().decode(errors="replace").splitlines() if "syslog" not in line]
    return lines[-1] if lines else "it says nothing"
