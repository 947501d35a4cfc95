"""Real pods under generated policies. The test itself sends and receives, with sockets in each pod's network."""

import itertools
import os
import random
import secrets
import socket
from contextlib import ExitStack, suppress

import pytest

from hushkube.api.kinds import NAMESPACES, NETWORK_POLICIES, PODS, SERVICE_ACCOUNTS, SERVICES
from hushkube.node.linux.namespaces import opened, socket_in
from hushkube.node.network.addresses import FROM_HOST
from hushkube.node.network.proxy.splice import reset_on_close
from hushkube.node.network.sockets import KINDS, listening
from tests.rigs import policy_model as model
from tests.rigs.network import network_of
from tests.rigs.nodes import container, is_ready, processes
from tests.rigs.waiting import eventually

PLACES = list(itertools.product(model.PROTOCOLS, model.PORTS))


def service_port(port):
    """It is another of the pod's ports, so that a policy which looked at the Service's would show."""
    return model.PORTS[model.PORTS.index(port) - 1]


async def compare_with_the_model(nodes, *, seed, rounds):
    """Three pods in each of two namespaces. In each round, policies and labels change and all ways are tried."""
    if os.geteuid() != 0:
        pytest.skip("entering a pod's network needs root")
    with ExitStack() as held:
        scene = _Scene(nodes[0].client, random.Random(seed), held)
        for namespace in ("one", "two"):
            await scene.add_namespace(namespace)
            for node in itertools.islice(itertools.cycle(nodes), 3):
                await scene.add_pod(f"pod{len(scene.pods)}", namespace, node)
        await eventually(scene.agrees)
        outcomes = set()
        for _ in range(rounds):
            await scene.change()
            await eventually(scene.agrees)
            outcomes.add(frozenset(scene.expected()))
        assert len(outcomes) > rounds / 2


class _Scene:
    def __init__(self, client, chance, held):
        self._client = client
        self._chance = chance
        self._held = held
        self._namespaces = {}
        self._policies = {}
        self._cluster_ips = {}
        self._networks = {}
        self._nodes = {}
        self._listeners = []
        self.pods = {}

    async def add_namespace(self, name):
        self._namespaces[name] = model.some_labels(self._chance, model.TEAMS)
        await self._client.create(NAMESPACES, {"metadata": {"name": name, "labels": self._namespaces[name]}})
        await self._client.create(SERVICE_ACCOUNTS, {"metadata": {"namespace": name, "name": "default"}})

    async def add_pod(self, name, namespace, node):
        async def ready():
            pod = await self._client.get(PODS, namespace, name)
            return is_ready(pod) and pod

        named = zip(("main", "extra"), self._chance.sample(PLACES, 2), strict=True)
        ports = [{"name": label, "containerPort": port, "protocol": protocol} for label, (protocol, port) in named]
        labels = model.some_labels(self._chance, model.LABELS)
        marker = f"9{secrets.randbelow(10**8):08}"
        metadata = {"namespace": namespace, "labels": {**labels, "name": name}}
        await node.run(name, container(f"exec sleep {marker}", ports=ports), metadata=metadata)
        self.pods[name] = model.Party((await eventually(ready))["status"]["podIP"], namespace, labels, ports)
        [pid] = await eventually(lambda: processes(f"sleep\0{marker}"))
        self._networks[name] = self._held.enter_context(opened(f"/proc/{pid}/ns/net"))
        self._nodes[name] = node
        for protocol, port in PLACES:
            handle = listening(socket_in(self._networks[name], KINDS[protocol]), ("", port))
            self._listeners.append(self._held.enter_context(handle))
        offered = [
            {"name": f"{protocol.lower()}{port}", "protocol": protocol, "port": service_port(port), "targetPort": port}
            for protocol, port in PLACES
        ]
        spec = {"selector": {"name": name}, "ports": offered}
        service = await self._client.create(
            SERVICES, {"metadata": {"namespace": namespace, "name": name}, "spec": spec}
        )
        self._cluster_ips[name] = service["spec"]["clusterIP"]

    async def change(self):
        chance = self._chance
        for name in chance.sample("abcd", 2):
            await self._change_policy(name)
        name = chance.choice(list(self.pods))
        pod = self.pods[name] = self.pods[name]._replace(labels=model.some_labels(chance, model.LABELS))
        await self._relabel(PODS, pod.namespace, name, dict.fromkeys(model.LABELS) | pod.labels)
        name = chance.choice(list(self._namespaces))
        self._namespaces[name] = model.some_labels(chance, model.TEAMS)
        await self._relabel(NAMESPACES, "", name, dict.fromkeys(model.TEAMS) | self._namespaces[name])

    def expected(self):
        parties = {"host": model.Party(FROM_HOST), **self.pods}
        return {
            (source, target, way, *place)
            for source, target, way, *place in self._attempts()
            if model.may_connect(self._policies.values(), self._namespaces, parties[source], parties[target], *place)
        }

    async def agrees(self):
        wrong = await self._try_all() ^ self.expected()
        assert not wrong, (sorted(wrong)[:5], self._policies, self.pods, self._namespaces)
        return True

    async def _relabel(self, kind, namespace, name, labels):
        await self._client.patch(kind, namespace, name, {"metadata": {"labels": labels}})

    async def _change_policy(self, name):
        old = self._policies.pop(name, None)
        namespace = old["metadata"]["namespace"] if old else self._chance.choice(list(self._namespaces))
        if old and self._chance.random() < 0.3:
            await self._client.delete(NETWORK_POLICIES, namespace, name)
            return
        addresses = [FROM_HOST, *(pod.address for pod in self.pods.values())]
        self._policies[name] = model.some_policy(self._chance, name, namespace, addresses)
        await (self._client.update if old else self._client.create)(NETWORK_POLICIES, self._policies[name])

    def _attempts(self):
        for source, target in itertools.product(["host", *self.pods], self.pods):
            if source != target:
                ways = ["direct"] if source == "host" else ["direct", "service"]
                yield from ((source, target, way, *place) for way in ways for place in PLACES)

    async def _try_all(self):
        """Those that get through. The kernel carries a packet all the way before the call that sends it returns."""
        passed = set()
        for attempt in self._attempts():
            source, target, way, protocol, port = attempt
            if source == "host":
                handle = await network_of(self._nodes[target]).namespace.new_socket(KINDS[protocol])
                handle.bind((FROM_HOST, 0))
            else:
                handle = socket_in(self._networks[source], KINDS[protocol])
            with handle:
                direct = self.pods[target].address, port
                handle.connect_ex(direct if way == "direct" else (self._cluster_ips[target], service_port(port)))
                with suppress(OSError):
                    handle.send(b"?")
                reset_on_close(handle)
                listener = self._listeners[list(self.pods).index(target) * len(PLACES) + PLACES.index((protocol, port))]
                if _has_heard(listener):
                    passed.add(attempt)
        return passed


def _has_heard(listener):
    heard = False
    with suppress(BlockingIOError):
        while True:
            if listener.type == socket.SOCK_STREAM:
                listener.accept()[0].close()
            else:
                listener.recv(9)
            heard = True
    return heard
