"""The JSONPath of printer columns: fields, indexes, slices, wildcards, descent and one-comparison filters."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

MAX_LENGTH = 1000
MAX_MATCHES = 1000
"""After each step. Later ones are left out."""

Step = Callable[[Any], Iterable[Any]]

_STEP = re.compile(
    r"""(?P<descend>\.(?=\.))
    | (?P<all>\.\*|\[\*\])
    | \.(?P<field>(?:\\.|[^.\[\]\\\s])*+)
    | \[(?P<quote>['"])(?P<key>.*?)(?P=quote)\]
    | \[(?P<index>-?[0-9]{1,9})\]
    | \[(?P<start>-?[0-9]{1,9})?(?P<slice>:)(?P<stop>-?[0-9]{1,9})?\]
    | \[\?\(\s*+@(?P<left>[^=!<>()\s]*+)\s*+(?:(?P<test>[=!<>]=|[<>])(?P<right>"[^"]*"|'[^']*'|[^)]*))?\)\]""",
    re.VERBOSE,
)
_TESTS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@lru_cache(maxsize=256)
def compile_path(text: str) -> Callable[[object], list[Any]]:
    """A function that finds the matches of a path such as `.status.conditions[?(@.type=="Ready")].status`.

    Raises ValueError.
    """
    steps = []
    position = 0
    while position < len(text):
        found = _STEP.match(text, position) if len(text) <= MAX_LENGTH else None
        if found is None:
            raise ValueError(f"cannot read the JSONPath at {text[position:][:30]!r}")
        steps.append(_step(found))
        position = found.end()

    def find(value: object) -> list[Any]:
        matches = [value]
        for step in steps:
            matches = list(islice((found for match in matches for found in step(match)), MAX_MATCHES))
        return matches

    return find


def _step(found: re.Match[str]) -> Step:
    if found["descend"]:
        return _descendants
    if found["all"]:
        return _children
    if found["left"] is not None:
        return _filter(compile_path(found["left"]), found["test"], found["right"])
    if found["index"] or found["slice"]:
        start = int(found["index"] or found["start"] or 0)
        stop = (start + 1 or None) if found["index"] else int(found["stop"] or 1 << 30)
        return lambda value: value[start:stop] if isinstance(value, list) else ()
    name = re.sub(r"\\(.)", r"\1", found["key"] or found["field"] or "")
    if not name:
        return lambda value: (value,)
    return lambda value: (value[name],) if isinstance(value, dict) and name in value else ()


def _children(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _descendants(value: object) -> Iterator[object]:
    yield value
    for child in _children(value):
        yield from _descendants(child)


def _filter(left: Callable[[object], list[Any]], test: str | None, right: str) -> Step:
    wanted = _literal(right.strip()) if test else ""

    def holds(item: object) -> bool:
        found = left(item)
        if test is None or not found:
            return bool(found)
        try:
            return bool(_TESTS[test](found[0], wanted))
        except TypeError:
            return False

    return lambda value: filter(holds, value) if isinstance(value, list) else ()


def _literal(text: str) -> Any:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if not re.fullmatch(r"true|false|-?[0-9.]+", text):
        raise ValueError(f"a filter compares with a string, a number or a boolean, not {text[:30]!r}")
    return json.loads(text)
