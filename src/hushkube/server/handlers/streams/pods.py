"""Finding the pod and the container that a stream is for."""

from hushkube.api.kinds import PODS
from hushkube.api.objects import Object
from hushkube.api.status import BadRequest
from hushkube.registry.call import Attributes
from hushkube.server.handlers.request import ResourceRequest


async def pod_of(request: ResourceRequest) -> Object:
    return await request.registry.reads.get(PODS, *request.call.key)


async def admit(request: ResourceRequest, kind: str, options: Object) -> None:
    """Let webhooks refuse a connection."""
    with Attributes(request.call, "CONNECT", None) as attributes:
        await request.registry.admission.review(attributes, {"kind": kind, "apiVersion": "v1", **options})


def container_of(request: ResourceRequest, pod: Object) -> str:
    wanted = request.query.text("container")
    spec = pod["spec"]
    names = [
        c["name"] for group in ("containers", "initContainers", "ephemeralContainers") for c in spec.get(group, ())
    ]
    if not wanted and len(spec["containers"]) > 1:
        raise BadRequest(
            f"a container name must be specified for pod {request.call.name}, choose one of: [{' '.join(names)}]"
        )
    if wanted and wanted not in names:
        raise BadRequest(f"container {wanted} is not valid for pod {request.call.name}")
    return wanted or str(names[0])
