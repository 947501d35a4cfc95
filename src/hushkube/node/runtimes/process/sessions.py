"""Commands run inside a container, and attachments to the container's own."""

from __future__ import annotations

import fcntl
import os
import signal
import struct
import termios
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hushkube.link.messages import Channel, Exec
from hushkube.node.keeper import requests, syscalls
from hushkube.node.keeper.requests import Command, as_file, memory_file
from hushkube.node.linux.descriptors import is_readable, readable, write_all
from hushkube.node.linux.keeper_client import KeeperClient, NotSpawned, handshake, receive
from hushkube.node.linux.processes import has_no_new_privileges
from hushkube.node.runtimes.logs import Cursor, tail
from hushkube.node.runtimes.process.logs import read_from
from hushkube.node.runtimes.process.runs import KILLED, ProcessRun, RunRecord
from hushkube.node.sandbox.protocol import Output

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container

CHUNK = 1 << 16

_END_OF_INPUT = b"\x04"
_SET_LOCK = 0x40045431  # TIOCSPTLCK
_OPEN_PEER = 0x5441  # TIOCGPTPEER


class _Input:
    """The write end of a pipe, or a terminal."""

    def __init__(self, descriptor: int | None, *, tty: bool) -> None:
        self._input = descriptor
        self._tty = tty
        if descriptor is not None:
            os.set_blocking(descriptor, False)

    async def write(self, data: bytes) -> None:
        if self._input is not None:
            with suppress(OSError):  # the command has stopped reading
                await write_all(self._input, data)

    def close_input(self) -> None:
        if self._tty and self._input is not None:
            with suppress(OSError):
                os.write(self._input, _END_OF_INPUT)
        else:
            self.close()

    def resize(self, width: int, height: int) -> None:
        if self._tty and self._input is not None:
            fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def close(self) -> None:
        if self._input is not None:
            os.close(self._input)
            self._input = None


class Execution(_Input):
    """The `Session` of a command that runs inside a container, as for `kubectl exec`."""

    def __init__(self, stdin: int | None, sources: dict[int, Channel], exit_code: int, *, tty: bool) -> None:
        super().__init__(stdin, tty=tty)
        self._sources = sources
        self._exit_code = exit_code
        self.shim = -1
        """A pidfd."""

    async def output(self) -> Output:
        """Ends with the command, even if it has left a child that holds its pipes."""
        sources = dict(self._sources)
        over = False
        while not over:
            await readable(self.shim, *sources)
            over = self.has_ended()
            for source, channel in list(sources.items()):
                while data := _read(source):
                    yield channel, data
                    if not over:
                        break
                if data == b"":
                    del sources[source]

    async def wait(self) -> int:
        await readable(self.shim)
        return int(os.pread(self._exit_code, 8, 0) or KILLED)

    def has_ended(self) -> bool:
        return is_readable(self.shim)


class Attachment(_Input):
    """The `Session` of a container's own command, as for `kubectl attach`."""

    def __init__(self, stdin: int | None, output: Output, *, tty: bool) -> None:
        super().__init__(stdin, tty=tty)
        self._output = output

    def output(self) -> Output:
        return self._output

    def close_input(self) -> None:
        self.close()

    async def wait(self) -> int:
        """As with any runtime, the container's exit code is in its status and not here."""
        return 0


@asynccontextmanager
async def execute(keeper: KeeperClient, run: ProcessRun, request: Exec) -> AsyncIterator[Execution]:
    """Leaving the block kills the command if it still runs. Raises OSError if it cannot be started."""
    record = RunRecord.load(run.folder)
    if record is None or run.pidfd is None:
        raise NotSpawned("the container is not running")
    variables = dict(os.fsdecode(entry).split("=", 1) for entry in record.environment)
    if request.tty:
        variables.setdefault("TERM", "xterm")
    command = Command(request.command, variables, record.working_folder, tty=request.tty, networked=record.networked)
    command = _like_first(command, record)
    with ExitStack() as ours:
        with ExitStack() as theirs:
            session, files = _terminal(record, ours, theirs) if request.tty else _pipes(request, ours, theirs)
            ours.callback(session.close)
            attached = [theirs.enter_context(as_file(command)), *files]
            if record.confined:
                insider = record.insider.open()
                if insider is None:
                    raise NotSpawned("the container is not running")
                attached.append(_owned(theirs, insider))
            async with keeper.ask(requests.EXEC, run.folder, attached) as connection:
                shim, child = await handshake(connection)
                session.shim = _owned(ours, syscalls.pidfd_open(shim))
                connection.send(requests.COMMAND)
        try:
            yield session
        finally:
            if not session.has_ended():
                with suppress(ProcessLookupError):
                    os.killpg(shim if record.image is None else child, signal.SIGKILL)


@asynccontextmanager
async def attach(keeper: KeeperClient, folder: Path, spec: Container, request: Exec) -> AsyncIterator[Attachment]:
    stdin = None
    if request.stdin or request.tty:
        async with keeper.ask(requests.INPUT, folder) as connection:
            stdin = next(iter((await receive(connection)).attached), None)
    with closing(Cursor(folder, tail(folder, [b"stdout", b"stderr"], 0))) as cursor:
        output = _only(read_from(cursor, keeper, folder), request)
        with closing(Attachment(stdin, output, tty=spec.get("tty", False))) as session:
            if request.stdin and spec.get("stdinOnce"):  # the input then ends when this session closes its copy
                async with keeper.ask(requests.END_INPUT, folder) as connection:
                    await receive(connection)
            yield session


def _like_first(command: Command, record: RunRecord) -> Command:
    """With the rights and the limits of the container's own command."""
    image = record.image
    if image is None:
        return command._replace(no_new_privileges=has_no_new_privileges(record.shim))
    return command._replace(
        no_new_privileges=image.no_new_privileges,
        privileges=image.privileges,
        own_ipc=image.own_ipc,
        cgroups=image.cgroups,
    )


async def _only(output: Output, request: Exec) -> Output:
    async with aclosing(output):
        async for channel, data in output:
            is_wanted = request.stdout if channel is Channel.STDOUT else request.stderr
            if is_wanted:
                yield channel, data


def _terminal(record: RunRecord, ours: ExitStack, theirs: ExitStack) -> tuple[Execution, list[int]]:
    """It is made in the container's own /dev, so that it has a name there."""
    flags = os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC
    master = _owned(ours, os.open(f"/proc/{record.insider.pid}/root/dev/ptmx", flags))
    fcntl.ioctl(master, _SET_LOCK, bytes(4))
    terminal = _owned(theirs, fcntl.ioctl(master, _OPEN_PEER, flags))
    exit_code = _owned(ours, memory_file())
    session = Execution(os.dup(master), {master: Channel.STDOUT}, exit_code, tty=True)
    return session, [terminal, terminal, terminal, exit_code]


def _pipes(request: Exec, ours: ExitStack, theirs: ExitStack) -> tuple[Execution, list[int]]:
    nothing = _owned(theirs, os.open(os.devnull, os.O_RDWR))
    files = [nothing] * 3
    stdin = None
    sources = {}
    if request.stdin:
        reader, stdin = os.pipe()
        files[0] = _owned(theirs, reader)
    for channel, wanted in ((Channel.STDOUT, request.stdout), (Channel.STDERR, request.stderr)):
        if wanted:
            reader, writer = os.pipe()
            os.set_blocking(reader, False)
            sources[_owned(ours, reader)] = channel
            files[channel] = _owned(theirs, writer)
    exit_code = _owned(ours, memory_file())
    return Execution(stdin, sources, exit_code, tty=False), [*files, exit_code]


def _owned(stack: ExitStack, descriptor: int) -> int:
    stack.callback(os.close, descriptor)
    return descriptor


def _read(source: int) -> bytes | None:
    """Empty at the end, and None if there is nothing yet."""
    try:
        return os.read(source, CHUNK)
    except BlockingIOError:
        return None
    except OSError:  # a terminal's end of file
        return b""
