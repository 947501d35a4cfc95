"""Showing a stored object as another kind: events in both groups, and autoscalers in both versions."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from hushkube.api import kinds
from hushkube.api.builtin.strategy import strategy_for
from hushkube.api.codecs.json import decode_json
from hushkube.api.kinds import Kind
from hushkube.api.objects import Object, annotations_of, dig, with_fields, with_metadata
from hushkube.api.status import BadRequest

_CORE_NAMES = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
    "deprecatedCount": "count",
}
_GROUP_NAMES = {core: name for name, core in _CORE_NAMES.items()}

_ANNOTATION = "autoscaling.alpha.kubernetes.io/"
_V2_ONLY = {
    "metrics": ("spec", "metrics"),
    "behavior": ("spec", "behavior"),
    "current-metrics": ("status", "currentMetrics"),
    "conditions": ("status", "conditions"),
}
"""What autoscaling/v1 has no field for travels in annotations, so that a client of v1 does not erase it."""


def convert(obj: Object, source: Kind[Any], target: Kind[Any]) -> Object:
    if source == target:
        return obj
    return strategy_for(target).conform({**_CONVERT_TO[target](obj), "apiVersion": target.api_version}, None).obj


def core_event(event: Object) -> Object:
    return {"reportingComponent": "", **{_CORE_NAMES.get(name, name): value for name, value in event.items()}}


def _group_event(event: Object) -> Object:
    return {_GROUP_NAMES.get(name, name): value for name, value in event.items()}


def _cpu_percent(metric: Object, side: str) -> Any:
    return dig(metric, "resource", side, "averageUtilization") if dig(metric, "resource", "name") == "cpu" else None


def _autoscaler_v1(scaler: Object) -> Object:
    metrics = scaler["spec"].get("metrics", [])
    current = scaler["status"]["currentMetrics"] or []
    wanted = next(filter(None, (_cpu_percent(metric, "target") for metric in metrics)), None)
    percents = (_cpu_percent(metric, "current") for metric in current)
    seen = next((percent for percent in percents if percent is not None), None)  # an idle pod uses 0%
    extras = {name: dig(scaler, *path) for name, path in _V2_ONLY.items()}
    extras["metrics"] = [metric for metric in metrics if not _cpu_percent(metric, "target")]
    annotations = {
        _ANNOTATION + name: json.dumps(value, separators=(",", ":")) for name, value in extras.items() if value
    }
    return {
        **with_metadata(scaler, annotations={**annotations_of(scaler), **annotations}),
        "spec": with_fields(scaler["spec"], targetCPUUtilizationPercentage=wanted),
        "status": with_fields(scaler["status"], currentCPUUtilizationPercentage=seen),
    }


def _autoscaler_v2(scaler: Object) -> Object:
    annotations = dict(annotations_of(scaler))
    parts = {"spec": dict(scaler["spec"]), "status": dict(scaler["status"])}
    for name, (part, field) in _V2_ONLY.items():
        try:
            parts[part][field] = decode_json(annotations.pop(_ANNOTATION + name, "null").encode())
        except BadRequest:
            raise BadRequest(f"the annotation {_ANNOTATION}{name} must be JSON") from None
    spec = parts["spec"]
    status = parts["status"]
    percent = spec.get("targetCPUUtilizationPercentage")
    if percent:
        others = spec["metrics"] if isinstance(spec["metrics"], list) else []
        target = {"type": "Utilization", "averageUtilization": percent}
        spec["metrics"] = [*others, {"type": "Resource", "resource": {"name": "cpu", "target": target}}]
    percent = status.get("currentCPUUtilizationPercentage")
    if percent is not None and not status["currentMetrics"]:
        resource = {"name": "cpu", "current": {"averageUtilization": percent}}
        status["currentMetrics"] = [{"type": "Resource", "resource": resource}]
    return {**with_metadata(scaler, annotations=annotations), **parts}


_CONVERT_TO: Mapping[Kind[Any], Callable[[Object], Object]] = {
    kinds.EVENTS: core_event,
    kinds.EVENTS_V1: _group_event,
    kinds.HORIZONTAL_POD_AUTOSCALERS: _autoscaler_v2,
    kinds.HORIZONTAL_POD_AUTOSCALERS_V1: _autoscaler_v1,
}
