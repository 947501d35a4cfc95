import pytest

from hushkube.api import kinds
from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.objects import parse_time
from hushkube.api.printers.table import duration
from tests.api.samples import NOW, changed, sample, write

RUNNING = {"running": {}}
CRASHING = {"waiting": {"reason": "CrashLoopBackOff"}}


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-5, "<invalid>"),
        (-1, "0s"),
        (119, "119s"),
        (120, "2m"),
        (130, "2m10s"),
        (10799, "179m"),
        (180000, "2d2h"),
        (4e8, "12y"),
    ],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def status(name, state, **more):
    return [{"name": name, "state": state, **more}]


@pytest.mark.parametrize(
    ("given", "cells"),
    [
        ({}, ["0/2", "", "0"]),
        ({"initContainerStatuses": status("sidecar", RUNNING)}, ["0/2", "Init:0/1", "0"]),
        ({"initContainerStatuses": status("sidecar", CRASHING, restartCount=2)}, ["0/2", "Init:CrashLoopBackOff", "2"]),
        (
            {
                "phase": "Running",
                "initContainerStatuses": status("sidecar", RUNNING, started=True, ready=True),
                "containerStatuses": status("app", RUNNING, ready=True),
            },
            ["2/2", "Running", "0"],
        ),
        (
            {
                "containerStatuses": status(
                    "app", CRASHING, restartCount=3, lastState={"terminated": {"finishedAt": NOW}}
                )
            },
            ["0/2", "CrashLoopBackOff", "3 (10s ago)"],
        ),
        ({"containerStatuses": status("app", {"terminated": {"exitCode": 3}})}, ["0/2", "ExitCode:3", "0"]),
        ({"phase": "Failed", "reason": "Evicted"}, ["0/2", "Evicted", "0"]),
    ],
)
def test_a_pods_row_says_what_holds_it_up(given, cells):
    pod = write(sample("Pod"))
    pod = write(changed(pod, "status", given), pod, "status")
    assert strategy_for(kinds.PODS).cells(pod, parse_time(NOW) + 10)[:5] == ["web", *cells, "10s"]
