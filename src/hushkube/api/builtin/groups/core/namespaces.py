"""Namespaces and service accounts."""

from hushkube.api.objects import Object, is_deleting, labels_of, with_metadata
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader, has_domain
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import invalid
from hushkube.api.values import names as formats

book = Rulebook("core.v1")

NAME_LABEL = "kubernetes.io/metadata.name"


def _labelled(namespace: Object) -> Object:
    name = namespace["metadata"].get("name")
    labels = labels_of(namespace)
    if not name or labels.get(NAME_LABEL) == name:
        return namespace
    return with_metadata(namespace, labels={**labels, NAME_LABEL: name})


@book.fill("Namespace")
def _name_label(namespace: Draft) -> None:
    namespace.update(_labelled(namespace))


def _prepare(namespace: Object, old: Object | None, subresource: str) -> Object:
    if old is None:
        given = namespace["spec"].get("finalizers", [])
        finalizers = given if "kubernetes" in given else [*given, "kubernetes"]
        return _labelled({**namespace, "spec": {"finalizers": finalizers}})
    return namespace if subresource else {**namespace, "spec": old["spec"]}


def _phase(namespace: Object, old: Object | None, subresource: str) -> Faults:
    wanted = "Terminating" if is_deleting(namespace) else "Active"
    if subresource == "status" and namespace["status"]["phase"] != wanted:
        phase = namespace["status"]["phase"]
        yield invalid("status.Phase", phase, f"must be {wanted}, to agree with `deletionTimestamp`")


book.defaults("NamespaceStatus", phase="Active")
book.free("NamespaceStatus")
book.fields(
    "NamespaceSpec",
    finalizers=lambda names: (fault for name in names for fault in (*c.qualified_name(name), *has_domain(name))),
)
book.kind(
    "Namespace",
    KindRules(
        name=formats.dns_label, prepare=_prepare, check=_phase, fields={"status.phase": field_reader("status.phase")}
    ),
)


@book.fill("ServiceAccount")
def _secret_names_only(account: Draft) -> None:
    if any(secret.keys() - {"name"} for secret in account.get("secrets", ())):
        account["secrets"] = [{"name": secret["name"]} if "name" in secret else {} for secret in account["secrets"]]
