import pytest

from hushkube.base.errors import FatalError
from hushkube.controllers.names import NAMES, select


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("*", NAMES),
        ("", set()),
        ("*, -job", NAMES - {"job"}),
        ("-job,*", NAMES - {"job"}),
        ("job,cronjob-controller", {"job", "cronjob"}),
        ("garbage-collector-controller,pod-garbage-collector-controller", {"garbagecollector", "podgc"}),
        ("replicationcontroller,replicationcontroller-controller", {"replicationcontroller"}),
    ],
)
def test_selecting(spec, expected):
    assert select(spec) == expected


@pytest.mark.parametrize(
    ("spec", "hint"), [("*,-deploymnet", "did you mean deployment"), ("zzz", "cronjob, csrapproving")]
)
def test_an_unknown_name_gets_a_hint(spec, hint):
    with pytest.raises(FatalError, match=hint):
        select(spec)
