"""The structs that every group uses. `api.schema.objectmeta` checks an object's own metadata."""

import re

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, Rulebook
from hushkube.api.status import forbidden, invalid, required

book = Rulebook("meta.v1")

book.free("ObjectMeta")
book.shared("ObjectMeta", "labels annotations ownerReferences finalizers")
book.disabled("ObjectMeta", "selfLink")
book.fields("LabelSelector", matchLabels=c.labels)
book.free("LabelSelectorRequirement", "key operator")
book.fields("LabelSelectorRequirement", key=c.qualified_name, values=c.each(c.label_value))
book.fields("DeleteOptions", propagationPolicy=c.one_of("Foreground", "Background", "Orphan"))


@book.check("LabelSelectorRequirement")
def operator_suits_values(term: Object) -> Faults:
    if term["operator"] in ("In", "NotIn"):
        if "values" not in term:
            yield required("values", "must be specified when `operator` is 'In' or 'NotIn'")
    elif term["operator"] not in ("Exists", "DoesNotExist"):
        yield invalid("operator", term["operator"], "not a valid selector operator")
    elif "values" in term:
        yield forbidden("values", "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")


def _reason(reason: str) -> Faults:
    if not re.fullmatch("[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?", reason):
        yield invalid("", reason, "must be one word that starts with a letter, such as ReasonInCamelCase")
    yield from c.max_bytes(1024)(reason)


book.free("Condition", "type status message")
book.fields(
    "Condition",
    type=c.qualified_name,
    status=c.one_of("False", "True", "Unknown"),
    observedGeneration=c.non_negative,
    reason=_reason,
    message=c.max_bytes(32 * 1024),
)
