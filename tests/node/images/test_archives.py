"""Loading archives into the store."""

import bz2
import json
import lzma
import subprocess
import sys
import tarfile

import pytest

from hushkube.base.errors import FatalError
from hushkube.node.images import archives, inflating
from hushkube.node.images.archives import load_archive, load_file
from hushkube.node.images.references import parse_reference
from hushkube.node.images.store import ImageStore
from tests.rigs.images import ARCHITECTURE, Entry, config_of, digest_of, saved_image, tar_of
from tests.rigs.registry import gzipped, zstd

LAYER = tar_of({"file": b"content"})
CONFIG = config_of([LAYER], User="7")
SAVED = saved_image("shop:1", [LAYER], User="7")
REF_NAME = "org.opencontainers.image.ref.name"


@pytest.fixture
def load(tmp_path):
    def write_and_load(data):
        (tmp_path / "image.tar").write_bytes(data)
        return load_file(ImageStore(), tmp_path / "image.tar")

    return write_and_load


def oci_layout(annotations, architectures=None):
    """The files, and the digest that its index.json names. Only this machine's manifest is there."""
    files = {}

    def blob(content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        files[f"./blobs/{digest_of(data).replace(':', '/')}"] = data
        return {"digest": digest_of(data), "size": len(data)}

    top = blob({"config": blob(CONFIG), "layers": [blob(zstd.compress(LAYER))]})
    if architectures:
        absent = {"digest": digest_of(b"absent"), "size": 1}
        entries = [
            {**(top if each == ARCHITECTURE else absent), "platform": {"os": "linux", "architecture": each}}
            for each in architectures
        ]
        top = blob({"manifests": entries})
    files["index.json"] = json.dumps({"manifests": [{**top, "annotations": annotations}]}).encode()
    return files, top["digest"]


def listing(*images, **files):
    entries = [{"Config": "config", "RepoTags": ["shop:1"], "Layers": ["layer"], **image} for image in images]
    return tar_of({"config": CONFIG, "layer": LAYER, **files, "manifest.json": json.dumps(entries).encode()})


@pytest.mark.parametrize("compress", [bytes, gzipped, bz2.compress, lzma.compress, zstd.compress])
def test_an_archive_is_the_same_however_it_is_compressed(load, compress):
    load(compress(SAVED))
    image = ImageStore().find("docker.io/library/shop:1")
    assert (image.id, image.loaded, ImageStore().config(image).user) == (digest_of(CONFIG), image.names, "7")
    assert ImageStore().blob(image.layers[0].digest).read_bytes() == LAYER


@pytest.mark.parametrize("architectures", [None, ["mips", ARCHITECTURE]])
@pytest.mark.parametrize("annotations", [{REF_NAME: "shop:1"}, {REF_NAME: "1", "io.containerd.image.name": "shop:1"}])
def test_an_oci_archive_is_found_by_name_and_by_digest(load, annotations, architectures):
    files, digest = oci_layout(annotations, architectures)
    load(tar_of(files))
    assert ImageStore().find("shop:1").id == ImageStore().find(f"shop@{digest}").id == digest_of(CONFIG)


def test_a_python_without_xz_says_so_and_loads_the_rest():
    program = "import sys; sys.modules['_lzma'] = None; from hushkube.cli.main import main; main()"
    argv = [sys.executable, "-c", program, "image", "load", "-"]
    assert b"needs the module lzma" in subprocess.run(argv, input=lzma.compress(SAVED), capture_output=True).stderr
    subprocess.run(argv, input=gzipped(SAVED), check=True)


def test_several_images_may_share_a_layer_through_a_link(load):
    other = {"Config": "other", "RepoTags": ["a:1", "b:1"], "Layers": ["2/layer.tar"]}
    load(listing({}, other, other=config_of([LAYER]), **{"2/layer.tar": "../layer"}))
    store = ImageStore()
    assert store.find("a:1") == store.find("b:1") != store.find("shop:1")
    assert len(list(store.blobs.iterdir())) == 3


def test_an_image_without_a_name_can_be_given_one(load, tmp_path):
    with pytest.raises(FatalError, match=r"has no name.*--name"):
        load(tar_of(oci_layout({REF_NAME: "1"})[0]))
    with (tmp_path / "image.tar").open("rb") as file:
        load_archive(ImageStore(), file, parse_reference("given:2"))
    assert ImageStore().find("given:2").id == digest_of(CONFIG)


BAD_ARCHIVES = {
    "empty": (b"", "not a tar file"),
    "text": (b"FROM scratch\n" * 100, "not a tar file"),
    "cut": (SAVED[:3000], "cut short"),
    "cut gzip": (gzipped(SAVED)[:-4], "cut short"),
    "exported": (LAYER, "not `docker export`"),
    "no images": (listing(), "has nothing"),
    "absent layer": (listing({"Layers": ["absent"]}), "lacks the file 'absent'"),
    "link outside": (listing({}, layer="/absent/outside"), "lacks the file 'layer'"),
    "other layer": (listing({}, layer=tar_of({"file": b"changed"})), "config says"),
    "too few layers": (listing({"Layers": []}), "has 0 layers, but its config lists 1"),
    "too many layers": (saved_image("a:1", [b""] * 257), "the limit is 256"),
    "bad config": (listing({}, config=b"[]"), "config cannot be read"),
    "huge config": (listing({}, config=b" " * (5 << 20)), "larger than 4 MiB"),
    "bad second name": (listing({}, {"RepoTags": ["Shop"]}), "must be lowercase"),
    "other processor": (listing({}, config=CONFIG.replace(ARCHITECTURE.encode(), b"mips")), "it has linux/mips"),
    "damaged blob": (tar_of(oci_layout({REF_NAME: "a:1"})[0]).replace(b'"7"', b'"0"'), "is damaged"),
}


@pytest.mark.parametrize("fault", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_and_leaves_nothing(load, fault):
    data, words = BAD_ARCHIVES[fault]
    with pytest.raises(FatalError, match=words):
        load(data)
    store = ImageStore()
    assert (store.catalog().images, list(store.folder.glob("*/*"))) == ((), [store.folder / "locks/store"])


def test_names_in_an_archive_never_become_paths(load, tmp_path):
    outside = {f"{tmp_path}/absolute": b"x", f"{'../' * 12}{tmp_path}/dots": b"x", "up": str(tmp_path), "up/x": b"x"}
    load(listing({}, **outside))
    assert [path.name for path in tmp_path.iterdir()] == ["image.tar"]


def test_an_archive_or_a_layer_cannot_inflate_without_bound(load, monkeypatch):
    monkeypatch.setattr(inflating, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_ENTRIES", 5)
    zeros = tar_of({"zeros": bytes(2 << 20)})
    holes = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(1 << 40)}
    sparse = tar_of({"holes": Entry(b"", pax_headers=holes, type=tarfile.REGTYPE)})
    for data in (zstd.compress(zeros), listing({}, config=config_of([zeros]), layer=zstd.compress(zeros)), sparse):
        with pytest.raises(FatalError, match="unpacks to more than 1 MiB"):
            load(data)
    with pytest.raises(FatalError, match="more than 5 files"):
        load(tar_of(dict.fromkeys("abcdef", b"")))
