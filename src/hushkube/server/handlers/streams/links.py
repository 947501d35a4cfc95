"""Rewriting the links of a proxied page, so that they lead through the proxy too."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Callable
from contextlib import suppress
from html import escape
from html.parser import HTMLParser
from itertools import accumulate

from aiohttp import web

from hushkube.streams.connections import HttpExchange

MAX_PAGE_BYTES = 2 << 20
"""A larger page is passed on as it is."""
_GZIP_OR_DEFLATE = 47
_LINKS = {
    **dict.fromkeys(("a", "area", "base", "link"), ("href",)),
    **dict.fromkeys(("audio", "embed", "script", "source"), ("src",)),
    **dict.fromkeys(("blockquote", "del", "ins", "q"), ("cite",)),
    **dict.fromkeys(("frame", "iframe"), ("longdesc", "src")),
    "applet": ("codebase",),
    "body": ("background",),
    "button": ("formaction",),
    "command": ("icon",),
    "form": ("action",),
    "head": ("profile",),
    "html": ("manifest",),
    "img": ("longdesc", "src", "usemap"),
    "input": ("src", "usemap", "formaction"),
    "object": ("classid", "codebase", "data", "usemap"),
    "video": ("poster", "src"),
}


async def read_page(upstream: HttpExchange, response: web.StreamResponse, rewrite: Callable[[str], str]) -> bytes:
    """Returns what is to be sent for all that it has read, and fits the response's headers to that."""
    received = bytearray()
    while data := await upstream.read():
        received += data
        if len(received) > MAX_PAGE_BYTES:
            return bytes(received)
    page = _inflated(bytes(received)) if "Content-Encoding" in response.headers else bytes(received)
    if not page or response.status == web.HTTPPartialContent.status_code:
        return bytes(received)
    rewritten = await asyncio.to_thread(_with_links_rewritten, page, rewrite)
    response.headers.popall("Content-Encoding", None)
    response.content_length = len(rewritten)
    return rewritten


def _inflated(data: bytes) -> bytes | None:
    """None for another encoding, or for a page that is too large."""
    inflater = zlib.decompressobj(_GZIP_OR_DEFLATE)
    try:
        page = inflater.decompress(data, MAX_PAGE_BYTES)
    except zlib.error:
        return None
    return page if inflater.eof else None


def _with_links_rewritten(page: bytes, rewrite: Callable[[str], str]) -> bytes:
    """Only the tags whose links change are written anew. All other bytes stay, whatever the page's encoding."""
    text = page.decode("latin-1")
    finder = _Finder(text, rewrite)
    with suppress(AssertionError):  # how the parser gives up on a malformed declaration
        finder.feed(text)
    finder.pieces.append(text[finder.copied :])
    return "".join(finder.pieces).encode("latin-1", "xmlcharrefreplace")


class _Finder(HTMLParser):
    def __init__(self, text: str, rewrite: Callable[[str], str]) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.copied = 0
        self._text = text
        self._rewrite = rewrite
        self._line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        links = _LINKS.get(tag, ())
        rewritten = [(name, self._rewrite(value) if value and name in links else value) for name, value in attrs]
        if rewritten == attrs:
            return
        original = self.get_starttag_text() or ""
        line, column = self.getpos()
        start = self._line_starts[line - 1] + column
        spelled = "".join(f" {name}" if value is None else f' {name}="{escape(value)}"' for name, value in rewritten)
        self.pieces += (self._text[self.copied : start], f"<{tag}{spelled}{'/>' if original.endswith('/>') else '>'}")
        self.copied = start + len(original)
