"""Cluster IPs and node ports. The Services themselves are the record of what is taken, so nothing can leak."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from ipaddress import IPv4Address, IPv4Network
from typing import Any, NamedTuple

from hushkube.api.generated.types import Service
from hushkube.api.kinds import IP_ADDRESSES, SERVICE_CIDRS, SERVICES
from hushkube.api.objects import Key, Object, key_of, with_fields
from hushkube.api.semantics.service_ranges import DEFAULT_RANGE, is_allocated, is_usable, networks_of
from hushkube.api.status import InternalError, Invalid, invalid
from hushkube.base.env import Env
from hushkube.registry.call import Attributes
from hushkube.registry.settings import ApiSettings
from hushkube.store.cache import Store
from hushkube.store.log import Claim

_ADDRESS_FIELDS = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")


class _Range(NamedTuple):
    numbers: range
    low: int
    """So many at the start are handed out last, to leave them for those who ask by number."""
    text: str

    @classmethod
    def of(cls, network: IPv4Network) -> _Range:
        addresses = range(int(network.network_address) + 1, int(network.broadcast_address))
        return cls(addresses, min(256, len(addresses) // 16), str(network))


class _Pool:
    """Ranges of addresses or ports, and which Service has each."""

    def __init__(self, what: str, env: Env, is_set_aside: Callable[[int], bool] = lambda number: False) -> None:
        self.ranges: list[_Range] = []
        self._what = what
        self._env = env
        self._is_set_aside = is_set_aside
        self.stored: dict[int, Key] = {}
        self._reserved: dict[int, Key] = {}

    def take(self, attributes: Attributes, wanted: int | None) -> int:
        """Raises ValueError for a number that cannot be had."""
        number = self._any_free() if wanted is None else wanted
        if self.stored.get(number) == attributes.call.key and attributes.old is not None:
            return number  # an imported Service keeps its own, even outside the range
        if not any(number in each.numbers for each in self.ranges):
            raise ValueError(
                f"provided {self._what} is not in the valid range. The range of valid {self._what}s is {self._valid}"
            )
        if (self.stored.get(number) or self._reserved.get(number)) not in (
            None,
            attributes.call.key,
        ) or self._is_set_aside(number):
            raise ValueError(f"provided {self._what} is already allocated")
        if number not in self._reserved:
            self._reserved[number] = attributes.call.key
            attributes.releases.append(lambda: self._reserved.pop(number))
        return number

    @property
    def _valid(self) -> str:
        return ", ".join(each.text for each in self.ranges) or "empty"

    def _any_free(self) -> int:
        for numbers, low, _ in self.ranges:
            high = numbers[low:]
            start = self._env.random.randrange(len(high) or 1)
            for part in (high[start:], high[:start], numbers[:low]):
                for number in part:
                    if number not in self.stored and number not in self._reserved and not self._is_set_aside(number):
                        return number
        raise InternalError(f"failed to allocate a {self._what}: the range {self._valid} is full")


class ServiceAllocator:
    """Gives each Service its cluster IP and node ports."""

    def __init__(self, store: Store, settings: ApiSettings, env: Env) -> None:
        ports = settings.node_ports
        self._store = store
        self._default = IPv4Network(settings.service_range)
        self._addresses = _Pool("IP", env, self._has_own_ip_address)
        self._ports = _Pool("port", env)
        self._ports.ranges = [_Range(ports, len(ports) // 32, f"{ports[0]}-{ports[-1]}")]
        self._ranges_are_stale = True
        store[SERVICE_CIDRS].listen(self._range_changed)
        store[SERVICES].mirror(self._follow)

    def allocate(self, attributes: Attributes, service: Service) -> Service:
        spec: dict[str, Any] = {**service["spec"]}
        old = (attributes.old or {}).get("spec", {})
        if spec.get("type") != "ExternalName":
            self._give_address(attributes, spec, old)
        if spec.get("type") in ("NodePort", "LoadBalancer"):
            self._give_node_ports(attributes, spec, old)
        if self._store.is_shared and any({*taken(spec)} - {*taken(old)} for taken in (_addresses_of, _ports_of)):
            attributes.conditions.append(Claim("services", self._store.revision))
        return with_fields(service, spec=spec)

    def _give_address(self, attributes: Attributes, spec: dict[str, Any], old: Object) -> None:
        address = spec.get("clusterIP") or old.get("clusterIP")
        if address is None and spec.get("clusterIPs"):
            return  # validation says that clusterIP must be given too
        is_selectorless_headless = address == "None" and not spec.get("selector")
        keeps_address = all(spec.get(field) == old.get(field) for field in _ADDRESS_FIELDS)
        if keeps_address and old.get("clusterIP", "None") != "None":
            return  # so an imported Service can be updated although it has an IPv6 address
        policy = spec.setdefault(
            "ipFamilyPolicy",
            old.get("ipFamilyPolicy") or ("RequireDualStack" if is_selectorless_headless else "SingleStack"),
        )
        families = ["IPv4", "IPv6"] if is_selectorless_headless and policy != "SingleStack" else ["IPv4"]
        if not is_selectorless_headless and policy == "RequireDualStack":
            raise _refusal(
                attributes, "spec.ipFamilyPolicy", policy, "this cluster is not configured for dual-stack services"
            )
        if not is_selectorless_headless and "IPv6" in spec.get("ipFamilies", ()):
            raise _refusal(
                attributes,
                f"spec.ipFamilies[{spec['ipFamilies'].index('IPv6')}]",
                "IPv6",
                "not configured on this cluster",
            )
        spec.setdefault("ipFamilies", families)
        if address != "None" and not old.get("clusterIP"):
            if self._ranges_are_stale:
                self._read_ranges()
            try:
                wanted = int(IPv4Address(address)) if address else None
                address = str(IPv4Address(self._addresses.take(attributes, wanted)))
            except ValueError as error:
                field = "spec.clusterIPs" if _is_address(address) else "spec.clusterIPs[0]"
                raise _refusal(attributes, field, [address], f"failed to allocate IP {address}: {error}") from None
        spec["clusterIP"] = address
        if spec.get("clusterIPs") in (None, old.get("clusterIPs")):
            spec["clusterIPs"] = [address]

    def _give_node_ports(self, attributes: Attributes, spec: dict[str, Any], old: Object) -> None:
        ports = spec.get("ports", [])
        named = {port.get("nodePort") for port in ports}
        earlier = {
            port.get("name"): port.get("nodePort") for port in old.get("ports", ()) if port.get("nodePort") not in named
        }
        automatic = spec["type"] == "NodePort" or spec.get("allocateLoadBalancerNodePorts", True)
        by_port: dict[object, int] = {}  # one port served over TCP and UDP gets one node port

        def take(field: str, wanted: int | None) -> int:
            try:
                return self._ports.take(attributes, wanted)
            except ValueError as error:
                raise _refusal(attributes, field, wanted, str(error)) from None

        ports = [with_fields(port, nodePort=port.get("nodePort") or earlier.get(port.get("name"))) for port in ports]
        for index, port in sorted(enumerate(ports), key=lambda entry: "nodePort" not in entry[1]):
            wanted = port.get("nodePort")
            if wanted or automatic:
                number = take(f"spec.ports[{index}].nodePort", wanted or by_port.get(port.get("port")))
                ports[index] = with_fields(port, nodePort=number)
                by_port[port.get("port")] = number
        if ports:
            spec["ports"] = ports
        if spec["type"] == "LoadBalancer" and spec.get("externalTrafficPolicy") == "Local":
            wanted = spec.get("healthCheckNodePort") or old.get("healthCheckNodePort")
            spec["healthCheckNodePort"] = take("spec.healthCheckNodePort", wanted)

    def _range_changed(self, _: object) -> None:
        self._ranges_are_stale = True

    def _read_ranges(self) -> None:
        """The server's own range comes first, unless its ServiceCIDR is being deleted."""
        self._ranges_are_stale = False
        stored = self._store[SERVICE_CIDRS]
        default = stored.get("", DEFAULT_RANGE)
        networks = [self._default] if default is None or is_usable(default) else []
        for service_range in sorted(filter(is_usable, stored.within()), key=key_of):
            networks += networks_of(service_range)
        self._addresses.ranges = [*map(_Range.of, dict.fromkeys(networks))]

    def _has_own_ip_address(self, number: int) -> bool:
        """A user's own IPAddress keeps its address from being a cluster IP."""
        addresses = self._store[IP_ADDRESSES]
        found = addresses.get("", str(IPv4Address(number))) if addresses.objects else None
        return found is not None and not is_allocated(found)

    def _follow(self, old: Object | None, new: Object | None) -> None:
        numbers_of: Callable[[Object], Iterator[int]]
        for pool, numbers_of in ((self._addresses, _addresses_of), (self._ports, _ports_of)):
            for number in numbers_of(old["spec"]) if old else ():
                if pool.stored.get(number) == key_of(old or {}):  # a reload may show its next holder first
                    del pool.stored[number]
            if new is not None:
                pool.stored.update(dict.fromkeys(numbers_of(new["spec"]), key_of(new)))


def _is_address(text: str | None) -> bool:
    try:
        IPv4Address(text)
    except ValueError:
        return False
    return True


def _addresses_of(spec: Object) -> Iterator[int]:
    if _is_address(spec.get("clusterIP")):
        yield int(IPv4Address(spec["clusterIP"]))


def _ports_of(spec: Object) -> Iterator[int]:
    return filter(None, (spec.get("healthCheckNodePort"), *(port.get("nodePort") for port in spec.get("ports", ()))))


def _refusal(attributes: Attributes, field: str, value: object, why: str) -> Invalid:
    return Invalid.of(SERVICES, attributes.call.name, [invalid(field, value, why)])
