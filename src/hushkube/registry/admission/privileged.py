"""What a server without `--allow-privileged` refuses."""

from hushkube.api.objects import Object, dig
from hushkube.api.semantics.pod_templates import CONTAINER_GROUPS, TEMPLATE_PATHS, template_of
from hushkube.api.status import Invalid, forbidden
from hushkube.registry.call import Attributes


def refuse_privileged(attributes: Attributes, obj: Object) -> None:
    call = attributes.call
    template = template_of(call.kind, obj)
    path = ".".join((*TEMPLATE_PATHS[call.kind], "spec"))
    faults = [
        forbidden(f"{path}.{group}[{index}].securityContext.privileged", "disallowed by cluster policy")
        for group in CONTAINER_GROUPS
        for index, container in enumerate(dig(template, "spec", group) or ())
        if dig(container, "securityContext", "privileged")
    ]
    if faults:
        raise Invalid.of(call.kind, call.name, faults)
