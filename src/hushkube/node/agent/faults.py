"""Making a container of a node in this process fail, on any runtime."""

from collections.abc import Mapping

from hushkube.api.objects import Object
from hushkube.api.status import BadRequest
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.pods.container import Container


def crash(agents: Mapping[str, NodeAgent], pod: Object, name: str, exit_code: int) -> None:
    container = _container(agents, pod, name)
    if not container.alive:
        raise BadRequest(f"container {name} of pod {pod['metadata']['name']} is not running")
    container.fault = container.fault._replace(exit_code=exit_code)
    container.sandbox.kill(container.run)


def fail_probe(agents: Mapping[str, NodeAgent], pod: Object, name: str, probe: str, failing: bool) -> None:
    container = _container(agents, pod, name)
    if f"{probe}Probe" not in container.spec:
        raise BadRequest(f"container {name} of pod {pod['metadata']['name']} has no {probe} probe")
    probes = container.fault.probes | {probe} if failing else container.fault.probes - {probe}
    container.fault = container.fault._replace(probes=probes)
    container.resume_probes()


def _container(agents: Mapping[str, NodeAgent], pod: Object, name: str) -> Container:
    agent = agents.get(pod["spec"].get("nodeName", ""))
    worker = agent and agent.worker_of(pod["metadata"]["uid"])
    if not worker or (container := worker.container(name)) is None:
        raise BadRequest(f"pod {pod['metadata']['name']} is not on one of the server's own nodes")
    return container
