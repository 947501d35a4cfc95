"""One commit is one transaction. When its answer is lost, etcd's history says what became of it."""

from __future__ import annotations

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing

from hushkube.api.kinds import LEASES
from hushkube.api.status import Unavailable
from hushkube.base.memo import LARGE_BYTES
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import CALL_SECONDS, EtcdClient, NoAnswer
from hushkube.store.etcd.full import delete_unconditionally
from hushkube.store.etcd.head import Head
from hushkube.store.etcd.layout import Layout
from hushkube.store.log import Claim, Compacted, Condition, Fence, Fenced, Full, Stale

IN_FLIGHT = 64
"""So many commits of one resource are sent at once, and the rest wait. Servers' and leaders' Leases count apart.

More would only queue in a busy etcd, where every read would have to wait behind them.
"""
LARGE_IN_FLIGHT = 4
"""The same for all large objects together, since reads share the connection with them."""
MAX_UNANSWERED = 4
"""A commit is given up after this many tries that had no answer and no effect."""
MAX_QUIET_PERIODS = 5
_URGENT = f"{LEASES.resource}/kube-system/"


class Commits:
    """Sends commits to etcd, and finds out what became of unanswered ones. It speaks in our revisions, not etcd's."""

    def __init__(self, client: EtcdClient, layout: Layout, head: Head, offset: int, writer: bytes) -> None:
        self._writer = writer
        self._client = client
        self._layout = layout
        self._head = head
        self._offset = offset
        self._in_flight = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(IN_FLIGHT))
        self._large_in_flight = asyncio.Semaphore(LARGE_IN_FLIGHT)

    async def commit(self, key: str, expected: int, data: bytes | None, conditions: Sequence[Condition]) -> int:
        async with self._turns(key, len(data or b"")):
            unanswered = 0
            while unanswered < MAX_UNANSWERED:
                receipt = secrets.token_hex(12).encode()
                since = self._head.newest
                request = self._transaction(key, expected, data, conditions, receipt)
                try:
                    revision = await self._send(request, CALL_SECONDS * (1 + unanswered))
                    if not revision:
                        await self._explain(key, expected, conditions)
                except NoAnswer:
                    unanswered += 1
                    revision = await self._outcome(receipt, since, self._head.unanswered_commits)
                except Full:
                    revision = await self._outcome(receipt, since, 0)
                    if not revision and data is None:
                        return await self._delete_while_full(key, expected, conditions) + self._offset
                    if not revision:
                        raise
                if revision:
                    self._head.note_commit(revision)
                    return revision + self._offset
        raise Unavailable("etcd does not answer writes: the change was not stored", {"retryAfterSeconds": 1})

    def _turns(self, key: str, size: int) -> asyncio.Semaphore:
        if size > LARGE_BYTES:
            return self._large_in_flight
        return self._in_flight[_URGENT if key.startswith(_URGENT) else key.partition("/")[0]]

    def _transaction(
        self, key: str, expected: int, data: bytes | None, conditions: Sequence[Condition], receipt: bytes
    ) -> m.Request:
        layout = self._layout
        stored = self._stored(key)
        compare = self._comparisons(key, expected, conditions)
        then = [m.delete(stored) if data is None else m.put(stored, data), m.put(layout.head, receipt)]
        if not self._head.is_newest:
            then.append(m.put(layout.head_is_newest))
        # The earliest revision of a slot comes last, and so is the one that counts.
        claims = sorted((each for each in conditions if isinstance(each, Claim)), key=lambda claim: -claim.revision)
        for slot, revision in {layout.claims(claim.name): claim.revision for claim in claims}.items():
            own = slot + self._writer
            unseen = self._in_etcd(revision) + 1
            compare += m.changed(slot, "LESS", unseen, own), m.changed(own + b"\0", "LESS", unseen, m.end_of(slot))
            then.append(m.put(own))
        return m.transaction(compare, then)

    def _comparisons(self, key: str, expected: int, conditions: Sequence[Condition]) -> list[bytes]:
        fences = _fences(key, expected, conditions)
        compare = [m.changed(self._stored(fence.key), "EQUAL", self._in_etcd(fence.revision)) for fence in fences]
        compare.append(m.changed(self._layout.barrier, "LESS", self._client.revision + 1))
        return compare

    async def _delete_while_full(self, key: str, expected: int, conditions: Sequence[Condition]) -> int:
        """With no receipt, a deletion whose answer is lost cannot be found again."""
        stored = self._stored(key)
        warning = m.delete(self._layout.head_is_newest)
        self._head.is_newest = False
        try:
            try:
                request = m.transaction(self._comparisons(key, expected, conditions), [m.delete(stored), warning])
                revision = await self._send(request, CALL_SECONDS)
            except Full:
                if conditions:  # a controller's deletion waits, since it might come just as etcd is being freed
                    raise
                await self._client.call(warning)
                await self._explain(key, expected, ())
                revision = await delete_unconditionally(self._client, self._layout, stored, self._in_etcd(expected))
        except NoAnswer:
            raise _unknown() from None
        if not revision:
            await self._explain(key, expected, conditions)
            raise Unavailable("etcd has just been freed, and the deletion was not stored", {"retryAfterSeconds": 1})
        self._head.note_change(revision)
        return revision

    async def _send(self, request: m.Request, seconds: float) -> int:
        """etcd's revision of the change, or 0 if a comparison stopped it."""
        try:
            reply = await self._client.try_once(request, seconds)
        except (NoAnswer, asyncio.CancelledError):
            self._head.unanswered_commits += 1
            raise
        return reply.revision if reply.succeeded else 0

    async def _explain(self, key: str, expected: int, conditions: Sequence[Condition]) -> None:
        """Raise what stops a commit. If nothing does, it was the barrier.

        These reads are not part of the commit, since etcd would have to decode them for each one that succeeds.
        They are no transaction, since a full etcd would refuse that.
        """
        for fence in _fences(key, expected, conditions):
            found = (await self._client.call(m.get(self._stored(fence.key), keys_only=True))).entries
            if (found[0].mod_revision if found else 0) != self._in_etcd(fence.revision):
                raise Stale(key) if fence.key == key else Fenced(fence.key)
        if any(isinstance(each, Claim) for each in conditions):
            raise Fenced("a claim")

    async def _outcome(self, receipt: bytes, since: int, unanswered_commits: int) -> int:
        """etcd's revision of a commit that was sent after `since`, or 0 if it has not happened and never will."""
        try:
            await self._head.read()
            head = self._head.committed
            revision = await self._find(receipt, since, head) if head > since else 0
        except (Unavailable, NoAnswer, Compacted):
            raise _unknown() from None
        if not revision and self._head.resolved_commits < unanswered_commits:
            raise _unknown()
        return revision

    async def _find(self, receipt: bytes, since: int, head: int) -> int:
        quiet = 0
        async with aclosing(self._client.watch(self._layout.head, b"", since + 1)) as batches:
            while quiet < MAX_QUIET_PERIODS:
                quiet += 1
                for event in await anext(batches):
                    if event.entry.value == receipt:
                        return event.entry.mod_revision
                    if event.entry.mod_revision >= head:
                        return 0
                    quiet = 0
        raise NoAnswer("the watch has stalled")

    def _stored(self, key: str) -> bytes:
        return self._layout.objects + key.encode()

    def _in_etcd(self, revision: int) -> int:
        return revision and revision - self._offset


def _fences(key: str, expected: int, conditions: Sequence[Condition]) -> list[Fence]:
    return [*(each for each in conditions if isinstance(each, Fence)), Fence(key, expected)]


def _unknown() -> Unavailable:
    return Unavailable("etcd did not confirm the change, which may or may not have been stored: read before you retry")
