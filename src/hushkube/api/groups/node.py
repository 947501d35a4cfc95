"""RuntimeClasses."""

from hushkube.api.groups.core.resources import container_resources
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Rulebook, Strategy

book = Rulebook("node.v1")

book.free("RuntimeClass", "handler")
book.fields("RuntimeClass", handler=c.dns_label)
book.fields("Overhead", podFixed=lambda amounts: c.under("..limits", container_resources(amounts)))
book.fields("Scheduling", nodeSelector=c.labels)
book.kind("RuntimeClass", Strategy(immutable=("handler",)))
