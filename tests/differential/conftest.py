from contextlib import closing

import pytest

from tests.api.samples import NAMESPACE
from tests.differential.pair import Pair
from tests.rigs.process import Hushkube
from tests.rigs.upstream import running_upstream


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """Neither side runs controllers, so only the test writes."""
    folder = tmp_path_factory.mktemp("differential")
    with (
        running_upstream(folder / "upstream", controllers=False) as upstream,
        Hushkube(folder / "hushkube", "--store", "memory", "--controllers", "") as hushkube,
    ):
        both = Pair(upstream, hushkube)
        with closing(both.upstream), closing(both.hushkube):
            both.namespace(NAMESPACE)
            yield both
