"""Mutating and validating admission webhooks."""

from __future__ import annotations

import asyncio
import base64
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from hushkube.api.builtin.strategy import conform_body
from hushkube.api.codecs.json import decode_json
from hushkube.api.kinds import MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS, Kind
from hushkube.api.objects import Object, key_of
from hushkube.api.patches import json_patch
from hushkube.api.status import ApiError, InternalError
from hushkube.base.env import Env
from hushkube.registry.admission.matching import covers, meets_conditions, selects
from hushkube.registry.call import Attributes, Call
from hushkube.registry.catalog import Catalog
from hushkube.registry.metadata import fit_to_url
from hushkube.registry.versions import Versions
from hushkube.registry.webhook_client import WebhookClient, WebhookError
from hushkube.store.cache import Store

_CONFIGURATIONS = (MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS)

log = logging.getLogger(__name__)


class _Match(NamedTuple):
    hook: Object
    kind: Kind[Any]
    """The version that the hook asks for."""


class Webhooks:
    def __init__(
        self, store: Store, catalog: Catalog, versions: Versions, webhook_client: WebhookClient, env: Env
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._versions = versions
        self._webhook_client = webhook_client
        self._env = env
        self._configured = [store[kind].objects for kind in _CONFIGURATIONS]
        self._matches: dict[tuple[Kind[Any], str], list[list[_Match]]] = {}
        self._generation = catalog.generation
        for kind in _CONFIGURATIONS:
            store[kind].listen(lambda _: self._matches.clear())

    def may_apply(self, call: Call) -> bool:
        return any(self._configured) and not call.reviewed and any(self._candidates(call))

    async def mutate(
        self, attributes: Attributes, obj: Object | None, built_in: Callable[[Object], Object]
    ) -> Object | None:
        """After any change the built-in steps run again, and so do the hooks that ask to and have not seen it."""
        given = obj
        again = list[tuple[_Match, Object | None]]()
        for match in self._candidates(attributes.call)[0]:
            obj, called = await self._mutate_with(match, attributes, obj)
            if called and match.hook.get("reinvocationPolicy") == "IfNeeded":
                again.append((match, obj))
        if obj is not None and obj != given:
            obj = built_in(obj)
            for match, seen in again:
                if obj != seen:
                    obj, _ = await self._mutate_with(match, attributes, obj)
        return obj

    async def validate(self, attributes: Attributes, obj: Object | None) -> None:
        asked = (self._ask(match, attributes, obj) for match in self._candidates(attributes.call)[1])
        for outcome in await asyncio.gather(*asked, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def _candidates(self, call: Call) -> list[list[_Match]]:
        """The mutating hooks and the validating ones that name this resource, in order."""
        if self._generation != self._catalog.generation:
            self._generation = self._catalog.generation
            self._matches.clear()
        key = (call.kind, call.subresource)
        if key not in self._matches:
            exempt = call.kind.group == MUTATING_WEBHOOK_CONFIGURATIONS.group  # so a broken hook can be removed
            self._matches[key] = [[] if exempt else self._find(kind, call) for kind in _CONFIGURATIONS]
        return self._matches[key]

    def _find(self, configurations: Kind[Any], call: Call) -> list[_Match]:
        found = []
        equivalents = self._catalog.equivalents(call.kind)
        for configuration in sorted(self._store[configurations].within(), key=key_of):
            for hook in configuration.get("webhooks", ()):
                kinds = [call.kind] if hook.get("matchPolicy") == "Exact" else [call.kind, *equivalents]
                kind = next((kind for kind in kinds if covers(hook, kind, call.subresource, None)), None)
                if kind:
                    found.append(_Match(hook, kind))
        return found

    async def _mutate_with(
        self, match: _Match, attributes: Attributes, obj: Object | None
    ) -> tuple[Object | None, bool]:
        answered = await self._ask(match, attributes, obj)
        if answered is None:
            return obj, False
        shown, response = answered
        if not response.get("patch"):
            return obj, True
        try:
            if response.get("patchType") != "JSONPatch":
                raise ValueError("patchType must be JSONPatch")
            operations = decode_json(base64.b64decode(response["patch"]))
            if operations and shown is None:
                raise ValueError("this request has no object to change")
            return (await self._patched(match, attributes, shown, operations) if shown and operations else obj), True
        except (ApiError, ValueError, TypeError) as error:
            raise InternalError(
                f'Internal error occurred: webhook "{match.hook["name"]}" gave a bad patch: {error}'
            ) from None

    async def _patched(self, match: _Match, attributes: Attributes, shown: Object, operations: object) -> Object:
        patched = json_patch(shown, operations)
        call = (
            replace(attributes.call, name="") if attributes.operation == "CREATE" else attributes.call
        )  # it may rename those
        if shown["kind"] != call.kind.name:
            return conform_body(shown["apiVersion"], shown["kind"], patched).obj
        conformed = self._catalog.strategy(match.kind).conform(patched, shown)
        return (
            await self._versions.convert([fit_to_url(call, conformed._replace(unknown=()))], match.kind, call.kind)
        )[0]

    async def _ask(
        self, match: _Match, attributes: Attributes, obj: Object | None
    ) -> tuple[Object | None, Object] | None:
        """The object as the hook saw it, and its consent. None if it was not asked, or failed and may be ignored."""
        hook = match.hook
        call = attributes.call
        if not covers(hook, match.kind, call.subresource, attributes.operation) or not selects(
            self._store, hook, attributes, obj
        ):
            return None
        request = await self._request(match.kind, attributes, obj)
        version = next((v for v in hook["admissionReviewVersions"] if v in ("v1", "v1beta1")), "v1")
        review = {"apiVersion": f"admission.k8s.io/{version}", "kind": "AdmissionReview", "request": request}
        try:
            if not meets_conditions(hook, request):
                return None
            response = await self._webhook_client.review(hook["clientConfig"], review, hook.get("timeoutSeconds", 10))
        except (WebhookError, ValueError) as error:
            if hook.get("failurePolicy") == "Ignore":
                log.info("ignoring the failure of webhook %s: %s", hook["name"], error)
                return None
            if isinstance(error, ValueError):
                raise attributes.forbidden(obj, f'webhook "{hook["name"]}": {error}') from None
            why = f'failed calling webhook "{hook["name"]}": failed to call webhook: {error}'
            raise InternalError(f"Internal error occurred: {why}", {"causes": [{"message": why}]}) from None
        warnings = response.get("warnings")
        if isinstance(warnings, list):
            call.warn(*map(str, warnings))
        if response.get("allowed") is not True:
            raise _denial(hook["name"], response.get("status"))
        return request["object"], response

    async def _request(self, kind: Kind[Any], attributes: Attributes, obj: Object | None) -> Object:
        call = attributes.call

        async def shown(subject: Object | None) -> Object | None:
            if subject is None or subject["kind"] != call.kind.name:
                return subject
            return (await self._versions.convert([subject], call.kind, kind))[0]

        def type_of(subject: Object | None) -> Object:
            group, _, version = (subject or {})["apiVersion"].rpartition("/")
            return {"group": group, "version": version, "kind": (subject or {})["kind"]}

        new = await shown(obj)
        old = await shown(attributes.old)
        options = {**(attributes.options or call.options or {}), **({"dryRun": ["All"]} if call.dry_run else {})}
        options |= {"kind": f"{attributes.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
        namespace = call.namespace or (call.name if call.kind.resource == "namespaces" else "")
        optional = {
            "subResource": call.subresource,
            "requestSubResource": call.subresource,
            "name": call.name,
            "namespace": namespace,
        }
        return {
            "uid": self._env.new_uid(),
            "kind": type_of(new or old),
            "resource": {"group": kind.group, "version": kind.version, "resource": kind.plural},
            "requestKind": type_of(obj or attributes.old),
            "requestResource": {"group": call.kind.group, "version": call.kind.version, "resource": call.kind.plural},
            **{name: value for name, value in optional.items() if value},
            "operation": attributes.operation,
            "userInfo": call.user.info(),
            "object": new,
            "oldObject": old,
            "dryRun": call.dry_run,
            "options": None if attributes.operation == "CONNECT" else options,
        }


def _denial(name: str, status: object) -> ApiError:
    given = status if isinstance(status, dict) else {}
    code = given.get("code")
    why = given.get("message") or given.get("reason")
    details = given.get("details")
    return ApiError.from_status(
        {
            "code": code if isinstance(code, int) and 400 <= code < 600 else 400,
            "reason": str(given.get("reason", "")),
            "message": f'admission webhook "{name}" denied the request'
            + (f": {why}" if why else " without explanation"),
            "details": details if isinstance(details, dict) else None,
        }
    )
