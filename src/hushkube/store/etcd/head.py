"""Asking etcd for our newest change. Callers who come while one question is under way share the next."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from hushkube.api.status import ApiError
from hushkube.base.errors import FatalError
from hushkube.store.etcd import messages as m
from hushkube.store.etcd.client import EtcdClient
from hushkube.store.etcd.layout import Layout
from hushkube.store.log import Full


class Head:
    """Reads the revision of our newest change. Revisions here are etcd's own."""

    def __init__(self, client: EtcdClient, layout: Layout) -> None:
        self.newest = 0
        """One of our changes is known to have this revision."""
        self.unanswered_commits = 0
        self.resolved_commits = 0
        """So many of the unanswered commits can no longer take effect."""
        self._client = client
        self._layout = layout
        self._waiting: list[asyncio.Future[int]] = []  # each has a caller, which bounds it
        self._asked = asyncio.Event()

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
        known = self.newest
        found = (await self._client.call(m.get(self._layout.head, keys_only=True))).entries
        if not found or found[0].mod_revision < known:
            raise FatalError(
                f"{self._client.settings} has lost changes that it had confirmed, as if it had been emptied or put "
                "back to a snapshot: restore a backup, or start this server again to go on with what it holds now"
            )
        self.newest = max(self.newest, found[0].mod_revision)
        return found[0].mod_revision
