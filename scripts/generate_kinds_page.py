"""Write docs/reference/kinds.md from the code. With --print, send it to standard output instead."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hushkube.api.builtin.ignored_fields import IGNORED_FIELDS
from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import BUILT_IN, Kind
from hushkube.api.schema.objectmeta import NAME_FIELDS
from hushkube.api.schema.rulebook import rules_of
from hushkube.api.schema.shapes import package_facts, struct_name

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "kinds.md"
TEXT = """# Kinds

<!-- Written by `python scripts/generate_kinds_page.py`. Do not edit. -->

hushkube serves every kind that Kubernetes 1.34 serves by default. All are defaulted, validated and printed with
upstream's columns. A kind that is *stored only* can be written, read and watched, but nothing in hushkube does what
it asks; a controller of your own can. [compatibility.md](compatibility.md) lists where the answers differ.
It also computes [NodeMetrics and PodMetrics](usage.md), which upstream leaves to metrics-server.

{kinds}

## Stored, with no effect

A write that sets one of these gets a `Warning` header, which kubectl prints. What a pod's runtime cannot do is
reported by an event on the pod.

{ignored}

## Dropped

These fields are behind feature gates that are off by default in 1.34. As upstream, a write may contain them, and
they are not stored.

{dropped}

## Field selectors

Every kind can be selected by `metadata.name`. All but Namespace, Node, CertificateSigningRequest and ResourceSlice can
be selected by `metadata.namespace`, a custom resource also by its
`selectableFields`, and these kinds by more:

{selectable}
"""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def kind_row(kind: Kind[Any]) -> Sequence[str]:
    scope = "namespace" if kind.namespaced else "cluster"
    role = "acted on" if kind.acted_on else "stored only"
    return kind.name, kind.api_version, scope, role, ", ".join(kind.subresources)


def dropped_rows() -> Iterator[Sequence[str]]:
    for package in dict.fromkeys(struct_name(kind.api_version, "").removesuffix(".") for kind in BUILT_IN):
        for name in (name.rpartition(".")[2] for name in package_facts(package)):
            fields = rules_of(f"{package}.{name}").disabled
            if fields:
                yield name, code(sorted(fields))


def page() -> str:
    extra = ((kind, sorted(strategy_for(kind).fields.keys() - NAME_FIELDS.keys())) for kind in BUILT_IN)
    ignored = (
        (kind.name, "all" if each.path == "spec" else code([each.path]), each.effect)
        for kind, rows in IGNORED_FIELDS.items()
        for each in rows
    )
    return TEXT.format(
        kinds=table(("kind", "version", "scope", "role", "subresources"), map(kind_row, BUILT_IN)),
        ignored=table(("kind", "field", "why"), ignored),
        dropped=table(("type", "fields"), dropped_rows()),
        selectable=table(("kind", "fields"), ((f"{k.name} ({k.api_version})", code(f)) for k, f in extra if f)),
    )


if __name__ == "__main__":
    if "--print" in sys.argv:
        sys.stdout.write(page())
    else:
        PAGE.write_text(page())
