"""APIServices."""

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import invalid
from hushkube.api.values import names

book = Rulebook("apiregistration.v1")


def _named_for_its_version(service: Object, old: Object | None, subresource: str) -> Faults:
    wanted = f"{service['spec'].get('version', '')}.{service['spec'].get('group', '')}"
    name = service["metadata"].get("name")
    if name and name != wanted:
        yield invalid("metadata.name", name, f'must be `spec.version+"."+spec.group`: "{wanted}"')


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
book.kind("APIService", KindRules(name=names.path_segment, check=_named_for_its_version))
