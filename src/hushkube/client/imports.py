"""Sending files of objects to a hushkube cluster, to make a twin of the cluster that they came from."""

from __future__ import annotations

import codecs
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hushkube.api.status import ApiError, NotFound
from hushkube.api.wellknown import IMPORT_PATH, MAX_IMPORT_BYTES
from hushkube.base.errors import FatalError
from hushkube.client.blocking import BlockingClient
from hushkube.client.exports import FORMAT_FIELD, exported_lines
from hushkube.client.manifest_files import decode_text, read_documents


class Line(NamedTuple):
    """One object as JSON, and where it begins."""

    data: bytes
    source: str
    number: int


def read_objects(name: str) -> list[Line]:
    """Of an export, or of what `kubectl get -o yaml` or `-o json` prints. `-` is standard input."""
    source = "<stdin>" if name == "-" else name
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            data = file.read(MAX_IMPORT_BYTES + 1)
    except OSError as error:
        raise FatalError(f"cannot read {source}: {error.strerror}") from None
    if len(data) > MAX_IMPORT_BYTES:
        raise FatalError(f"{source} is larger than the {MAX_IMPORT_BYTES} bytes that an import may have")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = decode_text(data, source).encode()
    plain = data.removeprefix(codecs.BOM_UTF8).lstrip(b" \t")
    if FORMAT_FIELD.encode() in plain[:100].strip().partition(b"\n")[0]:
        return [Line(line, source, number) for number, line in exported_lines(plain, source)]
    documents = read_documents(data, source, is_large=True)
    if not documents:
        raise FatalError(f"there are no objects in {source}")
    return [Line(json.dumps(document.obj).encode(), source, document.line_of("")) for document in documents]


def send(client: BlockingClient, lines: Sequence[Line], options: Mapping[str, str]) -> Any:
    """Returns the server's counts and notes."""
    try:
        client.request("POST", IMPORT_PATH, {}, {**options, "dryRun": "All"})  # a refusal comes before the upload
    except NotFound:
        raise FatalError(f"{client.server} takes no import: it is not hushkube, or an older release") from None
    try:
        return client.request("POST", IMPORT_PATH, b"\n".join(line.data for line in lines), options, seconds=None)
    except ApiError as error:
        if not error.has_cause("ImportedObject"):
            raise
        number = int((error.details or {})["causes"][0]["field"])
        place = f"{lines[number - 1].source}:{lines[number - 1].number}: " if number else ""
        raise FatalError(f"{place}{error.message}", "Nothing was imported.") from None
