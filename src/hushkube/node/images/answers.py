"""Reading a registry's answers: bodies within a bound, challenges, and its words for a refusal."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import aiohttp
import msgspec

from hushkube.node.images.errors import ImageError
from hushkube.node.images.registries import host_of
from hushkube.node.images.transport import PassingError

_MAX_ERROR_BYTES = 64 << 10
_PASSING = (408, 429, 500, 502, 503, 504)
_PARAMETER = re.compile(r'(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')


class Refusal(ImageError):
    """The registry lacks the image, or does not give it to this login. Registries do not tell the two apart."""


class Challenge(NamedTuple):
    """How a registry wants to be logged in to."""

    scheme: str
    """In lower case."""
    parameters: dict[str, str]


class _Error(msgspec.Struct):
    code: str = ""
    message: str = ""


class _Errors(msgspec.Struct):
    errors: list[_Error] = []
    details: str = ""
    """Docker Hub's token server has this instead."""


def challenge_in(headers: Iterable[str]) -> Challenge | None:
    """From the values of `WWW-Authenticate`. A token is preferred, since it keeps the password from the registry."""
    text = ", ".join(headers)
    for scheme in ("bearer", "basic"):
        found = re.search(rf"(?:^|,)\s*{scheme}(?:\s|$)", text, re.IGNORECASE)
        if found:
            parameters: dict[str, str] = {}
            for name, quoted, bare in _PARAMETER.findall(text, found.end()):
                parameters.setdefault(name.lower(), re.sub(r"\\(.)", r"\1", quoted) or bare)
            return Challenge(scheme, parameters)
    return None


async def body_of(response: aiohttp.ClientResponse, limit: int) -> bytes:
    data = bytearray()
    async with response:
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > limit:
                raise ImageError(f"{host_of(response.url)} sent a document of more than {limit >> 10} KiB")
    return bytes(data)


async def error_of(response: aiohttp.ClientResponse, now: float) -> ImageError:
    """For an answer that is not a success."""
    message = f"{host_of(response.url)} answered {response.status} {response.reason or ''}".strip()
    with suppress(OSError, ValueError, RecursionError, aiohttp.ClientError, msgspec.DecodeError):
        said = msgspec.json.decode(await body_of(response, _MAX_ERROR_BYTES), type=_Errors)
        words = "; ".join(each.message or each.code for each in said.errors) or said.details
        if words:
            message += f": {words[:300]}"
    if response.status in _PASSING:
        return PassingError(message, _pause_in(response.headers.get("Retry-After", ""), now))
    if response.status == 404:
        return Refusal(f"not found: {message}")
    if response.status in (401, 403):
        return Refusal(f"pull access denied, repository does not exist or may require authorization: {message}")
    return ImageError(message)


def _pause_in(retry_after: str, now: float) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - now
    except (ValueError, OverflowError):
        return 0.0
