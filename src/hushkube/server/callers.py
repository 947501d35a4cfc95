"""Who sends a request, and whom they act as."""

from __future__ import annotations

from urllib.parse import unquote

from aiohttp import web

from hushkube.api.status import BadRequest, Unauthorized
from hushkube.auth.authenticator import impersonate
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import User
from hushkube.registry.registry import Registry
from hushkube.server.http.api_request import ApiRequest

_EXTRA = "impersonate-extra-"


async def authenticate(request: ApiRequest, registry: Registry) -> User:
    certificate = request.connection.certificate
    authorization = request.headers.get("Authorization", "")
    try:
        return registry.authenticator.identify(certificate, authorization)
    except Unauthorized:
        if not registry.store.is_shared:
            raise
    await registry.store.catch_up()  # the account may just have been made through another server
    return registry.authenticator.identify(certificate, authorization)


def effective_user(request: web.BaseRequest, actor: User, authorizer: Authorizer) -> User:
    headers = request.headers
    if "\nimpersonate-" not in "\n".join(("", *headers)).lower():
        return actor
    if not all(value.isprintable() for name, value in headers.items() if _is_impersonation(name)):
        raise BadRequest("the Impersonate- headers must be printable UTF-8 text")
    extra = {
        unquote(name[len(_EXTRA) :].lower()): headers.getall(name)
        for name in headers
        if name.lower().startswith(_EXTRA)
    }
    groups = tuple(headers.getall("Impersonate-Group", ()))
    wanted = User(headers.get("Impersonate-User", ""), groups, headers.get("Impersonate-Uid", ""), extra)
    return impersonate(authorizer, actor, wanted)


def _is_impersonation(header: str) -> bool:
    return header.lower().startswith("impersonate-")
