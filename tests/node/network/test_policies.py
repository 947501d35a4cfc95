"""NetworkPolicies on process nodes."""

import asyncio
import subprocess

import pytest

from hushkube.api.kinds import NETWORK_POLICIES, PODS
from hushkube.api.objects import is_finished
from hushkube.auth.identity import ADMIN
from hushkube.client.informer import Informer
from hushkube.node.network.addresses import FROM_HOST, HOST
from hushkube.node.network.rootless import pasta
from hushkube.node.network.rootless.router import Router
from hushkube.registry.call import Call
from tests.rigs.cluster import running_cluster
from tests.rigs.network import (
    PYTHON,
    becomes,
    expose,
    greeting,
    in_namespace_of,
    inside,
    neighbouring_nodes,
    network_of,
    networked_node,
    refuse_netfilter,
    say_host,
    serve,
    server,
)
from tests.rigs.nodes import logs
from tests.rigs.policy_scene import compare_with_the_model
from tests.rigs.ports import free_port
from tests.rigs.programs import program
from tests.rigs.waiting import eventually

FIRST_WORDS = """
import socket, sys
for address in sys.argv[1:]:
    try:
        socket.create_connection((address, 80), 0.5).close()
        print("open")
    except TimeoutError:
        print("closed")
"""
"""It gives up before a first packet that was dropped is sent again."""
DNS = {
    "to": [
        {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
            "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
        }
    ],
    "ports": [{"port": 53, "protocol": "UDP"}, {"port": "dns-tcp"}],
}


def knocks(*places):
    """An expression that says of each place whether a connection is made."""
    knock = "lambda place: socket.create_connection(place, 0.3).close()"
    return f"[outcome({knock}, place) is None for place in {places}]"


def policy(name="closed", **spec):
    return {"metadata": {"namespace": "default", "name": name}, "spec": {"podSelector": {}, **spec}}


def tables_of(pods):
    with in_namespace_of(pods) as enter:
        return subprocess.check_output([*enter, program("nft"), "list tables"], text=True)


async def test_generated_policies_let_through_what_a_plain_model_does(tmp_path):
    async with neighbouring_nodes(tmp_path) as nodes:
        await compare_with_the_model(nodes, seed=1, rounds=40)


async def test_a_new_pods_very_first_packet_meets_its_own_policy_and_is_known_to_that_of_its_peer(tmp_path):
    async with neighbouring_nodes(tmp_path) as (first, second):
        allowed, other = await asyncio.gather(serve(first, "allowed"), serve(first, "other"))
        await first.patch("allowed", {"metadata": {"labels": {"open": "yes"}}})
        rules = {
            "ingress": [{"from": [{"podSelector": {"matchLabels": {"new": "yes"}}}]}],
            "egress": [{"to": [{"podSelector": {"matchLabels": {"open": "yes"}}}]}],
        }
        asking = server(command=[*PYTHON, FIRST_WORDS, other, allowed])
        await first.client.create(NETWORK_POLICIES, policy(**rules))
        for name, pods in (("near", first), ("far", second)):
            await pods.finish(name, asking, metadata={"labels": {"new": "yes"}})
            assert (await logs(pods, name)).split() == ["closed", "open"]


async def test_while_the_watch_of_policies_is_behind_a_new_pod_waits_for_those_that_the_server_has(tmp_path):
    async with networked_node(tmp_path) as pods:
        address = await serve(pods, "a")
        watch = network_of(pods).policies
        behind = watch._policies = Informer({})
        behind.may_lag = True
        await pods.client.create(NETWORK_POLICIES, policy())
        await pods.run("b", server(command=[*PYTHON, FIRST_WORDS, address]), restartPolicy="Never")
        lists = pods.cluster.local_client("kubelet")._calls
        await eventually(lambda: lists["system:kubelet", "LIST", "networkpolicies"] > 2)
        assert "b" not in {pod["metadata"]["name"] for pod in network_of(pods).pods.values()}
        behind.may_lag = False
        await pods.until("b", is_finished)
        assert await logs(pods, "b") == "closed\n"


@pytest.mark.parametrize("way_out", ["the node", "pasta"])
async def test_egress_rules_hold_for_dns_the_api_server_and_the_host(tmp_path, monkeypatch, way_out):
    if way_out == "the node":
        monkeypatch.setattr(pasta, "TUN", "/absent")
    async with networked_node(tmp_path) as pods, await asyncio.start_server(say_host, "127.0.0.1", 0) as host:
        await serve(pods, "a")
        port = host.sockets[0].getsockname()[1]
        name_server = await inside(pods, "a", "open('/etc/resolv.conf').read().split()[1]")
        tried = knocks((name_server, 53), ("10.96.0.1", 443), (HOST, port))
        await pods.client.create(NETWORK_POLICIES, policy(policyTypes=["Egress"]))
        await becomes(pods, "a", tried, [False, False, False])
        to_host = {"to": [{"ipBlock": {"cidr": f"{HOST}/32"}}], "ports": [{"port": port}]}
        for index, rule in enumerate([DNS, {"ports": [{"port": 6443}]}, to_host]):
            await pods.client.update(NETWORK_POLICIES, policy(policyTypes=["Egress"], egress=[rule]))
            await becomes(pods, "a", tried, [number == index for number in range(3)])


async def test_probes_pass_a_policy_and_a_load_balancer_needs_its_address_admitted(tmp_path):
    port = free_port()
    async with networked_node(tmp_path) as pods:
        await pods.client.create(NETWORK_POLICIES, policy(ingress=[{"from": [{"podSelector": {}}]}]))
        await expose(pods, port=port, type="LoadBalancer", allocateLoadBalancerNodePorts=False)
        await serve(pods, "a", server(readinessProbe={"tcpSocket": {"port": 80}, "periodSeconds": 1}))

        async def is_kept_waiting():
            try:
                await asyncio.wait_for(greeting(port), 0.5)
            except TimeoutError:
                return True

        await eventually(is_kept_waiting)
        from_host = {"from": [{"ipBlock": {"cidr": f"{FROM_HOST}/32"}}]}
        await pods.client.update(NETWORK_POLICIES, policy(ingress=[from_host]))
        assert await eventually(lambda: greeting(port)) == "a"


async def test_without_a_policy_there_is_no_rule_and_no_watch_of_pods_even_after_a_restart(tmp_path):
    async with neighbouring_nodes(tmp_path, 1, keep_pods=True) as [pods]:

        def watches_pods():
            return any(kind is PODS for kind, *_ in pods.cluster.local_client("kubelet")._views)

        address, _ = await asyncio.gather(serve(pods, "a"), serve(pods, "b"))
        assert "policies" not in tables_of(pods) and not watches_pods()
        await pods.client.create(NETWORK_POLICIES, policy())
        await becomes(pods, "b", knocks((address, 80)), [False])
        assert "policies" in tables_of(pods) and watches_pods()
        await pods.client.delete(NETWORK_POLICIES, "default", "closed")
        await eventually(lambda: "policies" not in tables_of(pods) and not watches_pods())
        await pods.client.create(NETWORK_POLICIES, policy())
        await eventually(lambda: "policies" in tables_of(pods))
        await pods.agent.cancel()
        await pods.client.delete(NETWORK_POLICIES, "default", "closed")
        pods.agent.start()
        await serve(pods, "c")
        await becomes(pods, "b", knocks((address, 80)), [True])


async def test_a_policy_with_more_rules_than_one_batch_takes_holds_to_its_last(tmp_path):
    async with networked_node(tmp_path) as pods:
        address, _ = await asyncio.gather(serve(pods, "a"), serve(pods, "b"))
        ports = [{"port": number} for number in (*range(2000, 4000), 90)]
        await pods.client.create(NETWORK_POLICIES, policy(ingress=[{"ports": ports}]))
        await becomes(pods, "b", knocks((address, 80), (address, 90)), [False, True])


@pytest.mark.parametrize(("sandbox", "why"), [(False, "share the host's network"), (True, "lacks nftables")])
async def test_a_node_that_cannot_enforce_a_policy_says_so_on_it(tmp_path, monkeypatch, sandbox, why):
    monkeypatch.setattr(Router, "netfilter", refuse_netfilter)
    async with networked_node(tmp_path, sandbox=sandbox) as pods:
        await pods.client.create(NETWORK_POLICIES, policy())
        await pods.run("a")
        await pods.until("a")
        [event] = await eventually(lambda: pods.events("PolicyNotEnforced"))
        assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "closed")
        assert why in event["message"]


async def test_a_policy_is_warned_of_only_while_the_cluster_has_no_real_node(tmp_path):
    async def warnings(cluster):
        call = Call(ADMIN, NETWORK_POLICIES, "default", warnings=[])
        await cluster.registry.post(call, policy())
        return call.warnings

    async with running_cluster("", hollow_nodes=1) as cluster:
        await eventually(lambda: cluster.plane.hub.attached())
        [warning] = await warnings(cluster)
        assert "has no effect" in warning
    async with networked_node(tmp_path) as pods:
        assert await warnings(pods.cluster) == []
