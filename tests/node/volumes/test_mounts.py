"""Volumes, as a command on the process runtime sees them."""

import base64
import json
from pathlib import Path

import pytest

from hushkube.api.kinds import CONFIG_MAPS, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, SECRETS
from tests.rigs.cluster import ROOT_CA
from tests.rigs.nodes import container, logs, main, running_node, shell
from tests.rigs.waiting import eventually

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def named(name, **fields):
    return {"metadata": {"namespace": "default", "name": name}, **fields}


def mounted(path, name="v", **fields):
    return {"name": name, "mountPath": path, **fields}


async def shows(pods, script, expected):
    async def look():
        return await shell(pods, "a", script) == expected

    await eventually(look)


async def test_a_projected_volume_follows_all_of_its_sources(tmp_path):
    labels = {"downwardAPI": {"items": [{"path": "deep/labels", "fieldRef": {"fieldPath": "metadata.labels"}}]}}
    secret = {"secret": {"name": "s", "optional": True, "items": [{"key": "k", "path": "key", "mode": 0o400}]}}
    volumes = [{"name": "v", "projected": {"sources": [{"configMap": {"name": "c"}}, secret, labels]}}]
    mounts = [mounted("/etc/app"), mounted("/usr/share/one", subPath="old")]
    async with running_node(tmp_path, "process") as pods:
        await pods.client.create(CONFIG_MAPS, named("c", data={"old": "1"}, binaryData={"raw": "Ynl0ZXM="}))
        await pods.run("a", container(volumeMounts=mounts), volumes=volumes, metadata={"labels": {"a": "1"}})
        await pods.until("a")
        assert (
            await shell(pods, "a", "cd /etc/app; cat old raw deep/labels; touch x || echo ' ro'") == '1bytesa="1" ro\n'
        )
        await pods.client.patch(CONFIG_MAPS, "default", "c", {"data": {"old": None, "new": "2"}})
        await pods.client.create(SECRETS, named("s", stringData={"k": "hush"}))
        await pods.patch("a", {"metadata": {"labels": {"b": "2"}}})
        script = "cd /etc/app; ls; stat -Lc %a key; cat new key deep/labels /usr/share/one; true"
        await shows(pods, script, 'deep\nkey\nnew\nraw\n400\n2husha="1"\nb="2"1')
        assert not Path("/etc/app").exists() and not Path("/usr/share/one").exists()


async def test_mounts_nest_and_a_read_only_one_stays_so_when_its_parent_is_rebuilt(tmp_path):
    mounts = [
        mounted("/usr/share", readOnly=True),
        mounted("/usr/new/a/b"),
        mounted("/tmp/x"),
        mounted("/tmp/x/y", "w"),
    ]
    async with running_node(tmp_path, "process") as pods:
        script = "touch /usr/share/no 2>/dev/null; touch /usr/new/a/b/yes /tmp/x/y/other; ls /tmp/x /usr/share/y"
        await pods.finish("a", container(script, volumeMounts=mounts), volumes=[{"name": "v"}, {"name": "w"}])
        assert (await logs(pods, "a")).split() == ["/tmp/x:", "y", "yes", "/usr/share/y:"]


@pytest.mark.parametrize(
    ("volume", "sub_path", "why"),
    [
        ({"hostPath": {"path": "/etc/passwd", "type": "Directory"}}, "", "/etc/passwd is not a directory"),
        ({"nfs": {"server": "nowhere.invalid", "path": "/"}}, "", "cannot mount nfs volumes"),
        ({"persistentVolumeClaim": {"claimName": "absent"}}, "", '"absent" not found'),
        ({"emptyDir": {}}, "$(UP)", "leads out of its volume"),
    ],
)
async def test_a_volume_that_cannot_be_mounted_says_why(tmp_path, volume, sub_path, why):
    async with running_node(tmp_path, "process") as pods:
        user = container(volumeMounts=[mounted("/v", subPathExpr=sub_path)], env=[{"name": "UP", "value": "../.."}])
        await pods.run("a", user, volumes=[{"name": "v", **volume}])
        await pods.until("a", lambda pod: why in main(pod)["state"]["waiting"]["message"])


async def test_the_token_is_bound_to_the_pod_and_renewed_before_it_expires(tmp_path):
    def claims(token):
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))

    async def renewed():
        return claims(await shell(pods, "a", f"cat {ACCOUNT}/token"))["exp"] > first["exp"]

    async with running_node(tmp_path, "process") as pods:
        pod = await pods.run("a")
        await pods.until("a")
        first = claims(await shell(pods, "a", f"cat {ACCOUNT}/token"))
        assert first["kubernetes.io"]["pod"]["uid"] == pod["metadata"]["uid"]
        script = f"cat {ACCOUNT}/ca.crt {ACCOUNT}/namespace; echo @$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT"
        assert await shell(pods, "a", script) == f"{ROOT_CA}default@10.96.0.1:443\n"
        pods.cluster.env.clock.real.advance(3000)
        await eventually(lambda: len(pods.wire.dials) > 1)  # to the link, that was a long silence
        await pods.finish("canary", container("true"))
        await eventually(renewed)


async def test_a_provisioned_volume_outlives_its_pods_and_goes_with_its_claim(tmp_path):
    claim = named("data", spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
    spec = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}], "nodeName": ""}
    async with running_node(tmp_path, "process", controllers="*") as pods:
        await pods.client.create(PERSISTENT_VOLUME_CLAIMS, claim)
        for name in ("a", "b"):
            await pods.finish(name, container(f"echo {name} >>/v/file", volumeMounts=[mounted("/v")]), **spec)
            await pods.delete(name)
        [folder] = (tmp_path / "data/volumes").iterdir()
        assert (folder / "file").read_text() == "a\nb\n"
        await pods.client.delete(PERSISTENT_VOLUME_CLAIMS, "default", "data")
        await eventually(lambda: not folder.exists())
        assert await pods.client.list(PERSISTENT_VOLUMES) == []


async def test_a_volume_that_is_to_be_retained_leaves_its_files_behind(tmp_path):
    claim = named("data", spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
    spec = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}], "nodeName": ""}
    async with running_node(tmp_path, "process", controllers="*") as pods:
        await pods.client.create(PERSISTENT_VOLUME_CLAIMS, claim)
        await pods.finish("a", container("echo kept >/v/file", volumeMounts=[mounted("/v")]), **spec)
        await pods.delete("a")
        [folder] = (tmp_path / "data/volumes").iterdir()
        retain = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}
        await pods.client.patch(PERSISTENT_VOLUMES, "", folder.name, retain)
        await pods.client.delete(PERSISTENT_VOLUME_CLAIMS, "default", "data")
        await pods.client.delete(PERSISTENT_VOLUMES, "", folder.name)

        async def is_gone():
            return await pods.client.list(PERSISTENT_VOLUMES) == []

        await eventually(is_gone)
        await pods.agent.stop()
        pods.agent.start()
        await pods.finish("b", container("true"))
        assert (folder / "file").read_text() == "kept\n"
