import asyncio
import base64
import json
import socket

from hushkube.base.env import Env
from hushkube.server import audit
from tests.rigs.bodies import named, pod
from tests.rigs.limits import lowered
from tests.rigs.process import Hushkube, hushkube
from tests.rigs.waiting import eventually, until

SECRETS = "/api/v1/namespaces/default/secrets"
PODS = "/api/v1/namespaces/default/pods"
CANARY = "canary-4c1f9e"
ENCODED = base64.b64encode(CANARY.encode()).decode()


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_request_gets_a_line_with_its_user_and_outcome_also_after_rotation(tmp_path):
    log = tmp_path / "audit.log"
    with Hushkube(tmp_path / "data", "--audit-log", log) as cluster:
        api = cluster.api()
        api.create(SECRETS, named("a"))
        api.request("GET", f"{SECRETS}/a", headers={"Impersonate-User": "eve", "User-Agent": 'x"}\t\xff'})
        api.request("GET", f"{SECRETS}/%0A", headers={"Authorization": "Bearer wrong"})
        api.request("GET", "/version", headers={"Authorization": None})
        until(lambda: len(lines(log)) == 4)
        log.rename(older := tmp_path / "audit.1")
        with api.watch(SECRETS):
            until(lambda: len(lines(log)) == 1)
        until(lambda: len(lines(log)) == 2)
    assert [(line["verb"], line["user"].get("username"), line["responseStatus"]["code"]) for line in lines(older)] == [
        ("create", "admin", 201),
        ("get", "admin", 403),
        ("get", None, 401),
        ("get", "system:anonymous", 200),
    ]
    refused = lines(older)[1]
    assert (refused["impersonatedUser"]["username"], refused["sourceIPs"]) == ("eve", ["127.0.0.1"])
    assert refused["objectRef"] == {"resource": "secrets", "namespace": "default", "name": "a", "apiVersion": "v1"}
    began, ended = lines(log)
    assert (began["stage"], ended["stage"], began["auditID"]) == (
        "RequestReceived",
        "ResponseComplete",
        ended["auditID"],
    )
    assert log.stat().st_mode & 0o777 == 0o600


def test_no_log_or_event_holds_a_secret_or_a_token(tmp_path, monkeypatch):
    monkeypatch.setenv("HUSHKUBE_DEBUG", "1")
    with Hushkube(tmp_path / "data", "--audit-log", tmp_path / "audit.log", runtime="process") as cluster:
        api = cluster.api()
        api.create(SECRETS, named("a") | {"stringData": {"key": CANARY, "nul": f"{CANARY}\0"}})
        for bad in ({"data": {"key": CANARY}}, {"data": {"no/key": ENCODED}}, {"data": [ENCODED]}):
            assert api.request("POST", SECRETS, named("b") | bad).code in (400, 422)
        assert api.request("POST", SECRETS, b'{"data": {"key": "%b' % ENCODED.encode()).code == 400
        plain = socket.create_connection(("127.0.0.1", cluster.port))
        with api.tls.wrap_socket(plain, server_hostname="127.0.0.1") as secured:
            secured.sendall(f'{{"key": "{ENCODED}"}}\r\n\r\n'.encode())
            assert b" 400 " in secured.recv(1000)
        for key in ("key", "nul"):
            variable = {"name": "V", "valueFrom": {"secretKeyRef": {"name": "a", "key": key}}}
            container = {"command": ["no-such-program", "$(V)"], "env": [variable]}
            until(lambda c=container, k=key: api.request("POST", PODS, pod(k, container=c)).code == 201)
        events = "/api/v1/namespaces/default/events"
        until(
            lambda: {e["involvedObject"]["name"] for e in api.items(events) if e["type"] == "Warning"} == {"key", "nul"}
        )
        shown = json.dumps([api.items(events), api.items(PODS)])
    written = shown + cluster.output + (tmp_path / "audit.log").read_text()
    assert [secret for secret in (CANARY, ENCODED, api.credentials.token) if secret in written] == []


def test_a_file_that_cannot_be_made_stops_the_start(tmp_path):
    flags = "--port", 0, "--runtime", "none", "--audit-log", tmp_path / "no/folder"
    done = hushkube("up", "--data-dir", tmp_path / "data", *flags, check=False)
    assert done.returncode == 1 and "cannot write the audit log" in done.stderr


async def test_lines_wait_for_a_failing_disk_up_to_the_limit(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(audit, "RETRY_SECONDS", 0.01)
    (folder := tmp_path / "logs").mkdir()
    async with audit.open_audit_log(folder / "audit.log", env := Env()) as log:
        log.record({"n": 0}, None, None, 200)
        size = await eventually(lambda: (folder / "audit.log").stat().st_size)
        lowered(monkeypatch, audit, "MAX_PENDING_BYTES", "Lines that wait for the disk", 3 * size)
        folder.rename(tmp_path / "gone")
        for n in range(1, 5):
            log.record({"n": n}, None, None, 200)
        await eventually(lambda: "cannot write the audit log" in caplog.text)
        await asyncio.to_thread(folder.mkdir)
        await eventually(lambda: [line["n"] for line in lines(folder / "audit.log")] == [1, 2, 3])
    assert env.metrics.total("hushkube_audit_dropped_total") == 1
