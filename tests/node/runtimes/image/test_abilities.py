"""What a machine is found to offer. Folders of plain files stand for cgroup v2, which a test machine may not have."""

import os

import pytest

from hushkube.node.keeper import id_maps
from hushkube.node.runtimes.image import cgroups
from hushkube.node.runtimes.image.abilities import abilities, users
from hushkube.node.runtimes.image.cgroups import Cgroups, Limits, find_cgroups


def unified(root, pids, controllers="cpu io memory"):
    """The cgroup of a process, and what the node finds there."""
    scope = root / "scope"
    scope.mkdir()
    (root / "cgroup.controllers").touch()
    files = {"controllers": controllers, "subtree_control": "", "type": "domain", "procs": "\n".join(map(str, pids))}
    for name, text in files.items():
        (scope / f"cgroup.{name}").write_text(text)
    (root / "own").write_text("0::/scope\n")
    return scope, find_cgroups(root / "own", root)


def test_a_cgroup_of_the_nodes_own_is_divided_only_for_the_first_limit(tmp_path):
    scope, found = unified(tmp_path, [os.getpid()])
    assert found == Cgroups(scope, scope)
    assert found.make(Limits(0, 0)) == []
    assert not (scope / "hushkube").exists()
    [made] = found.make(Limits(1 << 20, 0))
    assert os.path.dirname(made) == str(scope)
    assert (scope / "hushkube/cgroup.procs").read_text() == str(os.getpid())
    assert (scope / "cgroup.subtree_control").read_text() == "+cpu +memory"
    (tmp_path / "own").write_text("0::/scope/hushkube\n")
    assert find_cgroups(tmp_path / "own", tmp_path) == found


def test_a_cgroup_with_the_processes_of_others_is_left_alone(tmp_path):
    assert unified(tmp_path, [1, os.getpid()])[1] == Cgroups()


def test_memory_may_be_delegated_without_cpu(tmp_path):
    scope, found = unified(tmp_path, [os.getpid()], "memory pids")
    assert found == Cgroups(memory=scope)


@pytest.mark.parametrize(
    ("limits", "memory", "cpu"),
    [
        (Limits(4096, 250), "4096", "25000 100000"),
        (Limits(0, 1), "max", "1000 100000"),
        (Limits(1, 0), "1", "max 100000"),
    ],
)
def test_limits_are_written_as_version_2_takes_them(tmp_path, limits, memory, cpu):
    for name in ("memory.max", "cpu.max"):
        (tmp_path / name).touch()
    cgroups.set_limits([str(tmp_path)], limits)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"memory.max": memory, "cpu.max": cpu}


@pytest.mark.parametrize("kills", [0, 1])
def test_only_a_kill_counts_as_out_of_memory(tmp_path, kills):
    (tmp_path / "memory.events").write_text(f"max 9\noom 2\noom_kill {kills}\n")
    assert cgroups.has_killed_for_memory([str(tmp_path)]) == bool(kills)


def test_finding_out_leaves_nothing_behind_and_a_single_uid_has_a_cure(tmp_path):
    found = abilities(tmp_path / "not/yet")
    assert [ability.name for ability in found] == ["users", "files", "memory limits", "CPU limits"]
    assert not any(tmp_path.iterdir())
    assert users(id_maps.single()).cure
