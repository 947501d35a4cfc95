"""Asking etcd for our newest change. Callers who come while one question is under way share the next."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import NamedTuple

from hushkube.api.status import ApiError
from hushkube.base.errors import FatalError
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import EtcdClient
from hushkube.store.etcd.full import newest_deletion
from hushkube.store.etcd.layout import Layout
from hushkube.store.log import Full


class Position(NamedTuple):
    """Where etcd stands."""

    committed: int
    """The revision of the key `head`."""
    now: int
    is_newest: bool
    """Whether it is certain that no deletion has followed."""


class Head:
    """Reads the revision of our newest change. Revisions here are etcd's own."""

    def __init__(self, client: EtcdClient, layout: Layout) -> None:
        self.newest = 0
        """One of our changes is known to have this revision."""
        self.committed = 0
        """The key `head` is known to have reached this revision. Deletions on a full etcd may have followed."""
        self.is_newest = True
        """Whether the key `head-is-newest` exists, as far as this server knows."""
        self.unanswered_commits = 0
        self.resolved_commits = 0
        """So many of the unanswered commits can no longer take effect."""
        self._client = client
        self._layout = layout
        self._searched = 0  # for deletions after the head, up to here
        self._waiting: list[asyncio.Future[int]] = []  # each has a caller, which bounds it
        self._asked = asyncio.Event()

    def note_commit(self, revision: int) -> None:
        self.committed = max(self.committed, revision)
        self.note_change(revision)

    def note_change(self, revision: int) -> None:
        self.newest = max(self.newest, revision)

    async def position(self) -> Position:
        layout = self._layout
        reply = await self._client.call(m.get(layout.head, layout.head_is_newest + b"\0", keys_only=True))
        revisions = {entry.key: entry.mod_revision for entry in reply.entries}
        return Position(revisions.get(layout.head, 0), reply.revision, layout.head_is_newest in revisions)

    async def read(self) -> int:
        """Linearizable. A commit that went unanswered before this call has happened by the result, or never will."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(answer)
        self._asked.set()
        revision: int = await answer
        return revision

    async def run(self) -> None:
        while True:
            await self._asked.wait()
            self._asked.clear()
            waiting = self._waiting
            self._waiting = []
            try:
                revision = await self._ask()
            except ApiError as error:
                for answer in (each for each in waiting if not each.done()):
                    answer.set_exception(type(error)(error.message, error.details))
            else:
                for answer in (each for each in waiting if not each.done()):
                    answer.set_result(revision)

    async def _ask(self) -> int:
        unanswered_commits = self.unanswered_commits
        if unanswered_commits > self.resolved_commits:
            with suppress(Full):  # reads must go on
                await self._client.call(m.put(self._layout.barrier))
                self.resolved_commits = unanswered_commits
        known = self.committed
        committed, now, self.is_newest = await self.position()
        if not committed or committed < known:
            raise FatalError(
                f"{self._client.settings} has lost changes that it had confirmed, as if it had been emptied or put "
                "back to a snapshot: restore a backup, or start this server again to go on with what it holds now"
            )
        self.note_commit(committed)
        after = max(self.newest, self._searched)
        if not self.is_newest and now > after:
            self.note_change(await newest_deletion(self._client, self._layout, after, now))
            self._searched = now
        return self.newest
