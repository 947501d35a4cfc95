"""What is said about a valid body costs no more than that body is large."""

import json

from hushkube.api.builtin.advice.pods import on_pod
from hushkube.api.hollow.rules import Match
from hushkube.server.http.duplicates import duplicate_fields

DEEP = "a/" * 20_000 + "a"


def test_paths_of_any_depth_are_compared():
    paths = (DEEP, f"{DEEP}/b", "a/b", "a/b", "c/d", "c", "e")
    volume = {"name": "v", "secret": {"items": [{"key": "k", "path": path} for path in paths]}}
    colliding = [text.split('"')[3] for text in on_pod("", {"spec": {"volumes": [volume]}})]
    assert colliding == [f"{DEEP}/b", "a/b", "c"]


def test_a_port_that_is_published_very_often_is_no_clash():
    ports = [{"containerPort": 80, "protocol": "TCP", "hostPort": port} for port in range(1, 30_000)]
    assert not [*on_pod("", {"spec": {"containers": [{"name": "main", "ports": ports}]}})]


def test_a_rule_matches_an_image_of_any_depth():
    match = Match({"spec": {"match": {"images": ["a/*"]}}})
    assert match.takes_container({"image": DEEP * 10}, is_init=False)


def test_the_path_of_a_repeated_field_is_cut():
    body = f'{{"{DEEP}": {{"b": 1, "b": 2}}}}'.encode()
    assert duplicate_fields(body, json.loads(body)) == [f'duplicate field "{DEEP[:1024]}.b"']
