"""Reads the three APIs of metrics. Amounts are in thousandths, and every failure is a MetricError."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from hushkube.api.kinds import POD_METRICS, Kind
from hushkube.api.objects import Object, parse_time
from hushkube.api.status import ApiError, NotFound
from hushkube.api.values.durations import parse_duration
from hushkube.api.values.quantity import milli
from hushkube.api.values.selectors import from_label_selector
from hushkube.client.protocol import Client
from hushkube.controllers.podautoscaler.replicas import MetricError, Sample

CUSTOM = "custom.metrics.k8s.io"
EXTERNAL = "external.metrics.k8s.io"


async def kind_of(client: Client, reference: Object) -> Kind[Any]:
    """The kind that a CrossVersionObjectReference names. Raises NotFound."""
    group = reference.get("apiVersion", "").rpartition("/")[0]
    kind = await client.find_kind(group, name=reference["kind"])
    if kind is None:
        raise NotFound(f'no matches for kind "{reference["kind"]}" in group "{group}"')
    return kind


def selector_text(metric: Object) -> str:
    """Of a MetricIdentifier."""
    return str(from_label_selector(metric["selector"])) if "selector" in metric else ""


class MetricsClient:
    """The metrics of one namespace, and of the pods in it that a label selector picks."""

    def __init__(self, client: Client, namespace: str, selector: str) -> None:
        self._client = client
        self._namespace = namespace
        self._selector = selector

    async def of_resource(self, resource: str, container: str) -> dict[str, Sample]:
        """By pod. Without `container`, each is the sum over the pod's containers."""
        with _reading("resource", f"unable to get metrics for resource {resource}: "):
            listed = _some(await self._client.list(POD_METRICS, self._namespace, labels=self._selector), "resource")
            samples = {}
            for pod in listed:
                name = pod["metadata"]["name"]
                usages = [each["usage"] for each in pod["containers"] if container in ("", each["name"])]
                if usages and all(resource in usage for usage in usages):
                    value = sum(_amount(usage[resource]) for usage in usages)
                    samples[name] = Sample(value, parse_time(pod["timestamp"]), parse_duration(pod["window"]) or 0.0)
            return samples

    async def of_pods(self, metric: Object) -> dict[str, Sample]:
        with _reading("custom", f"unable to get metric {metric['name']}: "):
            listed = await self._custom("pods/*", metric, labelSelector=self._selector)
            return {each["describedObject"]["name"]: Sample(_amount(each["value"])) for each in listed}

    async def of_object(self, described: Object, metric: Object) -> int:
        subject = f"{described['kind']} on {self._namespace} {described['name']}"
        with _reading("custom", f"unable to get metric {metric['name']}: {subject}/"):
            if described["kind"] == "Namespace" and "/" not in described.get("apiVersion", ""):
                place = "metrics"  # as upstream, only the autoscaler's own namespace can be asked about
            else:
                place = f"{(await kind_of(self._client, described)).resource}/{_quoted(described['name'])}"
            return _amount((await self._custom(place, metric))[0]["value"])

    async def external(self, metric: Object) -> int:
        """The sum over all series that the metric's selector picks."""
        selector = selector_text(metric)
        path = f"/apis/{EXTERNAL}/v1beta1/namespaces/{self._namespace}/{_quoted(metric['name'])}"
        subject = f"{self._namespace}/{metric['name']}/{selector or 'nil'}"
        with _reading("external", f"unable to get external metric {subject}: "):
            try:
                answer = await self._client.read(path, {"labelSelector": selector} if selector else {})
            except NotFound as error:
                raise NotFound(f"{error.message} (get {metric['name']}.{EXTERNAL})") from None
            return sum(_amount(each["value"]) for each in _some(answer["items"], "external"))

    async def _custom(self, place: str, metric: Object, **query: str) -> Sequence[Object]:
        try:
            version = (await self._client.read(f"/apis/{CUSTOM}", {}))["preferredVersion"]["version"]
        except NotFound:
            raise NotFound(f"no custom metrics API ({CUSTOM}) registered") from None
        path = f"/apis/{CUSTOM}/{_quoted(version)}/namespaces/{self._namespace}/{place}/{_quoted(metric['name'])}"
        query["metricLabelSelector"] = selector_text(metric)
        answer = await self._client.read(path, {name: text for name, text in query.items() if text})
        return _some(answer["items"], "custom")


@contextmanager
def _reading(api: str, prefix: str) -> Iterator[None]:
    try:
        yield
    except MetricError as error:
        raise MetricError(f"{prefix}{error}") from None
    except ApiError as error:
        raise MetricError(f"{prefix}unable to fetch metrics from {api} metrics API: {error.message}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise MetricError(f"{prefix}the answer of the {api} metrics API cannot be read: {error!r}") from None


def _some(items: Sequence[Object] | None, api: str) -> Sequence[Object]:
    if not items:
        raise MetricError(f"no metrics returned from {api} metrics API")
    return items


def _amount(quantity: object) -> int:
    return milli(str(quantity))


def _quoted(segment: str) -> str:
    return quote(segment, safe="")
