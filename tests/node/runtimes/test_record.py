"""A node remembers its runtime."""

import pytest

from hushkube.base.errors import FatalError
from hushkube.node.runtimes.record import load_record
from tests.rigs.nodes import (
    container,
    processes,
    running_node,
    shared_folder,
    started,
)


async def test_a_change_of_runtime_first_stops_the_old_pods_gracefully(tmp_path):
    mounts, volumes = shared_folder(tmp_path / "shared")
    script = f"trap 'touch /shared/asked; exit' TERM; echo started; sleep 999 & wait; : {tmp_path}"
    async with running_node(tmp_path, "process", keep_pods=True) as pods:
        await pods.run("a", container(script, **mounts), **volumes)
        await started(pods, "a")
        await pods.agent.cancel()
        pods.agent.start(runtime="hollow")
        await pods.run("simulated")
        await pods.until("simulated")
        assert (tmp_path / "shared/asked").exists() and not processes(f": {tmp_path}")


@pytest.mark.parametrize(
    ("traces", "runtime"),
    [
        ((), "hollow"),
        (("pods",), "process"),
        (("pods", "containerd"), "containerd"),
        (("pods/u/runs/main.0/run.json", "containerd"), "process"),
    ],
)
def test_the_runtime_of_a_folder_of_the_first_release_is_known_by_its_traces(tmp_path, traces, runtime):
    assert load_record(tmp_path) is None
    for name in ("format", *traces):
        (tmp_path / "node" / name).mkdir(parents=True)
    assert load_record(tmp_path).chosen_runtime == runtime


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ('{"format": 2}', "from a newer hushkube"),
        ('{"format": 1, "runtime": "later", "chosenRuntime": "later"}', 'the runtime "later", from a newer hushkube'),
        ("{", "is damaged"),
    ],
)
def test_a_record_of_another_format_is_refused(tmp_path, content, why):
    (tmp_path / "node").mkdir()
    (tmp_path / "node/node.json").write_text(content)
    with pytest.raises(FatalError, match=why):
        load_record(tmp_path)
