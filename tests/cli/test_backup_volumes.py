"""Backups with volumes' files, from read-only folders, and restores that are killed."""

import gzip
import io
import os
import shutil
import stat
import subprocess
import tarfile

import pytest

from tests.cli.test_backup import refusal
from tests.rigs.containers import shared_disk
from tests.rigs.process import HUSHKUBE, Hushkube, Process, hushkube
from tests.rigs.waiting import until

VOLUMES = "/api/v1/persistentvolumes"


def tree(folder):
    """Each entry's mode, number of links, and content or target."""

    def content(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.stat().st_nlink, path.read_bytes()) if path.is_file() else None

    kept = (path for path in folder.rglob("*") if not path.is_fifo())
    return {path.relative_to(folder): (path.lstat().st_mode, content(path)) for path in kept}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A killed cluster's folder, with one volume. Beside it is `whole`, a backup that was taken while it ran."""
    with Hushkube(tmp_path_factory.mktemp("volumes") / "data") as cluster:
        spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
        spec["hostPath"] = {"path": "/var/lib/hushkube/volumes/pvc-1"}
        cluster.api().create(VOLUMES, {"metadata": {"name": "pvc-1"}, "spec": spec})
        volume = cluster.folder / "volumes/pvc-1"
        (volume / "inner").mkdir(parents=True)
        (volume / "inner/☃ file").write_bytes(bytes(range(256)) * 500)
        (volume / "twin").hardlink_to(volume / "inner/☃ file")
        (volume / "link").symlink_to("/etc")
        os.mkfifo(volume / "pipe")
        volume.chmod(0o777 | stat.S_ISGID)
        (volume / "inner").chmod(0o555)
        said = hushkube("backup", cluster.folder.with_name("whole"), "--data-dir", cluster.folder, "--volumes").stdout
        assert "the files of 1 volume and" in said and "not in the backup" not in said
        cluster.kill()
    return cluster.folder


def test_volumes_come_back_as_they_were(data, tmp_path):
    assert "the files of 1 volume." in hushkube("restore", data.with_name("whole"), "--data-dir", tmp_path).stdout
    assert tree(tmp_path / "volumes") == tree(data / "volumes")


@pytest.mark.parametrize(("target", "said"), [("pvc-1", "the files of 1 volume and"), ("absent", "not in the backup")])
def test_a_volume_that_is_a_link_counts_as_saved_only_with_its_files(data, tmp_path, target, said):
    folder = shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns("pvc-1"))
    (folder / "volumes/pvc-1").symlink_to(data / "volumes" / target)
    assert said in hushkube("backup", tmp_path / "backup", "--data-dir", folder, "--volumes").stdout
    hushkube("restore", tmp_path / "backup", "--data-dir", tmp_path / "new")
    assert tree(tmp_path / "new/volumes") == (tree(data / "volumes") if target == "pvc-1" else {})


def test_a_volume_that_is_there_keeps_its_own_files(data, tmp_path):
    (tmp_path / "volumes/pvc-1/newer").mkdir(parents=True)
    assert "was there already" in hushkube("restore", data.with_name("whole"), "--data-dir", tmp_path).stdout
    assert os.listdir(tmp_path / "volumes/pvc-1") == ["newer"]


def test_a_read_only_folder_is_saved_whole_and_what_is_left_out_is_said(data, tmp_path):
    (out := tmp_path / "out").mkdir()
    with shared_disk(tmp_path / "disk") as disk:
        folder = shutil.copytree(data, disk / "data", ignore=shutil.ignore_patterns("volumes"))
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        said = hushkube("backup", out / "backup", "--data-dir", folder).stdout
    assert "The files of 1 volume are not in the backup: --volumes" in said
    assert os.listdir(out) == ["backup"] and b'"format":1' in gzip.decompress((out / "backup").read_bytes())
    assert "1 volume are neither" in hushkube("restore", out / "backup", "--data-dir", tmp_path / "new").stdout


@pytest.mark.parametrize(
    "members",
    [
        [("../outside", tarfile.DIRTYPE, "")],
        [("pvc-1", tarfile.SYMTYPE, "../.."), ("pvc-1/outside", tarfile.DIRTYPE, "")],
        [("pvc-1", tarfile.LNKTYPE, "../lock")],
        [("pvc-1", tarfile.FIFOTYPE, "")],
    ],
)
def test_a_backup_whose_files_lead_outside_the_volumes_is_refused(data, tmp_path, members):
    text = gzip.decompress(data.with_name("whole").read_bytes())
    spoiled = io.BytesIO()
    spoiled.write(text[: text.index(b"\n", text.index(b'{"type":"end"')) + 1])
    with tarfile.open(fileobj=spoiled, mode="w|") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type = kind
            member.linkname = target
            archive.addfile(member)
    (tmp_path / "backup").write_bytes(gzip.compress(spoiled.getvalue()))
    assert "does not belong in a volume" in refusal("restore", tmp_path / "backup", "--data-dir", tmp_path / "data")
    assert os.listdir(tmp_path) == ["backup"]


def test_a_backup_that_is_cut_short_in_its_files_is_refused(data, tmp_path):
    (tmp_path / "backup").write_bytes(data.with_name("whole").read_bytes()[:-4])
    assert "damaged or incomplete" in refusal("restore", tmp_path / "backup", "--data-dir", tmp_path / "data")


def test_a_start_after_a_killed_restore_says_so_and_a_second_restore_cures_it(data, tmp_path):
    folder = tmp_path / "data"
    restore = "restore", data.with_name("whole"), "--data-dir", folder
    (folder / "pki").mkdir(parents=True)
    os.mkfifo(folder / "pki/ca.key")  # reading it holds the restore up
    with Process([*HUSHKUBE, *restore], tmp_path / "log") as killed:
        until((folder / "restoring").exists, 60)
        killed.kill()
    (folder / "pki/ca.key").unlink()
    assert "was interrupted" in refusal("up", "--data-dir", folder, "--port", 0)
    hushkube(*restore)
    with Hushkube(folder) as cluster:
        assert cluster.api().get(f"{VOLUMES}/pvc-1")
