"""`hushkube envtest` and `hushkube run --envtest`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from hushkube.envtest.assets import write_assets
from tests.rigs.process import hushkube

PROGRAMS = ["etcd", "kube-apiserver", "kubectl"]


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, timeout=90, **options)


def test_only_the_folder_is_printed_and_a_second_run_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    first = hushkube("envtest")
    folder = Path(first.stdout.removesuffix("\n"))
    files = {path.name: path.stat().st_ino for path in folder.iterdir()}
    assert folder.is_relative_to(tmp_path) and sorted(files) == PROGRAMS and not first.stderr
    assert hushkube("envtest", "").stdout == first.stdout
    assert {path.name: path.stat().st_ino for path in folder.iterdir()} == files


def test_real_programs_are_never_replaced(tmp_path):
    (tmp_path / "kubectl").write_text("real")
    (tmp_path / "etcd").write_text("real")
    refused = hushkube("envtest", tmp_path, check=False)
    assert (refused.returncode, refused.stdout) == (1, "") and "was not written by hushkube" in refused.stderr
    assert sorted(os.listdir(tmp_path)) == ["etcd", "kubectl"]
    (tmp_path / "etcd").unlink()
    write_assets(tmp_path)
    assert (tmp_path / "kubectl").read_text() == "real"


def test_kubectl_is_the_first_real_one_on_the_path(tmp_path):
    ours = tmp_path / "our programs"
    write_assets(ours)
    for name in ("head", "grep"):
        (tmp_path / name).symlink_to(shutil.which(name))
    path = {"PATH": f"{ours}:{tmp_path}"}
    assert "install one" in run(ours / "kubectl", env=path).stderr
    (tmp_path / "kubectl").write_text('#!/bin/sh\necho "real $1"\n')
    (tmp_path / "kubectl").chmod(0o755)
    assert run(ours / "kubectl", "a b", env=path).stdout == "real a b\n"


def test_a_python_that_has_moved_is_named_and_a_new_run_mends_the_folder(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(tmp_path / "old place/python"))
        write_assets(tmp_path)
    assert "old place/python is gone: run `hushkube envtest` again" in run(tmp_path / "etcd", "--unheard").stderr
    assert "is gone" in (tmp_path / "errors.log").read_text()
    again = hushkube("envtest", tmp_path)
    assert again.stdout == f"{tmp_path}\n" and again.stderr.startswith("hushkube: in an earlier run, etcd: ")
    assert not (tmp_path / "errors.log").exists()
    assert "cannot honour --unheard" in run(tmp_path / "etcd", "--unheard").stderr


def test_run_wins_over_a_makefiles_assets_and_tells_of_refusals():
    suite = 'KUBEBUILDER_ASSETS=/a; for _ in 1 2; do "$TEST_ASSET_KUBE_APISERVER" --unheard 2>/dev/null; done; exit 3'
    done = hushkube("run", "--envtest", "--", "sh", "-c", suite, check=False)
    assert (done.returncode, done.stderr) == (3, "hushkube: kube-apiserver: hushkube cannot honour --unheard\n")


def test_mistakes_are_told_before_the_suite_runs(tmp_path, monkeypatch):
    assert "--nodes does not go with" in hushkube("run", "--envtest", "--nodes", "1", "true", check=False).stderr
    monkeypatch.setenv("HUSHKUBE_ENVTEST", "garbage")
    assert "HUSHKUBE_ENVTEST has 'garbage'" in hushkube("envtest", tmp_path, check=False).stderr
