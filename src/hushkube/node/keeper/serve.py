"""The keeper's loop. It ends when no agent holds it and no container is left."""

import os
import selectors
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from hushkube.node.keeper import networks, requests, syscalls
from hushkube.node.keeper.relay import OutputRelay
from hushkube.node.keeper.requests import Command, Network
from hushkube.node.keeper.shim import CommandFiles, spawn

if TYPE_CHECKING:
    from hushkube.node.keeper.images.verbs import ImageRequests

LISTENER = 3
"""The descriptor of the listening socket, on which the agent's first connection already waits."""


def main() -> None:
    os.setsid()  # not every Python can ask this of posix_spawn
    os.closerange(LISTENER + 1, os.sysconf("SC_OPEN_MAX"))
    os.set_inheritable(LISTENER, False)
    os.chdir("/")
    os.umask(0o022)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so the kernel reaps the shims
    syscalls.adopt_orphans()
    Keeper(socket.socket(fileno=LISTENER)).run()


class Keeper:
    """Answers the agent's requests and copies containers' output, in one loop with no threads."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ, self._accept)
        self._relays: dict[str, OutputRelay] = {}
        self._has_images = False

    @cached_property
    def _images(self) -> "ImageRequests":
        from hushkube.node.keeper.images.verbs import ImageRequests

        self._has_images = True
        return ImageRequests(self._selector)

    def run(self) -> None:
        self._accept()
        watched = self._selector.get_map()
        while len(watched) > 1:
            pause = self._images.watches.check_memory() if self._has_images else None
            for key, _ in self._selector.select(pause):
                if watched.get(key.fd) is key:  # an earlier handler may have closed it
                    key.data()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        self._selector.register(connection, selectors.EVENT_READ, partial(self._read_request, connection))

    def _read_request(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        attached: list[int] = []
        try:
            message, attached, _, _ = socket.recv_fds(connection, 8192, 8)
            for descriptor in attached:
                os.set_inheritable(descriptor, False)
            verb, _, folder = message.partition(b" ")
            self._serve(verb, os.fsdecode(folder), attached, connection)
        except OSError as error:
            with suppress(OSError):
                connection.send(requests.NOT_CONFINED + os.fsencode(str(error)))
        finally:
            for descriptor in attached:
                os.close(descriptor)
            if connection not in self._selector.get_map():
                connection.close()

    def _serve(self, verb: bytes, folder: str, attached: list[int], connection: socket.socket) -> None:
        relay = self._relays.get(folder)
        if verb == requests.HOLD:
            self._keep_open(connection, requests.greeting(), set())
        elif verb == requests.START:
            command = Command.from_file(attached[0])
            network = Network(*attached[1:]) if command.networked else None
            self._start(folder, command, partial(spawn, command, agent=connection, container=True, network=network))
        elif verb == requests.START_IMAGE:
            command = Command.from_file(attached[0])
            self._start(folder, command, partial(self._images.start, command, attached[1:], connection))
        elif verb in (requests.USERS, requests.POD, requests.GIVE, requests.WATCH):
            self._images.serve(verb, folder, attached, connection)
        elif verb == requests.NETWORK:
            for_node = not attached or os.fsencode(folder) == requests.FOR_NODE
            networks.hand_over(partial(networks.new_network, attached, for_node=for_node), connection)
        elif verb == requests.SOCKETS:
            networks.hand_over(partial(networks.new_sockets, attached, folder), connection)
        elif verb == requests.EXEC:
            self._execute(Command.from_file(attached[0]), CommandFiles(*attached[1:5]), attached[5:], connection)
        elif relay is None:
            if verb == requests.RELAY:
                relay = self._new_relay(folder)
                relay.open_pipes()
                relay.drain()
                if os.path.exists(f"{folder}/{requests.WATCH_FILE}"):
                    self._images.watches.watch(folder)
        elif verb == requests.FOLLOW:
            relay.drain()
            if folder in self._relays:
                self._keep_open(connection, b".", relay.followers)
        elif verb == requests.INPUT and relay.input is not None:
            socket.send_fds(connection, [b"."], [relay.input])
        elif verb == requests.END_INPUT:
            relay.end_input()

    def _execute(self, command: Command, files: CommandFiles, inside: list[int], connection: socket.socket) -> None:
        if command.privileges is None:
            spawn(command, files, connection, container=False, join=next(iter(inside), None))
        else:
            self._images.execute(command, files, inside[0], connection)

    def _start(self, folder: str, command: Command, fork: Callable[[CommandFiles], None]) -> None:
        relay = self._new_relay(folder)
        files: tuple[int, ...] = ()
        try:
            files = relay.make_files(command)
            fork(files)
        finally:
            for descriptor in files:
                os.close(descriptor)
            relay.drain()

    def _new_relay(self, folder: str) -> OutputRelay:
        """It replaces that of a start which was called off, and whose children have yet to notice."""

        def ended() -> None:
            if self._relays.get(folder) is relay:
                del self._relays[folder]
            for follower in list(relay.followers):
                self._hang_up(follower, relay.followers)

        relay = self._relays[folder] = OutputRelay(folder, self._selector, ended)
        return relay

    def _keep_open(self, connection: socket.socket, answer: bytes, among: set[socket.socket]) -> None:
        connection.send(answer)
        among.add(connection)
        self._selector.register(connection, selectors.EVENT_READ, partial(self._hang_up, connection, among))

    def _hang_up(self, connection: socket.socket, among: set[socket.socket]) -> None:
        among.remove(connection)
        self._selector.unregister(connection)
        connection.close()
