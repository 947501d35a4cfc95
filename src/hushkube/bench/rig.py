"""A cluster of the benchmark's own, in child processes that end with it."""

from __future__ import annotations

import asyncio
import ctypes
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from hushkube.base.errors import FatalError
from hushkube.client.kubeconfig import load_kubeconfig

START_SECONDS = 60
STOP_SECONDS = 45
_PR_SET_PDEATHSIG = 1


class Rig:
    """The server and node processes of a benchmark's own cluster."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.kubeconfig = folder / "server" / "kubeconfig"
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def add_hollow_nodes(self, prefix: str, count: int, *, link_per_node: bool = False) -> None:
        flags = ["--link-per-node"] if link_per_node else []
        self._join(prefix, "hollow", "--nodes", count, "--prefix", prefix, *flags)

    def add_real_node(self, name: str, runtime: str) -> None:
        self._join(name, "node", "--name", name, "--runtime", runtime, "--data-dir", self._folder / name)

    def kill(self, name: str) -> None:
        child = self._children.pop(name)
        child.kill()
        child.wait()

    def kill_all(self) -> None:
        for name in reversed([*self._children]):
            self.kill(name)

    def peak_mib(self, name: str) -> float | None:
        """The highest RSS that a process has had. None on a system without /proc."""
        with suppress(OSError):
            found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self._children[name].pid}/status").read_text())
            return int(found[1]) / 1024 if found else None
        return None

    def check(self) -> None:
        for name, child in self._children.items():
            if child.poll() is not None:
                last = self._log(name).read_text(errors="replace").strip().rpartition("\n")[2]
                raise FatalError(f"the benchmark's {name} process ended with status {child.returncode}: {last}")

    async def restart_server(self, seconds: int) -> None:
        """After SIGKILL, and on the same port. Nodes have as long to come back as the server has to start."""
        self.kill("server")
        port = urlsplit(load_kubeconfig(self.kubeconfig).server).port or 0
        await self.start_server(port, seconds, "--settle-limit", f"{seconds}s")

    async def start_server(self, port: int = 0, seconds: int = START_SECONDS, *flags: str) -> None:
        self._start("server", "up", "--data-dir", self.kubeconfig.parent, "--port", port, "--runtime", "none", *flags)
        for _ in range(seconds * 50):
            if b"KUBECONFIG" in self._log("server").read_bytes():
                return
            self.check()
            await asyncio.sleep(0.02)
        raise FatalError(f"the benchmark's server did not start within {seconds} s")

    def stop(self) -> None:
        for child in reversed(self._children.values()):
            child.terminate()
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()

    def _join(self, name: str, command: str, *flags: object) -> None:
        self._start(name, command, "--kubeconfig", self.kubeconfig, *flags)

    def _start(self, name: str, *arguments: object) -> None:
        libc = ctypes.CDLL(None) if sys.platform == "linux" else None
        with self._log(name).open("wb") as log:
            self._children[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", "hushkube", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the benchmark, which then stops them in order
                preexec_fn=(lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) if libc else None,
            )

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"


@asynccontextmanager
async def own_cluster() -> AsyncIterator[Rig]:
    """As `hushkube up` runs for anyone: TLS, RBAC and durable SQLite."""
    with tempfile.TemporaryDirectory(prefix="hushkube-bench-") as folder:
        rig = Rig(Path(folder))
        try:
            await rig.start_server()
            yield rig
        finally:
            rig.stop()
