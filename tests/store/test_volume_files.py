"""Packing a volume whose pod changes it meanwhile."""

import io
import os

import pytest

from hushkube.base.errors import FatalError
from hushkube.store import volume_files


@pytest.fixture
def volumes(tmp_path):
    for folder, content in (("volumes/v/inner", "the pod's"), ("outside", "the host's")):
        (tmp_path / folder).mkdir(parents=True)
        for name in ("a", "b"):
            (tmp_path / folder / name).write_text(content)
    return tmp_path / "volumes"


def after_looking_at(monkeypatch, name, change):
    """Make a change between the check of an entry and its opening."""
    lstat = os.lstat
    changes = [change]

    def looking(path, **options):
        found = lstat(path, **options)
        if os.path.basename(path) == name and changes:
            changes.pop()()
        return found

    monkeypatch.setattr(os, "lstat", looking)


def replace_with_link(path, target):
    path.rename(target.with_name("moved"))
    path.symlink_to(target)


def test_a_folder_that_becomes_a_link_while_its_files_are_read_is_not_followed(volumes, tmp_path, monkeypatch):
    after_looking_at(monkeypatch, "a", lambda: replace_with_link(volumes / "v/inner", tmp_path / "outside"))
    stream = io.BytesIO()
    volume_files.pack(volumes, ["v"], stream)
    assert (volumes / "v/inner").is_symlink()
    assert stream.getvalue().count(b"the pod's") == 2
    assert b"the host's" not in stream.getvalue()


@pytest.mark.parametrize(("entry", "target"), [("v/inner", "outside"), ("v/inner/a", "outside/a")])
def test_an_entry_that_becomes_a_link_before_it_is_opened_is_refused(volumes, tmp_path, monkeypatch, entry, target):
    path = volumes / entry
    after_looking_at(monkeypatch, path.name, lambda: replace_with_link(path, tmp_path / target))
    with pytest.raises(FatalError, match=f"{entry} into the backup: it was replaced"):
        volume_files.pack(volumes, ["v"], io.BytesIO())


def test_a_file_that_becomes_a_pipe_is_refused_without_waiting(volumes, monkeypatch):
    os.mkfifo(volumes / "pipe")
    after_looking_at(monkeypatch, "a", lambda: (volumes / "pipe").replace(volumes / "v/inner/a"))
    with pytest.raises(FatalError, match="it was replaced"):
        volume_files.pack(volumes, ["v"], io.BytesIO())
