import pytest

from tests.rigs.process import Hushkube


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Hushkube(tmp_path_factory.mktemp("server") / "data", "--store", "memory") as started:
        yield started


@pytest.fixture
def api(cluster):
    return cluster.api()


@pytest.fixture
def ns(api):
    return api.create("/api/v1/namespaces", {"metadata": {"generateName": "t-"}})["metadata"]["name"]


@pytest.fixture
def secrets(ns):
    return f"/api/v1/namespaces/{ns}/secrets"
