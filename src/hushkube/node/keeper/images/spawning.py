"""Starts the command of an image as process 1 of its container, and further commands beside it.

An image may have no shell, so its shim stays outside: it is the command's parent, and becomes the host's `sleep`. That
never collects its child, so the exit code stays in the kernel until a keeper has read it.
"""

import fcntl
import os
import socket
import stat
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, NoReturn

from hushkube.node.keeper import requests, syscalls
from hushkube.node.keeper.images import users, view
from hushkube.node.keeper.networks import close_all_but, write_setting
from hushkube.node.keeper.requests import Command, Network, PodNamespaces
from hushkube.node.keeper.shim import CommandFiles, explain, find_program, restore_signals
from hushkube.node.keeper.volumes import OutsideVolume

EXIT_FILE = 3
"""The descriptor as which a shim holds the file for the exit code."""

_OWN = syscalls.NEW_MOUNTS | syscalls.NEW_UTS | syscalls.NEW_CGROUP
_FOR_EVER = str(2**31 - 1)
_FIRST_FREE = 10


class Surroundings(NamedTuple):
    """The namespaces that a container is started in."""

    pod: PodNamespaces
    network: Network | None
    target: int | None
    """The pidfd of a process whose PID namespace it shares."""


def start(command: Command, files: CommandFiles, agent: socket.socket, around: Surroundings) -> None:
    """Fork and return at once. The children tell `agent` how it goes."""
    if os.fork():
        return
    with _reporting_to(agent):
        sleep = _host_program("sleep")
        _enter(around, own_ipc=command.own_ipc)
        close_all_but(agent.fileno(), *files, *(around.network or ()))
        restore_signals()
        os.setsid()
        shims_end, commands_end = socket.socketpair()
        agent.send(requests.SHIM)
        if os.fork() == 0:
            shims_end.close()
            _become_container(command, files, agent, commands_end)
        commands_end.close()
        held = {EXIT_FILE: files.exit_code}
        if around.network is not None:
            held[requests.NODE_NETWORK] = around.network.node
        _become_shim(sleep, held, shims_end)


def execute(command: Command, files: CommandFiles, agent: socket.socket, container: int) -> None:
    """As `start`, beside the process with this pidfd. The shim stays Python, and writes the exit code itself."""
    assert command.privileges is not None
    if os.fork():
        return
    with _reporting_to(agent):
        close_all_but(agent.fileno(), *files, container)
        restore_signals()
        _join_cgroups(command)
        shared = (syscalls.NEW_NETWORK if command.networked else 0) | (syscalls.NEW_IPC if command.own_ipc else 0)
        syscalls.join(container, _OWN | syscalls.NEW_USER | syscalls.NEW_PID | shared)
        agent.send(requests.SHIM)
        if os.fork() == 0:
            account = users.look_up(command.privileges)
            _take_streams(command, files, account)
            users.become(account, command.privileges, listen=False)
            _run(command, account, _await_word(command, account, agent))
        close_all_but(files.exit_code)
        os.write(files.exit_code, b"%d\n" % exit_code_of(os.wait()[1]))


def exit_code_of(status: int) -> int:
    """As a shell gives it."""
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


@contextmanager
def _reporting_to(agent: socket.socket) -> Iterator[None]:
    """For all that a forked child does. It never returns."""
    try:
        yield
    except OutsideVolume as error:
        agent.send(requests.MISCONFIGURED + os.fsencode(str(error))[:2000])
    except ValueError as error:
        agent.send(requests.NOT_STARTED + os.fsencode(str(error))[:2000])
    except OSError as error:
        agent.send(requests.NOT_CONFINED + os.fsencode(explain(error))[:2000])
    finally:
        os._exit(0)


def _host_program(name: str) -> str:
    try:
        return find_program(name, f"{os.defpath}:{os.environ.get('PATH', '')}")
    except ValueError:
        raise OSError(f"this machine lacks the program `{name}`") from None


def _enter(around: Surroundings, *, own_ipc: bool) -> None:
    syscalls.join(around.pod.user, syscalls.NEW_USER)
    syscalls.join(around.pod.mounts, syscalls.NEW_MOUNTS)
    if own_ipc:
        syscalls.join(around.pod.ipc, syscalls.NEW_IPC)
    if around.network is not None:
        syscalls.join(around.network.pod, syscalls.NEW_NETWORK)
    if around.target is None:
        syscalls.unshare(syscalls.NEW_PID)
    else:
        syscalls.join(around.target, syscalls.NEW_PID)


def _become_shim(sleep: str, held: dict[int, int], command: socket.socket) -> None:
    """`held` has the descriptors to keep, by the numbers that they are to have. Returns if the start is called off."""
    for listener in socket.recv_fds(command, 1, 1)[1]:
        held[requests.UID_REQUESTS] = listener
    channel = fcntl.fcntl(command, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE)
    moved = {number: fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE) for number, each in held.items()}
    for number, descriptor in moved.items():
        os.dup2(descriptor, number)
    close_all_but(channel, *held)
    os.write(channel, b".")
    if os.read(channel, 1):
        os.execve(sleep, ["sleep", _FOR_EVER], {})


def _become_container(command: Command, files: CommandFiles, agent: socket.socket, shim: socket.socket) -> NoReturn:
    assert command.root is not None
    assert command.privileges is not None
    _join_cgroups(command)
    syscalls.unshare(_OWN)
    account = view.build(command, command.root, command.privileges, os.ttyname(files.stdout) if command.tty else None)
    _take_streams(command, files, account)
    listener = users.become(account, command.privileges, listen=True)
    socket.send_fds(shim, [b"."], [] if listener is None else [listener])
    shim.recv(1)
    program = _await_word(command, account, agent)
    shim.send(b".")
    _run(command, account, program)


def _join_cgroups(command: Command) -> None:
    for folder in command.cgroups:
        write_setting(f"{folder}/cgroup.procs", "0")


def _take_streams(command: Command, files: CommandFiles, account: users.Account) -> None:
    """Any user of the container must be able to open them again, as /dev/stdout."""
    os.setsid()
    if command.tty:
        fcntl.ioctl(files.stdout, termios.TIOCSCTTY, 0)
        with suppress(OSError):  # with a single uid it is the user's already
            os.fchown(files.stdout, -1, os.getegid())  # the host's group for terminals would forbid the next step
            os.fchown(files.stdout, account.uid, -1)
    for number, descriptor in enumerate((files.stdin, files.stdout, files.stderr)):
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            os.fchmod(descriptor, 0o666)
        os.dup2(descriptor, number)
    os.chdir(command.folder)


def _await_word(command: Command, account: users.Account, agent: socket.socket) -> str:
    """The path of the program, once the agent has said that it may run."""
    if command.no_new_privileges:
        syscalls.give_up_new_privileges()
    if any("\0" in word for word in (*command.argv, *command.variables.values())):
        raise ValueError("an argument or a variable holds a NUL character")
    program = find_program(command.argv[0], command.variables.get("PATH", ""))
    agent.send(requests.COMMAND + b" ".join(b"%d" % each for each in (account.uid, account.gid, *account.groups)))
    if not agent.recv(1):
        os._exit(0)
    return program


def _run(command: Command, account: users.Account, program: str) -> NoReturn:
    try:
        os.execve(program, list(command.argv), {"HOME": account.home, **command.variables})
    except OSError as error:
        os.write(2, os.fsencode(f"exec {program}: {str(error.strerror).lower()}\n"))
    except ValueError as error:  # a variable's name
        os.write(2, os.fsencode(f"exec {program}: {error}\n"))
    os._exit(255)
