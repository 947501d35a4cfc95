"""The explorer as a function. The rest of it is loaded only when this is called."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from hushkube.base.errors import FatalError
from hushkube.testing.errors import ExplorationError
from hushkube.testing.explorer.results import Exploration


def explore(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    *,
    budget: float | None = None,
    jobs: int | None = None,
    only: Sequence[str] = (),
    replay: str = "",
) -> Exploration:
    """Look for an operator's bugs, as `hushkube explore` does. Raises ExplorationError if that cannot be done.

    `scenario` is a file, or a mapping with the same fields. In a mapping, a step or a check may be a function that
    takes the Cluster. `budget` is in seconds. `only` has patterns such as `kill-*` for the IDs to try.
    """
    __tracebackhide__ = True
    from hushkube.testing.explorer.scenario_file import read_scenario
    from hushkube.testing.explorer.search import Explorer

    if (budget is not None and not budget > 0) or (jobs is not None and jobs < 1):
        raise ValueError("budget and jobs must be above zero")
    try:
        explorer = Explorer(read_scenario(scenario), jobs, lambda progress: None)
    except FatalError as error:
        raise ExplorationError(str(error)) from None
    if not replay:
        return explorer.explore(budget, [only] if isinstance(only, str) else only)
    with explorer.replay(replay) as (exploration, _):
        return exploration
