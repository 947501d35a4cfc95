"""benchmarks/growth leaves nothing out, and work that once grew faster than its job does not. Calls are counted."""

import pytest

from benchmarks.growth import CASES
from benchmarks.growth.scene import calls
from hushkube.controllers.names import NAMES
from tests.rigs.cluster import running_cluster


@pytest.mark.virtual_time
async def test_every_served_kind_and_every_controller_has_a_case():
    async with running_cluster(controllers="") as cluster:
        served = set(cluster.registry.catalog.served())
    assert {subject for case in CASES.values() for subject in case.covers} == served | NAMES


@pytest.mark.parametrize(
    "name",
    [
        "kinds/customresourcedefinitions.apiextensions.k8s.io",
        "kinds/flowschemas.flowcontrol.apiserver.k8s.io",
        "kinds/resourcequotas",
        "kinds/servicecidrs.networking.k8s.io",
        "clusterrole-aggregation/aggregates",
        "definitions/discovery-of-own-groups",
        "definitions/own-groups",
        "definitions/owned-objects",
        "disruption/budgets",
        "storage/by-selector",
        "storage/claims-at-once",
        "storage/claims-first",
        "storage/local-pods-first",
        "storage/local-volumes-first",
    ],
)
def test_four_times_the_size_makes_about_four_times_the_calls(name):
    calls(CASES[name], 2)  # imports and compiled schemas are not counted
    assert calls(CASES[name], 48) < 4.4 * calls(CASES[name], 12)
