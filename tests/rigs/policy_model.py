"""Generated NetworkPolicies, and a plain model of who may reach whom. It shares no code with the node."""

from ipaddress import ip_address, ip_network
from typing import NamedTuple

PORTS = (80, 81, 82)
PROTOCOLS = ("TCP", "UDP")
LABELS = {"app": ("web", "db"), "tier": ("front", "back")}
TEAMS = {"team": ("red", "blue")}


class Party(NamedTuple):
    """A pod or, with no namespace, something else."""

    address: str
    namespace: str = ""
    labels: dict = {}  # noqa: RUF012
    ports: tuple = ()


def may_connect(policies, namespaces, source, target, protocol, port):
    """`namespaces` has the labels of each."""

    def is_peer(peer, policy, party):
        if "ipBlock" in peer:
            address = ip_address(party.address)
            excepted = any(address in ip_network(each) for each in peer["ipBlock"].get("except", []))
            return address in ip_network(peer["ipBlock"]["cidr"]) and not excepted
        if not party.namespace or not selects(peer.get("podSelector", {}), party.labels):
            return False
        if "namespaceSelector" in peer:
            return selects(peer["namespaceSelector"], namespaces[party.namespace])
        return party.namespace == policy["metadata"]["namespace"]

    def is_port(entry):
        if entry["protocol"] != protocol:
            return False
        if isinstance(entry.get("port"), str):
            return {"name": entry["port"], "containerPort": port, "protocol": protocol} in target.ports
        return "port" not in entry or entry["port"] <= port <= entry.get("endPort", entry["port"])

    def lets(pod, direction, field, other):
        applying = [
            policy
            for policy in policies
            if policy["metadata"]["namespace"] == pod.namespace
            and direction in policy["spec"]["policyTypes"]
            and selects(policy["spec"]["podSelector"], pod.labels)
        ]
        return not applying or any(
            (not rule.get(field) or any(is_peer(peer, policy, other) for peer in rule[field]))
            and (not rule.get("ports") or any(map(is_port, rule["ports"])))
            for policy in applying
            for rule in policy["spec"].get(direction.lower(), [])
        )

    return lets(source, "Egress", "to", target) and lets(target, "Ingress", "from", source)


def selects(selector, labels):
    tests = {
        "In": lambda term: labels.get(term["key"]) in term["values"],
        "NotIn": lambda term: labels.get(term["key"]) not in term["values"],
        "Exists": lambda term: term["key"] in labels,
        "DoesNotExist": lambda term: term["key"] not in labels,
    }
    by_terms = all(tests[term["operator"]](term) for term in selector.get("matchExpressions", []))
    return by_terms and selector.get("matchLabels", {}).items() <= labels.items()


def some_labels(random, choices):
    return {key: random.choice(values) for key, values in choices.items() if random.random() < 0.8}


def some_policy(random, name, namespace, addresses):
    def several(make, *counts):
        return [make() for _ in range(random.choice(counts))]

    def selector(choices):
        key = random.choice(list(choices))
        value = random.choice(choices[key])
        listed = {"key": key, "operator": random.choice(["In", "NotIn"]), "values": [value]}
        present = {"key": key, "operator": random.choice(["Exists", "DoesNotExist"])}
        return random.choice(
            [{}, {"matchLabels": {key: value}}, *({"matchExpressions": [x]} for x in (listed, present))]
        )

    def block():
        cidr = ip_network((random.choice(addresses), random.choice([0, 12, 22, 32])), strict=False)
        inner = [ip_network((each, random.choice([24, 32])), strict=False) for each in random.sample(addresses, 2)]
        return {"cidr": str(cidr), "except": [str(each) for each in inner if each != cidr and each.subnet_of(cidr)]}

    def peer():
        pods = {"podSelector": selector(LABELS)}
        namespaces = {"namespaceSelector": selector(TEAMS)}
        return random.choice([pods, namespaces, pods | namespaces, {"ipBlock": block()}])

    def port():
        number = random.choice(PORTS)
        named = {"port": random.choice(["main", "extra"])}
        which = random.choice([{}, {"port": number}, {"port": number, "endPort": number + 1}, named, named])
        return {"protocol": random.choice(PROTOCOLS), **which}

    def rules(field):
        return several(lambda: {field: several(peer, 0, 1, 1, 2), "ports": several(port, 0, 1, 2)}, 0, 1, 1, 2, 2)

    spec = {"podSelector": selector(LABELS), "ingress": rules("from"), "egress": rules("to")}
    spec["policyTypes"] = random.choice([["Ingress"], ["Egress"], ["Ingress", "Egress"]])
    return {"metadata": {"name": name, "namespace": namespace}, "spec": spec}
