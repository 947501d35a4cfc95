"""The store, as the pods of a real node and `hushkube image` share it."""

import json

import pytest

from tests.rigs.images import busybox_layer, image_file
from tests.rigs.process import Hushkube, hushkube
from tests.rigs.registry import scripted_registry
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"


@pytest.mark.slow
def test_pods_pull_are_woken_by_a_load_and_keep_their_images_while_the_agent_is_dead(tmp_path):
    with scripted_registry("token") as registry, Hushkube(tmp_path / "data", runtime="image") as cluster:
        api = cluster.api()

        def state(name):
            return api.get(f"{PODS}/{name}")["status"]["containerStatuses"][0]["state"]

        images = {"pulled": registry.put("pulled:1", [busybox_layer()]), "late": f"{registry.address}/late:1"}
        until(lambda: api.items("/api/v1/namespaces/default/serviceaccounts"))
        for name, image in images.items():
            spec = {"containers": [{"name": "main", "image": image}], "terminationGracePeriodSeconds": 0}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
            cluster.kubectl("create", "-f", "-", stdin=json.dumps(pod))
        until(lambda: "not found" in state("late")["waiting"]["message"])
        hushkube("image", "load", image_file(tmp_path, images["late"], User="405"))
        until(lambda: all("running" in state(name) for name in images))

        cluster.kill()
        try:
            assert hushkube("image", "prune", "--all").stdout.count("which a container uses") == 2
        finally:
            cluster.start()
        cluster.kubectl("exec", "pulled", "--", "cat", "/etc/passwd")
        cluster.kubectl("delete", "pods", "--all")
        until(lambda: hushkube("image", "prune", "--all") and hushkube("image", "list", "--json").stdout == "[]\n")
