"""`hushkube node`"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Coroutine
from dataclasses import replace
from ipaddress import IPv4Address, ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from hushkube.cli.agents import node_name, node_options, uplink_to
from hushkube.cli.options import default_data_dir, kubeconfig_option
from hushkube.cli.runtimes import runnable, runtime_options, with_runtime
from hushkube.node.runtimes.table import RUNTIMES

if TYPE_CHECKING:
    import asyncio

    from hushkube.cli.agents import Companion
    from hushkube.client.credentials import Credentials

IDENTITY = "identity"
"""The folder, inside the data folder, of a joined node's credentials."""


class _Login(NamedTuple):
    name: str
    credentials: Credentials
    companions: tuple[Companion, ...] = ()


def _shaped(pattern: str, shape: str) -> Callable[[click.Context, click.Parameter, str], str]:
    def check(context: click.Context, parameter: click.Parameter, text: str) -> str:
        if text and not re.fullmatch(pattern, text):
            raise click.BadParameter(f"it must be {shape}, as `hushkube join-token` prints it")
        return text

    return check


def _own_address(context: click.Context, parameter: click.Parameter, address: IPv4Address | None) -> str:
    if address is not None and (address.is_unspecified or address.is_multicast):
        raise click.BadParameter(f"{address} is not the address of one machine")
    return str(address or "")


@click.command("node")
@kubeconfig_option
@click.option(
    "--token",
    default="",
    callback=_shaped(r"[a-z0-9]{6}\.[a-z0-9]{16}", "6 letters or digits, a dot and 16 more"),
    help="Join with this token, in place of a kubeconfig. Once joined, the node needs it no more.",
)
@click.option(
    "--ca-hash",
    default="",
    metavar="sha256:HEX",
    callback=_shaped("sha256:[0-9a-f]{64}", "sha256: and 64 hexadecimal digits"),
    help="The CA that a server must prove to have before it is sent the token.",
)
@click.option("--name", callback=node_name, help="Default: the name under which it joined, or this machine's.")
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="For its state, volumes and static pods (DIR/manifests). Default: nodes/NAME in the default data folder.",
)
@click.option("--runtime", type=click.Choice(list(RUNTIMES)), help="Default: as last time, and process at first.")
@click.option(
    "--bind",
    type=ip_address,
    callback=lambda _context, _option, address: str(address),
    default="127.0.0.1",
    show_default=True,
    metavar="ADDR",
    help="Where node ports, load balancers and host ports listen.",
)
@click.option(
    "--address",
    type=IPv4Address,
    callback=_own_address,
    metavar="IP",
    help="The node's own address. Default: the one that routes to the server.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="Where a node with no link listens for logs and exec. Default: any free port.",
)
@runtime_options
@node_options
def command(
    kubeconfigs: tuple[Path, ...],
    servers: tuple[str, ...],
    token: str,
    ca_hash: str,
    name: str | None,
    data_dir: Path | None,
    address: str,
    runtime: str | None,
    **described: Any,
) -> None:
    """Run one node agent."""
    from hushkube.base.foreground import run_until_stopped
    from hushkube.base.terminal import say
    from hushkube.client.kubeconfig import load_kubeconfig
    from hushkube.node.launch import NodeSettings, run_node
    from hushkube.node.status.machine import address_towards

    usual_name = name or _host_name()
    folder = data_dir or default_data_dir() / "nodes" / usual_name
    joins = _joins(folder, servers, token, ca_hash)
    hide = (*map(_with_its_data_folder, kubeconfigs), default_data_dir())

    async def log_in(settings: NodeSettings) -> _Login:
        await runnable(settings)  # before a token is spent on it
        if joins:
            return await _joined(name, usual_name, folder / IDENTITY, (servers, token, ca_hash))
        return _Login(usual_name, load_kubeconfig(*kubeconfigs).at(servers))

    async def main(stop: asyncio.Event) -> None:
        settings = with_runtime(NodeSettings(usual_name, folder, hide=hide, **described), runtime)
        login = await _unless(stop, log_in(settings))
        if login is None:
            return
        own = address or address_towards((login.credentials.server, *login.credentials.other_servers))
        settings = replace(settings, name=login.name, address=own)
        async with uplink_to(login.credentials, "hushkube-node", *login.companions) as uplink:
            say(f"Node {login.name} ({settings.runtime} runtime) is joining {uplink.server}")
            await run_node(settings, uplink, stop)

    run_until_stopped(main)


def _with_its_data_folder(kubeconfig: Path) -> Path:
    """What pods must not see: a kubeconfig, or the whole data folder if it lies in one."""
    in_a_data_folder = (kubeconfig.parent / "pki").is_dir() and kubeconfig.name == "kubeconfig"
    return kubeconfig.parent if in_a_data_folder else kubeconfig


def _host_name() -> str:
    from hushkube.api.values.names import dns_subdomain

    name = os.uname().nodename.lower()
    faults = dns_subdomain(name)
    if faults:
        raise click.UsageError(f"give --name, since this machine's name {name!r} will not do: {faults[0]}")
    return name


def _joins(folder: Path, servers: tuple[str, ...], token: str, ca_hash: str) -> bool:
    """Whether the node uses credentials of its own, and not a kubeconfig."""
    given = click.get_current_context().get_parameter_source("kubeconfigs") != ParameterSource.DEFAULT
    has_joined = os.path.exists(folder / IDENTITY / "node.pem")
    if given and (token or ca_hash):
        raise click.UsageError("give either --kubeconfig, or --token and --ca-hash")
    if (token or (ca_hash and not has_joined)) and not (token and ca_hash and servers):
        raise click.UsageError("joining needs --server, --token and --ca-hash, as `hushkube join-token` prints them")
    return bool(token) or (has_joined and not given)


async def _joined(name: str | None, usual_name: str, folder: Path, flags: tuple[tuple[str, ...], str, str]) -> _Login:
    from functools import partial

    from hushkube.node.bootstrap.join import JoinSettings, identity_for
    from hushkube.node.bootstrap.requests import keep_renewed

    identity = await identity_for(name, usual_name, folder, JoinSettings(*flags))
    return _Login(identity.name, identity.credentials, (partial(keep_renewed, identity, folder),))


async def _unless(stop: asyncio.Event, work: Coroutine[Any, Any, _Login]) -> _Login | None:
    from hushkube.base.tasks import race

    done: list[_Login] = []

    async def run() -> None:
        done.append(await work)

    await race(run(), stop.wait())
    return done[0] if done else None
