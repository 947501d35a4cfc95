import socket

from hushkube.api.kinds import API_SERVICES, SERVICES
from hushkube.api.objects import find_condition
from hushkube.server.aggregation import connections, forwarding, monitor
from tests.rigs.extension import FISH, running_extension
from tests.rigs.limits import lowered
from tests.rigs.served import served_cluster
from tests.rigs.waiting import eventually

SERVICE = {"metadata": {"name": "extension"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}


async def check_says(served, api_service, words):
    client = served.cluster.client
    await client.create(SERVICES, SERVICE)
    await client.create(API_SERVICES, api_service)

    async def has_the_words():
        available = find_condition(await client.get(API_SERVICES, "", "v1.sea.test"), "Available")
        return available and words in available["message"]

    return await eventually(has_the_words, 60)


async def test_a_server_that_does_not_shake_hands(tmp_path, monkeypatch):
    lowered(monkeypatch, connections, "DIAL_SECONDS", "The wait for a connection to it", 0.05)
    with running_extension(tmp_path) as server, socket.create_server(("127.0.0.1", 0)) as silent:
        server.port = silent.getsockname()[1]
        async with served_cluster(tmp_path) as served:
            assert await check_says(served, server.api_service("sea.test/v1"), "no connection within")


async def test_a_check_that_is_not_answered(tmp_path, monkeypatch):
    lowered(monkeypatch, monitor, "ANSWER_SECONDS", "The wait for its answer to a check", 0.05)
    with running_extension(tmp_path) as server:
        server.stalled_paths.add("/apis/sea.test/v1")
        async with served_cluster(tmp_path) as served:
            assert await check_says(served, server.api_service("sea.test/v1"), "no answer within")


async def test_a_document_that_is_too_large(tmp_path, monkeypatch):
    lowered(monkeypatch, monitor, "MAX_DOCUMENT_BYTES", "One of its discovery or OpenAPI documents", 100)
    with running_extension(tmp_path) as server:
        server.serve("sea.test/v1", FISH)
        async with served_cluster(tmp_path) as served:
            assert await check_says(served, server.api_service("sea.test/v1"), "over 100 bytes")


async def test_a_request_that_is_not_answered(tmp_path, monkeypatch):
    lowered(monkeypatch, forwarding, "REQUEST_SECONDS", "The time of a request to it, but a watch or a stream", 0.05)
    with running_extension(tmp_path) as server:
        server.serve("sea.test/v1")
        server.stalled_paths.add("/apis/sea.test/v1/fish")
        async with served_cluster(tmp_path) as served:
            assert await check_says(served, server.api_service("sea.test/v1"), "all checks passed")
            assert await served.code("GET", "/apis/sea.test/v1/fish") == 504
