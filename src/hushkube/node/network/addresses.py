"""Which addresses a node has, and which of them are in use."""

import zlib
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network

from hushkube.node.sandbox.protocol import Blocked

POD_RANGE = IPv4Network("10.112.0.0/12")
HOLLOW_RANGE = IPv4Network("10.128.0.0/9")
"""The addresses of hollow nodes and their pods. Nothing answers at them."""
DECLARED_RANGE = IPv4Network("10.64.0.0/11")
"""The same for declared nodes, unless they name their own."""
NODE_RANGE = IPv4Network("10.111.0.0/24")
"""The addresses of the rootless nodes of one server."""
HOST = "10.111.255.1"
"""To a pod of a rootless node, this address is the host's 127.0.0.1."""
HOST_NAME = "host.hushkube.internal"
FROM_HOST = "10.111.254.1"
"""To a pod, a connection that the agent passes on from the host comes from here."""
PREFIX = 22
"""A bridge takes 1,023 ports, so a node has no use for more."""
SIZE = 1 << 32 - PREFIX
BLOCKS = POD_RANGE.num_addresses // SIZE
BRIDGE = "pods"

_NODE_STEM = str(NODE_RANGE[0]).removesuffix("0")

Address = tuple[str, int]


def is_local_node(address: str) -> bool:
    return address.startswith(_NODE_STEM)


def is_host(address: str) -> bool:
    """Whether it may stand for the host's loopback, as a rootless node's address does unless the node has the port."""
    return address == HOST or is_local_node(address)


def blocks_of_nodes(names: Iterable[str]) -> dict[str, int]:
    """Each has the block of its name or, if an earlier one has that, the next that is free."""
    blocks: dict[str, int] = {}
    for name in names:
        block = Subnet(name).block
        while block in blocks.values():
            block = (block + 1) % BLOCKS
        blocks[name] = block
    return blocks


def block_of(address: str) -> int:
    """Which subnet has this address. Raises ValueError if none has."""
    parsed = IPv4Address(address)
    if parsed not in POD_RANGE:
        raise ValueError(f"{address} is not in {POD_RANGE}")
    return (int(parsed) - int(POD_RANGE[0])) // SIZE


def blocks_touched(networks: Iterable[IPv4Network]) -> set[int]:
    """Of networks that are no wider than the range of all pods."""
    ends = [(block_of(str(each[0])), block_of(str(each[-1]))) for each in networks if each.overlaps(POD_RANGE)]
    return {block for first, last in ends for block in range(first, last + 1)}


class Subnet:
    """One node's block of pod addresses, and which of them are in use."""

    def __init__(self, place: str | int) -> None:
        """A block, or a node's name: that gives the same one after a restart, and seldom another node's."""
        self.block = place if isinstance(place, int) else zlib.crc32(place.encode()) % BLOCKS
        self.network = IPv4Network((POD_RANGE[self.block * SIZE], PREFIX))
        self.gateway = str(self.network[1])
        """Also the cluster's name server."""
        self.forwarder = str(self.network[2])
        """The name server of pods that want only the host's names."""
        self.host = str(self.network[3])
        """The host's own, on a containerd node."""
        self._for_pods = range(3, SIZE - 1)
        self._stems = tuple(str(self.network[start]).removesuffix("0") for start in range(0, SIZE, 256))
        self._leased: set[str] = set()
        self._turn = 0

    def __contains__(self, address: str) -> bool:
        return address.startswith(self._stems)

    def reserve(self, address: str) -> bool:
        """Take the address that a pod had before, if it can have it again."""
        free = address in self and address not in self._leased
        if free:
            self._leased.add(address)
        return free

    def lease(self) -> str:
        """Addresses go round, so that one is not used again at once."""
        for _ in self._for_pods:
            address = str(self.network[self._for_pods[self._turn % len(self._for_pods)]])
            self._turn += 1
            if self.reserve(address):
                return address
        raise Blocked("FailedCreatePodSandBox", f"all pod addresses in {self.network} are in use", retry=True)

    def release(self, address: str) -> None:
        self._leased.discard(address)
