"""Carries out the StatusRules. The server starts this with the first, whichever controllers it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from hushkube.api.hollow.rules import Match, draw, parse_span, rank
from hushkube.api.hollow.statuses import claims, has_fields, status_patch
from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, STATUS_RULES, Kind
from hushkube.api.objects import EMPTY, Key, Object, is_deleting, key_of
from hushkube.api.status import BadRequest, Invalid
from hushkube.client.informer import Informer
from hushkube.controllers.framework.actions import RecordEvent
from hushkube.controllers.framework.controller import Loop

FREE_MOVES = 3
"""An object may be moved this often in quick succession. Then rules that undo each other, or a rival, are paced."""
PAUSE = 1.0

GroupKind = tuple[str, str]
_Key = tuple[GroupKind, Key] | None
"""An object, or None for the rules themselves."""


class _Rule(NamedTuple):
    obj: Object
    match: Match


class _Watched(NamedTuple):
    kind: Kind[Any]
    informer: Informer[Any]
    handler: Callable[[Object | None, Object | None], None]


class _Pace(NamedTuple):
    moves: int
    latest: float


def due_rules(rules: Iterable[_Rule], obj: Object) -> Iterator[Object]:
    """Of rules in the order of their rank, those that have something to change and that no better one contradicts."""
    claimed: set[str] = set()
    for rule, match in rules:
        spec = rule["spec"]
        if (
            match.takes(obj)
            and has_fields(obj, spec["match"].get("fields", EMPTY))
            and claimed.isdisjoint(claims(spec))
        ):
            claimed |= claims(spec)
            if status_patch(spec, obj, 0):
                yield rule


def delay_of(rule: Object, obj: Object) -> float:
    spec = rule["spec"]
    lot = f"{spec['seed']}/{key_of(obj)}" if "seed" in spec else obj["metadata"]["uid"]
    return parse_span(spec.get("delay", "0s")).at(draw(f"{rule['metadata']['name']}/{lot}"))


class StatusRules(Loop[_Key]):
    """Watches the kinds that rules name, and gives each matching object its status when the delay is over."""

    component = "status-rule-controller"

    async def start(self) -> None:
        self._by_kind: dict[GroupKind, list[_Rule]] = {}
        self._watched: dict[GroupKind, _Watched] = {}
        self._since: dict[_Key, dict[str, float]] = {}  # when each rule, by its UID, became due for an object
        self._paces: dict[_Key, _Pace] = {}
        self._rules = await self.informer(STATUS_RULES)
        self.subscribe(self._rules, lambda old, new: self.enqueue(None))
        self.subscribe(await self.informer(CUSTOM_RESOURCE_DEFINITIONS), lambda old, new: self.enqueue(None))

    async def handle(self, key: _Key) -> None:
        if key is None:
            await self._read_rules()
            await self.pace(sum(map(len, self._by_kind.values())))
            return
        watched = self._watched.get(key[0])
        obj = watched.informer.get(*key[1]) if watched else None
        due = [] if obj is None or is_deleting(obj) else [*due_rules(self._by_kind.get(key[0], ()), obj)]
        earlier = self._since.pop(key, EMPTY)
        self.queue.cancel_timer(key)
        if watched is None or obj is None or not due:
            return
        now = self.env.clock.monotonic()
        since = self._since[key] = {_uid(rule): earlier.get(_uid(rule), now) for rule in due}
        times = [since[_uid(rule)] + delay_of(rule, obj) for rule in due]
        pace = self._paces.get(key, _Pace(0, now))
        wait = max(min(times), pace.latest + PAUSE if pace.moves >= FREE_MOVES else 0) - now
        if wait > 0:
            self.queue.add_after(key, wait)
            return
        self._paces[key] = _Pace(pace.moves + 1 if now < pace.latest + 2 * PAUSE else 1, now)
        for rule, time in zip(due, times, strict=True):
            if time > now:
                self.queue.add_after(key, time - now)
            elif await self._move(key, watched.kind, obj, rule):
                del since[_uid(rule)]
                return  # the write brings the object back here

    async def _move(self, key: _Key, kind: Kind[Any], obj: Object, rule: Object) -> bool:
        """Returns whether that changed the object. A status that cannot be written is not tried again by itself."""
        revision = obj["metadata"]["resourceVersion"]
        status = status_patch(rule["spec"], obj, self.env.clock.now())
        patch = {"metadata": {"resourceVersion": revision}, "status": status}
        subresource = "status" if "status" in kind.subresources else ""
        try:
            written = await self.client.patch(kind, *key_of(obj), patch, subresource=subresource)
        except (BadRequest, Invalid) as error:
            await self.perform(key, [RecordEvent(rule, "Warning", "StatusRefused", error.message)])
            return False
        if written["metadata"]["resourceVersion"] == revision:
            why = f"A {kind.name} does not keep {', '.join(status)} as given. Does its schema have these fields?"
            await self.perform(key, [RecordEvent(rule, "Warning", "StatusDropped", why)])
            return False
        return True

    async def _read_rules(self) -> None:
        rules_by_rank = sorted(self._rules, key=rank)
        named = {_kind_named_by(rule) for rule in rules_by_rank}
        served = {name: kind for name in named if (kind := await self.client.find_kind(name[0], name=name[1]))}
        earlier = self._by_kind
        self._by_kind = {}
        for rule in rules_by_rank:
            self._by_kind.setdefault(_kind_named_by(rule), []).append(_Rule(rule, Match(rule)))
        for name, watched in list(self._watched.items()):
            if name not in self._by_kind or served.get(name) is not watched.kind:
                self._unwatch(name)
        for name, rules in self._by_kind.items():
            has_changed = [each.obj for each in rules] != [each.obj for each in earlier.get(name, ())]
            if name in self._watched and has_changed:
                self._enqueue_all(name)
            elif name not in self._watched and name in served:
                informer = await self.client.informer(served[name])
                self._watched[name] = _Watched(served[name], informer, partial(self._changed, name))
                informer.subscribe(self._watched[name].handler)
            elif name not in served and has_changed:
                why = f"The cluster has no kind {name[1]} in {name[0]}. The rule waits for it."
                await self.perform(None, [RecordEvent(each.obj, "Warning", "UnknownKind", why) for each in rules])

    def _unwatch(self, name: GroupKind) -> None:
        self._enqueue_all(name)
        watched = self._watched.pop(name)
        watched.informer.unsubscribe(watched.handler)
        self.client.release(watched.informer)
        self._paces = {key: pace for key, pace in self._paces.items() if key is not None and key[0] != name}

    def _enqueue_all(self, name: GroupKind) -> None:
        for obj in self._watched[name].informer:
            self.enqueue((name, key_of(obj)))

    def _changed(self, name: GroupKind, old: Object | None, new: Object | None) -> None:
        key = name, key_of(new or old or EMPTY)
        if new is None:
            self._since.pop(key, None)
            self._paces.pop(key, None)
        self.enqueue(key)


def _kind_named_by(rule: Object) -> GroupKind:
    match = rule["spec"]["match"]
    return match.get("apiGroup", ""), match["kind"]


def _uid(rule: Object) -> str:
    return str(rule["metadata"]["uid"])
