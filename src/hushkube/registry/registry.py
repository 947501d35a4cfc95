"""The registry's parts, put together."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from hushkube.api.kinds import BINDINGS, Kind
from hushkube.api.objects import Object
from hushkube.auth.authenticator import Authenticator
from hushkube.auth.authorizer import Authorizer
from hushkube.base.env import Env
from hushkube.base.throttle import Throttle
from hushkube.registry.admission.chain import Admission
from hushkube.registry.admission.webhooks import Webhooks
from hushkube.registry.binding import Placement
from hushkube.registry.call import Call
from hushkube.registry.catalog import Catalog
from hushkube.registry.deletion import Deletion
from hushkube.registry.reads import Reads
from hushkube.registry.reviews import Reviews
from hushkube.registry.scale import Scaling
from hushkube.registry.selection import Selection
from hushkube.registry.settings import ApiSettings
from hushkube.registry.versions import Versions
from hushkube.registry.watch import Watch
from hushkube.registry.webhook_client import WebhookClient
from hushkube.registry.writes import Writes
from hushkube.store.cache import Store

WRITES_PER_TURN = 32

_Post = Callable[[Call, object], Awaitable[Object]]


@asynccontextmanager
async def open_registry(
    store: Store, authenticator: Authenticator, settings: ApiSettings, env: Env
) -> AsyncIterator[Registry]:
    webhook_client = WebhookClient(store, env)
    try:
        yield Registry(store, authenticator, webhook_client, settings, env)
    finally:
        await webhook_client.close()


class Registry:
    def __init__(
        self, store: Store, authenticator: Authenticator, webhook_client: WebhookClient, settings: ApiSettings, env: Env
    ) -> None:
        self.store = store
        self.authenticator = authenticator
        self.settings = settings
        self.env = env
        self.authorizer = Authorizer(store)
        self.write_throttle = Throttle(WRITES_PER_TURN, env.clock.real, turn_seconds=math.inf)
        """For writers that come in bursts: controllers and reports."""
        meaning = "The longest that a turn of the event loop has taken while writes were under way."
        env.metrics.gauge("hushkube_longest_turn_seconds", meaning)[()] = lambda: self.write_throttle.longest_turn
        self.catalog = catalog = Catalog(store)
        self.webhook_client = webhook_client
        self.versions = versions = Versions(catalog, webhook_client, env)
        webhooks = Webhooks(store, catalog, versions, webhook_client, env)
        self.admission = admission = Admission(store, catalog, self.authorizer, webhooks, settings, env)
        self.reads = Reads(store, versions)
        self.writes = Writes(store, catalog, versions, admission, env)
        self.deletion = Deletion(versions, admission, self.writes, env)
        self.scaling = Scaling(catalog, self.reads, self.writes, admission)
        placement = Placement(store, admission, self.writes, self.deletion, env)
        reviews = Reviews(store, authenticator, self.authorizer, admission, env)
        self._posts: dict[Kind[Any] | str, _Post] = {
            **dict.fromkeys(reviews.by_kind, reviews.answer),
            BINDINGS: placement.bind,
            "binding": placement.bind,
            "eviction": placement.evict,
            "token": reviews.request_token,
        }

    def post(self, call: Call, body: object) -> Awaitable[Object]:
        """Create an object, or do what a subresource or a kind that is not stored does with a POST."""
        return self._posts.get(call.subresource or call.kind, self.writes.create)(call, body)

    def select(self, kind: Kind[Any], namespace: str = "", labels: str = "", fields: str = "") -> Selection:
        return Selection(self.catalog.strategy(kind), namespace, labels, fields)

    def watch(self, kind: Kind[Any], selection: Selection) -> Watch:
        return Watch(self.store, self.catalog, self.versions, kind, selection)
