"""Three servers on a three-member etcd, under load. benchmarks/servers.py measures the same with more of it."""

import pytest

from tests.rigs.servers import outlast_faults


@pytest.mark.timeout(300)
def test_nothing_is_lost_or_doubled_when_leaders_are_killed_and_a_server_is_partitioned(tmp_path):
    load, lost, _ = outlast_faults(tmp_path, nodes=3, pause=0.15)
    assert len(load.acknowledged) > 20 and load.replicas > 10
    assert lost == set()
    assert load.surplus_pods() == 0
    assert load.pods_gone_unready() == set()
