"""Pod Security: the same refusals and warnings, word for word."""

import random

import pytest

from hushkube.api import kinds as k
from hushkube.api.patches.merge import merge_patch
from tests.api.samples import sample
from tests.differential.pair import MERGE
from tests.rigs.waiting import until

PREFIX = "pod-security.kubernetes.io/"
LOCKED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
SHARED_CONTEXTS = [
    {"runAsNonRoot": False},
    {"runAsNonRoot": True},
    {"runAsUser": 0},
    {"runAsUser": 7},
    {"seccompProfile": {"type": "Unconfined"}},
    {"seccompProfile": {"type": "RuntimeDefault"}},
    {"appArmorProfile": {"type": "Unconfined"}},
    {"seLinuxOptions": {"type": "container_engine_t"}},
    {"seLinuxOptions": {"type": "spc_t", "user": "root"}},
    {"seLinuxOptions": {"role": "admin", "level": "s0"}},
]
CONTAINER_PARTS = [
    *({"securityContext": context} for context in SHARED_CONTEXTS),
    {"securityContext": None},
    {"securityContext": {"runAsNonRoot": None, "seccompProfile": None}},
    {"securityContext": {"privileged": True, "allowPrivilegeEscalation": None}},
    {"securityContext": {"capabilities": {"add": ["CHOWN", "NET_BIND_SERVICE"]}}},
    {"securityContext": {"capabilities": {"add": ["SYS_TIME", "NET_ADMIN"], "drop": ["KILL"]}}},
    {"ports": [{"containerPort": 80}]},
    {"readinessProbe": {"tcpSocket": {"port": 80, "host": "b.test"}}},
    {"lifecycle": {"preStop": {"httpGet": {"port": 80, "host": "a.test"}}}},
]
SYSCTLS = ["net.ipv4.ip_local_reserved_ports", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_rmem", "kernel.msgmax"]
POD_PARTS = [
    *({"spec": {"securityContext": context}} for context in SHARED_CONTEXTS),
    {"spec": {"hostPID": True}},
    {"spec": {"securityContext": {"sysctls": [{"name": name, "value": "1"} for name in SYSCTLS]}}},
    {"spec": {"volumes": [{"name": "host", "hostPath": {"path": "/srv"}}, {"name": "scratch", "emptyDir": {}}]}},
    {
        "spec": {
            "volumes": [
                {"name": "far", "nfs": {"server": "a", "path": "/"}},
                {"name": "host", "hostPath": {"path": "/"}},
            ]
        }
    },
]


def pod(*containers, name="a", **spec):
    made = [
        merge_patch({"name": f"c{number}", "image": "app", "securityContext": LOCKED}, changes)
        for number, changes in enumerate(containers or [{}])
    ]
    return {"metadata": {"name": name}, "spec": {"containers": made, **spec}}


def annotated(key, value):
    return merge_patch(pod({"securityContext": {"seccompProfile": None}}), {"metadata": {"annotations": {key: value}}})


WINDOWS = {"securityContext": {"windowsOptions": {"hostProcess": True}}}
RARE_PODS = [
    pod({"ports": [{"containerPort": 80, "hostPort": 900}]}, {"ports": [{"containerPort": 80, "hostPort": 1000}]}),
    pod({"ports": [{"containerPort": 80}]}, hostNetwork=True, hostIPC=True),
    pod({"securityContext": {"procMount": "Unmasked"}}, hostUsers=False),
    pod({"securityContext": None}, os={"name": "windows"}),
    pod(WINDOWS, hostNetwork=True, **WINDOWS),
    pod(initContainers=[{"name": "first", "image": "app"}]),
    annotated("seccomp.security.alpha.kubernetes.io/pod", "unconfined"),
    annotated("container.seccomp.security.alpha.kubernetes.io/c0", "unconfined"),
]


def random_pods(count):
    chance = random.Random(1)
    for _ in range(count):
        body = pod(*chance.choices(CONTAINER_PARTS, k=chance.randint(1, 3)))
        for part in chance.sample(POD_PARTS, chance.randint(0, 3)):
            body = merge_patch(body, part)
        yield body


def label(pair, namespace, **labels):
    patch = {"metadata": {"labels": {PREFIX + name.replace("_", "-"): value for name, value in labels.items()}}}
    return pair.same_verdict("PATCH", k.NAMESPACES.path("", namespace), patch, MERGE)


def held_to(pair, name, **labels):
    """A new namespace, once upstream's admission has seen its labels. It must object to a pod on the host's PIDs."""
    label(pair, pair.namespace(name), **labels)

    def objects():
        theirs, _ = pair.verdicts("POST", k.PODS.path(name), pod(hostPID=True), dryRun="All")
        return "PodSecurity" in str(theirs)

    until(objects, 60, 0.01)
    return name


def about_security(verdict):
    """Upstream also warns of deprecated annotations and the like."""
    return {**verdict, "warnings": [warning for warning in verdict["warnings"] if "PodSecurity" in warning]}


def assert_same(pair, *request, **query):
    theirs, ours = map(about_security, pair.verdicts(*request, **query))
    assert ours == theirs, request
    return ours


@pytest.mark.parametrize("level", ["baseline", "restricted"])
@pytest.mark.parametrize("version", ["latest", "v1.0", "v1.8", "v1.19", "v1.22", "v1.24", "v1.27", "v1.31", "v1.33"])
def test_pods_are_refused_in_the_same_words(pair, level, version):
    namespace = held_to(pair, f"{level}-{version.replace('.', '-')}", enforce=level, enforce_version=version)
    bodies = [pod(), *RARE_PODS, *random_pods(150 if version == "latest" else 30)]
    codes = {assert_same(pair, "POST", k.PODS.path(namespace), body, dryRun="All")["code"] for body in bodies}
    assert codes == {201, 403}


@pytest.mark.parametrize(
    "labels",
    [
        {"warn": "restricted"},
        {"enforce": "restricted"},
        {"enforce": "baseline", "warn": "restricted", "warn_version": "v1.20"},
        {"enforce": "restricted", "enforce_version": "v1.7"},
        {"enforce": "restricted", "warn": "privileged"},
    ],
    ids=lambda labels: "-".join(f"{name}-{value}" for name, value in labels.items()),
)
def test_templates_are_only_warned_of(pair, labels, request):
    namespace = held_to(pair, f"templates-{request.node.callspec.indices['labels']}", **labels)
    kinds = (k.POD_TEMPLATES, k.REPLICATION_CONTROLLERS, k.REPLICA_SETS, k.DEPLOYMENTS, k.STATEFUL_SETS)
    for kind in (*kinds, k.DAEMON_SETS, k.JOBS, k.CRON_JOBS):
        body = merge_patch(sample(kind.name), {"metadata": {"namespace": namespace}})
        verdict = assert_same(pair, "POST", kind.path(namespace), body, dryRun="All")
        assert verdict["code"] == 201
        assert bool(verdict["warnings"]) == (labels.get("warn") != "privileged")
    assert_same(pair, "POST", k.PODS.path(namespace), pod(*[{"securityContext": None}] * 9), dryRun="All")


def test_labels_are_checked(pair):
    for labels in (
        {"enforce": "strict"},
        {"audit": "", "warn": "Baseline", "warn-version": "1.30"},
        {"enforce-version": "v1.07"},
        {"enforce-version": "v1.99", "unknown": "a"},
    ):
        body = {"metadata": {"name": "labelled", "labels": {PREFIX + name: value for name, value in labels.items()}}}
        verdict = pair.same_verdict("POST", k.NAMESPACES.path(), body, dryRun="All")
        assert verdict["code"] == (201 if "unknown" in labels else 422)


def test_pods_that_exist_are_named_and_then_checked_only_when_their_images_change(pair):
    namespace = pair.namespace("tightened")
    lax = {"securityContext": None}
    for body in (
        *(pod(lax, name=name) for name in "cab"),
        pod(name="d", hostPID=True),
        pod(name="e"),
        pod(name="f", hostPID=True),
    ):
        assert pair.same_verdict("POST", k.PODS.path(namespace), body)["code"] == 201

    def tighten():
        patch = {"metadata": {"labels": {PREFIX + "enforce": "restricted"}}}
        assert (
            len(pair.same_verdict("PATCH", k.NAMESPACES.path("", namespace), patch, MERGE, dryRun="All")["warnings"])
            == 3
        )
        return True

    until(tighten, 60, 0.05)
    assert len(label(pair, namespace, enforce="restricted")["warnings"]) == 3
    assert not label(pair, namespace, audit="baseline")["warnings"]
    path = k.PODS.path(namespace, "a")
    image = {"spec": {"containers": [{"name": "c0", "image": "other"}]}}
    strategic = {"Content-Type": "application/strategic-merge-patch+json"}
    until(lambda: pair.verdicts("PATCH", path, image, strategic, dryRun="All")[0]["code"] == 403, 60, 0.01)
    assert pair.same_verdict("PATCH", path, image, strategic)["code"] == 403
    assert pair.same_verdict("PATCH", path, {"metadata": {"labels": {"a": "b"}}}, MERGE)["code"] == 200
    debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "app"}]}}
    assert (
        pair.same_verdict("PATCH", k.PODS.path(namespace, "e", "ephemeralcontainers"), debugger, MERGE)["code"] == 403
    )
    assert not label(pair, namespace, enforce="baseline")["warnings"]
    assert len(label(pair, namespace, enforce_version="v1.30")["warnings"]) == 2
