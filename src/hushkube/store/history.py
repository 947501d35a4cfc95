"""How many bytes the replaced versions of large objects take, and when they must be forgotten.

Small objects are left out: the limits on the number of changes bound them.
"""

from __future__ import annotations

from collections import Counter, deque
from typing import NamedTuple

KEPT_BYTES = 24 << 20
"""A history keeps at least this much, and at most twice as much."""
KEPT_SHARED_BYTES = 128 << 20
"""The same for a log that other servers follow."""
DELETED_BYTES = 4 << 20
"""Once an object is deleted, its earlier versions are forgotten at once if they take more than this."""


class Replaced(NamedTuple):
    """A version of a large object, with the revision that replaced or deleted it."""

    revision: int
    key: str
    size: int


class History:
    """The replaced versions that are remembered. Each method returns those to forget now, oldest first."""

    def __init__(self, kept_bytes: int) -> None:
        self._kept_bytes = kept_bytes
        self._versions: deque[Replaced] = deque()
        self._bytes = 0
        self._bytes_by_key: Counter[str] = Counter()

    def add(self, version: Replaced) -> list[Replaced]:
        self._versions.append(version)
        self._bytes += version.size
        self._bytes_by_key[version.key] += version.size
        forgotten = []
        if self._bytes > 2 * self._kept_bytes:
            while self._bytes - self._versions[0].size >= self._kept_bytes:
                forgotten.append(self._pop())
        return forgotten

    def release(self, key: str) -> list[Replaced]:
        """For an object that is being deleted."""
        if self._bytes_by_key[key] <= DELETED_BYTES:
            return []
        released = [version for version in self._versions if version.key == key]
        self._versions = deque(version for version in self._versions if version.key != key)
        self._bytes -= self._bytes_by_key.pop(key)
        return released

    def _pop(self) -> Replaced:
        version = self._versions.popleft()
        self._bytes -= version.size
        self._bytes_by_key[version.key] -= version.size
        if not self._bytes_by_key[version.key]:
            del self._bytes_by_key[version.key]
        return version
