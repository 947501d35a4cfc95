"""FlowSchemas and priority levels."""

import math
from collections.abc import Sequence

from hushkube.api.kinds import FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import USERS_METADATA, Check, Faults, KindRules, Rulebook
from hushkube.api.semantics.flow_schemas import CATCH_ALL, EXEMPT, standing
from hushkube.api.status import forbidden, invalid, invalid_field, required, unsupported

book = Rulebook("flowcontrol.v1")

MAX_HASH_BITS = 60
"""A hand of queues is dealt from one hash of a flow."""

_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch")
_SUBJECT_FIELDS = {"Group": "group", "ServiceAccount": "serviceAccount", "User": "user"}


def _wildcard_or(check: Check = lambda values: ()) -> Check:
    def faults(values: Sequence[str]) -> Faults:
        if "*" not in values:
            yield from check(values)
        elif len(values) > 1:
            yield invalid("", values, "if '*' is present, must not specify other values")

    return faults


def _verbs(verbs: Sequence[str]) -> Faults:
    return () if set(verbs).issubset(_VERBS) else [unsupported("", verbs, _VERBS)]


def _url(url: str) -> Faults:
    if not url.startswith("/") or " " in url or "//" in url or "*" in url.removesuffix("/*"):
        yield invalid("", url, "must be a path with no space and no double slash, and with '*' only as its last part")


book.fields(
    "ServiceAccountSubject", namespace=c.dns_label, name=lambda name: () if name == "*" else c.dns_subdomain(name)
)
book.fields("ResourcePolicyRule NonResourcePolicyRule", verbs=_wildcard_or(_verbs))
book.fields("NonResourcePolicyRule", nonResourceURLs=_wildcard_or(c.each(_url)))
book.fields(
    "ResourcePolicyRule",
    apiGroups=_wildcard_or(),
    resources=_wildcard_or(),
    namespaces=_wildcard_or(c.each(c.dns_label)),
)
book.free("FlowDistinguisherMethod PriorityLevelConfigurationSpec LimitResponse", "type")
book.free("Subject", "kind")
book.defaults("FlowSchemaSpec", matchingPrecedence=1000)
book.fields("FlowSchemaSpec", matchingPrecedence=c.between(1, 10000))
book.fields("FlowDistinguisherMethod", type=c.one_of("ByNamespace", "ByUser"))
book.fields("PriorityLevelConfigurationReference", name=c.dns_subdomain)
book.fields("Subject", kind=c.one_of("Group", "ServiceAccount", "User"))
book.fields("PriorityLevelConfigurationSpec", type=c.one_of("Exempt", "Limited"))
book.defaults("LimitedPriorityLevelConfiguration", nominalConcurrencyShares=30, lendablePercent=0)
book.defaults("ExemptPriorityLevelConfiguration", nominalConcurrencyShares=0, lendablePercent=0)
book.fields(
    "LimitedPriorityLevelConfiguration ExemptPriorityLevelConfiguration",
    nominalConcurrencyShares=c.non_negative,
    lendablePercent=c.between(0, 100),
)
book.fields("LimitResponse", type=c.one_of("Queue", "Reject"))
book.defaults("QueuingConfiguration", queues=64, handSize=8, queueLengthLimit=50)
book.fields("QueuingConfiguration", queues=c.positive, handSize=c.positive, queueLengthLimit=c.positive)


def _check_schema(schema: Object, old: Object | None, subresource: str) -> Faults:
    name = schema["metadata"].get("name")
    if name in (EXEMPT, CATCH_ALL) and schema["spec"] != standing(FLOW_SCHEMAS)[name]["spec"]:
        yield invalid_field("spec", f"that of {name!r} cannot be changed")
    if name != EXEMPT and schema["spec"]["matchingPrecedence"] == 1:
        yield invalid("spec.matchingPrecedence", 1, "only the FlowSchema 'exempt' may have it")


def _check_level(level: Object, old: Object | None, subresource: str) -> Faults:
    name = level["metadata"].get("name")
    spec = level["spec"]
    if name == CATCH_ALL and spec != standing(PRIORITY_LEVEL_CONFIGURATIONS)[name]["spec"]:
        yield invalid_field("spec", f"that of {name!r} cannot be changed")
    if (name == EXEMPT) != (spec.get("type") == "Exempt"):
        yield invalid("spec.type", spec.get("type"), "it is Exempt for the level named 'exempt', and for no other")


book.kind("FlowSchema", KindRules(generation=("spec",), kept_by_status=USERS_METADATA, check=_check_schema))
book.kind(
    "PriorityLevelConfiguration", KindRules(generation=("spec",), kept_by_status=USERS_METADATA, check=_check_level)
)


@book.check("PolicyRulesWithSubjects")
def _matches_something(rule: Object) -> Faults:
    if "resourceRules" not in rule and "nonResourceRules" not in rule:
        yield required("", "at least one of resourceRules and nonResourceRules has to be non-empty")


@book.check("Subject")
def _part_of_its_kind(subject: Object) -> Faults:
    wanted = _SUBJECT_FIELDS.get(subject["kind"])
    if wanted is None:
        return
    if wanted not in subject:
        yield required(wanted, f"{wanted} is required when the kind is {subject['kind']}")
    for field in _SUBJECT_FIELDS.values():
        if field != wanted and field in subject:
            yield forbidden(field, f"{field} is forbidden when the kind is {subject['kind']}")


@book.check("ResourcePolicyRule")
def _has_a_scope(rule: Object) -> Faults:
    if not rule.get("namespaces") and not rule.get("clusterScope"):
        yield required("namespaces", "a rule without clusterScope must name at least one namespace")


@book.check("PriorityLevelConfigurationSpec")
def _part_of_its_type(spec: Object) -> Faults:
    if spec["type"] == "Limited":
        if "limited" not in spec:
            yield required("limited", "must not be empty when type is Limited")
        if "exempt" in spec:
            yield forbidden("exempt", "must be nil if the type is Limited")
    elif spec["type"] == "Exempt" and "limited" in spec:
        yield forbidden("limited", "must be nil if the type is not Limited")


@book.check("LimitResponse")
def _queues_if_queuing(response: Object) -> Faults:
    if response["type"] == "Queue" and "queuing" not in response:
        yield required("queuing", "must not be empty if limited.limitResponse.type is Queue")
    elif response["type"] == "Reject" and "queuing" in response:
        yield forbidden("queuing", "must be nil if limited.limitResponse.type is not Queue")


@book.check("QueuingConfiguration")
def _hand_size(queuing: Object) -> Faults:
    hand = queuing["handSize"]
    queues = queuing["queues"]
    if hand > queues:
        yield invalid("handSize", hand, f"should not be greater than queues ({queues})")
    elif hand > 0 and math.log2(queues) * hand > MAX_HASH_BITS:
        yield invalid("handSize", hand, f"needs more than {MAX_HASH_BITS} bits of entropy with {queues} queues")
