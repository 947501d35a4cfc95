"""Taking a pod's folder away harms nothing outside it."""

import os
import subprocess

from hushkube.node.keeper import syscalls
from hushkube.node.linux.mounts import unmount_under
from hushkube.node.linux.namespaces import opened
from hushkube.node.volumes.files import remove_folder
from tests.rigs.containers import shared_disk


def bind(source, target):
    target.mkdir(parents=True)
    with opened(source) as descriptor:
        syscalls.bind(descriptor, str(target))


def test_unmounting_a_copy_of_the_hosts_tree_leaves_the_hosts_own_mounts(tmp_path):
    with shared_disk(tmp_path / "disk") as disk, shared_disk(disk / "host/inner") as inner:
        bind(disk / "host", disk / "pod/copy")
        unmount_under(disk / "pod")
        assert inner.is_mount() and not os.listdir(disk / "pod/copy")


def test_mounts_are_found_behind_a_link_and_whatever_their_names(tmp_path):
    (tmp_path / "link").symlink_to("disk")
    with shared_disk(tmp_path / "disk") as disk:
        (disk / "host").mkdir()
        (disk / "host/precious").touch()
        bind(disk / "host", disk / "pod/a b\r\v\n\\040")
        unmount_under(tmp_path / "link/pod")
        remove_folder(tmp_path / "link/pod")
        assert os.listdir(disk) == ["host"] and (disk / "host/precious").exists()


def test_folders_nested_deeper_than_python_recurses_are_removed(tmp_path):
    subprocess.run(["mkdir", "-p", "pod" + "/a" * 1500], cwd=tmp_path, check=True)
    remove_folder(tmp_path / "pod")
    assert not os.listdir(tmp_path)
