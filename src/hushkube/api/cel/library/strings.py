"""Functions on strings, and regular expressions. Positions and sizes count code points."""

from __future__ import annotations

import string
from typing import Any

from hushkube.api.cel.budget import check_time, reserve
from hushkube.api.cel.errors import EvalError, NoSuchOverload
from hushkube.api.cel.library.costs import REWRITE, Cost, Estimate, Operand, by_sizes, pattern_search, scan
from hushkube.api.cel.library.lists import TRAVERSAL
from hushkube.api.cel.library.overloads import function, method
from hushkube.api.cel.types import BOOL, INT, STRING, list_of
from hushkube.api.values.regex import compile_pattern

_STRINGS = list_of(STRING)
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_ESCAPES = str.maketrans({raw: f"\\{letter}" for raw, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)})
_SPACES = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
"""Python's own idea of white space also has four control characters."""


def quote(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _check_index(index: int, last: int) -> None:
    if not 0 <= index <= last:
        raise EvalError(f"index out of range: {index}")


def _char_at(text: str, index: int) -> str:
    _check_index(index, len(text))
    return text[index : index + 1]


def _index_of(text: str, part: str, start: int = 0) -> int:
    if not part:
        return start
    _check_index(start, max(start, 0))
    return text.find(part, start)


def _last_index_of(text: str, part: str, start: int) -> int:
    if not part:
        return start
    _check_index(start, max(start, 0))
    return text.rfind(part, 0, start + len(part)) if start < len(text) else -1


def _substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise EvalError(f"invalid substring range. start: {start}, end: {end}")
    _check_index(start, len(text))
    _check_index(end or 0, len(text))
    return text[start:end]


def _replace(text: str, old: str, new: str, limit: int = -1) -> str:
    count = text.count(old) if limit < 0 else min(text.count(old), limit)
    reserve(count * len(new))
    return text.replace(old, new, count)


def _split(text: str, separator: str, limit: int = -1) -> list[str]:
    if limit == 0:
        return []
    if separator:
        return text.split(separator, max(limit - 1, -1))
    if 0 < limit < len(text):
        return [*text[: limit - 1], text[limit - 1 :]]
    return list(text)


def _joined_size(parts: list[Any], separator: str = "") -> int:
    if any(type(part) is not str for part in parts):
        raise NoSuchOverload
    return sum(map(len, parts)) + len(separator) * max(len(parts) - 1, 0)


def _matches(text: str, pattern: str) -> bool:
    return compile_pattern(pattern).search(text) is not None


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found: list[str] = []
    last_span = None
    for match in compile_pattern(pattern).finditer(text):
        if len(found) == limit:
            break
        check_time()
        if last_span is None or match.end() != last_span[1]:  # Go skips an empty match right after another
            found.append(match.group())
        last_span = match.span()
    return found


def _estimate_replace(text: Operand, old: Operand, new: Operand, *_: Operand) -> Estimate:
    shortest = len(old.literal or "")
    if shortest == 0:
        size = (text.size + 1) * new.size + text.size
    elif new.size <= shortest:
        size = text.size
    else:
        size = -(-text.size // shortest) * new.size
    return Estimate(scan(text.size, 2), size)


def _estimate_split(text: Operand, _: Operand, limit: Operand | None = None) -> Estimate:
    if limit is None or limit.literal is None:
        return Estimate(scan(text.size, 2), text.size)
    return Estimate(scan(text.size, 2), limit.literal % 2**64)  # upstream reads the limit as unsigned


def _estimate_join(parts: Operand, separator: Operand | None = None) -> Estimate:
    size = parts.size * parts.item_size if parts.type.parameters else 0
    if separator:
        size += separator.size * max(parts.size - 1, 0)
    return Estimate(scan(size), size)


_AFFIX = Cost(lambda _, affix: Estimate(scan(affix.size)), lambda text, _: scan(len(text)))
_REPLACE = Cost(_estimate_replace, lambda text, *_: scan(len(text), 2))
_SPLIT = Cost(_estimate_split, lambda text, *_: scan(len(text), 2))
_JOIN = Cost(_estimate_join, lambda *values: scan(_joined_size(*values), 2))
_FIND = by_sizes(pattern_search, lambda text, *_: text)

OVERLOADS = (
    method("contains", [STRING, STRING], BOOL, str.__contains__, by_sizes(lambda text, part: scan(text) * scan(part))),
    method("startsWith", [STRING, STRING], BOOL, str.startswith, _AFFIX),
    method("endsWith", [STRING, STRING], BOOL, str.endswith, _AFFIX),
    method("matches", [STRING, STRING], BOOL, _matches, by_sizes(pattern_search)),
    function("matches", [STRING, STRING], BOOL, _matches, by_sizes(lambda *_: 1)),
    method("find", [STRING, STRING], STRING, lambda text, pattern: "".join(_find_all(text, pattern, 1)), _FIND),
    method("findAll", [STRING, STRING], _STRINGS, _find_all, _FIND),
    method("findAll", [STRING, STRING, INT], _STRINGS, _find_all, _FIND),
    method("charAt", [STRING, INT], STRING, _char_at),
    method("indexOf", [STRING, STRING], INT, _index_of, TRAVERSAL),
    method("indexOf", [STRING, STRING, INT], INT, _index_of, TRAVERSAL),
    method("lastIndexOf", [STRING, STRING], INT, str.rfind, TRAVERSAL),
    method("lastIndexOf", [STRING, STRING, INT], INT, _last_index_of, TRAVERSAL),
    method("lowerAscii", [STRING], STRING, lambda text: text.translate(_LOWER), REWRITE),
    method("upperAscii", [STRING], STRING, lambda text: text.translate(_UPPER), REWRITE),
    method("trim", [STRING], STRING, lambda text: text.strip(_SPACES), REWRITE),
    method("substring", [STRING, INT], STRING, _substring, REWRITE),
    method("substring", [STRING, INT, INT], STRING, _substring, REWRITE),
    method("replace", [STRING, STRING, STRING], STRING, _replace, _REPLACE),
    method("replace", [STRING, STRING, STRING, INT], STRING, _replace, _REPLACE),
    method("split", [STRING, STRING], _STRINGS, _split, _SPLIT),
    method("split", [STRING, STRING, INT], _STRINGS, _split, _SPLIT),
    method("join", [_STRINGS], STRING, "".join, _JOIN),
    method("join", [_STRINGS, STRING], STRING, lambda parts, separator: separator.join(parts), _JOIN),
    function("strings.quote", [STRING], STRING, quote, by_sizes(scan, lambda size: 2 * size + 2)),
)
RELEASED = (method("reverse", [STRING], STRING, lambda text: text[::-1], REWRITE),)
