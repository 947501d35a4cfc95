"""The methods of `Cluster` that add and remove hollow nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hushkube.testing.running import ClusterPart


class NodeCalls(ClusterPart):
    """Each of these returns once the controllers have reacted."""

    def add_nodes(
        self,
        count: int = 1,
        *,
        group: str = "node",
        capacity: Mapping[str, str | float] | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Sequence[str | Mapping[str, str]] = (),
        zones: Sequence[str] = (),
        devices: Sequence[str] = (),
    ) -> list[str]:
        """Add hollow nodes named `GROUP-N`, and return their names once they are ready.

        A taint is `KEY[=VALUE]:EFFECT`, or a dict as in a Node. With no shape, they are like the group's first node.
        """
        import msgspec

        from hushkube.node.declared.groups import read_group

        shape = {
            "capacity": capacity or {},
            "labels": labels or {},
            "taints": taints,
            "zones": zones,
            "devices": devices,
        }
        described = msgspec.to_builtins(read_group({"name": group, "nodes": count, **shape}))
        names: list[str] = self._now.host.ask({"add": described, "folder": str(self._now.folder)})["names"]
        return names

    def remove_nodes(self, *names: str) -> None:
        """Delete hollow nodes, and at once their pods."""
        if not all(isinstance(name, str) for name in names):
            raise TypeError("give each name by itself, as in remove_nodes(*names)")
        self._now.host.ask({"remove": names, "folder": str(self._now.folder)})
