"""Join tokens, kubeconfigs for other users than the admin, and the streams that every sort of node must serve."""

import base64
import json
import re
import shlex
import subprocess
import time
import urllib.request

from hushkube.api.objects import has_condition
from hushkube.auth.pki import Pki
from hushkube.base import certificates
from tests.rigs.bodies import pod
from tests.rigs.process import hushkube
from tests.rigs.waiting import until

PODS = "/api/v1/namespaces/default/pods"


def join_command(cluster, *flags):
    """The printed command, from `node` on."""
    done = hushkube("join-token", "--kubeconfig", cluster.kubeconfig, *flags)
    [line] = done.stdout.splitlines()
    program, *arguments = shlex.split(line)
    assert program == "hushkube"
    return arguments


def flag_of(command, flag):
    return command[command.index(flag) + 1]


def certificate_for(cluster, name, *groups, now=None, days=1):
    """With its key."""
    key = certificates.new_key()
    authority = Pki(cluster.folder / "pki", time.time()).authority
    return certificates.issue(authority, key, name, now=now or time.time(), days=days, groups=groups) + key


def kubeconfig_for(cluster, path, token=None, pem=None):
    place = {"server": cluster.api().credentials.server, "certificate-authority": str(cluster.folder / "pki/ca.crt")}
    parts = ("client-certificate-data", "client-key-data")
    user = {"token": token} if token else dict.fromkeys(parts, base64.b64encode(pem).decode())
    entries = {"cluster": place, "user": user, "context": {"cluster": "one", "user": "one"}}
    config = {f"{what}s": [{"name": "one", what: entry}] for what, entry in entries.items()}
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "one", **config}))
    return path


def is_ready(api, node):
    return has_condition(api.get(f"/api/v1/nodes/{node}"), "Ready")


def run_pod(api, name, script, container=None, **spec):
    """Returns the pod once it is ready."""
    container = {"command": ["sh", "-c", script], **(container or {})}
    api.create(PODS, pod(name, container=container, terminationGracePeriodSeconds=1, **spec))
    return until(lambda: has_condition(found := api.get(f"{PODS}/{name}"), "Ready") and found, 60)


def run_talker(api, node, image="shop:1"):
    """The pod `talker`, which serves a page at port 8080 and repeats its input."""
    script = "echo page >/tmp/index.html; busybox httpd -p 8080 -h /tmp; echo one; echo two; "
    script += 'while read word; do echo "heard $word"; [ "$word" != bye ] || exit; done'
    run_pod(api, "talker", script, {"image": image, "stdin": True}, nodeName=node, automountServiceAccountToken=False)
    until(lambda: api.request("GET", f"{PODS}/talker/log").data == b"one\ntwo\n")


def check_logs(cluster):
    assert cluster.kubectl("logs", "talker", "--limit-bytes=4", "--since=1h").stdout == "one\n"
    assert "previous terminated container" in cluster.kubectl("logs", "talker", "--previous", check=False).stderr


def check_exec(cluster):
    script = "cat; echo bad >&2; exit 5"
    text = "line\n" * 100_000
    done = cluster.kubectl("exec", "-i", "talker", "--", "sh", "-c", script, stdin=text, check=False)
    assert (done.stdout == text, done.stderr.splitlines()[0], done.returncode) == (True, "bad", 5)


def check_attach(cluster):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(cluster.command("kubectl", "attach", "-qi", "talker"), **pipes) as kubectl:
        try:
            kubectl.stdin.write("hello\n")
            assert kubectl.stdout.readline() == "heard hello\n"
        finally:
            kubectl.kill()


def check_port_forward(cluster):
    command = cluster.command("kubectl", "port-forward", "talker", ":8080")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as kubectl:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", kubectl.stdout.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert [direct.open(f"http://{address}/", timeout=30).read() for _ in range(2)] == [b"page\n"] * 2
        finally:
            kubectl.kill()


STREAM_CHECKS = [check_logs, check_exec, check_attach, check_port_forward]
