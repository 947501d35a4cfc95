"""The one place in front of the handlers where a test cluster delays, fails and records its clients' requests."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from aiohttp import web

from hushkube.api.kinds import Kind
from hushkube.api.objects import Key, Object, dig
from hushkube.api.status import ApiError
from hushkube.api.wellknown import OWN_CLIENT
from hushkube.server.handlers.request import ResourceRequest
from hushkube.server.http.answer import Response
from hushkube.server.http.bodies import decode_object, media_type
from hushkube.server.http.query import Query
from hushkube.server.http.request_info import RequestInfo
from hushkube.server.insight.request_counts import client_of
from hushkube.server.testing.actions import FailRequests
from hushkube.server.testing.delays import Delays
from hushkube.server.testing.entries import Request
from hushkube.server.testing.failure_rules import FailureRules, Subject
from hushkube.server.testing.journal import Journal

Handler = Callable[[ResourceRequest], Awaitable[Response]]

MAX_MESSAGE = 1000
_REASONS = {error.code: error.reason for error in reversed(ApiError.__subclasses__())}


class Interceptor:
    """Stands between authorization and the handlers. The test's own calls pass untouched."""

    def __init__(self, rules: FailureRules, delays: Delays, journal: Journal) -> None:
        self.rules = rules
        self.delays = delays
        self.journal = journal

    async def handle(self, request: ResourceRequest, handler: Handler, user: str) -> Response:
        if client_of(request.http) == OWN_CLIENT:
            return await handler(request)
        return await _Exchange(self, request, user).run(handler)

    def refused(self, http: web.BaseRequest, info: RequestInfo, user: str, error: ApiError) -> None:
        """For a request that did not get as far as `handle`."""
        subject = _subject(http, info, user)
        if subject.client != OWN_CLIENT:
            self.journal.note(Request(**subject._asdict(), code=error.code, message=error.message[:MAX_MESSAGE]))


class _Exchange:
    """One request, on its way past the three moments at which a rule can act."""

    def __init__(self, interceptor: Interceptor, request: ResourceRequest, user: str) -> None:
        self._rules = interceptor.rules
        self._delays = interceptor.delays
        self._journal = interceptor.journal
        self._request = request
        self._subject = _subject(request.http, request.info, user)
        self._may_be_stale = self._subject.verb in ("list", "watch") and request.query.text("resourceVersion") == "0"
        self._changed_after = 0
        self._reached_commit = False
        self._injected = False
        self._noted = False

    async def run(self, handler: Handler) -> Response:
        try:
            if self._subject.verb == "create" and not self._subject.name and self._rules.needs_names():
                self._subject = self._subject._replace(name=await _name_in_body(self._request))
            await self._obey(self._rules.fire(self._subject, "arrival"))
            response = await self._pass_on(handler)
            rule = self._rules.fire(self._subject, "stored") if self._changed_after else None
            if rule is not None:
                self._injected = True
                self._note(response.status if rule.code is None else _code_of(rule))  # now, and not after the delay
                await self._obey(rule)
        except ApiError as error:
            self._note(error.code, error.message)
            raise
        except ConnectionError:
            self._note(0)
            raise
        self._note(response.status)
        return response

    async def _pass_on(self, handler: Handler) -> Response:
        request = self._request
        user = self._subject.user
        if self._subject.verb == "watch":
            with self._delays.watching(user, request.info.plural, request.query.text("resourceVersion")) as gate:
                request.gate = gate
                self._note(HTTPStatus.OK)
                return await handler(request)
        past = self._delays.past_of(user)
        if self._may_be_stale and past:
            request.query = _as_of(request.http, past)
        request.call.before_commit = self._before_commit
        try:
            return await handler(request)
        except ApiError:
            self._changed_after = 0
            raise

    async def _before_commit(self, kind: Kind[Any], key: Key, stored: Object | None) -> None:
        store = self._request.registry.store
        if not self._reached_commit:
            self._reached_commit = True
            self._subject = self._subject._replace(name=self._subject.name or key[1])
            rule = self._rules.fire(self._subject, "commit")
            if rule is not None and rule.code == HTTPStatus.CONFLICT and stored is not None:
                await self._delay(rule)
                await store.commit(kind, key, stored, stored)  # another writer gets in first, and watchers see that
            else:
                await self._obey(rule)
        self._delays.before_write(self._subject.user, kind.plural)
        self._changed_after = self._changed_after or store.revision

    async def _delay(self, rule: FailRequests) -> None:
        self._injected = True
        if rule.delay:
            await self._request.registry.env.clock.real.sleep(rule.delay)

    async def _obey(self, rule: FailRequests | None) -> None:
        if rule is None:
            return
        await self._delay(rule)
        if rule.code == "drop":
            transport = self._request.http.transport
            if transport is not None:
                transport.abort()
            raise ConnectionResetError
        if rule.code is not None:
            raise _failure(rule.code, self._subject)

    def _note(self, code: int, message: str = "") -> None:
        if self._noted:
            return
        self._noted = True
        verb = self._subject.verb
        names_revision = verb in ("patch", "delete") and b"resourceVersion" in (self._request.received or b"")
        entry = Request(
            **self._subject._asdict(),
            code=int(code),
            message=message[:MAX_MESSAGE],
            changed_after=self._changed_after,
            conditional=verb == "update" or names_revision,
            may_be_stale=self._may_be_stale,
            injected=self._injected,
        )
        self._journal.note(entry)


def _subject(http: web.BaseRequest, info: RequestInfo, user: str) -> Subject:
    resource = f"{info.plural}/{info.subresource}" if info.subresource else info.plural
    return Subject(info.verb, resource, client_of(http), user, info.namespace, info.name)


def _code_of(rule: FailRequests) -> int:
    return rule.code if isinstance(rule.code, int) else 0


def _failure(code: int, subject: Subject) -> ApiError:
    status = {
        "code": code,
        "reason": _REASONS.get(code, ""),
        "message": f"a test has asked for this {subject.verb} of {subject.resource} to fail",
        "details": {"retryAfterSeconds": 1} if code == HTTPStatus.TOO_MANY_REQUESTS else None,
    }
    return ApiError.from_status(status)


async def _name_in_body(request: ResourceRequest) -> str:
    data = await request.body()
    with suppress(ApiError):  # the handler refuses it in its own words
        body = decode_object(data, media_type(request.http))
        if isinstance(body, dict) and isinstance(body.get("metadata"), dict):
            return str(dig(body, "metadata", "name") or "")
    return ""


def _as_of(http: web.BaseRequest, revision: int) -> Query:
    """A list with `resourceVersion=0` comes in one piece, whatever its limit."""
    values = http.rel_url.without_query_params("limit", "resourceVersionMatch")
    return Query(values.update_query(resourceVersion=revision, resourceVersionMatch="Exact").query)
