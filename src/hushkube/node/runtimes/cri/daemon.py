"""A containerd of the node's own. It outlives a killed agent, since it writes the logs, and is found again."""

from __future__ import annotations

import logging
import os
import signal
from contextlib import suppress
from pathlib import Path

import msgspec

from hushkube.base.env import Env
from hushkube.base.files import write_file
from hushkube.node.linux.mounts import file_system_of, unmount_under
from hushkube.node.linux.processes import Process
from hushkube.node.network.routed.switch import Switch
from hushkube.node.runtimes.cri.daemon_files import configured_folder, write_config, write_network
from hushkube.node.runtimes.cri.logs import LogWatcher
from hushkube.node.volumes.files import remove_folder

FIRST_RESTART = 2.0
LAST_RESTART = 30.0
STEADY_SECONDS = 60.0
STOP_SECONDS = 2.0
LOG_BYTES = 4 << 20
"""Past this size, containerd's own log is emptied."""
LOG_LOOK_SECONDS = 10.0

_LONGEST_SOCKET = 104 - len(".ttrpc")
_CNI_RESULTS = Path("/var/lib/cni/results")

log = logging.getLogger(__name__)


class ContainerdDaemon:
    """Starts, restarts and stops the containerd process that belongs to a node."""

    def __init__(self, folder: Path, identity: str, env: Env) -> None:
        self._folder = folder
        self._identity = identity
        self._env = env
        self._shortcut = Path("/run", identity)
        is_short = len(bytes(folder / "containerd.sock")) <= _LONGEST_SOCKET
        self.socket = str((folder if is_short else self._shortcut) / "containerd.sock")
        can_overlay = file_system_of(folder) != "overlay" and not set(",:") & set(str(folder))
        self.snapshotter = "overlayfs" if can_overlay else "native"
        self._process: Process | None = None
        self._started_at = 0.0
        self._deaths = 0
        self._restart_at: float | None = None

    def start(self, switch: Switch) -> None:
        """Unless an earlier agent's still runs."""
        self._disown_original()
        if self.socket.startswith(f"{self._shortcut}/") and not self._shortcut.is_symlink():
            self._shortcut.symlink_to(self._folder)
        write_config(self._folder, self.socket, self.snapshotter)
        write_network(self._folder, self._identity, switch)
        with suppress(OSError, msgspec.DecodeError):
            self._process = msgspec.json.decode((self._folder / "process.json").read_bytes(), type=Process)
        if not self.alive:
            self._spawn()

    @property
    def alive(self) -> bool:
        if self._process is None or not self._process.signal(0):
            return False
        with suppress(ChildProcessError):  # an earlier agent started it
            return not os.waitpid(self._process.pid, os.WNOHANG)[0]
        return not self._process.ends_within(0)

    def last_error(self) -> str:
        """Why it could not start, if it has said so."""
        with suppress(OSError):
            lines = (self._folder / "log").read_text(errors="replace").splitlines()
            return next((line for line in lines[-1:] if "level=" not in line), "")
        return ""

    async def keep_log_short(self, writes: LogWatcher) -> None:
        while True:
            await writes.next_in(self._folder).wait()
            await self._env.clock.real.sleep(LOG_LOOK_SECONDS)
            with suppress(OSError):
                if (self._folder / "log").stat().st_size > LOG_BYTES:
                    os.truncate(self._folder / "log", 0)

    def revive(self) -> str:
        """Start it again if it has ended and its back-off is over. Returns how it ended."""
        if self.alive:
            return ""
        now = self._env.clock.real.monotonic()
        why = ": ".join(filter(None, ["containerd has exited, and is being started again", self.last_error()]))
        if self._restart_at is None:
            self._deaths = self._deaths + 1 if now - self._started_at < STEADY_SECONDS else 1
            self._restart_at = now + self._env.backoff(self._deaths, FIRST_RESTART, LAST_RESTART)
        elif now >= self._restart_at:
            self._restart_at = None
            try:
                self._spawn()
            except OSError as error:
                return f"containerd cannot be started again: {error}"
        return why

    def stop(self) -> None:
        """Also the shims that it has failed to end, and their mounts. It blocks."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process is not None and self.alive:
                self._process.signal(number)
                self._process.signal(signal.SIGCONT)
                self._process.ends_within(STOP_SECONDS)
        self._kill_shims()
        self._forget_shims()
        for name in ("state", "root/tmpmounts"):
            unmount_under(self._folder / name)
        for name in ("state", "addresses"):
            remove_folder(self._folder / name)
        self._shortcut.unlink(missing_ok=True)

    def _disown_original(self) -> None:
        """A copy of a live folder names the original's containerd, shims and namespaces, and would end them all."""
        original = configured_folder(self._folder)
        if original is None or not original.exists() or original.samefile(self._folder):
            return
        (self._folder / "process.json").unlink(missing_ok=True)
        if (self._folder / "state").exists():  # a clean stop removes it
            log.warning("%s is a copy of %s, whose containers and images are left to it", self._folder, original)
            for name in ("root", "addresses", "state"):
                unmount_under(self._folder / name)
                remove_folder(self._folder / name)

    def _kill_shims(self) -> None:
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                program, _, arguments = command.read_bytes().partition(b"\0")
                if b"containerd-shim" in program and b"\0-address\0%s\0" % os.fsencode(self.socket) in arguments:
                    os.kill(int(command.parent.name), signal.SIGKILL)

    def _forget_shims(self) -> None:
        """Two things are at places that containerd cannot be told to change."""
        for result in _CNI_RESULTS.glob(f"{self._identity}-*"):
            result.unlink(missing_ok=True)
        for bundle in self._folder.glob("state/io.containerd.runtime.v2.task/*/*"):
            with suppress(OSError):
                for result in _CNI_RESULTS.glob(f"cni-loopback-{bundle.name}-*"):
                    result.unlink()
                Path((bundle / "address").read_text().removeprefix("unix://")).unlink()

    def _spawn(self) -> None:
        argv = ["containerd", "--config", str(self._folder / "config.toml")]
        variables = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, self._folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        usual = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}  # or containers would ignore what we do
        pid = os.posix_spawnp(argv[0], argv, variables, file_actions=streams, setpgroup=0, setsigdef=usual)
        self._process = Process.of(pid)
        self._started_at = self._env.clock.real.monotonic()
        write_file(self._folder / "process.json", msgspec.json.encode(self._process))
