"""MutatingAdmissionWebhook and ValidatingAdmissionWebhook."""

from __future__ import annotations

import asyncio
import base64
import logging
from dataclasses import replace
from typing import Any, NamedTuple

from hushkube.api.builtin.strategy import conform_body
from hushkube.api.codecs.json import decode_json
from hushkube.api.kinds import MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS, Kind
from hushkube.api.objects import Object, key_of
from hushkube.api.patches import json_patch
from hushkube.api.status import ApiError, InternalError
from hushkube.registry.admission.plugins.webhook_matching import covers, selects
from hushkube.registry.admission.requests import admission_request, shown_as
from hushkube.registry.admission.steps import DynamicStep, Phase, PluginContext, Steps
from hushkube.registry.call import Attributes, Call
from hushkube.registry.metadata import fit_to_url
from hushkube.registry.webhook_client import WebhookError

log = logging.getLogger(__name__)


class _Match(NamedTuple):
    hook: Object
    kind: Kind[Any]
    """The version that the hook asks for."""


def mutating_steps(context: PluginContext) -> Steps:
    webhooks = _Webhooks(context, MUTATING_WEBHOOK_CONFIGURATIONS)
    return [DynamicStep(Phase.MUTATE, webhooks.mutate, webhooks.may_apply)]


def validating_steps(context: PluginContext) -> Steps:
    webhooks = _Webhooks(context, VALIDATING_WEBHOOK_CONFIGURATIONS)
    return [DynamicStep(Phase.VALIDATE, webhooks.validate, webhooks.may_apply)]


class _Webhooks:
    """The webhooks of one kind of configuration."""

    def __init__(self, context: PluginContext, configurations: Kind[Any]) -> None:
        self._store = context.store
        self._catalog = context.catalog
        self._versions = context.versions
        self._webhook_client = context.webhook_client
        self._env = context.env
        self._authorizer = context.authorizer
        self._configurations = context.store[configurations]
        self._matches: dict[tuple[Kind[Any], str], list[_Match]] = {}
        self._generation = context.catalog.generation
        self._configurations.listen(lambda _: self._matches.clear())

    def may_apply(self, call: Call) -> bool:
        return bool(self._configurations.objects) and not call.reviewed and bool(self._candidates(call))

    async def mutate(self, attributes: Attributes, obj: Object | None) -> Object | None:
        """After any change the built-in steps run again, and so do the hooks that ask to and have not seen it."""
        given = obj
        seen_by: list[tuple[_Match, Object | None]] = []

        async def reinvoke(current: Object | None) -> Object | None:
            for match, seen in seen_by:
                if current != seen:
                    current, _ = await self._mutate_with(match, attributes, current)
            return current

        for match in self._candidates(attributes.call):
            obj, called = await self._mutate_with(match, attributes, obj)
            if called and match.hook.get("reinvocationPolicy") == "IfNeeded":
                seen_by.append((match, obj))
        if obj != given:
            attributes.reinvocations.append(reinvoke)
        return obj

    async def validate(self, attributes: Attributes, obj: Object | None) -> None:
        asked = (self._ask(match, attributes, obj) for match in self._candidates(attributes.call))
        for outcome in await asyncio.gather(*asked, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def _candidates(self, call: Call) -> list[_Match]:
        """The hooks that name this resource, in order."""
        if self._generation != self._catalog.generation:
            self._generation = self._catalog.generation
            self._matches.clear()
        key = (call.kind, call.subresource)
        if key not in self._matches:
            exempt = call.kind.group == MUTATING_WEBHOOK_CONFIGURATIONS.group  # so a broken hook can be removed
            self._matches[key] = [] if exempt else self._find(call)
        return self._matches[key]

    def _find(self, call: Call) -> list[_Match]:
        found = []
        equivalents = self._catalog.equivalents(call.kind)
        for configuration in sorted(self._configurations.within(), key=key_of):
            for hook in configuration.get("webhooks", ()):
                kinds = [call.kind] if hook.get("matchPolicy") == "Exact" else [call.kind, *equivalents]
                kind = next((kind for kind in kinds if covers(hook, kind, call.subresource, None)), None)
                if kind:
                    found.append(_Match(hook, kind))
        return found

    async def _mutate_with(
        self, match: _Match, attributes: Attributes, obj: Object | None
    ) -> tuple[Object | None, bool]:
        """The object after the hook, and whether the hook was called."""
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
            if shown and operations:
                obj = await self._patched(match, attributes, shown, operations)
            return obj, True
        except (ApiError, ValueError, TypeError) as error:
            raise InternalError(
                f'Internal error occurred: webhook "{match.hook["name"]}" gave a bad patch: {error}'
            ) from None

    async def _patched(self, match: _Match, attributes: Attributes, shown: Object, operations: object) -> Object:
        patched = json_patch(shown, operations)
        call = attributes.call
        if attributes.operation == "CREATE":
            call = replace(call, name="")  # a webhook may rename a new object
        if shown["kind"] != call.kind.name:
            return conform_body(shown["apiVersion"], shown["kind"], patched).obj
        conformed = self._catalog.strategy(match.kind).conform(patched, shown)
        return (
            await self._versions.convert([fit_to_url(call, conformed._replace(unknown=()))], match.kind, call.kind)
        )[0]

    async def _ask(
        self, match: _Match, attributes: Attributes, obj: Object | None
    ) -> tuple[Object | None, Object] | None:
        """The object as the hook saw it, and its response. None if it was not asked, or failed and may be ignored."""
        hook = match.hook
        call = attributes.call
        if not covers(hook, match.kind, call.subresource, attributes.operation):
            return None
        if not selects(self._store, hook, attributes, obj):
            return None
        request = await self._request(match.kind, attributes, obj)
        version = next((v for v in hook["admissionReviewVersions"] if v in ("v1", "v1beta1")), "v1")
        review = {"apiVersion": f"admission.k8s.io/{version}", "kind": "AdmissionReview", "request": request}
        try:
            if "matchConditions" in hook and not self._meets_conditions(hook, request, call):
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

    def _meets_conditions(self, hook: Object, request: Object, call: Call) -> bool:
        from hushkube.registry.admission.conditions import meets_conditions

        return meets_conditions(hook["matchConditions"], request, self._authorizer, call.user)

    async def _request(self, kind: Kind[Any], attributes: Attributes, obj: Object | None) -> Object:
        new = await shown_as(self._versions, kind, attributes.call, obj)
        old = await shown_as(self._versions, kind, attributes.call, attributes.old)
        return {"uid": self._env.new_uid(), **admission_request(kind, attributes, obj, new, old)}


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
