"""The bound on the work that allocating devices may take. It is counted and not timed, so results repeat."""

MAX_PER_NODE = 1_500_000
"""In units of CEL's cost, each about a microsecond of work. It leaves room for the costliest selector."""
MAX_PER_POD = 3_000_000
"""For all nodes together."""
LEAST_PER_NODE = 2_000
"""What each further node still gets, which is enough for a plain request."""


class TooMuchEffort(Exception):
    """The work for one node has been given up."""


class Effort:
    """What is left for the pod that is being scheduled, and for the node that is being tried."""

    def __init__(self) -> None:
        self._for_pod = MAX_PER_POD
        self._for_node = MAX_PER_NODE

    @property
    def is_used_up(self) -> bool:
        return self._for_pod <= 0

    def begin_pod(self) -> None:
        self._for_pod = MAX_PER_POD

    def begin_node(self) -> None:
        self._for_node = min(max(self._for_pod, LEAST_PER_NODE), MAX_PER_NODE)

    def spend(self, amount: int) -> None:
        """Raises TooMuchEffort."""
        self._for_pod -= amount
        self._for_node -= amount
        if self._for_node < 0:
            raise TooMuchEffort
