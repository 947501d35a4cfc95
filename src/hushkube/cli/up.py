"""The flags of `hushkube up`."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from hushkube.cli.agents import devices_option
from hushkube.cli.node_groups import node_groups_option
from hushkube.cli.options import DURATION, F, default_data_dir
from hushkube.cli.runtimes import host_network_option, runtime_options
from hushkube.cli.stores import StoreChoice, store_options
from hushkube.node.runtimes.table import RUNTIMES

if TYPE_CHECKING:
    import asyncio

    from hushkube.node.declared.groups import NodeGroup

MAX_LOCAL_NODES = 16


class UpOptions(NamedTuple):
    """The parsed flags of `hushkube up`."""

    data_dir: Path
    port: int
    bind: str
    advertise_address: str | None
    runtime: str | None
    nodes: int
    hollow_nodes: int
    hollow_devices: tuple[str, ...]
    node_groups: tuple[NodeGroup, ...]
    kwok_nodes: bool
    filename: tuple[str, ...]
    store: StoreChoice
    controllers: str
    enable_admission_plugins: tuple[str, ...]
    disable_admission_plugins: tuple[str, ...]
    ingress: bool
    no_ingress: bool
    ingress_ports: tuple[int, int] | None
    audit_log: Path | None
    testing: bool
    eviction_delay: float
    beat: float
    redial_grace: float
    silence: float
    settle: float
    settle_limit: float
    lease_grace: float
    orphan_delay: float
    ready_fd: int | None
    """From `hushkube start`, which waits for a byte on this descriptor."""
    node: dict[str, Any]
    """Fields of the local node's settings."""

    @property
    def has_ingress(self) -> bool:
        """Under `start` it is on by default."""
        return not self.no_ingress and (self.ingress or self.ingress_ports is not None or self.ready_fd is not None)

    def controller_names(self) -> frozenset[str]:
        from hushkube.controllers.names import select

        return select(self.controllers)


def _duration(name: str, default: str, meaning: str) -> Callable[[F], F]:
    return click.option(name, type=DURATION, default=default, show_default=True, help=meaning)


def _plugins(name: str, meaning: str) -> Callable[[F], F]:
    def split(context: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(",".join(lists).replace(",", " ").split())

    return click.option(name, multiple=True, callback=split, metavar="LIST", help=meaning)


def _address(text: str) -> str:
    address = ipaddress.ip_address(text)
    if address.is_unspecified or address.is_link_local or address.is_multicast:
        raise ValueError(f"nobody can reach a server at {text}")
    return str(address)


def _ports(text: str) -> tuple[int, int]:
    ports = [int(part) for part in text.split(",") if part.strip().isdecimal()]
    if text.count(",") != 1 or len(ports) != 2 or max(ports) > 65535 or ports[0] == ports[1] != 0:
        raise ValueError(f"{text!r} is not two different ports, such as 8080,8443")
    return ports[0], ports[1]


@click.command(short_help="Run a cluster in the foreground.")
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    default=default_data_dir,
    metavar="DIR",
    help="Where the cluster is kept. Default: hushkube in your state folder.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=6443,
    metavar="N",
    help="The API's port; 0 takes any free one. Default: 6443.",
)
@click.option("--bind", default="127.0.0.1", show_default=True, metavar="ADDR", help="The address to listen on.")
@click.option(
    "--advertise-address",
    type=_address,
    metavar="IP",
    help="Where other servers and pods reach this one. Default: the one it listens on, or that leads to etcd.",
)
@click.option(
    "--runtime",
    type=click.Choice([*RUNTIMES, "none"]),
    help="How the local node runs pods; none leaves it out this time. Default: as last time, and process at first.",
)
@click.option(
    "--nodes", type=click.IntRange(1, MAX_LOCAL_NODES), default=1, metavar="N", help="How many local nodes. Default: 1."
)
@click.option("--hollow-nodes", type=click.IntRange(0, 65535), default=0, metavar="N", help="Add N simulated nodes.")
@devices_option("--hollow-devices", "Devices that each of those advertises.")
@node_groups_option
@click.option("--simulate-pods", is_flag=True, help="Run only the chosen pods for real, and simulate all others.")
@click.option("--kwok-nodes", is_flag=True, help="Also simulate the Nodes that have kwok's annotation.")
@click.option(
    "-f",
    "--filename",
    multiple=True,
    metavar="FILE_OR_DIR",
    help="Manifests to apply once ready; - is standard input. May be repeated.",
)
@store_options
@click.option("--controllers", default="*", show_default=True, metavar="LIST", help="Which to run, as in '*,-job'.")
@_plugins("--enable-admission-plugins", "To add, such as OwnerReferencesPermissionEnforcement.")
@_plugins("--disable-admission-plugins", "To leave out, such as PodSecurity.")
@click.option("--ingress", is_flag=True, help="Serve Ingresses of the class hushkube. `start` does so by default.")
@click.option("--no-ingress", is_flag=True, help="Serve none.")
@click.option(
    "--ingress-ports",
    type=_ports,
    metavar="HTTP,HTTPS",
    help="Serve them at these ports; 0 takes any free one. Default: 80,443, or else 8880,8843.",
)
@host_network_option
@runtime_options
@click.option(
    "--audit-log", type=click.Path(path_type=Path), metavar="FILE", help="Add a line to FILE for each request."
)
@click.option("--testing", is_flag=True, help="Let administrators use `hushkube fault` and `hushkube advance`.")
@_duration("--eviction-delay", "300s", "How long pods stay on a lost node, unless they have a toleration of their own.")
@_duration("--beat", "2s", "How often each node's link is pinged.")
@_duration("--redial-grace", "1s", "How long after its link closes a node is marked.")
@_duration("--silence", "8s", "How long a node may say nothing before its pods become unready.")
@_duration("--settle", "8s", "After a start or stall, mark no node until none has attached for this long.")
@_duration("--settle-limit", "120s", "The longest that marking is put off for.")
@_duration("--lease-grace", "50s", "How long a node that renews a Lease, such as a kubelet, may say nothing.")
@_duration("--orphan-delay", "40s", "How long pods outlive their deleted Node.")
@click.option("--ready-fd", type=int, hidden=True)
def command(**flags: Any) -> None:
    """Run a control plane and one local node, in the foreground, until Ctrl-C.

    It keeps its own entries in DIR/kubeconfig up to date, and never touches ~/.kube/config.
    """
    own = {name: flags.pop(name) for name in UpOptions._fields if name != "node"}
    options = UpOptions(**own, node=flags)
    if not 0 < options.beat < options.silence:
        raise click.UsageError("--beat must be above zero and shorter than --silence")
    has_fleet = click.get_current_context().get_parameter_source("hollow_nodes") != click.core.ParameterSource.DEFAULT
    if options.hollow_devices and not has_fleet:
        raise click.UsageError("--hollow-devices needs --hollow-nodes")
    if flags["simulate_pods"] and options.runtime in ("hollow", "none"):
        raise click.UsageError(
            f"--simulate-pods needs a node that can run pods for real, not --runtime {options.runtime}"
        )
    from hushkube.base.foreground import run_until_stopped

    async def main(stop: asyncio.Event) -> None:
        from hushkube.cli.serve import run_cluster

        await run_cluster(options, stop)

    run_until_stopped(main)
