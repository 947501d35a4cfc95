"""The pytest plugin, in a project of its own."""

import subprocess
import sys

FIXTURES = """
import pytest

@pytest.fixture(scope="session")
def hushkube_options():
    return {"nodes": 2}

@pytest.mark.parametrize("again", range(4))
def test_shared(hushkube_cluster, hushkube_namespace, again):
    assert len(hushkube_cluster.list("nodes")) == 2
    assert hushkube_cluster.list("secrets", namespace=hushkube_namespace) == []
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}
    hushkube_cluster.apply(secret, namespace=hushkube_namespace)

@pytest.mark.hushkube(nodes=0)
def test_stuck(hushkube_fresh_cluster, hushkube_namespace):
    spec = {"containers": [{"name": "a", "image": "a"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "stuck"}, "spec": spec}
    hushkube_fresh_cluster.apply(pod, namespace=hushkube_namespace)
    hushkube_fresh_cluster.wait_for("pod/stuck", "Ready", namespace=hushkube_namespace, timeout=0.5)

@pytest.fixture
def broken(hushkube_cluster):
    hushkube_cluster.wait_for("pod/absent", timeout=0)

def test_setup(broken):
    pass
"""
UNUSED = """
import sys

def test_nothing_is_loaded():
    assert sorted(name for name in sys.modules if name.startswith("hushkube")) == ["hushkube", "hushkube.pytest_plugin"]
"""


def run_pytest(folder, text, *flags):
    (folder / "test_it.py").write_text(text)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *flags], cwd=folder, text=True, capture_output=True
    ).stdout


def test_the_fixtures_work_under_xdist_and_a_failure_shows_the_cluster(tmp_path):
    output = run_pytest(tmp_path, FIXTURES, "-n", "2", "--strict-markers")
    assert "1 failed, 4 passed, 1 error" in output and output.count("Pods that are not ready") == 2, output
    assert "/stuck: It is waiting for a node that it fits" in output and "Warning FailedScheduling Pod" in output


def test_it_costs_nothing_until_it_is_used(tmp_path):
    assert "1 passed" in run_pytest(tmp_path, UNUSED)
