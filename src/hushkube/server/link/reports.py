"""Carrying out a report. Each item is authorized and admitted like the request that it stands for."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from hushkube.api.kinds import EVENTS, NODES, PODS, Kind
from hushkube.api.objects import Object, dig, with_fields, with_metadata
from hushkube.api.status import ApiError, BadRequest, Conflict, Forbidden, InternalError, NotFound
from hushkube.api.strategy import PatchType
from hushkube.auth.identity import Access, User
from hushkube.client.events import write_event
from hushkube.link.messages import EventItem, Item, Malformed, NodeStatus, Outcome, PodStatus
from hushkube.registry.call import Call
from hushkube.registry.registry import Registry
from hushkube.store.siblings import Siblings

Guard = Callable[[str], None]
"""Raises an ApiError if the sender no longer speaks for a node."""

log = logging.getLogger(__name__)


class Reports:
    """Turns the items of nodes' reports into writes to the registry."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        metrics = registry.env.metrics
        self._statuses = Siblings()  # replicas' statuses are much alike, so they share memory and checks
        self._items = metrics.counter("hushkube_report_items_total", "Items of node reports.", "type", "code")
        self._reports = metrics.counter("hushkube_reports_total", "Node reports.")
        sizes = (1, 2, 5, 10, 25, 100, 250, 1000)
        self._sizes = metrics.histogram("hushkube_report_size_items", "Items in one node report.", bounds=sizes)

    async def process(self, user: User, items: Sequence[Item], guard: Guard) -> list[Outcome]:
        self._reports[()] += 1
        self._sizes.observe(len(items))
        return await asyncio.gather(*(self._outcome(user, item, guard) for item in items))

    def with_copy(self, item: Item, outcome: Outcome) -> Outcome:
        """For a sender with no link: add the server's copy of what the item was about."""
        if outcome.code not in (200, 409) or not isinstance(item, NodeStatus | PodStatus):
            return outcome
        store = self._registry.store
        copy = (
            store[NODES].get("", item.node)
            if isinstance(item, NodeStatus)
            else store[PODS].get(item.namespace, item.name)
        )
        if copy is None or (isinstance(item, PodStatus) and copy["metadata"]["uid"] != item.uid):
            return outcome
        return Outcome(outcome.code, outcome.status, with_metadata(copy, managedFields=None), outcome.revision)

    async def _outcome(self, user: User, item: Item, guard: Guard) -> Outcome:
        await self._registry.write_throttle.wait()
        try:
            outcome = Outcome(200, revision=await self._process(user, item, guard))
        except ApiError as error:
            outcome = Outcome(error.code, error.status())
        except Exception:
            log.exception("an item of a report failed: %.200r", item)
            outcome = Outcome(500, InternalError("the server failed on this item: see its log").status())
        self._items[type(item).__name__, str(outcome.code)] += 1
        return outcome

    async def _process(self, user: User, item: Item, guard: Guard) -> str:
        if isinstance(item, Malformed):
            reason = "BadRequest" if item.code == 400 else "RequestEntityTooLarge"
            raise ApiError.from_status({"code": item.code, "reason": reason, "message": item.reason})
        guard(item.node)
        on_node = self._call(user, "update", NODES, "", item.node, "status")
        match item:
            case NodeStatus():
                return await self._set_status(on_node, item, lambda _: guard(item.node))
            case PodStatus():
                return await self._report_pod(user, item, guard)
            case EventItem():
                await self._put_event(user, item.event)
                return ""

    async def _report_pod(self, user: User, item: PodStatus, guard: Guard) -> str:
        def check(pod: Object | None) -> None:
            guard(item.node)
            if pod is None or pod["metadata"]["uid"] != item.uid:
                raise NotFound.of(PODS, item.name)
            if pod["spec"].get("nodeName") != item.node:
                raise Forbidden.of(PODS, item.name, f'it is not a pod of node "{item.node}"')

        check(self._registry.store[PODS].get(item.namespace, item.name))
        revision = ""
        if item.status is not None or not item.delete:
            revision = await self._set_status(
                self._call(user, "update", PODS, item.namespace, item.name, "status"), item, check
            )
        if item.delete:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": item.uid}}
            with suppress(NotFound, Conflict):  # gone, or replaced by another of its name, since the status
                await self._registry.deletion.delete(
                    self._call(user, "delete", PODS, item.namespace, item.name), options
                )
        return revision

    async def _set_status(self, call: Call, item: NodeStatus | PodStatus, check: Callable[[Object], None]) -> str:
        if not isinstance(item.status, dict):
            raise BadRequest("the item's `status` must be an object")

        def change(old: Object) -> Object:
            check(old)
            if old["metadata"]["resourceVersion"] != item.revision:
                raise Conflict.stale(call.kind, call.name)
            return with_fields(old, status=self._statuses.share(old, item.status))

        revision: str = (await self._registry.writes.modify(call, change))["metadata"]["resourceVersion"]
        return revision

    async def _put_event(self, user: User, event: Any) -> None:
        namespace = dig(event, "metadata", "namespace")
        name = dig(event, "metadata", "name")
        if not isinstance(namespace, str) or not isinstance(name, str) or not namespace or not name:
            raise BadRequest("the item's `event` must be an Event with a namespace and a name")
        writes = self._registry.writes
        call = partial(self._call, user, kind=EVENTS, namespace=namespace, name=name)
        await write_event(
            event,
            lambda body: writes.create(call("create"), body),
            lambda patch: writes.patch(call("patch"), patch, PatchType.MERGE),
        )

    def _call(self, user: User, verb: str, kind: Kind[Any], namespace: str, name: str, subresource: str = "") -> Call:
        self._registry.authorizer.require(user, Access.to(verb, kind, namespace, name, subresource))
        return Call(user, kind, namespace, name, subresource, manager="kubelet")
