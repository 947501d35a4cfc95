"""Certificate requests and bootstrap tokens: approving, signing and clearing away. All go by the real time."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import CERTIFICATE_SIGNING_REQUESTS, SECRETS, SUBJECT_ACCESS_REVIEWS, Kind
from hushkube.api.objects import Object, dig, has_condition, key_of, parse_time, with_fields
from hushkube.api.semantics import bootstrap_tokens as j
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.controllers.framework.actions import Action, Delete, Recheck, Update
from hushkube.controllers.framework.controller import Controller

if TYPE_CHECKING:
    from hushkube.base.certificates import Subject

LONGEST_SECONDS = 365 * 86400
KEEP_SETTLED = 3600
KEEP_PENDING = 86400

_PURPOSES = {j.CLIENT_SIGNER: "client auth", j.NODE_SIGNER: "client auth", j.SERVING_SIGNER: "server auth"}
_KEY_USAGES = {"digital signature", "key encipherment"}


def request_fault(spec: Object, subject: Subject) -> str:
    """Why the request is not one that its signer takes, if it is not."""
    signer = spec["signerName"]
    usages = set(spec["usages"])
    if usages - _KEY_USAGES != {_PURPOSES[signer]}:
        return f'the usages must include "{_PURPOSES[signer]}", and may add only {" and ".join(sorted(_KEY_USAGES))}'
    if signer == j.CLIENT_SIGNER:
        return ""
    if subject.groups != (j.NODES_GROUP,) or not subject.name.startswith(j.NODE_PREFIX):
        return f"the subject must have the organization {j.NODES_GROUP} alone, and the common name {j.NODE_PREFIX}NAME"
    if signer == j.NODE_SIGNER:
        return "a node's client certificate has no alternative names" if subject.hosts or subject.other_names else ""
    return "" if subject.hosts and not subject.other_names else "the alternative names must be hosts, and at least one"


def _subject(request: Object) -> Subject:
    from hushkube.base.certificates import read_request

    return read_request(j.request_pem(request))


def _is_settled(request: Object) -> bool:
    issued = dig(request, "status", "certificate")
    return bool(issued) or has_condition(request, "Denied") or has_condition(request, "Failed")


def _with_condition(request: Object, kind: str, reason: str, message: str) -> Object:
    condition = {"type": kind, "status": "True", "reason": reason, "message": message}
    conditions = [*request["status"].get("conditions", ()), condition]
    return with_fields(request, status=with_fields(request["status"], conditions=conditions))


class NodeApproval(Controller[Object]):
    component = "certificate-controller"
    kind = CERTIFICATE_SIGNING_REQUESTS

    def concerns(self, old: Object | None, new: Object) -> bool:
        return new["spec"]["signerName"] == j.NODE_SIGNER and not (_is_settled(new) or has_condition(new, "Approved"))

    async def sync(self, request: Object) -> None:
        if not self.concerns(None, request) or request_fault(spec := request["spec"], subject := _subject(request)):
            return
        for right in ("selfnodeclient", "nodeclient") if spec.get("username") == subject.name else ("nodeclient",):
            if await self._has_right(spec, right):
                approved = _with_condition(request, "Approved", "AutoApproved", f"its sender has the right {right}")
                await self.perform(key_of(request), [Update(self.kind, approved, "approval")])
                return

    async def _has_right(self, spec: Object, right: str) -> bool:
        asked = {"verb": "create", "group": self.kind.group, "resource": self.kind.plural, "subresource": right}
        review = {"user": spec.get("username"), "groups": spec.get("groups"), "resourceAttributes": asked}
        return bool((await self.client.create(SUBJECT_ACCESS_REVIEWS, {"spec": review}))["status"]["allowed"])


class Signing(Controller[Object]):
    component = "certificate-controller"
    kind = CERTIFICATE_SIGNING_REQUESTS

    def concerns(self, old: Object | None, new: Object) -> bool:
        return new["spec"]["signerName"] in _PURPOSES and has_condition(new, "Approved") and not _is_settled(new)

    def plan(self, request: Object) -> Iterable[Action]:
        from hushkube.base.certificates import sign_request

        if not self.concerns(None, request) or self.settings.authority is None:
            return []
        spec = request["spec"]
        fault = request_fault(spec, _subject(request))
        if fault:
            return [Update(self.kind, _with_condition(request, "Failed", "SignerValidationFailure", fault), "status")]
        seconds = min(spec.get("expirationSeconds") or LONGEST_SECONDS, LONGEST_SECONDS)
        now = self.env.clock.real.now()
        pem = sign_request(self.settings.authority, j.request_pem(request), spec["usages"], now, seconds)
        status = with_fields(request["status"], certificate=base64.b64encode(pem).decode())
        return [Update(self.kind, with_fields(request, status=status), "status")]


class _Expiry(Controller[Object]):
    def expires(self, obj: Object) -> float:
        raise NotImplementedError

    def concerns(self, old: Object | None, new: Object) -> bool:
        return self.expires(new) < math.inf

    def plan(self, obj: Object) -> Iterable[Action]:
        left = self.expires(obj) - self.env.clock.real.now()
        if left <= 0:
            return [Delete(self.kind, obj, if_unchanged=True)]
        return [Recheck(self.env.clock.now() + left)] if left < math.inf else []


class RequestExpiry(_Expiry):
    component = "certificate-controller"
    kind = CERTIFICATE_SIGNING_REQUESTS

    def expires(self, obj: Object) -> float:
        updates = (condition.get("lastUpdateTime") for condition in obj["status"].get("conditions", ()))
        latest = max(map(parse_time, filter(None, (obj["metadata"]["creationTimestamp"], *updates))))
        return latest + (KEEP_SETTLED if _is_settled(obj) else KEEP_PENDING)


class TokenExpiry(_Expiry):
    component = "token-cleaner"
    kind: Kind[Any] = SECRETS

    def expires(self, obj: Object) -> float:
        token = j.token_in(obj) if obj["metadata"]["namespace"] == SYSTEM_NAMESPACE else None
        return token.expires if token else math.inf
