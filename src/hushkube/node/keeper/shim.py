"""Starts a command under a shim: a `/bin/sh` that waits for it and writes down its exit code.

In a sandbox the shim is process 1, so the command gets signals as any process does, and nothing outlives it.
"""

import fcntl
import os
import signal
import socket
import termios
from typing import NamedTuple, NoReturn

from hushkube.node.keeper import confine, networks, syscalls
from hushkube.node.keeper.requests import NOT_CONFINED, NOT_STARTED, SHIM, Command, Network, memory_file

# The script is the shim's stdin, so that the command's words show in no process but its own.
# Descriptor 3 is the file for the exit code, 4 and 5 are the command's stderr and stdin, 6 is the connection
# to the agent, and 7 holds the node's network open. The command runs only once the agent has sent a line on 6.
_SCRIPT = """{{
trap : HUP INT QUIT TERM
(echo >&6 && read -r hushkube_go <&6 && exec {words} <&5 2>&4 3>&- 4>&- 5>&- 6>&- 7>&-)
echo $? >&3
{ending}
}}"""
_SHELLS_OWN = ("IFS", "LINENO", "OPTIND", "PPID", "PS1", "PS2", "PS4", "PWD")


class CommandFiles(NamedTuple):
    """The descriptors that a command starts with, and the file for its exit code."""

    stdin: int
    stdout: int
    stderr: int
    exit_code: int


def spawn(
    command: Command,
    files: CommandFiles,
    agent: socket.socket,
    *,
    container: bool,
    join: int | None = None,
    network: Network | None = None,
) -> None:
    """Fork and return at once. The children tell `agent` how it goes."""
    if os.fork():
        return
    failure = NOT_CONFINED
    try:
        if network is not None:
            networks.enter(network.owner, network.pod)
        if command.confinement is not None:
            confine.enter_namespaces(command.confinement)
        elif join is not None:
            syscalls.join(join, confine.NAMESPACES | (syscalls.NEW_NETWORK if command.networked else 0))
        if os.fork() == 0:
            if command.confinement is not None:
                console = [(os.ttyname(files.stdout), "/dev/console", False)] if command.tty else []
                confine.build_view(command.confinement, console, command.folder)
            if command.confinement is not None or join is not None:
                syscalls.give_up_mounting()
            if command.no_new_privileges:
                syscalls.give_up_new_privileges()
            failure = NOT_STARTED
            _become_shim(command, files, agent, [network.node] if network else [], container=container)
    except (OSError, ValueError) as error:
        failure = NOT_STARTED if isinstance(error, ValueError) else failure
        agent.send(failure + os.fsencode(explain(error))[:2000])
    finally:
        os._exit(0)


def _become_shim(
    command: Command, files: CommandFiles, agent: socket.socket, held: list[int], *, container: bool
) -> NoReturn:
    os.setsid()
    if command.tty:
        fcntl.ioctl(files.stdout, termios.TIOCSCTTY, 0)
    os.chdir(command.folder)
    find_program(command.argv[0], command.variables.get("PATH", os.defpath))
    # A shell drops or rewrites some variables, so `env` sets those.
    plain = {name: value for name, value in command.variables.items() if _shell_keeps(name)}
    odd = [f"{name}={value}" for name, value in command.variables.items() if name not in plain]
    words = ["/usr/bin/env", "--", *odd, *command.argv] if odd else command.argv
    script = _SCRIPT.format(words=" ".join(map(_quoted, words)), ending="kill -KILL 0" if container else "exit")
    restore_signals()
    agent.send(SHIM)
    silent = os.open(os.devnull, os.O_WRONLY)
    wanted = (memory_file(os.fsencode(script)), files.stdout, silent, files.exit_code, files.stderr, files.stdin)
    moved = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 10) for each in (*wanted, agent.fileno(), *held)]
    for number, descriptor in enumerate(moved):
        os.dup2(descriptor, number)
    try:
        os.execve("/bin/sh", ["sh", "-s", "pod-shim"], plain)
    except (OSError, ValueError) as error:
        os.write(6, NOT_STARTED + os.fsencode(explain(error)))
        os._exit(0)


def restore_signals() -> None:
    """A signal that the keeper or Python ignores would stay ignored in every program."""
    for ignored in (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)


def find_program(program: str, search_path: str) -> str:
    candidates = [program] if "/" in program else [os.path.join(each, program) for each in search_path.split(":")]
    for path in candidates:
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    if "/" not in program:
        raise ValueError(f'exec: "{program}": executable file not found in $PATH')
    why = "permission denied" if os.path.exists(program) else "no such file or directory"
    raise ValueError(f'exec: "{program}": {why}')


def _shell_keeps(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in _SHELLS_OWN


def _quoted(word: str) -> str:
    if "\0" in word:
        raise ValueError("an argument or a variable holds a NUL character")
    return "'" + word.replace("'", "'\\''") + "'"


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
