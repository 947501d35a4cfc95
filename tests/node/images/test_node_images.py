"""A container's image, by its pull policy, from the store."""

import asyncio
import sys
from contextlib import asynccontextmanager

import pytest

from hushkube.base.clock import Clock
from hushkube.base.tasks import background
from hushkube.node.images import node_images
from hushkube.node.images.archives import load_file
from hushkube.node.images.node_images import NodeImages
from hushkube.node.images.store import ImageStore
from hushkube.node.keeper import id_maps
from hushkube.node.sandbox.protocol import Blocked
from tests.rigs.images import pull_secret, saved_image, tar_of
from tests.rigs.registry import scripted_registry
from tests.rigs.waiting import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="layers are unpacked in a user namespace")

LAYER = tar_of({"file": b"content"})


class Pod:
    """A pod's handle that notes what it is told."""

    def __init__(self, images, holder, secret=None):
        self.images = images
        self.holder = holder
        self.secret = secret
        self.pod = {"spec": {"imagePullSecrets": [{"name": "login"}] if secret else []}}
        self.events = {}
        self.refreshes = 0

    def source(self, source):
        return self.secret

    def record_event(self, container, severity, reason, message):
        self.events[reason] = message

    def image_found(self, container, image_id):
        self.image_id = image_id

    def refresh(self):
        self.refreshes += 1

    async def get(self, image, policy="IfNotPresent"):
        return await self.images.get(self, {"name": "main", "image": image, "imagePullPolicy": policy}, self.holder)

    async def blocked(self, image, policy="IfNotPresent"):
        with pytest.raises(Blocked) as raised:
            await self.get(image, policy)
        return raised.value


@asynccontextmanager
async def node():
    images = NodeImages(ImageStore(), id_maps.single(), Clock())
    async with background(images.run()):
        yield images


def load(folder, name):
    (folder / "image.tar").write_bytes(saved_image(name, [LAYER], User="loaded"))
    load_file(ImageStore(), folder / "image.tar")


async def test_replicas_pull_once_and_only_the_policy_always_sees_a_moved_tag(tmp_path):
    with scripted_registry("private") as registry:
        async with node() as images:
            pods = [Pod(images, tmp_path, pull_secret("login", registry.address)) for _ in range(3)]
            name = registry.put("shop:1", [LAYER], User="old")
            ready, *_ = await asyncio.gather(*(pod.get(name) for pod in pods))
            assert (ready.layers[0] / "file").read_bytes() == b"content"
            assert sum("Pulling" in pod.events for pod in pods) == 1
            assert pods[0].image_id.startswith(f"{registry.address}/shop@sha256:")
            assert images.store.holds() == {tmp_path: ready.image.id}
            registry.put("shop:1", [LAYER], User="new")
            users = [(await pods[0].get(name, policy)).config.user for policy in ("Never", "IfNotPresent", "Always")]
            assert users == ["old", "old", "new"]
            images.release(tmp_path)
            assert images.store.holds() == {}


async def test_a_load_wakes_the_pods_that_wait_for_it_and_no_others(tmp_path):
    with scripted_registry() as registry:
        async with node() as images:
            name = f"{registry.address}/shop:1"
            never, failed, other, closed = (Pod(images, tmp_path) for _ in range(4))
            assert (await never.blocked(name, "Never")).reason == "ErrImageNeverPull"
            assert (await failed.blocked(name)).reason == "ErrImagePull"
            assert (await other.blocked("Shop")).reason == "InvalidImageName"
            await other.blocked(f"{name}0", "Never")
            await closed.blocked(name, "Never")
            images.forget(closed)
            load(tmp_path, name)
            await eventually(lambda: never.refreshes and failed.refreshes)
            assert [pod.refreshes for pod in (never, failed, other, closed)] == [1, 1, 0, 0]


async def test_a_slow_pull_tells_its_progress_and_a_load_ends_it(tmp_path, monkeypatch):
    monkeypatch.setattr(node_images, "FIRST_REPORT_SECONDS", 0.01)
    monkeypatch.setattr(node_images, "LAST_REPORT_SECONDS", 0.01)
    with scripted_registry() as registry:
        name = registry.put("shop:1", [LAYER], compress=bytes)
        registry.meddle = lambda _, answer: answer if answer.body != LAYER or registry.ended.wait(60) else None
        async with node() as images:
            pod = Pod(images, tmp_path)
            getting = asyncio.create_task(pod.get(name))
            await eventually(lambda: pod.events["PullProgress"] == f'Pulling image "{name}": 0 B of 10.2 kB (0%)')
            load(tmp_path, name)
            assert (await getting).config.user == "loaded"


async def test_a_loaded_image_that_is_pulled_anyway_gets_advice(tmp_path):
    with scripted_registry() as registry:
        async with node() as images:
            name = f"{registry.address}/shop"
            pod = Pod(images, tmp_path)
            assert "IfNotPresent" not in (await pod.blocked(name, "Always")).message
            load(tmp_path, name)
            await eventually(lambda: pod.refreshes)
            await pod.get(registry.put("same-image:1", [LAYER], User="loaded"))
            assert "Set imagePullPolicy: IfNotPresent" in (await pod.blocked(name, "Always")).message
            assert "Set imagePullPolicy: IfNotPresent" in pod.events["LoadedImageNotUsed"]
            assert (await pod.get(name)).image.id == pod.image_id


async def test_a_newer_store_blocks_a_container_and_does_not_crash_the_node(tmp_path):
    load(tmp_path, "shop:1")
    (ImageStore().folder / "catalog.json").write_text('{"format": 2}')
    async with node() as images:
        assert "upgrade hushkube" in (await Pod(images, tmp_path).blocked("shop:1", "Never")).message
