"""What a user is told on a machine that refuses real pods."""

import os
import subprocess
import sys

import pytest

from hushkube.node.runtimes.process import driver
from hushkube.node.runtimes.process.cures import sandbox_cure
from hushkube.node.settings import NodeSettings
from tests.rigs.process import HUSHKUBE, Hushkube
from tests.rigs.waiting import until

APPARMOR = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
# A user namespace in which no further one can be made.
REFUSING = "unshare", "-Ur", "sh", "-c", 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"', "sh"
# A seccomp filter that answers ENOSYS to pidfd_open, whose number is 434 on every architecture.
WITHOUT_PIDFD = """
import ctypes, os, struct, sys
steps = (0x20, 0, 0, 0), (0x15, 0, 1, 434), (0x06, 0, 0, 0x50026), (0x06, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({APPARMOR: "1\n"}, "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"),
        ({APPARMOR: "1\n"}, f'profile hushkube "{os.path.realpath(sys.executable)}" flags=(unconfined) {{ userns, }}'),
        ({APPARMOR: "0\n"}, "needs Linux 5.12"),
        ({".dockerenv": ""}, "--security-opt systempaths=unconfined"),
        ({"run/.containerenv": ""}, "podman run"),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "sysctl kernel.unprivileged_userns_clone=1"),
    ],
)
def test_each_kind_of_machine_gets_its_cure(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert expected in sandbox_cure(tmp_path)


def test_up_prints_the_cure_and_says_that_it_simulates(tmp_path):
    cluster = Hushkube(tmp_path / "data", runtime="process")
    cluster.argv[:0] = REFUSING
    with cluster:
        assert "\n    sudo sysctl user.max_user_namespaces=15000\n" in cluster.output
        assert "Its pods are simulated" in cluster.output


def test_run_prints_the_cure_and_does_not_simulate():
    argv = [*REFUSING, *HUSHKUBE, "run", "--runtime", "process", "true"]
    done = subprocess.run(argv, text=True, capture_output=True, timeout=60)
    assert done.returncode == 125
    assert "\n    sudo sysctl user.max_user_namespaces=15000\n" in done.stderr


def test_without_pidfd_open_a_node_does_not_start_even_unguarded(tmp_path):
    node = *HUSHKUBE, "node", "--no-sandbox", "--data-dir", tmp_path, "--kubeconfig", tmp_path / "unread"
    done = subprocess.run([sys.executable, "-c", WITHOUT_PIDFD, *node], text=True, capture_output=True, timeout=60)
    assert done.returncode == 1
    assert "pidfd_open" in done.stderr
    assert "Linux 5.3" in done.stderr


@pytest.mark.parametrize("sandbox", [True, False])
async def test_macos_is_not_told_to_leave_the_sandbox_out(monkeypatch, tmp_path, sandbox):
    monkeypatch.setattr(sys, "platform", "darwin")
    refusal = await driver.refusal(NodeSettings("node", tmp_path, sandbox=sandbox))
    assert str(refusal) == "real pods need Linux"
    assert not hasattr(refusal, "__notes__")


def test_a_node_that_has_been_real_is_not_turned_into_a_simulated_one(tmp_path):
    with Hushkube(tmp_path / "data", runtime="process") as cluster:
        until(lambda: cluster.api().items("/api/v1/nodes"))
    done = subprocess.run([*REFUSING, *cluster.argv], text=True, capture_output=True, timeout=60)
    assert done.returncode == 1
    assert "user.max_user_namespaces" in done.stderr
