"""TaintNodesByCondition: a new Node takes no pods until it has been seen to be ready."""

from hushkube.api import kinds as k
from hushkube.api.generated.types import Node
from hushkube.api.objects import dig, with_spec
from hushkube.api.wellknown import NOT_READY_TAINT
from hushkube.registry.admission.steps import Phase, PluginContext, Step, Steps
from hushkube.registry.call import Attributes

_NOT_READY = {"key": NOT_READY_TAINT, "effect": "NoSchedule"}


def steps(context: PluginContext) -> Steps:
    return [Step(Phase.MUTATE, _taint_until_ready, [k.NODES])]


def _taint_until_ready(attributes: Attributes, node: Node) -> Node:
    taints = dig(node, "spec", "taints") or []
    if any(_NOT_READY.items() <= taint.items() for taint in taints):
        return node
    return with_spec(node, taints=[*taints, _NOT_READY])
