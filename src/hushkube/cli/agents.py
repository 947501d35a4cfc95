"""What `node` and `hollow` share: the flags that describe a node, and the way to the cluster."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import click

from hushkube.cli.options import F

if TYPE_CHECKING:
    from hushkube.base.env import Env
    from hushkube.client.credentials import Credentials
    from hushkube.client.http import HttpClient
    from hushkube.node.settings import Uplink

    Companion = Callable[[HttpClient, Env], Coroutine[Any, Any, None]]
    """Work that goes on for as long as the uplink is open."""

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def server_option(meaning: str) -> Callable[[F], F]:
    return click.option("--server", "servers", metavar="URL,...", multiple=True, callback=_servers, help=meaning)


def shape_options(command: F) -> F:
    """Gives `capacity`, `labels` and `taints`."""
    listed = (
        ("--capacity", "NAME=AMOUNT,...", _capacity, "Resources to offer, such as cpu=4,memory=16Gi,pods=250."),
        ("--labels", "KEY=VALUE,...", _labels, "Labels for a Node that does not exist yet."),
        ("--taints", "KEY[=VALUE]:EFFECT,...", _taints, "Taints for a Node that does not exist yet."),
    )
    for flag, shape, parse, meaning in reversed(listed):
        command = click.option(flag, metavar=shape, multiple=True, callback=parse, help=meaning)(command)
    return command


def zones_option(command: F) -> F:
    meaning = "Dealt to the nodes in turn."
    return click.option("--zones", metavar="ZONE,...", multiple=True, callback=_zones, help=meaning)(command)


def node_options(command: F) -> F:
    """Gives `servers`, `capacity`, `labels`, `taints` and `heartbeat`."""
    command = click.option(
        "--heartbeat",
        type=click.Choice(["link", "lease"]),
        default="link",
        show_default=True,
        help="`lease` uses watches, patches and a renewed Lease, as with a server that has no link.",
    )(command)
    command = shape_options(command)
    return server_option("The cluster's servers, in place of the kubeconfig's. On failure, the next is used.")(command)


def devices_option(flag: str, meaning: str) -> Callable[[F], F]:
    meaning += " For example, gpu.example.com=8,model=a100,memory=80Gi. May be repeated."
    return click.option(flag, metavar="DRIVER=N,...", multiple=True, callback=_devices, help=meaning)


def entries(values: Sequence[str]) -> Iterator[str]:
    """A list may be given with commas, by repeating its flag, or both."""
    return (entry.strip() for value in values for entry in value.split(",") if entry.strip())


def checked(text: str, faults: Sequence[str]) -> str:
    if faults:
        raise click.BadParameter(f"{text!r}: {faults[0]}")
    return text


def node_name(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    from hushkube.api.values.names import dns_subdomain

    return None if name is None else checked(name, dns_subdomain(name))


def label_value(text: str) -> str:
    from hushkube.api.values import names

    return checked(text, names.label_value(text))


@asynccontextmanager
async def uplink_to(credentials: Credentials, program: str, *companions: Companion) -> AsyncIterator[Uplink]:
    from hushkube import __version__
    from hushkube.base.env import Env
    from hushkube.base.tasks import background
    from hushkube.client.http import connect
    from hushkube.client.servers import follow_servers
    from hushkube.link.websocket import WebSocketDialer
    from hushkube.node.settings import Uplink

    env = Env()
    async with (
        connect(credentials, env, f"{program}/{__version__}") as client,
        background(follow_servers(client, client.transport.servers), *(run(client, env) for run in companions)),
    ):
        yield Uplink(
            client,
            WebSocketDialer(client),
            env,
            credentials.server,
            credentials.ca_pem,
            servers=client.transport.servers,
        )


def _servers(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    urls = tuple(entry.rstrip("/") if "://" in entry else f"https://{entry}" for entry in entries(values))
    for url in urls:
        parts = re.fullmatch(r"https://(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?(?:/[\w./-]*)?", url, re.ASCII)
        if not parts or not 0 < int(parts[1] or 443) < 65536:
            raise click.BadParameter(f"{url!r} is not an address such as https://192.0.2.1:6443")
    return urls


def _devices(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    if values:
        from hushkube.node.runtimes.hollow.devices import parse_drivers

        try:
            parse_drivers(values)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
    return tuple(values)


def _zones(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(label_value, entries(values)))


def _pairs(values: Sequence[str]) -> Iterator[tuple[str, str]]:
    from hushkube.api.values.names import qualified_name

    for entry in entries(values):
        key, _, value = entry.partition("=")
        yield checked(key, qualified_name(key)), value


def _labels(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    return {key: label_value(value) for key, value in _pairs(values)}


def _capacity(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    from hushkube.api.values.quantity import parse_quantity

    capacity = dict(_pairs(values))
    for name, text in capacity.items():
        try:
            amount = parse_quantity(text)
        except ValueError:
            raise click.BadParameter(f"{name}={text}: give an amount such as 4, 500m or 16Gi") from None
        if amount < 0 or (amount.denominator != 1 and (name == "pods" or "/" in name)):
            raise click.BadParameter(f"{name}={text}: the amount must be {'whole' if amount > 0 else 'positive'}")
    return capacity


def _taints(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> tuple[dict[str, str], ...]:
    taints = {}
    for entry in entries(values):
        pair, _, effect = entry.rpartition(":")
        if not pair or effect not in _EFFECTS:
            raise click.BadParameter(f"{entry!r} must be a key, a colon and one of {', '.join(_EFFECTS)}")
        key, value = next(_pairs([pair]))
        taints[key, effect] = {"key": key, "effect": effect} | ({"value": label_value(value)} if value else {})
    return tuple(taints.values())
