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
from hushkube.registry.call import Attributes, Call
from hushkube.registry.catalog import Catalog
from hushkube.registry.settings import ApiSettings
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

    async def mutate(self, attributes: Attributes, obj: Object) -> Object:
        self._lifecycle.check(attributes, obj)
        obj = self._mutate_built_in(attributes, obj)
        if self._shows_webhooks(attributes.call):
            return await self._webhooks.mutate(attributes, obj, partial(self._mutate_built_in, attributes)) or obj
        return obj

    def allocate(self, attributes: Attributes, obj: Object) -> Object:
        allocator = self._allocators.get(attributes.call.kind)
        return obj if allocator is None or attributes.call.subresource else allocator(attributes, obj)

    async def validate(self, attributes: Attributes, obj: Object) -> None:
        """The last word before the commit."""
        call = attributes.call
        nodes.restrict(self._store, attributes, obj)
        certificates.restrict(self._store, self._authorizer, attributes, obj)
        if call.subresource != "status" and (check := self._checks.get(call.kind)):
            check(attributes, obj)
        if self._shows_webhooks(call):
            await self._webhooks.validate(attributes, obj)
        # Nothing is awaited between these and the commit, so what they saw still holds when it is queued.
        self._lifecycle.check(attributes, obj)
        self._lifecycle.hold(attributes)
        self._quotas.reserve(attributes, obj)

    async def review(self, attributes: Attributes, body: Object | None) -> Object | None:
        """Admit a deletion, a connection, or a body that is not the stored object, such as a Scale or a Binding."""
        self._lifecycle.check(attributes, body)
        nodes.restrict(self._store, attributes, body)
        if self._webhooks.may_apply(attributes.call):
            body = await self._webhooks.mutate(attributes, body, lambda unchanged: unchanged)
            await self._webhooks.validate(attributes, body)
        return body

    def _shows_webhooks(self, call: Call) -> bool:
        return call.subresource != "scale" and self._webhooks.may_apply(call)  # they have reviewed the Scale

    def _mutate_built_in(self, attributes: Attributes, obj: Object) -> Object:
        if not attributes.call.subresource:
            for change in (self._on_create if attributes.old is None else self._on_update).get(
                attributes.call.kind, ()
            ):
                obj = change(attributes, obj)
        elif attributes.call.subresource == "resize":
            obj = limits.default_resources(self._store, attributes, obj)
        return obj


def _check_claim(store: Store, attributes: Attributes, claim: Object) -> None:
    limits.check_claim(store, attributes, claim)
    classes.check_expansion(store, attributes, claim)


def _name_requester(attributes: Attributes, request: Object) -> Object:
    """An approver trusts these fields, so they come from the credentials and never from the body."""
    user = attributes.call.user.info()
    named = {field: user.get(field) for field in ("username", "uid", "groups", "extra")}
    return with_fields(request, spec=with_fields(request.get("spec", {}), **named))
