"""A node reports its own address and port, and here it lies: they are those of this test's API server."""

import pytest

from hushkube.api.status import BadRequest
from hushkube.server.handlers.streams.nodes import address_elsewhere
from tests.rigs.process import Hushkube


def at(address, port=1):
    addresses = [{"type": "InternalIP", "address": address}]
    status = {"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}
    return {"metadata": {"name": f"at-{port}"}, "status": status}


def test_a_node_cannot_lead_the_server_back_to_itself(tmp_path):
    with Hushkube(tmp_path / "data", "--store", "memory") as cluster:
        api = cluster.api()
        port = cluster.port
        for node in (at("127.0.0.1", port), at("localhost")):
            api.create("/api/v1/nodes", node)
        assert api.request("GET", f"/api/v1/nodes/at-{port}/proxy/api/v1/nodes").code == 401
        assert api.request("GET", f"/api/v1/nodes/https:at-1:{port}/proxy/version").code == 400


@pytest.mark.parametrize("address", ["127.0.0.2", "::1", "::ffff:7f00:1", "0.0.0.0", "0x7f.1", "fe80::1"])
async def test_a_private_address_is_known_in_any_spelling(address):
    with pytest.raises(BadRequest, match="address not allowed"):
        await address_elsewhere(at(address))


async def test_another_machine_may_be_proxied_to():
    assert await address_elsewhere(at("192.0.2.7")) == "192.0.2.7"
