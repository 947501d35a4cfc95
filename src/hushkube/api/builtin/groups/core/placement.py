"""Where a pod may run: affinity, tolerations and topology spread."""

from collections.abc import Sequence

from hushkube.api.builtin.groups.meta import operator_suits_values
from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, Rulebook
from hushkube.api.status import duplicate, forbidden, invalid, required

book = Rulebook("core.v1")

book.free("NodeSelectorTerm", "matchExpressions matchFields")
book.fields("PreferredSchedulingTerm WeightedPodAffinityTerm", weight=c.between(1, 100))
book.free("PodAffinityTerm", "topologyKey")
book.fields(
    "PodAffinityTerm",
    topologyKey=c.demanded(c.qualified_name),
    namespaces=lambda names: c.under("..namespace", (fault for name in names for fault in c.dns_label(name))),
    matchLabelKeys=c.each(c.qualified_name),
    mismatchLabelKeys=c.each(c.qualified_name),
)


def _label_term(term: Object) -> Faults:
    if term["operator"] not in ("Gt", "Lt"):
        yield from operator_suits_values(term)
    elif len(term.get("values", ())) != 1:
        yield required("values", "must be specified single value when `operator` is 'Lt' or 'Gt'")
    yield from c.under("key", c.qualified_name(term["key"]))


def _field_term(term: Object) -> Faults:
    if term["operator"] not in ("In", "NotIn"):
        yield invalid("operator", term["operator"], "not a valid selector operator")
    elif len(term.get("values", ())) != 1:
        yield required("values", "must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
    if term["key"] != "metadata.name":
        yield invalid("key", term["key"], "not a valid field selector key")
    else:
        yield from c.under("values", c.each(c.dns_subdomain)(term.get("values", ())))


book.fields("NodeSelectorTerm", matchExpressions=c.each(_label_term), matchFields=c.each(_field_term))


@book.check("NodeSelector")
def _required_values(selector: Object) -> Faults:
    for i, term in enumerate(selector["nodeSelectorTerms"] or ()):
        for j, expression in enumerate(term.get("matchExpressions", ())):
            faults = c.each(c.label_value)(expression.get("values", ()))
            yield from c.under(f"nodeSelectorTerms[{i}].matchExpressions[{j}].values", faults)


@book.check("PodAffinityTerm TopologySpreadConstraint")
def _keys_need_a_selector(term: Object) -> Faults:
    for name in ("matchLabelKeys", "mismatchLabelKeys"):
        if name in term and "labelSelector" not in term:
            yield forbidden(name, "must not be specified when labelSelector is not set")


@book.check("PodAffinityTerm")
def _keys_used_once(term: Object) -> Faults:
    """By now a pod's `matchLabelKeys` have become requirements, so a key that was there already is there twice."""
    selector = term.get("labelSelector", EMPTY)
    positions = {key: index for index, key in enumerate(term.get("matchLabelKeys", ()))}
    seen = set(selector.get("matchLabels", ()))
    for key in (expression["key"] for expression in selector.get("matchExpressions", ())):
        if key in positions and key in seen:
            yield invalid(f"[{positions[key]}]", key, "exists in both matchLabelKeys and labelSelector")
        seen.add(key)
    for key in term.get("mismatchLabelKeys", ()):
        if key in positions:
            yield invalid(f"[{positions[key]}]", key, "exists in both matchLabelKeys and mismatchLabelKeys")


book.fields("Toleration", key=c.qualified_name)


@book.check("Toleration")
def _toleration(toleration: Object) -> Faults:
    operator = toleration.get("operator", "")
    if "key" not in toleration and operator != "Exists":
        yield invalid("operator", operator, "operator must be Exists when `key` is empty")
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        yield invalid("effect", toleration.get("effect", ""), "must be 'NoExecute' when `tolerationSeconds` is set")
    if operator == "Exists" and "value" in toleration:
        yield invalid("operator", toleration["value"], "value must be empty when `operator` is 'Exists'")
    elif operator in ("", "Equal"):
        yield from c.under("operator", c.label_value(toleration.get("value", "")))


book.free("TopologySpreadConstraint", "whenUnsatisfiable")
book.fields(
    "TopologySpreadConstraint",
    maxSkew=c.positive,
    minDomains=c.positive,
    whenUnsatisfiable=c.one_of("DoNotSchedule", "ScheduleAnyway"),
    matchLabelKeys=c.each(c.qualified_name),
)


def spread_constraints(constraints: Sequence[Object]) -> Faults:
    last = {(rule["topologyKey"], rule["whenUnsatisfiable"]): index for index, rule in enumerate(constraints)}
    for index, rule in enumerate(constraints):
        key = rule["topologyKey"]
        when = rule["whenUnsatisfiable"]
        if last[key, when] != index:
            yield duplicate(f"[{index}].{{topologyKey, whenUnsatisfiable}}", f"{{{key}, {when}}}")
        if "minDomains" in rule and when != "DoNotSchedule":
            yield invalid(f"[{index}].minDomains", rule["minDomains"], "needs whenUnsatisfiable=DoNotSchedule")


def with_label_keys(term: Object, labels: Object) -> Object:
    """Turn a term's `matchLabelKeys` and `mismatchLabelKeys` into requirements on the pod's own values."""
    added = [
        {"key": key, "operator": operator, "values": [labels[key]]}
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(field, ())
        if key in labels
    ]
    selector = term.get("labelSelector")
    if not added or selector is None:
        return term
    return {**term, "labelSelector": {**selector, "matchExpressions": [*selector.get("matchExpressions", ()), *added]}}
