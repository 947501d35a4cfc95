"""A line for each change in the state of a pod, so that `up -f` shows its manifests coming to life."""

from hushkube.api.kinds import PODS
from hushkube.api.objects import Object, key_of
from hushkube.cli.terminal import say
from hushkube.registry.registry import Registry

MAX_LINES = 200
"""After so many, the cluster is left to kubectl."""


def show_pods(registry: Registry) -> None:
    rules, lines = registry.catalog.rules(PODS), 0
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
