from random import Random

from hushkube.controllers.statefulset.identity import ordinal_of
from hushkube.controllers.statefulset.ordered_counts import OrderedPodCounts


def test_the_lowest_the_highest_and_the_gaps_are_those_of_a_plain_search():
    random = Random(0)
    counts = OrderedPodCounts(lambda pod: None, 0)
    pods = {}
    for _ in range(1000):
        name = f"{random.choice(['web'] * 9 + ['stray'])}-{random.randrange(12)}"
        pods[name] = {"metadata": {"name": name}, "status": {"phase": random.choice(["Pending", "Running", "Failed"])}}
        if random.random() < 0.3:
            del pods[name]
        counts.update(name, pods.get(name), 0)
        running = [pods[name] for name in sorted(pods) if pods[name]["status"]["phase"] != "Pending"]
        running.sort(key=ordinal_of)
        assert counts.lowest(lambda pod: pod.phase != "Pending") is (running[0] if running else None)
        assert counts.highest(lambda pod: pod.phase != "Pending") is (running[-1] if running else None)
        ordinals = range(random.randrange(6), random.randrange(6, 14))
        assert [*counts.vacant(ordinals)] == sorted({*ordinals} - {*map(ordinal_of, pods.values())})
