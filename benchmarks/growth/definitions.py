"""CustomResourceDefinitions, their objects, and the documents that describe them."""

from aiohttp.test_utils import make_mocked_request

from benchmarks.growth.kinds import numbered_definition
from benchmarks.growth.scene import case
from hushkube.api.kinds import API_SERVICES, CUSTOM_RESOURCE_DEFINITIONS
from hushkube.api.objects import has_condition, key_of
from hushkube.controllers.framework.controller_ref import reference_to
from hushkube.server.discovery.cache import DiscoveryCache
from hushkube.server.discovery.openapi.pages import OpenApiPages
from tests.rigs.bodies import named

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
WHOLE_ANSWERS = 25
"""The limit where N answers have N entries each, which must at least be copied and compressed."""


def in_own_group(n):
    return numbered_definition(n, f"g{n}.test")


def in_groups_of_ten(n):
    return numbered_definition(n, f"g{n // 10}.test")


async def define(scene, bodies):
    made = await scene.create(CUSTOM_RESOURCE_DEFINITIONS, *bodies)
    await scene.until_count(CUSTOM_RESOURCE_DEFINITIONS, len(made), lambda each: has_condition(each, "Established"))
    return [scene.registry.catalog.find(each["spec"]["group"], "v1", each["spec"]["names"]["plural"]) for each in made]


async def undefine_all(scene):
    await scene.delete(CUSTOM_RESOURCE_DEFINITIONS, *scene.all(CUSTOM_RESOURCE_DEFINITIONS))
    await scene.until_count(CUSTOM_RESOURCE_DEFINITIONS, 0)


@case("definitions/own-groups", "garbagecollector", "namespace", "resourcequota")
async def own_groups(scene, size):
    """N definitions, each in a group of its own, come and go after a client has listed the APIServices."""
    await scene.client.list(API_SERVICES)
    await define(scene, map(in_own_group, range(size)))
    await undefine_all(scene)


@case("definitions/at-once")
async def at_once(scene, size):
    """N definitions of one group are sent at the same time."""
    await scene.create_at_once(CUSTOM_RESOURCE_DEFINITIONS, *map(numbered_definition, range(size)))
    await scene.until_count(CUSTOM_RESOURCE_DEFINITIONS, size, lambda each: has_condition(each, "Established"))


@case("definitions/owned-objects", "garbagecollector")
async def owned_objects(scene, size):
    """Each of N custom kinds has an owner and two dependents, which are collected."""
    for kind in await define(scene, map(in_groups_of_ten, range(size))):
        (owner,) = await scene.create(kind, named("owner"))
        await scene.create(kind, *(named(name, ownerReferences=[reference_to(owner)]) for name in "ab"))
        await scene.delete(kind, owner)
        await scene.until_count(kind, 0)


@case("definitions/objects")
async def objects(scene, size):
    """N objects of one custom kind are created, listed, and deleted with their definition."""
    (kind,) = await define(scene, [numbered_definition(0)])
    await scene.create(kind, *({**named(f"o{n}"), "spec": {"size": n}} for n in range(size)))
    assert len(await scene.client.list(kind)) == size
    await undefine_all(scene)


async def _read_between(scene, bodies):
    discovery = DiscoveryCache(scene.registry.catalog, "127.0.0.1:6443")
    openapi = OpenApiPages(scene.registry.catalog)
    request = make_mocked_request("GET", "/", {"Accept": AGGREGATED, "Accept-Encoding": "gzip"})
    uncompressed = make_mocked_request("GET", "/")
    for body in bodies:
        (made,) = await scene.create(CUSTOM_RESOURCE_DEFINITIONS, body)
        listed = discovery.answer(uncompressed, f"/apis/{made['spec']['group']}/v1")
        assert key_of(made)[1].partition(".")[0].encode() in listed.body
        assert discovery.answer(request, "/apis").body
        assert (await openapi.answer(request, "/openapi/v3")).body


@case("definitions/discovery-of-one-group", limit=WHOLE_ANSWERS)
async def discovery_of_one_group(scene, size):
    """After each of N definitions of one group, discovery and the index of OpenAPI are read."""
    await _read_between(scene, map(numbered_definition, range(size)))


@case("definitions/discovery-of-own-groups", limit=WHOLE_ANSWERS)
async def discovery_of_own_groups(scene, size):
    """The same, with each definition in a group of its own."""
    await _read_between(scene, map(in_own_group, range(size)))
