"""`hushkube scale`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hushkube.base.errors import FatalError
from hushkube.base.terminal import say
from hushkube.cli.agents import devices_option, shape_options, zones_option
from hushkube.cli.node_groups import read_groups
from hushkube.cli.options import kubeconfig_option

if TYPE_CHECKING:
    from hushkube.client.credentials import Credentials
    from hushkube.node.declared.groups import NodeGroup


@click.command("scale", short_help="Grow or shrink a group of simulated nodes.")
@click.argument("group", required=False)
@click.option("--nodes", type=click.IntRange(0, 65535), metavar="N", help="How many the group is to have.")
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="Take the node-groups of this file.")
@shape_options
@zones_option
@devices_option("--devices", "Devices that each new node advertises.")
@kubeconfig_option
def command(
    group: str | None, nodes: int | None, config: Path | None, kubeconfigs: tuple[Path, ...], **shape: Any
) -> None:
    """Give GROUP (by default: hollow) N simulated nodes, named GROUP-0 and so on, which the server runs.

    New nodes have the shape that is given, or else that of the group's first node. The others stay as they are.
    With --config, the groups of a config file of `hushkube start` get their sizes and shapes: GROUP, or else all.
    """
    from hushkube.client.kubeconfig import load_kubeconfig
    from hushkube.node.declared.groups import read_group

    if config is not None and any(shape.values()):
        raise click.UsageError("with --config, the shapes come from the file")
    if nodes is None and config is None:
        raise click.UsageError("give --nodes N, or --config FILE")
    if config is not None:
        groups = _configured(config, group, nodes)
    else:
        try:
            groups = [read_group({"name": group or "hollow", "nodes": nodes, **shape})]
        except ValueError as error:
            raise click.UsageError(str(error)) from None
    added = scale(load_kubeconfig(*kubeconfigs), groups)
    if nodes and not added and any(shape.values()):
        say("Only new nodes get the shape that is given. To replace these, scale the group to 0 first.")


def scale(credentials: Credentials, groups: Sequence[NodeGroup]) -> int:
    """Says what has changed, and returns how many nodes were added. Raises FatalError."""
    import asyncio

    from hushkube.api.status import ApiError
    from hushkube.cli.agents import uplink_to
    from hushkube.node.declared.scaling import resize

    async def main() -> int:
        total = 0
        async with uplink_to(credentials, "hushkube-scale") as uplink:
            if not await uplink.dialer.offered():
                raise FatalError(f"{uplink.server} is no hushkube server: use `hushkube hollow` to give it nodes")
            for group in groups:
                added, removed = await resize(uplink.client, group, uplink.env.clock)
                size = "1 node" if group.nodes == 1 else f"{group.nodes} nodes"
                say(f"Group {group.name} has {size}: {len(added)} added, {len(removed)} removed.")
                total += len(added)
        return total

    try:
        return asyncio.run(main())
    except ApiError as error:
        raise FatalError(error.message) from None


def _configured(config: Path, name: str | None, nodes: int | None) -> Sequence[NodeGroup]:
    from msgspec.structs import replace

    from hushkube.base.errors import no_such
    from hushkube.cli.clusters.flags import from_config

    texts = from_config(config).get("node-groups")
    groups = {group.name: group for group in read_groups(texts)} if isinstance(texts, list) else {}
    if not groups:
        raise FatalError(f"{config} has no node-groups")
    if name is None and nodes is not None:
        raise click.UsageError(f"say which group is to have {nodes} nodes: {', '.join(groups)}")
    if name is None:
        return [*groups.values()]
    if name not in groups:
        raise FatalError(f"in {config}, {no_such('group', name, groups)}")
    return [groups[name] if nodes is None else replace(groups[name], nodes=nodes)]
