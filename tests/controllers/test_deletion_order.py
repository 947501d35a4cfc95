from random import Random

from hushkube.api.objects import timestamp
from hushkube.controllers.framework.deletion_order import DeletionOrder


def test_an_order_that_has_followed_changes_equals_one_made_afresh():
    random = Random(0)

    def pod(number):
        cost = {"controller.kubernetes.io/pod-deletion-cost": random.choice("0001")}
        metadata = {"name": f"p{number}", "annotations": cost, "creationTimestamp": timestamp(number % 7)}
        spec = {"nodeName": f"n{number % 11 // 2}"} if number % 13 else {}
        return {"metadata": metadata, "spec": spec, "status": {"phase": random.choice(["Running"] * 5 + ["Pending"])}}

    pods = {f"p{number}": pod(number) for number in range(120)}
    order = DeletionOrder(pods.values())
    while len(pods) > 3:
        first = order.first(random.randrange(1, 4))
        assert first == DeletionOrder(pods.values()).first(len(first))
        gone = random.choice([first[0]["metadata"]["name"], random.choice([*pods])])
        del pods[gone]
        changed = random.choice([*pods])
        pods[changed] = pod(int(changed[1:]))
        assert order.update(gone, None) and order.update(changed, pods[changed])
    assert not order.update("p1000", pod(1000))
