"""Failing, delaying and recording a client's requests."""

import http.client
import threading

import pytest

from hushkube.testing import Change, Cluster, ClusterError, ClusterWarning, FaultNeverFired, Request
from tests.rigs.api import Api
from tests.rigs.waiting import until

SECRETS = "/api/v1/namespaces/default/secrets"


def secret(name, **labels):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}}


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


@pytest.fixture
def cluster():
    with Cluster(0, controllers="") as started:
        yield started


@pytest.fixture
def api(cluster):
    return Api(cluster.kubeconfig)


def test_requests_are_chosen_by_name_namespace_and_number(cluster, api):
    fault = cluster.fail_requests(503, resource="secrets", namespace="default", name="b", after=1, count=2)
    assert api.request("POST", "/api/v1/namespaces/kube-public/secrets", secret("b")).code == 201
    assert [api.request("POST", SECRETS, secret(name)).code for name in "abbc"] == [201, 201, 503, 201]
    replies = [api.request("GET", f"{SECRETS}/b") for _ in range(2)]
    assert (replies[0].json["reason"], replies[1].code, fault.fired) == ("ServiceUnavailable", 200, 2)


def test_a_write_can_happen_and_still_fail_or_get_no_answer(cluster, api):
    cluster.apply(secret("a"))
    with cluster.fail_requests(504, when="stored"):
        assert api.request("POST", SECRETS, secret("a")).code == 409
        assert api.request("PATCH", f"{SECRETS}/a", {}).code == 200
        assert api.request("POST", SECRETS, secret("dry"), dryRun="All").code == 201
        assert api.request("POST", SECRETS, secret("b")).code == 504
    with cluster.fail_requests("drop", when="stored"), pytest.raises((OSError, http.client.HTTPException)):
        api.request("DELETE", f"{SECRETS}/a")
    assert names(cluster.list("secrets")) == ["b"]


def test_a_conflict_at_the_commit_is_a_real_one(cluster, api):
    (stored,) = cluster.apply(secret("a"))
    changed = {**stored, "data": {"a": ""}}
    with api.watch(SECRETS, resourceVersion=stored["metadata"]["resourceVersion"]) as events:
        cluster.fail_requests(409, when="commit", count=2)
        assert api.request("PUT", f"{SECRETS}/a", changed).code == 409
        assert "data" not in next(events)["object"]
        assert api.request("PATCH", f"{SECRETS}/a", {"data": {"a": ""}}).code == 200


def test_a_delayed_answer_leaves_the_write_visible_meanwhile(cluster, api):
    def create():
        with pytest.raises((OSError, http.client.HTTPException)):
            api.request("POST", SECRETS, secret("a"))

    cluster.fail_requests(None, when="stored", delay=3600)
    writer = threading.Thread(target=create)
    writer.start()
    cluster.wait_for("secret/a", timeout=60)
    assert writer.is_alive()
    cluster.__exit__(None, None, None)
    writer.join()


def test_a_rule_that_never_fired_is_reported():
    with pytest.warns(ClusterWarning) as caught, Cluster(0) as cluster:  # noqa: PT031
        api = Api(cluster.kubeconfig)
        cluster.fail_requests(500, client="tests")
        cluster.fail_requests(500, verb="patch")
        cluster.fail_requests(500, verb="patch", count=0)
        with pytest.raises(FaultNeverFired, match="only 1 matched"), cluster.fail_requests(500, verb="list", after=5):
            api.get(SECRETS)
    assert [str(warning.message) for warning in caught] == [
        "the rule fail_requests(500, client='tests') never fired: there is no client 'tests'; did you mean test?"
    ]
    assert caught[0].filename == __file__


def test_a_rule_that_could_do_nothing_is_refused(cluster):
    with pytest.raises(ClusterError, match="neither a code nor a delay"):
        cluster.fail_requests(None)
    with pytest.raises(ClusterError, match="only writes"):
        cluster.fail_requests(500, verb="get", when="stored")


def test_a_held_watch_gets_its_events_later_or_never(cluster, api):
    with api.watch(SECRETS) as events:
        with cluster.hold_watches("secrets"):
            cluster.apply(secret("late"))
        assert next(events)["object"]["metadata"]["name"] == "late"
        with cluster.hold_watches("secrets", from_write=True):
            cluster.apply(secret("before"))
            api.create(SECRETS, secret("own"))
            cluster.drop_watches()
        assert names(event["object"] for event in events) == ["before"]


def test_only_reads_that_allow_it_are_stale(cluster, api):
    past = cluster.apply(secret("old"))[0]["metadata"]["resourceVersion"]
    cluster.delete("secret/old")
    cluster.apply(secret("new"))
    with cluster.stale_reads(past):
        assert names(api.items(SECRETS)) == ["new"]
        stale = api.get(SECRETS, resourceVersion="0", limit=500)
        assert (names(stale["items"]), stale["metadata"]["resourceVersion"]) == (["old"], past)
        with api.watch(SECRETS, resourceVersion="0") as events:
            assert next(events)["object"]["metadata"]["name"] == "old"
            cluster.drop_watches()
            assert list(events) == []
    assert names(api.items(SECRETS, resourceVersion="0")) == ["new"]


def test_a_recording_has_the_objects_and_then_all_that_happens(cluster, api):
    with cluster.record() as recording:
        assert ("namespaces", "default") in [(entry.resource, entry.name) for entry in recording.catch_up()]
        api.create(SECRETS, {"metadata": {"generateName": "a-"}})
        change, request = recording.catch_up()
        assert isinstance(change, Change) and change.object["metadata"]["generateName"] == "a-"
        assert request == Request(
            request.user, "test", "create", "secrets", "default", change.name, 201, "", recording.revision - 1
        )
        api.request("GET", f"{SECRETS}/absent")
        assert str(until(recording.take)[0]) == 'get secrets default/absent: 404 secrets "absent" not found'


def test_a_list_can_go_on_after_its_token_has_expired(cluster, api):
    cluster.apply(*map(secret, "abc"))
    token = api.get(SECRETS, limit=1)["metadata"]["continue"]
    cluster.apply(secret("d"))
    cluster.compact()
    expired = api.request("GET", SECRETS, **{"continue": token})
    assert expired.code == 410
    assert names(api.items(SECRETS, **{"continue": expired.json["metadata"]["continue"]})) == ["b", "c", "d"]
