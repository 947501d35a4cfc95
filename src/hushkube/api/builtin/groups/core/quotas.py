"""ResourceQuotas and LimitRanges."""

from collections.abc import Sequence
from itertools import combinations

from hushkube.api.builtin.groups.core.resources import CONTAINER_RESOURCES, amount_faults, container_resource_name
from hushkube.api.builtin.groups.meta import operator_suits_values
from hushkube.api.objects import EMPTY, Object, with_metadata
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.schema.shapes import named
from hushkube.api.status import forbidden, invalid, required
from hushkube.api.values.quantity import parse_quantity

book = Rulebook("core.v1")

_COMPUTE = {f"{side}{name}" for side in ("", "requests.", "limits.") for name in ("cpu", "memory")}
_COUNTED = {
    *("pods", "services", "services.nodeports", "services.loadbalancers", "replicationcontrollers"),
    *("resourcequotas", "secrets", "configmaps", "persistentvolumeclaims"),
}
_STANDARD = {
    *_COUNTED,
    *(f"{side}{name}" for side in ("", "requests.", "limits.") for name in CONTAINER_RESOURCES),
    "requests.storage",
}
_OPPOSITES = ({"BestEffort", "NotBestEffort"}, {"Terminating", "NotTerminating"})
_YES_OR_NO = {*_OPPOSITES[0], *_OPPOSITES[1], "CrossNamespacePodAffinity"}
_BOUNDS = ("min", "defaultRequest", "default", "max")


def _quota_amounts(amounts: Object) -> Faults:
    for name, amount in amounts.items():
        faults = [*c.qualified_name(name), *amount_faults("pods" if name in _COUNTED else name, amount)]
        if "/" not in name and name not in _STANDARD and not name.removeprefix("requests.").startswith("hugepages-"):
            faults.append(invalid("", name, "must be a standard resource for quota"))
        yield from c.under(f"[{name}]", faults)


def _scopes(scopes: Sequence[str], hard: Object) -> Faults:
    known = named("core.v1.ResourceQuotaSpec").fields["scopes"].enum
    for scope in scopes:
        allowed = {"pods"} if scope == "BestEffort" else {"pods", *_COMPUTE}
        if scope == "VolumeAttributesClass":
            allowed = {"persistentvolumeclaims", "requests.storage"}
        if scope not in known:
            yield invalid("", scope, "unsupported scope")
        elif (_STANDARD - allowed) & hard.keys():
            yield invalid("", scope, "unsupported scope applied to resource")
    if any(pair.issubset(scopes) for pair in _OPPOSITES):
        yield invalid("", scopes, "conflicting scopes")


@book.check("ResourceQuotaSpec")
def _quota_scopes(spec: Object) -> Faults:
    hard = spec.get("hard", EMPTY)
    terms = spec.get("scopeSelector", EMPTY).get("matchExpressions", ())
    yield from c.under("scopes", _scopes(spec.get("scopes", ()), hard))
    faults = list(c.under("scopeName", _scopes([term["scopeName"] for term in terms], hard)))
    for term in terms:
        faults += operator_suits_values(term)
        if term["scopeName"] in _YES_OR_NO and term["operator"] != "Exists":
            faults.append(invalid("operator", term["operator"], "must be 'Exists' for this scope"))
    yield from c.under("scopeSelector.matchExpressions", faults)


def _fixed_scopes(quota: Object, old: Object | None, subresource: str) -> Faults:
    scopes = quota["spec"].get("scopes", ())
    if old is not None and set(scopes) != set(old["spec"].get("scopes", ())):
        yield invalid("spec.scopes", scopes, "field is immutable")


book.free("ResourceQuotaSpec", "scopes scopeSelector")
book.fields("ResourceQuotaSpec", hard=_quota_amounts)
book.fields("ResourceQuotaStatus", hard=_quota_amounts, used=_quota_amounts)
book.kind("ResourceQuota", KindRules(check=_fixed_scopes))


@book.fill("LimitRangeItem")
def _container_defaults(item: Draft) -> None:
    if item["type"] == "Container":
        limits = item.get("max", EMPTY) | item.get("default", EMPTY)
        requests = item.get("min", EMPTY) | limits | item.get("defaultRequest", EMPTY)
        item.update({name: amounts for name, amounts in (("default", limits), ("defaultRequest", requests)) if amounts})


def _limit_type(item: Object) -> Faults:
    kind = item["type"]
    yield from c.under("type", c.qualified_name(kind))
    if "/" not in kind and kind not in ("Pod", "Container", "PersistentVolumeClaim"):
        yield invalid("type", kind, "must be a standard limit type or fully qualified")
    if kind == "Pod":
        why = "may not be specified when `type` is 'Pod'"
        yield from (forbidden(name, why) for name in ("default", "defaultRequest") if name in item)
    if kind == "PersistentVolumeClaim" and "storage" not in item.get("min", EMPTY) | item.get("max", EMPTY):
        yield required("limits", "either minimum or maximum storage value is required, but neither was provided")
    if kind in ("Pod", "Container"):
        for bound in (*_BOUNDS, "maxLimitRequestRatio"):
            for name in item.get(bound, ()):
                yield from c.under(f"{bound}[{name}]", container_resource_name(name))


def _bounds_in_order(item: Object) -> Faults:
    for low, high in combinations(_BOUNDS, 2):
        for name, amount in item.get(low, EMPTY).items():
            if name in item.get(high, ()) and parse_quantity(amount) > parse_quantity(item[high][name]):
                blamed = high if low == "min" and high != "max" else low
                why = f"{low} value {amount} is greater than {high} value {item[high][name]}"
                yield invalid(f"{blamed}[{name}]", item[blamed][name], why)
    for name, ratio in item.get("maxLimitRequestRatio", EMPTY).items():
        if parse_quantity(ratio) < 1:
            yield invalid(f"maxLimitRequestRatio[{name}]", ratio, f"ratio {ratio} is less than 1")


def _named_by_default(limits: Object, old: Object | None, subresource: str) -> Object:
    """Upstream gives a LimitRange without a name a UUID for one."""
    return limits if limits["metadata"].get("name") else with_metadata(limits, name=limits["metadata"].get("uid"))


book.kind("LimitRange", KindRules(prepare=_named_by_default))
book.free("LimitRangeSpec", "limits")
book.fields("LimitRangeSpec", limits=c.all_of(c.unique("type"), c.each(c.all_of(_limit_type, _bounds_in_order))))
