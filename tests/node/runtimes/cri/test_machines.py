"""What differs between machines: the cgroup version, the processor, its addresses, and containerd's own ways."""

import struct
import subprocess
import tomllib
from types import SimpleNamespace

import pytest

from hushkube.link.messages import Logs
from hushkube.node.network.routed.host import has_address
from hushkube.node.runtimes.cri.cgroups import Cgroups
from hushkube.node.runtimes.cri.client import unreadiness
from hushkube.node.runtimes.cri.daemon_files import write_config
from hushkube.node.runtimes.cri.pause import PROCESSORS, program
from hushkube.node.runtimes.logs import no_updates, read_log
from tests.rigs import programs
from tests.rigs.lan import HUB, own_lan

LAYOUTS = {
    "v1": ("memory/tasks", "memory/node/id/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill {}\n"),
    "v2": ("cgroup.controllers", "node/id/memory.events", "max 9\noom 1\noom_kill {}\noom_group_kill 0\n"),
}


@pytest.mark.parametrize(("sign", "counters", "text"), LAYOUTS.values(), ids=LAYOUTS)
def test_oom_kills_are_read_from_either_version_of_cgroups(tmp_path, sign, counters, text):
    (tmp_path / counters).parent.mkdir(parents=True)
    (tmp_path / sign).touch()
    cgroups = Cgroups("node", tmp_path)
    assert cgroups.oom_killed("id") is None
    for count in (0, 2):
        (tmp_path / counters).write_text(text.format(count))
        assert cgroups.oom_killed("id") is bool(count)


@pytest.mark.parametrize("processor", PROCESSORS.values(), ids=PROCESSORS)
def test_the_pause_program_starts_at_its_code(processor):
    elf = program(processor)
    machine, _, entry, segments = struct.unpack_from("<HIQQ", elf, 18)
    (base,) = struct.unpack_from("<Q", elf, segments + 16)
    assert (machine, elf[entry - base :], entry % 4) == (processor.elf_machine, processor.code, 0)


@pytest.mark.parametrize(
    ("kind", "counts"), [("RuntimeReady", True), ("NetworkReady", True), ("ContainerdHasNoDeprecationWarnings", False)]
)
def test_only_two_of_containerds_conditions_make_a_node_not_ready(kind, counts):
    condition = SimpleNamespace(type=kind, status=False, reason="Why", message="")
    assert (f"{kind}=false reason:Why" in unreadiness([condition])) == counts


def test_our_containerd_leaves_the_machines_nri_socket_alone(tmp_path):
    write_config(tmp_path, "socket", "native")
    assert tomllib.loads((tmp_path / "config.toml").read_text())["plugins"]["io.containerd.nri.v1.nri"]["disable"]


def test_the_second_address_of_an_interface_is_this_machines_too():
    with own_lan():
        subprocess.run([programs.program("ip"), "address", "add", "192.0.2.77/24", "dev", "lan"], check=True)
        assert [has_address(each) for each in (HUB, "192.0.2.77", "192.0.2.78")] == [True, True, False]


async def test_a_log_in_local_time_with_short_fractions_and_a_torn_line_reads_in_utc(tmp_path):
    records = [
        "2026-01-01T01:00:00.5+01:00 stdout F early",
        "2026-01-01T00:00:01Z stderr P a",
        "2026-01-01T0",
        "2025-12-31T19:00:02.123456789-05:00 stderr F b",
    ]
    (tmp_path / "log.0").write_text("\n".join([*records, ""]))

    async def read(**options):
        return b"".join([data async for _, data in read_log(tmp_path, Logs("a", follow=True, **options), no_updates())])

    assert await read(timestamps=True) == b"2026-01-01T00:00:00.500000000Z early\n2026-01-01T00:00:01.000000000Z ab\n"
    assert await read(tail_lines=1) == await read(since=1767225601.0) == b"ab\n"
