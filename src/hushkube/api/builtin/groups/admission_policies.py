"""ValidatingAdmissionPolicies and their bindings. `admissionregistration` adds these rules to its own."""

import re
from collections.abc import Iterator, Sequence

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import USERS_METADATA, Check, Faults, KindRules, Rulebook
from hushkube.api.status import FieldError, forbidden, invalid, required
from hushkube.api.values import names

MAX_ANNOTATIONS = 20
MAX_ANNOTATION_EXPRESSION_BYTES = 5 << 10


def _expression_errors(spec: Object) -> Iterator[tuple[str, str, str]]:
    """The path, the text and the error of each expression of a policy that does not compile."""
    from hushkube.api.cel.admission import Environment
    from hushkube.api.cel.policy import RESULTS

    environment = Environment(has_params="paramKind" in spec)
    for part in ("matchConditions", "variables", "validations", "auditAnnotations"):
        for index, item in enumerate(spec.get(part, ())):
            for field in (field for field in RESULTS if item.get(field, "").strip()):
                try:
                    if part == "variables":
                        environment.declare(item["name"], item[field])
                    else:
                        environment.compile(item[field], RESULTS[field], has_authorizer=field != "messageExpression")
                except ValueError as error:
                    yield f"spec.{part}[{index}].{field}", item[field], str(error)


def _check_policy(policy: Object, old: Object | None, subresource: str) -> Faults:
    """An update may keep the expressions that an earlier release let through."""
    spec = policy["spec"]
    if old and spec is old["spec"]:
        return
    kept = {(source, why) for _, source, why in _expression_errors(old["spec"])} if old else set()
    for path, source, why in _expression_errors(spec):
        if (source, why) not in kept:
            yield invalid(path, source, why)
    for index, annotation in enumerate(spec.get("auditAnnotations", ())):
        key = f"{policy['metadata'].get('name')}/{annotation['key']}"
        yield from c.under(f"spec.auditAnnotations[{index}].key", c.qualified_name(key))


def _does_something(spec: Object) -> Faults:
    if "matchConstraints" in spec and "resourceRules" not in spec["matchConstraints"]:
        yield required("matchConstraints.resourceRules")
    if "validations" not in spec and "auditAnnotations" not in spec:
        for name in ("validations", "auditAnnotations"):
            yield required(name, "validations or auditAnnotations must contain at least one item")


def _specified(what: str) -> Check:
    return lambda text: () if text.strip() else [required("", f"{what} is not specified")]


def _conditions(conditions: Sequence[Object]) -> Faults:
    """Their expressions are compiled with the policy's others, since they may use its `params`."""
    yield from c.max_items(64)(conditions)
    for index, condition in enumerate(conditions):
        name = condition["name"]
        yield from c.under(f"[{index}].name", c.qualified_name(name) if name else [required("")])
        if not condition["expression"].strip():
            yield required(f"[{index}].expression")
    yield from c.unique("name")(conditions)


def _variable_name(name: str) -> Faults:
    from hushkube.api.cel.tokens import RESERVED

    if not name.strip():
        yield required("", "name is not specified")
    elif name in RESERVED or not re.fullmatch("[_a-zA-Z][_a-zA-Z0-9]*", name):
        yield invalid("", name, "name is not a valid CEL identifier")


def _message(text: str) -> Faults:
    if not text.strip():
        yield invalid("", text, "message must be non-empty if specified")
    elif re.search("[\r\n]", text.strip()):
        yield invalid("", text, "message must not contain line breaks")


def _message_expression(source: str) -> Faults:
    return () if source.strip() else [invalid("", source, "must be non-empty if specified")]


def _annotations(annotations: Sequence[Object]) -> Faults:
    if len(annotations) > MAX_ANNOTATIONS:
        yield invalid("", annotations, f"must not have more than {MAX_ANNOTATIONS} auditAnnotations")
    yield from c.unique("key")(annotations)


def _annotation_expression(source: str) -> Faults:
    yield from _specified("valueExpression")(source)
    if len(source.strip().encode()) > MAX_ANNOTATION_EXPRESSION_BYTES:
        yield required("", f"must not exceed {MAX_ANNOTATION_EXPRESSION_BYTES} bytes in length")


def _param_version(api_version: str) -> Faults:
    group, _, version = api_version.rpartition("/")
    if "/" in group:
        yield invalid("", api_version, f"unexpected GroupVersion string: {api_version}")
        return
    if group:
        yield from c.dns_subdomain(group)
    yield from (
        c.text(names.letter_label)(version) if version else [invalid("", api_version, "version must be specified")]
    )


def _param_kind(name: str) -> list[FieldError]:
    faults = ",".join(names.letter_label(name.lower()))
    return [invalid("", name, f"may have mixed case, but should otherwise match: {faults}")] if faults else []


def _name_or_selector(reference: Object) -> Faults:
    if "name" in reference and "selector" in reference:
        yield from (forbidden(field, "name and selector are mutually exclusive") for field in ("name", "selector"))
    elif "name" not in reference and "selector" not in reference:
        yield required("", "one of name or selector must be specified")


def _actions(actions: Sequence[str]) -> Faults:
    yield from c.each(c.one_of("Audit", "Deny", "Warn"))(actions)
    yield from c.unique()(actions)
    if "Deny" in actions and "Warn" in actions:
        yield invalid("", actions, "must not contain both Deny and Warn")


def add_policies(book: Rulebook) -> None:
    book.kind(
        "ValidatingAdmissionPolicy", KindRules(generation=("spec",), kept_by_status=USERS_METADATA, check=_check_policy)
    )
    book.defaults("ValidatingAdmissionPolicySpec", failurePolicy="Fail")
    book.needed("ValidatingAdmissionPolicySpec", "matchConstraints")
    book.free("ValidatingAdmissionPolicySpec", "matchConditions")
    book.fields("ValidatingAdmissionPolicySpec", matchConditions=_conditions, auditAnnotations=_annotations)
    book.check("ValidatingAdmissionPolicySpec")(_does_something)
    book.fields("NamedRuleWithOperations", resourceNames=c.all_of(c.each(c.path_segment), c.unique()))
    book.needed("ParamKind", "apiVersion kind")
    book.fields("ParamKind", apiVersion=_param_version, kind=_param_kind)
    book.free("Variable Validation AuditAnnotation", "name key expression valueExpression")
    book.fields("Variable", name=_variable_name)
    book.fields("Variable Validation", expression=_specified("expression"))
    book.fields(
        "Validation",
        message=_message,
        messageExpression=_message_expression,
        reason=c.one_of("Forbidden", "Invalid", "RequestEntityTooLarge"),
    )
    book.fields("AuditAnnotation", valueExpression=_annotation_expression)

    book.kind("ValidatingAdmissionPolicyBinding", KindRules(generation=("spec",)))
    book.needed("ValidatingAdmissionPolicyBindingSpec", "policyName validationActions")
    book.fields("ValidatingAdmissionPolicyBindingSpec", policyName=c.dns_subdomain, validationActions=_actions)
    book.needed("ParamRef", "parameterNotFoundAction")
    book.fields("ParamRef", name=c.path_segment, parameterNotFoundAction=c.one_of("Deny", "Allow"))
    book.check("ParamRef")(_name_or_selector)
