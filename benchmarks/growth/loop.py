"""An event loop on which time passes only as the CPU works, and jumps ahead when there is nothing to do."""

import asyncio
import selectors
import time


class _SkippingSelector(selectors.DefaultSelector):
    def __init__(self):
        super().__init__()
        self.skipped = 0.0
        self.resting = []

    def select(self, timeout=None):
        ready = super().select(None if timeout is None and not self.resting else 0)
        if ready or timeout == 0:
            return ready
        if self.resting:
            while self.resting:
                self.resting.pop().set_result(None)
        elif timeout:
            self.skipped += timeout
        return ready


class BusyLoop(asyncio.SelectorEventLoop):
    """Whatever is batched by time is batched as on an idle machine, and an hour's wait costs nothing."""

    def __init__(self, cpu_clock=time.process_time):
        self._skipping = _SkippingSelector()
        self._cpu_clock = cpu_clock
        self._began = cpu_clock()
        super().__init__(self._skipping)

    def time(self):
        return self._cpu_clock() - self._began + self._skipping.skipped

    def at_rest(self):
        """A future that is done when only timers are left."""
        self._skipping.resting.append(self.create_future())
        return self._skipping.resting[-1]
