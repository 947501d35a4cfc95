"""Where a named cluster is kept, what is remembered of it, and whether it runs."""

from __future__ import annotations

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hushkube.base.errors import FatalError, no_such
from hushkube.base.files import write_file
from hushkube.cli.options import default_data_dir

FORMAT = 1
DEFAULT_NAME = "default"
CONTEXT_PREFIX = "hushkube-"
NOT_STOPPED = "not-stopped"
"""This file is there from a start until the cluster's pods are known to have ended."""
NAME_PATTERN = re.compile(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?")

Flags = dict[str, str | bool | list[str]]
"""Flags of `hushkube up` by their long names, such as {"nodes": "3"}."""


class StartRecord(NamedTuple):
    """The file `start.json`: how a cluster was last started."""

    flags: Flags
    port: int = 0
    """The one that it got. The next start takes the same, if that is still free."""
    edits_kubeconfig: bool = True
    kubeconfigs: tuple[str, ...] = ()
    """The user's files that have been given its context."""


class NamedCluster:
    """The data folder of one cluster that `hushkube start` has made, or will make."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.context = CONTEXT_PREFIX + name
        self.path = clusters_folder() / name
        self.log = self.path / "log"
        self.kubeconfig = self.path / "kubeconfig"
        self.may_have_processes = self.path / NOT_STOPPED

    def require(self) -> None:
        if not self.path.is_dir():
            raise FatalError(no_such("cluster", self.name, cluster_names()))

    def load(self) -> StartRecord:
        path = self.path / "start.json"
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] > FORMAT:
                raise FatalError(f"{path} has format {saved['format']}, from a newer hushkube; this one reads {FORMAT}")
            return StartRecord(dict(saved["flags"]), saved["port"], saved["editsKubeconfig"], (*saved["kubeconfigs"],))
        except FileNotFoundError:
            return StartRecord({})
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise FatalError(f"{path} is damaged ({error!r}): remove it, and give the cluster's flags again") from None

    def save(self, record: StartRecord) -> None:
        saved = {
            "format": FORMAT,
            "flags": record.flags,
            "port": record.port,
            "editsKubeconfig": record.edits_kubeconfig,
            "kubeconfigs": record.kubeconfigs,
        }
        write_file(self.path / "start.json", json.dumps(saved, indent=2).encode(), durable=True)

    def note(self, text: str) -> None:
        """Add a line to its log."""
        with suppress(OSError), open(self.log, "a") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")

    def server_pid(self) -> int | None:
        """None if it is stopped."""
        with suppress(FileNotFoundError), open(self.path / "server.pid") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read())
        return None

    @contextmanager
    def one_command_at_a_time(self) -> Iterator[None]:
        """A second `start`, `stop` or `delete` of the same cluster waits for the first."""
        try:
            default_data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
            clusters_folder().mkdir(mode=0o700, exist_ok=True)
            with open(clusters_folder() / f".{self.name}.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise FatalError(f"cannot use {error.filename or self.path}: {error.strerror}") from None


def hold_pid_file(folder: Path) -> None:
    """For the server. The file stays locked until this process has ended, so its ID is never taken for another's."""
    descriptor = os.open(folder / "server.pid", os.O_WRONLY | os.O_CREAT, 0o600)
    os.write(descriptor, f"{os.getpid():<10}\n".encode())  # in place, so that a full disk does not prevent it
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def clusters_folder() -> Path:
    return default_data_dir() / "clusters"


def cluster_names() -> list[str]:
    return sorted(path.name for path in clusters_folder().glob("*/") if NAME_PATTERN.fullmatch(path.name))
