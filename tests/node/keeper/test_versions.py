"""A keeper outlives an upgrade or a downgrade, so an agent meets keepers of other versions."""

import marshal
import os
import runpy
import signal
import tarfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from hushkube.api.objects import is_finished
from hushkube.link.messages import Channel, Exec
from hushkube.node.keeper import requests
from hushkube.node.keeper.requests import Command, Confinement, Network, memory_file
from hushkube.node.linux import keeper_client
from hushkube.node.linux.processes import Process
from tests.rigs.nodes import container, logs, main, outcome, running_node, shell, started, waiting_reason
from tests.rigs.waiting import eventually

RELEASED_KEEPER = Path(__file__).parents[2] / "fixtures/keeper-1.tar.xz"
SERVE = "from hushkube.node.keeper.serve import main; main()"
COUNTING = "echo started; n=0; until [ -e /tmp/stop ]; do n=$((n+1)); echo $n; sleep 0.005; done; echo last $n"


@pytest.fixture
def released(tmp_path):
    """The folder with the released keeper's source."""
    with tarfile.open(RELEASED_KEEPER) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


def as_released(command, folder):
    """The command as the released agent sent it."""
    module = runpy.run_path(folder / "hushkube/node/keeper/requests.py")
    old = module["Command"](*(getattr(command, name) for name in module["Command"]._fields))
    return marshal.dumps(module["_plain"](old))


def start_released_keepers(patch, folder):
    """The released agent gave its keeper a session as it spawned it."""
    patch.setattr(keeper_client, "_PROGRAM", f"import os, sys; os.setsid(); sys.path.append({str(folder)!r}); {SERVE}")


def speak_as_released(patch, folder):
    start_released_keepers(patch, folder)
    patch.setattr(requests, "VERSION", 1)
    patch.setattr(Command, "encode", lambda command: as_released(command, folder))


def speak_as_later(patch, folder):
    later = requests.VERSION + 1
    renumber = f"from hushkube.node.keeper import requests; requests.VERSION = {later}"
    patch.setattr(keeper_client, "_PROGRAM", keeper_client._PROGRAM.replace(SERVE, f"{renumber}; {SERVE}"))
    patch.setattr(requests, "VERSION", later)


def current_keeper(pods):
    return Process.of(pods.agent.node_agent.runtime.keeper._pid)


@asynccontextmanager
async def taken_over(tmp_path, released, speak, **containers):
    """A node whose pods were started by a keeper of another version, and that keeper."""
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        with pytest.MonkeyPatch.context() as patch:
            speak(patch, released)
            for name, spec in containers.items():
                await pods.run(name, spec, restartPolicy="Never")
                await started(pods, name)
            other = current_keeper(pods)
            await pods.agent.cancel()
        pods.agent.start()
        strict = container("grep NoNewPrivs /proc/self/status", securityContext={"allowPrivilegeEscalation": False})
        await pods.finish("strict", strict)
        assert (await logs(pods, "strict")).split() == ["NoNewPrivs:", "1"]
        assert current_keeper(pods) != other
        yield pods, other


async def assert_no_line_is_lost(pods, name):
    await pods.read(name, Exec("main", ["touch", "/tmp/stop"]))
    assert outcome(await pods.until(name, is_finished)) == ("Succeeded", 0)
    first, *numbers, last = (await logs(pods, name)).splitlines()
    assert first == "started"
    assert last == f"last {len(numbers)}"
    assert numbers == [str(number + 1) for number in range(len(numbers))]


@pytest.mark.parametrize("speak", [speak_as_released, speak_as_later], ids=["released", "later"])
async def test_an_agent_takes_over_from_a_keeper_of_another_version(tmp_path, released, speak):
    reading = container('echo started; read -r line; echo "got $line"', stdin=True, tty=True)
    async with taken_over(tmp_path, released, speak, counting=container(COUNTING), reading=reading) as (pods, other):
        await pods.agent.cancel()
        pods.agent.start()  # this one finds the keeper already retired
        await pods.finish("canary", container("true"))
        assert await shell(pods, "counting", "echo inside") == "inside\n"
        await assert_no_line_is_lost(pods, "counting")

        await pods.read("reading", Exec("main", [], stdin=True, tty=True), bytes([Channel.STDIN]) + b"input\n")
        assert outcome(await pods.until("reading", is_finished)) == ("Succeeded", 0)
        assert "got input" in await logs(pods, "reading")

        await eventually(lambda: other.ends_within(0))
        await eventually(lambda: [path.name for path in tmp_path.glob("data/node/*.sock")] == ["keeper.sock"])


async def test_the_containers_of_a_retired_keeper_that_is_killed_go_to_the_current_one(tmp_path, released):
    waiting = container("echo started; until [ -e /tmp/go ]; do sleep 0.01; done; seq 3")
    async with taken_over(tmp_path, released, speak_as_released, waiting=waiting) as (pods, other):
        other.signal(signal.SIGKILL)
        await eventually(lambda: not any(tmp_path.glob("data/node/keeper.*.sock")))
        await shell(pods, "waiting", "true")  # it waits until the output has been taken over
        await pods.read("waiting", Exec("main", ["touch", "/tmp/go"]))
        await pods.until("waiting", is_finished)
        assert await logs(pods, "waiting") == "started\n1\n2\n3\n"


async def test_no_command_goes_to_a_keeper_that_was_installed_under_a_running_agent(tmp_path, released, monkeypatch):
    start_released_keepers(monkeypatch, released)
    async with running_node(tmp_path, "process") as pods:
        await pods.run("a", hostNetwork=True)
        pod = await pods.until("a", lambda pod: waiting_reason(pod) == "CreateContainerError")
        assert "start the node again" in main(pod)["state"]["waiting"]["message"]


def test_the_keeper_reads_the_commands_of_the_released_agent(released):
    command = Command(["true"], {"A": "b"}, "/", confinement=Confinement([["/a", "/b", True]], ["/c"], "host", 1, 2))
    descriptor = memory_file(as_released(command, released))
    assert Command.from_file(descriptor) == command
    os.close(descriptor)


def test_a_change_of_fields_needs_a_new_version():
    assert (requests.VERSION, *(" ".join(kind._fields) for kind in (Command, Confinement, Network))) == (
        2,
        "argv variables folder stdin tty networked confinement no_new_privileges root privileges own_ipc cgroups",
        "mounts hidden hostname user group",
        "owner pod node",
    )
