"""The rarer fields that the containerd runtime acts on, or warns of."""

import asyncio
from types import SimpleNamespace

from hushkube.api.kinds import PERSISTENT_VOLUME_CLAIMS
from hushkube.node.runtimes.cri.configs import ignored_fields
from hushkube.node.runtimes.cri.security import container_security
from tests.rigs.bodies import named
from tests.rigs.containers import container_node, containerd_ready, event_saying, shared_disk
from tests.rigs.nodes import container, logs, main, running_node, shell


async def test_names_proc_mounts_and_mount_propagation_follow_the_spec(tmp_path):
    async def output_of(name, script, fields, **spec):
        await pods.finish(name, container(script, **fields), **spec)
        return (await logs(pods, name)).split()

    names = {"hostname": "one", "subdomain": "set", "setHostnameAsFQDN": True}
    aliases = [{"ip": "192.0.2.9", "hostnames": ["alias"]}]
    unmasked = {"securityContext": {"procMount": "Unmasked"}}
    with shared_disk(tmp_path / "disk") as disk:
        mounts = [
            {"name": "host", "mountPath": "/follows", "mountPropagation": "HostToContainer"},
            {"name": "host", "mountPath": "/stays"},
        ]
        async with container_node(tmp_path) as pods:
            await pods.run(
                "a", container(volumeMounts=mounts), volumes=[{"name": "host", "hostPath": {"path": str(disk)}}]
            )
            assert await asyncio.gather(
                output_of("named", "hostname; grep alias /etc/hosts", {}, hostAliases=aliases, **names),
                output_of("unmasked", "grep -c ' /proc/' /proc/mounts", unmasked, hostUsers=False),
            ) == [["one.set.default.svc.cluster.local", "192.0.2.9", "alias"], ["0"]]
            await pods.until("a")
            with shared_disk(disk / "late") as late:
                (late / "file").touch()
                assert await shell(pods, "a", "find /follows /stays -name file") == "/follows/late/file\n"


async def test_a_memory_limit_is_not_lowered_below_what_is_in_use(tmp_path):
    def memory(limit):
        return {"requests": {"memory": "8Mi"}, "limits": {"memory": limit}}

    async with container_node(tmp_path) as pods:
        await pods.run("a", container(resources=memory("128Mi")))
        await pods.until("a")
        await shell(pods, "a", "dd if=/dev/zero of=/dev/shm/held bs=1M count=48")
        await pods.patch("a", {"spec": {"containers": [{"name": "main", "resources": memory("32Mi")}]}}, "resize")
        await event_saying(pods, "ResizeError", "below current usage")
        assert main(await pods.get("a"))["resources"] == memory("128Mi")
        await shell(pods, "a", "rm /dev/shm/held")
        pod = await pods.until("a", lambda pod: main(pod)["resources"] == memory("32Mi"), within=90)
        assert main(pod)["restartCount"] == 0


async def test_on_root_mismatch_leaves_a_claim_alone_once_its_top_has_the_group(tmp_path):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    user = container("stat -c %g /v/f 2>&-; touch /v/f; chgrp 9 /v/f", volumeMounts=[{"name": "v", "mountPath": "/v"}])
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    with containerd_ready(tmp_path) as needed:
        async with running_node(tmp_path, "containerd", controllers="*", **needed) as pods:
            await pods.client.create(PERSISTENT_VOLUME_CLAIMS, named("data") | {"spec": claim})
            seen = []
            for name, policy in {"a": "Always", "b": "OnRootMismatch", "c": "Always"}.items():
                context = {"fsGroup": 7, "fsGroupChangePolicy": policy}
                await pods.finish(name, user, volumes=volumes, securityContext=context, nodeName="")
                seen.append(await logs(pods, name))
            assert seen == ["", "9\n", "7\n"]


def test_a_containers_apparmor_profile_replaces_that_of_its_pod(tmp_path):
    pod = {"spec": {"securityContext": {"appArmorProfile": {"type": "Unconfined"}, "runAsUser": 1}}}
    own = {"securityContext": {"appArmorProfile": {"type": "Localhost", "localhostProfile": "own"}}}
    image = SimpleNamespace(uid=SimpleNamespace(value=0))
    assert [container_security(pod, each, image, tmp_path, "")["apparmor"] for each in ({}, own)] == [
        {"profile_type": 1, "localhost_ref": None},
        {"profile_type": 2, "localhost_ref": "own"},
    ]


def test_fields_that_are_not_acted_on_are_named():
    mounts = [{"name": "v", "mountPath": "/v", "recursiveReadOnly": "Enabled"}]
    restarting = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    spec = {
        "resources": {"limits": {"cpu": "1"}},
        "securityContext": {"supplementalGroupsPolicy": "Strict"},
        "containers": [container(volumeMounts=mounts, volumeDevices=[{"name": "v"}], resizePolicy=restarting)],
    }
    assert ignored_fields({"spec": spec}) == [
        "containers[].volumeDevices",
        "containers[].volumeMounts[].recursiveReadOnly",
        "spec.resources.limits",
        "spec.securityContext.supplementalGroupsPolicy",
    ]
