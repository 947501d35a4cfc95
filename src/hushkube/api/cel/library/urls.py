"""URLs, read as Go reads them. Python's `urlsplit` refuses less, and something else in each version."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import quote, unquote, unquote_plus, unquote_to_bytes

from hushkube.api.cel.errors import EvalError
from hushkube.api.cel.library.costs import REWRITE
from hushkube.api.cel.library.overloads import function, method, succeeds
from hushkube.api.cel.types import BOOL, STRING, Type, list_of, map_of

URL = Type("kubernetes.URL")

_PARTS = re.compile(r"(?:([A-Za-z][-+.A-Za-z0-9]*+):)?(?://([^/?]*+))?([^?]*+)(?:\?(.*))?", re.DOTALL)
_HOST_CHARACTER = r"""[-\w.~!$&'()*+,;=<>"\x80-\U0010ffff]|%(?:25|[89a-fA-F][0-9a-fA-F])"""
_AUTHORITY = re.compile(
    rf"(?:[-\w.~!$&'()*+,;=:%@]*@)?(?:\[(?:{_HOST_CHARACTER}|:)*\]|(?:{_HOST_CHARACTER}|:(?=.*:))*)(?::[0-9]*)?",
    re.ASCII,
)
_BAD_ESCAPE = re.compile("%(?![0-9a-fA-F]{2})")
_MAX_AUTHORITY = 4096


@dataclass(frozen=True, slots=True)
class Url:
    """An absolute URL, or an absolute path."""

    scheme: str
    user: str
    host: str
    """With any port."""
    path: str
    query: str
    fragment: str
    type_name: ClassVar[str] = URL.name


def check_request_uri(text: str) -> None:
    """Go checks it as the target of a request, which has no fragment. Raises ValueError."""
    scheme, authority, path, _ = _split(text)
    if re.search(r"[\x00-\x1f\x7f]", text):
        why = "net/url: invalid control character in URL"
    elif not (scheme or text.startswith("/") or text == "*"):
        why = "invalid URI for request" if text else "empty url"
    elif scheme and (len(authority) > _MAX_AUTHORITY or not _AUTHORITY.fullmatch(authority)):
        why = "invalid host or port"
    elif _BAD_ESCAPE.search(authority) or (path.startswith("/") and _BAD_ESCAPE.search(path)):
        why = "invalid URL escape"
    else:
        return
    raise EvalError(f'parse "{text}": {why}')


def _split(text: str) -> tuple[str, ...]:
    found = _PARTS.fullmatch(text)
    assert found  # every part is optional
    return found.groups("")


def _parse(text: str) -> Url:
    try:
        check_request_uri(text)
    except EvalError as error:
        raise EvalError(f"URL parse error during conversion from string: {error}") from None
    rest, _, fragment = text.partition("#")
    scheme, authority, path, query = _split(rest)
    user, _, host = authority.rpartition("@")
    return Url(scheme.lower(), user, unquote(host), path, query, fragment)


def _host_and_port(url: Url) -> tuple[str, str]:
    host, colon, port = url.host.rpartition(":")
    if not colon or port.endswith("]"):
        host = url.host
        port = ""
    return host.removeprefix("[").removesuffix("]"), port


def _escaped_path(url: Url) -> str:
    if url.scheme and not url.path.startswith("/"):  # such as mailto:someone
        return ""
    if re.fullmatch(r"[-\w.~!$&'()*+,;=:@\[\]%/]*", url.path, re.ASCII):
        return url.path
    return quote(unquote_to_bytes(url.path), safe="/$&+,:;=@")


def _query(url: Url) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in url.query.split("&"):
        if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
            key, _, value = pair.partition("=")
            values.setdefault(unquote_plus(key), []).append(unquote_plus(value))
    return values


OVERLOADS = (
    function("url", [STRING], URL, _parse, REWRITE),
    function("isURL", [STRING], BOOL, succeeds(check_request_uri)),
    method("getScheme", [URL], STRING, lambda url: url.scheme),
    method("getHost", [URL], STRING, lambda url: url.host),
    method("getHostname", [URL], STRING, lambda url: _host_and_port(url)[0]),
    method("getPort", [URL], STRING, lambda url: _host_and_port(url)[1]),
    method("getEscapedPath", [URL], STRING, _escaped_path),
    method("getQuery", [URL], map_of(STRING, list_of(STRING)), _query),
)
