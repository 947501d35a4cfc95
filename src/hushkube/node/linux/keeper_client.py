"""The agent's side of the keeper: finding or starting it, and asking it things."""

from __future__ import annotations

import array
import asyncio
import os
import signal
import socket
import struct
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import hushkube
from hushkube.base.clock import Clock
from hushkube.node.keeper import requests, syscalls
from hushkube.node.linux.descriptors import readable
from hushkube.node.linux.keeper_stalls import StallWatch

RESTART_PAUSE = 0.2
EXIT_SECONDS = 2.0

_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from hushkube.node.keeper.serve import main; main()"
_CREDENTIALS = struct.Struct("3i")


class KeeperMessage(NamedTuple):
    data: bytes
    """Empty at the end of the connection."""
    sender: int = 0
    attached: Sequence[int] = ()


class NotSpawned(OSError):
    """The keeper could not build the sandbox or fork."""


class NotStarted(OSError):
    """The command itself is at fault."""


class KeeperClient:
    def __init__(self, folder: Path, clock: Clock, running: Callable[[], Sequence[Path]]) -> None:
        """`running` gives the folders of the runs whose output a new keeper must take over."""
        self._folder = os.open(folder, os.O_RDONLY)
        self._address = f"/proc/self/fd/{self._folder}/keeper.sock"  # a socket's own path may have only 107 bytes
        self._clock = clock
        self._running = running
        self._needed = asyncio.Event()
        self._up = asyncio.Event()
        self._hold: socket.socket | None = None
        self._pid = 0
        self._fault = ""
        self.stalls = StallWatch(clock, self._ping, self._describe_stall)

    def wake(self) -> None:
        """A node that has never had a pod has no keeper."""
        self._needed.set()

    async def run(self) -> None:
        """Once it is needed, keep a keeper running until cancelled."""
        await self._needed.wait()
        while True:
            try:
                await self._hold_keeper()
            except OSError as error:
                self._fault = str(error)
            self._up.clear()
            self._let_go()
            await self._clock.sleep(RESTART_PAUSE)
            self._reap()

    async def close(self, *, wait: bool) -> None:
        """With no container left the keeper ends, and `wait` waits for that."""
        try:
            if wait and self._hold is not None and self._pid:
                with suppress(ProcessLookupError, TimeoutError):
                    await self._see_off(syscalls.pidfd_open(self._pid))
        finally:
            self._let_go()
            self._reap()
            os.close(self._folder)

    @asynccontextmanager
    async def ask(
        self, verb: bytes, folder: Path | bytes, attached: Sequence[int] = ()
    ) -> AsyncIterator[socket.socket]:
        is_brief = verb != requests.FOLLOW  # that one lasts as long as the log grows
        with self.stalls.waiting() if is_brief else nullcontext():
            await self._until_up()
            with self._send(verb, folder, attached) as connection:
                yield connection

    async def _until_up(self) -> None:
        if not self._up.is_set():
            self.wake()
            try:
                async with self._clock.timeout(10):
                    await self._up.wait()
            except TimeoutError:
                raise NotSpawned(f"the node's keeper process does not start: {self._fault}") from None

    async def _ping(self) -> None:
        """Every release's keeper answers a request about no container by closing the connection."""
        with self._send(requests.END_INPUT, b"") as connection:
            await receive(connection)

    def _describe_stall(self) -> str:
        process = f"process {self._pid}" if self._pid else "process"
        return f"the node's keeper {process} does not answer; if it is killed, another takes over its containers"

    async def _see_off(self, pidfd: int) -> None:
        try:
            self._let_go()
            async with self._clock.timeout(EXIT_SECONDS):
                await readable(pidfd)
        finally:
            os.close(pidfd)

    async def _hold_keeper(self) -> None:
        try:
            self._hold = self._send(requests.HOLD, Path())
        except (FileNotFoundError, ConnectionRefusedError):
            self._hold = self._start_keeper()
        greeting = await receive(self._hold)
        if not greeting.data:
            raise NotSpawned("it exited at once")
        self._pid = greeting.sender
        for folder in self._running():
            with self._send(requests.RELAY, folder) as connection:
                await receive(connection)
        self._up.set()
        await receive(self._hold)

    def _start_keeper(self) -> socket.socket:
        with suppress(FileNotFoundError):
            os.unlink(self._address)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(self._address)
            listener.listen(4096)
            hold = self._send(requests.HOLD, Path())
            argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _PROGRAM, str(Path(hushkube.__file__).parents[1])]
            silenced = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
            actions = [(os.POSIX_SPAWN_DUP2, listener.fileno(), 3), *silenced]
            defaults = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
            self._pid = os.posix_spawn(
                argv[0], argv, os.environ, file_actions=actions, setsigmask=(), setsigdef=defaults
            )
            return hold

    def _send(self, verb: bytes, folder: Path | bytes, attached: Sequence[int] = ()) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        try:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            connection.connect(self._address)
            socket.send_fds(connection, [verb + b" " + bytes(folder)], attached)
        except OSError:
            connection.close()
            raise
        return connection

    def _let_go(self) -> None:
        if self._hold is not None:
            self._hold.close()
            self._hold = None

    def _reap(self) -> None:
        if self._pid:
            with suppress(ChildProcessError):  # an earlier agent started it
                os.waitpid(self._pid, os.WNOHANG)
            self._pid = 0


async def receive(connection: socket.socket) -> KeeperMessage:
    while True:
        try:
            data, extras, _, _ = connection.recvmsg(4096, 512, socket.MSG_CMSG_CLOEXEC)
        except BlockingIOError:
            await readable(connection.fileno())
        except ConnectionResetError:
            return KeeperMessage(b"")
        else:
            by_kind = {kind: extra for _, kind, extra in extras}
            sender = _CREDENTIALS.unpack(by_kind[socket.SCM_CREDENTIALS])[0] if data else 0
            return KeeperMessage(data, sender, array.array("i", by_kind.get(socket.SCM_RIGHTS, b"")))


async def handshake(connection: socket.socket) -> tuple[int, int]:
    """The process IDs of the shim and of the command, which waits until it is sent `requests.COMMAND`."""
    pids = []
    for expected in (requests.SHIM, requests.COMMAND):
        message = await receive(connection)
        if message.data != expected:
            why = message.data[1:].decode(errors="replace") or "the node's keeper process went away"
            raise NotStarted(why) if message.data[:1] == requests.NOT_STARTED else NotSpawned(why)
        pids.append(message.sender)
    return pids[0], pids[1]
