"""Lists of resources, and the requests and limits of a container or a whole pod."""

from collections.abc import Mapping
from fractions import Fraction

from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Faults, Rulebook
from hushkube.api.status import forbidden, invalid, required, unsupported
from hushkube.api.values import names as formats
from hushkube.api.values.quantity import format_quantity, milli, parse_quantity

book = Rulebook("core.v1")

CONTAINER_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


@book.fill("ResourceRequirements VolumeResourceRequirements ResourceQuotaSpec NodeStatus PersistentVolumeSpec")
def _round_up_to_thousandths(struct: Draft) -> None:
    for field in ("limits", "requests", "hard", "capacity", "allocatable"):
        amounts = struct.get(field)
        if not amounts:
            continue
        finer = {name: amount for name, amount in amounts.items() if amount.endswith(("u", "n"))}
        if finer:
            rounded = {name: format_quantity(Fraction(milli(a), 1000), binary=False) for name, a in finer.items()}
            struct[field] = amounts | rounded


def amount_faults(name: str, amount: str) -> Faults:
    yield from c.non_negative_quantity(amount)
    if (is_extended(name) or name == "pods") and parse_quantity(amount).denominator != 1:
        yield invalid("", amount, "must be an integer")


def container_resource_name(name: str) -> Faults:
    yield from c.qualified_name(name)
    if "/" not in name and name not in CONTAINER_RESOURCES and not name.startswith("hugepages-"):
        yield invalid("", name, "must be a standard resource type or fully qualified")
    elif is_extended(name) and (name.startswith("requests.") or formats.qualified_name(f"requests.{name}")):
        yield invalid("", name, "doesn't follow extended resource name standard")


def container_resources(amounts: Mapping[str, str]) -> Faults:
    for name, amount in amounts.items():
        yield from c.under(f"[{name}]", (*container_resource_name(name), *amount_faults(name, amount)))


book.fields("ResourceRequirements", limits=container_resources, requests=container_resources)


@book.check("ResourceRequirements")
def _requests_fit_limits(resources: Object) -> Faults:
    limits = resources.get("limits", EMPTY)
    requests = resources.get("requests", EMPTY)
    for name, amount in requests.items():
        exact = is_extended(name) or name.startswith("hugepages-")
        if name not in limits:
            if exact:
                yield required("limits", "Limit must be set for non overcommitable resources")
        elif exact and parse_quantity(amount) != parse_quantity(limits[name]):
            yield invalid("requests", amount, f"must be equal to {name} limit of {limits[name]}")
        elif parse_quantity(amount) > parse_quantity(limits[name]):
            yield invalid("requests", amount, f"must be less than or equal to {name} limit of {limits[name]}")
    names = limits.keys() | requests.keys()
    if any(name.startswith("hugepages-") for name in names) and not names & {"cpu", "memory"}:
        yield forbidden("", "HugePages require cpu or memory")


def _container_requests(spec: Object, name: str) -> Fraction:
    """The most that a pod's containers ask for at any one time."""
    running = Fraction(0)
    peak = Fraction(0)
    for container in spec.get("initContainers", ()):
        amount = parse_quantity(container["resources"].get("requests", EMPTY).get(name, "0"))
        peak = max(peak, running + amount)
        running += amount if container.get("restartPolicy") == "Always" else 0
    main = (container["resources"].get("requests", EMPTY).get(name, "0") for container in spec["containers"] or ())
    return max(peak, running + sum(map(parse_quantity, main)))


def with_pod_requests(spec: Object) -> Object:
    """A pod with limits of its own asks for what its containers do, or else for those limits."""
    resources = spec["resources"]
    totals = {name: _container_requests(spec, name) for name in ("cpu", "memory")}
    summed = {name: format_quantity(total, binary=name == "memory") for name, total in totals.items() if total}
    return {**resources, "requests": resources["limits"] | summed | resources.get("requests", EMPTY)}


def pod_level_faults(spec: Object) -> Faults:
    for side in ("requests", "limits"):
        for name, amount in spec.get("resources", EMPTY).get(side, EMPTY).items():
            if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
                yield unsupported(f"resources.{side}[{name}]", name, ("cpu", "hugepages-", "memory"))
            elif (
                side == "requests"
                and name in ("cpu", "memory")
                and parse_quantity(amount) < _container_requests(spec, name)
            ):
                yield invalid(f"resources.requests[{name}]", amount, "must be at least the containers' requests")
