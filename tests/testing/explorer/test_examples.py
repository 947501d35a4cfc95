"""The explorer finds each bug that is planted in the example operators, and none in their correct twins."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from hushkube.testing import explore

EXAMPLES = Path(__file__).parents[3] / "examples/explore"
DOUBLED = "there are 2 of secrets default/blog-*, and should be 1"
NO_SECRET = "secrets default/blog-* is missing"
STILL_LISTED = "configmaps kube-public/directory: data.blog is 'open', and should be absent"
IN_BOTH = [
    ("kill", "kill-1-patch-sites-*", NO_SECRET),
    ("error", "error-2-create-*", "configmaps default/blog-1 is missing"),
    ("conflict", "conflict-4-*", STILL_LISTED),
    ("lost", "lost-1-create-*", DOUBLED),
    ("two-steps", "down-2*", "configmaps default/blog-1 is missing"),
    ("lag", "lag-1*-secrets", DOUBLED),
]
BUGS = [
    *((client, *bug) for client in ("bare", "kopf") for bug in IN_BOTH),
    ("bare", "down", "down-4", "sites default/blog is stuck in its deletion, held by example.test/directory"),
    ("bare", "deaf", "d*-3", "configmaps default/blog-2 is missing"),
    (
        "bare",
        "stale",
        "stale-2-*",
        "configmaps default/blog-1 was deleted and made again, where the normal run kept it",
    ),
    ("kopf", "down", "down-4", STILL_LISTED),
    ("kopf", "deaf", "d*-4", STILL_LISTED),
    ("kopf", "stale", "stale-2-sees-1", "configmaps default/blog-1 is missing"),
]


def scenario(client, bug=""):
    return {**yaml.safe_load((EXAMPLES / f"{client}.yaml").read_text()), "env": {"BUG": bug}, "quiet": 1, "patience": 3}


@pytest.fixture(autouse=True)
def in_examples(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("client", ["bare", "kopf"])
def test_each_planted_bug_is_found_once(client):
    """An exploration mostly waits, so several run at once."""
    bugs = [each[1:] for each in BUGS if each[0] == client]
    with ThreadPoolExecutor(3) as pool:
        explorations = [pool.submit(explore, scenario(client, bug), only=only) for bug, only, _ in bugs]
    misses = []
    for (bug, _, problem), future in zip(bugs, explorations, strict=True):
        exploration = future.result()
        found = [(finding.id.partition("-")[0], finding.problems[0]) for finding in exploration.findings]
        if found != [("down" if bug == "two-steps" else bug, problem)]:
            misses.append(f"With the bug {bug}:\n{exploration}")
    assert not misses, "\n".join(misses)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("client", ["bare", "kopf"])
def test_a_correct_twin_has_no_finding(client):
    exploration = explore({**scenario(client), "patience": 20})
    assert not exploration.findings, str(exploration)
    passed = {attempt.id.partition("-")[0] for attempt in exploration.attempts if attempt.outcome == "passed"}
    assert passed >= {"kill", "lost", "error", "conflict", "down", "deaf", "lag"}, str(exploration)
    assert exploration.by_chance == ["secrets default/blog-*: data.password"]
