"""FlowSchemas and priority levels."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from hushkube.api.status import TooManyRequests
from hushkube.base.clock import Clock
from hushkube.base.env import Env
from hushkube.server.priorities import Level
from hushkube.testing import Cluster
from tests.rigs.api import Api

GROUP = "flowcontrol.apiserver.k8s.io/v1"
SECRETS = "/api/v1/namespaces/default/secrets"


def narrow(name="narrow"):
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    level = {"kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": limited}}
    return {"apiVersion": GROUP, "metadata": {"name": name}, **level}


def for_secrets_of(user):
    resources = {"verbs": ["*"], "apiGroups": [""], "resources": ["secrets"], "namespaces": ["default"]}
    rule = {"subjects": [{"kind": "User", "user": {"name": user}}], "resourceRules": [resources]}
    spec = {"priorityLevelConfiguration": {"name": "narrow"}, "matchingPrecedence": 500, "rules": [rule]}
    return {"apiVersion": GROUP, "kind": "FlowSchema", "metadata": {"name": user}, "spec": spec}


def test_a_full_level_refuses_the_requests_of_its_schema_and_no_others():
    with Cluster(0) as cluster, ThreadPoolExecutor() as pool:
        api = Api(cluster.kubeconfig)
        ann = {"Impersonate-User": "ann"}
        rbac = "rbac.authorization.k8s.io"
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": "ann"}],
        }
        cluster.apply({"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "a"}, **binding})
        cluster.apply(for_secrets_of("ann"))
        cluster.wait_for("flowschema/ann", "Dangling")
        cluster.apply(narrow())
        cluster.wait_for("flowschema/ann", "Dangling=False")
        cluster.fail_requests(None, when="stored", delay=3600)
        pool.submit(api.request, "POST", SECRETS, {"metadata": {"name": "slow"}}, ann)
        cluster.wait_for("secret/slow", timeout=60)
        refused = api.request("GET", SECRETS, headers=ann)
        others = [api.request("GET", "/api/v1/secrets", headers=ann).code, api.request("GET", SECRETS).code]
        cluster.__exit__(None, None, None)
    assert (refused.code, refused.headers["Retry-After"], others) == (429, "1", [200, 200])


def test_standing_objects_are_stored_only_when_asked_for_and_come_back():
    with Cluster(0) as cluster:
        with cluster.record() as recording:
            assert not [
                each for each in recording.catch_up() if each.resource.startswith(("flow", "servicecidr", "ip"))
            ]
        named = Api(cluster.kubeconfig).request("GET", "/version").headers["X-Kubernetes-PF-FlowSchema-UID"]
        assert cluster.get("flowschema/exempt")["metadata"]["uid"] == named
        cluster.delete("flowschema/probes")
        cluster.patch("flowschema/probes", {"spec": {"matchingPrecedence": 7}})
        assert cluster.get("flowschema/probes")["spec"]["matchingPrecedence"] == 2
        kept = {"metadata": {"annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}}}
        cluster.patch("flowschema/probes", {**kept, "spec": {"matchingPrecedence": 7}})
        assert cluster.get("flowschema/probes")["spec"]["matchingPrecedence"] == 7


def test_a_condition_without_a_type_does_no_harm():
    with Cluster(0) as cluster:
        cluster.apply(for_secrets_of("ann"))
        cluster.wait_for("flowschema/ann", "Dangling")
        cluster.patch_status("flowschema/ann", {"conditions": [{"status": "True"}]})
        cluster.wait_for("flowschema/ann", "Dangling")


@pytest.mark.virtual_time
async def test_flows_take_turns_at_a_seat_and_wait_within_bounds():
    async def use(flow):
        await level.enter(flow)
        served.append(flow)
        await asyncio.sleep(1)
        level.leave()

    clock = asyncio.get_running_loop().time
    level = Level("narrow", Env(Clock(clock, clock)))
    level.room = 3
    level.total_room = 100
    served = []
    outcomes = await asyncio.gather(*map(use, "aaaaabc"), return_exceptions=True)
    assert "".join(served) == "aabcaa" and [type(each) for each in outcomes if each] == [TooManyRequests]
    await level.enter("holder")
    with pytest.raises(TooManyRequests):
        await level.enter("late")
    level.leave()
    await use("next")


@pytest.mark.virtual_time
async def test_a_level_borrows_only_while_it_has_long_been_short():
    async def gets_a_seat():
        try:
            await level.enter("a")
        except TooManyRequests:
            return False
        level.leave()
        return True

    clock = asyncio.get_running_loop().time
    level = Level("narrow", Env(Clock(clock, clock)))
    level.borrowable = 1
    await level.enter("holder")
    answers = []
    for pause in (0, 6, 6, 6, 11):
        await asyncio.sleep(pause)
        answers.append(await gets_a_seat())
    assert answers == [False, False, True, True, False]
