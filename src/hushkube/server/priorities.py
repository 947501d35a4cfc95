"""FlowSchemas and priority levels: which a request belongs to, and the seats of the levels that users have set up."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from hushkube.api.kinds import FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS
from hushkube.api.objects import Object, dig, key_of
from hushkube.api.semantics import flow_schemas
from hushkube.api.semantics.flow_schemas import CATCH_ALL, standing
from hushkube.api.status import TooManyRequests
from hushkube.auth.identity import User
from hushkube.base.env import Env
from hushkube.server.http.request_info import RequestInfo
from hushkube.store.cache import Store

TOTAL_SEATS = 600
"""Upstream's default, which the levels share."""
WAIT_SECONDS = 15
BORROW_SECONDS = 10
"""A level that has been short of seats for so long borrows, until it has not been for as long."""
MAX_USERS = 4096
"""So many users' FlowSchemas are remembered."""


class Level:
    """The seats of one priority level. Those who wait for one are served flow by flow."""

    def __init__(self, name: str, env: Env) -> None:
        self.seats = 1
        self.borrowable = 0
        self.room = 0
        """How many requests of one flow may wait."""
        self.total_room = 0
        self._name = name
        self._clock = env.clock.real
        self._taken = 0
        self._short_since = -math.inf
        self._short_at = -math.inf
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._waiting_count = 0
        self._refused = env.metrics.counter("hushkube_refused_requests_total", "Requests refused with 429.", "limit")

    async def enter(self, flow: str) -> None:
        """Take a seat, which `leave` gives back. Raises TooManyRequests."""
        if self._taken >= self.seats:
            self._note_shortage()
        self._serve_waiting()
        if self._taken < self._limit():
            self._taken += 1
            return
        if len(self._waiting.get(flow, ())) >= self.room or self._waiting_count >= self.total_room:
            raise self._refusal()
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(flow, deque()).append(turn)
        self._waiting_count += 1
        try:
            async with self._clock.timeout(WAIT_SECONDS):
                await asyncio.shield(turn)
        except BaseException as error:
            if turn.done():
                self.leave()
            else:
                self._withdraw(flow, turn)
            if isinstance(error, TimeoutError):
                raise self._refusal() from None
            raise

    def leave(self) -> None:
        self._taken -= 1
        self._serve_waiting()

    def _note_shortage(self) -> None:
        now = self._clock.monotonic()
        if now - self._short_at > BORROW_SECONDS:
            self._short_since = now
        self._short_at = now

    def _limit(self) -> int:
        is_borrowing = self._short_at - self._short_since >= BORROW_SECONDS
        return self.seats + (self.borrowable if is_borrowing else 0)

    def _serve_waiting(self) -> None:
        while self._waiting and self._taken < self._limit():
            flow = next(iter(self._waiting))
            turn = self._waiting[flow][0]
            self._withdraw(flow, turn)
            if flow in self._waiting:
                self._waiting[flow] = self._waiting.pop(flow)
            self._taken += 1
            turn.set_result(None)

    def _withdraw(self, flow: str, turn: asyncio.Future[None]) -> None:
        self._waiting[flow].remove(turn)
        self._waiting_count -= 1
        if not self._waiting[flow]:
            del self._waiting[flow]

    def _refusal(self) -> TooManyRequests:
        self._refused["priority level",] += 1
        message = f'Too many requests: the priority level "{self._name}" has no free seat; try again later'
        return TooManyRequests(message, {"retryAfterSeconds": 1})


class Schema(NamedTuple):
    """A FlowSchema, with what its priority level means for a request."""

    name: str
    rules: Sequence[Object]
    headers: tuple[tuple[str, str], ...]
    distinguisher: str | None
    is_own: bool
    """Whether a user has made or changed it. Then it decides who takes turns, and otherwise each user does."""
    is_exempt: bool
    level: Level | None
    """None for an exempt level, and for a standing one that nobody has changed."""

    def flow(self, user: User, info: RequestInfo | None) -> str:
        if self.distinguisher == "ByUser":
            return f"{self.name}/{user.name}"
        return f"{self.name}/{info.namespace if info and self.distinguisher else ''}"


class Priorities:
    """Finds each request's FlowSchema, among the stored ones and the standing ones that are not stored yet."""

    def __init__(self, store: Store, env: Env) -> None:
        self._store = store
        self._env = env
        self._schemas: list[Schema] = []
        self._levels: dict[str, Level] = {}
        self._by_user: dict[tuple[str, tuple[str, ...]], list[Schema]] = {}
        for kind in (FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS):
            store[kind].listen(self._forget)

    def classify(self, user: User, info: RequestInfo | None, method: str, path: str) -> Schema:
        schemas = self._by_user.get((user.name, user.groups)) or self._schemas_of(user)
        for schema in schemas[:-1]:
            for rule in schema.rules:
                if info is None:
                    matches = flow_schemas.covers_path(rule, method.lower(), path)
                else:
                    resource = f"{info.plural}/{info.subresource}" if info.subresource else info.plural
                    matches = flow_schemas.covers_resource(rule, info.verb, info.group, resource, info.namespace)
                if matches:
                    return schema
        return schemas[-1]

    def _forget(self, _: object) -> None:
        self._schemas = []
        self._by_user.clear()

    def _schemas_of(self, user: User) -> list[Schema]:
        """Each with only the rules that name the user. The last takes whatever the others do not."""
        self._schemas = self._schemas or self._all_schemas()
        found = []
        for schema in self._schemas:
            rules = [rule for rule in schema.rules if flow_schemas.has_subject(rule, user.name, user.groups)]
            if rules:
                found.append(schema._replace(rules=rules))
            if any(map(_covers_all, rules)):
                break
        else:
            found.append(next((each for each in self._schemas if each.name == CATCH_ALL), self._schemas[-1]))
        if len(self._by_user) >= MAX_USERS:
            self._by_user.clear()
        self._by_user[user.name, user.groups] = found
        return found

    def _all_schemas(self) -> list[Schema]:
        schemas, levels = (
            {**standing(kind), **{key_of(obj)[1]: obj for obj in self._store[kind].within()}}
            for kind in (FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS)
        )
        self._size_levels(levels)
        found = []
        for name, schema in sorted(schemas.items(), key=lambda item: (item[1]["spec"]["matchingPrecedence"], item[0])):
            spec = schema["spec"]
            level_name = spec["priorityLevelConfiguration"]["name"]
            if level_name in levels:
                level = levels[level_name]
                headers = (
                    ("X-Kubernetes-PF-FlowSchema-UID", schema["metadata"]["uid"]),
                    ("X-Kubernetes-PF-PriorityLevel-UID", level["metadata"]["uid"]),
                )
                is_own = spec != dig(standing(FLOW_SCHEMAS), name, "spec")
                distinguisher = dig(spec, "distinguisherMethod", "type")
                is_exempt = level["spec"]["type"] == "Exempt"
                seats = self._levels.get(level_name)
                found.append(Schema(name, spec.get("rules", ()), headers, distinguisher, is_own, is_exempt, seats))
        return found

    def _size_levels(self, configurations: dict[str, Object]) -> None:
        """A level keeps its object across a change, so that the seats which are taken still count."""
        limits = {name: each["spec"]["limited"] for name, each in configurations.items() if "limited" in each["spec"]}
        shares = sum(limited["nominalConcurrencyShares"] for limited in limits.values()) or 1
        nominal = {
            name: math.ceil(TOTAL_SEATS * each["nominalConcurrencyShares"] / shares) for name, each in limits.items()
        }
        lendable = {name: round(nominal[name] * each.get("lendablePercent", 0) / 100) for name, each in limits.items()}
        levels = {}
        for name, limited in limits.items():
            if limited == dig(standing(PRIORITY_LEVEL_CONFIGURATIONS), name, "spec", "limited"):
                continue
            level = self._levels.get(name) or Level(name, self._env)
            queuing = dig(limited, "limitResponse", "queuing") or {}
            level.seats = max(nominal[name], 1)
            level.borrowable = sum(lendable.values()) - lendable[name]
            if "borrowingLimitPercent" in limited:
                most = round(nominal[name] * limited["borrowingLimitPercent"] / 100)
                level.borrowable = max(min(level.borrowable, most), 0)
            level.room = queuing.get("queueLengthLimit", 0) * queuing.get("handSize", 0)
            level.total_room = queuing.get("queueLengthLimit", 0) * queuing.get("queues", 0)
            levels[name] = level
        self._levels = levels


def _covers_all(rule: Object) -> bool:
    return flow_schemas.covers_path(rule, "*", "*") and any(
        each.get("clusterScope") and flow_schemas.covers_resource({"resourceRules": [each]}, "*", "*", "*", "*")
        for each in rule.get("resourceRules", ())
    )
