"""The flag `--node-groups`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from hushkube.node.declared.groups import NodeGroup


def read_groups(texts: Sequence[str]) -> tuple[NodeGroup, ...]:
    """Each text is a mapping in YAML. Raises click.BadParameter."""
    if not texts:
        return ()
    from hushkube.api.codecs.yaml_reader import YamlError, read_yaml
    from hushkube.node.declared.groups import read_group

    groups: dict[str, NodeGroup] = {}
    for number, text in enumerate(texts, 1):
        try:
            described = [read_group(value) for value, _ in read_yaml(text.encode())]
        except (YamlError, ValueError) as error:
            raise click.BadParameter(f"group {number}: {error}") from None
        for group in described:
            if groups.setdefault(group.name, group) is not group:
                raise click.BadParameter(f"there are two groups named {group.name}")
    return tuple(groups.values())


node_groups_option = click.option(
    "--node-groups",
    multiple=True,
    callback=lambda _context, _option, texts: read_groups(texts),
    metavar="YAML",
    help="A group of simulated nodes, such as '{name: big, nodes: 5, capacity: {cpu: 96}}'. May be repeated.",
)
