import asyncio
import base64

import pytest

from hushkube.api import kinds as k
from hushkube.api.objects import find_condition, with_fields
from hushkube.api.semantics import bootstrap_tokens
from hushkube.api.status import Forbidden, Invalid, Unauthorized
from hushkube.auth.identity import ADMIN, AUTHENTICATED, NODES, User
from hushkube.base import certificates
from hushkube.registry.call import Call
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time

REQUESTS = k.CERTIFICATE_SIGNING_REQUESTS
KEY = certificates.new_key()
NODE = User("system:node:n1", (NODES, AUTHENTICATED))
JOINER = User("system:bootstrap:abcdef", (bootstrap_tokens.BOOTSTRAPPERS, bootstrap_tokens.JOINERS, AUTHENTICATED))


def signing_cluster():
    authority = certificates.new_authority(KEY, 1.7e9), KEY
    return running_cluster("csrapproving,csrsigning,csrcleaner,tokencleaner", authority=authority)


async def ask(
    cluster,
    user,
    signer=bootstrap_tokens.NODE_SIGNER,
    name=NODE.name,
    groups=(NODES,),
    hosts=(),
    usage="client auth",
    **spec,
):
    pem = base64.b64encode(certificates.new_request(KEY, name, groups, hosts)).decode()
    spec |= {"request": pem, "signerName": signer, "usages": ["digital signature", usage]}
    await cluster.registry.post(Call(user, REQUESTS), {"metadata": {"name": "one"}, "spec": spec})
    return await settled(cluster)


async def settled(cluster):
    await asyncio.sleep(1)
    return await cluster.client.get(REQUESTS, "", "one")


async def judge(cluster, *verdicts, user=ADMIN, subresource="approval"):
    status = {"conditions": [{"type": verdict, "status": "True"} for verdict in verdicts]}
    body = with_fields(await settled(cluster), status=status)
    await cluster.registry.writes.update(Call(user, REQUESTS, "", "one", subresource), body)
    return await settled(cluster)


async def allow(cluster, group, right):
    role = {"kind": "ClusterRole", "name": f"system:certificates.k8s.io:certificatesigningrequests:{right}"}
    binding = {"metadata": {"name": right}, "roleRef": role, "subjects": [{"kind": "Group", "name": group}]}
    await cluster.client.create(k.CLUSTER_ROLE_BINDINGS, binding)


@pytest.mark.parametrize(
    ("user", "asked", "issued"),
    [
        (JOINER, {}, True),
        (NODE, {}, True),
        (User("stranger", (AUTHENTICATED,)), {}, False),
        (JOINER, {"groups": (NODES, "system:masters")}, False),
        (JOINER, {"name": "admin"}, False),
        (JOINER, {"hosts": ["192.0.2.1"]}, False),
        (JOINER, {"usage": "server auth"}, False),
        (NODE, {"signer": bootstrap_tokens.SERVING_SIGNER, "hosts": ["192.0.2.1"], "usage": "server auth"}, False),
    ],
)
async def test_only_a_nodes_own_client_certificate_is_approved_unasked(user, asked, issued):
    async with signing_cluster() as cluster:
        await allow(cluster, bootstrap_tokens.JOINERS, "nodeclient")
        await allow(cluster, NODES, "selfnodeclient")
        assert ("certificate" in (await ask(cluster, user, **asked))["status"]) == issued


@pytest.mark.parametrize(
    ("user", "asked"),
    [
        (NODE, {"name": "system:node:n2"}),
        (JOINER, {"signer": bootstrap_tokens.CLIENT_SIGNER}),
        (ADMIN, {"signer": bootstrap_tokens.CLIENT_SIGNER, "groups": ["system:masters"]}),
    ],
)
async def test_some_requests_are_not_even_stored(user, asked):
    async with signing_cluster() as cluster:
        with pytest.raises(Forbidden):
            await ask(cluster, user, **asked)


async def test_a_users_request_is_signed_once_approved_and_goes_an_hour_later():
    async with signing_cluster() as cluster:
        await ask(cluster, ADMIN, bootstrap_tokens.CLIENT_SIGNER, "jo", ["shop"], expirationSeconds=600)
        with pytest.raises(Forbidden, match="not permitted to approve"):
            await judge(cluster, "Approved", user=NODE)
        assert (await judge(cluster, "Approved", subresource="status"))["status"] == {}
        issued = (await judge(cluster, "Approved"))["status"]["certificate"]
        name, _, end = certificates.holder_and_life(base64.b64decode(issued))
        assert name == "jo" and end == pytest.approx(cluster.env.clock.now() + 600, abs=3)
        for verdicts in ((), ("Approved", "Denied")):
            with pytest.raises(Invalid):
                await judge(cluster, *verdicts)
        await asyncio.sleep(3500)
        assert await cluster.client.list(REQUESTS)
        await asyncio.sleep(200)
        assert not await cluster.client.list(REQUESTS)


async def test_an_approved_request_that_its_signer_does_not_take_fails_with_the_reason():
    async with signing_cluster() as cluster:
        await ask(cluster, ADMIN, bootstrap_tokens.CLIENT_SIGNER, usage="server auth")
        assert "client auth" in find_condition(await judge(cluster, "Approved"), "Failed")["message"]


@pytest.mark.parametrize(
    "flaw", [{"secret": "b" * 16}, {"expires": 1.0}, {"usable": False}, {"groups": ("system:masters",)}], ids=str
)
async def test_a_token_must_be_whole_unexpired_and_in_groups_of_its_own(flaw):
    async with running_cluster("") as cluster:
        good = bootstrap_tokens.BootstrapToken(
            "abcdef", "a" * 16, cluster.env.clock.now() + 60, (bootstrap_tokens.JOINERS,)
        )
        await cluster.client.create(k.SECRETS, good.as_secret())
        assert cluster.registry.authenticator.by_token(f"abcdef.{good.secret}").user == JOINER
        await cluster.client.update(k.SECRETS, good._replace(**flaw).as_secret())
        with pytest.raises(Unauthorized):
            cluster.registry.authenticator.by_token(f"abcdef.{good.secret}")


async def test_a_verdict_gets_the_times_that_it_lacks():
    async with signing_cluster() as cluster:
        await ask(cluster, ADMIN, signer="shop.test/own")
        (approved,) = (await judge(cluster, "Approved"))["status"]["conditions"]
        assert approved["lastUpdateTime"] == approved["lastTransitionTime"]
        (again,) = (await judge(cluster, "Approved"))["status"]["conditions"]
        assert again["lastUpdateTime"] > again["lastTransitionTime"] == approved["lastTransitionTime"]
