"""Selectors, paging, watches and discovery."""

from contextlib import ExitStack
from itertools import takewhile

import pytest

from hushkube.api import kinds as k
from tests.api.samples import NAMESPACE, SAMPLES, kind_of
from tests.differential.known import expect
from tests.differential.pair import MERGE, TABLE, compared
from tests.rigs.bodies import pod

LABELS = [
    *("a", "!a", "a=x", "a==x", "a!=x", "a=", "a!=", "a in (x,y)", "a notin (x)", "a in ()", "a in (x,)", " a = x "),
    *("a,n", "a=x,a=y", "n>1", "n<2", "n>x", "a=x,", ",a", "a in x", "a in (x", "=x", "a=b=c", "a b", "!a=x", "-a"),
    *("shop.test/a=x", "a/b/c", "a=not/valid", "in", "in in (in)", "a=" + "x" * 64),
]
FIELDS = [
    *("metadata.name=p1", "metadata.name!=p1", "metadata.name==p1", "metadata.namespace=other", "metadata.name="),
    *("spec.nodeName=", "spec.nodeName=n1", "spec.nodeName!=", "status.phase=Pending", "spec.restartPolicy=Never"),
    *("spec.hostNetwork=false", "spec.schedulerName=default-scheduler", "spec.serviceAccountName=default"),
    *("status.podIP=", "status.nominatedNodeName=", "spec.nodeName=n1,metadata.name!=p1", "metadata.name=p1,"),
    *("metadata.name", "spec.priority=0", "metadata.name=a\\,b", "metadata.name=a=b", "metadata.name in (a)"),
]
FIELD_NAMES = [
    *("metadata.name", "metadata.namespace", "type", "reason", "source", "reportingComponent", "reportingController"),
    *("involvedObject.kind", "involvedObject.uid", "involvedObject.fieldPath", "regarding.name", "spec.type"),
    *("spec.clusterIP", "spec.unschedulable", "spec.nodeName", "spec.driver", "status.phase", "status.replicas"),
    "status.successful",
]


@pytest.fixture(scope="module")
def pods(pair):
    path = k.PODS.path(pair.namespace("selected"))
    for number, labels in enumerate([{}, {"a": "x"}, {"a": "y", "n": "1"}, {"a": "", "n": "2"}, {"shop.test/a": "x"}]):
        spec = pod("", **({"nodeName": "n1"} if number % 2 else {}))["spec"]
        assert not pair.differences("POST", path, {"metadata": {"name": f"p{number}", "labels": labels}, "spec": spec})
    return path


def test_selectors(pair, pods):
    lines = []
    for parameter, selectors in (("labelSelector", LABELS), ("fieldSelector", FIELDS)):
        for selector in selectors:
            found = pair.differences("GET", pods, **{parameter: selector})
            lines += (f"{parameter} {selector!r}: {line}" for line in found)
    expect("selectors", lines)


def test_the_fields_that_each_kind_can_be_selected_by(pair):
    lines = []
    for kind in dict.fromkeys(map(kind_of, SAMPLES)):
        for field in FIELD_NAMES:
            found = pair.differences("GET", kind.path(NAMESPACE), fieldSelector=f"{field}=none")
            lines += (f"{kind.api_version} {kind.name} by {field}: {line}" for line in found)
    expect("selectable fields", lines)


def pages(api, path, **query):
    page = api.get(path, **query)
    found = [page]
    while token := page["metadata"].get("continue"):
        page = api.get(path, **query, **{"continue": token})
        found.append(page)
    assert len({each["metadata"]["resourceVersion"] for each in found}) == 1
    # Whether a selection ends with an empty page depends on whether upstream answers from its cache.
    return [
        {"items": each["items"], "left": each["metadata"].get("remainingItemCount")} for each in found if each["items"]
    ]


@pytest.mark.parametrize("query", [{}, {"labelSelector": "a"}, {"fieldSelector": "spec.nodeName="}], ids=str)
@pytest.mark.parametrize("limit", [1, 2, 5, 6])
def test_paging(pair, pods, query, limit):
    theirs, ours = (pages(side.api, pods, limit=limit, **query) for side in pair.sides)
    assert not compared(theirs, ours)


def test_the_options_of_a_list(pair, pods):
    queries = [
        {"limit": -1},
        {"limit": "many"},
        {"limit": 1, "resourceVersion": "0", "labelSelector": "none"},
        {"continue": "nonsense"},
        {"resourceVersionMatch": "Exact"},
        {"resourceVersionMatch": "Exact", "resourceVersion": "0"},
        {"resourceVersionMatch": "NotOlderThan", "resourceVersion": "0", "labelSelector": "none"},
        {"resourceVersionMatch": "Some", "resourceVersion": "1"},
        {"sendInitialEvents": "true"},
        {"watch": "true", "sendInitialEvents": "true"},
        {"watch": "true", "resourceVersionMatch": "NotOlderThan"},
    ]
    expect("list options", [f"{query}: {line}" for query in queries for line in pair.differences("GET", pods, **query)])


def grace(seconds):
    return "DELETE", "", {"gracePeriodSeconds": seconds}


def patch(body, subresource=""):
    return "PATCH", subresource, body


ENDED = patch({"status": {"phase": "Succeeded"}}, "status")
RELEASED = patch({"metadata": {"finalizers": None}})
BOUND = pod("", nodeName="n1")["spec"]
HELD = {"finalizers": ["shop.test/hold"]}
LIVES = {
    "forced": (k.PODS, {}, {"spec": BOUND}, [grace(0)]),
    "hurried": (k.PODS, {}, {"spec": BOUND}, [grace(None), grace(60), grace(5), grace(0)]),
    "confirmed": (k.PODS, {}, {"spec": BOUND}, [grace(None), ENDED, grace(0)]),
    "unbound": (k.PODS, {}, {"spec": pod("")["spec"]}, [grace(None)]),
    "finished": (k.PODS, {}, {"spec": BOUND}, [ENDED, grace(None)]),
    "held-pod": (k.PODS, HELD, {"spec": BOUND}, [grace(0), RELEASED]),
    "evicted": (k.PODS, {}, {"spec": BOUND}, [("POST", "eviction", {"metadata": {"name": "a"}}), grace(0)]),
    "plain": (k.CONFIG_MAPS, {}, {}, [patch({"data": {"a": "b"}}), patch({"data": {"a": "b"}}), grace(30)]),
    "held": (k.CONFIG_MAPS, HELD, {}, [grace(None), grace(0), RELEASED]),
    "orphaning": (k.CONFIG_MAPS, {}, {}, [("DELETE", "", {"propagationPolicy": "Orphan"}), RELEASED]),
    "relabelled": (k.CONFIG_MAPS, {}, {}, [patch({"metadata": {"labels": {"seen": seen}}}) for seen in ("no", "yes")]),
}


@pytest.mark.parametrize("life", LIVES)
def test_what_a_watcher_is_sent(pair, life):
    kind, metadata, fields, steps = LIVES[life]
    namespace = pair.namespace(f"watched-{life}")
    path = kind.path(namespace)

    def create(name, **more):
        pair.differences("POST", path, {"metadata": {"name": name, "labels": {"seen": "yes"}, **more}, **fields})

    with ExitStack() as stack:
        watches = []
        for side in pair.sides:
            start = side.api.get(path)["metadata"]["resourceVersion"]
            watches.append(stack.enter_context(side.api.watch(path, labelSelector="seen=yes", resourceVersion=start)))
        create("a", **metadata)
        lines = []
        for method, subresource, body in steps:
            headers = MERGE if method == "PATCH" else {}
            lines += pair.differences(method, kind.path(namespace, "a", subresource), body, headers)
        create("last")
        seen = [list(takewhile(lambda event: event["object"]["metadata"]["name"] == "a", each)) for each in watches]
    lines += compared(*({"types": " ".join(event["type"] for event in events)} for events in seen))
    lines += compared(*({"last": events[-1]} for events in seen))
    if len(seen[0]) == len(seen[1]):
        lines += compared(*({"events": events} for events in seen))
    expect(f"watch {life}", lines)


def test_discovery(pair):
    def resources(side, api_version):
        code, found = side.ask("GET", "/api/v1" if api_version == "v1" else f"/apis/{api_version}", None, {})
        assert code == 200
        return {each["name"]: {**each, "verbs": sorted(each["verbs"])} for each in found["resources"]}

    def groups(side):
        return {each["name"]: each for each in side.api.get("/apis")["groups"] if not each["name"].endswith(".test")}

    lines = compared(*map(groups, pair.sides))
    for api_version in sorted({kind.api_version for kind in k.BUILT_IN}):
        theirs, ours = (resources(side, api_version) for side in pair.sides)
        lines += (f"{api_version}: {line}" for line in compared(theirs, ours))
    expect("discovery", lines)


ACCESS = {"resourceAttributes": {"verb": "get", "resource": "pods"}}
REVIEWS = {
    k.SELF_SUBJECT_ACCESS_REVIEWS: {"spec": ACCESS},
    k.SUBJECT_ACCESS_REVIEWS: {"spec": {"user": "ann", **ACCESS}},
    k.SELF_SUBJECT_RULES_REVIEWS: {"spec": {"namespace": "default"}},
    k.SELF_SUBJECT_REVIEWS: {},
    k.TOKEN_REVIEWS: {"spec": {"token": "none"}},
}


@pytest.mark.parametrize("accept", [TABLE, f"{TABLE},application/json"])
@pytest.mark.parametrize("kind", REVIEWS, ids=lambda kind: kind.name)
def test_a_review_asked_for_as_a_table(pair, kind, accept):
    answers = [side.ask("POST", kind.path(), REVIEWS[kind], {"Accept": accept}) for side in pair.sides]
    theirs, ours = ((code, answer["kind"]) for code, answer in answers)
    assert theirs == ours
