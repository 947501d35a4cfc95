"""From credentials to a user."""

import hmac
import ssl
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from hushkube.api.semantics.bootstrap_tokens import named_in
from hushkube.api.status import BadRequest, Unauthorized
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import (
    ADMIN,
    ANONYMOUS,
    API_SERVER,
    AUTHENTICATED,
    Access,
    User,
    account_groups,
    split_account_name,
)
from hushkube.auth.tokens import TokenIssuer, Verified


class Authenticator:
    """Finds the user of a client certificate or a bearer token."""

    def __init__(self, admin_token: str, tokens: TokenIssuer) -> None:
        self._admin_token = admin_token.encode()
        self._admin_header = f"Bearer {admin_token}".encode()
        self.tokens = tokens

    def by_token(self, token: str, audiences: Sequence[str] = ()) -> Verified:
        own = self.tokens.own_audiences(audiences)
        if own and hmac.compare_digest(token.encode(errors="replace"), self._admin_token):
            return Verified(ADMIN, own)
        return self.tokens.verify(token, audiences)

    def identify(self, certificate: Mapping[str, Any] | None, authorization: str) -> User:
        """`certificate` is the peer's, as `ssl` gives it once it has been verified against the cluster's CA."""
        if not certificate and hmac.compare_digest(authorization.encode(errors="replace"), self._admin_header):
            return ADMIN
        name, groups = named_in(certificate)
        if name == API_SERVER:  # a node has given a server's address as its own
            raise Unauthorized("this certificate is good only at a kubelet")
        fault = _date_fault(certificate) if certificate else None
        if name and not fault:
            return User(name, (*groups, AUTHENTICATED))
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            if fault:
                raise Unauthorized(fault)
            return ANONYMOUS
        try:
            return self.by_token(token.strip()).user
        except Unauthorized:
            raise Unauthorized("Unauthorized") from None


def _date_fault(certificate: Mapping[str, Any]) -> str | None:
    now = time.time()  # TLS knows no test clock
    if now > _seconds(certificate["notAfter"]):
        return f"the client certificate expired on {certificate['notAfter']}"
    if now < _seconds(certificate["notBefore"]):
        return f"the client certificate is not valid before {certificate['notBefore']}"
    return None


_seconds = lru_cache(maxsize=4096)(ssl.cert_time_to_seconds)


def impersonate(authorizer: Authorizer, actor: User, wanted: User) -> User:
    """The user that `actor` becomes, if it may take on each part of `wanted`."""
    if not wanted.name:
        raise BadRequest("impersonating groups, a uid or extra fields needs an Impersonate-User header as well")
    account = split_account_name(wanted.name)
    if account:
        parts = [Access("impersonate", "", "serviceaccounts", namespace=account[0], name=account[1])]
    else:
        parts = [Access("impersonate", "", "users", name=wanted.name)]
    parts += [Access("impersonate", "", "groups", name=group) for group in wanted.groups]
    if wanted.uid:
        parts.append(Access("impersonate", "authentication.k8s.io", "uids", name=wanted.uid))
    for key, values in wanted.extra.items():
        parts += [Access("impersonate", "authentication.k8s.io", "userextras", key, name=value) for value in values]
    for part in parts:
        authorizer.require(actor, part)
    groups = wanted.groups or (account_groups(account[0]) if account else ())
    if not {AUTHENTICATED, *ANONYMOUS.groups} & set(groups):
        groups += ANONYMOUS.groups if wanted.name == ANONYMOUS.name else (AUTHENTICATED,)
    return wanted._replace(groups=groups)
