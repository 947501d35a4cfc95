import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushkube.store.decoding import SharingDecoder

LEAVES = st.sampled_from([None, True, 1, 1.0, "", "long" * 50, "☃" * 60])
FIELDS = st.sampled_from(["a", "b", "0"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner), max_leaves=12)


@given(st.lists(st.dictionaries(FIELDS, VALUES), max_size=5))
def test_each_object_comes_out_as_it_went_in_whatever_came_before(objects):
    decoder = SharingDecoder()
    texts = list(map(json.dumps, objects))
    decoded = [decoder.decode(text.encode()) for text in texts]
    assert list(map(json.dumps, decoded)) == texts


def test_neighbours_share_what_they_have_in_common():
    decoder = SharingDecoder()
    containers = [{"image": "x" * 200}]
    texts = (json.dumps({"spec": {"containers": containers, "nodeName": node}}) for node in "ab")
    first, second = (decoder.decode(text.encode())["spec"] for text in texts)
    assert first["containers"] is second["containers"] and (first["nodeName"], second["nodeName"]) == ("a", "b")


@pytest.mark.parametrize("data", [b"", b"[]", b'{"a":', b'{"a":"%b\xff"}' % (b"x" * 200)], ids=range(4))
def test_what_is_not_a_json_object_is_refused(data):
    with pytest.raises(ValueError, match=r"."):
        SharingDecoder().decode(data)
