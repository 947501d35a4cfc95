"""Which addresses a process node has, and which of them are in use."""

import zlib
from ipaddress import IPv4Network

from hushkube.node.runtimes.protocol import Blocked

POD_RANGE = IPv4Network("10.112.0.0/12")
PREFIX = 22
"""A bridge takes 1,023 ports, so a node has no use for more."""

Address = tuple[str, int]


class Subnet:
    def __init__(self, node: str) -> None:
        """The name decides where it lies, so it is the same after a restart and unlikely to be another node's."""
        size = 1 << 32 - PREFIX
        block = zlib.crc32(node.encode()) % (POD_RANGE.num_addresses // size)
        self._network = IPv4Network((POD_RANGE[block * size], PREFIX))
        self.gateway = str(self._network[1])
        """Also the cluster's name server."""
        self.forwarder = str(self._network[2])
        """The name server of pods that want only the host's names."""
        self._for_pods = range(3, size - 1)
        self._stems = tuple(str(self._network[start]).removesuffix("0") for start in range(0, size, 256))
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
            address = str(self._network[self._for_pods[self._turn % len(self._for_pods)]])
            self._turn += 1
            if self.reserve(address):
                return address
        raise Blocked("FailedCreatePodSandBox", f"all pod addresses in {self._network} are in use", retry=True)

    def release(self, address: str) -> None:
        self._leased.discard(address)
