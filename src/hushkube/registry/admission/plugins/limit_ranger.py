"""LimitRanger: default resources for containers, and bounds on containers, pods and claims."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

from hushkube.api.generated.types import PersistentVolumeClaim, Pod
from hushkube.api.kinds import LIMIT_RANGES, PERSISTENT_VOLUME_CLAIMS, PODS
from hushkube.api.objects import Object, annotations_of, dig, is_deleting, with_fields, with_metadata
from hushkube.api.semantics.fit import pod_total
from hushkube.api.values.quantity import format_quantity, parse_quantity
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store

_Amounts = dict[str, Fraction]
_GROUPS = {"containers": "container", "initContainers": "init container"}


def steps(context: PluginContext) -> Steps:
    default_resources = partial(_default_resources, context.store)
    check_pod = partial(_check_pod, context.store)
    return [
        Step(Phase.MUTATE, default_resources, [PODS]),
        Step(Phase.MUTATE, default_resources, [PODS], ["UPDATE"], ["resize"]),
        Step(Phase.VALIDATE, check_pod, [PODS]),
        Step(Phase.VALIDATE, check_pod, [PODS], ["UPDATE"], ["resize"]),
        Step(Phase.VALIDATE, partial(_check_claim, context.store), [PERSISTENT_VOLUME_CLAIMS], ["CREATE", "UPDATE"]),
    ]


def _items(store: Store, attributes: Attributes, limit_type: str) -> list[Object]:
    named = store[LIMIT_RANGES].objects.get(attributes.call.namespace)
    if not named:
        return []
    ranges = named.values()
    return [item for found in ranges for item in dig(found, "spec", "limits") or () if item["type"] == limit_type]


def _default_resources(store: Store, attributes: Attributes, pod: Pod) -> Pod:
    items = _items(store, attributes, "Container")
    if not items:
        return pod
    defaults = {
        side: {name: amount for item in items for name, amount in item.get(field, {}).items()}
        for side, field in (("requests", "defaultRequest"), ("limits", "default"))
    }
    notes: list[str] = []

    def filled(container: Object, word: str) -> Object:
        resources = {**container.get("resources", {})}
        for side, amounts in defaults.items():
            added = sorted(amounts.keys() - resources.get(side, {}).keys())
            if added:
                resources[side] = {**amounts, **resources.get(side, {})}
                notes.append(f"{', '.join(added)} {side[:-1]} for {word} {container.get('name', '')}")
        return with_fields(container, resources=resources)

    spec: Object = pod["spec"]
    groups = {group: [filled(c, word) for c in spec[group]] for group, word in _GROUPS.items() if spec.get(group)}
    if not notes:
        return pod
    annotations = {**annotations_of(pod), "kubernetes.io/limit-ranger": "LimitRanger plugin set: " + "; ".join(notes)}
    return with_metadata(with_fields(pod, spec=with_fields(spec, **groups)), annotations=annotations)


def _check_pod(store: Store, attributes: Attributes, pod: Pod) -> None:
    spec: Object = pod["spec"]
    faults = list[str]()
    for item in _items(store, attributes, "Container"):
        for container in (container for group in _GROUPS for container in spec.get(group, ())):
            faults += _faults(item, _amounts(container, "requests"), _amounts(container, "limits"))
    for item in _items(store, attributes, "Pod"):
        requests = pod_total(spec, "requests", lambda _, text: parse_quantity(text))
        limits = pod_total(spec, "limits", lambda _, text: parse_quantity(text))
        faults += _faults(item, requests, limits)
    _refuse(attributes, pod, faults)


def _check_claim(store: Store, attributes: Attributes, claim: PersistentVolumeClaim) -> None:
    requests = _amounts(claim["spec"], "requests")
    # The server's own controllers must be able to bind a claim that is older than the LimitRange.
    is_exempt = attributes.old is not None and (attributes.call.in_process or is_deleting(attributes.old))
    if not is_exempt:
        items = _items(store, attributes, "PersistentVolumeClaim")
        _refuse(attributes, claim, [fault for item in items for fault in _faults(item, requests, None)])


def _amounts(holder: Object, side: str) -> _Amounts:
    return {name: parse_quantity(text) for name, text in (dig(holder, "resources", side) or {}).items()}


def _faults(item: Object, requests: _Amounts, limits: _Amounts | None) -> Iterator[str]:
    """`limits` is None for a claim, whose requests alone are bounded."""
    sides = {"request": requests} if limits is None else {"request": requests, "limit": limits}
    for field, word, sign in (("min", "minimum", -1), ("max", "maximum", 1)):
        needed = "limit" if field == "max" and limits is not None else "request"
        for name, text in item.get(field, {}).items():
            rule = f"{word} {name} usage per {item['type']} is {text}"
            if name not in sides[needed]:
                yield f"{rule}.  No {needed} is specified"
                continue
            for side in (needed, *sides.keys() - {needed}):
                amount = sides[side].get(name)
                if amount is not None and (amount - parse_quantity(text)) * sign > 0:
                    yield f"{rule}, but {side} is {format_quantity(amount, binary=text.endswith('i'))}"
                    break
    for name, text in item.get("maxLimitRequestRatio", {}).items():
        rule = f"{name} max limit to request ratio per {item['type']} is {text}"
        absent = [side for side, amounts in sides.items() if not amounts.get(name)]
        if absent:
            yield f"{rule}, but no {absent[0]} is specified or {absent[0]} is 0"
        elif limits is not None:
            ratio = limits[name] / requests[name]
            if ratio > parse_quantity(text):
                yield f"{rule}, but provided ratio is {float(ratio):f}"


def _refuse(attributes: Attributes, obj: Object, faults: list[str]) -> None:
    faults = list(dict.fromkeys(faults))
    if faults:
        raise attributes.forbidden(obj, faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]")
