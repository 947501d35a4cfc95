"""The benchmarks at a small size. These guard what is counted, and never what is timed."""

import json
import os
import signal
import subprocess

import pytest

from hushkube.base.errors import FatalError
from hushkube.bench.plans import PRESETS
from hushkube.bench.runner import run_at_scale
from hushkube.bench.terminal import progress_bars
from tests.rigs.process import HUSHKUBE, Hushkube, Process
from tests.rigs.waiting import until


def bench(*arguments, **environment):
    argv = [*HUSHKUBE, "bench", *map(str, arguments), "--json"]
    done = subprocess.run(argv, env=os.environ | environment, text=True, capture_output=True, timeout=110)
    assert done.returncode in (0, 3), done.stderr
    report = json.loads(done.stdout)
    assert (done.returncode == 3) == bool(report["missed"])
    return [run["figures"] for run in report["runs"]]


def test_a_pod_costs_a_few_writes_and_nothing_follows_a_teardown(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    flags = ["--nodes", 2, "--pods", 100, "--timed-pods", 3, "--report", tmp_path / "report.html"]
    hollow, real = bench("density", *flags, "--runtime", "hollow", "--runtime", "process", TMPDIR=str(scratch))
    # Creation, binding, an event and a status; at worst the controller's status for each, and its few events.
    assert 4 <= hollow["fill_writes_per_pod"] < 5.5 and hollow["fill_requests_per_pod"] < 1.1
    assert 2 <= hollow["teardown_writes_per_pod"] < 3.5
    # A real node adds two events, and a status if a start takes over a second; one event and a status to stop.
    assert real["fill_writes_per_pod"] < 8.5 and real["teardown_writes_per_pod"] < 5.5
    assert [run[name] for run in (hollow, real) for name in ("teardown_404s_per_pod", "afterwards_traffic")] == [0] * 4
    assert (tmp_path / "report.html").read_text().count("<svg") == 4 and not list(scratch.iterdir())


def test_an_idle_cluster_has_no_request_and_no_write():
    (figures,) = bench("idle", "--nodes", 20, "--pods", 100, "--link-per-node", "--duration", "3s")
    assert (figures["idle_requests"], figures["idle_writes"], figures["refused_requests"]) == (0, 0, 0)


SMALL_MILLION = PRESETS["million"].plan._replace(nodes=5, pods=100, small_rounds=1, idle_seconds=0.1, timed_pods=2)


async def test_the_million_gives_every_figure_that_it_limits_and_prints_them_as_it_goes(capsys):
    run, failure = await run_at_scale(SMALL_MILLION, progress_bars())
    assert failure is None and {*SMALL_MILLION.objectives, "restart_s", "rejoin_s"} <= run.figures.keys()
    assert "SIGKILL to a first list: " in capsys.readouterr().err


async def test_the_million_keeps_its_figures_if_a_step_fails(monkeypatch):
    async def fail(plan, run, progress):
        run.note("join_s", 1)
        raise ExceptionGroup("", [FatalError("the disk is full")])

    monkeypatch.setattr("hushkube.bench.runner.scale", fail)
    run, failure = await run_at_scale(SMALL_MILLION, progress_bars())
    assert run.figures == {"join_s": 1} and "the disk is full" in str(failure)


def test_a_dead_nodes_pods_run_elsewhere():
    (figures,) = bench("failover", "--nodes", 4, "--pods", 8)
    assert figures["moved_pods"] == 2 and figures["unknown_s"] < figures["evicted_s"] <= figures["replaced_s"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_on_another_cluster_ctrl_c_or_a_hangup_removes_what_it_made(tmp_path, number):
    with Hushkube(tmp_path / "data", "--hollow-nodes", 2) as cluster:
        api = cluster.api()
        watched = ("/api/v1/namespaces", "/api/v1/nodes", "/api/v1/pods")
        until(lambda: [node["spec"].get("taints") for node in api.items("/api/v1/nodes")] == [None, None])
        before = [api.items(path) for path in watched]
        argv = [*HUSHKUBE, "bench", "idle", "--pods", 20, "--kubeconfig", cluster.kubeconfig]
        with Process(argv, tmp_path / "bench.log") as running:
            until(lambda: len(api.items("/api/v1/pods")) == 20)
            running.send(number)
            assert running.popen.wait(30) == 130
        assert [api.items(path) for path in watched] == before


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ("density --nodes 1 --pods 200", "do not fit"),
        ("density --kubeconfig any --nodes 3", "own nodes"),
        ("failover --kubeconfig any", "kills a node"),
        ("idle --report /absent/report.html", "no folder"),
    ],
)
def test_a_run_that_cannot_work_is_refused_at_once(arguments, why):
    done = subprocess.run([*HUSHKUBE, "bench", *arguments.split()], text=True, capture_output=True, timeout=30)
    assert done.returncode == 2 and why in done.stderr
