"""Approving, signing and deleting certificate requests, and deleting bootstrap tokens. All use the real clock."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import CERTIFICATE_SIGNING_REQUESTS, SECRETS, SUBJECT_ACCESS_REVIEWS, Kind
from hushkube.api.objects import Object, dig, has_condition, key_of, parse_time, with_fields
from hushkube.api.semantics.bootstrap_tokens import (
    CLIENT_SIGNER,
    NODE_PREFIX,
    NODE_SIGNER,
    NODES_GROUP,
    SERVING_SIGNER,
    request_pem,
    token_in,
)
from hushkube.api.wellknown import SYSTEM_NAMESPACE
from hushkube.controllers.framework.actions import Action, Delete, Recheck, Update
from hushkube.controllers.framework.controller import Controller

if TYPE_CHECKING:
    from hushkube.base.certificates import Subject

MAX_LIFETIME_SECONDS = 365 * 86400
KEEP_FINISHED_SECONDS = 3600
KEEP_PENDING_SECONDS = 86400

_PURPOSES = {CLIENT_SIGNER: "client auth", NODE_SIGNER: "client auth", SERVING_SIGNER: "server auth"}
_KEY_USAGES = {"digital signature", "key encipherment"}


def request_fault(spec: Object, subject: Subject) -> str:
    """Why the request is not one that its signer takes, if it is not."""
    signer = spec["signerName"]
    usages = set(spec["usages"])
    if usages - _KEY_USAGES != {_PURPOSES[signer]}:
        return f'the usages must include "{_PURPOSES[signer]}", and may add only {" and ".join(sorted(_KEY_USAGES))}'
    if signer == CLIENT_SIGNER:
        return ""
    if subject.groups != (NODES_GROUP,) or not subject.name.startswith(NODE_PREFIX):
        return f"the subject must have the organization {NODES_GROUP} alone, and the common name {NODE_PREFIX}NAME"
    if signer == NODE_SIGNER:
        return "a node's client certificate has no alternative names" if subject.hosts or subject.other_names else ""
    return "" if subject.hosts and not subject.other_names else "the alternative names must be hosts, and at least one"


def _subject(request: Object) -> Subject:
    from hushkube.base.certificates import read_request

    return read_request(request_pem(request))


def _is_finished(request: Object) -> bool:
    issued = dig(request, "status", "certificate")
    return bool(issued) or has_condition(request, "Denied") or has_condition(request, "Failed")


def _with_condition(request: Object, kind: str, reason: str, message: str) -> Object:
    condition = {"type": kind, "status": "True", "reason": reason, "message": message}
    conditions = [*request["status"].get("conditions", ()), condition]
    return with_fields(request, status=with_fields(request["status"], conditions=conditions))


class NodeApproval(Controller[Object]):
    """Approves a request for a node's client certificate if its sender is authorized to have one."""

    component = "certificate-controller"
    kind = CERTIFICATE_SIGNING_REQUESTS

    def concerns(self, old: Object | None, new: Object) -> bool:
        return new["spec"]["signerName"] == NODE_SIGNER and not (_is_finished(new) or has_condition(new, "Approved"))

    async def sync(self, request: Object) -> None:
        if not self.concerns(None, request):
            return
        spec = request["spec"]
        subject = _subject(request)
        if request_fault(spec, subject):
            return
        is_renewal = spec.get("username") == subject.name
        rights = ("selfnodeclient", "nodeclient") if is_renewal else ("nodeclient",)
        for right in rights:
            if await self._has_right(spec, right):
                approved = _with_condition(request, "Approved", "AutoApproved", f"its sender has the right {right}")
                await self.perform(key_of(request), [Update(self.kind, approved, "approval")])
                return

    async def _has_right(self, spec: Object, right: str) -> bool:
        attributes = {"verb": "create", "group": self.kind.group, "resource": self.kind.plural, "subresource": right}
        review = {"user": spec.get("username"), "groups": spec.get("groups"), "resourceAttributes": attributes}
        return bool((await self.client.create(SUBJECT_ACCESS_REVIEWS, {"spec": review}))["status"]["allowed"])


class Signing(Controller[Object]):
    """Issues the certificate for each approved request to one of the built-in signers."""

    component = "certificate-controller"
    kind = CERTIFICATE_SIGNING_REQUESTS

    def concerns(self, old: Object | None, new: Object) -> bool:
        return new["spec"]["signerName"] in _PURPOSES and has_condition(new, "Approved") and not _is_finished(new)

    def plan(self, request: Object) -> Iterable[Action]:
        from hushkube.base.certificates import sign_request

        if not self.concerns(None, request) or self.settings.authority is None:
            return []
        spec = request["spec"]
        fault = request_fault(spec, _subject(request))
        if fault:
            return [Update(self.kind, _with_condition(request, "Failed", "SignerValidationFailure", fault), "status")]
        seconds = min(spec.get("expirationSeconds") or MAX_LIFETIME_SECONDS, MAX_LIFETIME_SECONDS)
        now = self.env.clock.real.now()
        pem = sign_request(self.settings.authority, request_pem(request), spec["usages"], now, seconds)
        status = with_fields(request["status"], certificate=base64.b64encode(pem).decode())
        return [Update(self.kind, with_fields(request, status=status), "status")]


class _Expiry(Controller[Object]):
    """Deletes each object at the time that `expires` gives."""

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
    """Deletes a certificate request an hour after it is issued, denied or failed, or after a day if it is not."""

    component = "certificate-controller"
    kind = CERTIFICATE_SIGNING_REQUESTS

    def expires(self, obj: Object) -> float:
        updates = (condition.get("lastUpdateTime") for condition in obj["status"].get("conditions", ()))
        latest = max(map(parse_time, filter(None, (obj["metadata"]["creationTimestamp"], *updates))))
        return latest + (KEEP_FINISHED_SECONDS if _is_finished(obj) else KEEP_PENDING_SECONDS)


class TokenExpiry(_Expiry):
    """Deletes the Secret of a bootstrap token when the token expires."""

    component = "token-cleaner"
    kind: Kind[Any] = SECRETS

    def expires(self, obj: Object) -> float:
        token = token_in(obj) if obj["metadata"]["namespace"] == SYSTEM_NAMESPACE else None
        return token.expires if token else math.inf
