"""Applying the manifests of `up -f`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS, Kind
from hushkube.api.objects import Object, dig, find_condition
from hushkube.api.status import ApiError, BadRequest, Invalid
from hushkube.auth.identity import ADMIN
from hushkube.base.errors import FatalError
from hushkube.base.terminal import say
from hushkube.cli.progress import wait_until
from hushkube.client.manifests import Manifest, failure, portable
from hushkube.registry.call import Call
from hushkube.registry.registry import Registry


async def check_manifests(registry: Registry, manifests: Sequence[Manifest]) -> None:
    """Find the faults that do not depend on other manifests, before any manifest is applied."""
    definitions = (manifest.obj for manifest in manifests if manifest.obj["kind"] == CUSTOM_RESOURCE_DEFINITIONS.name)
    to_come = [dig(definition, "spec", "names", "kind") for definition in definitions]
    for manifest in manifests:
        if manifest.obj["kind"] not in to_come:
            try:
                await _apply(registry, manifest, dry_run=True)
            except (BadRequest, Invalid) as error:
                raise FatalError(failure(manifest, error)) from None
            except ApiError:
                continue  # such as a namespace that an earlier manifest will make


async def apply_manifests(registry: Registry, manifests: Sequence[Manifest]) -> None:
    """As `kubectl apply --server-side --force-conflicts`, so that a second start changes only what the files did."""
    for manifest in manifests:
        try:
            warnings = await _apply(registry, manifest, dry_run=False)
        except ApiError as error:
            raise FatalError(failure(manifest, error)) from None
        for warning in warnings:
            say(f"{manifest.place(warning.partition(':')[0])}: warning: {warning}", file=sys.stderr)
        if manifest.obj["kind"] == CUSTOM_RESOURCE_DEFINITIONS.name:
            await wait_until(registry, CUSTOM_RESOURCE_DEFINITIONS, manifest.obj["metadata"]["name"], _is_judged)


def _is_judged(definition: Object) -> bool:
    return find_condition(definition, "Established") is not None


async def _apply(registry: Registry, manifest: Manifest, *, dry_run: bool) -> list[str]:
    kind = _kind_of(registry, manifest)
    warnings = list[str]()
    namespace, name = (str(dig(manifest.obj, "metadata", field) or "") for field in ("namespace", "name"))
    namespace = (namespace or "default") if kind.namespaced else ""
    call = Call(ADMIN, kind, namespace, name, dry_run=dry_run, strictness="Strict", warnings=warnings)
    obj = portable(manifest.obj)
    if name and "patch" in kind.verbs:
        await registry.writes.apply(call, obj, force=True)
    else:
        await registry.post(call, obj)
    return warnings


def _kind_of(registry: Registry, manifest: Manifest) -> Kind[Any]:
    version = manifest.obj["apiVersion"]
    name = manifest.obj["kind"]
    namesakes = [kind for kind in registry.catalog.served() if kind.name == name and "create" in kind.verbs]
    found = next((kind for kind in namesakes if kind.api_version == version), None)
    if found:
        return found
    if namesakes:
        served = " or ".join(kind.api_version for kind in namesakes)
        raise FatalError(f"{manifest.place('apiVersion')}: apiVersion: a {name} is in {served}, not in {version}")
    advice = "if it is custom, apply its definition too"
    raise FatalError(f"{manifest.place('kind')}: kind: there is no kind {name!r}; {advice}")
