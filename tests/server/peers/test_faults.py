"""Three servers on a three-member etcd, under load. benchmarks/servers.py measures the same with more of it."""

import os
from contextlib import ExitStack

import pytest

from tests.rigs.histories import History
from tests.rigs.servers import Site, outlast_faults

ROUNDS = int(os.environ.get("HUSHKUBE_ETCD_ROUNDS", "0"))
"""Further rounds of the history, with more kinds of fault."""


@pytest.mark.timeout(300)
def test_nothing_is_lost_or_doubled_when_leaders_are_killed_and_a_server_is_partitioned(tmp_path):
    load, lost, _ = outlast_faults(tmp_path, nodes=3, pause=0.15)
    assert len(load.acknowledged) > 20 and load.replicas > 10
    assert lost == set()
    assert load.surplus_pods() == 0
    assert load.pods_gone_unready() == set()


@pytest.mark.timeout(300 * (1 + ROUNDS))
def test_clients_of_all_servers_see_one_order_while_a_server_and_etcds_leader_are_killed(tmp_path):
    with ExitStack() as stack:
        site = Site(stack, tmp_path, nodes=0)
        faults = [site.leader_killed, site.etcd_leader_killed]
        faults += ROUNDS * [site.leader_deaf, site.leader_stalled, site.all_restarted, *faults]
        patience = 1 if ROUNDS else 20  # or all clients would soon be waiting for a silent server
        with History([server.api() for server in site.servers], 2, patience).recording() as history:
            for fault in faults:
                history.after(60)
                with fault():
                    history.after(60)
            history.after(60)
    assert {done.code for done in history.operations} == {200, 201, 404, 409, None}
    print(f"{len(history.operations)} requests and {len(history.changes)} changes")
