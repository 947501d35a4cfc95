"""Running CEL selectors on devices, with the verdicts remembered."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from hushkube.api.cel.budget import MAX_CALL_COST, Budget
from hushkube.api.cel.devices import compile_selector, variables_of
from hushkube.api.cel.errors import CompileError, Stopped
from hushkube.api.cel.program import Program
from hushkube.api.cel.values import type_name
from hushkube.api.objects import Object, dig
from hushkube.scheduler.devices.effort import Effort
from hushkube.scheduler.devices.inventory import Device

MAX_VERDICTS = 100_000
"""With this many, all are forgotten."""
SECONDS_PER_RUN = 2.0
EFFORT_PER_RUN = 30
"""For setting a run up, besides its own cost."""

Verdict = bool | str
"""Whether the device is selected, or else the text of an error."""


@lru_cache(maxsize=256)
def _program(source: str) -> Program:
    return compile_selector(source, stored=True)


def _run(source: str, device: Device, budget: Budget) -> Verdict:
    try:
        result = _program(source).run(variables_of(*msgspec.json.decode(device.description)), budget)
    except CompileError as error:  # an earlier release stored it unchecked
        return f"CEL compile error: {error}"
    except (ValueError, Stopped) as error:
        return f"CEL runtime error: {error}"
    if not isinstance(result, bool):
        return f"CEL runtime error: CEL result of type {type_name(result)} could not be converted to bool"
    return result


class Selectors:
    """Runs each expression once for all devices that are alike."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self._verdicts: dict[tuple[str, bytes], Verdict] = {}

    def verdict(self, selectors: Sequence[Object], device: Device) -> Verdict:
        """That of the first selector which does not select the device. Raises TooMuchEffort."""
        for index, selector in enumerate(selectors):
            verdict = self._verdict(dig(selector, "cel", "expression") or "", device)
            if isinstance(verdict, str):
                return f"selector #{index}: {verdict}"
            if not verdict:
                return False
        return True

    def _verdict(self, source: str, device: Device) -> Verdict:
        key = source, device.description
        if key not in self._verdicts:
            self._effort.spend(EFFORT_PER_RUN)
            if len(self._verdicts) == MAX_VERDICTS:
                self._verdicts.clear()
            allowed = 2 * MAX_CALL_COST  # so that it is the limit of one call that ends a costly run
            budget = Budget(allowed, SECONDS_PER_RUN)
            self._verdicts[key] = _run(source, device, budget)
            self._effort.spend(allowed - budget.left)
        return self._verdicts[key]
