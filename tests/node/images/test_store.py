"""What the store keeps and removes, alone and beside other processes."""

import json
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hushkube.node.images.archives import load_file
from hushkube.node.images.errors import ImageError
from hushkube.node.images.layers import layer_folders
from hushkube.node.images.removal import prune, remove
from hushkube.node.images.store import HOLDS_PER_SWEEP, ImageStore
from hushkube.node.keeper import id_maps
from tests.rigs.images import saved_image, tar_of
from tests.rigs.process import HUSHKUBE
from tests.rigs.waiting import until

BASE = tar_of({"base": b"base"})


@pytest.fixture
def store():
    return ImageStore()


@pytest.fixture
def load(tmp_path, store):
    def write_and_load(name, version="1"):
        """Its layers' folders are made too, empty."""
        path = tmp_path / f"{name}-{version}.tar"
        path.write_bytes(saved_image(name, [BASE, tar_of({"version": version.encode()})]))
        [image] = load_file(store, path)
        for folder in layer_folders(store, image, id_maps.single()):
            folder.mkdir(parents=True, exist_ok=True)
        return image

    return write_and_load


def files_of(store, *images):
    blobs = {store.blob(digest) for image in images for digest in image.blobs}
    return blobs | {folder for image in images for folder in layer_folders(store, image, id_maps.single())}


def files_in(store):
    return {*store.blobs.iterdir(), *store.layers.glob("*/*"), *store.folder.glob("scratch/*")}


def test_looking_makes_nothing(store):
    assert (store.find("shop"), store.holds(), store.folder.exists()) == (None, {}, False)


def test_an_image_goes_with_its_last_name_and_leaves_the_layers_that_others_share(store, load):
    first = load("a:1")
    load("b:1")
    other = load("c:1", "2")
    assert remove(store, ["a:1"]).deleted == []
    assert files_in(store) == files_of(store, first, other)
    assert [image.id for image in remove(store, ["docker.io/library/b:1"]).deleted] == [first.id]
    assert files_in(store) == files_of(store, other)
    assert remove(store, [other.id[7:19]]).names == ["docker.io/library/c:1"]
    assert files_in(store) == set()


def test_nothing_is_removed_if_one_name_is_unknown(store, load):
    load("shop:1")
    with pytest.raises(ImageError, match="no image 'shop'; did you mean shop:1"):
        remove(store, ["shop:1", "shop"])
    assert store.find("shop:1")


def test_pruning_removes_only_images_that_have_lost_their_name_unless_told_otherwise(store, load):
    old = load("shop:1")
    new = load("shop:1", "2")
    assert [image.id for image in prune(store, everything=False).deleted] == [old.id]
    assert files_in(store) == files_of(store, new)
    assert prune(store, everything=True).deleted == [new]


@pytest.mark.parametrize("end", [ImageStore.release, lambda _, holder: holder.rmdir()])
def test_a_held_image_stays_until_its_last_holder_lets_go_or_is_gone(store, load, tmp_path, end):
    image = load("shop:1")
    holders = [tmp_path / "one run", tmp_path / "another"]
    for holder in holders:
        holder.mkdir()
        assert ImageStore().hold(image, holder)
    assert remove(store, ["shop:1"]).in_use == [image]
    assert store.find("shop:1") is None
    for holder in holders:
        assert prune(store, everything=True).deleted == []
        assert files_in(store) == files_of(store, image)
        end(store, holder)
    prune(store, everything=False)
    assert files_in(store) == set(store.folder.glob("holds/*")) == set()
    assert not store.hold(image, tmp_path)


def test_the_holds_of_removed_containers_do_not_pile_up(store, load, tmp_path):
    image = load("shop:1")
    store.hold(image, tmp_path)
    for number in range(HOLDS_PER_SWEEP):
        holder = tmp_path / str(number)
        holder.mkdir()
        store.hold(image, holder)
        holder.rmdir()
    assert len(list(store.folder.glob("holds/*"))) == 2
    assert store.holds() == {tmp_path: image.id}


def test_loads_and_prunes_at_the_same_time_lose_nothing(store, tmp_path):
    def load_and_prune(number):
        path = tmp_path / f"{number}.tar"
        path.write_bytes(saved_image(f"shop:{number}", [BASE], User=str(number)))
        load_file(ImageStore(), path)
        prune(ImageStore(), everything=False)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(load_and_prune, range(12)))
    images = [store.find(f"shop:{number}") for number in range(12)]
    assert files_in(store) == {store.blob(digest) for image in images for digest in image.blobs}


def test_the_files_of_a_load_are_kept_while_it_runs_and_removed_once_it_is_killed(store):
    with subprocess.Popen([*HUSHKUBE, "image", "load", "-"], stdin=subprocess.PIPE) as loading:
        loading.stdin.write(saved_image("shop:1", [tar_of({"big": bytes(1 << 20)})])[:500_000])
        loading.stdin.flush()
        until(lambda: len(list(store.folder.glob("scratch/*/*"))) == 3)
        prune(store, everything=True)
        assert len(list(store.folder.glob("scratch/*/*"))) == 3
        loading.kill()
    prune(store, everything=False)
    assert (files_in(store), store.find("shop:1")) == (set(), None)


@pytest.mark.parametrize(
    ("catalog", "words"),
    [(b'{"format": 2, "images": 5}', "has format 2.*upgrade hushkube"), (b"{", "cannot be read"), (None, "but no cat")],
)
def test_a_newer_or_damaged_store_is_refused_and_left_alone(store, load, catalog, words):
    load("shop:1")
    (store.folder / "catalog.json").unlink()
    if catalog:
        (store.folder / "catalog.json").write_bytes(catalog)
    before = set(store.folder.rglob("*"))
    with pytest.raises(ImageError, match=words):
        prune(store, everything=True)
    assert set(store.folder.rglob("*")) == before


def test_another_users_store_is_not_written_to(store, load, monkeypatch):
    load("shop:1")
    monkeypatch.setattr(os, "geteuid", lambda: store.folder.stat().st_uid + 1)
    with pytest.raises(ImageError, match="belongs to another user"):
        prune(store, everything=True)


def test_a_store_of_format_1(store):
    with tarfile.open(Path(__file__).parents[2] / "fixtures/image-store-1.tar.xz") as archive:
        archive.extractall(store.folder, filter="data")
    image = store.find("shop:1")
    assert json.loads((store.folder / "catalog.json").read_bytes())["format"] == 1
    assert (image.loaded, store.config(image).user, store.holds()) == (image.names, "7", {Path("/"): image.id})
    assert prune(store, everything=True).in_use == [image]
    assert store.blob(image.layers[0].digest).read_bytes() == BASE
    assert [folder.read_bytes() for folder in store.layers.glob(f"*/{image.chain_ids()[1]}/top")] == [b"top"]
