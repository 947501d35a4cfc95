"""The controllers by name: choosing them and running them."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

from hushkube.client.protocol import Client
from hushkube.controllers.garbage import GarbageCollector
from hushkube.controllers.loop import Loop
from hushkube.controllers.namespace_contents import DefaultServiceAccounts, RootCertificates
from hushkube.controllers.namespaces import NamespaceDeletion
from hushkube.controllers.replicas import ReplicaSets, ReplicationControllers
from hushkube.controllers.settings import ControllerSettings
from hushkube.env import Env
from hushkube.errors import FatalError

__all__ = ["NAMES", "ControllerSettings", "run_controllers", "select"]

_LOOPS: dict[str, tuple[type[Loop[Any]], ...]] = {
    "garbagecollector": (GarbageCollector,),
    "namespace": (NamespaceDeletion,),
    "replicaset": (ReplicaSets,),
    "replicationcontroller": (ReplicationControllers,),
    "root-ca-cert-publisher": (RootCertificates,),
    "serviceaccount": (DefaultServiceAccounts,),
    "nodelifecycle": (),
}

NAMES = frozenset({*_LOOPS, "scheduler"})

# kube-controller-manager's long names, where they are more than the short ones with hyphens and "-controller".
_LONG_NAMES = {
    "endpoints-controller": "endpoint",
    "persistentvolume-protection-controller": "pv-protection",
    "persistentvolumeclaim-protection-controller": "pvc-protection",
    "pod-garbage-collector-controller": "podgc",
    "root-ca-certificate-publisher-controller": "root-ca-cert-publisher",
}


def select(spec: str) -> frozenset[str]:
    """The names that a list such as `*,-job` switches on."""
    words = [word for word in map(str.strip, spec.split(",")) if word]
    on = {_known(word) for word in words if word != "*" and not word.startswith("-")}
    off = {_known(word[1:]) for word in words if word.startswith("-")}
    return frozenset(NAMES if "*" in words else on) - off


def _known(word: str) -> str:
    squeezed = _LONG_NAMES.get(word, word).replace("-", "")
    for name in NAMES:
        if name.replace("-", "") in (squeezed, squeezed.removesuffix("controller")):
            return name
    from difflib import get_close_matches

    near = get_close_matches(word, sorted(NAMES))
    hint = f"did you mean {' or '.join(near)}?" if near else f"the controllers are {', '.join(sorted(NAMES))}"
    raise FatalError(f"--controllers: there is no controller {word!r}; {hint}")


async def run_controllers(
    names: Collection[str], new_client: Callable[[str], Client], env: Env, settings: ControllerSettings
) -> None:
    """Run until cancelled. The scheduler is not started here."""
    async with asyncio.TaskGroup() as tasks:
        for name in sorted(_LOOPS.keys() & names):
            for loop in _LOOPS[name]:
                tasks.create_task(loop(new_client(loop.component), env, settings).run(), name=loop.__name__)
        await asyncio.Future()
