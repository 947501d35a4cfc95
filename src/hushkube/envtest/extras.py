"""What envtest cannot do, and `HUSHKUBE_ENVTEST` switches on."""

from __future__ import annotations

from typing import NamedTuple

from hushkube.base.errors import FatalError
from hushkube.controllers.names import NAMES
from hushkube.envtest.program import EXTRAS_VARIABLE, items_of
from hushkube.node.runtimes.table import RUNTIMES

_WORDS = "gc, controllers, nodes=N, faults and the names of controllers"
_COLLECTORS = frozenset({"garbagecollector", "namespace", "pv-protection", "pvc-protection"})
"""Without the last two, a claim's finalizer would keep it, and its namespace, for ever."""


class Extras(NamedTuple):
    """What runs beside the API."""

    controllers: frozenset[str] = frozenset()
    nodes: int = 0
    faults: bool = False
    """Whether administrators may inject failures and advance the clock."""


def parse_extras(text: str) -> Extras:
    """From a list such as `gc,nodes=3`. Raises FatalError."""
    extras = Extras()
    for word in items_of(text):
        if word == "gc":
            extras = extras._replace(controllers=extras.controllers | _COLLECTORS)
        elif word == "controllers":
            extras = extras._replace(controllers=NAMES)
        elif word in NAMES:
            extras = extras._replace(controllers=extras.controllers | {word})
        elif word == "faults":
            extras = extras._replace(faults=True)
        elif word.partition("=")[0] == "nodes":
            extras = extras._replace(nodes=_node_count(word))
        else:
            raise FatalError(f"{EXTRAS_VARIABLE} has {word!r}, but takes {_WORDS}")
    return extras


def _node_count(word: str) -> int:
    count = "1" if word == "nodes" else word.removeprefix("nodes=")
    most = RUNTIMES["hollow"].max_test_nodes
    if not count.isdecimal() or len(count) > len(str(most)) or int(count) > most:
        raise FatalError(f"{EXTRAS_VARIABLE} has {word!r}, but the number of nodes must be from 0 to {most}")
    return int(count)
