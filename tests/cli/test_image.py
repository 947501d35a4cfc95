"""`hushkube image`."""

import json
import os
import random
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from hushkube.cli.main import program
from hushkube.node.images.store import ImageStore
from tests.rigs.images import saved_image, tar_of
from tests.rigs.process import HUSHKUBE
from tests.rigs.registry import gzipped, scripted_registry

LAYER = tar_of({"file": b"content"})


def image(*arguments, status=0):
    result = CliRunner().invoke(program, ["image", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_an_image_is_loaded_from_a_pipe_and_the_tag_latest_gets_advice():
    archive = gzipped(saved_image("shop", [LAYER]))
    done = subprocess.run([*HUSHKUBE, "image", "load", "-"], input=archive, capture_output=True, check=True)
    assert done.stdout.startswith(b"Loaded shop:latest (")
    assert b"imagePullPolicy: IfNotPresent" in done.stderr


def test_images_are_listed_removed_and_pruned(tmp_path):
    assert image("list").split() == ["NAME", "ID", "SIZE", "SOURCE", "CONTAINERS"]
    (tmp_path / "a.tar").write_bytes(saved_image("shop:1", [LAYER]))
    assert "imagePullPolicy" not in image("load", tmp_path / "a.tar")
    held = ImageStore().find("shop:1")
    ImageStore().hold(held, tmp_path)
    assert image("list").splitlines()[1].split() == ["shop:1", held.id[7:19], "10.2", "kB", "loaded", "1"]
    assert "which a container uses" in image("rm", "shop:1")
    assert "<none>" in image("list")
    ImageStore().release(tmp_path)
    assert image("prune") == f"Deleted {held.id[7:19]}, 10.2 kB\n"
    assert "Loaded other:2" in image("load", tmp_path / "a.tar", "--name", "other:2")
    assert image("prune") == "No image to remove\n"
    assert [each["names"] for each in json.loads(image("list", "--json"))] == [["docker.io/library/other:2"]]
    image("prune", "--all")
    assert json.loads(image("list", "--json")) == []


def test_a_mistake_gets_one_line(tmp_path):
    with scripted_registry() as registry:
        for arguments, words in [
            (("load", tmp_path / "absent"), "No such file"),
            (("load", tmp_path), "Is a directory"),
            (("rm", "shop"), "there is no image 'shop'"),
            (("pull", "a\x1b b"), r"'a\x1b b' is not the name of an image"),
            (("pull", f"{registry.address}/shop"), "not found"),
        ]:
            [line] = image(*arguments, status=1).splitlines()
            assert line.startswith("hushkube: ") and words in line


def test_a_pull_draws_a_bar_only_on_a_terminal():
    with scripted_registry("token") as registry:
        name = registry.put("shop:1", [LAYER])
        ours, theirs = os.openpty()
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100", "TTY_INTERACTIVE": "1"}
        with subprocess.Popen([*HUSHKUBE, "image", "pull", name], stderr=theirs, env=environment) as pulling:
            os.close(theirs)
            drawn = b""
            with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
                while chunk := terminal.read(4096):
                    drawn += chunk
        assert pulling.returncode == 0 and name.encode() in drawn
        [line] = image("pull", name).splitlines()
        assert line.startswith(f"Pulled {name} (")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it mounts a small disk")
def test_a_full_disk_leaves_nothing_half_made_and_images_can_still_be_removed(tmp_path):
    for name, size in (("small", 100_000), ("large", 2_000_000)):
        (tmp_path / name).write_bytes(saved_image(name, [tar_of({"file": random.Random(0).randbytes(size)})]))
    script = """
        store=$HUSHKUBE_IMAGE_STORE
        mkdir $store && mount -t tmpfs -o size=1m none $store
        "$@" load small >/dev/null 2>&1
        "$@" load large 2>&1
        echo left: $(ls $store/scratch) $(ls $store/blobs | wc -l)
        cat /dev/zero >$store/filler 2>/dev/null
        "$@" rm small
    """
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-", *HUSHKUBE, "image"]
    lines = subprocess.check_output(argv, cwd=tmp_path, text=True).splitlines()
    assert lines[:2] == ["hushkube: cannot load large: No space left on device", "left: 2"]
    assert lines[-1].startswith("Deleted")
