"""A what-if on the twin of an upstream cluster, as the guide to simulation shows it."""

import json
import subprocess

from hushkube.testing import Cluster
from tests.rigs.process import agent
from tests.rigs.programs import program
from tests.rigs.twins import ZONE, comings_and_goings, hushkube, pod_states, shop
from tests.rigs.upstream import running_upstream
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/shop/pods"
FLEET = "--nodes", "3", "--zones", "a,b,c", "--capacity", "cpu=4"


def kubectl(kubeconfig, *arguments, **options):
    command = [program("kubectl"), "--kubeconfig", kubeconfig, "--cache-dir", kubeconfig.parent / "cache", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def is_at_rest(api):
    states = [state[2:] for state in pod_states(api.items(PODS)).values()]
    counts = [
        states.count(state) for state in (("Running", ["True"]), ("Running", ["False"]), ("Succeeded", ["False"]))
    ]
    job = api.get("/apis/batch/v1/namespaces/shop/jobs/load")
    return len(states) == 18 and counts == [14, 1, 1] and "completionTime" in job["status"]


def test_draining_a_zone_of_a_twin_shows_what_would_not_fit(tmp_path):
    with (
        running_upstream(tmp_path / "upstream") as upstream,
        agent(upstream, "hollow", *FLEET, log=tmp_path / "fleet.log"),
    ):
        objects = json.dumps({"apiVersion": "v1", "kind": "List", "items": shop()})
        kubectl(upstream.kubeconfig, "apply", "--server-side", "-f", "-", input=objects)
        until(lambda: is_at_rest(upstream.api()), 180, 0.5)
        exported = hushkube("export", tmp_path / "export", kubeconfig=upstream.kubeconfig)
        assert (exported.returncode, exported.stderr) == (0, "")
    objects = [json.loads(line) for line in (tmp_path / "export").read_text().splitlines()[1:-1]]
    with Cluster(0) as twin:
        done = []
        seen = comings_and_goings(
            twin, lambda: done.append(hushkube("import", tmp_path / "export", kubeconfig=twin.kubeconfig))
        )
        assert done[0].returncode == 0, done[0].stderr
        uids = {obj["metadata"].get("uid") for obj in objects}
        assert not [key for key, obj in seen.items() if obj is None or obj["metadata"]["uid"] not in uids]
        assert pod_states(twin.list("pods", namespace="shop")) == pod_states(o for o in objects if o["kind"] == "Pod")
        kubectl(twin.kubeconfig, "drain", "--selector", f"{ZONE}=a", "--ignore-daemonsets", "--force")
        twin.advance(minutes=1)
        pending = [
            pod for pod in twin.list("pods", namespace="shop", labels="app=web") if "nodeName" not in pod["spec"]
        ]
        assert len(pending) == 3
        why = hushkube("why", "--namespace", "shop", pending[0]["metadata"]["name"], kubeconfig=twin.kubeconfig)
        assert "2 Insufficient cpu" in why.stdout and "1 node(s) were unschedulable" in why.stdout
