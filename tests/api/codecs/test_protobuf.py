import random
from contextlib import suppress

import pytest

from hushkube.api import kinds
from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.codecs.protobuf import decode_protobuf
from hushkube.api.status import BadRequest


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Each field is its number and an integer, a text or bytes."""
    encoded = ((number, value.encode() if isinstance(value, str) else value) for number, value in fields)
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in encoded
    )


def body(api_version, kind, obj):
    return b"k8s\0" + message((1, message((1, api_version), (2, kind))), (2, obj))


PROBE = message((1, message((2, message((2, message((1, 1), (3, "http"))))))))
LIMITS = message((1, message((1, "cpu"), (2, message((1, "500m"))))))
CONTAINER = message((1, "app"), (3, "sh"), (3, "-c"), (5, ""), (8, LIMITS), (10, PROBE), (16, 0))
METADATA = message((1, "web"), (8, b""), (9, message((1, 1735787045))), (11, message((1, "a"), (2, "b"))), (99, 1))
POD = body(
    "v1", "Pod", message((1, METADATA), (2, message((2, CONTAINER), (4, 0), (25, -5), (14, message((4, b"\x01\x02"))))))
)


def test_a_body_reads_as_its_json_would():
    container = {
        "name": "app",
        "command": ["sh", "-c"],
        "resources": {"limits": {"cpu": "500m"}},
        "livenessProbe": {"httpGet": {"port": "http"}},
    }
    spec = {"terminationGracePeriodSeconds": 0, "priority": -5, "securityContext": {"supplementalGroups": [1, 2]}}
    metadata = {"name": "web", "deletionTimestamp": "2025-01-02T03:04:05Z", "labels": {"a": "b"}}
    conform = strategy_for(kinds.PODS).conform
    assert conform(decode_protobuf(POD), None) == conform(
        {"metadata": metadata, "spec": {"containers": [container], **spec}}, None
    )


def nested_schema(depth):
    schema = b""
    for _ in range(depth):
        schema = message((28, schema))
    return body("apiextensions.k8s.io/v1", "JSONSchemaProps", schema)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"{}",
        POD[:-1],
        body("../v1", "Pod", b""),
        body("v1", "Nothing", b""),
        body("v9", "Pod", b""),
        nested_schema(2000),
    ],
    ids=range(7),
)
def test_a_broken_body_is_refused(data):
    with pytest.raises(BadRequest):
        decode_protobuf(data)


def test_any_damage_is_read_or_refused():
    rng = random.Random(1)
    read = 0
    for _ in range(3000):
        data = bytearray(POD)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(4, len(data))] = rng.randrange(256)
        with suppress(BadRequest):
            read += bool(strategy_for(kinds.PODS).conform(decode_protobuf(bytes(data)), None))
    assert 100 < read < 2900
