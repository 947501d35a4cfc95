import asyncio
import ssl
import time

from hushkube.auth.pki import RENEW_AFTER_DAYS, Pki
from hushkube.clock import Clock
from hushkube.tasks import background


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

    clock, hosts = Clock(lambda: time.time() - (RENEW_AFTER_DAYS + 1) * 86400), ["127.0.0.1"]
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
