"""Writes that are repeated, and writes that a test suite makes in place of a controller."""

import random
import time

import pytest

from hushkube.api import kinds as k
from tests.api.samples import NOW, SAMPLES, changed, kind_of, sample, sample_id
from tests.differential.known import expect
from tests.differential.pair import APPLY, MERGE, STRATEGIC
from tests.rigs.bodies import pod
from tests.rigs.waiting import until


def typed(kind, name, **fields):
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, **fields}


def renamed(obj, word="again"):
    """Objects outside namespaces must not meet those of other tests."""
    if obj["kind"] == "CustomResourceDefinition":
        return changed(changed(obj, "metadata.name", f"widgets.{word}.test"), "spec.group", f"{word}.test")
    if obj["kind"] == "Event":
        return changed(obj, "regarding.namespace" if "regarding" in obj else "involvedObject.namespace", word)
    name = "10.200.0.2" if obj["kind"] == "IPAddress" else f"{word}-{obj['metadata']['name']}"
    return changed(obj, "metadata.name", name)


FILLED_IN = [
    typed(k.SERVICES, "no-address", spec={"clusterIP": "", "ports": [{"port": 80}]}),
    typed(k.SERVICES, "no-port", spec={"type": "NodePort", "ports": [{"port": 80, "nodePort": 0}]}),
    typed(k.SECRETS, "text", stringData={"a": "b"}),
    typed(k.PODS, "tolerant", spec=pod("", tolerations=[{"key": "gpu", "operator": "Exists"}])["spec"]),
]


def revisions(pair, path):
    return [side.api.get(path)["metadata"]["resourceVersion"] for side in pair.sides]


def test_applying_each_sample_twice(pair):
    namespace = pair.namespace("again")
    # The limits and the quota come last, or upstream would take them up while the pods are being made.
    objects = sorted(
        [*FILLED_IN, *map(renamed, SAMPLES)], key=lambda obj: obj["kind"] in ("LimitRange", "ResourceQuota")
    )
    paths = [kind_of(obj).path(namespace, obj["metadata"]["name"]) for obj in objects]
    lines = []
    for obj, path in zip(objects, paths, strict=True):
        found = pair.differences("PATCH", path, obj, APPLY, fieldManager="one")
        assert pair.code == 201, pair.answers[0]["message"]
        lines += (f"{sample_id(obj)} first: {line}" for line in found)
        pair.settle(obj, path)
    second = int(time.time())
    until(lambda: int(time.time()) > second)  # the times in managedFields count seconds
    for obj, path in zip(objects, paths, strict=True):
        before = revisions(pair, path)
        found = pair.differences("PATCH", path, obj, APPLY, fieldManager="one")
        lines += (f"{sample_id(obj)} second: {line}" for line in found)
        theirs, ours = (old != new for old, new in zip(before, revisions(pair, path), strict=True))
        if theirs != ours:
            lines.append(f"{sample_id(obj)} second: takes a revision: {theirs} != {ours}")
        if not kind_of(obj).namespaced:
            pair.differences("DELETE", path)
    expect("applied twice", lines)


def test_metadata_that_is_sent_with_a_status(pair):
    namespace = pair.namespace("with-status")
    owner = {"apiVersion": "v1", "kind": "Node", "name": "owner", "uid": "2"}
    sent = {"labels": {"a": "b"}, "annotations": {"c": "d"}, "finalizers": ["e.test/f"], "ownerReferences": [owner]}
    lines = []
    for obj in (renamed(obj, namespace) for obj in SAMPLES if "status" in kind_of(obj).subresources):
        path = kind_of(obj).path(namespace, obj["metadata"]["name"])
        pair.differences("PATCH", path, obj, APPLY, fieldManager="one")
        pair.settle(obj, path)
        found = pair.differences("PATCH", f"{path}/status", {"metadata": sent}, MERGE, fieldManager="two", dryRun="All")
        assert pair.code == 200, pair.answers[0]["message"]
        lines += (f"{obj['kind']}: {line}" for line in found)
        pair.differences("DELETE", path)
    expect("metadata with a status", lines)


@pytest.mark.parametrize("revision", ["5", "0", "soon"])
def test_a_resource_version_on_a_create(pair, revision):
    path = k.CONFIG_MAPS.path(pair.namespace(f"revision-{revision}"))
    body = {"metadata": {"name": "a", "resourceVersion": revision}}
    assert not pair.differences("POST", path, body, dryRun="All") and pair.code == 201
    assert not pair.differences("POST", path, {**body, "data": {"not valid": ""}}) and pair.code == 422
    assert not pair.differences("POST", path, body)
    assert pair.answers[0].get("message") == pair.answers[1].get("message")


def test_a_patch_that_names_another_kind(pair):
    namespace = pair.namespace("other-kind")
    pair.differences("POST", k.DEPLOYMENTS.path(namespace), sample("Deployment"))
    lines = []
    for subresource in ("", "scale", "status"):
        for name, how in (("strategic", STRATEGIC), ("merge", MERGE)):
            for api_version, kind in (("apps/v1", "Deployment"), ("v1", "Pod"), ("apps/v1beta2", "Deployment")):
                patch = {"apiVersion": api_version, "kind": kind, "spec": {"replicas": 2}}
                path = k.DEPLOYMENTS.path(namespace, "web", subresource)
                found = pair.differences("PATCH", path, patch, how, dryRun="All")
                lines += (f"{name} {api_version} {kind} at /{subresource}: {line}" for line in found)
    expect("another kind", lines)


def job_status(rng):
    conditions = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget", "Suspended"]
    usual = [["SuccessCriteriaMet", "Complete"], ["FailureTarget", "Failed"], ["SuccessCriteriaMet"], ["Suspended"]]
    chosen = rng.choice([*usual, rng.sample(conditions, rng.randint(1, 3))])
    times = [NOW, "2025-02-01T00:00:00Z", None]
    fields = {
        "conditions": [{"type": name, "status": rng.choice(["True"] * 4 + ["False"])} for name in chosen],
        "startTime": rng.choice(times),
        "completionTime": rng.choice(times),
        "completedIndexes": rng.choice(["0", "0-1,3", "3,0", "9", "x", None]),
        "failedIndexes": rng.choice(["", "1", "2", "7", None]),
        "uncountedTerminatedPods": {"succeeded": rng.choice([None, ["a"], ["a", "a"]])},
        **{name: rng.choice([None, 0, 1, 2]) for name in ("active", "ready", "terminating", "succeeded", "failed")},
    }
    names = {*rng.sample(sorted(fields), rng.randint(1, 3)), *rng.choice([(), ("conditions", "startTime")])}
    return {name: fields[name] for name in sorted(names)}


@pytest.mark.parametrize("seed", range(8))
def test_a_jobs_status(pair, seed):
    rng = random.Random(seed)
    namespace = pair.namespace(f"job-status-{seed}")
    job = changed(sample("Job"), "spec.suspend", seed % 4 > 1)
    if seed % 2:
        job["spec"] = {name: job["spec"][name] for name in ("template", "suspend", "completions")}
    assert not pair.differences("POST", k.JOBS.path(namespace), job)
    codes = set()
    for _ in range(80):
        status = job_status(rng)
        lines = pair.differences("PATCH", k.JOBS.path(namespace, "count", "status"), {"status": status}, MERGE)
        assert not lines, (status, [answer.get("message") for answer in pair.answers])
        codes.add(pair.code)
    assert codes == {200, 422}


def test_the_words_for_a_job_that_is_called_complete_too_soon(pair):
    namespace = pair.namespace("job-words")
    pair.differences("POST", k.JOBS.path(namespace), sample("Job"))
    for condition in ("Complete", "Failed"):
        status = {"active": 1, "conditions": [{"type": condition, "status": "True"}]}
        path = k.JOBS.path(namespace, "count", "status")
        assert not pair.differences("PATCH", path, {"status": status}, MERGE, texts=True) and pair.code == 422


@pytest.mark.parametrize(("name", "grown"), [("growing", 200), ("fixed", 403), ("absent", 403)])
def test_the_growth_of_a_claim(pair, name, grown):
    namespace = pair.namespace(f"claim-{name}")
    if name != "absent":
        body = typed(k.STORAGE_CLASSES, name, provisioner="shop.test/disk", allowVolumeExpansion=name == "growing")
        pair.differences("POST", k.STORAGE_CLASSES.path(), body)
    claim = changed(sample("PersistentVolumeClaim"), "spec.storageClassName", name)
    pair.differences("POST", k.PERSISTENT_VOLUME_CLAIMS.path(namespace), claim)
    path = k.PERSISTENT_VOLUME_CLAIMS.path(namespace, "data")

    def resize(size, **query):
        lines = pair.differences(
            "PATCH", path, {"spec": {"resources": {"requests": {"storage": size}}}}, MERGE, **query
        )
        return lines or pair.code

    assert resize("2Gi") == 422
    for size in ("-1", "1Gi"):
        status = {"status": {"phase": "Bound", "capacity": {"storage": size}}}
        assert not pair.differences("PATCH", f"{path}/status", status, MERGE)
    until(
        lambda: resize("2Gi", dryRun="All", texts=True) == grown, 30, 0.05
    )  # upstream learns of a class a moment later
    assert [resize("3Gi"), resize("2Gi"), resize("500Mi")] == [grown, grown, 422]


def test_managers_in_two_versions_of_a_built_in_kind(pair):
    namespace = pair.namespace("two-versions")
    scaler = sample("HorizontalPodAutoscaler")
    spec = {name: scaler["spec"][name] for name in ("scaleTargetRef", "maxReplicas")}

    def apply(kind, manager, **fields):
        body = typed(kind, "web", spec=spec | fields)
        lines = pair.differences("PATCH", kind.path(namespace, "web"), body, APPLY, fieldManager=manager, texts=True)
        return lines or pair.code

    assert apply(k.HORIZONTAL_POD_AUTOSCALERS_V1, "old", targetCPUUtilizationPercentage=50) == 201
    assert apply(k.HORIZONTAL_POD_AUTOSCALERS, "new", metrics=scaler["spec"]["metrics"][:1]) == 409
