"""Roles and their bindings."""

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import invalid, required, unsupported
from hushkube.api.values import names

book = Rulebook("rbac.v1")

GROUP = "rbac.authorization.k8s.io"

book.needed("AggregationRule", "clusterRoleSelectors")
book.defaults("RoleRef", apiGroup=GROUP)
book.free("RoleRef Subject", "kind")
book.fields("RoleRef", apiGroup=c.one_of(GROUP), name=c.path_segment)
book.kind("Role ClusterRole", KindRules(name=names.path_segment))
book.kind("RoleBinding ClusterRoleBinding", KindRules(name=names.path_segment, immutable=("roleRef",)))


@book.check("PolicyRule")
def _rule(rule: Object) -> Faults:
    if "nonResourceURLs" not in rule:
        for field in ("apiGroups", "resources"):
            if field not in rule:
                yield required(field, f"resource rules must supply at least one of {field}")
    elif rule.keys() & {"apiGroups", "resources", "resourceNames"}:
        why = "rules cannot apply to both regular resources and non-resource URLs"
        yield invalid("nonResourceURLs", rule["nonResourceURLs"], why)


@book.check("Role")
def _no_urls(role: Object) -> Faults:
    for index, rule in enumerate(role["rules"] or ()):
        urls = rule.get("nonResourceURLs")
        if urls:
            yield invalid(f"rules[{index}].nonResourceURLs", urls, "namespaced rules cannot apply to non-resource URLs")


@book.fill("Subject")
def _subject_group(subject: Draft) -> None:
    if subject["kind"] in ("User", "Group"):
        subject.setdefault("apiGroup", GROUP)


@book.check("Subject")
def _subject(subject: Object) -> Faults:
    kind = subject["kind"]
    if kind not in ("ServiceAccount", "User", "Group"):
        yield unsupported("kind", kind, ("ServiceAccount", "User", "Group"))
        return
    yield from c.under("apiGroup", c.one_of("" if kind == "ServiceAccount" else GROUP)(subject.get("apiGroup", "")))
    if kind == "ServiceAccount" and subject["name"]:
        yield from c.under("name", c.dns_subdomain(subject["name"]))


@book.check("RoleBinding")
def _binding(binding: Object) -> Faults:
    return c.under("roleRef.kind", c.one_of("Role", "ClusterRole")(binding["roleRef"]["kind"]))


@book.check("ClusterRoleBinding")
def _cluster_binding(binding: Object) -> Faults:
    yield from c.under("roleRef.kind", c.one_of("ClusterRole")(binding["roleRef"]["kind"]))
    for index, subject in enumerate(binding.get("subjects", ())):
        if subject["kind"] == "ServiceAccount" and "namespace" not in subject:
            yield required(f"subjects[{index}].namespace")
