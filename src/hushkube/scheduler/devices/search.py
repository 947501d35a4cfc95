"""The search for devices that satisfy all of a pod's requests at once. It finds what upstream's would find first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hushkube.api.objects import Object
from hushkube.api.semantics.device_claims import DeviceId
from hushkube.api.values.device_names import MAX_DEVICES_PER_CLAIM
from hushkube.scheduler.devices.effort import Effort
from hushkube.scheduler.devices.inventory import Device

EFFORT_PER_STEP = 10
"""Besides one for each candidate that the step looks at."""


class AllocationError(Exception):
    """A claim, a class or a pool is at fault. As upstream, the pod then goes to no node at all."""


class Candidate(NamedTuple):
    """A device that a request's selectors select, or on which one of them fails."""

    device: Device
    error: str = ""
    """It counts only if the search gets as far as this device."""


class Constraint(NamedTuple):
    """All devices under it must have the same value of the attribute."""

    claim: int
    position: int
    attribute: str


class Option(NamedTuple):
    """One way to satisfy a request: the request itself, or one of its subrequests."""

    claim: int
    """The position of its claim among the pod's."""
    name: str
    request: Object
    needed: int
    candidates: Sequence[Candidate]
    constraints: Sequence[Constraint]

    @property
    def has_admin_access(self) -> bool:
        return bool(self.request.get("adminAccess"))


class Choice(NamedTuple):
    """A device that is given to a request."""

    option: Option
    device: Device


def find_devices(requests: Sequence[Sequence[Option]], effort: Effort) -> list[Choice] | None:
    """Each request has its options, the most wanted first. Raises AllocationError and TooMuchEffort."""
    if _has_too_few(requests):
        return None
    search = _Search(effort)
    open_requests: list[Iterator[bool]] = []  # a stack, since a pod may have more requests than Python has frames
    while len(open_requests) < len(requests):
        open_requests.append(search.satisfy(requests[len(open_requests)]))
        while not next(open_requests[-1], False):
            open_requests.pop()
            if not open_requests:
                return None
    return search.choices


def _has_too_few(requests: Sequence[Sequence[Option]]) -> bool:
    """The common way to fail, which a search would take long to prove."""
    if any(candidate.error for options in requests for option in options for candidate in option.candidates):
        return False
    needed = 0
    devices: set[DeviceId] = set()
    for options in requests:
        possible = [option for option in options if 0 < option.needed <= len(option.candidates)]
        if not possible:
            return True
        if not possible[0].has_admin_access:
            needed += min(option.needed for option in possible)
            devices.update(candidate.device.id for option in possible for candidate in option.candidates)
    return needed > len(devices)


class _Search:
    """Its generators yield with `choices` extended in one more way, and take that back when they are resumed."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self.choices: list[Choice] = []
        self._values: dict[Constraint, Object | None] = {}

    def satisfy(self, options: Sequence[Option]) -> Iterator[bool]:
        for option in options:
            of_claim = [choice for choice in self.choices if choice.option.claim == option.claim]
            rivals = of_claim if option.has_admin_access else self.choices
            taken = {choice.device.id for choice in rivals}
            self._effort.spend(len(self.choices) + len(option.candidates))
            if 0 < option.needed <= MAX_DEVICES_PER_CLAIM - len(of_claim):
                free = [candidate for candidate in option.candidates if candidate.device.id not in taken]
                yield from self._choose(option, free, option.needed)

    def _choose(self, option: Option, candidates: Sequence[Candidate], needed: int) -> Iterator[bool]:
        """Each set of devices is tried in only one order."""
        if not needed:
            yield True
            return
        self._effort.spend(EFFORT_PER_STEP + len(candidates) * (1 + 2 * len(option.constraints)))
        suitable = [each for each in candidates if each.error or self._meets_constraints(option, each.device)]
        for position, (device, error) in enumerate(suitable):
            if error:
                raise AllocationError(error)
            if len(suitable) - position < needed:
                continue
            first_under = [constraint for constraint in option.constraints if constraint not in self._values]
            self._values.update({constraint: device.attribute(constraint.attribute) for constraint in first_under})
            self.choices.append(Choice(option, device))
            self._effort.spend(EFFORT_PER_STEP)
            yield from self._choose(option, suitable[position + 1 :], needed - 1)
            self.choices.pop()
            for constraint in first_under:
                del self._values[constraint]

    def _meets_constraints(self, option: Option, device: Device) -> bool:
        for constraint in option.constraints:
            value = device.attribute(constraint.attribute)
            if value is None or value != self._values.get(constraint, value):
                return False
        return True
