"""Pulls from registries on loopback."""

import asyncio

from hushkube.api.kinds import SECRETS
from hushkube.node.pods import container as containers
from tests.rigs.containers import container_node, event_saying
from tests.rigs.images import pull_secret, running_registry
from tests.rigs.nodes import container, logs, main, waiting_reason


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
