"""What the etcd log adds to the contract, and our assumptions about etcd itself."""

import asyncio
import json
import re
import subprocess
from contextlib import aclosing, asynccontextmanager, closing, suppress

import pytest

from hushkube.api.status import InternalError, TooLarge, Unavailable
from hushkube.base.clock import Clock
from hushkube.base.errors import FatalError
from hushkube.store.etcd import log as etcd_log
from hushkube.store.etcd.client import CALL_SECONDS, DENIED_SECONDS, Denied, NoAnswer
from hushkube.store.etcd.full import delete_unconditionally
from hushkube.store.etcd.layout import Layout
from hushkube.store.etcd.log import open_etcd
from hushkube.store.etcd.registration import numbered, server_number, shared_keys
from hushkube.store.etcd.restore import restore_into_etcd
from hushkube.store.etcd.settings import EtcdSettings, parse_url
from hushkube.store.log import Claim, Compacted, Fence, Fenced, Full, Stale
from tests.rigs.cables import Cable
from tests.rigs.etcd import ROOT, WatchStaller, behind_http1, running_etcd
from tests.rigs.limits import lowered, stated
from tests.rigs.ports import free_port
from tests.rigs.programs import program
from tests.rigs.waiting import eventually, until

KEYS = {"ca.key": b"one", "admin.token": b"two"}


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd")) as started:
        yield started


@pytest.fixture
def settings(etcd, request):
    return etcd.settings(request.node.originalname)


@pytest.fixture
def cable(etcd):
    with Cable(etcd.members[0].port) as made:
        yield made


@asynccontextmanager
async def by_cable(settings, cable, *, spare):
    """A log that begins on the cable, its clock, and a log that does not use it."""
    clock = Clock().real
    endpoints = (cable.endpoint, *(settings.endpoints if spare else ()))
    async with open_etcd(settings._replace(endpoints=endpoints), clock) as log, open_etcd(settings, Clock()) as direct:
        yield log, clock, direct


async def hurried(clock, work):
    """For work that will get no answer."""
    task = asyncio.ensure_future(work)
    while not (await asyncio.wait([task], timeout=0.05))[0]:
        clock.advance(1)
    return task.result()


async def take(log, after, count):
    found = []
    async with aclosing(log.follow(after)) as batches:
        while len(found) < count:
            found += await anext(batches)
    return found


async def stored(log):
    head = await log.head()
    (revision, entries) = await log.snapshot()
    values = {change.key: change.value for change in entries}
    async with aclosing(log.follow(revision)) as batches:
        while revision < head:
            for revision, key, value, _ in await anext(batches):  # noqa: B007
                values[key] = value
    return {key: value for key, value in values.items() if value is not None}


def revision_of(etcd):
    return json.loads(etcd.ctl("get", "any", "-w", "json"))["header"]["revision"]


async def test_the_head_moves_with_our_deletions_and_not_with_other_keys(etcd, settings):
    async with open_etcd(settings, Clock()) as log, open_etcd(settings, Clock()) as other:
        deleted = await log.commit("a", await log.commit("a", 0, {}), None)
        etcd.ctl("put", "not-ours", "x")
        assert await other.head() == deleted
        etcd.ctl("compact", revision_of(etcd))
        assert (await other.snapshot()).revision == deleted


async def test_a_snapshot_leaves_the_recent_changes_to_be_followed_as_far_as_etcd_has_them(etcd, settings, monkeypatch):
    what = "Changes from before a server's start that a watch can resume across, unless etcd has compacted them"
    lowered(monkeypatch, etcd_log, "RECENT_REVISIONS", what, 8)
    async with open_etcd(settings, Clock()) as log:
        revisions = [await log.commit(str(number), 0, {}) for number in range(12)]
        for kept in (4, 10):
            revision, entries = await log.snapshot()
            assert revision == revisions[kept - 1] and len([*entries]) == kept
            assert [change.revision for change in await take(log, revision, 12 - kept)] == revisions[kept:]
            await log.compact(revisions[6])


async def test_a_follower_goes_on_if_only_others_history_was_compacted(etcd, settings):
    async with open_etcd(settings, Clock()) as log:
        start = await log.commit("a", 0, {})
        for _ in range(2):
            etcd.ctl("put", "not-ours", "x")
        etcd.ctl("compact", revision_of(etcd))
        async with aclosing(log.follow(start)) as batches:
            following = asyncio.ensure_future(anext(batches))
            asked = log.client.revision
            await eventually(lambda: log.client.revision > asked)
            revision = await log.commit("b", 0, {})
            assert await following == [(revision, "b", {}, len("{}"))]


async def test_a_deletion_at_the_compacted_revision_is_never_skipped(etcd, settings):
    async with open_etcd(settings, Clock()) as log:
        start = await log.commit("a", 0, {})
        etcd.ctl("compact", "--physical", await log.commit("a", start, None))
        await log.commit("b", 0, {})
        with pytest.raises(Compacted):
            await take(log, start, 1)


async def test_a_commit_whose_answer_is_lost_is_confirmed_and_happens_once(settings, cable):
    async with by_cable(settings, cable, spare=True) as (log, clock, direct):
        start = await log.head()
        cable.cut(requests=False)
        committing = asyncio.ensure_future(log.commit("a", 0, {"n": 1}))
        [change] = await take(direct, start, 1)
        last = await direct.commit("a", change.revision, None)
        clock.advance(CALL_SECONDS)
        assert await committing == change.revision and await direct.head() == last


async def test_an_equal_write_by_another_server_is_not_taken_for_an_unanswered_one(settings, cable):
    async with by_cable(settings, cable, spare=True) as (log, clock, direct):
        cable.cut()
        committing = asyncio.ensure_future(log.commit("a", 0, {}))
        await direct.commit("a", 0, {})
        clock.advance(CALL_SECONDS)
        with pytest.raises(Stale):
            await committing


async def test_a_commit_that_was_held_up_cannot_happen_after_it_was_sent_again(settings, cable):
    async with by_cable(settings, cable, spare=True) as (log, clock, direct):
        cable.cut()
        committing = asyncio.ensure_future(log.commit("a", 0, {}))
        await direct.head()
        clock.advance(CALL_SECONDS)
        deleted = await direct.commit("a", await committing, None)
        cable.mend()
        await eventually(lambda: not cable.connections)
        assert await direct.head() == deleted


async def test_without_etcd_a_commit_has_an_unknown_outcome_and_all_works_again_later(settings, cable):
    async with by_cable(settings, cable, spare=False) as (log, clock, direct):
        following = asyncio.ensure_future(take(log, await log.head(), 2))
        cable.cut(requests=False)
        committing = asyncio.ensure_future(log.commit("a", 0, {}))
        await eventually(lambda: stored(direct))
        with pytest.raises(Unavailable, match="may or may not"):
            await hurried(clock, committing)
        with pytest.raises(Unavailable, match="cannot be reached"):
            await hurried(clock, log.head())
        await direct.commit("b", 0, {})
        cable.mend()
        assert [change.key for change in await following] == ["a", "b"]
        assert await log.head() == await direct.head()


async def test_a_claim_fails_after_another_servers_and_not_after_ones_own(settings):
    async with open_etcd(settings, Clock(), b"one") as one, open_etcd(settings, Clock(), b"two") as two:
        for first, second, key in ((one, two, "a"), (two, one, "b")):
            start = await first.head()
            await first.commit(f"{key}1", 0, {}, Claim("ports", start))
            seen = await first.commit(f"{key}2", 0, {}, Claim("ports", start))
            with pytest.raises(Fenced):
                await second.commit(f"{key}3", 0, {}, Claim("ports", start))
            await second.commit(f"{key}4", 0, {}, Claim("addresses", start))
            await second.commit(f"{key}3", 0, {}, Claim("ports", seen))


async def test_values_go_up_to_etcds_request_size_and_any_number_of_them_is_read(settings):
    async with open_etcd(settings, Clock()) as log:
        limit = stated("Its transaction on etcd, which adds under 1 KiB, unless etcd is told otherwise")
        start = await log.head()
        value = {"x": "x" * (limit - 1024)}
        for size in (limit, 3_000_000):
            with pytest.raises(TooLarge, match="max-request-bytes"):
                await log.commit("big", 0, {"x": "x" * size})
        for number in range(4):
            await log.commit(str(number), 0, value)
        assert [change.value for change in await take(log, start, 4)] == [value] * 4
        await log.compact(await log.head())
        assert [change.value for change in (await log.snapshot()).entries] == [value] * 4


async def test_a_full_etcd_refuses_writes_truthfully_and_is_read_until_it_is_freed(tmp_path):
    with running_etcd(tmp_path, 1, "--quota-backend-bytes=2000000") as full:
        async with open_etcd(full.settings(), Clock()) as log:
            written = []

            async def fill():
                for number in range(2000):
                    written.append(await log.commit("a", written[-1] if number else 0, {"x": "x" * 50_000}))

            with pytest.raises(InternalError, match="NOSPACE"):
                await fill()
            with pytest.raises(InternalError, match="NOSPACE"):
                await log.commit("b", 0, {})
            assert await log.head() == written[-1] and (await stored(log)).keys() == {"a"}
            full.ctl("compact", "--physical", written[-1])
            full.ctl("defrag")
            full.ctl("alarm", "disarm")
            await log.commit("a", written[-1], {})


@pytest.mark.parametrize("is_shrunk", [False, True], ids=["over its quota", "with only its alarm left"])
async def test_a_full_etcd_takes_deletions_on_their_conditions_and_every_server_sees_them(tmp_path, is_shrunk):
    with running_etcd(tmp_path, 1, "--quota-backend-bytes=2000000", "--backend-batch-limit=1") as full:
        async with open_etcd(full.settings(), Clock()) as log, open_etcd(full.settings(), Clock()) as other:
            full.ctl("put", "not-ours", "x")
            stored_at = {key: await log.commit(key, 0, {}) for key in "abc"}
            full.overfill()
            if is_shrunk:
                full.shrink()
            await log.head()  # on a new connection
            with pytest.raises(Stale):
                await log.commit("a", stored_at["b"], None)
            with pytest.raises(Fenced if is_shrunk else Full):
                await log.commit("a", stored_at["a"], None, Fence("b", stored_at["c"]))
            assert (await stored(other)).keys() == {"a", "b", "c"}
            await log.commit("a", stored_at["a"], None, *([Fence("b", stored_at["b"])] if is_shrunk else []))
            deleted = await log.commit("b", stored_at["b"], None)
            full.ctl("del", "not-ours")
            assert await other.head() == await log.head() == deleted
            full.shrink()
            with pytest.raises(Compacted):  # though the key `head` has not moved
                await take(other, stored_at["c"], 1)
            async with open_etcd(full.settings(), Clock()) as late:
                assert (await stored(late)).keys() == {"c"}
            full.free()
            assert await other.commit("a", 0, {}) == await log.head()
            assert full.ctl("get", "/hushkube/head-is-newest")


async def test_deletions_on_a_full_etcd_do_not_wait_for_each_others_receipts(tmp_path):
    with running_etcd(tmp_path, 1, "--quota-backend-bytes=2000000") as full:
        async with open_etcd(full.settings(), Clock()) as log, open_etcd(full.settings(), Clock()) as other:
            first, second = [await log.commit(key, 0, {}) for key in "ab"]
            full.fill()
            await other.commit("a", first, None)
            await log.commit("b", second, None)
            assert await stored(log) == {}


@pytest.mark.parametrize("caller_leaves", [False, True])
async def test_an_unconditional_deletion_puts_back_what_it_was_not_meant_for(etcd, caplog, caller_leaves):
    settings = etcd.settings(f"put-back-{caller_leaves}")
    layout = Layout(settings.name)
    async with open_etcd(settings, Clock()) as log:
        first = await log.commit("a", 0, {"n": 1})
        await log.commit("a", first, {"n": 2})
        deleting = asyncio.ensure_future(delete_unconditionally(log.client, layout, layout.objects + b"a", first))
        await asyncio.sleep(0)
        if caller_leaves:
            deleting.cancel()
        await asyncio.wait([deleting])
        assert deleting.cancelled() if caller_leaves else deleting.result() == 0
        assert await stored(log) == {"a": {"n": 2}}
    [advice] = re.findall("`etcdctl (.*)`", caplog.text)
    assert '{"n":2}' in etcd.ctl(*advice.split())


async def test_a_cluster_from_before_the_key_head_is_newest_opens_whole_and_gets_it(etcd, settings):
    root = f"/{settings.name}"
    for key, value in (("cluster", '{"format":1,"offset":0}'), ("objects/a", '{"n":1}'), ("head", "receipt")):
        etcd.ctl("put", f"{root}/{key}", value)
    async with open_etcd(settings, Clock()) as log:
        await log.commit("b", 0, {})
        assert await stored(log) == {"a": {"n": 1}, "b": {}}
    assert etcd.ctl("get", f"{root}/head-is-newest") and '"format":1' in etcd.ctl("get", f"{root}/cluster")


async def test_a_new_server_on_a_full_etcd_has_a_number_that_it_keeps(tmp_path):
    with running_etcd(tmp_path, 1, "--quota-backend-bytes=2000000") as full:
        async with open_etcd(full.settings(), Clock()) as log:
            assert await server_number(log.client, b"old") == 1
            full.fill()
            with pytest.raises(Full):
                await server_number(log.client, b"new")
            async with numbered(log.client, b"old") as old, numbered(log.client, b"new") as new:
                assert old == 1 != new
                full.free()
                await eventually(lambda: full.ctl("get", f"/hushkube/servers/{new}"))
            assert await server_number(log.client, b"new") == new


async def test_a_stalled_watch_moves_to_the_next_member_and_misses_nothing(etcd, settings):
    with WatchStaller(etcd.members[0].port) as staller:
        staller.is_stalling = True
        async with by_cable(settings, staller, spare=True) as (log, clock, _):
            start = await log.head()
            revisions = [await log.commit(key, 0, {}) for key in "ab"]
            assert [change.revision for change in await hurried(clock, take(log, start, 2))] == revisions


async def test_watches_that_all_stall_count_as_an_outage_until_one_delivers(etcd, settings):
    with WatchStaller(etcd.members[0].port) as staller:
        staller.is_stalling = True
        async with by_cable(settings, staller, spare=False) as (log, clock, _):
            start = await log.head()
            await log.commit("a", 0, {})
            with pytest.raises(Unavailable, match="watches deliver nothing"):
                await hurried(clock, take(log, start, 1))
            staller.is_stalling = False
            assert [change.key for change in await take(log, start, 1)] == ["a"]


async def test_a_member_that_is_cut_off_from_its_leader_ends_the_watch(tmp_path):
    async def listen(client):
        async with aclosing(client.watch(b"any", b"", 0)) as batches:
            await anext(batches)
            pair.members[1].kill()
            async for _ in batches:
                pass

    with running_etcd(tmp_path, 2, "--heartbeat-interval=50", "--election-timeout=250") as pair:
        async with open_etcd(EtcdSettings((pair.members[0].endpoint,)), Clock()) as log:
            with pytest.raises(NoAnswer, match="no leader"):
                await listen(log.client)


@pytest.mark.parametrize("tokens", ["simple", "jwt"])
async def test_a_login_outlasts_its_tokens_a_restart_and_a_change_of_password(tmp_path, tokens):
    (tmp_path / "key").write_text("for tests")
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbf first \r\n")
    kind = f"jwt,priv-key={tmp_path / 'key'},sign-method=HS256,ttl=3s" if tokens == "jwt" else tokens
    with running_etcd(tmp_path, 1, "--bcrypt-cost=4", f"--auth-token={kind}") as guarded:
        [member] = guarded.members
        settings = guarded.settings()._replace(user="kube", password=tmp_path / "password")
        clock = Clock().real
        async with open_etcd(settings, clock) as log:
            start = await log.commit("before", 0, {})
            following = asyncio.ensure_future(take(log, start, 22))
            guarded.require_login("kube", " first ", "/hushkube/")
            logins = member.calls("Authenticate")
            await asyncio.gather(*(log.commit(str(number), 0, {}) for number in range(20)))
            assert 0 < member.calls("Authenticate") - logins < 5

            async def logs_in_again():
                before = member.calls("Authenticate")
                await log.head()
                return member.calls("Authenticate") > before

            if tokens == "jwt":
                await eventually(logs_in_again)
            member.kill()
            member.start()
            until(lambda: member.output.count("ready to serve client requests") > 1, 60)
            await log.commit("restarted", 0, {})
            passwd = [program("etcdctl"), "--endpoints", member.endpoint, ROOT, "user", "passwd", "kube"]
            subprocess.run([*passwd, "--interactive=false"], input=b"second\n", check=True, capture_output=True)
            with pytest.raises(Denied, match="password is wrong"):
                await log.commit("changed", 0, {})
            (tmp_path / "password").write_text("second")
            clock.advance(DENIED_SECONDS)
            await log.commit("changed", 0, {})
            assert [change.key for change in await following][-2:] == ["restarted", "changed"]


async def test_a_server_goes_on_when_etcd_stops_asking_for_a_user(tmp_path):
    with running_etcd(tmp_path, 1, "--bcrypt-cost=4") as guarded:
        guarded.require_login("kube", "sesame", "/hushkube/")
        async with open_etcd(guarded.settings()._replace(user="kube", password=b"sesame"), Clock()) as log:
            guarded.ctl(ROOT, "auth", "disable")
            await log.commit("a", 0, {})
            assert await stored(log) == {"a": {}}


async def test_a_refused_login_is_explained_without_the_password(tmp_path):
    with running_etcd(tmp_path, 1, "--bcrypt-cost=4") as guarded:
        guarded.require_login("kube", "sesame", "/hushkube/")
        right = guarded.settings()._replace(user="kube", password=b"sesame")
        for settings, advice in (
            (guarded.settings(), "asks for a user: give --etcd-user"),
            (right._replace(password=b"sesame2"), "no user 'kube', or the password is wrong"),
            (right._replace(user="other"), "no user 'other'"),
            (right._replace(name="lab"), "denies the user 'kube' permission.* readwrite /lab/"),
            (right._replace(password=tmp_path / "gone"), "cannot read etcd's password from .*gone"),
        ):
            message = await refusal(settings)
            assert re.search(advice, message) and "sesame" not in f"{message} {settings!r}"
        await restore_into_etcd(right, [("a", b"{}")], 0, KEYS)
        async with open_etcd(right, Clock()) as log:
            await log.compact(await log.commit("b", 0, {}))
            assert (await stored(log)).keys() == {"a", "b"}


def certified(folder, usages):
    """etcd's flags and our settings for TLS both ways. `usages` are those of etcd's own certificate."""

    def make(name, *more):
        files = "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt", "-subj", f"/CN={name}"
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"
        subprocess.run([program("openssl"), "req", "-x509", *key, *files, *more], check=True, capture_output=True)

    make("ca", "-addext", "keyUsage=keyCertSign")
    signed = "-CA", folder / "ca.crt", "-CAkey", folder / "ca.key", "-addext", "basicConstraints=CA:FALSE"
    make("etcd", *signed, "-addext", "subjectAltName=IP:127.0.0.1", "-addext", f"extendedKeyUsage={usages}")
    make("client", *signed, "-addext", "extendedKeyUsage=clientAuth")
    flags = f"--cert-file={folder}/etcd.crt", f"--key-file={folder}/etcd.key", f"--trusted-ca-file={folder}/ca.crt"
    files = {"ca_file": folder / "ca.crt", "cert_file": folder / "client.crt", "key_file": folder / "client.key"}
    return (*flags, "--client-cert-auth"), files


async def refusal(settings):
    async def enter():
        async with open_etcd(settings, clock):
            pass

    clock = Clock().real
    clock.sleep = lambda seconds: asyncio.sleep(0, clock.advance(1))  # the pauses between tries
    with pytest.raises(FatalError) as caught:
        await enter()
    return str(caught.value)


async def test_tls_checks_both_ends(tmp_path):
    flags, files = certified(tmp_path, "serverAuth,clientAuth")
    with running_etcd(tmp_path, 1, *flags, scheme="https") as secure:
        settings = secure.settings()._replace(**files)
        async with open_etcd(settings, Clock()) as log:
            start = await log.head()
            assert [(await log.commit("a", 0, {}), "a", {}, len("{}"))] == await take(log, start, 1)
        assert re.search("is not trusted.*Check --etcd-cafile", await refusal(settings._replace(ca_file=None)))
        assert "--etcd-certfile" in await refusal(settings._replace(cert_file=None, key_file=None))
        assert "--etcd-cafile" in await refusal(secure.settings())
        assert "client.crt" in await refusal(settings._replace(key_file=tmp_path / "etcd.key"))


async def test_etcds_own_certificate_need_not_be_good_for_a_client(tmp_path):
    flags, files = certified(tmp_path, "serverAuth")
    with running_etcd(tmp_path, 1, *flags, scheme="https") as secure:
        async with open_etcd(secure.settings()._replace(**files), Clock()) as log:
            value = {"x": "x" * 1_200_000}  # over TLS, etcd has another HTTP/2 server, with other limits
            start = await log.head()
            await asyncio.gather(*(log.commit(f"{n}/a", 0, value if n < 5 else {}) for n in range(400)))
            assert [change.value for change in await take(log, start, 400)].count(value) == 5


async def test_a_dead_member_is_passed_over_and_none_at_all_is_named(settings):
    dead = f"127.0.0.1:{free_port()}"
    async with open_etcd(settings._replace(endpoints=(dead, *settings.endpoints)), Clock()) as log:
        assert await log.commit("a", 0, {})
    assert f"{dead}: connection refused. Check the address" in await refusal(EtcdSettings((dead,)))


@pytest.mark.parametrize("status", ["404 Not Found", "502 Bad Gateway"])
async def test_a_web_server_that_is_not_etcd_is_explained(status):
    async def refuse(reader, writer):
        with closing(writer), suppress(ConnectionError):
            await reader.read(1)
            writer.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
            await reader.read()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        message = await refusal(EtcdSettings((f"127.0.0.1:{server.sockets[0].getsockname()[1]}",)))
    assert re.search("gRPC.*Give the port on which etcd", message)


async def test_the_json_gateway_serves_over_tls_where_a_proxy_refuses_http2(tmp_path):
    flags, files = certified(tmp_path, "serverAuth,clientAuth")
    with (
        running_etcd(tmp_path, 1, *flags, scheme="https") as secure,
        behind_http1(secure.settings()._replace(**files)) as settings,
    ):
        async with open_etcd(settings, Clock()) as log:
            value = {"x": "x" * 1_200_000}
            start = await log.head()
            for number in range(5):  # more than the gateway takes in one message
                await log.commit(str(number), 0, value)
            assert [change.value for change in await take(log, start, 5)] == [value] * 5
            assert len(await stored(log)) == 5


async def test_the_json_gateway_takes_a_login_a_restore_and_deletions_on_a_full_etcd(tmp_path):
    with (
        running_etcd(tmp_path, 1, "--bcrypt-cost=4", "--quota-backend-bytes=4000000") as small,
        behind_http1(small.settings()._replace(user="kube", password=b"sesame")) as settings,
    ):
        await restore_into_etcd(settings, [("a", b"{}"), ("b", b"{}")], 0, KEYS)
        async with open_etcd(settings, Clock()) as log:
            revision = await log.commit("c", 0, {})
        small.overfill()
        async with open_etcd(settings, Clock()) as log:
            with pytest.raises(Full):
                await log.commit("d", 0, {})
            assert await log.commit("c", revision, None) == await log.head()
            small.free()
            small.require_login("kube", "sesame", "/hushkube/")
            await log.commit("e", 0, {})
            assert (await stored(log)).keys() == {"a", "b", "e"}
        assert "password is wrong" in await refusal(settings._replace(password=b"\xff"))


async def test_a_newer_format_is_refused(etcd, settings):
    etcd.ctl("put", f"/{settings.name}/cluster", '{"format": 2}')
    assert "format 2" in await refusal(settings)


async def test_an_etcd_that_has_lost_changes_stops_the_server(etcd, settings):
    async def outlive():
        async with open_etcd(settings, Clock()) as log:
            etcd.ctl("del", "--prefix", f"/{settings.name}/")
            await log.head()

    with pytest.raises(FatalError, match="has lost changes"):
        await outlive()


async def test_servers_agree_on_keys_and_keep_their_numbers(settings):
    async with open_etcd(settings, Clock()) as log:
        proposals = [shared_keys(log.client, lambda n=n: {"ca.key": bytes([n])}) for n in range(3)]
        assert len({keys["ca.key"] for keys in await asyncio.gather(*proposals)}) == 1
        first = await asyncio.gather(*(server_number(log.client, token) for token in (b"a", b"b", b"c")))
        assert sorted(first) == [1, 2, 3] and await server_number(log.client, b"c") == first[2]


async def test_a_restored_cluster_is_whole_and_ahead_and_an_interrupted_one_is_none(settings):
    entries = [(f"a/b/{number}", b'{"n":%d}' % number) for number in range(2100)]
    after = 1 << 55

    def interrupted():
        yield from ((f"a/c/{number}", b"{}") for number in range(250))
        raise FatalError("the file is cut short")

    with pytest.raises(FatalError, match="cut short"):
        await restore_into_etcd(settings, interrupted(), after, KEYS)
    assert "restore" in await refusal(settings)
    await restore_into_etcd(settings, entries, after, KEYS)
    with pytest.raises(FatalError, match="already holds a cluster"):
        await restore_into_etcd(settings, [], after, KEYS)
    async with open_etcd(settings, Clock()) as log:
        found = {change.key: change for change in (await log.snapshot()).entries}
        assert {key: change.value for key, change in found.items()} == {key: json.loads(data) for key, data in entries}
        assert min(change.revision for change in found.values()) > after
        assert await log.commit("a/b/0", found["a/b/0"].revision, None) == await log.head()
        assert await shared_keys(log.client, dict) == KEYS
        with pytest.raises(Compacted):
            await take(log, after, 1)


@pytest.mark.parametrize(
    ("url", "endpoints", "name"),
    [
        ("etcd://a:1, b", ("a:1", "b:2379"), "hushkube"),
        ("etcd://[::1]:2,etcd://10.0.0.1:3/", ("[::1]:2", "10.0.0.1:3"), "hushkube"),
        ("etcd://a:1/lab", ("a:1",), "lab"),
    ],
)
def test_a_url_gives_endpoints_and_a_name(url, endpoints, name):
    assert parse_url(url) == EtcdSettings(endpoints, name)


@pytest.mark.parametrize(
    ("login", "user", "password"),
    [("u", "u", None), ("u:p", "u", b"p"), ("u%40x:%2F%ff", "u@x", b"/\xff"), ("u:a/b,c@d:e", "u", b"a/b,c@d:e")],
)
def test_a_url_may_have_a_user_and_a_password(login, user, password):
    assert parse_url(f"etcd://{login}@a:1,b:2/lab") == EtcdSettings(("a:1", "b:2"), "lab", user=user, password=password)


@pytest.mark.parametrize(
    "url", ["etcd://", "etcd://a:0", "etcd://a:99999", "etcd://a:1,", "etcd://:p@a", "etcd://a/b/c"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(ValueError, match=r"HOST:PORT|cannot name"):
        parse_url(url)
