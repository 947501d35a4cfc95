"""The live servers. Each has a Lease, which the others delete once it is no longer renewed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from hushkube.api.kinds import LEASES
from hushkube.api.objects import Object, annotations_of, dig, labels_of
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.auth.identity import AUTHENTICATED, MASTERS, User
from hushkube.registry.call import Call
from hushkube.store.cache import Store
from hushkube.store.collection import Scope

LABEL = "hushkube.io/server"
HOST = "hushkube.io/host"
PORT = "hushkube.io/port"
SERVER_USER = User("system:apiserver", (MASTERS, AUTHENTICATED))


class Member(NamedTuple):
    """One running server, as its Lease describes it."""

    name: str
    """Also that of its Lease. It stays the same across restarts."""
    holder: str
    """Differs for each run."""
    host: str
    port: int


def server_of(lease: Object) -> Member | None:
    marks = annotations_of(lease)
    host = marks.get(HOST)
    port = marks.get(PORT, "")
    if LABEL not in labels_of(lease) or not host or not port.isdecimal() or len(port) > 5:
        return None
    return Member(lease["metadata"]["name"], dig(lease, "spec", "holderIdentity") or "", host, int(port))


def lease_call(name: str) -> Call:
    """No webhook is asked, since one whose pods are gone would then keep anybody from replacing them."""
    return Call(SERVER_USER, LEASES, SYSTEM_NAMESPACE, name, manager="kube-apiserver", reviewed=True)


class Members:
    """Stays empty if the store is not shared."""

    def __init__(self, store: Store, own: Member) -> None:
        self.own = own
        self.live: dict[str, Member] = {}
        self._is_shared = store.is_shared
        self._listeners: dict[Callable[[], object], None] = {}
        if store.is_shared:
            for lease in store[LEASES].within(Scope(SYSTEM_NAMESPACE)):
                self._follow(None, lease)
            store[LEASES].listen(lambda event: self._follow(event.old, event.new), Scope(SYSTEM_NAMESPACE))

    @property
    def has_joined(self) -> bool:
        """Whether this server has its Lease, or needs none. One that has started on a full etcd has none yet."""
        return not self._is_shared or self.live.get(self.own.name) == self.own

    async def until_joined(self) -> None:
        changed = asyncio.Event()
        stop = self.listen(changed.set)
        try:
            while not self.has_joined:
                await changed.wait()
                changed.clear()
        finally:
            stop()

    def peer(self, name: str) -> Member | None:
        """The live server of this name, unless it is this one."""
        return None if name == self.own.name else self.live.get(name)

    def listen(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Call `listener` when a server comes, goes or restarts. Returns what ends this."""
        self._listeners[listener] = None
        return lambda: self._listeners.pop(listener, None)

    def _follow(self, old: Object | None, new: Object | None) -> None:
        before = None if old is None else server_of(old)
        after = None if new is None else server_of(new)
        if before == after:
            return
        if before is not None:
            del self.live[before.name]
        if after is not None:
            self.live[after.name] = after
        for listener in tuple(self._listeners):
            listener()
