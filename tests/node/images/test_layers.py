"""Unpacking layers, for each kind of user."""

import asyncio
import json
import os
import stat
import subprocess
import sys
import tarfile

import pytest

from hushkube.base.clock import Clock
from hushkube.node.images.archives import load_file
from hushkube.node.images.layers import is_opaque, unpacked
from hushkube.node.images.progress import Progress
from hushkube.node.images.pulling import pull
from hushkube.node.images.references import parse_reference
from hushkube.node.images.store import ImageStore
from hushkube.node.keeper import id_maps
from tests.rigs.images import Entry, saved_image, tar_of
from tests.rigs.process import HUSHKUBE
from tests.rigs.programs import program
from tests.rigs.registry import gzipped, scripted_registry
from tests.rigs.users import FIRST_SUBORDINATE, NOBODY, as_user

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="layers are unpacked in a user namespace")

BASE = {
    "tmp": Entry(None, mode=0o1777),
    "etc/old": b"old",
    "var/gone/file": b"gone",
    "var/again/old": b"old",
    "var/run": "/run",
    "bin/su": Entry(b"su", mode=0o4755, mtime=1234),
    "bin/same": Entry("bin/su", type=tarfile.LNKTYPE),
    "dev/null": Entry(b"", type=tarfile.CHRTYPE),
}
TOP = [
    ("tmp/new", b"new"),
    ("etc/early", b"early"),
    ("etc/.wh..wh..opq", b""),
    ("var/.wh.gone", b""),
    ("var/.wh.again", b""),
    ("var/again/new", b"new"),
    ("twice", "etc/early"),
    ("twice", b"second"),
    ("marked", Entry(None, pax_headers={"SCHILY.xattr.user.overlay.opaque": "y", "SCHILY.xattr.user.own": "1"})),
]


@pytest.fixture
def load(tmp_path):
    def write_and_load(*layers):
        (tmp_path / "image.tar").write_bytes(saved_image("shop:1", [tar_of(layer) for layer in layers]))
        return load_file(ImageStore(), tmp_path / "image.tar")[0]

    return write_and_load


async def folders_of(image, **options):
    return await unpacked(ImageStore(), image, id_maps.single(), **options)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_layers_are_unpacked_in_the_form_that_overlayfs_reads(load):
    image = load(BASE, TOP, BASE)
    (base, top, again), same = await asyncio.gather(folders_of(image), folders_of(image))
    assert same == [base, top, again] and base != again
    su = (base / "bin/su").stat()
    assert (stat.S_IMODE(su.st_mode), su.st_mtime, su.st_nlink) == (0o4755, 1234, 2)
    assert os.readlink(base / "var/run") == "/run"
    assert not (base / "dev/null").exists()
    assert stat.S_IMODE((top / "tmp").stat().st_mode) == 0o1777
    assert (top / "var/gone").is_char_device() and (top / "var/gone").stat().st_rdev == 0
    assert [name for name in ("etc", "var", "var/again", "marked") if is_opaque(top / name)] == ["etc", "var/again"]
    assert os.getxattr(top / "marked", "user.own") == b"1"
    assert files_in(top) == {"tmp/new": b"new", "etc/early": b"early", "var/again/new": b"new", "twice": b"second"}


async def test_merged_layers_show_what_overlayfs_would(load):
    [root] = await folders_of(load(BASE, TOP), flat=True)
    names = {name for name in files_in(root) if not name.startswith("var/run")}
    assert names == {"bin/su", "bin/same", "tmp/new", "etc/early", "var/again/new", "twice"}
    assert not (root / "var/gone").exists()


async def test_a_layer_can_hide_all_below_it_and_an_image_may_have_none(load):
    [top] = await folders_of(load({"old": b""}, {".wh..wh..opq": b"", "new": b""}))
    assert os.listdir(top) == ["new"]
    [root] = await folders_of(load())
    assert os.listdir(root) == []


async def test_a_hard_link_may_lead_to_a_file_of_a_lower_layer(load):
    [root] = await folders_of(load({"old": b"content"}, {"new": Entry("old", type=tarfile.LNKTYPE)}))
    assert files_in(root) == {"old": b"content", "new": b"content"}
    assert (root / "new").samefile(root / "old")


@pytest.mark.parametrize("compress", [gzipped, bytes])
async def test_a_layer_of_no_bytes_is_empty(compress):
    with scripted_registry() as registry:
        name = registry.put("shop:1", [tar_of({"file": b"content"}), b""], compress=compress)
        image = await pull(ImageStore(), parse_reference(name), (), Progress(), Clock())
    assert [files_in(folder) for folder in await folders_of(image)] == [{"file": b"content"}, {}]


@pytest.mark.parametrize("flat", [False, True])
async def test_a_layer_cannot_reach_outside_its_folder(load, tmp_path, flat):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "mine").write_bytes(b"mine")
    before = (outside / "mine").stat()
    entries = [
        (f"{'../' * 20}{outside}/dots", b"x"),
        (f"{outside}/absolute", b"x"),
        ("folder", str(outside)),
        ("folder/through", b"x"),
        ("folder/.wh.mine", b""),
        ("file", f"{outside}/mine"),
        ("file", Entry(b"x", mode=0)),
    ]
    root, *_ = await folders_of(load(entries), flat=flat)
    assert {"dots", "absolute", "through"} <= set(os.listdir(f"{root}{outside}"))
    for entry in ({"a": Entry(f"{'../' * 20}{outside}/mine", type=tarfile.LNKTYPE)}, {"a/.wh...": b""}):
        with pytest.raises(OSError, match="cannot unpack the layer"):
            await folders_of(load(entry), flat=flat)
    assert (outside / "mine").stat() == before
    assert files_in(outside) == {"mine": b"mine"}


async def test_a_blob_that_was_damaged_on_disk_is_not_unpacked(load):
    image = load({"file": b"right"})
    store = ImageStore()
    store.blob(image.layers[0].digest).write_bytes(tar_of({"file": b"wrong"}))
    with pytest.raises(OSError, match="but the image's config says"):
        await folders_of(image)
    assert [*store.folder.glob("layers/*/*"), *store.folder.glob("scratch/*")] == []


UNPACK = """
import asyncio, json, sys
from pathlib import Path
from hushkube.node.images import archives, layers, store
from hushkube.node.keeper import id_maps
images = store.ImageStore()
[image] = archives.load_file(images, Path(sys.argv[1]))
folders = asyncio.run(layers.unpacked(images, image, id_maps.available()))
print(json.dumps([id_maps.available().mode, *map(str, folders)]))
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become other users")
@pytest.mark.parametrize(
    ("mode", "owners"),
    [
        ("root", [0, 999, 1 << 30]),
        ("subordinate", [NOBODY, FIRST_SUBORDINATE + 998, FIRST_SUBORDINATE + NOBODY - 1]),
        ("single", [NOBODY] * 3),
    ],
)
def test_files_have_their_owners_and_the_user_can_remove_them(mode, owners):
    base = {
        "closed": Entry(None, mode=0),
        "closed/file": b"",
        "data": Entry(None, uid=999, gid=999, mode=0o700),
        "far": Entry(b"", uid=1 << 30, gid=1 << 30),
    }
    layers = [tar_of(base), tar_of({"data/.wh.old": b"", "data/.wh..wh..opq": b""})]
    archive = ImageStore().folder.with_suffix(".tar")  # another user cannot reach tmp_path
    archive.write_bytes(saved_image("shop:1", layers))
    archive.chmod(0o644)
    program("newuidmap")
    user = [] if mode == "root" else as_user(subordinate=mode == "subordinate")
    output = subprocess.check_output([*user, sys.executable, "-c", UNPACK, archive])
    found_mode, bottom, top = json.loads(output)
    found = [os.stat(path) for path in (f"{bottom}/closed", f"{top}/data", f"{bottom}/far")]
    assert found_mode == mode
    assert [each.st_uid for each in found] == [each.st_gid for each in found] == owners
    subprocess.run([*user, *HUSHKUBE, "image", "rm", "shop:1"], check=True)
    folder = ImageStore().folder
    assert [*folder.glob("layers/*/*"), *folder.glob("scratch/*"), *folder.glob("blobs/*")] == []


def test_layers_are_merged_where_the_file_system_cannot_hold_whiteouts(tmp_path):
    (tmp_path / "image.tar").write_bytes(saved_image("shop:1", [tar_of(BASE), tar_of(TOP)]))
    ImageStore().folder.mkdir()
    script = 'mount -t ramfs none "$HUSHKUBE_IMAGE_STORE" && "$@"'
    code = UNPACK + "print(*sorted(path.name for path in folders[0].glob('etc/*')), len(folders))"
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-", sys.executable, "-c", code]
    assert subprocess.check_output([*argv, tmp_path / "image.tar"], text=True).splitlines()[-1] == "early 1"
