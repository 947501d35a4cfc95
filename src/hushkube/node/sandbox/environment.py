"""A container's variables and the downward API."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from hushkube.api.kinds import CONFIG_MAPS, SECRETS, Kind
from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.values.quantity import milli
from hushkube.node.sandbox.expansion import CONFIG_ERROR, CommandSize, expand
from hushkube.node.sandbox.protocol import Blocked, PodHandle

if TYPE_CHECKING:
    from hushkube.api.generated.types import Container, Pod

_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


def variables_of(
    container: Container, handle: PodHandle, given: Mapping[str, str], size: CommandSize
) -> dict[str, str]:
    """Raises Blocked if a ConfigMap, a Secret or a key is missing, or if the variables outgrow `size`."""
    variables = dict(given)
    for name, value in _definitions(container, handle, variables):
        size.add(f"{name}={value}", f"the variable {name}")
        variables[name] = value
    return variables


def pod_field(pod: Pod, path: str, addresses: Mapping[str, str]) -> str:
    """The value of a `fieldRef`. `addresses` has `podIP` and `hostIP`."""
    found = _SUBSCRIPT.fullmatch(path)
    if found:
        return str(dig(pod, "metadata", found[1], found[2]) or "")
    if path.startswith("status."):
        return addresses.get(path.removeprefix("status.").removesuffix("s"), "")
    value = dig(pod, *path.split("."))
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in sorted(value.items()))
    return str(value or "")


def resource_field(pod: Pod, selector: Object, container: str, allocatable: Mapping[str, str]) -> str:
    """The value of a `resourceFieldRef`, rounded up. A container with no limit may use the whole node."""
    name = selector.get("containerName") or container
    specs = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
    spec = next((spec for spec in specs if spec["name"] == name), None)
    if spec is None:
        raise Blocked(CONFIG_ERROR, f'resourceFieldRef names the container "{name}", which the pod does not have')
    bound, resource = selector["resource"].split(".", 1)
    amount = milli(dig(spec, "resources", bound, resource) or "0")
    if not amount and bound == "limits":
        amount = milli(allocatable.get(resource, "0"))
    return str(-(-amount // (milli(selector.get("divisor", "0")) or 1000)))


def _definitions(container: Container, handle: PodHandle, so_far: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for source in container.get("envFrom", ()):
        if "secretRef" in source:
            data = _data(SECRETS, source["secretRef"], handle)
        else:
            data = _data(CONFIG_MAPS, source["configMapRef"], handle)
        for key, text in data.items():
            yield source.get("prefix", "") + key, text
    for variable in container.get("env", ()):
        name = variable["name"]
        if "valueFrom" not in variable:
            yield name, expand(variable.get("value", ""), so_far, f"the variable {name}")
            continue
        value = _value(variable["valueFrom"], container, handle)
        if value is not None:
            yield name, value


def _value(source: Object, container: Container, handle: PodHandle) -> str | None:
    for kind, field in ((CONFIG_MAPS, "configMapKeyRef"), (SECRETS, "secretKeyRef")):
        reference = source.get(field)
        if reference:
            value = _data(kind, reference, handle).get(reference["key"])
            if value is None and not reference.get("optional"):
                holder = f"{handle.pod['metadata']['namespace']}/{reference['name']}"
                raise Blocked(CONFIG_ERROR, f"couldn't find key {reference['key']} in {kind.name} {holder}")
            return value
    return handle.field(source, container["name"])


def _data(kind: Kind[Any], reference: Object, handle: PodHandle) -> Mapping[str, str]:
    name = reference.get("name", "")
    found = handle.source((kind, name))
    if found is None:
        if reference.get("optional"):
            return EMPTY
        raise Blocked(CONFIG_ERROR, f'{kind.singular} "{name}" not found')
    data: Mapping[str, str] = found.get("data", EMPTY)
    if kind is SECRETS:
        return {key: base64.b64decode(value or "").decode(errors="surrogateescape") for key, value in data.items()}
    return data
