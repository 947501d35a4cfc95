"""The manifests of `-f`: finding them, and applying them in order."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, NAMESPACES, Kind
from hushkube.api.objects import Object, dig, find_condition, with_metadata
from hushkube.api.status import ApiError, BadRequest, Invalid
from hushkube.auth.identity import ADMIN
from hushkube.cli.progress import wait_until
from hushkube.cli.terminal import say
from hushkube.errors import FatalError
from hushkube.registry.call import Call
from hushkube.registry.registry import Registry

if TYPE_CHECKING:
    from hushkube.api.manifests import Document

_EXPORTED = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")
_ENDINGS = (".json", ".yaml", ".yml")
_FIRST = (NAMESPACES.name, CUSTOM_RESOURCE_DEFINITIONS.name)  # other documents may need these


def load_manifests(names: Sequence[str]) -> list[Document]:
    """Read everything before anything starts, so that a broken file changes nothing."""
    if not names:
        return []
    from hushkube.api.manifests import read_documents

    try:
        documents = [found for name in names for source, data in _files(name) for found in read_documents(data, source)]
    except OSError as error:
        raise FatalError(f"cannot read {error.filename}: {error.strerror}") from None
    if not documents:
        raise FatalError(f"there are no objects in {', '.join(names)}")
    return sorted(documents, key=lambda document: document.obj["kind"] not in _FIRST)


def _files(name: str) -> Iterator[tuple[str, bytes]]:
    path = Path(name)
    if name == "-":
        yield "<stdin>", sys.stdin.buffer.read()
    elif not path.is_dir():
        yield name, path.read_bytes()
    elif inside := sorted(file for file in path.iterdir() if file.suffix.lower() in _ENDINGS and file.is_file()):
        yield from ((str(file), file.read_bytes()) for file in inside)
    else:
        raise FatalError(f"the folder {name} has no file that ends in {', '.join(_ENDINGS)}")


async def check_manifests(registry: Registry, documents: Sequence[Document]) -> None:
    """Find the faults that do not depend on other documents, before any document is applied."""
    definitions = (document.obj for document in documents if document.obj["kind"] == CUSTOM_RESOURCE_DEFINITIONS.name)
    to_come = [dig(definition, "spec", "names", "kind") for definition in definitions]
    for document in documents:
        if document.obj["kind"] not in to_come:
            try:
                await _apply(registry, document, dry_run=True)
            except (BadRequest, Invalid) as error:
                raise _failure(document, error) from None
            except ApiError:
                continue  # such as a namespace that an earlier document will make


async def apply_manifests(registry: Registry, documents: Sequence[Document]) -> None:
    """As `kubectl apply --server-side --force-conflicts`, so that a second start changes only what the files did."""
    for document in documents:
        try:
            warnings = await _apply(registry, document, dry_run=False)
        except ApiError as error:
            raise _failure(document, error) from None
        for warning in warnings:
            say(f"{_place(document, warning.partition(':')[0])}: warning: {warning}", file=sys.stderr)
        if document.obj["kind"] == CUSTOM_RESOURCE_DEFINITIONS.name:
            await wait_until(registry, CUSTOM_RESOURCE_DEFINITIONS, document.obj["metadata"]["name"], _is_judged)


def _is_judged(definition: Object) -> bool:
    return find_condition(definition, "Established") is not None


async def _apply(registry: Registry, document: Document, *, dry_run: bool) -> list[str]:
    kind, warnings = _kind_of(registry, document), list[str]()
    namespace, name = (str(dig(document.obj, "metadata", field) or "") for field in ("namespace", "name"))
    namespace = (namespace or "default") if kind.namespaced else ""
    call = Call(ADMIN, kind, namespace, name, dry_run=dry_run, strictness="Strict", warnings=warnings)
    # A manifest that was exported from a cluster has fields that meant something only there.
    metadata = document.obj.get("metadata")
    obj = with_metadata(document.obj, **dict.fromkeys(_EXPORTED)) if isinstance(metadata, dict) else document.obj
    if name and "patch" in kind.verbs:
        await registry.writes.apply(call, obj, force=True)
    else:
        await registry.post(call, obj)
    return warnings


def _kind_of(registry: Registry, document: Document) -> Kind[Any]:
    version, name = document.obj["apiVersion"], document.obj["kind"]
    namesakes = [kind for kind in registry.catalog.served() if kind.name == name and "create" in kind.verbs]
    if found := next((kind for kind in namesakes if kind.api_version == version), None):
        return found
    if namesakes:
        served = " or ".join(kind.api_version for kind in namesakes)
        raise FatalError(f"{_place(document, 'apiVersion')}: apiVersion: a {name} is in {served}, not in {version}")
    advice = "if it is custom, apply its definition too"
    raise FatalError(f"{_place(document, 'kind')}: kind: there is no kind {name!r}; {advice}")


def _failure(document: Document, error: ApiError) -> FatalError:
    return FatalError(f"{_place(document, _field_of(error))}: {error.message}")


def _field_of(error: ApiError) -> str:
    unknown = re.search(r'unknown field "([^"]*)"|^\.(\S+): field not declared', error.message)
    causes = (error.details or {}).get("causes") or [{}]
    return unknown[1] or unknown[2] if unknown else causes[0].get("field", "")


def _place(document: Document, field: str) -> str:
    return f"{document.source}:{document.line_of(field)}"
