import math

import pytest

from tests.rigs.histories import History
from tests.rigs.linearizability import Change, Operation, check
from tests.rigs.process import Hushkube

CREATE = Operation("create", "a", "one", 0, 0, 1, 201, 5)
UPDATE = Operation("update", "a", "two", 5, 2, 3, 200, 6)
BOTH = [Change(5, "a", "one"), Change(6, "a", "two")]


def old_read(began):
    return Operation("get", "a", "one", 0, began, 9, 200, 5)


def test_the_check_allows_an_old_value_during_a_write_and_either_end_of_an_unknown_one():
    check([CREATE, UPDATE, old_read(began=2.5)], BOTH)
    unknown = UPDATE._replace(ended=math.inf, code=None, revision=0)
    check([CREATE, unknown, old_read(began=4)], BOTH)
    check([CREATE, unknown], BOTH[:1])


BAD = {
    "stale read": ([CREATE, UPDATE, old_read(began=4)], BOTH, "explains"),
    "stale list": ([CREATE, UPDATE, Operation("list", "", "", 0, 4, 5, 200, 5, {"a": 5})], BOTH, "explains"),
    "short list": ([CREATE, UPDATE, Operation("list", "", "", 0, 4, 5, 200, 6, {})], BOTH, "explains"),
    "read of the future": ([CREATE, UPDATE, Operation("get", "a", "two", 0, 0, 1.5, 200, 6)], BOTH, "explains"),
    "lost write": ([CREATE, UPDATE], BOTH[:1], "is lost"),
    "overwritten write": ([CREATE, UPDATE._replace(expected=4)], BOTH, "explains"),
    "refused but stored": ([CREATE, UPDATE._replace(code=409)], BOTH, "no request explains"),
    "conflict with nothing": ([CREATE, UPDATE._replace(code=409)], BOTH[:1], "explains"),
    "event seen twice": ([CREATE, UPDATE], [*BOTH, BOTH[1]], "the watch went"),
    "revision reused": (
        [CREATE, UPDATE, Operation("create", "b", "x", 0, 4, 5, 201, 6)],
        [*BOTH, Change(7, "b", "x")],
        "explains",
    ),
    "keys out of order": (
        [CREATE, Operation("create", "b", "x", 0, 2, 3, 201, 4)],
        [Change(4, "b", "x"), BOTH[0]],
        "explains",
    ),
}


@pytest.mark.parametrize("fault", BAD)
def test_the_check_catches(fault):
    operations, changes, complaint = BAD[fault]
    with pytest.raises(AssertionError, match=complaint):
        check(operations, changes)


def test_concurrent_clients_of_sqlite_see_one_order(tmp_path):
    with Hushkube(tmp_path / "data") as cluster, History([cluster.api()], seed=1).recording() as history:
        history.after(400)
    assert {done.code for done in history.operations} == {200, 201, 404, 409}
