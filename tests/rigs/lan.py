"""A network of its own for a test, and machines on it that are network namespaces."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.rigs.programs import program
from tests.rigs.waiting import until

HUB = "192.0.2.1"
"""The test's own address."""
_NETWORK_NAMESPACE = 0x40000000


def _ip(script, *entering):
    subprocess.run([*entering, program("ip"), "-batch", "-"], input=script, text=True, check=True)


class Machine:
    def __init__(self, pid, address):
        self.address = address
        self.enter = ("nsenter", f"--net=/proc/{pid}/ns/net")

    @contextmanager
    def cut_off(self, other=HUB):
        """Packets between the two vanish, and neither is told."""
        rules = f"""table ip cut {{
            chain in {{ type filter hook input priority 0; ip saddr {other} drop; }}
            chain out {{ type filter hook postrouting priority 0; ip daddr {other} drop; }}
        }}"""
        subprocess.run([*self.enter, program("nft"), "-f", "-"], input=rules, text=True, check=True)
        try:
            yield
        finally:
            subprocess.run([*self.enter, program("nft"), "delete", "table", "ip", "cut"], check=True)


class Lan:
    def __init__(self, stack):
        self._stack = stack
        self._last = 1

    def machine(self):
        holder = self._stack.enter_context(subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE))
        until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n", every=0.005)
        self._last += 1
        machine = Machine(holder.pid, f"192.0.2.{self._last}")
        port = f"port{self._last}"
        _ip(f"link add {port} master lan up type veth peer name eth0 netns {holder.pid}")
        _ip(f"link set lo up\naddress add {machine.address}/24 dev eth0\nlink set eth0 up", *machine.enter)
        return machine


@contextmanager
def own_lan():
    """Moves this thread, and so all that it starts, to a network that has loopback, HUB and no way out."""
    libc = ctypes.CDLL(None, use_errno=True)
    with ExitStack() as stack:
        home = stack.enter_context(open("/proc/thread-self/ns/net"))
        if libc.unshare(_NETWORK_NAMESPACE):
            why = f"making a network namespace needs root: {os.strerror(ctypes.get_errno())}"
            pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
        stack.callback(libc.setns, home.fileno(), _NETWORK_NAMESPACE)
        _ip(f"link set lo up\nlink add lan address 02:00:00:00:00:01 up type bridge\naddress add {HUB}/24 dev lan")
        yield Lan(stack)
