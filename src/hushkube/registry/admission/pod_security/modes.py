"""Enforcing, auditing and warning: what each mode does about a pod, a template or a namespace that is tightened."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial

from hushkube.api.kinds import NAMESPACES, PODS
from hushkube.api.objects import Object, controller_of, key_of, labels_of
from hushkube.api.semantics.pod_templates import CONTAINER_GROUPS, template_of
from hushkube.api.status import Invalid
from hushkube.registry.admission.pod_security import baseline, restricted
from hushkube.registry.admission.pod_security.labels import PREFIX, Standard, modes_of
from hushkube.registry.admission.pod_security.subject import Subject, Violation
from hushkube.registry.call import Attributes
from hushkube.store.cache import Store
from hushkube.store.collection import Scope

MAX_CHECKED_PODS = 3000
MAX_CHECK_SECONDS = 0.25
"""Of CPU time. When a namespace is tightened, its pods are checked on the event loop up to both limits."""


def violations(pod: Object, standard: Standard) -> list[Violation]:
    if standard.level == "privileged":
        return []
    subject = Subject(pod, standard)
    rules = baseline.RULES if standard.level == "baseline" else restricted.rules_of(standard)
    return [violation for rule in rules for violation in rule(subject)]


def check_pod_or_template(labels: Mapping[str, str], attributes: Attributes, obj: Object) -> None:
    """`labels` are those of its namespace. Only a pod can be refused."""
    call = attributes.call
    is_pod = call.kind == PODS
    if is_pod and attributes.old is not None and _images(obj) == _images(attributes.old):
        return  # it has been let in, and what may change in it gives it no more rights
    modes = modes_of(labels)
    summary = cache(partial(_summary, template_of(call.kind, obj)))
    if call.annotations is not None:
        if is_pod:
            call.annotate(f"{PREFIX}enforce-policy", str(modes.enforce))
        if summary(modes.audit):
            call.annotate(f"{PREFIX}audit-violations", f"would violate {summary(modes.audit)}")
    if is_pod and summary(modes.enforce):
        raise attributes.forbidden(obj, f"violates {summary(modes.enforce)}")
    if call.warnings is not None and summary(modes.warn):
        call.warn(f"would violate {summary(modes.warn)}")


def check_namespace(store: Store, attributes: Attributes, namespace: Object) -> None:
    """An update may keep labels that were invalid before."""
    call = attributes.call
    new = modes_of(labels_of(namespace))
    old = modes_of(labels_of(attributes.old) if attributes.old else {})
    if new.faults and new.faults != old.faults:
        raise Invalid.of(NAMESPACES, call.name, new.faults)
    may_refuse_more = new.enforce.is_stricter_than(old.enforce) or new.enforce.version != old.enforce.version
    if may_refuse_more and new.enforce.level != "privileged" and call.warnings is not None:
        call.warn(*_about_existing(call.name, store[PODS].within(Scope(call.name)), new.enforce))


def _summary(pod: Object, standard: Standard) -> str:
    """Empty if the pod meets the standard."""
    found = violations(pod, standard)
    return f'PodSecurity "{standard}": {", ".join(map(str, found))}' if found else ""


def _images(pod: Object) -> list[tuple[str, str]]:
    return [(each["name"], each.get("image", "")) for group in CONTAINER_GROUPS for each in pod["spec"].get(group, ())]


def _about_existing(namespace: str, pods: Iterable[Object], standard: Standard) -> Iterator[str]:
    ordered = _replicas_last(pods)
    deadline = time.thread_time() + MAX_CHECK_SECONDS
    names_by_reasons = defaultdict[str, list[str]](list)
    for checked, pod in enumerate(ordered):
        if checked == MAX_CHECKED_PODS or time.thread_time() > deadline:
            part = f"the first {checked} of {len(ordered)} existing pods"
            yield f"new PodSecurity enforce level only checked against {part}"
            break
        reasons = ", ".join(violation.reason for violation in violations(pod, standard))
        if reasons:
            names_by_reasons[reasons].append(key_of(pod)[1])
    if names_by_reasons:
        yield f'existing pods in namespace "{namespace}" violate the new PodSecurity enforce level "{standard}"'
        yield from sorted(f"{_first_of(names)}: {reasons}" for reasons, names in names_by_reasons.items())


def _replicas_last(pods: Iterable[Object]) -> list[Object]:
    """So that one pod of each workload is checked before a second of any."""
    first: dict[str, Object] = {}
    replicas = []
    for pod in pods:
        owner = controller_of(pod) or pod["metadata"]
        if first.setdefault(owner["uid"], pod) is not pod:
            replicas.append(pod)
    return [*first.values(), *replicas]


def _first_of(names: list[str]) -> str:
    others = len(names) - 1
    if not others:
        return names[0]
    return f"{min(names)} (and {others} other {'pod' if others == 1 else 'pods'})"
