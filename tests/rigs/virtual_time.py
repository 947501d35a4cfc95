"""An event loop that jumps to its next timer instead of waiting for it."""

import asyncio
import selectors
from random import Random

from hushkube.base.clock import Clock
from hushkube.base.env import Env

EPOCH = 1_800_000_000.0


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        ready = super().select(None if timeout is None else 0)
        if not ready and timeout:
            self.now += timeout
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    """Only for work that stays on the loop: time does not wait for threads, sockets or processes."""

    def __init__(self):
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now

    def stall(self, seconds):
        """Let time pass while nothing runs, as in a process that was stopped."""
        self._jumping.now += seconds


def make_env(seed=None):
    """An Env on the running loop's time, be it real or virtual."""
    loop = asyncio.get_running_loop()
    clock = Clock(lambda: EPOCH + loop.time(), loop.time) if isinstance(loop, VirtualLoop) else Clock()
    return Env(clock, Random(seed))
