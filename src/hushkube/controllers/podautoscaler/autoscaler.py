"""One HorizontalPodAutoscaler: each round reads its target's scale and its metrics, and may resize the target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hushkube.api.kinds import HORIZONTAL_POD_AUTOSCALERS, Kind
from hushkube.api.objects import Key, Object, dig, key_of, labels_of
from hushkube.api.status import ApiError, BadRequest
from hushkube.api.strategy import PatchType
from hushkube.api.values.selector_index import SelectorIndex
from hushkube.api.values.selectors import parse_labels
from hushkube.base.clock import Clock
from hushkube.client.informer import Informer
from hushkube.client.protocol import Client
from hushkube.controllers.framework.actions import Action, Patch
from hushkube.controllers.framework.indexes import by_label, select
from hushkube.controllers.podautoscaler.behavior import History
from hushkube.controllers.podautoscaler.metrics_client import MetricsClient, kind_of
from hushkube.controllers.podautoscaler.plan import ABLE, ACTIVE, Resize, Round, by_metrics, without_metrics
from hushkube.controllers.podautoscaler.replicas import Target
from hushkube.controllers.podautoscaler.sources import measure


class Autoscaler:
    """What is remembered of one HorizontalPodAutoscaler from round to round."""

    def __init__(self, client: Client, pods: Informer[Any], clock: Clock, selectors: SelectorIndex[Key]) -> None:
        """`selectors` is shared by all autoscalers. Each keeps its target's selector there."""
        self._client = client
        self._pods = pods
        self._clock = clock
        self._selectors = selectors
        self._history: History | None = None
        self._warnings: set[tuple[str, str]] = set()

    async def step(self, obj: Object) -> list[Action]:
        """Returns what is left to write. A warning that the last round gave too is not repeated."""
        round_ = Round(obj, self._clock.now())
        await self._scale(round_)
        actions: list[Action] = [each for each in round_.events if (each.reason, each.message) not in self._warnings]
        self._warnings = {(each.reason, each.message) for each in round_.events if each.severity == "Warning"}
        changes = round_.changes()
        if changes:
            actions.append(Patch(HORIZONTAL_POD_AUTOSCALERS, obj, {"status": changes}, "status", PatchType.MERGE))
        return actions

    async def _scale(self, round_: Round) -> None:
        namespace = key_of(round_.autoscaler)[0]
        reference = round_.autoscaler["spec"]["scaleTargetRef"]
        try:
            kind = await kind_of(self._client, reference)
            scale = await self._client.get(kind, namespace, reference["name"], "scale")
        except ApiError as error:
            self._selectors.discard(key_of(round_.autoscaler))
            round_.record("Warning", "FailedGetScale", error.message)
            message = f"the HPA controller was unable to get the target's current scale: {error.message}"
            round_.set_condition(ABLE, False, "FailedGetScale", message)
            return
        message = "the HPA controller was able to get the target's current scale"
        round_.set_condition(ABLE, True, "SucceededGetScale", message)
        current = dig(scale, "spec", "replicas") or 0
        round_.status |= {"currentReplicas": current, "currentMetrics": None}
        history = self._history or History(current, round_.now)
        self._history = history
        resize = without_metrics(round_, current) or await self._by_metrics(round_, scale, history)
        if resize is None:
            return
        if resize.replicas != current:
            if not await self._resize(round_, kind, scale, resize):
                return
            history.change(resize.replicas - current, round_.now)
        round_.conclude(resize, current)

    async def _by_metrics(self, round_: Round, scale: Object, history: History) -> Resize | None:
        namespace = key_of(round_.autoscaler)[0]
        selector = dig(scale, "status", "selector") or ""
        pods = self._select(round_, namespace, selector)
        if pods is None:
            return None
        target = Target(scale["spec"]["replicas"], scale["status"]["replicas"], pods)
        client = MetricsClient(self._client, namespace, selector)
        results = [await measure(metric, client, target) for metric in round_.autoscaler["spec"]["metrics"]]
        return by_metrics(round_, results, history, target.replicas)

    def _select(self, round_: Round, namespace: str, text: str) -> Sequence[Object] | None:
        """The target's pods. None if they cannot be told, or if another autoscaler has some of them too."""

        def fail(reason: str, event: str, message: str) -> None:
            round_.record("Warning", event, message)
            round_.record("Warning", "FailedComputeMetricsReplicas", message)
            round_.set_condition(ACTIVE, False, reason, message)

        key = key_of(round_.autoscaler)
        self._selectors.discard(key)
        if not text:
            fail("InvalidSelector", "SelectorRequired", "the HPA target's scale is missing a selector")
            return None
        try:
            selector = parse_labels(text)
        except BadRequest as error:
            fail("InvalidSelector", "InvalidSelector", f"the target's selector is invalid: {error.message}")
            return None
        self._selectors.add(key, namespace, selector)
        pods = select(self._pods, self._pods.index(by_label), namespace, selector)
        owners = {name for pod in pods for _, name in self._selectors.matching(namespace, labels_of(pod))}
        if len(owners) > 1:
            names = " ".join(f"{namespace}/{name}" for name in sorted(owners))
            message = f"pods by selector {text} are controlled by multiple HPAs: [{names}]"
            fail("AmbiguousSelector", "AmbiguousSelector", message)
            return None
        return pods

    async def _resize(self, round_: Round, kind: Kind[Any], scale: Object, resize: Resize) -> bool:
        change = {"metadata": {"uid": scale["metadata"]["uid"]}, "spec": {"replicas": resize.replicas}}
        try:
            await self._client.patch(kind, *key_of(scale), change, subresource="scale")
        except ApiError as error:
            event = f"New size: {resize.replicas}; reason: {resize.why}; error: {error.message}"
            round_.record("Warning", "FailedRescale", event)
            message = f"the HPA controller was unable to update the target scale: {error.message}"
            round_.set_condition(ABLE, False, "FailedUpdateScale", message)
            return False
        return True
