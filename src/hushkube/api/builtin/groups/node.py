"""RuntimeClasses."""

from collections.abc import Sequence

from hushkube.api.builtin.groups.core.resources import container_resources
from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Faults, KindRules, Rulebook
from hushkube.api.status import duplicate

book = Rulebook("node.v1")


def _distinct(tolerations: Sequence[Object]) -> Faults:
    seen = set()
    for index, toleration in enumerate(tolerations):
        identity = tuple(map(toleration.get, ("key", "operator", "value", "effect")))
        if identity in seen:
            yield duplicate(f"[{index}]", toleration)
        seen.add(identity)


book.free("RuntimeClass", "handler")
book.fields("RuntimeClass", handler=c.dns_label)
book.fields("Overhead", podFixed=lambda amounts: c.under("..limits", container_resources(amounts)))
book.fields("Scheduling", nodeSelector=c.labels, tolerations=_distinct)
book.kind("RuntimeClass", KindRules(immutable=("handler",)))
