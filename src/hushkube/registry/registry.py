"""The registry's parts, put together."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from hushkube.api.kinds import BINDINGS, Kind
from hushkube.api.objects import Object
from hushkube.auth.authenticator import Authenticator
from hushkube.auth.authorizer import Authorizer
from hushkube.base.env import Env
from hushkube.base.pausable import Pausable
from hushkube.base.throttle import Throttle
from hushkube.registry.admission.chain import Admission
from hushkube.registry.admission.steps import PluginContext
from hushkube.registry.binding import Bindings
from hushkube.registry.call import Call
from hushkube.registry.catalog import Catalog
from hushkube.registry.deletion import Deletion
from hushkube.registry.eviction import Evictions
from hushkube.registry.label_listeners import LabelListeners
from hushkube.registry.reads import Reads
from hushkube.registry.reviews import Reviews
from hushkube.registry.scale import Scaling
from hushkube.registry.selection import Selection
from hushkube.registry.settings import ApiSettings
from hushkube.registry.upkeep.on_demand import OnDemand
from hushkube.registry.verbs import StoredVerbs, Verbs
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
    """All that can be asked of the API, without HTTP. It is the only writer of the store."""

    def __init__(
        self, store: Store, authenticator: Authenticator, webhook_client: WebhookClient, settings: ApiSettings, env: Env
    ) -> None:
        self.store = store
        self.authenticator = authenticator
        self.settings = settings
        self.env = env
        self.authorizer = Authorizer(store, settings.authorization_modes)
        self.write_throttle = Throttle(WRITES_PER_TURN, env.clock.real, turn_seconds=math.inf)
        """For writers that come in bursts: controllers and reports."""
        meaning = "The longest that a turn of the event loop has taken while writes were under way."
        env.metrics.gauge("hushkube_longest_turn_seconds", meaning)[()] = lambda: self.write_throttle.longest_turn
        self.catalog = Catalog(store)
        self.webhook_client = webhook_client
        self.versions = Versions(self.catalog, webhook_client, env)
        context = PluginContext(store, self.catalog, self.versions, self.authorizer, webhook_client, settings, env)
        self.admission = Admission(context)
        self.reads = Reads(store, self.catalog, self.versions, env.clock)
        self.writes = Writes(store, self.catalog, self.versions, self.admission, env)
        self.deletion = Deletion(self.catalog, self.versions, self.admission, self.writes, env)
        bindings = Bindings(self.admission, self.writes, env)
        evictions = Evictions(store, self.admission, self.writes, self.deletion, env)
        reviews = Reviews(store, authenticator, self.authorizer, self.admission, env)
        self.controllers = Pausable()
        """Runs the controllers and the scheduler, which must not see half of an import."""
        self.importing = asyncio.Lock()
        self.on_demand = OnDemand(self)
        self._label_listeners = LabelListeners()
        self._stored_verbs = StoredVerbs(self.reads, self.writes)
        # Both tables are by subresource, or by kind for a call that has none.
        self._verbs: dict[Kind[Any] | str, Verbs] = {
            "scale": Scaling(self.catalog, self.reads, self.writes, self.admission),
        }
        self._posts: dict[Kind[Any] | str, _Post] = {
            **dict.fromkeys(reviews.by_kind, reviews.answer),
            BINDINGS: bindings.bind,
            "binding": bindings.bind,
            "eviction": evictions.evict,
            "token": reviews.request_token,
        }

    def verbs(self, call: Call) -> Verbs:
        """How to get, update, patch or apply what the call is about."""
        return self._verbs.get(call.subresource or call.kind, self._stored_verbs)

    def post(self, call: Call, body: object) -> Awaitable[Object]:
        """Create an object, or do what a subresource or a kind that is not stored does with a POST."""
        return self._posts.get(call.subresource or call.kind, self.writes.create)(call, body)

    def select(self, kind: Kind[Any], namespace: str = "", labels: str = "", fields: str = "") -> Selection:
        return Selection(self.catalog.presentation(kind), namespace, labels, fields)

    def watch(self, kind: Kind[Any], selection: Selection) -> Watch:
        return Watch(self.store, self.catalog, self.versions, self._label_listeners, kind, selection)
