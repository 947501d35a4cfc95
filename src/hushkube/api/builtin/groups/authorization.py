"""Access reviews."""

from hushkube.api.objects import Object
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import invalid

book = Rulebook("authorization.v1")

book.free("SubjectRulesReviewStatus")
book.kind(
    "SubjectAccessReview LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview",
    KindRules(stored=False),
)


@book.check("SubjectAccessReviewSpec SelfSubjectAccessReviewSpec")
def _one_question(spec: Object) -> Faults:
    if "resourceAttributes" in spec and "nonResourceAttributes" in spec:
        why = "cannot be specified in combination with resourceAttributes"
        yield invalid("nonResourceAttributes", spec["nonResourceAttributes"], why)
    elif not spec.keys() & {"resourceAttributes", "nonResourceAttributes"}:
        yield invalid(
            "resourceAttributes", None, "exactly one of nonResourceAttributes or resourceAttributes must be specified"
        )


@book.check("SubjectAccessReviewSpec")
def _about_someone(spec: Object) -> Faults:
    if not spec.keys() & {"user", "groups"}:
        yield invalid("user", "", "at least one of user or group must be specified")
