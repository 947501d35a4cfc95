"""What may change in a pod once it exists."""

from hushkube.api.objects import EMPTY, MIRROR, Object, dig, with_fields
from hushkube.api.schema.rulebook import Faults
from hushkube.api.status import forbidden, invalid

_MUTABLE = (
    "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,"
    "`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),"
    "`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
)
_NODE_TERMS = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def update_faults(pod: Object, old: Object, subresource: str) -> Faults:
    if pod["metadata"] is not old["metadata"]:
        mirror = pod["metadata"].get("annotations", EMPTY).get(MIRROR)
        if mirror != old["metadata"].get("annotations", EMPTY).get(MIRROR):
            yield forbidden(
                f"metadata.annotations[{MIRROR}]", "may not add, remove or change the mirror pod annotation"
            )
    if subresource == "status":
        yield from _status(pod["status"], old["status"], old["spec"])
    elif pod["spec"] is not old["spec"]:
        check = {"ephemeralcontainers": _ephemeral, "resize": _resize}.get(subresource, _spec)
        yield from check(pod["spec"], old["spec"])


def _status(status: Object, old: Object, spec: Object) -> Faults:
    if status.get("qosClass") != old.get("qosClass"):
        yield invalid("status.qosClass", status.get("qosClass"), "field is immutable")
    if spec["restartPolicy"] == "Always" or "containerStatuses" not in old:
        return
    ended = {each["name"]: each["state"].get("terminated") for each in old["containerStatuses"]}
    for index, container in enumerate(status.get("containerStatuses", ())):
        end = ended.get(container["name"])
        final = end and (spec["restartPolicy"] == "Never" or end["exitCode"] == 0)
        if final and "terminated" not in container["state"]:
            yield forbidden(
                f"status.containerStatuses[{index}].state", "may not be transitioned to non-terminated state"
            )


def _ephemeral(spec: Object, old: Object) -> Faults:
    now = {container["name"]: container for container in spec.get("ephemeralContainers", ())}
    for container in old.get("ephemeralContainers", ()):
        if now.get(container["name"]) != container:
            why = f'existing ephemeral container "{container["name"]}" may not be changed or removed'
            yield forbidden("spec.ephemeralContainers", why)


def _resize(spec: Object, old: Object) -> Faults:
    for field in ("containers", "initContainers"):
        wanted = spec.get(field) or []
        stored = old.get(field, [])
        if [each["name"] for each in wanted] != [each["name"] for each in stored]:
            yield forbidden(f"spec.{field}", "containers may not be added, removed or reordered on resize")
            continue
        for index, (now, was) in enumerate(zip(wanted, stored, strict=True)):
            for side in ("requests", "limits"):
                amounts = now["resources"].get(side, EMPTY)
                before = was["resources"].get(side, EMPTY)
                if before.keys() - amounts.keys():
                    yield forbidden(f"spec.{field}[{index}].resources.{side}", f"resource {side} cannot be removed")
                if with_fields(amounts, cpu=None, memory=None) != with_fields(before, cpu=None, memory=None):
                    yield forbidden("spec", "only cpu and memory resources are mutable")


def _spec(spec: Object, old: Object) -> Faults:
    for field in ("containers", "initContainers"):
        if len(spec.get(field) or ()) != len(old.get(field, ())):
            yield forbidden(f"spec.{field}", "pod updates may not add or remove containers")
            return
    deadline = spec.get("activeDeadlineSeconds")
    was = old.get("activeDeadlineSeconds")
    if was is not None and (deadline is None or deadline > was):
        yield invalid("spec.activeDeadlineSeconds", deadline, "must be less than or equal to previous value")
    kept = {_toleration_key(toleration) for toleration in spec.get("tolerations", ())}
    if not kept.issuperset(map(_toleration_key, old.get("tolerations", ()))):
        yield forbidden("spec.tolerations", "existing toleration can not be modified except its tolerationSeconds")
    gates = {gate["name"] for gate in old.get("schedulingGates", ())}
    for index, gate in enumerate(spec.get("schedulingGates", ())):
        if gate["name"] not in gates:
            yield forbidden(f"spec.schedulingGates[{index}].name", "only deletion is allowed")
    if gates:
        yield from _narrowing(spec, old)
    if _fixed_part(spec, bool(gates)) != _fixed_part(old, bool(gates)):
        yield forbidden("spec", _MUTABLE)


def _toleration_key(toleration: Object) -> tuple[object, ...]:
    return tuple(map(toleration.get, ("key", "operator", "value", "effect")))


def _narrowing(spec: Object, old: Object) -> Faults:
    """While a pod is gated, the nodes that it may run on can be narrowed."""
    selector = spec.get("nodeSelector", EMPTY)
    if not old.get("nodeSelector", EMPTY).items() <= selector.items():
        yield invalid("spec.nodeSelector", selector, "only additions to spec.nodeSelector are allowed")
    terms = dig(spec, *_NODE_TERMS) or []
    before = dig(old, *_NODE_TERMS)
    path = ".".join(("spec", *_NODE_TERMS))
    if before and len(terms) != len(before):
        yield invalid(path, terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed")
    elif before:
        for index, (term, was) in enumerate(zip(terms, before, strict=True)):
            if any(term.get(name, [])[: len(demands)] != demands for name, demands in was.items()):
                yield invalid(f"{path}[{index}]", term, "only additions are allowed")


def _fixed_part(spec: Object, gated: bool) -> Object:
    fixed = dict(with_fields(spec, activeDeadlineSeconds=None, tolerations=None, schedulingGates=None))
    for field in ("containers", "initContainers"):
        fixed[field] = [with_fields(container, image=None) for container in spec.get(field) or ()]
    if gated:
        fixed |= {"nodeSelector": None, "affinity": with_fields(spec.get("affinity", EMPTY), nodeAffinity=None)}
    return fixed
