from hushkube.scheduler.cache import Cache, PodInfo
from hushkube.scheduler.filters import wish_of
from tests.rigs.workloads import pod


def shape_of(app, **fields):
    body = pod(f"{app}-1", app, **fields)
    owner = {"kind": "ReplicaSet", "uid": app, "controller": True}
    body["metadata"] |= {"namespace": app, "ownerReferences": [owner]}
    return wish_of(body, PodInfo.of(body), [], Cache(lambda _: {})).shape


def test_pods_that_differ_only_in_what_they_are_share_a_ranking():
    assert shape_of("web", cpu="1") == shape_of("db", cpu="1", image="other") != shape_of("web", cpu="2")
