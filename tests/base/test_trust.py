"""Webhooks and etcd are trusted exactly when a Go client would trust them."""

import asyncio
import base64
import time
from contextlib import asynccontextmanager, closing, suppress

import pytest
from aiohttp import web

from hushkube.api import kinds as k
from hushkube.api.status import InternalError, Unauthorized, Unavailable
from hushkube.auth.pki import Pki
from hushkube.base import certificates
from hushkube.base.clock import Clock
from hushkube.base.env import Env
from hushkube.client.credentials import Credentials
from hushkube.client.http import connect
from hushkube.store.etcd import messages
from hushkube.store.etcd.client import NoAnswer, open_client
from hushkube.store.etcd.settings import EtcdSettings
from tests.rigs.bodies import named
from tests.rigs.certificates import certify
from tests.rigs.cluster import ADMIN_TOKEN, running_cluster
from tests.rigs.served import served_cluster
from tests.rigs.waiting import eventually
from tests.rigs.webhook import Webhooks, allow

ROOT = certify("root", ca=True)
NAMESAKE = certify("root", ca=True)
INTERMEDIATE = certify("intermediate", ROOT, ca=True)
SERVER = certify("server", ROOT, loopback=True)
BELOW_INTERMEDIATE = certify("server", INTERMEDIATE, loopback=True)
SELF_SIGNED = certify("server", loopback=True)

CASES = pytest.mark.parametrize(
    ("server", "bundle", "is_trusted"),
    [
        pytest.param(SERVER, ROOT.pem, True, id="a CA with no key usage"),
        pytest.param(BELOW_INTERMEDIATE, INTERMEDIATE.pem, True, id="an intermediate CA"),
        pytest.param(SERVER, SERVER.pem, True, id="the serving certificate"),
        pytest.param(SELF_SIGNED, SELF_SIGNED.pem, True, id="a self-signed certificate"),
        pytest.param(SERVER, NAMESAKE.pem + ROOT.pem, True, id="the second of two CAs of one name"),
        pytest.param(SERVER, ROOT.pem + NAMESAKE.pem, True, id="the first of two CAs of one name"),
        pytest.param(SERVER, "# é\n".encode() + ROOT.key_pem + ROOT.pem, True, id="a comment and a key"),
        pytest.param(SERVER, NAMESAKE.pem + INTERMEDIATE.pem, False, id="other CAs"),
        pytest.param(certify("localhost", ROOT), ROOT.pem, False, id="a name that is only in the CN"),
    ],
)


@asynccontextmanager
async def serving_as(holder, handler):
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=holder.server_context()).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@CASES
async def test_a_webhook(server, bundle, is_trusted):
    hooks = Webhooks("")
    async with serving_as(server, hooks.handle) as port, running_cluster("") as cluster:
        config = {"url": f"https://localhost:{port}/check", "caBundle": base64.b64encode(bundle).decode()}
        hook = hooks.hook("check", allow, clientConfig=config)
        await cluster.client.create(k.VALIDATING_WEBHOOK_CONFIGURATIONS, {**named("hooks", ""), "webhooks": [hook]})
        if is_trusted:
            await cluster.client.create(k.CONFIG_MAPS, named("a"))
        else:
            with pytest.raises(InternalError, match="certificate verify failed"):
                await cluster.client.create(k.CONFIG_MAPS, named("a"))
        assert len(hooks.requests) == is_trusted


@CASES
async def test_etcd(tmp_path, server, bundle, is_trusted):
    async def answer(reader, writer):
        with closing(writer):
            writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            with suppress(OSError, asyncio.CancelledError):
                await reader.read()

    (tmp_path / "ca.pem").write_bytes(bundle)
    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=server.server_context()) as listener:
        port = listener.sockets[0].getsockname()[1]
        settings = EtcdSettings((f"localhost:{port}",), ca_file=tmp_path / "ca.pem")
        async with open_client(settings, Clock()) as client:
            with pytest.raises(NoAnswer, match="does not speak gRPC" if is_trusted else "not trusted"):
                await client.try_once(messages.get(b"any"), 60)


async def ask_who(served, pki, authority, age_days, token=""):
    key = certificates.new_key()
    certificate = certificates.issue(authority, key, "jo", now=time.time() - age_days * 86400, days=2)
    credentials = Credentials(f"https://127.0.0.1:{served.address[1]}", pki.ca_pem, token, (certificate + key).decode())
    async with connect(credentials, Env(), "test") as client:
        review = await client.transport.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    return review["status"]["userInfo"]["username"]


async def test_a_client_certificate_that_is_out_of_date_gets_401(tmp_path):
    async with served_cluster(tmp_path) as served:
        pki = Pki(tmp_path / "pki", time.time())
        assert await ask_who(served, pki, pki.authority, 0) == "jo"
        with pytest.raises(Unauthorized, match="expired on"):
            await ask_who(served, pki, pki.authority, 3)
        with pytest.raises(Unauthorized, match="not valid before"):
            await ask_who(served, pki, pki.authority, -3)
        assert "admin" in await ask_who(served, pki, pki.authority, 3, ADMIN_TOKEN)


async def test_a_client_certificate_of_another_ca_is_logged(tmp_path, caplog):
    async with served_cluster(tmp_path) as served:
        with pytest.raises(Unavailable):
            await ask_who(served, Pki(tmp_path / "pki", time.time()), (ROOT.pem, ROOT.key_pem), 0)
        await eventually(lambda: "refused a client's certificate" in caplog.text)
