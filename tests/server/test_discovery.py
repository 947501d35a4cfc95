"""Discovery and the index of OpenAPI follow each change, group by group."""

import asyncio

import msgspec
import pytest
from aiohttp.test_utils import make_mocked_request

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS
from hushkube.server.discovery.cache import DiscoveryCache
from hushkube.server.discovery.kind_entries import KindEntries
from hushkube.server.discovery.openapi.pages import OpenApiPages
from tests.rigs.bodies import define, definition, named
from tests.rigs.cluster import running_cluster

pytestmark = pytest.mark.virtual_time

PLAIN = make_mocked_request("GET", "/")
AGGREGATED = make_mocked_request("GET", "/", {"Accept": "application/json;v=v2;as=APIGroupDiscoveryList"})


async def everything_in(discovery, openapi):
    paths = [path for path in discovery.paths() if path.startswith("/api")]
    answers = {path: discovery.answer(PLAIN, path) for path in paths}
    answers |= {
        "aggregated": discovery.answer(AGGREGATED, "/apis"),
        "openapi": await openapi.answer(PLAIN, "/openapi/v3"),
    }
    return {path: msgspec.json.decode(answer.body) for path, answer in answers.items()}


async def test_documents_that_were_kept_up_to_date_equal_those_made_afresh():
    async with running_cluster(controllers="") as cluster:
        catalog = cluster.registry.catalog
        kept = DiscoveryCache(catalog, "here"), OpenApiPages(catalog)
        seen = [await everything_in(*kept)]

        async def compare_after(change):
            await change
            await asyncio.sleep(0.1)
            seen.append(await everything_in(*kept))
            assert seen[-1] != seen[-2]
            assert seen[-1] == await everything_in(DiscoveryCache(catalog, "here"), OpenApiPages(catalog))

        await compare_after(define(cluster, definition(versions=("v1", "v2"))))
        await compare_after(define(cluster, definition("gadgets", "Gadget")))
        await compare_after(define(cluster, {**definition(group="till.test"), **named("widgets.till.test", "")}))
        for spec in ({"names": {"shortNames": ["w"]}}, {"versions": definition()["spec"]["versions"]}):
            await compare_after(
                cluster.client.patch(CUSTOM_RESOURCE_DEFINITIONS, "", "widgets.shop.test", {"spec": spec})
            )
        for name in ("widgets.shop.test", "gadgets.shop.test", "widgets.till.test"):
            await compare_after(cluster.client.delete(CUSTOM_RESOURCE_DEFINITIONS, "", name))
        assert seen[-1] == seen[0]


async def test_a_new_definition_has_only_its_own_kinds_described_and_takes_its_place_by_name():
    async with running_cluster(controllers="") as cluster:
        await define(cluster, definition())
        described = []
        entries = KindEntries(cluster.registry.catalog, lambda kind: described.append(kind.name) or kind.name)
        entries.catch_up()
        described.clear()
        await define(cluster, definition("gadgets", "Gadget"))
        assert entries.catch_up() == ["shop.test"]
        assert described == ["Gadget"]
        assert entries.of("shop.test") == {"v1": ["Gadget", "Widget"]}
