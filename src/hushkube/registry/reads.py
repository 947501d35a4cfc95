"""Get and list, from the cache."""

from __future__ import annotations

import asyncio
import base64
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from hushkube.api.kinds import Kind
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest, Expired, NotFound, Timeout
from hushkube.api.values.selectors import Requirement
from hushkube.base.clock import Clock
from hushkube.base.memo import memos
from hushkube.registry.catalog import Catalog
from hushkube.registry.computed import Computed
from hushkube.registry.label_index import LabelIndexes
from hushkube.registry.selection import Selection
from hushkube.registry.versions import Versions
from hushkube.store.cache import Store
from hushkube.store.collection import Scope
from hushkube.store.listings import order

CHUNK = 1000
"""Long lists yield to the loop after this many objects."""
PAGED_LISTINGS = 16
"""So many sorted listings are kept for their next page. Others are rebuilt from the window of changes."""
PAGING_SECONDS = 300
"""So long after its first page, a list's revision is gone if there is a later one, as when upstream compacts etcd."""


class Page(NamedTuple):
    """One page of a list. `token` continues it, and `remaining` counts what is left, if that is known.

    A list of a computed kind is one page, with the revision 0.
    """

    items: Sequence[Object]
    revision: int
    token: str = ""
    remaining: int | None = None


class _Position(msgspec.Struct):
    rv: int
    """Zero for the latest."""
    after: str
    began: int = 0
    """When the first page at that revision was read. The tokens of earlier releases do not say."""

    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


class _TokenExpired(Expired):
    """It has a token for the rest of the list as it is now, for a client that can do without consistency."""

    def __init__(self, position: _Position) -> None:
        super().__init__(
            "the continue token is too old to give a consistent list: start the list again, or go on with the token "
            "of this answer, which shows the remaining objects as they are now"
        )
        self._token = _Position(0, position.after).token()

    def status(self) -> Object:
        return {**super().status(), "metadata": {"continue": self._token}}


class Reads:
    """Answers gets and lists from the cache, in the version that the client asks for."""

    def __init__(self, store: Store, catalog: Catalog, versions: Versions, clock: Clock) -> None:
        self._store = store
        self._catalog = catalog
        self._versions = versions
        self._clock = clock
        self._listings: OrderedDict[tuple[str, Scope, Requirement | None, int], Listing] = OrderedDict()
        self._label_indexes = LabelIndexes()
        memos.add(self)

    async def at_least(self, revision: int) -> None:
        """Bring the cache up to date, and refuse a revision that has not happened."""
        await (self._store.catch_up() if revision > self._store.revision else self._store.catch_up_unless_shared())
        if revision > self._store.revision:
            cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
            message = f"Timeout: Too large resource version: {revision}, current: {self._store.revision}"
            raise Timeout(message, {"causes": [cause], "retryAfterSeconds": 1})

    def cache_clear(self) -> None:
        """Forget the listings that are kept for their next page."""
        self._listings.clear()

    async def get(self, kind: Kind[Any], namespace: str, name: str, not_before: int = 0) -> Object:
        await self.at_least(not_before)
        computed = self._catalog.computed(kind)
        if computed is not None:
            return await _compute_one(computed, self._store[computed.subject].get(namespace, name), name)
        stored = self._catalog.shown(kind).get(namespace, name)
        if stored is None:
            raise NotFound.of(kind, name)
        return await self._versions.show(kind, stored)

    async def list(
        self,
        kind: Kind[Any],
        selection: Selection,
        *,
        limit: int = 0,
        token: str = "",
        revision: int = 0,
        exact: bool = False,
    ) -> Page:
        """Every page of one list shows the same revision. `revision` is a lower bound unless `exact`."""
        computed = self._catalog.computed(kind)
        if computed is not None:
            return Page(await computed.compute(await self._subjects(computed, selection)), 0)
        position = _position(token) if token else _Position(revision, "")
        await self.at_least(position.rv)
        now = int(self._clock.now())
        began = position.began or now
        if now - began > PAGING_SECONDS and position.rv < self._store.revision:
            raise _TokenExpired(position)
        if selection.anchor and not token and not exact:
            await self._label_indexes.prepare(
                self._catalog.shown(kind), selection.scope.namespace, selection.anchor.key
            )
        revision = position.rv if (token and position.rv) or exact else self._store.revision
        identity = (kind.resource, selection.scope, selection.anchor, revision)
        listing = self._listings.pop(identity, None) or self._listing(kind, selection, position, revision)
        start = bisect_right(listing, position.after, key=order) if position.after else 0
        items, end = await self._select(kind, selection, listing, start, limit if limit > 0 else len(listing))
        if end >= len(listing):
            return Page(items, revision)
        self._listings[identity] = listing
        if len(self._listings) > PAGED_LISTINGS:
            self._listings.popitem(last=False)
        remaining = len(listing) - end if selection.is_whole else None
        return Page(items, revision, _Position(revision, order(listing[end - 1]), began).token(), remaining)

    async def _subjects(self, computed: Computed, selection: Selection) -> Sequence[Object]:
        collection = self._store[computed.subject]
        labelled = None
        if selection.anchor:
            await self._label_indexes.prepare(collection, selection.scope.namespace, selection.anchor.key)
            labelled = self._label_indexes.find(collection, selection.scope.namespace, selection.anchor)
        return [*filter(selection.matches, collection.within(selection.scope) if labelled is None else labelled)]

    def _listing(self, kind: Kind[Any], selection: Selection, position: _Position, revision: int) -> Listing:
        collection = self._catalog.shown(kind)
        try:
            if selection.anchor and not collection.since(revision):
                labelled = self._label_indexes.find(collection, selection.scope.namespace, selection.anchor)
                if labelled is not None:
                    return labelled
            return collection.listing(selection.scope, revision)
        except Expired:
            if position.after:
                raise _TokenExpired(position) from None
            raise

    async def _select(
        self, kind: Kind[Any], selection: Selection, listing: Listing, start: int, limit: int
    ) -> tuple[Sequence[Object], int]:
        """The objects of a page, and where in the listing the next one starts."""
        if selection.is_whole and self._versions.is_plain(kind):
            is_all = not start and limit >= len(listing)
            return listing if is_all else listing[start : start + limit], start + limit
        items: _Items = []
        for first in range(start, len(listing), CHUNK):
            if first > start:
                await asyncio.sleep(0)
            places = [
                n for n in range(first, min(first + CHUNK, len(listing))) if selection.matches_metadata(listing[n])
            ]
            shown = await self._versions.show_all(kind, [listing[n] for n in places])
            for place, obj in zip(places, shown, strict=True):
                if selection.matches(obj):
                    if len(items) == limit:
                        return items, place
                    items.append(obj)
        return items, len(listing)


Listing = Sequence[Object]
_Items = list[Object]


async def _compute_one(computed: Computed, subject: Object | None, name: str) -> Object:
    found = await computed.compute([subject]) if subject else ()
    if not found:
        raise NotFound.of(computed.kind, name)
    return found[0]


def _position(token: str) -> _Position:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token + "=="), type=_Position)
    except ValueError:
        raise BadRequest("invalid continue token: pass back the one from the previous page unchanged") from None
