import asyncio
import base64

import pytest

from hushkube.api import kinds as k
from hushkube.api.status import BadRequest, Invalid, Unauthorized
from tests.rigs.bodies import named, pod
from tests.rigs.cluster import running_cluster
from tests.rigs.waiting import eventually

pytestmark = pytest.mark.virtual_time


async def new_token(cluster, **spec):
    return (await cluster.client.post(k.SERVICE_ACCOUNTS, "default", "robot", "token", {"spec": spec}))["status"][
        "token"
    ]


async def review(cluster, token, **spec):
    return (await cluster.client.create(k.TOKEN_REVIEWS, {"spec": {"token": token, **spec}}))["status"]


async def test_a_token_dies_with_its_account_even_if_the_name_comes_back():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        token = await new_token(cluster)
        assert (await review(cluster, token))["user"]["username"] == "system:serviceaccount:default:robot"
        await cluster.client.delete(k.SERVICE_ACCOUNTS, "default", "robot")
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        assert "no longer exists" in (await review(cluster, token))["error"]


async def test_a_bound_token_names_its_pod_and_dies_with_it():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        await cluster.client.create(k.PODS, pod("mine", serviceAccountName="robot"))
        await cluster.client.create(k.PODS, pod("other"))
        with pytest.raises(BadRequest):
            await new_token(cluster, boundObjectRef={"kind": "Pod", "name": "other"})
        token = await new_token(cluster, boundObjectRef={"kind": "Pod", "name": "mine"})
        assert (await review(cluster, token))["user"]["extra"]["authentication.kubernetes.io/pod-name"] == ["mine"]
        await cluster.client.delete(k.PODS, "default", "mine")
        assert "authenticated" not in await review(cluster, token)


async def test_a_token_expires_on_real_time_alone():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        with pytest.raises(Invalid):
            await new_token(cluster, expirationSeconds=599)
        token = await new_token(cluster, expirationSeconds=600)
        cluster.env.clock.advance(10_000)
        assert (await review(cluster, token))["authenticated"]
        await asyncio.sleep(601)
        assert "expired" in (await review(cluster, token))["error"]


async def test_a_token_for_another_audience_or_with_another_signature_is_refused():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        vault = await new_token(cluster, audiences=["vault"])
        usual = await new_token(cluster)
        assert (await review(cluster, vault, audiences=["vault", "x"]))["audiences"] == ["vault"]
        for token in (vault, f"{usual.rpartition('.')[0]}.{vault.rpartition('.')[2]}", "\udcff"):
            with pytest.raises(Unauthorized):
                cluster.registry.authenticator.identify(None, f"Bearer {token}")


async def test_a_token_secret_is_filled_and_goes_with_its_account():
    async with running_cluster("") as cluster:
        secrets = cluster.registry.store[k.SECRETS]
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        body = named("s", annotations={"kubernetes.io/service-account.name": "robot"})
        await cluster.client.create(k.SECRETS, {**body, "type": "kubernetes.io/service-account-token"})
        token = base64.b64decode(await eventually(lambda: secrets.get("default", "s")["data"]["token"])).decode()
        assert (await review(cluster, token))["authenticated"]
        await cluster.client.delete(k.SERVICE_ACCOUNTS, "default", "robot")
        await eventually(lambda: secrets.get("default", "s") is None)


async def test_a_large_token_works_and_is_not_kept():
    async with running_cluster("") as cluster:
        await cluster.client.create(k.SERVICE_ACCOUNTS, named("robot"))
        cache = cluster.registry.authenticator.tokens._cached_claims
        large = await new_token(cluster, audiences=["shop", "x" * 100_000])
        assert (await review(cluster, large, audiences=["shop"]))["authenticated"]
        assert cache.cache_info().currsize == 0
        assert (await review(cluster, await new_token(cluster)))["authenticated"]
        assert cache.cache_info().currsize == 1
