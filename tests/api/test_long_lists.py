"""A write to a long list costs work only for the items that are new, wherever they are put."""

from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.kinds import ENDPOINTS
from hushkube.api.values import names

STRATEGY = strategy_for(ENDPOINTS)


def endpoints(addresses, old=None):
    return STRATEGY.conform({"metadata": {"name": "web"}, "subsets": [{"addresses": addresses}]}, old)


def test_items_that_have_only_moved_are_kept_and_not_checked_again(monkeypatch):
    addresses = [{"ip": f"10.0.0.{number}"} for number in range(1, 41)]
    old = endpoints(addresses)[0]
    given = [{"ip": "10.0.1.1"}, *addresses]
    new = endpoints(given, old)[0]
    assert [*map(id, new["subsets"][0]["addresses"])] == [*map(id, given)]
    checked = []
    monkeypatch.setattr(names, "ip_version", lambda text: checked.append(text) or 4)
    assert not STRATEGY.validate(new, old, "")
    assert checked == ["10.0.1.1"]


def test_a_new_item_among_moved_ones_is_still_conformed_and_validated():
    addresses = [{"ip": f"10.0.0.{number}"} for number in range(1, 41)]
    old = endpoints(addresses)[0]
    new, unknown = endpoints([addresses[39], {"ip": "nowhere", "hostname": "", "colour": "red"}, *addresses], old)
    assert new["subsets"][0]["addresses"][1] == {"ip": "nowhere"}
    assert unknown == ["subsets[0].addresses[1].colour"]
    assert [fault.field for fault in STRATEGY.validate(new, old, "")] == ["subsets[0].addresses[1].ip"]
