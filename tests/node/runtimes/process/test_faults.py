"""Faults of the machine are not blamed on containers."""

import os
import signal

import pytest

from hushkube.api.kinds import NODES
from hushkube.api.objects import find_condition, is_finished
from hushkube.node.linux import keeper_stalls
from hushkube.node.runtimes import checks, http_checks
from tests.rigs.containers import shared_disk
from tests.rigs.network import PYTHON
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


TALKATIVE_SERVER = """
import socket
listener = socket.create_server(("", 8080))
while True:
    with listener.accept()[0] as connection:
        connection.recv(4096)
        print("x" * 200_000, flush=True)  # more than a pipe holds
        connection.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
"""


@pytest.mark.parametrize(
    "handler", [{"exec": {"command": ["true"]}}, {"httpGet": {"port": 8080}}], ids=["exec", "http"]
)
async def test_a_stalled_keeper_makes_the_node_not_ready_and_fails_no_probe(tmp_path, monkeypatch, handler):
    monkeypatch.setattr(keeper_stalls, "STALL_SECONDS", 2.0)
    verdicts = []
    has_stalled = keeper_stalls.StallWatch.has_stalled

    async def recording(watch):
        verdicts.append(await has_stalled(watch))
        return verdicts[-1]

    def giving_up_early(action, authority, dial, seconds):
        """As uvloop's timers do, now and then."""
        return http_checks.http_probe(action, authority, dial, seconds - 0.01)

    monkeypatch.setattr(checks, "http_probe", giving_up_early)
    monkeypatch.setattr(keeper_stalls.StallWatch, "has_stalled", recording)  # it is asked when a probe has timed out
    probe = {**handler, "periodSeconds": 1, "timeoutSeconds": 4, "failureThreshold": 1}
    server = container(
        command=[*PYTHON, TALKATIVE_SERVER],
        startupProbe={**probe, "failureThreshold": 60},
        livenessProbe=probe,
    )
    async with running_node(tmp_path, "process") as pods:

        async def readiness(status):
            (node,) = await pods.client.list(NODES)
            return find_condition(node, "Ready")["status"] == status and find_condition(node, "Ready")["message"]

        await pods.run("steady", server)
        await pods.until("steady")
        keeper = pods.agent.node_agent.runtime.keeper._pid
        os.kill(keeper, signal.SIGSTOP)
        try:
            assert f"keeper process {keeper} does not answer" in await eventually(lambda: readiness("False"), 40)
            await eventually(lambda: verdicts, 40)
        finally:
            os.kill(keeper, signal.SIGCONT)
        await eventually(lambda: readiness("True"), 40)
        assert await shell(pods, "steady", "echo well") == "well\n"
        assert main(await pods.get("steady"))["restartCount"] == 0 and not await pods.events("Killing")
