"""Questions about identity and access, and requests for tokens. None of them is stored."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hushkube.api import kinds as k
from hushkube.api.builtin.strategy import conform_body, validate_body
from hushkube.api.objects import Object, dig, timestamp
from hushkube.api.status import BadRequest, Conflict, Invalid, NotFound, Unauthorized, invalid
from hushkube.auth.authenticator import Authenticator
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import Access, User
from hushkube.auth.tokens import BINDABLE
from hushkube.base.env import Env
from hushkube.registry.admission.chain import Admission
from hushkube.registry.call import Attributes, Call
from hushkube.registry.metadata import check_type, fit_to_url
from hushkube.store.cache import Store

TOKEN_REQUEST: k.Kind[Object] = k.Kind("authentication.k8s.io", "v1", "token", "TokenRequest")
DEFAULT_TOKEN_SECONDS = 3600


class Reviews:
    """Answers TokenReviews, access reviews and TokenRequests."""

    def __init__(
        self, store: Store, authenticator: Authenticator, authorizer: Authorizer, admission: Admission, env: Env
    ) -> None:
        self._store = store
        self._authenticator = authenticator
        self._authorizer = authorizer
        self._admission = admission
        self._env = env
        self.by_kind: dict[k.Kind[Any], Callable[[Call, Object], Object]] = {
            k.SELF_SUBJECT_REVIEWS: lambda call, _: {"userInfo": call.user.info()},
            k.TOKEN_REVIEWS: self._review_token,
            k.SELF_SUBJECT_ACCESS_REVIEWS: lambda call, spec: self._review_access(call, spec, call.user),
            k.SUBJECT_ACCESS_REVIEWS: self._review_subject,
            k.LOCAL_SUBJECT_ACCESS_REVIEWS: self._review_local_subject,
            k.SELF_SUBJECT_RULES_REVIEWS: self._review_rules,
        }

    async def answer(self, call: Call, body: object) -> Object:
        check_type(call, body)
        review = fit_to_url(call, conform_body(call.kind.api_version, call.kind.name, body))
        await self._store.catch_up()
        return {**review, "status": self.by_kind[call.kind](call, review.get("spec", {}))}

    async def request_token(self, call: Call, body: object) -> Object:
        request = conform_body(TOKEN_REQUEST.api_version, TOKEN_REQUEST.name, body).obj
        spec = {**request.get("spec", {})}
        spec["audiences"] = spec.get("audiences") or self._authenticator.tokens.own_audiences(())
        seconds = spec.setdefault("expirationSeconds", DEFAULT_TOKEN_SECONDS)
        faults = validate_body({**request, "spec": spec})
        if faults:
            raise Invalid.of(TOKEN_REQUEST, "", faults)
        await self._store.catch_up()
        account = self._store[k.SERVICE_ACCOUNTS].get(*call.key)
        if account is None:
            raise NotFound.of(k.SERVICE_ACCOUNTS, call.name)
        with Attributes(call, "CREATE", None) as attributes:
            await self._admission.review(attributes, {**request, "spec": spec})
        bound = self._bound_object(call, spec["boundObjectRef"]) if spec.get("boundObjectRef") else None
        now = self._env.clock.real.now()
        token = ""
        if not call.dry_run:
            token = self._authenticator.tokens.issue(account, spec["audiences"], int(now + seconds), bound)
        metadata = {field: account["metadata"][field] for field in ("name", "namespace", "uid")}
        metadata["creationTimestamp"] = timestamp(now)
        status = {"token": token, "expirationTimestamp": timestamp(now + seconds)}
        return {**request, "metadata": metadata, "spec": spec, "status": status}

    def _bound_object(self, call: Call, reference: Object) -> Object:
        name = reference.get("name", "")
        kind = next((kind for kind in BINDABLE.values() if kind.name == reference.get("kind")), None)
        if kind is None or reference.get("apiVersion", "v1") != "v1":
            raise BadRequest(f"a token can be bound to a v1 Pod, Secret or Node, not to {reference.get('kind')!r}")
        obj: Object | None = self._store[kind].get(*call.on(kind, name).key)
        if obj is None:
            raise NotFound.of(kind, name)
        if reference.get("uid") not in (None, obj["metadata"]["uid"]):
            raise Conflict.of(
                kind, name, f"the UID in the bound object reference ({reference['uid']}) is not the object's"
            )
        account = dig(obj, "spec", "serviceAccountName")
        if kind == k.PODS and account != call.name:
            raise BadRequest(f'cannot bind token for serviceaccount "{call.name}" to pod running as "{account}"')
        return obj

    def _review_token(self, call: Call, spec: Object) -> Object:
        if not spec.get("token"):
            raise BadRequest("token is required for TokenReview in authentication")
        try:
            user, audiences = self._authenticator.by_token(spec["token"], spec.get("audiences", ()))
        except Unauthorized as error:
            return {"user": {}, "error": error.message}
        return {"authenticated": True, "user": user.info(), "audiences": audiences}

    def _review_local_subject(self, call: Call, spec: Object) -> Object:
        if spec.get("resourceAttributes", {}).get("namespace") != call.namespace:
            fault = invalid(
                "spec.resourceAttributes.namespace", spec.get("resourceAttributes"), "must match metadata.namespace"
            )
            raise Invalid.of(call.kind, "", [fault])
        return self._review_subject(call, spec)

    def _review_subject(self, call: Call, spec: Object) -> Object:
        if not spec.get("user") and not spec.get("groups"):
            raise Invalid.of(
                call.kind, "", [invalid("spec.user", "", "at least one of user or group must be specified")]
            )
        return self._review_access(call, spec, User(spec.get("user", ""), tuple(spec.get("groups", ()))))

    def _review_access(self, call: Call, spec: Object, user: User) -> Object:
        if ("resourceAttributes" in spec) == ("nonResourceAttributes" in spec):
            why = "exactly one of nonResourceAttributes or resourceAttributes must be specified"
            field = "spec.nonResourceAttributes" if "resourceAttributes" in spec else "spec.resourceAttributes"
            raise Invalid.of(call.kind, "", [invalid(field, spec.get("nonResourceAttributes"), why)])
        asked = spec.get("resourceAttributes") or spec.get("nonResourceAttributes", {})
        reason = self._authorizer.reason(user, Access(*(asked.get(name, "") for name in Access._fields)))
        return {"allowed": reason is not None} | ({"reason": reason} if reason else {})

    def _review_rules(self, call: Call, spec: Object) -> Object:
        if not spec.get("namespace"):
            raise BadRequest("no namespace on request")
        rules = self._authorizer.rbac.rules_of_user(call.user, spec["namespace"])
        return {
            "resourceRules": [rule for rule in rules if rule.get("resources")],
            "nonResourceRules": [rule for rule in rules if rule.get("nonResourceURLs")],
            "incomplete": False,
        }
