"""The table of runtimes, whose drivers are named by strings that no type checker follows."""

import inspect
import subprocess
import sys

import pytest

from hushkube.base.errors import FatalError
from hushkube.cli.runtimes import runnable
from hushkube.node.runtimes.table import RUNTIMES, RuntimeDriver
from hushkube.node.settings import NodeSettings


@pytest.mark.parametrize("name", RUNTIMES)
def test_each_driver_has_the_functions_of_the_protocol(name):
    methods = {key: method for key, method in vars(RuntimeDriver).items() if not key.startswith("_")}
    assert "open_runtime" in methods
    for key, method in methods.items():
        function = getattr(RUNTIMES[name].driver(), key)
        assert ["self", *inspect.signature(function).parameters] == list(inspect.signature(method).parameters)
        assert inspect.iscoroutinefunction(function) == inspect.iscoroutinefunction(method)


def test_reading_the_table_loads_no_runtime():
    program = "import sys, hushkube.node.runtimes.table; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60).split())
    own = {name for name in loaded if name.startswith("hushkube.")}
    assert own == {"hushkube.node", "hushkube.node.runtimes", "hushkube.node.runtimes.table"}
    assert "asyncio" not in loaded


async def test_a_new_row_decides_which_flags_its_runtime_accepts(monkeypatch, tmp_path):
    monkeypatch.setitem(RUNTIMES, "new", RUNTIMES["hollow"]._replace(flags=("--import-image",), simulated=False))
    settings = NodeSettings("node", tmp_path, "new", images=(tmp_path,))
    assert await runnable(settings) == settings
    with pytest.raises(FatalError, match="--import-image needs --runtime containerd or image or new"):
        await runnable(NodeSettings("node", tmp_path, "process", images=(tmp_path,)))
    with pytest.raises(FatalError, match=r"--no-sandbox is only for --runtime process$"):
        await runnable(NodeSettings("node", tmp_path, "new", sandbox=False))
