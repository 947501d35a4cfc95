"""Who sends a request, and whom they act as."""

from __future__ import annotations

from urllib.parse import unquote

from aiohttp import web

from hushkube.api.status import BadRequest
from hushkube.auth.authenticator import Authenticator, impersonate
from hushkube.auth.authorizer import Authorizer
from hushkube.auth.identity import User

_EXTRA = "impersonate-extra-"


def signed_in(request: web.BaseRequest, authenticator: Authenticator) -> User:
    certificate = request.transport.get_extra_info("peercert") if request.transport is not None else None
    return authenticator.identify(certificate, request.headers.get("Authorization", ""))


def acting_as(request: web.BaseRequest, actor: User, authorizer: Authorizer) -> User:
    headers = request.headers
    if not any(name[:12].lower() == "impersonate-" for name in headers):
        return actor
    if not all(value.isprintable() for name, value in headers.items() if name[:12].lower() == "impersonate-"):
        raise BadRequest("the Impersonate- headers must be printable UTF-8 text")
    extra = {
        unquote(name[len(_EXTRA) :].lower()): headers.getall(name)
        for name in headers
        if name.lower().startswith(_EXTRA)
    }
    groups = tuple(headers.getall("Impersonate-Group", ()))
    wanted = User(headers.get("Impersonate-User", ""), groups, headers.get("Impersonate-Uid", ""), extra)
    return impersonate(authorizer, actor, wanted)
