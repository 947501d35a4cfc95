"""The agent's side of the keeper: finding or starting it, and asking it things.

A keeper that speaks another version of the protocol, older or newer, is *retired*: its socket is renamed, and a keeper
of this version starts all further commands. The retired one is not killed, since it holds its containers' terminals
and input. It goes on writing their logs, and ends by itself after the last of them.
"""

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
from hushkube.node.linux.descriptors import is_readable, readable
from hushkube.node.linux.keeper_stalls import StallWatch

RESTART_PAUSE = 0.2
EXIT_SECONDS = 2.0

_SOCKET = "keeper.sock"
_RETIRED_SOCKET = "keeper.{}.sock"
_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from hushkube.node.keeper.serve import main; main()"
_CREDENTIALS = struct.Struct("3i")


class KeeperMessage(NamedTuple):
    """One message from the keeper or a child of it, with the sender's process ID and the attached descriptors."""

    data: bytes
    """Empty at the end of the connection."""
    sender: int = 0
    attached: Sequence[int] = ()


class NotSpawned(OSError):
    """The keeper could not build the sandbox or fork."""


class NotStarted(OSError):
    """The command itself is at fault."""


class Misconfigured(OSError):
    """The container's spec is at fault."""


class _Retired(NamedTuple):
    address: Path
    pid: int
    pidfd: int


class KeeperClient:
    """Keeps a node's keeper running, and sends each request to the keeper that can answer it."""

    def __init__(self, folder: Path, clock: Clock, running: Callable[[], Sequence[Path]]) -> None:
        """`running` gives the folders of the runs whose output a new keeper must take over."""
        self._folder = os.open(folder, os.O_RDONLY)
        self._address = Path(f"/proc/self/fd/{self._folder}", _SOCKET)  # a socket's own path may have only 107 bytes
        self._clock = clock
        self._running = running
        self._needed = asyncio.Event()
        self._up = asyncio.Event()
        self._hold: socket.socket | None = None
        self._pid = 0
        self._version = requests.VERSION
        self._retired: list[_Retired] = []
        self._pinged_pid = 0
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
            self._release()
            await self._clock.sleep(RESTART_PAUSE)
            self._reap()

    async def close(self, *, wait: bool) -> None:
        """With no container left the keepers end, and `wait` waits for that."""
        try:
            if wait and self._hold is not None and self._pid:
                with suppress(ProcessLookupError, TimeoutError):
                    await self._wait_for_exit(syscalls.pidfd_open(self._pid))
        finally:
            self._release()
            self._reap()
            self._forget_retired()
            os.close(self._folder)

    @asynccontextmanager
    async def ask(
        self, verb: bytes, folder: Path | bytes, attached: Sequence[int] = ()
    ) -> AsyncIterator[socket.socket]:
        """Send a request, and give the connection on which its answers come. Raises OSError."""
        is_brief = verb != requests.FOLLOW  # that one lasts as long as the log grows
        with self.stalls.waiting() if is_brief else nullcontext():
            await self._until_up()
            with await self._route(verb, folder, attached) as connection:
                yield connection

    async def _until_up(self) -> None:
        if not self._up.is_set():
            self.wake()
            try:
                async with self._clock.timeout(10):
                    await self._up.wait()
            except TimeoutError:
                raise NotSpawned(f"the node's keeper process does not start: {self._fault}") from None

    async def _route(self, verb: bytes, folder: Path | bytes, attached: Sequence[int] = ()) -> socket.socket:
        """A request about a run's streams goes to the keeper that has them, and all others to the current one."""
        if verb in requests.STABLE_VERBS:
            for retired in list(self._retired):
                with suppress(FileNotFoundError, ConnectionError):  # it has just ended
                    if await _has_run(retired.address, folder):
                        return _send(retired.address, verb, folder, attached)
        elif self._version != requests.VERSION:
            raise NotSpawned("another version of hushkube was installed while this node ran: start the node again")
        return _send(self._address, verb, folder, attached)

    async def _ping(self) -> None:
        """Every release's keeper answers a request about no container by closing the connection."""
        keepers = [(retired.address, retired.pid) for retired in self._retired]
        for address, pid in [(self._address, self._pid), *keepers]:
            self._pinged_pid = pid
            with _send(address, requests.END_INPUT, b"") as connection:
                await receive(connection)

    def _describe_stall(self) -> str:
        process = f"process {self._pinged_pid}" if self._pinged_pid else "process"
        return f"the node's keeper {process} does not answer; if it is killed, another takes over its containers"

    async def _wait_for_exit(self, pidfd: int) -> None:
        try:
            self._release()
            async with self._clock.timeout(EXIT_SECONDS):
                await readable(pidfd)
                for retired in self._retired:
                    await readable(retired.pidfd)
        finally:
            os.close(pidfd)

    async def _hold_keeper(self) -> None:
        """Returns when the current keeper has ended."""
        hold = await self._find_or_start_keeper()
        while True:
            await self._find_retired()
            for folder in self._running():  # a keeper that already has the run's output does nothing
                with await self._route(requests.RELAY, folder) as connection:
                    await receive(connection)
            self._up.set()
            await readable(hold.fileno(), *(retired.pidfd for retired in self._retired))
            if is_readable(hold.fileno()):
                return
            self._up.clear()  # a retired keeper has ended, and it may have been killed with containers left

    async def _find_or_start_keeper(self) -> socket.socket:
        """The connection that holds it."""
        try:
            self._hold = _send(self._address, requests.HOLD, Path())
        except (FileNotFoundError, ConnectionRefusedError):
            pass
        else:
            await self._read_greeting(self._hold)
            if self._version == requests.VERSION:
                return self._hold
            self._address.rename(self._address.with_name(_RETIRED_SOCKET.format(self._pid)))
            self._release()
        self._hold = self._start_keeper()
        await self._read_greeting(self._hold)
        return self._hold

    async def _read_greeting(self, hold: socket.socket) -> None:
        greeting = await receive(hold)
        if not greeting.data:
            raise NotSpawned("it exited at once")
        self._pid = greeting.sender
        self._version = requests.version_in(greeting.data)

    async def _find_retired(self) -> None:
        """Those that this agent or an earlier one has retired, and that still run."""
        self._forget_retired()
        for address in list(self._address.parent.glob(_RETIRED_SOCKET.format("*"))):
            with suppress(ConnectionError, ProcessLookupError), _send(address, requests.HOLD, Path()) as hold:
                greeting = await receive(hold)
                if greeting.data:
                    self._retired.append(_Retired(address, greeting.sender, syscalls.pidfd_open(greeting.sender)))
                    continue
            address.unlink(missing_ok=True)

    def _forget_retired(self) -> None:
        while self._retired:
            os.close(self._retired.pop().pidfd)

    def _start_keeper(self) -> socket.socket:
        self._address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(self._address))
            listener.listen(4096)
            hold = _send(self._address, requests.HOLD, Path())
            argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _PROGRAM, str(Path(hushkube.__file__).parents[1])]
            silenced = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
            actions = [(os.POSIX_SPAWN_DUP2, listener.fileno(), 3), *silenced]
            defaults = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
            self._pid = os.posix_spawn(
                argv[0], argv, os.environ, file_actions=actions, setsigmask=(), setsigdef=defaults
            )
            return hold

    def _release(self) -> None:
        if self._hold is not None:
            self._hold.close()
            self._hold = None

    def _reap(self) -> None:
        if self._pid:
            with suppress(ChildProcessError):  # an earlier agent started it
                os.waitpid(self._pid, os.WNOHANG)
            self._pid = 0


def _send(address: Path, verb: bytes, folder: Path | bytes, attached: Sequence[int] = ()) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    try:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        connection.connect(str(address))
        socket.send_fds(connection, [verb + b" " + bytes(folder)], attached)
    except OSError:
        connection.close()
        raise
    return connection


async def _has_run(address: Path, folder: Path | bytes) -> bool:
    """Whether the keeper at this address writes the run's log."""
    with _send(address, requests.FOLLOW, folder) as connection:
        return bool((await receive(connection)).data)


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
    shim = await expect(connection, requests.SHIM)
    command = await expect(connection, requests.COMMAND)
    return shim.sender, command.sender


async def expect(connection: socket.socket, kind: bytes) -> KeeperMessage:
    """The next message, which must begin so. Raises OSError with what the keeper says instead."""
    message = await receive(connection)
    if message.data[:1] != kind:
        faults: dict[bytes, type[OSError]] = {requests.NOT_STARTED: NotStarted, requests.MISCONFIGURED: Misconfigured}
        why = message.data[1:].decode(errors="replace") or "the node's keeper process went away"
        raise faults.get(message.data[:1], NotSpawned)(why)
    return message
