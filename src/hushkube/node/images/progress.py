"""How far a pull has come."""

from collections.abc import Mapping


class Progress:
    """A pull writes it, and a progress bar or an event reads it when it likes."""

    def __init__(self) -> None:
        self._sizes: Mapping[str, int] = {}
        self._received: dict[str, int] = {}

    @property
    def total(self) -> int:
        """The bytes of the layers that the store lacked."""
        return sum(self._sizes.values())

    @property
    def done(self) -> int:
        return sum(self._received.get(digest, 0) for digest in self._sizes)

    def expect(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._received = {}

    def reach(self, digest: str, received: int) -> None:
        self._received[digest] = received

    def __str__(self) -> str:
        if not self._sizes:
            return "waiting for the registry"
        return f"{human_size(self.done)} of {human_size(self.total)} ({100 * self.done // max(self.total, 1)}%)"


def human_size(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"
