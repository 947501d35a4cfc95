import asyncio
import ssl
import time

import pytest

from hushkube.auth.pki import RENEW_AFTER_DAYS, SHARED_FILES, Pki, check_keys
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.base.tasks import background


async def test_the_servers_certificate_is_renewed_while_it_serves(tmp_path):
    async def expiry():
        _, writer = await asyncio.open_connection(*address, ssl=ssl.create_default_context(cadata=pki.ca_pem))
        writer.transport.abort()
        return ssl.cert_time_to_seconds(writer.get_extra_info("peercert")["notAfter"])

    async def pass_days(days):
        for _ in range(days):
            await asyncio.sleep(0.001)
            clock.advance(86400)
        await asyncio.sleep(0.001)

    clock = Clock(lambda: time.time() - (RENEW_AFTER_DAYS + 1) * 86400)
    hosts = ["127.0.0.1"]
    pki = Pki(tmp_path / "pki", clock.now())
    context = pki.server_context(hosts)
    server = await asyncio.start_server(lambda reader, writer: None, "127.0.0.1", 0, ssl=context)
    async with server, background(pki.keep_renewing(context, hosts, clock)):
        address = server.sockets[0].getsockname()
        first = await expiry()
        await pass_days(RENEW_AFTER_DAYS - 1)
        assert await expiry() == first
        await pass_days(2)
        assert await expiry() >= first + RENEW_AFTER_DAYS * 86400


DAMAGES = {
    "cut short": lambda data: data[:20] + b" " + data[30:40],
    "empty": lambda data: b"",
    "not text": lambda data: b"\xff" + data,
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", SHARED_FILES)
def test_a_damaged_key_is_named_at_the_start_and_the_cure_works(tmp_path, name, damage):
    Pki(tmp_path, time.time()).server_context(["localhost"])
    (tmp_path / name).write_bytes(DAMAGES[damage]((tmp_path / name).read_bytes()))
    with pytest.raises(FatalError, match=f"damaged: {name} .* or remove it"):
        Pki(tmp_path, time.time())
    (tmp_path / name).unlink()
    if name == "ca.key":
        (tmp_path / "ca.crt").unlink()
    assert Pki(tmp_path, time.time()).server_context(["localhost"])


def test_a_key_that_is_not_the_certificates_is_refused(tmp_path):
    Pki(tmp_path, time.time()).server_context(["localhost"])
    (tmp_path / "ca.key").write_bytes((tmp_path / "token.key").read_bytes())
    with pytest.raises(FatalError, match=r"ca\.key is not the key of ca\.crt"):
        Pki(tmp_path, time.time())


def test_a_damaged_certificate_of_the_server_is_made_anew(tmp_path):
    Pki(tmp_path, time.time()).server_context(["localhost"])
    (tmp_path / "server.pem").write_bytes((tmp_path / "server.pem").read_bytes()[:-200])
    Pki(tmp_path, time.time()).server_context(["localhost"])
    assert (tmp_path / "server.pem").read_text().endswith("-----END CERTIFICATE-----\n")


def test_one_key_that_differs_from_the_clusters_is_named(tmp_path):
    keys = Pki(tmp_path, time.time()).files()
    (tmp_path / "token.key").write_text("nonsense")
    with pytest.raises(FatalError, match=r"token\.key is not the one in etcd: remove it"):
        check_keys(tmp_path, keys, "etcd")
