"""Fixtures that give a test a cluster. pytest loads this in every project, so it imports nothing until one is used."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hushkube.testing import Cluster

_CLUSTERS = ("hushkube_fresh_cluster", "hushkube_cluster")
_CLUSTER = pytest.StashKey["Cluster"]()
"""On a test, its fresh cluster or that of its namespace. On the session, the shared one."""


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "hushkube(nodes, runtime, controllers, images, devices, envtest): options of hushkube_fresh_cluster",
    )


@pytest.fixture(scope="session")
def hushkube_options() -> dict[str, Any]:
    """The arguments of `Cluster` for both cluster fixtures. Override this in a conftest.py."""
    return {}


@pytest.fixture(scope="session")
def hushkube_cluster(hushkube_options: dict[str, Any], request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """One cluster for the whole test run, or for each worker of pytest-xdist."""
    from hushkube.testing import Cluster

    with Cluster(**hushkube_options) as cluster, _noted(request, cluster):
        yield cluster


@pytest.fixture
def hushkube_fresh_cluster(hushkube_options: dict[str, Any], request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A cluster for this test alone. `@pytest.mark.hushkube(nodes=3)` changes its options."""
    from hushkube.testing import Cluster

    options = dict(hushkube_options)
    for marker in reversed([*request.node.iter_markers("hushkube")]):
        options |= dict(zip(["nodes"], marker.args, strict=False)) | marker.kwargs
    with Cluster(**options) as cluster, _noted(request, cluster):
        yield cluster


@pytest.fixture
def hushkube_namespace(request: pytest.FixtureRequest) -> Iterator[str]:
    """The name of a new namespace: in the fresh cluster if the test has one, and otherwise in the shared one."""
    from hushkube.testing import ClusterError

    cluster = request.getfixturevalue(_CLUSTERS[0] if _CLUSTERS[0] in request.fixturenames else _CLUSTERS[1])
    (made,) = cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}})
    with _noted(request, cluster):
        yield made["metadata"]["name"]
    try:
        cluster.delete(f"namespace/{made['metadata']['name']}")
    except ClusterError as error:
        if error.code != 404:
            raise


@contextmanager
def _noted(request: pytest.FixtureRequest, cluster: Cluster) -> Iterator[None]:
    stash = request.node.stash
    stash[_CLUSTER] = cluster
    yield
    if _CLUSTER in stash:
        del stash[_CLUSTER]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        holders = [item, item.session] if _CLUSTERS[1] in getattr(item, "fixturenames", ()) else [item]
        for cluster in dict.fromkeys(holder.stash[_CLUSTER] for holder in holders if _CLUSTER in holder.stash):
            report.sections.append(("hushkube", cluster.diagnosis()))
    return report
