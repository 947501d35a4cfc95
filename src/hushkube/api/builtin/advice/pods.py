"""Advice on a pod, or on a workload's template. `root` is the template's path with its dot, and empty for a pod."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from hushkube.api.builtin.advice.values import Advice, on_bytes, on_node_label, on_node_term, on_resources
from hushkube.api.objects import EMPTY, Object, dig
from hushkube.api.semantics.pod_templates import CONTAINER_GROUPS

MAX_COMPARED_PORTS = 16
"""An entry is compared with so many earlier ones for the same container port."""

_ENDS_HERE = "/"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_NO_SELECTOR = "labelSelector: with none, no pod matches; {} would match all"
_REMOVED_VOLUMES = frozenset(
    ("cephfs", "flocker", "gitRepo", "glusterfs", "photonPersistentDisk", "quobyte", "rbd", "scaleIO", "storageos")
)
_DEAD_ANNOTATIONS = {
    "scheduler.alpha.kubernetes.io/critical-pod": "priorityClassName",
    "security.alpha.kubernetes.io/sysctls": "sysctls",
    "security.alpha.kubernetes.io/unsafe-sysctls": "sysctls",
}
_TOKEN_VOLUME = "kube-api-access-"
"""Admission adds it to nearly every pod, so it is not worth a look."""
_POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
_PROFILE_ANNOTATIONS = {
    "container.seccomp.security.alpha.kubernetes.io": "seccompProfile",
    "container.apparmor.security.beta.kubernetes.io": "appArmorProfile",
}


def on_pod(root: str, pod: Object) -> Advice:
    spec = pod.get("spec", EMPTY)
    path = f"{root}spec"
    containers = [
        (f"{path}.{group}[{index}]", container)
        for group in CONTAINER_GROUPS
        for index, container in enumerate(spec.get(group, ()))
    ]
    yield from _on_placement(path, spec)
    by_name = {container["name"]: container for _, container in containers}
    for key in dig(pod, "metadata", "annotations") or ():
        field = _replacing_field(key, spec, by_name)
        if field:
            yield f'{root}metadata.annotations[{key}]: this annotation is deprecated; use the field "{field}"'
    for index, volume in enumerate(spec.get("volumes", ())):
        if root or not volume["name"].startswith(_TOKEN_VOLUME):
            yield from _on_volume(f"{path}.volumes[{index}]", volume)
    for field, key in (("hostAliases", "ip"), ("imagePullSecrets", "name")):
        if field in spec:
            yield from _on_keys(f"{path}.{field}", spec[field], key)
    if "overhead" in spec:
        yield from on_bytes(f"{path}.overhead", spec["overhead"])
    for where, container in containers:
        yield from on_resources(where, container)
        yield from _on_variables(where, container.get("env", ()))
    yield from _on_ports(containers)
    if spec.get("terminationGracePeriodSeconds", 0) < 0:
        yield f"{path}.terminationGracePeriodSeconds: a negative value counts as 1"


def _on_placement(path: str, spec: Object) -> Advice:
    for label in spec.get("nodeSelector", ()):
        yield from on_node_label(f"{path}.nodeSelector[{label}]", label)
    for index, constraint in enumerate(spec.get("topologySpreadConstraints", ())):
        where = f"{path}.topologySpreadConstraints[{index}]"
        yield from on_node_label(f"{where}.topologyKey", constraint["topologyKey"])
        if "labelSelector" not in constraint:
            yield f"{where}.{_NO_SELECTOR}"
    for name, affinity in spec.get("affinity", EMPTY).items():
        check = _on_node_affinity if name == "nodeAffinity" else _on_pod_affinity
        yield from check(f"{path}.affinity.{name}", affinity)


def _on_node_affinity(path: str, affinity: Object) -> Advice:
    for index, term in enumerate(dig(affinity, _REQUIRED, "nodeSelectorTerms") or ()):
        yield from on_node_term(f"{path}.{_REQUIRED}.nodeSelectorTerms[{index}]", term)
    for index, weighted in enumerate(affinity.get(_PREFERRED, ())):
        yield from on_node_term(f"{path}.{_PREFERRED}[{index}].preference", weighted.get("preference", EMPTY))


def _on_pod_affinity(path: str, affinity: Object) -> Advice:
    for index, term in enumerate(affinity.get(_REQUIRED, ())):
        if "labelSelector" not in term:
            yield f"{path}.{_REQUIRED}[{index}].{_NO_SELECTOR}"
    for index, weighted in enumerate(affinity.get(_PREFERRED, ())):
        if "labelSelector" not in weighted.get("podAffinityTerm", EMPTY):
            yield f"{path}.{_PREFERRED}[{index}].podAffinityTerm.{_NO_SELECTOR}"


def _replacing_field(annotation: str, spec: Object, containers: Mapping[str, Object]) -> str | None:
    """The field that an old annotation's author should have set, and has not."""
    if annotation == _POD_SECCOMP:
        return None if dig(spec, "securityContext", "seccompProfile") else "seccompProfile"
    prefix, _, name = annotation.partition("/")
    field = _PROFILE_ANNOTATIONS.get(prefix)
    if field is None:
        return _DEAD_ANNOTATIONS.get(annotation)
    lacks = name in containers and not dig(containers[name], "securityContext", field)
    return field if lacks else None


def _on_volume(path: str, volume: Object) -> Advice:
    for source in _REMOVED_VOLUMES.intersection(volume):
        yield f"{path}.{source}: this kind of volume is deprecated, and Kubernetes no longer mounts it"
    if "ephemeral" in volume:
        claim = dig(volume, "ephemeral", "volumeClaimTemplate", "spec") or EMPTY
        yield from on_resources(f"{path}.ephemeral.volumeClaimTemplate.spec", claim)
    sources = dig(volume, "projected", "sources") or ()
    if not all(sources):
        yield f'volume "{volume["name"]}": one of its projected sources is empty'
    tree: dict[str, Any] = {}
    for file in _files_of([volume, *sources]):
        if _overlaps(tree, file):
            yield f'volume "{volume["name"]}": overlapping paths; "{file}" collides with an earlier one'


def _overlaps(tree: dict[str, Any], file: str) -> bool:
    """Adds a path to a tree of the earlier ones, and says whether it is one of them, inside one, or around one."""
    is_inside = False
    for part in file.split("/"):
        is_inside = is_inside or _ENDS_HERE in tree
        tree = tree.setdefault(part, {})
    is_known = bool(tree)
    tree[_ENDS_HERE] = {}
    return is_inside or is_known


def _files_of(sources: Sequence[Object]) -> Iterator[str]:
    for source in sources:
        for name in ("configMap", "secret", "downwardAPI"):
            yield from (item["path"].rstrip("/") for item in source.get(name, EMPTY).get("items", ()))
        if "serviceAccountToken" in source:
            yield source["serviceAccountToken"]["path"]


def _on_keys(path: str, items: Sequence[Object], key: str) -> Advice:
    seen = set()
    for index, item in enumerate(items):
        value = item.get(key, "")
        if value in seen:
            yield f'{path}[{index}].{key}: duplicate {key} "{value}"'
        if not value:
            yield f"{path}[{index}].{key}: it is empty"
        seen.add(value)


def _on_variables(path: str, variables: Sequence[Object]) -> Advice:
    """Setting a variable again is sound if the new value builds on the old one."""
    seen = set()
    for index, variable in enumerate(variables):
        name = variable["name"]
        if name in seen:
            value = variable.get("value", "")
            if f"$({name})" not in value or value == f"$({name})":
                yield f'{path}.env[{index}]: hides previous definition of "{name}"; an apply may keep either'
        seen.add(name)


def _on_ports(containers: Sequence[tuple[str, Object]]) -> Advice:
    by_number: dict[tuple[int, str], dict[tuple[str, int], str]] = {}
    by_name: dict[str, str] = {}
    for where, container in containers:
        for index, port in enumerate(container.get("ports", ())):
            path = f"{where}.ports[{index}]"
            on_host = (port.get("hostIP", ""), port.get("hostPort", 0))
            if on_host[0] and not on_host[1]:
                yield f"{path}: hostIP has no effect without hostPort"
            earlier = by_number.setdefault((port["containerPort"], port["protocol"]), {})
            for other_on_host, other in islice(earlier.items(), MAX_COMPARED_PORTS):
                clash = _clash(on_host, other_on_host)
                if clash:
                    yield f"{path}: {clash} port definition with {other}"
                    break
            earlier.setdefault(on_host, path)
            if "name" in port and by_name.setdefault(port["name"], path) != path:
                yield f'{path}: duplicate port name "{port["name"]}"; Services and probes get {by_name[port["name"]]}'


def _clash(one: tuple[str, int], other: tuple[str, int]) -> str:
    """Of two entries for the same container port, each given as its hostIP and hostPort."""
    if one == other:
        return "duplicate"
    if not one[1] or not other[1]:
        return "overlapping"
    return "ambiguous" if one[1] == other[1] and "" in (one[0], other[0]) else ""
