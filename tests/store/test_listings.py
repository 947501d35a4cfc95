from random import Random

import pytest

from hushkube.store import listings
from hushkube.store.collection import Collection, Event, Scope


@pytest.mark.parametrize("seed", range(5))
def test_a_kept_listing_is_what_a_sort_would_give_at_any_revision_and_never_changes(seed, monkeypatch):
    monkeypatch.setattr(listings, "KEPT_FROM_OBJECTS", 1)
    monkeypatch.setattr(listings, "MAX_CHANGES", 6)
    chance = Random(seed)
    collection = Collection(0, by_node=False)
    states = [{}]
    given = []
    namespaces = ("a", "a-b", "b", "c", "d")
    for revision in range(1, 600):
        key = chance.choice(namespaces), f"n{chance.randrange(12)}"
        old = states[-1].get(key)
        new = {"metadata": {"namespace": key[0], "name": key[1]}, "n": revision}
        new = None if old and chance.random() < 0.4 else new
        collection.apply(Event(revision, key, old, new))
        states.append({each: obj for each, obj in (states[-1] | {key: new}).items() if obj})
        if chance.random() < 0.4:
            namespace = chance.choice(("", "", *namespaces))
            at = max(revision - chance.choice((0, 0, 3, 40)), 0)
            wanted = sorted((obj for key, obj in states[at].items() if namespace in ("", key[0])), key=listings.order)
            given.append((collection.listing(Scope(namespace), at), wanted))
    assert all(listing == wanted for listing, wanted in given)
