"""Faults of the machine are not blamed on containers."""

import os
import signal

import pytest

from hushkube.api.kinds import NODES
from hushkube.api.objects import find_condition, is_finished
from hushkube.node.runtimes.process import stalls
from tests.rigs.containers import shared_disk
from tests.rigs.nodes import (
    container,
    main,
    outcome,
    running_node,
    shared_folder,
    shell,
    started,
)
from tests.rigs.waiting import eventually


async def test_an_exit_code_survives_a_full_disk(tmp_path):
    mounts, volumes = shared_folder(tmp_path / "shared")
    script = "echo started; until [ -e /shared/go ]; do sleep 0.01; done"
    with shared_disk(tmp_path / "disk") as disk:
        async with running_node(disk, "process") as pods:
            await pods.run("a", container(script, **mounts), restartPolicy="Never", **volumes)
            await started(pods, "a")
            with pytest.raises(OSError, match="No space"):
                (disk / "filling").write_bytes(bytes(33 << 20))
            (tmp_path / "shared/go").touch()
            assert outcome(await pods.until("a", is_finished)) == ("Succeeded", 0)


async def test_a_stalled_keeper_makes_the_node_not_ready_and_fails_no_probe(tmp_path, monkeypatch):
    monkeypatch.setattr(stalls, "STALL_SECONDS", 2.0)
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 2, "failureThreshold": 1}
    async with running_node(tmp_path, "process") as pods:

        async def readiness(status):
            (node,) = await pods.client.list(NODES)
            return find_condition(node, "Ready")["status"] == status and find_condition(node, "Ready")["message"]

        await pods.run("steady", container(livenessProbe=probe))
        await started(pods, "steady")
        keeper = pods.agent.uplink.agents["node"].runtime.keeper._pid
        os.kill(keeper, signal.SIGSTOP)
        try:
            assert f"keeper process {keeper} does not answer" in await eventually(lambda: readiness("False"), 40)
        finally:
            os.kill(keeper, signal.SIGCONT)
        await eventually(lambda: readiness("True"), 40)
        assert await shell(pods, "steady", "echo well") == "well\n"
        assert main(await pods.get("steady"))["restartCount"] == 0 and not await pods.events("Unhealthy")
