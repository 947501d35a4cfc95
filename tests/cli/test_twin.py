"""`hushkube export` and `hushkube import`, between two of our own clusters."""

import codecs
import json
import sys
from pathlib import Path

import pytest
import yaml

from hushkube.client.imports import read_objects
from hushkube.client.kubeconfig import load_kubeconfig
from hushkube.testing import Cluster
from tests.rigs.twins import HOLLOW, comings_and_goings, hushkube, pod_states, shop

SITE = {"apiVersion": "example.test/v1", "kind": "Site", "metadata": {"name": "blog"}, "spec": {"image": "a"}}


@pytest.fixture(scope="module")
def source():
    with Cluster(3) as cluster:
        cluster.apply(*shop(), Path(__file__).parents[2] / "examples/operator/crd.yaml", SITE)
        cluster.patch_status("site/blog", {"serving": 2})
        cluster.advance(minutes=10)
        yield cluster


@pytest.fixture(scope="module")
def export(source, tmp_path_factory):
    file = tmp_path_factory.mktemp("export") / "shop.jsonl"
    assert hushkube("export", file, kubeconfig=source.kubeconfig).returncode == 0
    return file


@pytest.fixture
def twin():
    with Cluster(0) as cluster:
        yield cluster


def imported(twin, *arguments):
    done = hushkube("import", *arguments, kubeconfig=twin.kubeconfig)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_export_has_no_secret_values_unless_asked(source, export, tmp_path):
    assert "aHVudGVyMg==" not in export.read_text() and export.stat().st_mode & 0o077 == 0
    hushkube("export", tmp_path / "whole", "--secrets", kubeconfig=source.kubeconfig)
    assert "aHVudGVyMg==" in (tmp_path / "whole").read_text()


def test_a_custom_kind_is_exported_although_it_is_named_like_one_that_is_left_out(twin, tmp_path):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"plural": "leases", "kind": "Lease"}
    spec = {"group": "dhcp.test", "scope": "Cluster", "names": names, "versions": [version]}
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    twin.apply({**definition, "metadata": {"name": "leases.dhcp.test"}})
    twin.apply({"apiVersion": "dhcp.test/v1", "kind": "Lease", "metadata": {"name": "printer"}})
    assert hushkube("export", tmp_path / "export", kubeconfig=twin.kubeconfig).returncode == 0
    assert '"name":"printer"' in (tmp_path / "export").read_text()


def test_a_twin_has_the_same_objects_and_stays_at_rest(source, export, twin, tmp_path):
    objects = [json.loads(line) for line in export.read_text().splitlines()]
    for pod in (obj for obj in objects if obj.get("kind") == "Pod"):  # as if real containers were in those states
        annotations = pod["metadata"].get("annotations", {})
        pod["metadata"]["annotations"] = {key: text for key, text in annotations.items() if HOLLOW not in key}
    text = "\r\n".join(map(json.dumps, objects)).replace("hollow://", "containerd://")
    (tmp_path / "saved").write_bytes(codecs.BOM_UTF8 + text.encode() + b"\r\n\r\n")
    printed = []
    seen = comings_and_goings(twin, lambda: printed.append(imported(twin, tmp_path / "saved")))
    uids = {obj["metadata"]["uid"] for obj in objects if "uid" in obj.get("metadata", {})}
    assert not [key for key, obj in seen.items() if obj is None or obj["metadata"]["uid"] not in uids]
    assert pod_states(twin.list("pods", namespace="shop")) == pod_states(source.list("pods", namespace="shop"))
    assert twin.get("site/blog")["status"] == {"serving": 2}
    assert "are not part of the twin:\n  ValidatingWebhookConfiguration shop\n" in printed[0]
    assert "Imported 0 objects" in imported(twin, export)
    twin.patch("deployment/web", {"spec": {"replicas": 10}}, namespace="shop")
    twin.wait_for("deployment/web", lambda web: web["status"]["readyReplicas"] == 10, namespace="shop")


def test_the_output_of_kubectl_get_all_gets_what_it_lacks(source, twin, tmp_path):
    kinds = ("pods", "services", "daemonsets", "deployments", "replicasets", "statefulsets")
    items = [obj for kind in kinds for obj in source.list(kind, namespace="shop")]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}))
    seen = comings_and_goings(twin, lambda: imported(twin, tmp_path / "all.yaml"))
    assert None not in seen.values()
    assert pod_states(twin.list("pods", namespace="shop")) == pod_states(source.list("pods", namespace="shop"))
    (orphan,) = twin.list("pods", namespace="shop", labels="app=load")
    assert "ownerReferences" not in orphan["metadata"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lines: lines[:-1], "the export breaks off here"),
        (lambda lines: ['{"hushkubeExport":2}', *lines[1:]], ":1: the export has the format 2"),
        (lambda lines: [*lines[:40], "{oops", *lines[40:]], ":41: this line is not valid JSON"),
        (lambda lines: [*lines[:40], "[]", *lines[40:]], ":41: expected an object"),
        (
            lambda lines: [*lines[:40], '{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}}', *lines[40:]],
            ':41: Pod "a" is invalid: spec.containers',
        ),
        (
            lambda _: ["kind: List", "apiVersion: v1", "items:", "- {apiVersion: v1, kind: Pod}"],
            ":4: expected an object",
        ),
    ],
)
def test_a_bad_file_names_its_line_and_changes_nothing(export, twin, tmp_path, change, words):
    (tmp_path / "bad").write_text("\n".join(change(export.read_text().splitlines())))
    done = hushkube("import", tmp_path / "bad", kubeconfig=twin.kubeconfig)
    assert done.returncode == 1 and words in done.stderr
    assert twin.list("nodes") == twin.list("pods", namespace="") == []


def test_an_export_that_an_editor_has_saved_as_utf_16_is_the_same(export, tmp_path):
    (tmp_path / "wide").write_text(export.read_text(), encoding="utf-16", newline="\r\n")
    wide, plain = ([line.data for line in read_objects(str(path))] for path in (tmp_path / "wide", export))
    assert wide == plain


def test_invalid_objects_can_be_skipped_and_a_real_node_must_be_allowed(twin, tmp_path):
    (tmp_path / "a").write_text("{apiVersion: v1, kind: Secret, metadata: {name: A}}\n---\n" + json.dumps(shop()[2]))
    info = {"containerRuntimeVersion": "containerd://2"}
    twin.apply(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}, "status": {"nodeInfo": info}}, status=True
    )
    assert "the node real is a real one" in hushkube("import", tmp_path / "a", kubeconfig=twin.kubeconfig).stderr
    assert "not valid here:\n  Secret A\n" in imported(twin, tmp_path / "a", "--skip-invalid", "--beside-real-nodes")
    assert twin.get("secret/password", namespace="shop")["data"] == {"password": "aHVudGVyMg=="}


def test_a_viewer_who_logs_in_by_a_plugin_exports_what_they_may_and_cannot_import(source, tmp_path):
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "default"}],
    }
    source.apply({"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "viewer"}, **binding})
    viewer = source.kubeconfig_for("default")
    config = yaml.safe_load(viewer.read_text())
    answer = json.dumps({"status": {"token": load_kubeconfig(viewer).token}})
    plugin = {"command": sys.executable, "args": ["-c", "import os; print(os.environ['A'])"]}
    config["users"][0]["user"] = {"exec": {**plugin, "env": [{"name": "A", "value": answer}]}}
    (tmp_path / "config").write_text(json.dumps(config))
    done = hushkube("export", tmp_path / "seen", kubeconfig=tmp_path / "config")
    assert done.returncode == 0 and "left out secrets: secrets is forbidden" in done.stderr
    assert '"kind":"Deployment"' in (tmp_path / "seen").read_text()
    assert "forbidden" in hushkube("import", tmp_path / "seen", kubeconfig=viewer).stderr
