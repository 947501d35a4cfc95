"""Service-account tokens: signed JWTs that die with their account, and with the object that they are bound to."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from hushkube.api.kinds import NODES, PODS, SECRETS, SERVICE_ACCOUNTS, Kind
from hushkube.api.objects import Object, key_of, parse_time
from hushkube.api.semantics.bootstrap_tokens import TOKEN
from hushkube.api.status import Unauthorized
from hushkube.auth.bootstrap_tokens import bootstrap_user
from hushkube.auth.identity import User, account_groups, account_name
from hushkube.base.env import Env
from hushkube.store.cache import Store

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

ISSUER = "https://kubernetes.default.svc"
ALGORITHM = "ES256"
BINDABLE: dict[str, Kind[Any]] = {"pod": PODS, "secret": SECRETS, "node": NODES}
DELETION_LEEWAY = 60
"""How long after its deletion time an object that finalizers still hold keeps its tokens alive."""
CACHED_TOKENS = 4096
MAX_CACHED_TOKEN_BYTES = 2048
"""A longer token has its signature checked at each use. Its audiences can make it as large as a request."""

_PRIVATE = "kubernetes.io"
_EXTRA = "authentication.kubernetes.io"


class Verified(NamedTuple):
    """Whose a token is, and for which of the audiences asked about it is valid."""

    user: User
    audiences: list[str]


class TokenIssuer:
    """Signs service-account tokens, and verifies them and bootstrap tokens."""

    def __init__(
        self,
        store: Store,
        env: Env,
        signing_key: Callable[[], EllipticCurvePrivateKey],
        issuers: Sequence[str],
        audiences: Sequence[str],
    ) -> None:
        self._issuers = issuers
        self._audiences = audiences
        self._store = store
        self._env = env
        self._load_key = signing_key
        self._cached_claims = lru_cache(maxsize=CACHED_TOKENS)(self._check_signature)

    def issue(self, account: Object, audiences: Sequence[str], expires: int | None, bound: Object | None) -> str:
        import jwt

        namespace, name = key_of(account)
        private = {"namespace": namespace, "serviceaccount": _reference(account)}
        if bound is not None:
            private[bound["kind"].lower()] = _reference(bound)
            node_name = bound.get("spec", {}).get("nodeName")
            if node_name:
                node = self._store[NODES].get("", node_name)
                private["node"] = _reference(node) if node else {"name": node_name}
        now = int(self._env.clock.real.now())
        claims: dict[str, Any] = {"iss": self._issuers[0], "sub": account_name(namespace, name), "aud": list(audiences)}
        claims |= {"iat": now, "nbf": now}
        claims |= {"jti": self._env.new_uid(), _PRIVATE: private} | ({} if expires is None else {"exp": expires})
        return jwt.encode(claims, self._key, ALGORITHM, headers={"kid": self.public_key["kid"]})

    def own_audiences(self, asked: Sequence[str]) -> list[str]:
        """Those of the server's audiences that are asked about. An empty question is about all."""
        return [audience for audience in self._audiences if not asked or audience in asked]

    def verify(self, token: str, audiences: Sequence[str] = ()) -> Verified:
        """Takes a bootstrap token too. The audiences are by default the server's. Raises Unauthorized."""
        audiences = audiences or self._audiences
        parts = TOKEN.fullmatch(token)
        if parts and self.own_audiences(audiences):
            user = bootstrap_user(self._store, parts[1], parts[2], self._env.clock.real.now())
            return Verified(user, self.own_audiences(audiences))
        claims = self._cached_claims(token) if len(token) <= MAX_CACHED_TOKEN_BYTES else self._check_signature(token)
        if claims.get("exp", float("inf")) <= self._env.clock.real.now():
            raise Unauthorized("service account token has expired")
        shared = [audience for audience in audiences if audience in claims["aud"]]
        if not shared:
            raise Unauthorized(f"the token is for {claims['aud']}, not for {list(audiences)}")
        private = claims[_PRIVATE]
        namespace = private["namespace"]
        account = private["serviceaccount"]
        self._require(SERVICE_ACCOUNTS, namespace, account)
        bound = next((name for name in BINDABLE if name in private), None)
        if bound:  # a pod's node is only named
            self._require(BINDABLE[bound], namespace, private[bound])
        extra = {f"{_EXTRA}/credential-id": [f"JTI={claims['jti']}"]}
        for holder in ("pod", "node"):
            extra |= {f"{_EXTRA}/{holder}-{field}": [value] for field, value in private.get(holder, {}).items()}
        return Verified(User(claims["sub"], account_groups(namespace), account["uid"], extra), shared)

    @cached_property
    def public_key(self) -> Object:
        """As a JSON Web Key."""
        from jwt.algorithms import ECAlgorithm

        key = ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        digest = hashlib.sha256(f"{key['x']}.{key['y']}".encode()).digest()
        return {**key, "use": "sig", "alg": ALGORITHM, "kid": base64.urlsafe_b64encode(digest).rstrip(b"=").decode()}

    @cached_property
    def _key(self) -> EllipticCurvePrivateKey:
        return self._load_key()

    def _check_signature(self, token: str) -> Object:
        import jwt

        try:
            return jwt.decode(
                token,
                self._key.public_key(),
                [ALGORITHM],
                issuer=self._issuers,
                # Time comes from the injected clock, and is checked at each use.
                options={"verify_exp": False, "verify_nbf": False, "verify_iat": False, "verify_aud": False},
            )
        except (jwt.InvalidTokenError, UnicodeError):
            raise Unauthorized("invalid bearer token") from None

    def _require(self, kind: Kind[Any], namespace: str, reference: Object) -> None:
        obj = self._store[kind].get(namespace if kind.namespaced else "", reference["name"])
        if obj is None or obj["metadata"]["uid"] != reference["uid"]:
            raise Unauthorized(f'the token\'s {kind.singular} "{reference["name"]}" no longer exists')
        deleted = obj["metadata"].get("deletionTimestamp")
        if deleted and parse_time(deleted) + DELETION_LEEWAY < self._env.clock.now():
            raise Unauthorized(f'the token\'s {kind.singular} "{reference["name"]}" has been deleted')


def _reference(obj: Object) -> Object:
    return {"name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}
