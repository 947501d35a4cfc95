"""The order of admission, and which steps apply to which resource."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from hushkube.api import kinds as k
from hushkube.api.objects import Object, with_fields
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import Access
from hushkube.base.env import Env
from hushkube.registry.admission import certificates, classes, escalation, limits, nodes, pods
from hushkube.registry.admission.lifecycle import Lifecycle
from hushkube.registry.admission.quota import QuotaAdmission
from hushkube.registry.admission.services import ServiceAddresses
from hushkube.registry.admission.webhooks import Webhooks
from hushkube.registry.call import ApiSettings, Attributes, Call
from hushkube.registry.catalog import Catalog
from hushkube.store.cache import Store

_Change = Callable[[Attributes, Object], Object]
_Check = Callable[[Attributes, Object], None]


class Admission:
    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        authorizer: Authorizer,
        webhooks: Webhooks,
        settings: ApiSettings,
        env: Env,
    ) -> None:
        self._store = store
        self._authorizer = authorizer
        self._webhooks = webhooks
        self._lifecycle = Lifecycle(store, catalog)
        self._quotas = QuotaAdmission(store)
        self._on_create: dict[k.Kind[Object], Sequence[_Change]] = {
            k.PODS: (
                partial(limits.default_resources, store),
                partial(pods.add_service_account, store, env),
                partial(classes.add_priority, store),
                partial(pods.add_tolerations, settings.eviction_delay),
                partial(classes.add_runtime_class, store),
            ),
            k.NODES: (nodes.taint_until_ready,),
            k.PERSISTENT_VOLUME_CLAIMS: (partial(classes.default_storage_class, store), classes.protect("pvc")),
            k.PERSISTENT_VOLUMES: (classes.protect("pv"),),
            k.CERTIFICATE_SIGNING_REQUESTS: (_name_requester,),
            k.INGRESSES: (partial(classes.default_ingress_class, store),),
        }
        self._on_update: dict[k.Kind[Object], Sequence[_Change]] = {
            k.PODS: (classes.keep_priority, partial(pods.add_tolerations, settings.eviction_delay)),
        }
        self._allocators: dict[k.Kind[Object], _Change] = {k.SERVICES: ServiceAddresses(store, settings, env).allocate}
        self._checks: dict[k.Kind[Object], _Check] = {
            k.PODS: partial(limits.check_pod, store),
            k.PERSISTENT_VOLUME_CLAIMS: partial(_check_claim, store),
            k.PRIORITY_CLASSES: partial(classes.check_one_default, store),
            **dict.fromkeys((k.ROLES, k.CLUSTER_ROLES), partial(escalation.check_role, authorizer)),
            **dict.fromkeys((k.ROLE_BINDINGS, k.CLUSTER_ROLE_BINDINGS), partial(escalation.check_binding, authorizer)),
        }

    def has_webhooks(self, call: Call) -> bool:
        return self._webhooks.may_apply(call)

    def authorize_creation(self, call: Call) -> None:
        """An update or apply that turns out to create its object needs that right as well."""
        self._authorizer.require(call.user, Access.to("create", call.kind, *call.key))

    async def mutate(self, attempt: Attributes, obj: Object) -> Object:
        self._lifecycle.check(attempt, obj)
        obj = self._mutate_built_in(attempt, obj)
        if self._shows_webhooks(attempt.call):
            return await self._webhooks.mutate(attempt, obj, partial(self._mutate_built_in, attempt)) or obj
        return obj

    def allocate(self, attempt: Attributes, obj: Object) -> Object:
        allocator = self._allocators.get(attempt.call.kind)
        return obj if allocator is None or attempt.call.subresource else allocator(attempt, obj)

    async def validate(self, attempt: Attributes, obj: Object) -> None:
        """The last word before the commit."""
        call = attempt.call
        nodes.restrict(self._store, attempt, obj)
        certificates.restrict(self._store, self._authorizer, attempt, obj)
        if call.subresource != "status" and (check := self._checks.get(call.kind)):
            check(attempt, obj)
        if self._shows_webhooks(call):
            await self._webhooks.validate(attempt, obj)
        # Nothing is awaited between these and the commit, so what they saw still holds when it is queued.
        self._lifecycle.check(attempt, obj)
        self._lifecycle.hold(attempt)
        self._quotas.reserve(attempt, obj)

    async def review(self, attempt: Attributes, body: Object | None) -> Object | None:
        """Admit a deletion, a connection, or a body that is not the stored object, such as a Scale or a Binding."""
        self._lifecycle.check(attempt, body)
        nodes.restrict(self._store, attempt, body)
        if self._webhooks.may_apply(attempt.call):
            body = await self._webhooks.mutate(attempt, body, lambda unchanged: unchanged)
            await self._webhooks.validate(attempt, body)
        return body

    def _shows_webhooks(self, call: Call) -> bool:
        return call.subresource != "scale" and self._webhooks.may_apply(call)  # they have reviewed the Scale

    def _mutate_built_in(self, attempt: Attributes, obj: Object) -> Object:
        if not attempt.call.subresource:
            for change in (self._on_create if attempt.old is None else self._on_update).get(attempt.call.kind, ()):
                obj = change(attempt, obj)
        elif attempt.call.subresource == "resize":
            obj = limits.default_resources(self._store, attempt, obj)
        return obj


def _check_claim(store: Store, attempt: Attributes, claim: Object) -> None:
    limits.check_claim(store, attempt, claim)
    classes.check_expansion(store, attempt, claim)


def _name_requester(attempt: Attributes, request: Object) -> Object:
    """An approver trusts these fields, so they come from the credentials and never from the body."""
    user = attempt.call.user.info()
    named = {field: user.get(field) for field in ("username", "uid", "groups", "extra")}
    return with_fields(request, spec=with_fields(request.get("spec", {}), **named))
