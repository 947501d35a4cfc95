"""Making a container of a node in this process fail, on any runtime."""

from weakref import WeakSet

from hushkube.api.objects import Object
from hushkube.api.status import BadRequest
from hushkube.node.agent.node_agent import NodeAgent
from hushkube.node.pods.container import ContainerWorker


class ContainerFaults:
    """Crashes containers and fails their probes for a test cluster. Give `add` to its nodes as `on_agent`."""

    def __init__(self) -> None:
        self._agents: WeakSet[NodeAgent] = WeakSet()  # a node may be deleted, and its name used again

    def add(self, agent: NodeAgent) -> None:
        self._agents.add(agent)

    def crash(self, pod: Object, name: str, exit_code: int) -> None:
        container = self._container(pod, name)
        if not container.alive:
            raise BadRequest(f"container {name} of pod {pod['metadata']['name']} is not running")
        container.fault = container.fault._replace(exit_code=exit_code)
        container.sandbox.kill(container.run)

    def fail_probe(self, pod: Object, name: str, probe: str, failing: bool) -> None:
        container = self._container(pod, name)
        if f"{probe}Probe" not in container.spec:
            raise BadRequest(f"container {name} of pod {pod['metadata']['name']} has no {probe} probe")
        probes = container.fault.probes | {probe} if failing else container.fault.probes - {probe}
        container.fault = container.fault._replace(probes=probes)
        container.resume_probes()

    def _container(self, pod: Object, name: str) -> ContainerWorker:
        namesakes = (each for each in self._agents if each.name == pod["spec"].get("nodeName"))
        agent = max(namesakes, key=lambda each: each.synced, default=None)
        worker = agent.worker_of(pod["metadata"]["uid"]) if agent else None
        container = worker.container(name) if worker else None
        if worker is None or container is None:
            raise BadRequest(f"pod {pod['metadata']['name']} is not on one of the server's own nodes")
        worker.wake()
        return container
