"""The runtimes by name. To add one, add a row here and a package with a `driver` module.

`hushkube --help` reads this table, so it imports nothing heavy: a driver is loaded only when its runtime is used.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager

    from hushkube.base.errors import FatalError
    from hushkube.node.sandbox.protocol import Runtime
    from hushkube.node.settings import NodeSettings, Uplink
    from hushkube.node.status.machine import Machine


class RuntimeDriver(Protocol):
    """The functions of a runtime's `driver` module. The module itself must load on any system."""

    async def refusal(self, settings: NodeSettings) -> FatalError | None:
        """Why this system cannot run the node, with the cure. None if it can."""

    def warning(self, settings: NodeSettings) -> str | None:
        """What pods will have to do without on this system, with the cure."""

    def open_runtime(
        self, settings: NodeSettings, uplink: Uplink
    ) -> AbstractAsyncContextManager[tuple[Machine, Runtime]]:
        """Set the runtime up. Unless `keep_pods` is set, no container is left after the block."""

    def may_have_pods(self, state: Path) -> bool:
        """Whether an earlier agent with this state folder may have left containers running."""


class RuntimeInfo(NamedTuple):
    """What can be known of a runtime without loading it."""

    package: str
    """Under `hushkube.node.runtimes`."""
    flags: tuple[str, ...] = ()
    """Those that it accepts, of the flags that only some runtimes do."""
    simulated: bool = False
    """Its pods run nothing and keep no files, so one process can hold a whole fleet of its nodes."""
    hollow_fallback: bool = False
    """Whether `up` starts a hollow node in its place on a system that refuses it."""
    max_test_nodes: int = 0
    """How many of its nodes a test cluster may have. With none, `run`, `bench` and `Cluster` do not offer it."""
    recognizes: Callable[[Path], bool] = lambda state: False
    """Whether it wrote a state folder of the first release, which named no runtime. The first row to say so counts."""

    def driver(self) -> RuntimeDriver:
        return cast("RuntimeDriver", import_module(f"hushkube.node.runtimes.{self.package}.driver"))


def _has_process_files(state: Path) -> bool:
    if (state / "containerd").exists():
        return any(state.glob("pods/*/runs/*/run.json"))
    return (state / "pods").exists()


DEFAULT_RUNTIME = "process"
HOLLOW = "hollow"
HOST_NETWORKS = ("machine", "node")
"""The values of `--host-network`."""

RUNTIMES = {
    "process": RuntimeInfo(
        "process",
        flags=("--no-sandbox", "--host-network"),
        hollow_fallback=True,
        max_test_nodes=16,
        recognizes=_has_process_files,
    ),
    "containerd": RuntimeInfo(
        "cri",
        flags=("--import-image", "--cri-socket"),
        recognizes=lambda state: (state / "containerd").exists(),
    ),
    "image": RuntimeInfo("image", flags=("--import-image", "--host-network"), max_test_nodes=16),
    HOLLOW: RuntimeInfo(
        "hollow",
        flags=("--no-sandbox",),
        simulated=True,
        max_test_nodes=10_000,
        recognizes=lambda state: True,
    ),
}

TEST_RUNTIMES = sorted(name for name, runtime in RUNTIMES.items() if runtime.max_test_nodes)
"""Those that a test cluster can have."""


def runtimes_using(flag: str) -> str:
    """The runtimes on which a flag has an effect, in words."""
    return " or ".join(name for name, runtime in RUNTIMES.items() if flag in runtime.flags and not runtime.simulated)
