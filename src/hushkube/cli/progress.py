"""Following the cluster while `up -f` brings its manifests to life."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hushkube.api.kinds import PODS, Kind
from hushkube.api.objects import Object, key_of
from hushkube.base.terminal import say
from hushkube.registry.registry import Registry
from hushkube.store.collection import Scope

WAIT_SECONDS = 2
MAX_LINES = 200
"""After so many, the cluster is left to kubectl."""


async def wait_until(registry: Registry, kind: Kind[Any], name: str, test: Callable[[Object], object]) -> None:
    """Wait for a cluster-scoped object to pass a test, but go on without it after WAIT_SECONDS."""
    collection = registry.store[kind]
    changed = asyncio.Event()
    stop = collection.listen(lambda _: changed.set(), Scope(name=name))
    try:
        with suppress(TimeoutError):
            async with registry.env.clock.real.timeout(WAIT_SECONDS):
                while (obj := collection.get("", name)) is None or not test(obj):
                    await changed.wait()
                    changed.clear()
    finally:
        stop()


def show_pods(registry: Registry) -> None:
    """Print a line for each change in the state of a pod."""
    rules = registry.catalog.strategy(PODS)
    lines = 0
    column = [definition["name"] for definition in rules.columns()].index("Status")

    def state(pod: Object | None) -> object:
        return "gone" if pod is None else rules.cells(pod, registry.env.clock.now())[column]

    def show(old: Object | None, new: Object | None) -> None:
        nonlocal lines
        if lines <= MAX_LINES and state(old) != state(new):
            lines += 1
            news = f"pod {'/'.join(key_of(new or old or {}))} {state(new)}"
            say(news if lines <= MAX_LINES else "(for further changes: kubectl get pods --all-namespaces --watch)")

    registry.store[PODS].mirror(show)
