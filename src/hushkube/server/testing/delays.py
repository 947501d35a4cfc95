"""Watches that are held back, and lists that show the past, as from a server whose cache is behind."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hushkube.api.status import BadRequest
from hushkube.server.handlers.watch_gate import WatchGate
from hushkube.server.testing.actions import HoldWatches, StaleReads

MAX_DELAYS = 100


class _Watch(NamedTuple):
    user: str
    plural: str
    is_in_past: bool
    """Whether it began from a stale read."""


class Delays:
    """Knows every client's watches, and shuts the gates of those that a test has chosen."""

    def __init__(self) -> None:
        self._watches: dict[WatchGate, _Watch] = {}
        self._holds: dict[tuple[str, str], bool] = {}  # by user and plural: whether it has begun
        self._pasts: dict[str, int] = {}  # by user

    def hold(self, action: HoldWatches) -> None:
        self._holds.pop((action.user, action.resource), None)
        if action.holding:
            self._check_room()
            self._holds[action.user, action.resource] = not action.from_write
        self._set_gates()

    def show_past(self, action: StaleReads) -> None:
        self._pasts.pop(action.user, None)
        if action.revision:
            self._check_room()
            self._pasts[action.user] = action.revision
        self._set_gates()

    def past_of(self, user: str) -> int:
        """The revision that this user's stale reads show, or zero."""
        return self._pasts.get(user) or self._pasts.get("", 0)

    def before_write(self, user: str, plural: str) -> None:
        for key, has_begun in self._holds.items():
            if not has_begun and _covers(key, user, plural):
                self._holds[key] = True
                self._set_gates()

    @contextmanager
    def watching(self, user: str, plural: str, resource_version: str) -> Iterator[WatchGate]:
        past = self.past_of(user)
        gate = WatchGate(past if resource_version == "0" else 0)
        watch = _Watch(user, plural, is_in_past=bool(past) and resource_version in ("0", str(past)))
        self._watches[gate] = watch
        gate.set(is_open=not self._is_held(watch))
        try:
            yield gate
        finally:
            del self._watches[gate]

    def _is_held(self, watch: _Watch) -> bool:
        if watch.is_in_past and self.past_of(watch.user):
            return True
        return any(has_begun and _covers(key, watch.user, watch.plural) for key, has_begun in self._holds.items())

    def _set_gates(self) -> None:
        for gate, watch in self._watches.items():
            gate.set(is_open=not self._is_held(watch))

    def _check_room(self) -> None:
        if len(self._holds) + len(self._pasts) >= MAX_DELAYS:
            raise BadRequest(f"there can be at most {MAX_DELAYS} holds of watches and stale views at a time")


def _covers(hold: tuple[str, str], user: str, plural: str) -> bool:
    return hold[0] in ("", user) and hold[1] in ("", plural)
