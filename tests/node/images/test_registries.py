"""The file `registries.yaml`. Nothing here makes a connection."""

from pathlib import Path

import pytest

from hushkube.node.images.answers import challenge_in
from hushkube.node.images.errors import ImageError
from hushkube.node.images.registries import Registries

MIRRORED = "registries:\n  index.docker.io:\n    mirrors: [https://a.test, http://b.test:81/v2/hub/]\n"


def urls(text, registry):
    return [str(endpoint.url) for endpoint in Registries(Path("registries.yaml"), text).endpoints(registry)]


@pytest.mark.parametrize("text", [MIRRORED.encode(), MIRRORED.replace("\n", "\r\n").encode("utf-8-sig")])
def test_mirrors_come_before_the_registry(text):
    assert urls(text, "docker.io") == [
        "https://a.test/v2",
        "http://b.test:81/v2/hub",
        "https://registry-1.docker.io/v2",
    ]


@pytest.mark.parametrize("text", [b"", b"# nothing\n---\n", b"registries:\n", b"registries:\n  a.test:5000:\n"])
def test_an_empty_file_changes_nothing(text):
    assert urls(text, "a.test:5000") == ["https://a.test:5000/v2"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"registries: [", "cannot be read"),
        (b"registries: {a.test: {plainHttp: true}}", "unknown field `plainHttp`"),
        (b"registries: {a.test: {mirrors: [b.test]}}", "must begin with https://"),
        (b"registries: {a.test: {mirrorsOnly: true}}", "but no mirrors"),
        (b"registries: {'https://a.test': {}}", "write only its host"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(ImageError, match=f"registries.yaml.*{words}"):
        urls(text, "a.test")


def test_a_token_is_preferred_to_a_password():
    headers = ['Basic realm="x"', r'BEARER realm="https://a.test/t?a=b",scope="repository:a:pull,push", service=s']
    parameters = {"realm": "https://a.test/t?a=b", "scope": "repository:a:pull,push", "service": "s"}
    assert challenge_in(headers) == ("bearer", parameters)
    assert challenge_in(["Negotiate"]) is None
