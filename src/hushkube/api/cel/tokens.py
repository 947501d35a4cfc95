"""Cutting the text of an expression into tokens."""

from __future__ import annotations

import re
from typing import NamedTuple

from hushkube.api.cel.errors import CompileError, Issue

RESERVED = frozenset(
    {
        *("true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function"),
        *("if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while"),
    }
)

_TOKEN = re.compile(
    r"""
    (?P<space> [ \t\r\n\f]+ | //[^\n]* )
    | (?P<raw> (?:[bB]?[rR]|[rR][bB]) (?: "{3}.*?"{3} | '{3}.*?'{3} | "[^"\r\n]*" | '[^'\r\n]*' ) )
    | (?P<text> [bB]? (?: "{3}(?:\\.|[^\\])*?"{3} | '{3}(?:\\.|[^\\])*?'{3}
                        | "(?:\\.|[^"\\\r\n])*+" | '(?:\\.|[^'\\\r\n])*+' ) )
    | (?P<double> [0-9]*+\.[0-9]+(?:[eE][-+]?[0-9]+)? | [0-9]++[eE][-+]?[0-9]+ )
    | (?P<integer> (?: 0[xX][0-9a-fA-F]+ | [0-9]+ ) [uU]? )
    | (?P<symbol> == | != | <= | >= | && | \|\| | [-+*/%!<>?:.,()\[\]{}] | (?:in|true|false|null)\b )
    | (?P<name> [A-Za-z_]\w* )
    | (?P<quoted> `[-\w./ ]+` )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"(\\(?:[xX][0-9a-fA-F]{2}|[0-3][0-7]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.))", re.DOTALL)
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\'\"`?", "\a\b\f\n\r\t\v\\'\"`?", strict=True))


class Token(NamedTuple):
    """A word of an expression."""

    kind: str
    """The name of its group in the pattern, the symbol itself, or `end`."""
    text: str
    offset: int


def tokenize(source: str) -> list[Token]:
    tokens = []
    offset = 0
    while offset < len(source):
        found = _TOKEN.match(source, offset)
        if not found:
            why = f"Syntax error: token recognition error at: '{source[offset : offset + 20]}'"
            raise CompileError.of(source, [Issue(offset, why)])
        if found.lastgroup != "space":
            kind = found[0] if found.lastgroup == "symbol" else str(found.lastgroup)
            tokens.append(Token(kind, found[0], offset))
        offset = found.end()
    return [*tokens, Token("end", "<EOF>", offset)]


def unquote(token: Token) -> str | bytes:
    """The value of a `raw` or `text` token. Raises ValueError."""
    quoted = token.text.lstrip("bBrR")
    is_bytes = "b" in token.text.removesuffix(quoted).lower()
    width = 3 if quoted.startswith(("'''", '"""')) else 1
    body = re.sub(r"\r\n?", "\n", quoted[width:-width])
    parts = [body] if token.kind == "raw" else _ESCAPE.split(body)
    encoded = b"".join(_unescape(part, is_bytes) if index % 2 else part.encode() for index, part in enumerate(parts))
    return encoded if is_bytes else encoded.decode()


def _unescape(escape: str, is_bytes: bool) -> bytes:
    letter = escape[1]
    if letter in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[letter].encode()
    if len(escape) == 2 or (is_bytes and letter in "uU"):
        raise ValueError(f"invalid escape {escape}")
    code = int(escape[1:], 8) if letter.isdigit() else int(escape[2:], 16)
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise ValueError("invalid unicode code point")
    return bytes([code]) if is_bytes else chr(code).encode()
