"""The registry's parts, put together."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from hushkube.api.kinds import BINDINGS, Kind
from hushkube.api.objects import Object
from hushkube.auth.authenticator import Authenticator
from hushkube.auth.authorizer import Authorizer
from hushkube.base.env import Env
from hushkube.registry.admission.chain import Admission
from hushkube.registry.admission.webhooks import Webhooks
from hushkube.registry.binding import Placement
from hushkube.registry.call import ApiSettings, Call
from hushkube.registry.catalog import Catalog
from hushkube.registry.deletion import Deletion
from hushkube.registry.pacer import Pacer
from hushkube.registry.reads import Reads
from hushkube.registry.reviews import Reviews
from hushkube.registry.scale import Scaling
from hushkube.registry.selection import Selection
from hushkube.registry.versions import Versions
from hushkube.registry.watch import Watch
from hushkube.registry.webhook_client import WebhookClient
from hushkube.registry.writes import Writes
from hushkube.store.cache import Store

_Post = Callable[[Call, object], Awaitable[Object]]


@asynccontextmanager
async def open_registry(
    store: Store, authenticator: Authenticator, settings: ApiSettings, env: Env
) -> AsyncIterator[Registry]:
    callouts = WebhookClient(store, env)
    try:
        yield Registry(store, authenticator, callouts, settings, env)
    finally:
        await callouts.close()


class Registry:
    def __init__(
        self, store: Store, authenticator: Authenticator, callouts: WebhookClient, settings: ApiSettings, env: Env
    ) -> None:
        self.store = store
        self.authenticator = authenticator
        self.settings = settings
        self.env = env
        self.authorizer = Authorizer(store)
        self.pacer = Pacer(env)
        """For writers that come in bursts: controllers and reports."""
        self.catalog = catalog = Catalog(store)
        self.callouts = callouts
        self.versions = versions = Versions(catalog, callouts, env)
        webhooks = Webhooks(store, catalog, versions, callouts, env)
        self.admission = admission = Admission(store, catalog, self.authorizer, webhooks, settings, env)
        self.reads = Reads(store, versions)
        self.writes = Writes(store, catalog, versions, admission, env)
        self.deletion = Deletion(versions, admission, self.writes, env)
        self.scaling = Scaling(catalog, self.reads, self.writes, admission)
        placement = Placement(store, admission, self.writes, self.deletion, env)
        reviews = Reviews(store, authenticator, self.authorizer, admission, env)
        self._posts: dict[Kind[Any] | str, _Post] = {
            **dict.fromkeys(reviews.answerers, reviews.answer),
            BINDINGS: placement.bind,
            "binding": placement.bind,
            "eviction": placement.evict,
            "token": reviews.request_token,
        }

    def post(self, call: Call, body: object) -> Awaitable[Object]:
        """Create an object, or do what a subresource or a kind that is not stored does with a POST."""
        return self._posts.get(call.subresource or call.kind, self.writes.create)(call, body)

    def select(self, kind: Kind[Any], namespace: str = "", labels: str = "", fields: str = "") -> Selection:
        return Selection(self.catalog.rules(kind), namespace, labels, fields)

    def watch(self, kind: Kind[Any], selection: Selection) -> Watch:
        return Watch(self.store, self.catalog, self.versions, kind, selection)
