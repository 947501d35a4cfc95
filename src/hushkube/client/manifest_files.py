"""Users' manifest files, read as kubectl reads them."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from hushkube.api.codecs.json import TOO_DEEP, decode_json
from hushkube.api.codecs.yaml_reader import Lines, YamlError, read_yaml
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest
from hushkube.base.errors import FatalError

_PASTED = (
    (r"^ *\t", "indent with spaces, not tabs"),
    ("^```", "remove the ``` lines around the manifest"),
    ("(^ *|:|-)\u00a0", "there is a no-break space on this line or the one before: type an ordinary space"),
)


class Document(NamedTuple):
    """One object of a manifest."""

    obj: Object
    source: str
    lines: Lines
    root: str = ""
    """Where the object is in `lines`, if it is an item of a List."""

    def line_of(self, field_path: str) -> int:
        """The line of a field such as `spec.containers[0].image`, or of its nearest parent that is there."""
        path = re.sub(r"\[(?!\d+\])([^\]]*)\]", r".\1", f"{self.root}.{field_path}").strip(".")
        while path and path not in self.lines:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        return self.lines.get(path, 1)


def read_documents(data: bytes, source: str, *, is_large: bool = False) -> list[Document]:
    """`is_large` lifts the limits on a document, for a List of a whole cluster."""
    values = read_values(data, source, is_large=is_large)
    return [found for value, lines in values for found in _objects(value, source, lines, "")]


def read_values(
    data: bytes, source: str, *, is_large: bool = False, is_strict: bool = False
) -> list[tuple[object, Lines]]:
    """Each YAML or JSON document that is not empty. If it `is_strict`, a YAML key that is repeated is refused."""
    text = decode_text(data, source)
    try:
        values = _large_values(text) if is_large else _values(text)
        if is_strict and not text.lstrip().startswith("{"):
            list(read_yaml(text, on_repeat=_refuse_repeat))
    except YamlError as error:
        raise FatalError(f"{source}:{error.line}: {error}{_advice(text, error.line)}") from None
    return [(value, lines) for value, lines in values if value is not None]


def _refuse_repeat(key: str, line: int) -> None:
    raise YamlError(f"`{key}` is given twice: if this is a further item of a list, begin it with a dash", line)


def _advice(text: str, line: int) -> str:
    """For what pasting leaves behind, which the parser does not name. It may notice only on the next line."""
    near = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    return next((f" ({advice})" for pattern, advice in _PASTED if re.search(pattern, near, re.MULTILINE)), "")


def decode_text(data: bytes, source: str) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FatalError(f"{source}:{line}: the file is not UTF-8 or UTF-16 text") from None
    # Files that were joined together have a byte order mark in the middle too.
    return re.sub("(?m)^\ufeff", "", text).replace("\r\n", "\n")


def _values(text: str) -> list[tuple[object, Lines]]:
    if not text.lstrip().startswith("{"):
        return list(read_yaml(text, with_lines=True))
    try:
        return list(_json_stream(text))
    except YamlError as not_json:
        try:
            return list(read_yaml(text, with_lines=True))
        except YamlError:
            raise not_json from None


def _large_values(text: str) -> list[tuple[object, Lines]]:
    try:
        return list(read_yaml(text, with_lines=True, is_large=True))
    except YamlError:
        if not text.lstrip().startswith("{"):
            raise
    try:  # JSON that YAML cannot read, such as an escaped surrogate pair, or several values
        return [(json.loads(text), {})]
    except (ValueError, RecursionError):
        return _values(text)


def _json_stream(text: str) -> Iterator[tuple[object, Lines]]:
    position = 0
    while found := re.compile(r"\S").search(text, position):
        start = found.start()
        before = text.count("\n", 0, start)
        try:
            position = json.JSONDecoder().raw_decode(text, start)[1]
            value = decode_json(text[start:position].encode())
        except json.JSONDecodeError as error:
            raise YamlError(f"not valid JSON: {error.msg}", error.lineno) from None
        except RecursionError:
            raise YamlError(TOO_DEEP, before + 1) from None
        except (BadRequest, ValueError) as error:
            raise YamlError(str(error), before + 1) from None
        yield value, {path: before + line for path, line in _json_lines(text[start:position]).items()}


def _json_lines(text: str) -> Lines:
    try:
        return next(read_yaml(text.replace("\t", " "), with_lines=True))[1]
    except YamlError:  # JSON that YAML cannot read, such as an escaped surrogate pair
        return {"": 1}


def _objects(value: object, source: str, lines: Lines, root: str) -> Iterator[Document]:
    document = Document(value if isinstance(value, dict) else {}, source, lines, root)

    def broken(field: str, what: str) -> FatalError:
        return FatalError(f"{source}:{document.line_of(field)}: {what}")

    if not isinstance(value, dict):
        raise broken("", "expected an object with apiVersion and kind")
    for field in ("apiVersion", "kind"):
        if not value.get(field) or not isinstance(value[field], str):
            raise broken(field, f"{field}: must be set, to a string")
    if not (value["kind"] == "List" or (value["kind"].endswith("List") and "items" in value)):
        if not isinstance(value.get("metadata", {}), dict):
            raise broken("metadata", "metadata: must be an object")
        yield document
        return
    items = value.get("items") or []
    if not isinstance(items, list):
        raise broken("items", "items: must be a list")
    implied = {"apiVersion": value["apiVersion"], "kind": value["kind"].removesuffix("List")}
    for index, item in enumerate(items):
        typed = implied | item if isinstance(item, dict) and implied["kind"] else item
        yield from _objects(typed, source, lines, f"{root}.items[{index}]".removeprefix("."))
