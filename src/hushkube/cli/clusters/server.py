"""Starting and ending the `hushkube up` of a named cluster."""

from __future__ import annotations

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from hushkube.base.errors import FatalError
from hushkube.base.terminal import say
from hushkube.cli.clusters.flags import arguments
from hushkube.cli.clusters.folder import Flags, NamedCluster

STOP_SECONDS = 60.0
"""After this long, a server that has been asked to stop is killed."""
SECOND_SIGNAL_SECONDS = 0.3
"""A server takes a second signal to mean "kill the pods" only if it does not come at once."""
REPEAT_SECONDS = 3.0
"""A busy server may notice both signals together and take them for one, so more follow."""
MAX_LOG_BYTES = 10 << 20

_PATH_VARIABLES = ("HUSHKUBE_IMAGE_STORE", "HUSHKUBE_REGISTRIES", "DOCKER_CONFIG", "SSL_CERT_FILE")


def launch(cluster: NamedCluster, flags: Flags, last_port: int) -> bool:
    """Start the server and wait for its nodes. Returns whether that worked. Its warnings and errors are shown."""
    port = last_port if _is_free(str(flags.get("bind", "127.0.0.1")), last_port) else 0
    with suppress(FileNotFoundError):
        if cluster.log.stat().st_size > MAX_LOG_BYTES:
            cluster.log.replace(cluster.log.with_suffix(".old"))
    reading, writing = os.pipe()
    argv = [sys.executable, "-P", "-m", "hushkube", "up", f"--data-dir={cluster.path}", f"--ready-fd={writing}"]
    argv += arguments({"port": str(port), **flags})
    reads_input = "--filename=-" in argv
    with open(cluster.log, "a+b") as log, open(reading, "rb") as ready:
        began = log.tell()
        server = subprocess.Popen(
            argv,
            stdin=None if reads_input else subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=_environment(),
            pass_fds=[writing],
            start_new_session=True,
        )
        os.close(writing)
        try:
            is_ready = bool(ready.read())
        except KeyboardInterrupt:
            server.terminate()
            server.wait()
            raise
        if not is_ready:
            server.wait()
        output = os.pread(log.fileno(), MAX_LOG_BYTES, began)
    for line in output.decode(errors="replace").splitlines():
        say(line, file=sys.stderr)
    if not is_ready and server.returncode <= 0:  # otherwise it has said why
        say("hushkube: a signal ended the server before it was ready", file=sys.stderr)
    return is_ready


def halt(cluster: NamedCluster, *, gracefully: bool) -> None:
    """End the server, if it runs."""
    if gracefully:
        steps = [(signal.SIGTERM, STOP_SECONDS)]
    else:
        steps = [(signal.SIGTERM, SECOND_SIGNAL_SECONDS)]
        steps += [(signal.SIGTERM, REPEAT_SECONDS)] * int(STOP_SECONDS / REPEAT_SECONDS)
    steps.append((signal.SIGKILL, STOP_SECONDS))
    for number, seconds in steps:
        pid = cluster.server_pid()
        if pid is None:
            return
        with suppress(ProcessLookupError):
            os.kill(pid, number)
            os.kill(pid, signal.SIGCONT)
        deadline = time.monotonic() + seconds
        while cluster.server_pid() is not None and time.monotonic() < deadline:
            time.sleep(0.01)
    if cluster.server_pid() is not None:
        raise FatalError(f"the server of {cluster.name}, process {cluster.server_pid()}, does not end")


def stop_leftover_pods(cluster: NamedCluster) -> None:
    """Those of a server that was killed, or that had --keep-pods."""
    if not cluster.may_have_processes.exists():
        return
    from hushkube.base.foreground import run_until_stopped
    from hushkube.cli.local_nodes import stop_pods_in

    logging.disable(logging.WARNING)  # they would be about what the agents' empty stand-in for a cluster lacks
    run_until_stopped(lambda stop: stop_pods_in(cluster.path))
    cluster.may_have_processes.unlink()


def _environment() -> dict[str, str]:
    """Paths become absolute, since the server runs in another folder."""
    paths = {name: os.path.abspath(os.environ[name]) for name in _PATH_VARIABLES if os.environ.get(name)}
    return {**os.environ, **paths}


def _is_free(address: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.create_server((address, port), family=family):
        return True
    return False
