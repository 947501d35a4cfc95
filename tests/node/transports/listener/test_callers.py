import asyncio

import pytest
from aiohttp.test_utils import make_mocked_request

from hushkube.api.status import TooManyRequests
from hushkube.node.transports.listener.callers import CallerAuth
from tests.rigs.cluster import ADMIN_TOKEN, running_cluster
from tests.rigs.limits import stated


@pytest.mark.parametrize("surplus", [0, 1])
async def test_only_so_many_callers_wait_to_be_checked(surplus):
    async with running_cluster("") as cluster:
        callers = CallerAuth("n1", cluster.plane.uplink("https://127.0.0.1:1"))
        request = make_mocked_request("GET", "/healthz", {"Authorization": f"Bearer {ADMIN_TOKEN}"})
        request.transport.get_extra_info = {}.get
        limit = stated("Callers at its listener that wait to be checked")
        async with callers._reviews, callers._reviews, callers._reviews, callers._reviews:
            visits = asyncio.gather(*(callers.admit(request) for _ in range(limit + surplus)), return_exceptions=True)
            await asyncio.sleep(0)
        assert [type(outcome) for outcome in await visits] == [type(None)] * limit + [TooManyRequests] * surplus
