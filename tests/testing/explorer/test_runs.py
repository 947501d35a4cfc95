"""`hushkube explore` and `explore`, with operators and scenarios that go wrong in other ways than by a planted bug."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hushkube.testing import ExplorationError, explore
from tests.rigs.api import Api
from tests.rigs.process import processes
from tests.rigs.waiting import until

EXAMPLES = Path(__file__).parents[3] / "examples/explore"
HUSHKUBE = Path(sys.executable).with_name("hushkube")
BARE = [sys.executable, str(EXAMPLES / "bare_operator.py")]
BLOG = {"apply": str(EXAMPLES / "blog.yaml")}
PRELUDE = """
import os, sys, time, api
MAPS = "/api/v1/namespaces/default/configmaps"
def ensure(name):
    if name not in [each["metadata"]["name"] for each in api.call("GET", MAPS)["items"]]:
        api.call("POST", MAPS, {"metadata": {"name": name}})
def idle():
    list(api.watch(MAPS, ""))
    time.sleep(1000)
def sites(query=""):
    return api.call("GET", "/apis/example.test/v1/sites" + query)["items"]
"""


def scenario(operator=BARE, steps=(BLOG,), bug="", **more):
    env = {"PYTHONPATH": str(EXAMPLES), "BUG": bug}
    usual = {"setup": [str(EXAMPLES / "crd.yaml")], "env": env, "quiet": 1, "patience": 3}
    return {"operator": operator, "steps": list(steps), **usual, **more}


def script(text):
    return [sys.executable, "-c", PRELUDE + text]


def command(folder, content, *flags):
    (folder / "s.yaml").write_text(json.dumps(content))
    return [HUSHKUBE, "explore", folder / "s.yaml", *flags]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (scenario("echo no config; exit 2"), r"(?s)died during the operator's start.*exited with 2.*no config"),
        (scenario("echo waiting; sleep 1000", patience=0.5), r"(?s)did not connect to the cluster.*waiting"),
        (scenario(script("api.call('GET', MAPS); idle()"), quiet=0.3), "changed nothing"),
        (scenario(steps=[{"delete": "site/absent"}]), r"step 1 \(delete site/absent\) failed, undisturbed: .*no site"),
        (scenario(setup=[], quiet=0.3), r"step 1 \(apply .* failed, undisturbed: .*Site"),
        (scenario(serviceAccount="absent"), "serviceAccount: the set-up must make it"),
        (scenario(check="echo wrong; false"), r"(?s)check fails after every step.*wrong"),
        (
            scenario(
                script("ensure('a')\nwhile True: api.call('PATCH', MAPS + '/a', {'data': {'t': str(time.time())}})")
            ),
            "never comes to rest.* a change of configmaps default/a .* times, last in data.t",
        ),
    ],
    ids=["dies", "never connects", "does nothing", "bad step", "no definition", "no account", "bad check", "restless"],
)
def test_what_cannot_be_explored_says_why(given, words):
    with pytest.raises(ExplorationError, match=words):
        explore(given)


def test_different_outcomes_undisturbed_are_named(tmp_path):
    only_once = f"""
ensure("always")
try:
    os.mkdir({str(tmp_path / "first")!r})
except FileExistsError:
    ensure("later")
idle()
"""
    with pytest.raises(ExplorationError, match=r"(?s)different outcomes.* had 0, 1, 1, 1 of configmaps default/later"):
        explore(scenario(script(only_once)))


def test_an_operator_that_cannot_run_twice_at_once_gets_turns_and_an_ignored_heartbeat_is_rest(tmp_path):
    exclusive = f"""
import fcntl
lock = open({str(tmp_path / "lock")!r}, "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
while True:
    ensure("a")
    api.call("PATCH", MAPS + "/a", {{"data": {{"beat": str(time.monotonic())}}}})
    time.sleep(0.2)
"""
    exploration = explore(scenario(script(exclusive), ignore=["data.beat"], quiet=0.5), only="kill-0-create-*")
    assert [attempt.outcome for attempt in exploration.attempts] == ["passed"], exploration


@pytest.mark.parametrize(
    ("reaction", "problem"),
    [
        ("ensure('poison'); sys.exit(1)", "the operator ended 6 times, and last exited with 1"),
        ("while True: api.call('PATCH', MAPS + '/a', {})", "the operator never comes to rest: there was a patch of"),
    ],
    ids=["crashing", "restless"],
)
def test_an_operator_that_never_recovers_is_a_finding(reaction, problem):
    text = f"""
assert "poison" not in str(api.call("GET", MAPS))
try:
    ensure("a")
except api.FAILURES:
    {reaction}
idle()
"""
    (finding,) = explore(scenario(script(text)), only="lost-*").findings
    assert finding.problems[0].startswith(problem)


def test_python_steps_may_wait_for_the_operator_and_a_check_sees_what_objects_do_not(tmp_path):
    def make_site(cluster):
        cluster.apply(EXAMPLES / "blog.yaml")
        cluster.wait_for("configmap/blog-0", timeout=120)

    def has_not_restarted(cluster):
        return sum(count.total for count in cluster.requests() if count.verb == "watch") == 1

    exploration = explore(scenario(steps=[make_site], check=has_not_restarted), only=["down-1", "error-1-create-sec*"])
    assert [(each.id, each.problems) for each in exploration.findings] == [
        ("down-1", ["the check failed: it returned False"])
    ]


def test_a_slow_retry_is_waited_for_and_a_budget_says_what_it_left():
    slow = """
while True:
    try:
        ensure("a")
        idle()
    except api.FAILURES:
        time.sleep(3)
"""
    assert explore(scenario(script(slow), patience=8), only="error-*").attempts[0].outcome == "passed"
    exploration = explore(scenario(), budget=0.1)
    assert exploration.untried == exploration.attempts and "the time budget ran out" in str(exploration)


@pytest.mark.timeout(600)
def test_operators_that_are_slow_or_strict_or_elect_a_leader_get_only_true_findings():
    """The explorations mostly wait, so they run at once."""
    backs_off = """
def make():
    api.call("POST", MAPS, {"metadata": {"generateName": "a-"}})
try:
    make()
except api.FAILURES:
    time.sleep(2.5)
    make()
idle()
"""
    locks_a_config_map = """
def record():
    return {"name": "lock", "annotations": {"control-plane.alpha.kubernetes.io/leader": str(time.time())}}
try:
    api.call("POST", MAPS, {"metadata": record()})
except api.FAILURES:
    idle()
while True:
    api.call("PATCH", MAPS + "/lock", {"metadata": record()})
    if sites():
        ensure("a")
        ensure("b")
    time.sleep(0.2)
"""
    takes_a_given_lease = """
LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/lock"
if not api.call("GET", LEASE)["spec"].get("holderIdentity"):
    api.call("PATCH", LEASE, {"spec": {"holderIdentity": "me"}})
    ensure("a")
    ensure("b")
idle()
"""
    writes_a_file_once = """
if "made" not in str(api.call("GET", MAPS)):
    ensure("made")
    os.mkdir(os.environ["HUSHKUBE_RUN_DIR"] + "/outside")
idle()
"""
    polls_seldom = """
while True:
    if sites():
        ensure("a")
    time.sleep(2)
"""
    ends_at_a_stale_view = """
assert len(sites()) <= len(sites("?resourceVersion=0"))
while not sites():
    time.sleep(0.1)
ensure("a")
idle()
"""
    finishes_late_or_at_a_restart = """
if not sites():
    while not sites():
        time.sleep(0.1)
    ensure("a")
    due = time.monotonic() + 2.5
    while time.monotonic() < due:
        time.sleep(0.1)
        sites()
api.call("PATCH", MAPS + "/a", {"data": {"done": "yes"}})
idle()
"""
    retries_in_vain = """
while True:
    try:
        api.call("POST", MAPS, {"metadata": {"name": "a"}})
        ensure("b")
        idle()
    except api.FAILURES:
        time.sleep(0.8)
"""
    holds_up_a_step = "while not sites(): time.sleep(0.1)" + retries_in_vain.replace("0.8", "0.1")

    def wait_for_b(cluster):
        cluster.apply(EXAMPLES / "blog.yaml")
        cluster.wait_for("configmap/b", timeout=3600)

    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "lock"}, "spec": {}}
    has_file = 'test -d "$HUSHKUBE_RUN_DIR/outside"'
    correct = [
        (scenario(script(polls_seldom), patience=6), "error-1-*"),
        (scenario(script(ends_at_a_stale_view), quiet=2), "stale-1-sees-0"),
        (scenario(script(finishes_late_or_at_a_restart), patience=6), "kill-1-create-*"),
        (scenario(script(backs_off), patience=2), "error-0-*"),
        (scenario(script(locks_a_config_map)), "kill-*-configmaps-*"),
        (scenario(script(takes_a_given_lease), [{"run": "true"}], setup=[lease]), "kill-0-create-configmaps-1"),
    ]
    no_b = "configmaps default/b is missing"
    wrong = [
        (scenario(script(retries_in_vain), patience=2), "lost-0-create-configmaps-1", no_b),
        (scenario(script(holds_up_a_step), [wait_for_b], patience=2), "lost-1-create-configmaps-1", no_b),
        (scenario(script(backs_off), patience=4), "lost-0-*", "there are 2 of configmaps default/a-*, and should be 1"),
        (
            scenario(script(writes_a_file_once), check=has_file, patience=2),
            "kill-0-*",
            "the check failed: it exited with 1",
        ),
    ]
    with ThreadPoolExecutor(len(correct + wrong)) as pool:
        explorations = [*pool.map(lambda case: explore(case[0], only=case[1]), correct + wrong)]
    for each in explorations[: len(correct)]:
        assert {attempt.outcome for attempt in each.attempts} == {"passed"}, str(each)
    for each, (_, _, problem) in zip(explorations[len(correct) :], wrong, strict=True):
        assert each.findings and problem in each.findings[0].problems, str(each)


def test_the_command_reports_in_each_form_and_keeps_users_text_as_text(tmp_path):
    operator = ["sh", "-c", "printf '<b>\\033[31m&\\n'; exec \"$@\"", "sh", *BARE]
    flags = ["--only", "lost-1-create-*", "--junit", tmp_path / "j.xml", "--report", tmp_path / "r.html", "--json"]
    done = subprocess.run(command(tmp_path, scenario(operator, bug="lost"), *flags), capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    assert [finding["id"] for finding in json.loads(done.stdout)["findings"]] == ["lost-1-create-secrets-1"]
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "create secrets default/blog-" in suite.find("testcase/failure").text
    assert "&lt;b&gt;\\x1b[31m&amp;" in (tmp_path / "r.html").read_text()
    done = subprocess.run(command(tmp_path, {"operator": "true"}, "--json"), capture_output=True, text=True)
    assert (done.returncode, [*json.loads(done.stdout)]) == (1, ["error"])


def test_a_replay_can_keep_its_cluster_and_nothing_outlives_a_kill(tmp_path):
    argv = command(tmp_path, scenario(bug="lost"), "--replay", "lost-1-create-secrets-1", "--keep")
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        try:
            kubeconfig = next(line for line in child.stdout if line.startswith("export")).partition("=")[2].strip()
            assert len(Api(Path(kubeconfig)).items("/api/v1/namespaces/default/secrets")) == 2
        finally:
            child.send_signal(signal.SIGKILL)
    until(lambda: not processes(lambda _, environment: str(temporary).encode() in environment))
    assert list(temporary.iterdir()) == []
