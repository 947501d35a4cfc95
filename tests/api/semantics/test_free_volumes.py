"""The index of free volumes gives what a search through all of them would."""

from random import Random

from hushkube.api.objects import key_of
from hushkube.api.semantics.fit import matches_node_selector
from hushkube.api.semantics.free_volumes import FreeVolumes, WaitingRequests, pins_of
from hushkube.api.semantics.volume_matching import VolumeRequest, nodes_of, size_of
from tests.rigs.workloads import HOSTNAME, ZONE, claim, node

NODES = [node(f"n{n}", labels={ZONE: f"z{n % 2}"}) for n in range(4)]
MODES = (["ReadWriteOnce"], ["ReadWriteMany"], ["ReadWriteOnce", "ReadWriteMany"])


def term(key, *values, field="matchExpressions", operator="In"):
    return {field: [{"key": key, "operator": operator, "values": list(values)}]}


PLACES = (
    [],
    [term(ZONE, "z0")],
    [term(HOSTNAME, "n0", "n1")],
    [term(HOSTNAME, "n0", operator="NotIn")],
    [term(HOSTNAME, "n2"), term(ZONE, "z1")],
    [term("metadata.name", "n3", field="matchFields")],
    [term("metadata.name", "n1", field="matchFields") | term(ZONE, "z0")],
)


def volume(name, size="1Gi", modes=MODES[0], terms=(), disk="a", **spec):
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}
    spec = {"capacity": {"storage": size}, "accessModes": modes, **affinity, **spec}
    return {"metadata": {"name": name, "labels": {"disk": disk}}, "spec": spec}


def request(size="1Gi", **spec):
    return VolumeRequest.of(claim("data", size, **spec))


def best_of(volumes):
    return min(volumes, key=lambda each: (len(each["spec"]["accessModes"]), size_of(each), key_of(each)), default=None)


def test_the_index_agrees_with_a_plain_search():
    random = Random(0)
    pick = random.choice
    free = FreeVolumes()
    volumes = {}
    for _ in range(600):
        name = f"v{random.randrange(60)}"
        fields = pick([{}, {}, {}, {"claimRef": {}}, {"storageClassName": "other"}, {"volumeMode": "Block"}])
        volumes[name] = volume(name, pick(["1Gi", "2Gi", "3G"]), pick(MODES), pick(PLACES), pick("abc"), **fields)
        if random.random() < 0.2:
            del volumes[name]
        free.put(name, volumes.get(name))
        selector = pick(
            [{}, {"matchLabels": {"disk": "a"}}, term("disk", "a", "b"), term("disk", "a", operator="NotIn")]
        )
        asked = request(pick(["1Gi", "2Gi", "3Gi"]), accessModes=pick(MODES), selector=selector)
        where = pick(NODES)
        fitting = [each for each in volumes.values() if "claimRef" not in each["spec"] and asked.takes(each)]
        reached = [each for each in fitting if matches_node_selector(nodes_of(each), where)]
        assert free.best(asked) is best_of(fitting)
        assert free.best(asked, where) is best_of(reached)
        assert free.best_pinned(asked, where) is best_of(each for each in reached if pins_of(each) is not None)
        assert free.few_for(asked, 100) == sorted(fitting, key=key_of)


def test_a_volume_is_offered_once_to_each_that_it_fits_by_priority_and_only_while_it_is_free():
    free = FreeVolumes()
    waiting = WaitingRequests()
    for name, size, priority in (("large", "9Gi", 5), ("first", "1Gi", 0), ("second", "1Gi", 0), ("urgent", "1Gi", 1)):
        waiting.add(name, [request(size)], priority)
    free.put("disk", volume("disk"))
    offer = waiting.offer("disk")
    assert waiting.pop(offer, free) == "urgent"
    waiting.add("urgent", [request()], 1)  # it could not use the volume
    assert waiting.pop(offer, free) == "first"
    free.put("disk", None)
    assert waiting.pop(offer, free) is None
