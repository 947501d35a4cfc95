"""The names of images, and which credentials go to which registry."""

import base64

import pytest

from hushkube.node.images.credentials import Credentials, credentials_for
from hushkube.node.images.references import parse_reference
from tests.rigs.images import PASSWORD, USER, pull_secret

DIGEST = "sha256:" + "0" * 64


@pytest.mark.parametrize(
    ("written", "full", "short"),
    [
        ("shop", "docker.io/library/shop:latest", "shop:latest"),
        ("index.docker.io/team/shop:1", "docker.io/team/shop:1", "team/shop:1"),
        ("docker.io/a.b/shop", "docker.io/a.b/shop:latest", "docker.io/a.b/shop:latest"),
        ("docker.io/library/a/b:1", "docker.io/library/a/b:1", "library/a/b:1"),
        ("localhost/shop", "localhost/shop:latest", "localhost/shop:latest"),
        ("[::1]:5000/shop:V1", "[::1]:5000/shop:V1", "[::1]:5000/shop:V1"),
        (f"shop:1@{DIGEST}", f"docker.io/library/shop@{DIGEST}", f"shop@{DIGEST}"),
    ],
)
def test_a_name_gets_its_defaults_and_loses_them_only_where_it_stays_the_same(written, full, short):
    reference = parse_reference(written)
    assert (str(reference), reference.short) == (full, short)


@pytest.mark.parametrize(
    ("place", "image", "is_sent"),
    [
        ("https://index.docker.io/v1/", "shop", True),
        ("docker.io/library", "shop:1", True),
        ("docker.io", "example.test/shop", False),
        ("example.test", "example.test/a/shop@sha256:" + "0" * 64, True),
        ("example.test/a", "example.test/b/shop", False),
        ("example.test", "example.test:5000/shop", False),
        ("example.test", "example.test.other.test/shop", False),
        ("*.example.test", "eu.example.test/shop", True),
        ("*.example.test", "a.b.example.test/shop", False),
        ("localhost", "localhost/shop", True),
    ],
)
def test_credentials_go_only_to_the_registry_that_they_name(place, image, is_sent):
    found = credentials_for(parse_reference(image), [pull_secret("a", place)])
    assert found == [Credentials(USER, PASSWORD)] * is_sent


def test_the_older_kind_of_secret_is_read_and_a_damaged_one_gives_nothing():
    older = b'\xef\xbb\xbf{"example.test": {"username": "a", "password": "b:c"}}'
    texts = b"[", b"[]", b'{"example.test": 1}', b'{"example.test": {"auth": 5}}', older
    secrets = [{"data": {".dockercfg": base64.b64encode(text).decode()}} for text in texts]
    assert credentials_for(parse_reference("example.test/a"), [{}, *secrets]) == [Credentials("a", "b:c")]


@pytest.mark.parametrize(
    "image", ["", "a b", "a:", "a//b", "-a", "a@sha256:12", "a_.b/c", pytest.param("a" * 600, id="long")]
)
def test_a_malformed_name_is_refused(image):
    with pytest.raises(ValueError, match="invalid reference format"):
        parse_reference(image)
