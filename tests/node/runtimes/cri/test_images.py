"""Pulls from registries on loopback, and which credentials go to which."""

import asyncio
import base64
import json

import pytest

from hushkube.api.kinds import SECRETS
from hushkube.node.pods import container as containers
from hushkube.node.runtimes.cri.references import credentials_for, repository_of
from tests.rigs.containers import container_node, event_saying
from tests.rigs.images import PASSWORD, USER, running_registry
from tests.rigs.nodes import container, logs, main, waiting_reason


def pull_secret(name, place, password=PASSWORD):
    config = {"auths": {place: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}}
    data = {".dockerconfigjson": base64.b64encode(json.dumps(config).encode()).decode()}
    return {"metadata": {"namespace": "default", "name": name}, "type": "kubernetes.io/dockerconfigjson", "data": data}


async def waits_with(pods, name, reason):
    return main(await pods.until(name, lambda pod: waiting_reason(pod) == reason))["state"]["waiting"]["message"]


async def test_the_pull_policy_decides_whether_a_moved_tag_is_seen(tmp_path):
    async with container_node(tmp_path) as pods:
        with running_registry(tmp_path / "registry") as registry:

            async def version(name, policy):
                pod = await pods.finish(name, container("echo $V", image=image, imagePullPolicy=policy))
                assert main(pod)["imageID"].startswith(f"{registry.address}/shop@sha256:")
                return int(await logs(pods, name))

            image = registry.push("shop", "stable", Env=["PATH=/bin", "V=1"])
            assert await asyncio.gather(version("a", "IfNotPresent"), version("b", "IfNotPresent")) == [1, 1]
            assert len(await pods.events("Pulling")) == 1
            registry.push("shop", "stable", Env=["PATH=/bin", "V=2"])
            assert [await version("c", "Never"), await version("d", "Always")] == [1, 2]
            await event_saying(pods, "Pulled", f'Successfully pulled image "{image}"')
            await event_saying(pods, "Pulled", f'Container image "{image}" already present on machine')


async def test_a_bad_image_shows_upstreams_reasons_and_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "FIRST_BACKOFF", 1.0)
    monkeypatch.setattr(containers, "PULL_FAILURE_SECONDS", 0.3)
    async with container_node(tmp_path) as pods:
        with running_registry(tmp_path / "registry") as registry:
            image = f"{registry.address}/late:1"
            await pods.run("late", container(image=image))
            await pods.run("never", container(image=image, imagePullPolicy="Never"))
            await pods.run("invalid", container(image="Shop:1"))
            assert "not found" in await waits_with(pods, "late", "ErrImagePull")
            assert (await waits_with(pods, "late", "ImagePullBackOff")).startswith(f'Back-off pulling image "{image}"')
            assert "pull policy of Never" in await waits_with(pods, "never", "ErrImageNeverPull")
            assert "must be lowercase" in await waits_with(pods, "invalid", "InvalidImageName")
            await event_saying(pods, "Failed", f'Failed to pull image "{image}"')
            await event_saying(pods, "BackOff", "Back-off pulling image")
            registry.push("late", "1")
            await pods.until("late")


async def test_a_locked_registry_needs_the_right_pull_secret_which_may_come_late(tmp_path):
    async with container_node(tmp_path) as pods:
        with running_registry(tmp_path / "registry", locked=True) as registry:
            await pods.client.create(SECRETS, pull_secret("wrong", registry.address, "guess"))
            secrets = [{"name": "wrong"}, {"name": "right"}]
            await pods.run("a", container(image=registry.push("private", "1")), imagePullSecrets=secrets)
            await event_saying(pods, "Failed", "401")
            await event_saying(pods, "FailedToRetrieveImagePullSecret", "(right)")
            await pods.client.create(SECRETS, pull_secret("right", f"http://{registry.address}/v2/"))
            await pods.until("a")


@pytest.mark.parametrize(
    ("place", "image", "is_sent"),
    [
        ("https://index.docker.io/v1/", "shop", True),
        ("docker.io/library", "shop:1", True),
        ("docker.io", "example.test/shop", False),
        ("example.test", "example.test/a/shop@sha256:" + "0" * 64, True),
        ("example.test/a", "example.test/b/shop", False),
        ("example.test", "example.test:5000/shop", False),
        ("example.test", "example.test.other.test/shop", False),
        ("*.example.test", "eu.example.test/shop", True),
        ("*.example.test", "a.b.example.test/shop", False),
        ("localhost", "localhost/shop", True),
    ],
)
def test_credentials_go_only_to_the_registry_that_they_name(place, image, is_sent):
    found = credentials_for(repository_of(image), [pull_secret("a", place)])
    assert found == [{"username": USER, "password": PASSWORD}] * is_sent


def test_the_older_kind_of_secret_is_read_and_a_damaged_one_gives_nothing():
    older = b'\xef\xbb\xbf{"example.test": {"username": "a", "password": "b:c"}}'
    texts = b"[", b"[]", b'{"example.test": 1}', b'{"example.test": {"auth": 5}}', older
    secrets = [{"data": {".dockercfg": base64.b64encode(text).decode()}} for text in texts]
    assert credentials_for(repository_of("example.test/a"), [{}, *secrets]) == [{"username": "a", "password": "b:c"}]


@pytest.mark.parametrize(
    "image", ["", "a b", "a:", "a//b", "-a", "a@sha256:12", "a_.b/c", pytest.param("a" * 600, id="long")]
)
def test_a_malformed_name_is_refused(image):
    with pytest.raises(ValueError, match="invalid reference format"):
        repository_of(image)
