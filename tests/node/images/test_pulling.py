"""Pulls into the store, from registries on loopback."""

import asyncio
import base64
import json
import os
import random
import threading

import pytest
from yarl import URL

from hushkube.base.clock import Clock
from hushkube.node.images import repository, transport
from hushkube.node.images.credentials import Credentials
from hushkube.node.images.errors import ImageError
from hushkube.node.images.progress import Progress
from hushkube.node.images.pulling import pull
from hushkube.node.images.references import parse_reference
from hushkube.node.images.removal import prune
from hushkube.node.images.store import ImageStore
from tests.rigs.certificates import certify
from tests.rigs.images import ARCHITECTURE, PASSWORD, USER, digest_of, running_registry, tar_of
from tests.rigs.registry import REFRESH_TOKEN, Answer, gzipped, scripted_registry, zstd
from tests.rigs.waiting import eventually, until

BASE = tar_of({"base": random.Random(0).randbytes(100_000)})
TOP = tar_of({"top": b"top"})
BASE_BLOB = digest_of(gzipped(BASE))
RIGHT = Credentials(USER, PASSWORD)
WRONG = Credentials(USER, "guess")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(repository, "FIRST_PAUSE", 0.001)


@pytest.fixture
def registry():
    with scripted_registry() as running:
        yield running


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def write(registries, offline=True):
        (tmp_path / "registries.yaml").write_text(json.dumps({"offline": offline, "registries": registries}))
        monkeypatch.setenv("HUSHKUBE_REGISTRIES", str(tmp_path / "registries.yaml"))

    return write


@pytest.fixture
def docker_config(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return lambda **config: (tmp_path / "config.json").write_text("\ufeff" + json.dumps(config))


async def pulled(name, *secrets, progress=None):
    return await pull(ImageStore(), parse_reference(name), secrets, progress or Progress(), Clock())


async def refusal(name, *secrets):
    """Why the pull fails. It must leave no image, and no file that is not whole."""
    store = ImageStore()
    before = store.catalog()
    with pytest.raises(ImageError) as raised:
        await pulled(name, *secrets)
    assert store.catalog() == before
    assert not list(store.folder.glob("scratch/*"))
    assert all(digest_of(blob.read_bytes()) == f"sha256:{blob.name}" for blob in store.folder.glob("blobs/*"))
    return str(raised.value)


def when(word, change):
    return lambda request, answer: change(answer) if word in request.target else answer


def cut_only_after_reading(registry):
    """aiohttp drops what has not been read when a connection is cut."""
    progress = Progress()

    def has_read():
        return progress.done >= min(10_000 * len(registry.asked(BASE_BLOB)), progress.total)

    registry.before_cut = lambda: until(has_read, every=0.002)
    return progress


def two_members(data):
    return gzipped(data[:700]) + gzipped(data[700:])


@pytest.mark.parametrize("compress", [gzipped, two_members, zstd.compress, bytes])
@pytest.mark.parametrize(("form", "platforms"), [("oci", None), ("oci", 1), ("docker", None), ("docker", 1)])
async def test_each_kind_of_manifest_and_compression_is_pulled(registry, compress, form, platforms):
    platforms = platforms and ["unknown", "mips", ARCHITECTURE]
    name = registry.put("team/shop:1", [BASE, TOP, BASE], compress=compress, form=form, platforms=platforms, User="7")
    progress = Progress()
    image = await pulled(name, progress=progress)
    assert [layer.diff_id for layer in image.layers] == [digest_of(BASE), digest_of(TOP), digest_of(BASE)]
    assert ImageStore().config(image).user == "7"
    assert image.digests[0] == f"{registry.address}/team/shop@{digest_of(registry.manifests['team/shop', '1'])}"
    assert ImageStore().find(name) == ImageStore().find(image.digests[0]) == image
    assert progress.done == progress.total == len(compress(BASE)) + len(compress(TOP))


async def test_only_what_has_changed_is_fetched(registry):
    name = registry.put("shop:1", [BASE])
    first = await pulled(name)
    registry.requests.clear()
    assert await pulled(name) == first
    assert [request.method for request in registry.requests] == ["HEAD"]
    registry.put("shop:1", [BASE, TOP])
    assert len((await pulled(name)).layers) == 2
    assert not registry.asked(BASE_BLOB)
    assert ImageStore().find(first.digests[0]).names == ()


async def test_pulls_at_the_same_time_fetch_a_shared_layer_once(registry):
    names = [registry.put(f"shop:{number}", [BASE], User=str(number)) for number in range(4)]
    await asyncio.gather(*map(pulled, names))
    assert all(map(ImageStore().find, names))
    assert len(registry.asked(BASE_BLOB)) == 1


async def test_a_prune_takes_nothing_from_a_pull_that_is_under_way(registry):
    name = registry.put("shop:1", [BASE, TOP])
    go_on = threading.Event()
    registry.meddle = when(digest_of(gzipped(TOP)), lambda answer: go_on.wait(60) and answer)
    store = ImageStore()
    pulling = asyncio.create_task(pulled(name))
    await eventually(store.blob(BASE_BLOB).exists)
    prune(store, everything=True)
    assert not store.blob(BASE_BLOB).exists()
    go_on.set()
    assert all(store.blob(digest).exists() for digest in (await pulling).blobs)


async def test_a_cancelled_pull_leaves_nothing_half_made(registry):
    name = registry.put("shop:1", [BASE])
    registry.meddle = when(BASE_BLOB, lambda answer: registry.ended.wait(60) and answer)
    pulling = asyncio.create_task(pulled(name))
    await eventually(lambda: registry.asked(BASE_BLOB))
    pulling.cancel()
    await asyncio.wait([pulling])
    assert ImageStore().find(name) is None
    assert not list(ImageStore().folder.glob("scratch/*"))


async def test_a_token_is_renewed_and_does_not_follow_a_redirect():
    with scripted_registry("token") as registry, scripted_registry() as registry.storage:

        def expire(answer):
            if answer.status == 200:
                registry.tokens.clear()
            return answer

        registry.meddle = when("/manifests/", expire)
        await pulled(registry.put("shop:1", [BASE]))
        assert len(registry.asked("/token")) == 2
        assert [request.headers.get("Authorization") for request in registry.storage.requests] == [None, None]


async def test_a_challenge_from_behind_a_redirect_gets_no_login(registry):
    with scripted_registry() as registry.storage:
        registry.storage.meddle = lambda *_: Answer(401, headers={"WWW-Authenticate": 'Basic realm="x"'})
        assert "401" in await refusal(registry.put("shop:1", [BASE]), RIGHT)
        assert not any("Authorization" in request.headers for request in registry.storage.requests)


async def test_a_host_that_only_redirects_to_another_registry_is_followed_with_an_anonymous_token(registry):
    with scripted_registry("token") as real:
        real.put("shop:1", [BASE])
        registry.meddle = lambda request, _: Answer(307, headers={"Location": real.url + request.target})
        assert await pulled(f"{registry.address}/shop:1", RIGHT)
        assert {request.headers.get("Authorization") for request in real.asked("/token")} == {None}
        assert not any("Authorization" in request.headers for request in registry.requests)


async def test_a_public_image_is_spared_an_identity_token_that_has_run_out(docker_config):
    with scripted_registry("token") as registry:
        docker_config(auths={registry.address: {"identitytoken": "old"}})
        invalid_grant = Answer(400, b'{"error": "invalid_grant"}')
        registry.meddle = lambda request, answer: invalid_grant if request.method == "POST" else answer
        assert await pulled(registry.put("shop:1", [BASE]))
        assert registry.asked("/token", "POST")


@pytest.mark.parametrize("login", ["basic", "private"])
async def test_logins_are_tried_in_turn(login):
    with scripted_registry(login) as registry:
        name = registry.put("shop:1", [BASE])
        assert "pull access denied" in await refusal(name)
        why = await refusal(name, WRONG)
        assert "401" in why and "guess" not in why
        assert await pulled(name, WRONG, RIGHT)


async def test_a_public_image_is_spared_a_stale_docker_login_but_not_a_wrong_pull_secret(docker_config):
    with scripted_registry("token") as registry:
        name = registry.put("shop:1", [BASE])
        assert "incorrect username or password" in await refusal(name, WRONG)
        docker_config(auths={registry.address: {"username": USER, "password": "stale"}})
        assert await pulled(name)


@pytest.mark.parametrize(
    "entry", [{"auth": base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}, {"identitytoken": REFRESH_TOKEN}]
)
async def test_a_login_in_dockers_config_is_used(docker_config, entry):
    with scripted_registry("private") as registry:
        docker_config(auths={f"https://{registry.address}": entry, "other.test": 5})
        assert await pulled(registry.put("shop:1", [BASE]))


async def test_a_credential_helper_is_asked_and_its_failure_is_told(docker_config, tmp_path, monkeypatch):
    with scripted_registry("private") as registry:
        name = registry.put("shop:1", [BASE])
        answer = json.dumps({"Username": USER, "Secret": PASSWORD})
        scripts = {
            "good": f"[ \"$1 $(cat)\" = 'get {registry.address}' ] && echo '{answer}'",
            "bad": "echo shut; false",
        }
        for helper, script in scripts.items():
            (tmp_path / f"docker-credential-{helper}").write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / f"docker-credential-{helper}").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        docker_config(credsStore="absent")
        assert "docker-credential-absent, which Docker's config names, cannot be run" in await refusal(name)
        docker_config(credsStore="bad")
        assert "docker-credential-bad failed: shut" in await refusal(name)
        docker_config(credsStore="bad", credHelpers={registry.address: "good"})
        assert await pulled(name)


@pytest.mark.parametrize("word", ["/token", "/manifests/", BASE_BLOB])
async def test_throttling_and_passing_faults_are_sat_out(word):
    with scripted_registry("token") as registry:
        faults = [Answer(429, headers={"Retry-After": "0"}), Answer(503), Answer(200, b"abc", cut_after=0)]
        registry.meddle = when(word, lambda answer: faults.pop() if faults else answer)
        assert await pulled(registry.put("shop:1", [BASE]))
        assert not faults


@pytest.mark.parametrize(
    ("pause", "requests", "words"),
    [("", 5, "tried 5 times"), ("3600", 1, "a pause of 3600 s"), ("Fri, 31 Dec 2999 00:00:00 GMT", 1, "a pause of")],
)
async def test_lasting_throttling_fails_with_the_registrys_words(registry, pause, requests, words):
    body = b'{"errors": [{"code": "TOOMANYREQUESTS", "message": "You have reached your pull rate limit"}]}'
    registry.meddle = lambda *_: Answer(429, body, {"Retry-After": pause})
    why = await refusal(registry.put("shop:1", [BASE]))
    assert "429 Too Many Requests: You have reached your pull rate limit" in why and words in why
    assert len(registry.requests) == requests


async def test_a_download_that_is_cut_again_and_again_goes_on_where_it_was(registry):
    registry.meddle = when(BASE_BLOB, lambda answer: answer._replace(cut_after=10_000))
    progress = cut_only_after_reading(registry)
    assert await pulled(registry.put("shop:1", [BASE]), progress=progress)
    assert registry.asked(BASE_BLOB)[-1].headers["Range"] == "bytes=100000-"


async def test_a_download_starts_again_if_the_registry_knows_no_ranges(registry):
    cuts = [None, 10_000]
    registry.meddle = when(BASE_BLOB, lambda _: Answer(200, gzipped(BASE), cut_after=cuts.pop()))
    progress = cut_only_after_reading(registry)
    assert await pulled(registry.put("shop:1", [BASE]), progress=progress)
    assert registry.asked(BASE_BLOB)[-1].headers["Range"] == "bytes=10000-"


async def test_a_registry_that_falls_silent_is_given_up(registry, monkeypatch):
    monkeypatch.setattr(transport, "SILENCE_SECONDS", 0.02)
    registry.meddle = lambda request, answer: registry.ended.wait(60) and answer
    assert "was silent" in await refusal(registry.put("shop:1", [BASE]))


@pytest.mark.parametrize(
    ("word", "change", "words"),
    [
        (BASE_BLOB, lambda answer: answer._replace(body=answer.body[::-1]), "a blob is damaged"),
        (BASE_BLOB, lambda answer: answer._replace(body=answer.body + b"x"), "is longer than"),
        (BASE_BLOB, lambda answer: answer._replace(body=b""), "ends after 0"),
        (BASE_BLOB, lambda _: Answer(404), "not found"),
        (BASE_BLOB, lambda _: Answer(307, headers={"Location": BASE_BLOB.join(("./", ""))}), "redirects more than 10"),
        (BASE_BLOB, lambda _: Answer(307, headers={"Location": "file:///x"}), "malformed URL"),
        ("manifests/1", lambda answer: answer._replace(body=answer.body + b" "), "the manifest is damaged"),
        ("manifests/sha256", lambda answer: Answer(200, answer.body + b" "), "the manifest is damaged"),
        ("manifests/1", lambda _: Answer(200, b"<html>"), "cannot be read"),
        ("manifests/1", lambda _: Answer(200, b" " * (5 << 20)), "more than 4096 KiB"),
        ("manifests/1", lambda _: Answer(200, b'{"schemaVersion": 1}'), "schema 1"),
        ("manifests/1", lambda _: Answer(200, b'{"config": {"digest": "sha256:../x", "size": 1}}'), "config.digest"),
        ("manifests/1", lambda _: Answer(404), "not found"),
    ],
)
async def test_a_broken_answer_is_refused_and_the_next_pull_works(registry, word, change, words):
    name = registry.put("shop:1", [BASE, TOP], platforms=[ARCHITECTURE])
    registry.meddle = when(word, change)
    assert words in await refusal(name)
    registry.meddle = lambda request, answer: answer
    assert await pulled(name)


async def test_what_cannot_run_here_is_refused(registry):
    assert "it has linux/mips" in await refusal(registry.put("other:1", [BASE], platforms=["mips"]))
    assert "config says" in await refusal(registry.put("lying:1", [BASE], compress=lambda _: gzipped(TOP)))
    registry.put("shop:1", [BASE])
    manifest = json.loads(registry.manifests["shop", "1"])
    registry.put_manifest("shop", "huge", {**manifest, "layers": [{"digest": digest_of(b""), "size": 1 << 60}]})
    assert "no space left" in await refusal(f"{registry.address}/shop:huge")
    manifest["config"]["mediaType"] = "application/vnd.cncf.helm.config.v1+json"
    registry.put_manifest("shop", "chart", manifest)
    assert "not a container image" in await refusal(f"{registry.address}/shop:chart")


async def test_mirrors_are_tried_in_turn_and_get_no_pull_secret(configure):
    with scripted_registry() as empty, scripted_registry("token") as mirror, scripted_registry("basic") as origin:
        mirror.put("cache/library/shop:1", [BASE])
        mirrors = [empty.url, f"{mirror.url}/v2/cache/"]
        configure({"registry.test": {"mirrors": mirrors, "mirrorsOnly": True}, origin.address: {"mirrors": mirrors}})
        assert (await pulled("registry.test/library/shop:1", WRONG)).names == ("registry.test/library/shop:1",)
        assert empty.requests[0].target == "/v2/library/shop/manifests/1?ns=registry.test"
        assert f"the mirror {mirror.address}: not found" in await refusal("registry.test/library/shop:2")
        assert await pulled(origin.put("own:1", [TOP]), RIGHT)


async def test_a_private_ca_is_trusted_only_when_it_is_named(configure, docker_config, tmp_path):
    authority = certify("private", ca=True)
    with scripted_registry("token", certify("registry", authority, loopback=True).server_context()) as registry:
        name = registry.put("shop:1", [BASE])
        assert "its certificate is not trusted" in await refusal(name)
        configure({registry.address: {"ca": "ca.pem"}})
        assert "ca.pem cannot be used" in await refusal(name)
        (tmp_path / "ca.pem").write_bytes(authority.pem)
        assert await pulled(name)
        configure({registry.address: {"skipVerify": True}})
        assert await pulled(name)
        configure({})
        (tmp_path / "certs.d" / registry.address).mkdir(parents=True)
        (tmp_path / "certs.d" / registry.address / "ca.crt").write_bytes(authority.pem)
        assert await pulled(name)
        registry.meddle = lambda *_: Answer(307, headers={"Location": "http://storage.test/x"})
        assert "over plain HTTP, which is not allowed" in await refusal(name)


async def test_a_proxy_carries_all_but_loopback_and_offline_stops_even_that(registry, configure, monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    for variable in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(variable, f"http://user:hidden@{registry.address}")
    registry.put("shop:1", [BASE])
    assert "says offline" in await refusal("registry.test/shop:1")
    configure({}, offline=False)
    why = await refusal("registry.test/shop:1")
    assert f"through the proxy {registry.address}: the proxy answered 501" in why and "hidden" not in why
    configure({"registry.test": {"plainHTTP": True}}, offline=False)
    assert await pulled("registry.test/shop:1")
    assert registry.requests[0].target == "http://registry.test/v2/shop/manifests/1"
    assert "Proxy-Authorization" in registry.requests[0].headers


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("a.test", "", True),
        ("localhost:5000", "", False),
        ("a.test", "*", False),
        ("eu.a.test", "b.test, .a.test", False),
        ("eu.a.test", "*.a.test", False),
        ("nota.test", "a.test", True),
        ("a.test:5000", "a.test:5000", False),
        ("192.0.2.7", "192.0.2.0/24", False),
    ],
)
def test_no_proxy_is_honoured(host, no_proxy, is_proxied):
    proxy = transport.proxy_for(URL(f"https://{host}/v2"), {"https": "proxy.test:3128", "no": no_proxy})
    assert proxy == (URL("http://proxy.test:3128") if is_proxied else None)


@pytest.mark.parametrize("locked", [False, True])
async def test_an_image_is_pulled_from_the_distribution_projects_registry(tmp_path, locked):
    with running_registry(tmp_path / "registry", locked=locked) as registry:
        image = await pulled(registry.push("team/shop", "1"), RIGHT)
        assert (await pulled(image.digests[0], RIGHT)).id == image.id
        assert "not found" in await refusal(f"{registry.address}/team/shop:2", RIGHT)
