"""YAML as Kubernetes clients read it: YAML 1.1 scalars, but only the values that JSON has."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from hushkube.api.codecs.json import MAX_DEPTH, MAX_VALUES, TOO_DEEP

MAX_TEXT = 16 << 20
"""The most characters in one document's scalars. As for values, an alias counts as all that it stands for."""

Lines = dict[str, int]
"""The line of each field and item, by a path such as `spec.containers[0].image`."""

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0x[0-9a-fA-F]{1,16}|0b[01]{1,64}|(?P<octal>0o?[0-7]{1,22})|0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"


class YamlError(Exception):
    """A text cannot be read as YAML. `line` is where, counted from 1."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


def read_yaml(
    data: bytes | str,
    *,
    with_lines: bool = False,
    is_large: bool = False,
    on_repeat: Callable[[str, int], object] = lambda key, line: None,
) -> Iterator[tuple[object, Lines]]:
    """Each document's value and, if asked for, its lines. Of a key that is repeated, the last value counts.

    A text that `is_large` may hold as much as its length allows, and has lines only for the items of a List.
    """
    events = yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                builder = _Builder(events, with_lines, len(data) if is_large else 0, on_repeat)
                value = builder.value(next(events), "", 0)
                next(events)
                yield value, builder.lines
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise YamlError(error.problem or "broken syntax", mark.line + 1 if mark else 1) from None
    except yaml.YAMLError as error:
        raw = data.encode() if isinstance(data, str) else data
        raise YamlError(str(error).splitlines()[0], raw.count(b"\n", 0, getattr(error, "position", 0)) + 1) from None


class _Builder:
    """Builds one document straight from the parser's events, so that no limit is checked too late."""

    def __init__(
        self, events: Iterator[Any], with_lines: bool, allowance: int, on_repeat: Callable[[str, int], object]
    ) -> None:
        self._on_repeat = on_repeat
        self._allowance = allowance
        self.lines: Lines = {}
        self._events = events
        self._with_lines = with_lines
        self._anchors: dict[str, tuple[object, int, int, int]] = {}  # the value, and its values, text and height
        self._values = 0
        self._text = 0
        self._deepest = 0

    def value(self, event: Any, path: str, depth: int) -> object:
        if self._with_lines:
            self.lines.setdefault(path, _line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        values = self._values
        text = self._text
        deepest = self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(path, depth + 1)
        else:
            value = [self.value(item, self._path(path, i), depth + 1) for i, item in enumerate(self._children())]
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values, self._text - text, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, event: Any, depth: int) -> object:
        if event.anchor not in self._anchors:
            raise YamlError(f"the alias *{event.anchor} has no complete anchor before it", _line(event))
        value, values, text, height = self._anchors[event.anchor]
        self._count(event, values, text, depth + height)
        return value

    def _count(self, event: Any, values: int, text: int, depth: int) -> None:
        self._values += values
        self._text += text
        self._deepest = max(self._deepest, depth)
        if depth >= MAX_DEPTH:
            raise YamlError(TOO_DEEP, _line(event))
        if (
            self._values > 2 * MAX_VALUES + self._allowance or self._text > MAX_TEXT + self._allowance
        ):  # keys count here too
            raise YamlError("the document is too large, counting each alias as all that it stands for", _line(event))

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _path(self, parent: str, step: str | int) -> str:
        if not self._with_lines or (self._allowance and parent not in ("", "items")):
            return "*"
        return f"{parent}[{step}]" if isinstance(step, int) else f"{parent}.{step}".removeprefix(".")

    def _mapping(self, path: str, depth: int) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for event in self._children():
            key = self.value(event, "*", depth)
            if key is None or isinstance(key, dict | list):
                raise YamlError("a key must be a string, a number or a boolean", _line(event))
            name = key if isinstance(key, str) else json.dumps(key)
            inner = self._path(path, name)
            if self._with_lines:
                self.lines[inner] = _line(event)
            start = next(self._events)
            value = self.value(start, inner, depth)
            if name in own:
                self._on_repeat(name, _line(start))
            if name == "<<" and not getattr(event, "style", None):
                merged = _merged(value, event) | merged
            else:
                own[name] = value
        return merged | own


def _merged(value: object, event: Any) -> dict[str, object]:
    merged: dict[str, object] = {}
    for source in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(source, dict):
            raise YamlError("<< takes a mapping or a list of mappings", _line(event))
        merged |= source
    return merged


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(event: yaml.ScalarEvent) -> object:
    text = event.value
    tag = (event.tag or "").removeprefix(_TAG)
    if tag == "binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError:
            raise YamlError("a !!binary value must be base64", _line(event)) from None
    if tag not in ("int", "float", "bool", "null") and (tag or event.style):
        return text
    if text in _WORDS:
        return _WORDS[text]
    return _number(text) if text[0] in "+-.0123456789" else text


def _number(text: str) -> object:
    digits = text.replace("_", "")
    found = _INTEGER.fullmatch(digits)
    if found:
        return int(digits, 8 if found["octal"] else 0)
    if not _FLOAT.fullmatch(digits):
        return text
    number = float(digits)
    if not math.isfinite(number):
        return text
    return int(number) if number.is_integer() and abs(number) < 2**63 else number
