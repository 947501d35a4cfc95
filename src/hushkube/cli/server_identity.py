"""A server's identity in its cluster: its store, its keys, its names and its address."""

from __future__ import annotations

import ipaddress
import logging
import re
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hushkube.auth.pki import Pki, install_keys
from hushkube.base.env import Env
from hushkube.base.errors import FatalError
from hushkube.base.files import write_file
from hushkube.cli.stores import StoreChoice
from hushkube.store.database import NAME as DATABASE
from hushkube.store.etcd.settings import EtcdSettings
from hushkube.store.log import Log
from hushkube.store.memory import MemoryLog
from hushkube.store.sqlite import open_sqlite

WILDCARDS = ("", "0.0.0.0", "::")
SERVER_ID = "server-id"


class ServerIdentity(NamedTuple):
    """The log that a server has opened, and which of the log's servers it is."""

    log: Log
    number: int | None = None
    """Which of the servers that share the log this is. None if it has the log to itself."""

    def named(self, name: str) -> str:
        """A name for something of this server's that no other server gives to its own."""
        return name if self.number in (None, 1) else f"{name[:48].rstrip('-')}-server{self.number}"


@asynccontextmanager
async def open_identity(store: StoreChoice, folder: Path, env: Env) -> AsyncIterator[ServerIdentity]:
    """Open the log. For etcd, also put the cluster's keys in the folder."""
    if store == "memory":
        yield ServerIdentity(MemoryLog())
    elif isinstance(store, EtcdSettings):
        async with _join(store, folder, env) as identity:
            yield identity
    else:
        _check_not_on_etcd(folder)
        async with open_sqlite(folder / DATABASE) as log:
            yield ServerIdentity(log)


def _check_not_on_etcd(folder: Path) -> None:
    """A forgotten --store must not quietly bring up another cluster, whose node would stop the pods of the first."""
    mark = folder / SERVER_ID
    if not mark.exists():
        return
    if not (folder / DATABASE).exists():
        raise FatalError(
            f"{folder} belongs to a server on etcd: give its --store, or delete {mark} to start an empty cluster"
        )
    logging.getLogger(__name__).warning(
        "this server has been on etcd, and %s has nothing that was written there. If that is meant, delete %s",
        folder / DATABASE,
        mark,
    )


def _why_not_empty(folder: Path) -> str:
    if (folder / SERVER_ID).exists():
        cure = f"check --store, restore a backup, or delete {folder / SERVER_ID} to start an empty one"
        return f"but this server has been part of one: {cure}"
    if (folder / DATABASE).exists():
        cure = "move it with `hushkube backup` and `hushkube restore`, or give another --data-dir"
        return f"but {folder / DATABASE} does: {cure}"
    return ""


@asynccontextmanager
async def _join(settings: EtcdSettings, folder: Path, env: Env) -> AsyncIterator[ServerIdentity]:
    from hushkube.store.etcd.layout import fatal_on_error
    from hushkube.store.etcd.log import open_etcd
    from hushkube.store.etcd.registration import numbered, shared_keys

    with writing_to(folder):
        token = _line_in(folder / SERVER_ID) or secrets.token_hex(8)
    async with AsyncExitStack() as stack:
        opening = open_etcd(settings, env.clock, token.encode(), if_empty=_why_not_empty(folder))
        log = await stack.enter_async_context(opening)
        with fatal_on_error(settings), writing_to(folder):
            keys = await shared_keys(log.client, lambda: _proposed_keys(folder, env.clock.now()))
            install_keys(folder / "pki", keys, f"the cluster in {settings}")
            read_or_create(folder / SERVER_ID, lambda: token)
            number = await stack.enter_async_context(numbered(log.client, token.encode()))
        yield ServerIdentity(log, number)


def _proposed_keys(folder: Path, now: float) -> dict[str, bytes]:
    """The folder's own if it has any. New ones are made aside, since another server's may come first."""
    if (folder / "pki/ca.key").exists():
        return Pki(folder / "pki", now).files()
    with tempfile.TemporaryDirectory(dir=folder) as aside:
        return Pki(Path(aside), now).files()


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FatalError(f"cannot write to the data folder {folder}: {error}") from None


def read_or_create(path: Path, make: Callable[[], str]) -> str:
    """The line in a file, which is made at first need."""
    if not _line_in(path):
        write_file(path, f"{make()}\n".encode())
    return _line_in(path)


def _line_in(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""


def machine_name() -> str:
    return re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower().partition(".")[0]).strip("-")[:63] or "local"


def local_address(bound: str) -> str:
    """Where this machine reaches a listener."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)


def advertised_address(bound: str, store: StoreChoice) -> str:
    """Where other servers are likely to: the address that leads to etcd, or else any that is not loopback."""
    if bound not in WILDCARDS or not isinstance(store, EtcdSettings):
        return local_address(bound)
    candidates = (*filter(None, map(_source_towards, store.endpoints)), *own_addresses())
    usable = (each for each in candidates if bound == "::" or ":" not in each)
    return next((each for each in usable if not ipaddress.ip_address(each).is_loopback), local_address(bound))


def _source_towards(endpoint: str) -> str | None:
    """Connecting a datagram socket only chooses a route. Nothing is sent."""
    host, _, port = endpoint.rpartition(":")
    with suppress(OSError, UnicodeError):
        family, kind, _, _, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as handle:
            handle.connect(address)
            return str(handle.getsockname()[0])
    return None


def own_addresses() -> list[str]:
    """This machine's IPv4 addresses, which Linux lists among its local routes."""
    trie = Path("/proc/net/fib_trie")
    found = re.findall(r"(\S+)\n\s+/32 host LOCAL", trie.read_text()) if trie.exists() else []
    return [str(ipaddress.ip_address(address)) for address in found]
