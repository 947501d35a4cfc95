"""From claims and the pools that one node can reach to the claims' allocations. There is no I/O."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence

from hushkube.api.objects import EMPTY, Object, dig, key_of
from hushkube.api.semantics.device_claims import DeviceId, alternatives_of, requests_of
from hushkube.api.values.device_names import MAX_DEVICES_PER_CLAIM
from hushkube.scheduler.devices.effort import Effort
from hushkube.scheduler.devices.inventory import Device, Pool
from hushkube.scheduler.devices.search import AllocationError, Candidate, Choice, Constraint, Option, find_devices
from hushkube.scheduler.devices.selectors import Selectors, Verdict


def _title(claim: Object) -> str:
    return f"claim {'/'.join(key_of(claim))}"


def _applies(item: Object, name: str) -> bool:
    """Whether a constraint or a configuration is for the request or subrequest of this name."""
    named = item.get("requests")
    return not named or name in named or name.partition("/")[0] in named


class Allocator:
    """Allocates the unallocated claims of one pod, all or none."""

    def __init__(
        self, claims: Sequence[Object], classes: Mapping[str, Object], selectors: Selectors, effort: Effort
    ) -> None:
        """`classes` has the spec of each DeviceClass that the claims name."""
        self.claims = claims
        self._classes = classes
        self._selectors = selectors
        self._effort = effort

    def choose(self, pools: Sequence[Pool], in_use: Container[DeviceId]) -> list[Choice] | None:
        """None if there are not enough devices. Raises AllocationError and TooMuchEffort."""
        self._effort.begin_node()
        requests = []
        for position, claim in enumerate(self.claims):
            for number, constraint in enumerate(dig(claim, "spec", "devices", "constraints") or ()):
                if "matchAttribute" not in constraint:
                    why = "empty constraint (unsupported constraint type?)"
                    raise AllocationError(f"{_title(claim)}, constraint #{number}: {why}")
            own = [list(self._options(position, request, pools, in_use)) for request in requests_of(claim)]
            least = sum(min((option.needed for option in options), default=0) for options in own)
            if least > MAX_DEVICES_PER_CLAIM:
                why = f"number of requested devices {least} exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
                raise AllocationError(f"{_title(claim)}: {why}")
            requests += own
        return find_devices(requests, self._effort)

    def allocations(self, choices: Sequence[Choice]) -> list[Object]:
        """The `status.allocation` of each claim."""
        return [
            self._allocation(claim, [choice for choice in choices if choice.option.claim == position])
            for position, claim in enumerate(self.claims)
        ]

    def may_want(self, device: Device) -> bool:
        """Whether the device can make a difference to these claims. Raises TooMuchEffort."""
        return any(
            self._verdict(claim, alternative, device)
            for claim in self.claims
            for request in requests_of(claim)
            for _, alternative in alternatives_of(request)
        )

    def _options(
        self, position: int, request: Object, pools: Sequence[Pool], in_use: Container[DeviceId]
    ) -> Iterator[Option]:
        claim = self.claims[position]
        for name, wanted in alternatives_of(request):
            taken = () if wanted.get("adminAccess") else in_use
            if wanted["allocationMode"] == "All":
                every = list(self._all_selected(claim, name, wanted, pools))
                needed = len(every)
                candidates = [each for each in every if each.device.id not in taken]
            else:
                needed = wanted["count"]
                candidates = list(self._candidates(claim, wanted, pools, taken))
            constraints = [
                Constraint(position, number, constraint["matchAttribute"])
                for number, constraint in enumerate(claim["spec"]["devices"].get("constraints", ()))
                if _applies(constraint, name)
            ]
            yield Option(position, name, wanted, needed, candidates, constraints)

    def _candidates(
        self, claim: Object, wanted: Object, pools: Sequence[Pool], taken: Container[DeviceId]
    ) -> Iterator[Candidate]:
        for pool in pools:
            repeated = pool.repeated_name()
            if repeated:
                yield Candidate(pool.devices[0], f"pool {pool.name} is invalid: duplicate device name {repeated}")
                continue
            for device in pool.devices:
                verdict = device.id not in taken and self._verdict(claim, wanted, device)
                if verdict:
                    yield Candidate(device, verdict if isinstance(verdict, str) else "")

    def _all_selected(self, claim: Object, name: str, wanted: Object, pools: Sequence[Pool]) -> Iterator[Candidate]:
        for pool in pools:
            if not pool.is_complete or pool.repeated_name():
                state = "invalid" if pool.is_complete else "being updated"
                why = f"asks for all devices, but resource pool {pool.driver}/{pool.name} is currently {state}"
                raise AllocationError(f"{_title(claim)}, request {name.rpartition('/')[2]}: {why}")
        for candidate in self._candidates(claim, wanted, pools, ()):
            if candidate.error:
                raise AllocationError(candidate.error)
            yield candidate

    def _verdict(self, claim: Object, wanted: Object, device: Device) -> Verdict:
        class_name = wanted["deviceClassName"]
        verdict = self._selectors.verdict(self._classes[class_name].get("selectors", ()), device)
        if verdict is not True:
            return verdict and f"class {class_name}: {verdict}"
        verdict = self._selectors.verdict(wanted.get("selectors", ()), device)
        return f"{_title(claim)}: {verdict}" if isinstance(verdict, str) else verdict

    def _allocation(self, claim: Object, choices: Sequence[Choice]) -> Object:
        chosen = {choice.option.name: choice.option.request for choice in choices}
        by_class: dict[str, list[str]] = {}
        for name, wanted in chosen.items():
            by_class.setdefault(wanted["deviceClassName"], []).append(name)
        config = [
            {"source": "FromClass", "requests": names, **each}
            for class_name, names in by_class.items()
            for each in self._classes[class_name].get("config", ())
        ]
        for each in dig(claim, "spec", "devices", "config") or ():
            times = sum(_applies(each, name) for name in chosen) if "requests" in each else 1
            config += [{"source": "FromClaim", **each}] * times  # upstream repeats it for each request
        devices = {"results": list(map(_result, choices)), "config": config}
        selector = _node_selector([choice.device for choice in choices])
        allocation = {"devices": {field: items for field, items in devices.items() if items}}
        return {**allocation, "nodeSelector": selector} if selector else allocation


def _result(choice: Choice) -> Object:
    driver, pool, name = choice.device.id
    result = {"request": choice.option.name, "driver": driver, "pool": pool, "device": name}
    return {**result, "adminAccess": True} if choice.option.has_admin_access else result


def _node_selector(devices: Sequence[Device]) -> Object | None:
    """For the nodes that reach all of the devices."""
    term: dict[str, list[Object]] = {}
    for device in devices:
        if device.node_name:
            named = {"key": "metadata.name", "operator": "In", "values": [device.node_name]}
            return {"nodeSelectorTerms": [{"matchFields": [named]}]}
        for own in (device.node_selector or EMPTY).get("nodeSelectorTerms", ())[:1]:
            for field, requirements in own.items():
                merged = term.setdefault(field, [])
                merged += [requirement for requirement in requirements if requirement not in merged]
    return {"nodeSelectorTerms": [term]} if term else None
