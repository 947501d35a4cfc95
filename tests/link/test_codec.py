import json

from hypothesis import given
from hypothesis import strategies as st

from hushkube.link import messages as m
from hushkube.link.codec import FRAME_TARGET, decode_down, decode_up, encode_frames

GOOD = {"type": "PodStatus", "node": "n", "namespace": "d", "name": "a", "uid": "u", "revision": "1", "status": {}}


def items_of(*items):
    (report,) = decode_up(json.dumps([{"type": "Report", "id": 7, "items": items}]).encode())
    assert report.id == 7
    return [getattr(item, "code", 200) for item in report.items]


def test_a_bad_item_costs_only_itself():
    huge = GOOD | {"status": {"message": "x" * m.MAX_ITEM_BYTES}}
    assert items_of(GOOD, 5, {"type": "Other"}, GOOD | {"uid": 1}, huge, GOOD) == [200, 400, 400, 400, 413, 200]


def test_a_report_of_too_many_items_is_refused_whole():
    assert len(items_of(*[GOOD] * m.MAX_REPORT_ITEMS)) == m.MAX_REPORT_ITEMS
    assert items_of(*[GOOD] * (m.MAX_REPORT_ITEMS + 1)) == [413]


def test_big_messages_are_spread_over_frames_in_order():
    messages = [m.Changed("n", {"n": n, "data": "x" * (FRAME_TARGET // 3)}) for n in range(7)]
    frames = list(encode_frames(messages))
    assert len(frames) == 4 and [message for frame in frames for message in decode_down(frame)] == messages


@given(
    st.binary()
    | st.sampled_from([b"[" * 100_000, b'[{"type":"Report","items":[' + b"[" * 5000 + b"]" * 5000 + b"]}]", b"[1]"])
)
def test_any_bytes_decode_to_messages(data):
    assert all(isinstance(message, m.Up) for message in decode_up(data))
