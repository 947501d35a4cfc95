"""What the comparison with upstream cannot show of admission policies and Pod Security."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from hushkube.api import kinds as k
from hushkube.api.cel import policy as cel_policy
from hushkube.api.objects import with_spec
from hushkube.api.status import Invalid
from hushkube.auth.identity import ADMIN
from hushkube.registry.admission.pod_security import modes
from hushkube.registry.admission.policies import evaluation
from hushkube.registry.call import Call
from tests.api.samples import sample
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster
from tests.rigs.limits import lowered
from tests.rigs.policies import BINDINGS, POLICIES, binding, policy, rule
from tests.rigs.process import Hushkube
from tests.rigs.waiting import eventually, until

HUNDRED = f"[{','.join('0' * 100)}]"
LENGTHY = f"{HUNDRED}.all(a, {HUNDRED}.all(b, [0, 0, 0, 0, 0].all(c, a == b + c)))"
SECURITY = "pod-security.kubernetes.io/"


async def bind(cluster, *validations, **spec):
    await cluster.client.create(POLICIES, policy("a", *validations, **spec))
    await cluster.client.create(BINDINGS, binding("a"))


@contextmanager
def occupied_thread():
    """So that whatever goes to the policies' thread takes for as long as the block does."""
    released = threading.Event()
    evaluation._thread.submit(released.wait)
    try:
        yield
    finally:
        released.set()


async def test_a_change_of_a_policy_or_its_binding_holds_for_the_next_request():
    async with running_cluster("") as cluster:
        client = cluster.client
        await bind(cluster, "true")
        await client.create(k.CONFIG_MAPS, named("a"))
        await client.patch(POLICIES, "", "a", {"spec": {"validations": [{"expression": "false"}]}})
        with pytest.raises(Invalid, match="failed expression: false"):
            await client.create(k.CONFIG_MAPS, named("b"))
        await client.patch(BINDINGS, "", "a", {"spec": {"policyName": "other"}})
        await client.create(k.CONFIG_MAPS, named("b"))


async def test_a_custom_kind_of_parameter_counts_once_it_is_served():
    definition = sample("CustomResourceDefinition")
    async with running_cluster("") as cluster:
        wanted = {"apiVersion": "samples.test/v1", "kind": "Widget"}
        await bind(cluster, "params == null", paramKind=wanted)
        with pytest.raises(Invalid, match="failed to find resource"):
            await cluster.client.create(k.CONFIG_MAPS, named("a"))
        await cluster.client.create(k.CUSTOM_RESOURCE_DEFINITIONS, definition)
        await eventually(lambda: cluster.registry.catalog.named(*wanted.values()))
        await cluster.client.create(k.CONFIG_MAPS, named("a"))


async def test_a_policy_that_refuses_everything_lets_the_server_start_and_can_be_removed():
    async with running_cluster("") as cluster:
        await cluster.client.delete(k.CLUSTER_ROLES, "", "view")
        await bind(cluster, "false", on=rule("*/*", "*", group="*", version="*"))
        await cluster.restart()
        assert await cluster.client.get(k.CLUSTER_ROLES, "", "view")
        with pytest.raises(Invalid):
            await cluster.client.create(k.CONFIG_MAPS, named("a"))
        await cluster.client.delete(BINDINGS, "", "a")
        await cluster.client.create(k.CONFIG_MAPS, named("a"))


async def test_controllers_are_seen_as_upstreams_service_accounts():
    async with running_cluster("") as cluster:
        groups = "request.userInfo.groups"
        await bind(cluster, f"'system:serviceaccounts:kube-system' in {groups} && !('system:masters' in {groups})")
        await cluster.local_client("manager").named("job-controller").create(k.CONFIG_MAPS, named("a"))
        with pytest.raises(Invalid):
            await cluster.client.create(k.CONFIG_MAPS, named("b"))


async def test_an_expression_that_an_earlier_release_stored_fails_by_the_failure_policy():
    async with running_cluster("") as cluster:
        await bind(cluster, "true")
        stored = await cluster.client.get(POLICIES, "", "a")
        broken = with_spec(stored, validations=[{"expression": "1 +"}])
        await cluster.registry.store.commit(POLICIES, ("", "a"), stored, broken)
        with pytest.raises(Invalid, match="compilation error"):
            await cluster.client.create(k.CONFIG_MAPS, named("a"))
        await cluster.client.patch(POLICIES, "", "a", {"spec": {"failurePolicy": "Ignore"}})
        await cluster.client.create(k.CONFIG_MAPS, named("a"))


async def test_a_lengthy_policy_holds_up_only_its_own_request(monkeypatch):
    monkeypatch.setattr(evaluation, "BRIEF_SECONDS", 0)
    async with running_cluster("") as cluster:
        await bind(cluster, LENGTHY, "!authorizer.requestResource.check('delete').allowed()")
        with occupied_thread():
            lengthy = asyncio.create_task(cluster.client.create(k.CONFIG_MAPS, named("a")))
            await cluster.client.create(k.SECRETS, named("a"))
            assert not lengthy.done()
        with pytest.raises(Invalid, match="failed expression: !authorizer"):
            await lengthy


@pytest.mark.parametrize(
    ("module", "name", "what"),
    [
        (cel_policy, "MAX_COST", "The cost of its validations, for one request and parameter"),
        (evaluation, "MAX_SECONDS", "The CPU time of its expressions, for one request and parameter"),
    ],
    ids=["cost", "time"],
)
async def test_a_policy_past_a_limit_fails_by_its_failure_policy(monkeypatch, module, name, what):
    monkeypatch.setattr(evaluation, "BRIEF_SECONDS", 0)
    lowered(monkeypatch, module, name, what, 0)
    async with running_cluster("") as cluster:
        await bind(cluster, LENGTHY)
        with pytest.raises(Invalid, match="running out of cost budget"):
            await cluster.client.create(k.CONFIG_MAPS, named("a"))
        await cluster.client.patch(POLICIES, "", "a", {"spec": {"failurePolicy": "Ignore"}})
        await cluster.client.create(k.CONFIG_MAPS, named("a"))


async def test_only_so_many_existing_pods_are_checked(monkeypatch):
    what = "Pods that are checked when a namespace is tightened, if a quarter of a second is enough"
    lowered(monkeypatch, modes, "MAX_CHECKED_PODS", what, 2)
    monkeypatch.setattr(modes, "MAX_CHECK_SECONDS", 600)
    async with running_cluster("") as cluster:
        firsts = []
        for name in "abc":
            await cluster.client.create(k.PODS, pod(name, hostPID=True))
            call = Call(ADMIN, k.NAMESPACES, "", "default", dry_run=True, warnings=[])
            await cluster.registry.writes.update(call, named("default", "", labels={SECURITY + "enforce": "baseline"}))
            firsts.append(call.warnings[0])
        assert firsts[1].startswith("existing pods")
        assert firsts[2].endswith("only checked against the first 2 of 3 existing pods")


def test_what_is_audited_reaches_the_audit_log(tmp_path):
    log = tmp_path / "audit.log"
    plugins = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--disable-admission-plugins=Priority"
    with Hushkube(tmp_path / "data", "--audit-log", log, "--controllers", "", *plugins) as cluster:
        api = cluster.api()
        notes = [
            {"key": "who", "valueExpression": "'is ' + object.metadata.name"},
            {"key": "no", "valueExpression": "null"},
        ]
        api.create(POLICIES.path(), policy("a", "true", "false", on=rule("pods"), auditAnnotations=notes))
        api.create(BINDINGS.path(), binding("a", "Audit"))
        api.call("PATCH", k.NAMESPACES.path("", "default"), {"metadata": {"labels": {SECURITY + "audit": "baseline"}}})
        reply = api.request("POST", k.PODS.path("default"), pod("b", hostPID=True))
        assert (reply.code, reply.headers.get("Warning")) == (201, None)
        assert "priority" not in reply.json["spec"]
        until(lambda: "annotations" in log.read_text())
    annotations = json.loads(log.read_text().splitlines()[-1])["annotations"]
    (failure,) = json.loads(annotations.pop("validation.policy.admission.k8s.io/validation_failure"))
    assert failure == {
        "message": "failed expression: false",
        "policy": "a",
        "binding": "a",
        "expressionIndex": 1,
        "validationActions": ["Audit"],
    }
    assert annotations == {
        "a/who": "is b",
        SECURITY + "enforce-policy": "privileged:latest",
        SECURITY + "audit-violations": 'would violate PodSecurity "baseline:latest": host namespaces (hostPID=true)',
    }


UNUSED = """
import asyncio, sys
from hushkube.api.kinds import PODS
from tests.rigs.bodies import pod
from tests.rigs.cluster import running_cluster

async def main():
    async with running_cluster() as cluster:
        await cluster.client.create(PODS, pod("a"))

asyncio.run(main())
packages = "hushkube.api.cel", "hushkube.registry.admission.policies", "hushkube.registry.admission.pod_security"
print([name for name in packages if name in sys.modules])
"""


def test_a_cluster_that_uses_neither_loads_neither(pytestconfig):
    assert subprocess.check_output([sys.executable, "-c", UNUSED], cwd=pytestconfig.rootpath, text=True) == "[]\n"
