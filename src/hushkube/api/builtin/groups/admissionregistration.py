"""Webhook configurations and admission policies."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from hushkube.api.builtin.groups.admission_policies import add_policies
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import invalid, required
from hushkube.api.values import names

book = Rulebook("admissionregistration.v1")

_WEBHOOKS = "MutatingWebhook ValidatingWebhook"
_RULES = "RuleWithOperations NamedRuleWithOperations"
_SELECT_ALL: Object = {"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}}


def _url(text: str) -> Faults:
    try:
        url = urlsplit(text)
        good = url.scheme == "https" and url.hostname and url.port != 0 and "@" not in url.netloc
    except ValueError:
        yield required("", "url must be a valid URL")
        return
    if not good or url.query or url.fragment:
        yield invalid("", text, "must be https://host[/path], with no user, query or fragment")


def _one_address(config: Object) -> Faults:
    if ("url" in config) == ("service" in config):
        yield required("", "exactly one of url or service is required")


def _service_path(path: str) -> Faults:
    steps = path.removesuffix("/").split("/")
    if steps[0] or any(map(names.dns_subdomain, steps[1:])):
        yield invalid("", path, "must start with a '/', and each of its segments must be a DNS subdomain")


def add_client_config(rulebook: Rulebook) -> None:
    """CustomResourceDefinitions have the same two structs, for conversion."""
    rulebook.check("WebhookClientConfig")(_one_address)
    rulebook.fields("WebhookClientConfig", url=_url)
    rulebook.defaults("ServiceReference", port=443)
    rulebook.fields("ServiceReference", port=c.port, path=_service_path)


def review_versions(versions: Sequence[str]) -> Faults:
    yield from c.each(c.text(names.letter_label))(versions)
    if len(set(versions)) < len(versions):
        yield invalid(f"[{len(versions) - 1}]", versions[-1], "duplicate version")
    if not {"v1", "v1beta1"}.intersection(versions):
        yield invalid("", versions, "must include at least one of v1, v1beta1")


def _webhook_name(name: str) -> Faults:
    yield from c.dns_subdomain(name)
    if name.count(".") < 2:
        yield invalid("", name, "should be a domain with at least three segments separated by dots")


def _condition(expression: str) -> Faults:
    from hushkube.api.cel.admission import Environment
    from hushkube.api.cel.types import BOOL

    try:
        Environment().compile(expression, [BOOL])
    except ValueError as error:
        yield invalid("", expression, str(error))


def _lone_wildcard(values: Sequence[str]) -> Faults:
    if "*" in values and len(values) > 1:
        yield invalid("", values, "if '*' is present, must not specify other values")


def _none_empty(values: Sequence[str]) -> Faults:
    return (required(f"[{index}]") for index, value in enumerate(values) if not value)


def _no_overlap(resources: Sequence[str]) -> Faults:
    """Upstream looks for a wildcard only before the name that it covers."""
    earlier: set[str] = set()
    for index, resource in enumerate(resources):
        plural, slash, subresource = resource.partition("/")
        if slash and resource != "*/*":
            for wildcard in (f"{plural}/*", f"*/{subresource}"):
                if wildcard in earlier:
                    yield invalid(f"[{index}]", resource, f"if '{wildcard}' is present, must not specify {resource}")
            earlier.add(resource)
    if "*/*" in resources and len(resources) > 1:
        yield invalid("", resources, "if '*/*' is present, must not specify other resources")
    whole = [resource for resource in resources if resource and "/" not in resource]
    if "*" in whole and whole[-1] != "*":
        yield invalid("", resources, "if '*' is present, must not specify other resources without subresources")


add_client_config(book)
book.defaults(_WEBHOOKS, failurePolicy="Fail", timeoutSeconds=10, **_SELECT_ALL)
book.defaults("MutatingWebhook", reinvocationPolicy="Never")
book.fields(
    _WEBHOOKS,
    name=_webhook_name,
    sideEffects=c.one_of("None", "NoneOnDryRun"),
    timeoutSeconds=c.between(1, 30),
    admissionReviewVersions=review_versions,
    reinvocationPolicy=c.one_of("IfNeeded", "Never"),
    matchConditions=c.all_of(c.max_items(64), c.unique("name")),
)
book.fields("MatchCondition", name=c.qualified_name, expression=_condition)
book.defaults(_RULES, scope="*")
book.needed(_RULES, "operations apiGroups apiVersions resources")
book.fields(
    _RULES,
    operations=c.all_of(_lone_wildcard, c.each(c.one_of("*", "CONNECT", "CREATE", "DELETE", "UPDATE"))),
    apiGroups=_lone_wildcard,
    apiVersions=c.all_of(_lone_wildcard, _none_empty),
    resources=c.all_of(_none_empty, _no_overlap),
    scope=c.one_of("*", "Cluster", "Namespaced"),
)
book.fields("MutatingWebhookConfiguration ValidatingWebhookConfiguration", webhooks=c.unique("name"))
book.kind("MutatingWebhookConfiguration ValidatingWebhookConfiguration", KindRules(generation=("webhooks",)))

book.defaults("MatchResources", **_SELECT_ALL)
add_policies(book)
