"""The table of pods that a kubelet and our runtimes are compared on.

A life is a generator. It acts on its pod, and yields each condition that it waits for. Its last state must be one that
stays, and no order may depend on time: a container that has to come second waits for the first one's note.
"""

import base64
from typing import NamedTuple

from hushkube.api.objects import find_condition, is_finished
from tests.rigs.kubelet import IMAGE
from tests.rigs.lan import HUB
from tests.rigs.nodes import is_ready, main, waiting_reason

LIVES = {}
NOTES = "/shared/notes"
IDLE = "sleep 9999 & wait"
NEVER = {"restartPolicy": "Never"}


class Life(NamedTuple):
    steps: object
    notes: list
    """What its containers and hooks write down, in order."""
    runtimes: tuple


def life(*notes, runtimes=("process", "containerd")):
    def enter(steps):
        LIVES[steps.__name__] = Life(steps, list(notes), runtimes)

    return enter


EVERY_RUNTIME = ("process", "containerd", "hollow")


def note(text):
    return f"echo {text} >>{NOTES}"


def after(text):
    return f"until grep -qsx {text} {NOTES}; do sleep 0.2; done"


def serving(up=":", on_term=":"):
    return f"trap '{on_term}; exit 0' TERM; {up}; {IDLE}"


def first_time(name):
    return f"mkdir /shared/{name} 2>/dev/null"


def container(script=None, name="main", mounts=(), **fields):
    mounts = [{"name": "shared", "mountPath": "/shared"}, *mounts]
    return {
        "name": name,
        "image": IMAGE,
        "command": ["sh", "-c", script or serving()],
        "volumeMounts": mounts,
        **fields,
    }


def sidecar(script, name, **fields):
    return container(script, name, restartPolicy="Always", **fields)


def running(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def probe(handler, **fields):
    return {**handler, "periodSeconds": 1, "timeoutSeconds": 120, "failureThreshold": 1, **fields}


def noted(text):
    return probe(running(f"grep -qsx {text} {NOTES}"), failureThreshold=999)


def env(**values):
    return [
        {"name": name, "valueFrom" if isinstance(value, dict) else "value": value} for name, value in values.items()
    ]


def mount(name, path, **fields):
    return {"name": name, "mountPath": path, **fields}


def waits_with(reason):
    return lambda pod: waiting_reason(pod) == reason


def restarted(pod):
    return is_ready(pod) and main(pod)["restartCount"] == 1


# Hooks and sidecars


@life("one", "proxy", "two", "main", "proxy-hook", "proxy-term")
def init_containers_and_sidecars_start_in_order_and_a_sidecar_ends_with_the_work(pod):
    hook = {"preStop": running(note("proxy-hook"))}
    proxy = sidecar(serving(note("proxy"), note("proxy-term")), "proxy", startupProbe=noted("proxy"), lifecycle=hook)
    inits = [container(note("one"), "one"), proxy, container(note("two"), "two")]
    pod.create(container(note("main")), initContainers=inits, **NEVER)
    yield is_finished


@life("a", "b", "main", "a-hook", "b-hook", "main-hook", "main-term", "b-term", "a-term")
def all_pre_stop_hooks_begin_at_the_deletion_and_sidecars_end_last_first(pod):
    def part(make, name, hook, **fields):
        return make(serving(note(name), note(f"{name}-term")), name, lifecycle={"preStop": running(hook)}, **fields)

    sidecars = [
        part(sidecar, "a", note("a-hook"), startupProbe=noted("a")),
        part(sidecar, "b", f"{after('a-hook')}; {note('b-hook')}", startupProbe=noted("b")),
    ]
    pod.create(part(container, "main", f"{after('b-hook')}; {note('main-hook')}"), initContainers=sidecars)
    yield lambda found: is_ready(found) and "main" in pod.notes
    pod.delete()
    yield is_finished


@life("hook $(WHO) $$")
def a_hook_expands_no_variable(pod):
    hook = {"postStart": running(note("'hook $(WHO) $$'"))}
    pod.create(container(env=env(WHO="admin"), lifecycle=hook))
    yield is_ready


@life("GET /500 kube-lifecycle/1.34 secret")
def an_http_hook_succeeds_on_an_error(pod):
    headers = [{"name": "Authorization", "value": "secret"}]
    pod.create(container(lifecycle={"postStart": pod.http_get("/500", httpHeaders=headers)}))
    yield is_ready


@life("GET /200 kube-lifecycle/1.34 None")
def an_https_hook_falls_back_without_its_authorization(pod):
    headers = [{"name": "Authorization", "value": "secret"}]
    pod.create(container(lifecycle={"postStart": pod.http_get("/200", scheme="HTTPS", httpHeaders=headers)}))
    # The kubelet of 1.34.3 documents this warning and does not send it.
    yield lambda found: is_ready(found) and (pod.node == "kubelet" or pod.was_warned("LifecycleHTTPFallback"))


@life("main", "term")
def a_tcp_hook_fails_and_the_container_is_stopped_all_the_same(pod):
    hook = {"preStop": {"tcpSocket": {"host": HUB, "port": pod.web_port}}}
    pod.create(container(serving(note("main"), note("term")), lifecycle=hook))
    yield lambda found: is_ready(found) and pod.notes
    pod.delete()
    yield lambda found: is_finished(found) and pod.was_warned("FailedPreStopHook")


# Probes


@life("[admin][$(WHO)][][$(UNSET)][$(WHO)]")
def an_exec_probe_sees_variables_as_they_are_written(pod):
    variables = env(WHO="admin", ALIAS="$(WHO)", NAME={"fieldRef": {"fieldPath": "metadata.name"}})
    once = f"[ -s {NOTES} ] || " + note("'[$(WHO)][$(ALIAS)][$(NAME)][$(UNSET)][$$(WHO)]'")
    pod.create(container(env=variables, readinessProbe=probe(running(once))))
    yield is_ready


def unharmed_by(pod, handler, **fields):
    pod.create(container(livenessProbe=probe(handler, **fields)))
    yield lambda found: is_ready(found) and pod.was_warned("Unhealthy", "Liveness probe errored", times=2)


@life()
def a_probe_whose_program_is_missing_restarts_nothing(pod):
    yield from unharmed_by(pod, {"exec": {"command": ["no-such-program"]}})


@life(runtimes=EVERY_RUNTIME)
def a_probe_of_a_port_with_an_unknown_name_restarts_nothing(pod):
    yield from unharmed_by(pod, {"tcpSocket": {"port": "absent"}})


@life()
def a_probe_whose_answer_is_cut_short_restarts_nothing(pod):
    yield from unharmed_by(pod, pod.http_get("/short"))


@life()
def a_probe_skips_interim_answers_and_warns_of_a_redirect(pod):
    pod.create(container(readinessProbe=probe(pod.http_get("/hints"))))
    yield lambda found: is_ready(found) and pod.was_warned("ProbeWarning", "Readiness probe warning")


# Restarts


@life("run", "hook", "term", "run")
def a_failed_liveness_probe_stops_the_container_gracefully_and_restarts_it(pod):
    healthy = probe(running(f'[ "`cat {NOTES}`" != run ]'))
    script = serving(note("run"), note("term"))
    pod.create(container(script, livenessProbe=healthy, lifecycle={"preStop": running(note("hook"))}))
    yield lambda found: restarted(found) and len(pod.notes) == 4


@life("init", "init", "main", "main")
def on_failure_repeats_what_has_failed_and_nothing_else(pod):
    init = container(f"{note('init')}; ! {first_time('init')}", "init")
    pod.create(container(f"{note('main')}; ! {first_time('main')}"), initContainers=[init], restartPolicy="OnFailure")
    yield is_finished


@life("init")
def a_failed_init_container_fails_a_pod_that_may_not_restart(pod):
    init = container(f"{note('init')}; printf why >/dev/termination-log; exit 3", "init")
    pod.create(container(note("main")), initContainers=[init], **NEVER)
    yield is_finished


# Resizes


def cpu(amount):
    return {"requests": {"cpu": amount}}


@life(runtimes=EVERY_RUNTIME)
def a_resize_that_cannot_fit_stays_pending(pod):
    pod.create(container(resources=cpu("10m")))
    yield is_ready
    pod.resize(cpu("100k"))
    yield lambda found: find_condition(found, "PodResizePending")


@life(runtimes=EVERY_RUNTIME)
def a_resize_restarts_the_container_if_its_policy_says_so(pod):
    policy = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]
    pod.create(container(f"trap 'exit 0' TERM; touch /shared/up; {IDLE}", resources=cpu("10m"), resizePolicy=policy))
    yield lambda found: is_ready(found) and (pod.node == "hollow" or (pod.folder / "up").exists())
    pod.resize(cpu("20m"))
    yield restarted


# Variables


@life("1 2 hush own 1-own-$(LATER) unset 1 10")
def variables_come_from_every_source_and_later_ones_win(pod):
    settings = pod.config_map(a="1", b="2", WINS="loses")
    secret = pod.secret(key=base64.b64encode(b"hush").decode())
    variables = env(
        KEY={"configMapKeyRef": {**settings, "key": "a"}},
        SECRET={"secretKeyRef": {**secret, "key": "key"}},
        WINS="own",
        MIXED="$(KEY)-$(WINS)-$(LATER)",
        LATER="x",
        OPTIONAL={"configMapKeyRef": {**settings, "key": "absent", "optional": True}},
        CPU={"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1m"}},
    )
    sources = [
        {"configMapRef": settings},
        {"configMapRef": settings, "prefix": "P_"},
        {"secretRef": {"name": "absent", "optional": True}},
    ]
    script = note('"$KEY $P_b $SECRET $WINS $MIXED ${OPTIONAL-unset} $(a) $CPU"')
    pod.create(container(script, env=variables, envFrom=sources, resources=cpu("10m")), **NEVER)
    yield is_finished


@life(runtimes=EVERY_RUNTIME)
def a_missing_key_keeps_the_container_waiting(pod):
    pod.create(container(env=env(KEY={"configMapKeyRef": {**pod.config_map(a="1"), "key": "absent"}})))
    yield waits_with("CreateContainerConfigError")


@life(runtimes=("containerd",))
def a_secret_that_is_not_text_is_refused_as_a_variable(pod):
    secret = pod.secret(key=base64.b64encode(b"a\xffb").decode())
    pod.create(container(note('"$KEY"'), env=env(KEY={"secretKeyRef": {**secret, "key": "key"}})), **NEVER)
    yield waits_with("CreateContainerError")


# Mounts and security


def held_up_by_sub_path(pod, **values):
    mounts = [mount("data", "/data", subPathExpr="$(TENANT)/logs")]
    pod.create(container(mounts=mounts, env=env(**values)), volumes=[{"name": "data", "emptyDir": {}}])
    yield waits_with("CreateContainerConfigError")


@life(runtimes=EVERY_RUNTIME)
def a_sub_path_with_an_empty_variable_keeps_the_container_waiting(pod):
    yield from held_up_by_sub_path(pod, TENANT="")


@life(runtimes=EVERY_RUNTIME)
def a_sub_path_that_goes_up_keeps_the_container_waiting(pod):
    yield from held_up_by_sub_path(pod, TENANT="a/..")


@life("outer inner x ro tenant")
def volumes_nest_in_a_config_map_and_a_sub_path_is_expanded(pod):
    secret = pod.secret(b=base64.b64encode(b"inner ").decode())
    volumes = [
        {"name": "outer", "configMap": pod.config_map(a="outer ")},
        {"name": "inner", "secret": {"secretName": secret["name"]}},
        {"name": "data", "emptyDir": {}},
    ]
    mounts = [
        mount("inner", "/conf/more/deep"),
        mount("outer", "/conf"),
        mount("data", "/conf/more/deep/own", subPathExpr="$(WHO)"),
        mount("data", "/all"),
    ]
    seen = "`cat /conf/a /conf/more/deep/b; ls /all/tenant; touch /conf/no 2>/dev/null || echo ro; ls /all`"
    script = f"touch /conf/more/deep/own/x; {note(seen)}"
    pod.create(container(script, mounts=mounts, env=env(WHO="tenant")), volumes=volumes, **NEVER)
    yield is_finished


@life()
def a_file_cannot_be_mounted_inside_a_config_map(pod):
    volumes = [{"name": name, "configMap": pod.config_map(name, a="1")} for name in ("outer", "inner")]
    mounts = [mount("outer", "/conf"), mount("inner", "/conf/b", subPath="a")]
    pod.create(container(note("`cat /conf/b`"), mounts=mounts), volumes=volumes, **NEVER)
    yield is_finished


def privileges(who):
    return note(f"{who} `id -u` `id -g` `grep NoNewPrivs /proc/self/status`")


@life("hook 1000 2000 NoNewPrivs: 1", "main 1000 2000 NoNewPrivs: 1", "/tmp", "/work", "/tmp/own is writable")
def a_security_context_binds_the_command_and_its_hooks(pod):
    context = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "runAsUser": 1000}
    refused = f"for each in /tmp /work; do touch $each/x 2>/dev/null || {note('$each')}; done"
    allowed = f"touch /tmp/own/x && {note('/tmp/own is writable')}"
    script = f"until [ -s {NOTES} ]; do sleep 0.2; done; {privileges('main')}; {refused}; {allowed}; {serving()}"
    fields = {
        "securityContext": context,
        "lifecycle": {"postStart": running(privileges("hook"))},
        "workingDir": "/work",
    }
    pod.create(
        container(script, mounts=[mount("data", "/tmp/own")], **fields),
        volumes=[{"name": "data", "emptyDir": {}}],
        securityContext={"runAsUser": 1, "runAsGroup": 2000},
    )
    yield lambda found: is_ready(found) and len(pod.notes) == 5
