from hushkube.scheduler.cache import Cache, PodInfo
from hushkube.scheduler.filters import constraints_of
from tests.rigs.workloads import pod


def signature_of(app, **fields):
    body = pod(f"{app}-1", app, **fields)
    owner = {"kind": "ReplicaSet", "uid": app, "controller": True}
    body["metadata"] |= {"namespace": app, "ownerReferences": [owner]}
    return constraints_of(body, PodInfo.of(body), [], Cache(lambda _: {})).signature


def test_pods_that_differ_only_in_what_they_are_share_a_ranking():
    assert signature_of("web", cpu="1") == signature_of("db", cpu="1", image="other") != signature_of("web", cpu="2")
