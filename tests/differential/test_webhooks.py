"""What admission and conversion webhooks are sent, and what comes of their answers."""

import asyncio
import random
import threading
from contextlib import AsyncExitStack

import pytest

from hushkube.api import kinds as k
from hushkube.api.kinds import Kind
from tests.api.samples import sample
from tests.differential.known import expect
from tests.differential.pair import APPLY, MERGE, compared
from tests.rigs.bodies import pod
from tests.rigs.waiting import until
from tests.rigs.webhook import allow, renaming, serving_webhooks, versioned_definition


@pytest.fixture(scope="module")
def hooks(tmp_path_factory):
    """Served from a thread, since the tests block."""
    loop = asyncio.new_event_loop()
    stack = AsyncExitStack()
    served = loop.run_until_complete(stack.enter_async_context(serving_webhooks(tmp_path_factory.mktemp("hooks"))))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield served
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(stack.aclose())
    loop.close()


def install(pair, kind, namespace, hook):
    """The hook sees nothing outside its namespace, so other tests need not mind that it stays."""
    rules = [{**rule, "scope": "Namespaced"} for rule in hook["rules"]]
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    body = {"metadata": {"name": namespace}, "webhooks": [{**hook, "rules": rules, "namespaceSelector": selector}]}
    assert not pair.differences("POST", kind.path(), body)


def probe(pair, namespace, **options):
    return pair.differences("POST", k.SECRETS.path(namespace), {"metadata": {"name": "a"}}, dryRun="All", **options)


def requests(namespace):
    config_map = k.CONFIG_MAPS.path(namespace, "a")
    applied = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"c": "d"}}
    bound = {"metadata": {"name": "a"}, "target": {"name": "n1"}}
    return {
        "create": ("POST", k.CONFIG_MAPS.path(namespace), {"metadata": {"name": "a"}}, {}, {"fieldManager": "one"}),
        "update": (
            "PUT",
            config_map,
            {"metadata": {"name": "a"}, "data": {"a": "b"}},
            {},
            {"fieldValidation": "Strict"},
        ),
        "patch": ("PATCH", config_map, {"data": {"a": "c"}}, MERGE, {"dryRun": "All"}),
        "apply": ("PATCH", config_map, applied, APPLY, {"fieldManager": "two", "force": "true"}),
        "delete": ("DELETE", config_map, {"propagationPolicy": "Background"}, {}, {}),
        "apply anew": ("PATCH", config_map, applied, APPLY, {"fieldManager": "two"}),
        "delete all": ("DELETE", k.CONFIG_MAPS.path(namespace), None, {}, {}),
        "deployment": ("POST", k.DEPLOYMENTS.path(namespace), sample("Deployment"), {}, {}),
        "scale": ("PATCH", k.DEPLOYMENTS.path(namespace, "web", "scale"), {"spec": {"replicas": 2}}, MERGE, {}),
        "status": ("PATCH", k.DEPLOYMENTS.path(namespace, "web", "status"), {"status": {"replicas": 1}}, MERGE, {}),
        "pod": ("POST", k.PODS.path(namespace), {"metadata": {"name": "a"}, "spec": pod("")["spec"]}, {}, {}),
        "binding": ("POST", k.PODS.path(namespace, "a", "binding"), bound, {}, {}),
        "eviction": ("POST", k.PODS.path(namespace, "a", "eviction"), {"metadata": {"name": "a"}}, {}, {}),
    }


@pytest.mark.parametrize("role", ["mutating", "validating"])
def test_what_a_webhook_is_sent(pair, hooks, role):
    namespace = pair.namespace(f"{role}-hook")
    kind = k.MUTATING_WEBHOOK_CONFIGURATIONS if role == "mutating" else k.VALIDATING_WEBHOOK_CONFIGURATIONS
    hook = hooks.hook(role, allow, ["*/*"], ["*"])
    hook["clientConfig"]["url"] = f"https://127.0.0.1:{hooks.port}//{role}/"
    install(pair, kind, namespace, hook)

    def both_are_asking():
        hooks.requests.clear()
        probe(pair, namespace)
        return len(hooks.requests) == 2

    until(both_are_asking, 30, 0.05)
    lines = []
    for name, (method, path, body, headers, query) in requests(namespace).items():
        sent = []
        for side in pair.sides:
            hooks.requests.clear()
            side.api.call(method, path, body, headers, **query)
            request = hooks.requests[-1][1]  # upstream asks again if its cache was behind
            sent.append({field: part for field, part in request.items() if field != "userInfo"})
        lines += (f"{name}: {line}" for line in compared(*sent))
    expect(f"{role} webhook", lines)


def test_a_timeout_names_the_webhook(pair, hooks):
    namespace = pair.namespace("mute-hook")
    hook = hooks.hook("mute", lambda _: asyncio.Future(), ["secrets"], timeoutSeconds=1)
    install(pair, k.VALIDATING_WEBHOOK_CONFIGURATIONS, namespace, hook)
    until(lambda: not probe(pair, namespace) and pair.code == 500, 30, 0.05)
    url = hook["clientConfig"]["url"]
    start = f'failed calling webhook "mute.shop.test": failed to call webhook: Post "{url}?timeout=1s": '
    assert all(start in answer["message"] for answer in pair.answers), pair.answers


@pytest.mark.parametrize("seed", range(4))
def test_managers_in_two_versions(pair, hooks, seed):
    rng = random.Random(seed)
    group = "renamed.test"
    namespace = pair.namespace(f"versions-{seed}")
    kinds = {field: Kind(group, version, "gadgets", "Gadget") for field, version in (("size", "v1"), ("width", "v2"))}
    pair.define(versioned_definition(group, hooks.config("convert", renaming)), kinds["width"].path(namespace))
    for step in range(30):
        field, kind = rng.choice(list(kinds.items()))
        spec = {"kept": 1} | {name: rng.randint(1, 2) for name in rng.sample([field, "colour"], rng.randint(0, 2))}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "a"}, "spec": spec}
        query = {"fieldManager": rng.choice(["one", "two"])}
        how = rng.choice([APPLY, APPLY, MERGE]) if step else APPLY
        if how is APPLY:
            query["force"] = rng.choice(["true", "false"])
        lines = pair.differences("PATCH", kind.path(namespace, "a"), body, how, **query)
        assert not lines, (step, how, query, body, lines)
