"""APIServices."""

from hushkube.api.kinds import BUILT_IN_VERSIONS
from hushkube.api.objects import Object, with_fields
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import USERS_METADATA, Faults, KindRules, Rulebook
from hushkube.api.status import forbidden, invalid, invalid_field, required
from hushkube.api.values import names

book = Rulebook("apiregistration.v1")


def local_status(since: str) -> Object:
    """That of an APIService which names no Service."""
    available = {"type": "Available", "status": "True", "lastTransitionTime": since, "reason": "Local"}
    return {"conditions": [{**available, "message": "Local APIServices are always available"}]}


def _prepare(new: Object, old: Object | None, subresource: str) -> Object:
    if "service" in new["spec"] or (old is not None and "service" not in old["spec"]):
        return new
    return with_fields(new, status=local_status(new["metadata"]["creationTimestamp"]))


def _check(service: Object, old: Object | None, subresource: str) -> Faults:
    spec = service["spec"]
    if old is None or spec != old["spec"]:
        yield from _spec_faults(spec)
    wanted = f"{spec.get('version', '')}.{spec.get('group', '')}"
    name = service["metadata"].get("name")
    if name and name != wanted:
        yield invalid("metadata.name", name, f'must be `spec.version+"."+spec.group`: "{wanted}"')


def _spec_faults(spec: Object) -> Faults:
    if not spec.get("group") and spec.get("version") != "v1":
        yield required("spec.group", "only v1 may have an empty group and it better be legacy kube")
    if "service" not in spec:
        if spec.get("caBundle"):
            yield invalid_field("spec.caBundle", "local APIs may not have a caBundle")
        if spec.get("insecureSkipTLSVerify"):
            yield invalid("spec.insecureSkipTLSVerify", True, "local APIs may not have insecureSkipTLSVerify")
        return
    if spec.get("insecureSkipTLSVerify") and spec.get("caBundle"):
        yield invalid("spec.insecureSkipTLSVerify", True, "may not be true if caBundle is present")
    if (spec.get("group", ""), spec.get("version")) in BUILT_IN_VERSIONS:
        yield forbidden("spec.service", "hushkube always serves the built-in versions itself")


book.defaults("ServiceReference", port=443)
book.needed("ServiceReference", "namespace name")
book.fields("ServiceReference", port=c.port)
book.fields(
    "APIServiceSpec",
    group=c.dns_subdomain,
    version=c.text(names.letter_label),
    groupPriorityMinimum=c.between(1, 20000),
    versionPriority=c.between(1, 1000),
)
book.kind(
    "APIService", KindRules(name=names.path_segment, kept_by_status=USERS_METADATA, prepare=_prepare, check=_check)
)
