"""The options of volumes and of a container's view, on both runtimes that mount things."""

import base64
import json

import pytest

from hushkube.api.kinds import CONFIG_MAPS, PERSISTENT_VOLUME_CLAIMS
from tests.rigs.bodies import named
from tests.rigs.containers import container_node
from tests.rigs.nodes import container, logs, main, running_node


def mounted(name, **fields):
    return {"name": name, "mountPath": f"/{name}", **fields}


@pytest.mark.parametrize("runtime", ["process", "containerd"])
async def test_host_paths_are_made_by_type_and_tokens_by_their_projection(tmp_path, runtime):
    token = {"serviceAccountToken": {"path": "token", "audience": "vault", "expirationSeconds": 7200}}
    selector = {"containerName": "main", "resource": "requests.memory", "divisor": "1Mi"}
    size = {"downwardAPI": {"items": [{"path": "size", "resourceFieldRef": selector}]}}
    volumes = [
        {"name": "folder", "hostPath": {"path": str(tmp_path / "made/deep"), "type": "DirectoryOrCreate"}},
        {"name": "file", "hostPath": {"path": str(tmp_path / "file"), "type": "FileOrCreate"}},
        {"name": "null", "hostPath": {"path": "/dev/null", "type": "CharDevice"}},
        {"name": "told", "projected": {"defaultMode": 0o440, "sources": [token, size]}},
    ]
    mounts = [mounted("folder", subPath="a/b"), mounted("file"), mounted("null"), mounted("told")]
    script = "echo one >/folder/x; echo two >/file; stat -Lc %a /told/size; cat /told/size; echo; cat /told/token"
    async with container_node(tmp_path) if runtime == "containerd" else running_node(tmp_path, runtime) as pods:
        user = container(script, volumeMounts=mounts, resources={"requests": {"memory": "3Mi"}})
        await pods.finish("a", user, volumes=volumes)
        mode, memory, signed = (await logs(pods, "a")).split()
    claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
    assert (mode, memory, claims["aud"], claims["exp"] - claims["iat"]) == ("440", "3", ["vault"], 7200)
    assert [(tmp_path / path).read_text() for path in ("made/deep/a/b/x", "file")] == ["one\n", "two\n"]


async def test_an_ephemeral_volume_is_the_pods_own_claim_and_a_claim_can_be_read_only(tmp_path):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volumes = [
        {"name": "own", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
        {"name": "sealed", "persistentVolumeClaim": {"claimName": "data", "readOnly": True}},
    ]
    async with running_node(tmp_path, "process", controllers="*") as pods:
        await pods.client.create(PERSISTENT_VOLUME_CLAIMS, named("data") | {"spec": claim})
        user = container("touch /own/x /sealed/x", volumeMounts=[mounted("own"), mounted("sealed")])
        await pods.finish("a", user, volumes=volumes, nodeName="")
        own = await pods.client.get(PERSISTENT_VOLUME_CLAIMS, "default", "a-own")
        assert [path.parent.name for path in (tmp_path / "data/volumes").glob("*/x")] == [own["spec"]["volumeName"]]


async def test_a_missing_key_holds_the_pod_up_unless_it_is_optional(tmp_path):
    async with running_node(tmp_path) as pods:
        await pods.client.create(CONFIG_MAPS, named("c"))
        for name in ("needed", "optional"):
            source = {"name": "c", "items": [{"key": "k", "path": "p"}], "optional": name == "optional"}
            await pods.run(name, volumes=[{"name": "v", "configMap": source}])
        await pods.until("optional")
        await pods.until("needed", lambda pod: 'has no key "k"' in main(pod)["state"]["waiting"]["message"])
