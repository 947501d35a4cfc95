"""What a cluster keeps in etcd, and creating one there."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec

from hushkube.api.status import ApiError
from hushkube.base.errors import FatalError
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import EtcdClient
from hushkube.store.etcd.settings import EtcdSettings

FORMAT = 1
CLAIM_SLOTS = 256
"""Claims share this many slots, which bounds their keys. Two that share one only cause needless retries."""


class ClusterRecord(msgspec.Struct):
    """The stored value that says that a cluster exists, and in which format."""

    format: int
    offset: int = 0
    """One of our revisions is one of etcd's plus this, so that a restored cluster can be moved forward."""


class Layout:
    """The names of one cluster's keys."""

    def __init__(self, name: str) -> None:
        self.root = root = f"/{name}/".encode()
        self.cluster_record = root + b"cluster"
        """There is a cluster if, and only if, this exists."""
        self.restore = root + b"restore"
        """Names the last restore that began."""
        self.keys = root + b"keys"
        self.servers = root + b"servers/"
        self.objects = root + b"objects/"
        self.head = root + b"head"
        """Each commit puts its receipt here, so this key's revision is that of our newest change, deletions too."""
        self.head_is_newest = root + b"head-is-newest"
        """While this is absent, there may be deletions after the head: a full etcd takes them, but no receipt."""
        self.barrier = root + b"barrier"
        """A commit takes effect only if this has not been written since the commit was sent."""

    def claims(self, name: str) -> bytes:
        """Below this, each server has a key that it writes with each commit that makes the claim."""
        return self.root + b"claims/%03d/" % (zlib.crc32(name.encode()) % CLAIM_SLOTS)

    def creation(self, offset: int) -> list[m.Request]:
        record = msgspec.json.encode(ClusterRecord(FORMAT, offset))
        return [m.put(self.cluster_record, record), m.put(self.head), m.put(self.head_is_newest)]


@contextmanager
def fatal_on_error(settings: EtcdSettings) -> Iterator[None]:
    """For work that cannot go on without etcd."""
    try:
        yield
    except ApiError as error:
        raise FatalError(f"cannot use {settings}: {error.message}") from None


async def read_cluster_record(client: EtcdClient, layout: Layout, if_empty: str) -> ClusterRecord:
    """Creates an empty cluster if there is none, unless `if_empty` says why not."""
    found = (await client.call(m.get(layout.cluster_record))).entries
    if not found and if_empty:
        raise FatalError(f"{client.settings} holds no cluster, {if_empty}")
    if not found:
        untouched = [m.changed(key, "EQUAL", 0) for key in (layout.cluster_record, layout.restore)]
        await client.call(m.transaction(untouched, layout.creation(0)))
        found = (await client.call(m.get(layout.cluster_record))).entries
    if not found:
        raise FatalError(f"a restore into {client.settings} has not finished: wait for it, or run it again")
    try:
        cluster_record = msgspec.json.decode(found[0].value, type=ClusterRecord)
    except msgspec.DecodeError:
        raise FatalError(f"{client.settings} holds something that is not a cluster: choose another name") from None
    if cluster_record.format > FORMAT:
        raise FatalError(
            f"the cluster in {client.settings} has format {cluster_record.format}, "
            f"and this hushkube reads up to {FORMAT}: upgrade hushkube"
        )
    return cluster_record


def encode_keys(keys: Mapping[str, bytes]) -> bytes:
    return msgspec.json.encode(dict(keys))
