"""Finding a kind by any of the names that kubectl would take."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

from hushkube.api.kinds import BUILT_IN, CUSTOM_RESOURCE_DEFINITIONS, OWN, Kind
from hushkube.api.objects import Object
from hushkube.api.status import NotFound
from hushkube.base.errors import no_such
from hushkube.client.blocking import BlockingClient


def find_kind(client: BlockingClient, word: str, api_version: str = "") -> Kind[Any]:
    """`word` is a kind, a plural, a singular or a short name, in any case and perhaps with `.GROUP`."""
    known: set[str] = set()
    for kind in chain(BUILT_IN, OWN, custom_kinds(client)):
        names = {kind.name.lower(), kind.plural, kind.singular, *kind.short_names}
        if word.lower().removesuffix(f".{kind.group}") in names and api_version in ("", kind.api_version):
            return kind
        known.add(f"{kind.api_version} {kind.name}" if api_version else kind.plural)
    raise NotFound(no_such("kind", f"{api_version} {word}".strip(), known))


def custom_kinds(client: BlockingClient) -> Iterator[Kind[Any]]:
    """Each served version of each definition, the stored one first."""
    for definition in client.request("GET", CUSTOM_RESOURCE_DEFINITIONS.path())["items"]:
        spec: Object = definition["spec"]
        names = spec["names"]
        served = [version for version in spec["versions"] if version["served"]]
        for version in sorted(served, key=lambda version: not version["storage"]):
            yield Kind(
                spec["group"],
                version["name"],
                names["plural"],
                names["kind"],
                namespaced=spec["scope"] == "Namespaced",
                singular=names["singular"],
                short_names=tuple(names.get("shortNames", ())),
            )
