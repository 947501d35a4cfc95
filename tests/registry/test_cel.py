import asyncio
import threading

import pytest

from hushkube.api import kinds as k
from hushkube.api.crd import validation
from hushkube.api.kinds import Kind
from hushkube.api.objects import has_condition
from hushkube.api.status import Invalid
from hushkube.api.strategy import Lengthy, must_be_brief
from hushkube.auth.identity import ADMIN, User
from hushkube.registry.admission import conditions
from tests.api.cel.cases import ruled
from tests.rigs.bodies import define, definition, named
from tests.rigs.cluster import running_cluster
from tests.rigs.limits import lowered, stated
from tests.rigs.waiting import eventually

REQUEST = {
    "object": {"flag": True},
    "oldObject": None,
    "resource": {"group": "", "version": "v1", "resource": "pods"},
    "namespace": "default",
}
CHECK = "authorizer.requestResource.check('get').allowed()"


def meets(cluster, *expressions, user=ADMIN):
    given = [{"name": "a", "expression": expression} for expression in expressions]
    return conditions.meets_conditions(given, REQUEST, cluster.registry.authorizer, user)


async def test_a_condition_asks_the_authorizer():
    role = named("reader") | {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}
    binding = named("reader") | {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": "reader"}, {"kind": "ServiceAccount", "name": "robot"}],
    }
    as_robot = "authorizer.serviceAccount('default', 'robot').group('').resource('pods').namespace('default')"
    async with running_cluster("") as cluster:
        await cluster.client.create(k.ROLES, role)
        await cluster.client.create(k.ROLE_BINDINGS, binding)
        assert meets(cluster, CHECK, user=User("reader"))
        assert not meets(cluster, CHECK, user=User("other"))
        assert not meets(cluster, "authorizer.path('/metrics').check('get').allowed()", user=User("reader"))
        assert meets(cluster, f"{as_robot}.check('get').reason().contains('reader')")
        assert not meets(cluster, f"{as_robot}.check('delete').allowed()")


async def test_false_outweighs_a_failure_and_a_condition_of_an_earlier_release_still_runs():
    async with running_cluster("") as cluster:
        assert not meets(cluster, "object.typo == 1", "false")
        assert meets(cluster, "object.flag", "request.object.flag == true")
        with pytest.raises(ValueError, match="no such key: typo"):
            meets(cluster, "object.typo == 1", "true")


async def test_the_budgets_of_conditions(monkeypatch):
    checks = stated("Their cost for one request") // 350_000
    async with running_cluster("") as cluster:
        assert meets(cluster, *[CHECK] * checks)
        with pytest.raises(ValueError, match="out of cost budget"):
            meets(cluster, "false", *[CHECK] * (checks + 1))
        lowered(monkeypatch, conditions, "MAX_SECONDS", "Their CPU time for one request", -1)
        with pytest.raises(ValueError, match="out of cost budget"):
            meets(cluster, "true")


async def test_a_lengthy_validation_leaves_the_event_loop(monkeypatch):
    widgets = Kind("shop.test", "v1", "widgets", "Widget")
    body = definition()
    schema = ruled(["self.metadata.name != 'bad'"], {"type": "object"})
    body["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    threads = []
    faults = validation.Validator.faults

    def watched(*arguments):
        threads.append(threading.current_thread())
        return faults(*arguments)

    async with running_cluster("") as cluster:
        made = await cluster.client.create(k.CUSTOM_RESOURCE_DEFINITIONS, body)
        stored = cluster.registry.store[k.CUSTOM_RESOURCE_DEFINITIONS]
        await eventually(lambda: has_condition(stored.get("", made["metadata"]["name"]), "Established"))
        monkeypatch.setattr(validation.Validator, "faults", watched)
        monkeypatch.setattr(validation, "BRIEF_SECONDS", -1)
        widget = {"apiVersion": widgets.api_version, "kind": widgets.name}
        await cluster.client.create(widgets, widget | named("good"))
        assert [thread is threading.current_thread() for thread in threads] == [True, False]
        with pytest.raises(Invalid, match="failed rule"):
            await cluster.client.create(widgets, widget | named("bad"))


async def test_a_lengthy_validation_keeps_its_turn_when_its_client_leaves(monkeypatch):
    begun = threading.Event()
    may_end = threading.Event()

    def lengthy(*_):
        if must_be_brief.get():
            raise Lengthy
        begun.set()
        may_end.wait(60)
        return []

    async with running_cluster("") as cluster:
        (widgets,) = await define(cluster, definition())
        monkeypatch.setattr(validation.Validator, "faults", lengthy)
        widget = {"apiVersion": widgets.api_version, "kind": widgets.name}
        request = asyncio.create_task(cluster.client.create(widgets, widget | named("abandoned")))
        try:
            await eventually(begun.is_set)
            request.cancel()
            await asyncio.wait([request])
            assert cluster.registry.writes._lengthy_turn.locked()
        finally:
            may_end.set()
        await cluster.client.create(widgets, widget | named("next"))
