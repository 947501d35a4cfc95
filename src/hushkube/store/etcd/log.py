"""The Log protocol on etcd."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress

import msgspec

from hushkube.api.objects import Object
from hushkube.api.status import ApiError, TooLarge, Unavailable
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background
from hushkube.store.decoding import SharingDecoder
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import BULK_SECONDS, PAUSE_SECONDS, QUIET_SECONDS, EtcdClient, NoAnswer, open_client
from hushkube.store.etcd.commits import Commits
from hushkube.store.etcd.head import Head
from hushkube.store.etcd.layout import Layout, fatal_on_error, read_cluster_record
from hushkube.store.etcd.settings import EtcdSettings
from hushkube.store.key_locks import KeyLocks
from hushkube.store.log import Change, Compacted, Condition, Snapshot, encode_value

PAGE = 1000
RECENT_REVISIONS = 1000
"""A snapshot is this much older than the present, so that watchers can resume at a server that has just started."""
STALLED_PERIODS = 3
"""A watch that brings nothing for this many quiet periods in a row, while there is news, is opened anew."""
FAILED_WATCHES = 3
"""After so many in a row have brought none of the news that calls tell of, etcd counts as lost."""

_decode_alone = msgspec.json.Decoder(dict).decode

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_etcd(
    settings: EtcdSettings, clock: Clock, writer: bytes = b"server", *, if_empty: str = ""
) -> AsyncIterator[EtcdLog]:
    """Each of the servers that share a log has a `writer` of its own, which tells their claims apart.

    An etcd with no cluster gets an empty one, unless `if_empty` gives a reason to refuse it.
    """
    async with open_client(settings, clock.real) as client:
        layout = Layout(settings.name)
        with fatal_on_error(settings):
            offset = (await read_cluster_record(client, layout, if_empty)).offset
        head = Head(client, layout)
        async with background(head.run()):
            with fatal_on_error(settings):
                await head.read()
                # A missing permission shows now, and not in a snapshot, which would wait for it.
                await client.call(m.get(layout.root, m.end_of(layout.root), limit=1, keys_only=True), BULK_SECONDS)
            yield EtcdLog(client, layout, head, offset, writer)


class EtcdLog:
    """The Log that several servers share. Its revisions are etcd's plus a stored offset."""

    def __init__(self, client: EtcdClient, layout: Layout, head: Head, offset: int, writer: bytes) -> None:
        self.client = client
        self._commits = Commits(client, layout, head, offset, writer)
        self._layout = layout
        self._head = head
        self._offset = offset
        self._locks = KeyLocks()
        self._failed_watches = 0
        self._sent: dict[str, tuple[bytes | None, Object | None]] = {}  # until its echo, which then needs no decoding

    async def snapshot(self) -> Snapshot:
        """Outlasts any outage of etcd, and any compaction while its pages are being read."""
        self._sent.clear()
        age = RECENT_REVISIONS
        while True:
            try:
                head, now = await self._position()
                then = max(now - age, await self._created_at())
                return Snapshot(min(head, then) + self._offset, self._decode_all(await self._read_all(then)))
            except Compacted:
                age //= 4
            except Unavailable:
                await self.client.clock.sleep(PAUSE_SECONDS)

    async def follow(self, after: int) -> AsyncGenerator[Sequence[Change], None]:
        """Outlasts any outage of etcd. Raises Unavailable if it answers calls, and its watches keep failing."""
        position = after - self._offset
        if position < 1:
            raise Compacted(after)
        while True:
            try:
                async with aclosing(self._changes(position)) as batches:
                    async for batch in batches:
                        position = batch[-1].revision - self._offset
                        self._failed_watches = 0
                        yield batch
            except NoAnswer as error:
                log.debug("the watch on etcd broke: %s", error)
                await self.client.clock.sleep(PAUSE_SECONDS)
                with suppress(ApiError):
                    if await self._head.read() > position:  # this also finds a member, and renews the token
                        self._failed_watches += 1
                if self._failed_watches >= FAILED_WATCHES:
                    raise Unavailable(f"etcd's watches deliver nothing: {error}") from None
            except Compacted:
                with suppress(ApiError):
                    head, now = await self._position()
                    if head > position:
                        raise
                    position = now  # all that was forgotten was other people's
                await self.client.clock.sleep(PAUSE_SECONDS)

    async def head(self) -> int:
        return await self._head.read() + self._offset

    async def compact(self, revision: int) -> None:
        try:
            through = min(revision - self._offset, self._head.newest)
            if through > 0:
                await self.client.call(m.compact(through), BULK_SECONDS)
        except Compacted:
            log.debug("etcd was already compacted past %s", revision)
        except ApiError as error:
            log.warning("cannot compact etcd for now: %s", error.message)

    async def commit(self, key: str, expected: int, value: Object | None, *conditions: Condition) -> int:
        data = None if value is None else encode_value(value)
        async with self._locks.take(key):
            self._sent[key] = data, value
            try:
                return await self._commits.commit(key, expected, data, conditions)
            except BaseException:
                self._sent.pop(key, None)
                raise

    async def _position(self) -> tuple[int, int]:
        """The revision of etcd's that none of our changes is after, and its newest revision of all."""
        committed, now, is_newest = await self._head.position()
        return committed if is_newest else now, now

    async def _created_at(self) -> int:
        """Before this revision of etcd's, there is nothing or a part of a restore."""
        reply = await self.client.call(m.get(self._layout.cluster_record, keys_only=True))
        return max((entry.mod_revision for entry in reply.entries), default=0)

    async def _read_all(self, revision: int) -> list[m.Entry]:
        entries: list[m.Entry] = []
        start = self._layout.objects
        end = m.end_of(start)
        limit = PAGE
        while True:
            try:
                page = await self.client.call(m.get(start, end, limit=limit, revision=revision), BULK_SECONDS)
            except TooLarge:  # for one answer
                limit = limit // 2
                if not limit:
                    raise
                continue
            entries += page.entries
            if not page.more:
                return entries
            start = entries[-1].key + b"\0"
            limit = min(2 * limit, PAGE)

    async def _changes(self, after: int) -> AsyncGenerator[Sequence[Change], None]:
        # Starting one revision early, since etcd may leave out a deletion at the very revision that it compacted to.
        stalled = 0
        objects = self._layout.objects
        async with aclosing(self.client.watch(objects, m.end_of(objects), after)) as batches:
            async for events in batches:
                fresh = [self._decode(*event) for event in events if event.entry.mod_revision > after]
                if fresh:
                    after = events[-1].entry.mod_revision
                    yield fresh
                stalled = 0 if events or self._head.newest <= after else stalled + 1
                if stalled == STALLED_PERIODS:
                    log.warning("etcd's watch has been stalled for %d s: opening another", stalled * QUIET_SECONDS)
                    self.client.move_on()
                    raise NoAnswer("it has stalled")

    def _decode_all(self, entries: list[m.Entry]) -> Iterator[Change]:
        entries.reverse()
        decoder = SharingDecoder()
        while entries:  # letting go of the bytes on the way
            yield self._decode(entries.pop(), False, decoder.decode)

    def _decode(self, entry: m.Entry, deleted: bool, decode: Callable[[bytes], Object] = _decode_alone) -> Change:
        key = entry.key.removeprefix(self._layout.objects).decode(errors="replace")
        data, sent = self._sent.pop(key, (None, None))
        try:
            if deleted:
                value = None
            elif data == entry.value:
                value = sent
            else:
                value = decode(entry.value)
        except ValueError as error:
            raise FatalError(f"{key!r} in {self.client.settings} is damaged ({error}): mend or delete it") from None
        return Change(entry.mod_revision + self._offset, key, value, len(entry.value))
