import json

import msgspec
import pytest

from hushkube.server.http.responses import GROUP_ITEMS, PIECE_BYTES, ListAnswer

SMALL = {"x": ""}
HUGE = {"x": "x" * 2 * PIECE_BYTES}


@pytest.mark.parametrize(
    ("objects", "most"),
    [([HUGE] * 20, 1), ([SMALL, *[HUGE] * 20], 1), ([*[SMALL] * 136, *[HUGE] * 40, *[SMALL] * 11], GROUP_ITEMS)],
    ids=["all huge", "after a small one", "after many small ones"],
)
def test_a_piece_of_a_list_holds_few_huge_objects(objects, most):
    pieces = list(ListAnswer({}, "items", objects, msgspec.json.encode).pieces())
    assert json.loads(b"[%b]" % b",".join(pieces)) == objects
    assert max(map(len, pieces)) // len(HUGE["x"]) == most
