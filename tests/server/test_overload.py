"""A small form of benchmarks/overload.py, which has the times and the memory."""

import asyncio

from tests.rigs.api import account_token
from tests.rigs.filling import fill
from tests.rigs.flood import READS_PODS, flood
from tests.rigs.process import Hushkube, agent
from tests.rigs.waiting import eventually

PODS = 1200


async def test_a_flood_is_refused_and_others_are_served_and_no_node_is_marked(tmp_path):
    with Hushkube(tmp_path / "data") as cluster, agent(cluster, "hollow", "--nodes", 12, log=tmp_path / "hollow.log"):
        fill(api := cluster.api(), PODS)
        flooder, other = (account_token(api, name, READS_PODS) for name in ("flooder", "other"))
        nodes = api.items("/api/v1/nodes")
        async with flood(api, flooder, pods=PODS, listers=40, deaf_watchers=20, half_open=50) as outcomes:
            await eventually(lambda: outcomes["whole"] >= 20 and outcomes["refused"] >= 20, 60)
            listed = await asyncio.to_thread(
                api.call, "GET", "/api/v1/pods", None, {"Authorization": f"Bearer {other}"}
            )
        assert len(listed["items"]) == PODS and set(outcomes) == {"whole", "refused"}
        assert api.items("/api/v1/nodes") == nodes
