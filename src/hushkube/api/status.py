"""Failures as `Status` values, raised as typed exceptions."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from hushkube.api.objects import Object

if TYPE_CHECKING:
    from hushkube.api.kinds import Kind

MAX_CAUSES = 200
"""A refusal lists at most this many faults."""


class FieldError(NamedTuple):
    """One fault of an invalid object."""

    field: str
    reason: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


def _fault(field: str, reason: str, *parts: str) -> FieldError:
    return FieldError(field, reason, ": ".join(part for part in parts if part))


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return text if len(text) <= 1000 else text[:1000] + "..."


def required(field: str, detail: str = "") -> FieldError:
    return _fault(field, "FieldValueRequired", "Required value", detail)


def invalid(field: str, value: object, detail: str) -> FieldError:
    return _fault(field, "FieldValueInvalid", "Invalid value", _shown(value), detail)


def invalid_field(field: str, detail: str) -> FieldError:
    """`invalid` for a value that is too long to be worth showing."""
    return _fault(field, "FieldValueInvalid", "Invalid value", detail)


def wrong_type(field: str, value: object, detail: str) -> FieldError:
    return _fault(field, "FieldValueTypeInvalid", "Invalid value", _shown(value), detail)


def forbidden(field: str, detail: str) -> FieldError:
    return _fault(field, "FieldValueForbidden", "Forbidden", detail)


def duplicate(field: str, value: object) -> FieldError:
    return _fault(field, "FieldValueDuplicate", "Duplicate value", _shown(value))


def missing(field: str, value: object) -> FieldError:
    return _fault(field, "FieldValueNotFound", "Not found", _shown(value))


def unsupported(field: str, value: object, allowed: Sequence[object]) -> FieldError:
    texts = (each if isinstance(each, str) else _shown(each) for each in allowed)
    choices = "supported values: " + ", ".join(map(_shown, texts))
    return _fault(field, "FieldValueNotSupported", "Unsupported value", _shown(value), choices)


def too_long(field: str, limit: int) -> FieldError:
    noun = "byte" if limit == 1 else "bytes"
    return _fault(field, "FieldValueTooLong", "Too long", f"may not be more than {limit} {noun}")


def too_many(field: str, count: int, limit: int) -> FieldError:
    noun = "item" if limit == 1 else "items"
    return _fault(field, "FieldValueTooMany", "Too many", str(count), f"must have at most {limit} {noun}")


class ApiError(Exception):
    """A request failed. Subclasses fix the code and the reason."""

    code = 500
    reason = ""

    def __init__(self, message: str, details: Object | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    def status(self) -> Object:
        body = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "message": self.message}
        optional = {"reason": self.reason, "details": self.details, "code": self.code}
        return body | {name: value for name, value in optional.items() if value not in ("", None)}

    def has_cause(self, reason: str) -> bool:
        return any(cause.get("reason") == reason for cause in (self.details or {}).get("causes", ()))

    @staticmethod
    def from_response(code: int, content: bytes) -> ApiError:
        """The exception for an HTTP answer, whose body may or may not be a Status."""
        with suppress(ValueError):
            status = json.loads(content)
            if isinstance(status, dict) and status.get("kind") == "Status":
                return ApiError.from_status({"code": code, **status})
        return ApiError.from_status({"code": code, "message": content[:200].decode(errors="replace").strip()})

    @staticmethod
    def from_status(status: Object) -> ApiError:
        """The exception for a Status that came from elsewhere: a server, a node or a webhook."""
        code = status.get("code") or 500
        reason = status.get("reason", "")
        classes = ApiError.__subclasses__()
        by_code = next((cls for cls in classes if cls.code == code), ApiError)
        cls = next((cls for cls in classes if (cls.code, cls.reason) == (code, reason)), by_code)
        error = cls(status.get("message", ""), status.get("details"))
        error.code = code
        error.reason = reason
        return error


def about(kind: Kind[Any], name: str) -> dict[str, Any]:
    """The `details` that name one object."""
    named = {"name": name, "group": kind.group, "kind": kind.plural}
    return {field: value for field, value in named.items() if value}


class BadRequest(ApiError):
    """The request cannot be understood."""

    code = 400
    reason = "BadRequest"


class Undecodable(BadRequest):
    """A body is well formed, but is not an object of its kind."""

    def of_patch(self, kind: Kind[Any], name: str, patch: object) -> Invalid:
        """The refusal if that body was the result of a patch."""
        return Invalid.of(kind, name, [invalid("patch", patch, self.message)])


class Unauthorized(ApiError):
    """The request has no valid credentials."""

    code = 401
    reason = "Unauthorized"


class Forbidden(ApiError):
    """Authorization or admission has refused the request."""

    code = 403
    reason = "Forbidden"

    @classmethod
    def of(cls, kind: Kind[Any], name: str, why: str) -> Self:
        subject = f'{kind.resource} "{name}"' if name else kind.resource
        return cls(f"{subject} is forbidden: {why}", about(kind, name))


class NotFound(ApiError):
    """There is no such object or resource."""

    code = 404
    reason = "NotFound"

    @classmethod
    def of(cls, kind: Kind[Any], name: str) -> Self:
        return cls(f'{kind.resource} "{name}" not found', about(kind, name))


class MethodNotAllowed(ApiError):
    """The resource does not have this verb."""

    code = 405
    reason = "MethodNotAllowed"


class NotAcceptable(ApiError):
    """The answer cannot be given in any form that the `Accept` header names."""

    code = 406
    reason = "NotAcceptable"


class Conflict(ApiError):
    """The object is not as the write expects: it has changed, or another manager owns a field."""

    code = 409
    reason = "Conflict"

    @classmethod
    def of(cls, kind: Kind[Any], name: str, why: str) -> Self:
        return cls(f'Operation cannot be fulfilled on {kind.resource} "{name}": {why}', about(kind, name))

    @classmethod
    def stale(cls, kind: Kind[Any], name: str) -> Self:
        # Clients match on these words.
        why = "the object has been modified; please apply your changes to the latest version and try again"
        return cls.of(kind, name, why)


class AlreadyExists(ApiError):
    """An object of this name exists."""

    code = 409
    reason = "AlreadyExists"

    @classmethod
    def of(cls, kind: Kind[Any], name: str) -> Self:
        return cls(f'{kind.resource} "{name}" already exists', about(kind, name))


class Expired(ApiError):
    """The resourceVersion or continue token is too old. The client must list again."""

    code = 410
    reason = "Expired"


class TooLarge(ApiError):
    """The request's body is past a limit."""

    code = 413
    reason = "RequestEntityTooLarge"


class UnsupportedMediaType(ApiError):
    """The server does not read this `Content-Type` here."""

    code = 415
    reason = "UnsupportedMediaType"


class Invalid(ApiError):
    """The object has failed validation. The causes name its faulty fields."""

    code = 422
    reason = "Invalid"

    @classmethod
    def of(cls, kind: Kind[Any], name: str, faults: Sequence[FieldError]) -> Self:
        faults = faults[:MAX_CAUSES]
        listed = str(faults[0]) if len(faults) == 1 else f"[{', '.join(map(str, faults))}]"
        causes = [{"reason": fault.reason, "message": fault.message, "field": fault.field} for fault in faults]
        qualified = f"{kind.name}.{kind.group}" if kind.group else kind.name
        details = about(kind, name) | {"kind": kind.name, "causes": causes}
        return cls(f'{qualified} "{name}" is invalid: {listed}', details)


class TooManyRequests(ApiError):
    """The client should try again later, because of flow control or a disruption budget."""

    code = 429
    reason = "TooManyRequests"


class InternalError(ApiError):
    """The server has failed, through no fault of the request."""

    code = 500
    reason = "InternalError"


class Unavailable(ApiError):
    """The server, or something that it needs, cannot be reached. A write may or may not have happened."""

    code = 503
    reason = "ServiceUnavailable"


class Timeout(ApiError):
    """The request was not finished in time. A write may or may not have happened."""

    code = 504
    reason = "Timeout"
