"""Events about objects: repeats are counted, floods are combined, and each object has a budget."""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal, cast

from hushkube.api.kinds import EVENTS
from hushkube.api.objects import Key, Object, key_of, timestamp
from hushkube.api.status import AlreadyExists, ApiError, Forbidden, Invalid, NotFound
from hushkube.base.env import Env
from hushkube.client.protocol import Client
from hushkube.client.workqueue import WorkQueue

if TYPE_CHECKING:
    from hushkube.api.generated.types import Event

Severity = Literal["Normal", "Warning"]
_Write = Callable[[Object], Awaitable[object]]

BURST = 25
"""One object gets this many events of a severity at once, and then one for each REFILL_SECONDS."""
REFILL_SECONDS = 300.0
DISTINCT_MESSAGES = 10
"""From this many messages with one reason on, they are counted in one combined event."""
REMEMBERED_OBJECTS = 2048
MAX_MESSAGE = 1024
MAX_PENDING = 10_000
"""While this many events wait to be written, further ones are dropped."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Series:
    name: str
    first: str
    count: int = 0


@dataclass(slots=True)
class _History:
    refilled: float
    budget: float = BURST
    by_reason: dict[str, dict[tuple[str, str] | None, _Series]] = field(default_factory=dict)

    def spend(self, now: float) -> bool:
        self.budget = min(BURST, self.budget + (now - self.refilled) / REFILL_SECONDS)
        self.refilled = now
        if self.budget < 1:
            return False
        self.budget -= 1
        return True


class EventCorrelator:
    """Turns occurrences into the Event objects to store. No I/O."""

    def __init__(self, component: str, env: Env) -> None:
        self._component = component
        self._env = env
        self._serial = 0
        self._histories: OrderedDict[tuple[str, str], _History] = OrderedDict()

    def note(
        self, obj: Object, severity: Severity, reason: str, message: str, *, field_path: str = "", host: str = ""
    ) -> Event | None:
        """The Event to create, or to put over the one of its name. None if the object has spent its budget."""
        now = self._env.clock.now()
        metadata = obj["metadata"]
        history = self._history(metadata.get("uid", metadata["name"]), severity, now)
        known = history.by_reason.setdefault(reason, {})
        identity: tuple[str, str] | None = (field_path, message)
        if identity not in known and len(known) >= DISTINCT_MESSAGES - 1:
            identity = None
            message = f"(combined from similar events): {message}"
        if identity not in known:
            # Names sort in the order of their events, which is how clients list those of one second.
            self._serial = max(self._serial + 1, int(now * 1e3) << 20 | self._env.random.getrandbits(19))
            name = f"{metadata['name'][:236].rstrip('.-')}.{self._serial:x}"
            known[identity] = _Series(name, timestamp(now))
        series = known[identity]
        series.count += 1
        if not history.spend(now):
            return None
        involved = {
            name: metadata[name] for name in ("namespace", "name", "uid", "resourceVersion") if name in metadata
        }
        involved |= {"kind": obj["kind"], "apiVersion": obj["apiVersion"]}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": series.name, "namespace": metadata.get("namespace", "default")},
            "involvedObject": involved | {"fieldPath": field_path} if field_path else involved,
            "type": severity,
            "reason": reason,
            "message": message[:MAX_MESSAGE],
            "count": series.count,
            "firstTimestamp": series.first,
            "lastTimestamp": timestamp(now),
            "source": {"component": self._component, "host": host} if host else {"component": self._component},
            "reportingComponent": self._component,
            "reportingInstance": host,
        }
        return cast("Event", event)

    def _history(self, uid: str, severity: str, now: float) -> _History:
        history = self._histories.setdefault((uid, severity), _History(now))
        self._histories.move_to_end((uid, severity))
        if len(self._histories) > REMEMBERED_OBJECTS:
            self._histories.popitem(last=False)
        return history


async def put_event(client: Client, event: Object) -> None:
    await write_event(event, partial(client.create, EVENTS), partial(client.patch, EVENTS, *key_of(event)))


async def write_event(event: Object, create: _Write, patch: _Write) -> None:
    """Create an event or update its count, trying first what is more likely to be needed."""
    if event.get("count", 1) != 1:
        with suppress(NotFound):
            await patch({name: event.get(name) for name in ("count", "lastTimestamp", "message")})
            return
    with suppress(AlreadyExists):  # an earlier attempt arrived, and its answer was lost
        await create(event)


class Recorder:
    """Writes one component's events in the background, while `run` runs."""

    def __init__(self, component: str, client: Client, env: Env) -> None:
        self._client = client
        self._series = EventCorrelator(component, env)
        self._pending: dict[Key, Event] = {}
        self._queue: WorkQueue[Key] = WorkQueue(f"{component}-events", env)

    def record(self, obj: Object, severity: Severity, reason: str, message: str) -> None:
        event = self._series.note(obj, severity, reason, message)
        if event is not None and len(self._pending) < MAX_PENDING:
            self._pending[key_of(event)] = event
            self._queue.add(key_of(event))

    async def run(self) -> None:
        await self._queue.run(self._write, workers=256)

    async def _write(self, key: Key) -> None:
        event = self._pending.pop(key, None)
        if event is None:
            return
        try:
            await put_event(self._client, event)
        except (Forbidden, Invalid, NotFound) as error:  # such as a namespace that is going away
            log.debug("event %s/%s was refused: %s", *key, error)
        except ApiError:
            self._pending.setdefault(key, event)
            raise
