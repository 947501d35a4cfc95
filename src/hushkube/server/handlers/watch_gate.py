"""The means by which a test holds a watch back."""

import asyncio


class WatchGate:
    """While it is shut, its watch sends no event. Only watches on a test cluster have one."""

    def __init__(self, start: int = 0) -> None:
        self.start = start
        """If not zero, the past revision at which the watch begins."""
        self.is_open = True
        self._abandoned = False
        self._changed = asyncio.Event()

    def set(self, *, is_open: bool) -> None:
        self.is_open = is_open
        self._changed.set()

    def abandon(self) -> None:
        """The watch is dropped. What it is holding back is never sent."""
        self._abandoned = not self.is_open
        self._changed.set()

    async def passes(self) -> bool:
        """Wait while it is shut. False if the watch has been dropped meanwhile."""
        while not (self.is_open or self._abandoned):
            self._changed.clear()
            await self._changed.wait()
        return not self._abandoned
