import json

import pytest

from hushkube.api.codecs.json import decode_json
from hushkube.api.codecs.yaml import decode_yaml
from hushkube.api.status import BadRequest
from hushkube.base.errors import FatalError
from hushkube.client.manifest_files import read_documents

POD = """apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: app
    image: shop
"""
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 200))


def test_yaml_scalars_are_read_as_kubectl_reads_them():
    text = b"{when: 2024-01-02, 1: on, true: 0644, 1.5: 1e3, s: '1', t: 1:30, e: , x: !!str 2, <<: {s: 0, m: ~}}"
    expected = {"when": "2024-01-02", "1": True, "true": 420, "1.5": 1000, "s": "1", "t": "1:30", "e": None}
    assert decode_yaml(text) == expected | {"x": "2", "m": None}


@pytest.mark.parametrize("text", [BOMB, TOWER, "[" * 100_000, "a: &a [*a]", "a: [", "? [a]\n: b", "a: \0"])
def test_hostile_or_broken_yaml_is_refused(text):
    with pytest.raises(BadRequest):
        decode_yaml(text.encode())


@pytest.mark.parametrize("data", [b"", b"{", b"[" * 100_000, b"[" * 101 + b"]" * 101, b'"\xff"', b"1e999"])
def test_hostile_or_broken_json_is_refused(data):
    with pytest.raises(BadRequest):
        decode_json(data)


@pytest.mark.parametrize(
    "data",
    [
        POD.encode("utf-8-sig"),
        POD.replace("\n", "\r\n").encode("utf-16"),
        f"---\n# nothing\n---\n{POD}---\n".encode(),
        json.dumps(decode_yaml(POD.encode()), indent="\t").encode(),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [decode_yaml(POD.encode())]}).encode(),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(data):
    assert [document.obj for document in read_documents(data, "f")] == [decode_yaml(POD.encode())]


def test_a_document_knows_the_lines_of_its_fields():
    _, second = read_documents(f"{POD}---\n{POD}".encode(), "f")
    assert second.line_of("spec.containers[0].image") == 17
    assert second.line_of("spec.containers[0].ports[2].name") == 16


def test_a_json_stream_has_lines_too():
    text = json.dumps(decode_yaml(POD.encode()), indent=1) + "\n"
    first, second = read_documents((text * 2).encode(), "f")
    assert (first.line_of("metadata.name"), second.line_of("metadata.name")) == (5, 5 + text.count("\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: 1\n\tb: 2", "f:2: "), ("\nkind: Pod", "f:2: apiVersion"), ("- a", "f:1: expected"), ('{"a":\n]', "f:2: ")],
)
def test_a_broken_manifest_is_refused_with_its_line(text, message):
    with pytest.raises(FatalError, match=message):
        read_documents(text.encode(), "f")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("metadata:\n\tname: a\n", "not tabs"),
        ("```yaml\nkind: Pod\n```\n", "remove the ``` lines"),
        ("apiVersion:\u00a0v1\nkind: Pod\n", "no-break space"),
    ],
)
def test_what_pasting_leaves_behind_is_named(text, advice):
    with pytest.raises(FatalError, match=advice):
        read_documents(text.encode(), "pasted.yaml")
