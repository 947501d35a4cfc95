"""What the explorer learns to be chance, and what it reports."""

import base64
import secrets
import time
import uuid

import pytest

from hushkube.server.testing.entries import Change
from hushkube.testing.explorer.judge import judge, replaced_secrets
from hushkube.testing.explorer.normal import StepRecord, disagreements, learn
from hushkube.testing.explorer.observer import Observer
from hushkube.testing.explorer.outcome import Deletion, State, outcome_of
from hushkube.testing.explorer.relevance import ObjectKey
from hushkube.testing.explorer.scenario import Ignored

IN_2100 = 4102444800


def thing(name, resource="configmaps", metadata=(), **fields):
    given = {"name": name, "namespace": "a", "uid": str(uuid.uuid4()), **dict(metadata)}
    return ObjectKey(resource, "a", name), {"kind": "Thing", "metadata": given, **fields}


def generated(prefix="web-", **fields):
    return thing(prefix + secrets.token_hex(3)[:5], metadata={"generateName": prefix}, **fields)


def state(things, deleted=()):
    deletions = [Deletion(*each, by_operator=True, had_rested=False) for each in deleted]
    return State(dict(things), frozenset(key for key, _ in things), deletions, time.time())


def normal_of(make, ignored=()):
    return learn([[StepRecord(state(make()), [], frozenset(), 0, 0, None)] for _ in range(4)], ignored)


def problems(make, actual, deleted=(), ignored=()):
    normal = normal_of(make, ignored)
    assert not [*disagreements(normal)]
    return [each.text for each in judge(normal, 0, outcome_of(state(actual, deleted), normal.patterns, ignored), {})]


def with_references():
    child = generated()
    made_up = thing(f"job-{secrets.token_hex(4)}")
    metadata = child[1]["metadata"]
    status = {
        "child": f"{metadata['name']}.a.svc has {metadata['uid']}",
        "jobs": {made_up[0].name: "done"},
        "at": str(time.time()),
    }
    return [child, made_up, thing("site", status=status)]


def test_uids_times_and_random_names_are_compared_by_what_they_stand_for():
    assert problems(with_references, with_references()) == []
    child, made_up, site = with_references()
    assert problems(with_references, [generated(), made_up, site], deleted=[child]) == [
        "configmaps a/site: status.child is 'web-*.a.svc has <uid of the deleted configmaps a/web-*>', "
        "and should be 'web-*.a.svc has <uid of configmaps a/web-*>'"
    ]
    assert problems(with_references, [*with_references(), thing("job-0badc0de")]) == [
        "there are 2 of configmaps a/job-*, and should be 1"
    ]


def test_the_steady_words_of_a_random_text_still_count():
    def config(replicas=2):
        return [thing("c", data={"conf": f"token {secrets.token_hex()}\nreplicas {replicas}"})]

    assert problems(config, config()) == []
    assert len(problems(config, config(3))) == 1
    assert len(problems(config, [thing("c")])) == 1


def test_a_random_secret_must_still_match_its_copy_and_is_never_shown():
    def pair(copy=None):
        password = secrets.token_hex()
        data = {"password": base64.b64encode(password.encode()).decode()}
        return [thing("s", "secrets", data=data), thing("c", data={"url": f"db://me:{copy or password}@db"})]

    assert problems(pair, pair()) == []
    assert problems(pair, pair("another")) == [
        "configmaps a/c: data.url no longer has the value of data.password in secrets a/s"
    ]
    (text,) = problems(lambda: [thing("s", "secrets", data={"a": "b25l"})], [thing("s", "secrets", data={"a": "dHdv"})])
    assert "a secret with the hash" in text and not {"one", "two", "b25l", "dHdv"} & set(text.split("'"))


@pytest.mark.parametrize(
    ("usual", "actual", "count"),
    [
        ({"conditions": [{"type": "A"}, {"type": "B"}]}, {"conditions": [{"type": "B"}, {"type": "A"}]}, 0),
        ({"conditions": [{"type": "A", "message": "made"}]}, {"conditions": [{"type": "A", "message": "found"}]}, 0),
        ({"conditions": [{"type": "A", "status": "True"}]}, {"conditions": [{"type": "A", "status": "False"}]}, 1),
        ({"members": ["a"]}, {"members": ["a", "a"]}, 1),
        ({"args": ["a", "b"]}, {"args": ["b", "a"]}, 1),
        ({"retries": 0}, {"retries": 2, "lastError": "2026-01-01T00:00:00Z", "kopf": {}}, 0),
        ({"syncCount": 2, "errorCount": 0}, {"syncCount": 1, "errorCount": 1, "failures": 1, "lastError": "500"}, 0),
        ({"podCount": 2}, {"podCount": 1, "error": "500"}, 2),
        ({"tenant": str(uuid.UUID(int=1))}, {"tenant": str(uuid.UUID(int=2))}, 1),
        ({"observedGeneration": 5}, {"observedGeneration": 4}, 1),
        ({"observedGeneration": 4}, {"observedGeneration": 5}, 0),
        ({"ready": 1}, {}, 1),
    ],
)
def test_history_is_no_difference_but_content_is(usual, actual, count):
    def site(status):
        return [thing("site", metadata={"generation": 5}, status=status)]

    assert len(problems(lambda: site(usual), site(actual))) == count


def test_an_object_that_was_made_again_is_reported_but_a_removed_twin_is_not():
    assert problems(lambda: [thing("c")], [thing("c")], deleted=[thing("c")]) == [
        "configmaps a/c was deleted and made again, where the normal run kept it"
    ]
    assert problems(lambda: [generated()], [generated()], deleted=[generated()]) == []


def test_what_is_ignored_is_not_compared():
    def usual():
        return [thing("c", data={"a": "1"}, spec={"ports": [{"name": "web", "port": 1}]})]

    actual = [thing("c", data={"a": "2"}, spec={"ports": [{"name": "web", "port": 2}]}), thing("audit-1")]
    assert len(problems(usual, actual)) == 3
    ignored = [Ignored("", "", "data"), Ignored("thing", "c", "spec.ports[web]"), Ignored("configmaps", "audit-*", "")]
    assert problems(usual, actual, ignored=ignored) == []


def test_a_time_in_a_name_or_a_template_is_chance_even_if_all_normal_runs_share_it():
    def made_at(second, digest):
        labels = {"labels": {"pod-template-hash": digest}}
        return [
            thing(f"backup-{second}"),
            thing("site", status={"backup": f"backup-{second}"}),
            thing(f"web-{digest}", "replicasets.apps", labels),
        ]

    for first, second in (("1800000000", "1800000007"), ("20270115-080000", "20270115-080007")):
        assert problems(lambda first=first: made_at(first, "5d8f7c"), made_at(second, "77b4cd")) == []


@pytest.mark.parametrize("draw", [secrets.token_hex, uuid.uuid4])
def test_a_password_may_be_any_but_must_stay_where_it_normally_does(draw):
    def password():
        return state([thing("s", "secrets", data={"key": base64.b64encode(str(draw()).encode()).decode()})])

    def replaced(normal_states, before, after):
        records = [[StepRecord(each, [], frozenset(), 0, 0, None) for each in normal_states()] for _ in range(4)]
        normal = learn(records, ())
        before, after = (outcome_of(each, normal.patterns, ()) for each in (before, after))
        return [each.text for each in replaced_secrets(normal, 0, before, 1, after)]

    kept = password()
    assert replaced(lambda: [password()] * 2, kept, kept) == []
    assert replaced(lambda: [password()] * 2, state([]), kept) == []
    assert replaced(lambda: [password(), password()], kept, password()) == []
    assert replaced(lambda: [password()] * 2, kept, password()) == [
        "secrets a/s: data.key has a new random value, where the normal run kept it"
    ]


@pytest.mark.parametrize(
    ("resource", "year", "before", "announced"),
    [
        ("sites.example.test", 2100, IN_2100 + 1, IN_2100),
        ("sites.example.test", 2100, IN_2100 - 1, 0),
        ("sites.example.test", 2020, IN_2100 + 1, 0),
        ("deployments.apps", 2100, IN_2100 + 1, 0),
    ],
)
def test_only_an_operator_announces_a_retry_and_only_ahead_of_time(resource, year, before, announced):
    key, obj = thing("blog", resource, status={"at": f"{year}-01-01T00:00:00Z"})
    observer = Observer("operator", (), None)
    observer.feed([Change(*key, obj)])
    assert observer.announced_retry(before) == announced


def test_a_name_that_is_one_of_a_few_is_not_taken_for_a_random_one():
    names = iter(["left", "right", "left", "left"])
    assert [counts for _, _, counts in disagreements(normal_of(lambda: [thing(next(names))]))] == [
        [0, 1, 0, 0],
        [1, 0, 1, 1],
    ]
