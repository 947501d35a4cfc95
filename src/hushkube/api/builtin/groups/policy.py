"""PodDisruptionBudgets."""

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import invalid
from hushkube.api.values import names

book = Rulebook("policy.v1")

_COUNTS = ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods")

book.fields("PodDisruptionBudgetSpec", minAvailable=c.count_or_share, maxUnavailable=c.count_or_share)
book.fields("PodDisruptionBudgetStatus", **dict.fromkeys(_COUNTS, c.non_negative))
book.kind("PodDisruptionBudget", KindRules(name=names.path_segment, generation=("spec",)))


@book.check("PodDisruptionBudgetSpec")
def _one_bound(spec: Object) -> Faults:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        yield invalid("", spec, "minAvailable and maxUnavailable cannot be both set")
