"""Deployments, ReplicaSets, StatefulSets, DaemonSets and ControllerRevisions."""

from hushkube.api.builtin.groups.core.templates import REPLICA_COUNTS, counts_agree, runs_forever, selects_template
from hushkube.api.objects import EMPTY, Object, with_fields, with_metadata
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.schema.shapes import named
from hushkube.api.schema.validate import validate
from hushkube.api.status import forbidden, invalid, required
from hushkube.api.strategy import ScalePaths
from hushkube.api.values import names as formats
from hushkube.api.values.selectors import from_label_selector

book = Rulebook("apps.v1")

_SPECS = "DeploymentSpec ReplicaSetSpec StatefulSetSpec DaemonSetSpec"
_SCALE = ScalePaths(
    ("spec", "replicas"), ("status", "replicas"), lambda obj: str(from_label_selector(obj["spec"]["selector"]))
)

book.defaults("DeploymentSpec ReplicaSetSpec StatefulSetSpec", replicas=1)
book.defaults("DeploymentSpec StatefulSetSpec DaemonSetSpec", revisionHistoryLimit=10)
book.fields(_SPECS, replicas=c.non_negative, minReadySeconds=c.non_negative)
book.fields("DeploymentSpec DaemonSetSpec", revisionHistoryLimit=c.non_negative)
book.free("DeploymentCondition ReplicaSetCondition StatefulSetCondition DaemonSetCondition")
book.disabled("DeploymentStatus ReplicaSetStatus", "terminatingReplicas")
book.check("DeploymentStatus ReplicaSetStatus StatefulSetStatus")(counts_agree)
book.fields(
    "DeploymentStatus ReplicaSetStatus StatefulSetStatus DaemonSetStatus",
    **REPLICA_COUNTS,
    **dict.fromkeys(("updatedReplicas", "currentReplicas", "unavailableReplicas", "collisionCount"), c.non_negative),
)


@book.check(_SPECS)
def _selector_and_template(spec: Object) -> Faults:
    selector = spec["selector"]
    if selector is not None and validate(named("meta.v1.LabelSelector"), selector):
        yield invalid("selector", selector, "invalid label selector")
        return
    if selector == {}:
        yield invalid("selector", selector, "empty selector is invalid for a workload")
    yield from selects_template(from_label_selector(selector), spec["template"])
    yield from runs_forever(spec["template"])


def _is_zero(amount: int | str) -> bool:
    return not str(amount).strip("0%")


def _rolling_by_default(strategy: Draft, **defaults: object) -> None:
    if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
        strategy["rollingUpdate"] = defaults | strategy.get("rollingUpdate", EMPTY)


# ReplicaSet

book.kind(
    "ReplicaSet",
    KindRules(
        generation=("spec",),
        immutable=("spec.selector",),
        scale=_SCALE,
    ),
)

# Deployment

book.defaults("DeploymentSpec", progressDeadlineSeconds=600)
book.fields("DeploymentSpec", progressDeadlineSeconds=c.non_negative)
book.fields("RollingUpdateDeployment", maxUnavailable=c.count_or_share, maxSurge=c.count_or_percent)
book.fill("DeploymentStrategy")(lambda strategy: _rolling_by_default(strategy, maxUnavailable="25%", maxSurge="25%"))
book.free("DeploymentStrategy DaemonSetUpdateStrategy StatefulSetUpdateStrategy", "type")


@book.check("DeploymentStrategy")
def _deployment_strategy(strategy: Object) -> Faults:
    yield from c.one_of("Recreate", "RollingUpdate")(strategy["type"])
    if strategy["type"] == "Recreate" and "rollingUpdate" in strategy:
        yield forbidden("rollingUpdate", "may not be specified when strategy `type` is 'Recreate'")
    elif strategy["type"] == "RollingUpdate" and all(map(_is_zero, strategy["rollingUpdate"].values())):
        yield invalid("rollingUpdate.maxUnavailable", 0, "may not be 0 when `maxSurge` is 0")


@book.check("DeploymentSpec")
def _deadline(spec: Object) -> Faults:
    if spec["progressDeadlineSeconds"] <= spec.get("minReadySeconds", 0):
        yield invalid(
            "progressDeadlineSeconds", spec["progressDeadlineSeconds"], "must be greater than minReadySeconds"
        )


book.kind(
    "Deployment",
    KindRules(
        generation=("spec", "metadata.annotations"),
        immutable=("spec.selector",),
        kept_by_status=("labels",),
        scale=_SCALE,
    ),
)

# DaemonSet

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"

book.fill("DaemonSetUpdateStrategy")(lambda strategy: _rolling_by_default(strategy, maxUnavailable=1, maxSurge=0))
book.fields("RollingUpdateDaemonSet", maxUnavailable=c.count_or_share, maxSurge=c.count_or_share)


@book.check("DaemonSetUpdateStrategy")
def _daemon_strategy(strategy: Object) -> Faults:
    yield from c.one_of("RollingUpdate", "OnDelete")(strategy["type"])
    if strategy["type"] == "RollingUpdate":
        surge = strategy["rollingUpdate"]["maxSurge"]
        unavailable = strategy["rollingUpdate"]["maxUnavailable"]
        if _is_zero(surge) and _is_zero(unavailable):
            yield required("rollingUpdate.maxUnavailable", "cannot be 0 when maxSurge is 0")
        elif not _is_zero(surge) and not _is_zero(unavailable):
            yield invalid("rollingUpdate.maxSurge", surge, "may not be set when maxUnavailable is non-zero")


@book.fill("DaemonSet")
def _uncounted_template(daemon_set: Draft) -> None:
    """Upstream has the annotation from the start, so the first writer owns it."""
    annotations = daemon_set["metadata"].get("annotations", EMPTY)
    if _TEMPLATE_GENERATION not in annotations:
        daemon_set.update(with_metadata(daemon_set, annotations={**annotations, _TEMPLATE_GENERATION: "0"}))


def _count_templates(daemon_set: Object, old: Object | None, subresource: str) -> Object:
    counted = (old or daemon_set)["metadata"].get("annotations", EMPTY).get(_TEMPLATE_GENERATION, "")
    count = int(counted) if counted.isdecimal() and len(counted) < 19 else 0
    if not old:
        count = max(count, 1)
    elif daemon_set["spec"]["template"] != old["spec"]["template"]:
        count += 1
    annotations = daemon_set["metadata"].get("annotations", EMPTY)
    return with_metadata(daemon_set, annotations={**annotations, _TEMPLATE_GENERATION: str(count)})


book.kind("DaemonSet", KindRules(generation=("spec",), immutable=("spec.selector",), prepare=_count_templates))

# StatefulSet

_MUTABLE = (
    *("replicas", "ordinals", "template", "updateStrategy"),
    *("revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy", "minReadySeconds"),
)
_RETAIN = {"whenDeleted": "Retain", "whenScaled": "Retain"}

book.defaults("StatefulSetSpec", podManagementPolicy="OrderedReady", persistentVolumeClaimRetentionPolicy=_RETAIN)
book.defaults("StatefulSetPersistentVolumeClaimRetentionPolicy", **_RETAIN)
book.fields("StatefulSetPersistentVolumeClaimRetentionPolicy", **dict.fromkeys(_RETAIN, c.one_of("Retain", "Delete")))
book.defaults("RollingUpdateStatefulSetStrategy", partition=0)
book.disabled("RollingUpdateStatefulSetStrategy", "maxUnavailable")
book.fields("RollingUpdateStatefulSetStrategy", partition=c.non_negative)
book.fields("StatefulSetOrdinals", start=c.non_negative)
book.free("StatefulSetSpec", "template podManagementPolicy")
book.fields("StatefulSetSpec", serviceName=c.unless_empty(c.dns_label))


@book.fill("StatefulSetUpdateStrategy")
def _stateful_strategy(strategy: Draft) -> None:
    if "type" not in strategy:
        _rolling_by_default(strategy, partition=0)


@book.fill("StatefulSetSpec")
def _typed_claims(spec: Draft) -> None:
    typed = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    if not all(typed.items() <= claim.items() for claim in spec.get("volumeClaimTemplates", ())):
        spec["volumeClaimTemplates"] = [claim | typed for claim in spec["volumeClaimTemplates"]]


@book.check("StatefulSetSpec")
def _stateful_spec(spec: Object) -> Faults:
    strategy = spec["updateStrategy"]
    if spec["podManagementPolicy"] not in ("OrderedReady", "Parallel"):
        yield invalid("podManagementPolicy", spec["podManagementPolicy"], "must be 'OrderedReady' or 'Parallel'")
    if strategy["type"] not in ("RollingUpdate", "OnDelete"):
        yield invalid("updateStrategy", strategy, "must be 'RollingUpdate' or 'OnDelete'")
    elif strategy["type"] == "OnDelete" and "rollingUpdate" in strategy:
        yield invalid("updateStrategy.rollingUpdate", strategy["rollingUpdate"], "only allowed for 'RollingUpdate'")
    yield from c.under("template", validate(named("core.v1.PodTemplateSpec"), _with_claims(spec)))


def _with_claims(spec: Object) -> Object:
    """The template as its pods will have it: each claim template becomes a volume."""
    names = dict.fromkeys(claim["metadata"].get("name", "") for claim in spec.get("volumeClaimTemplates", ()))
    pod = spec["template"]["spec"]
    claimed = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    volumes = claimed + [volume for volume in pod.get("volumes", ()) if volume["name"] not in names]
    return {**spec["template"], "spec": with_fields(pod, volumes=volumes or None)}


def _stateful_update(stateful_set: Object, old: Object | None, subresource: str) -> Faults:
    masked = dict.fromkeys(_MUTABLE)
    if old and with_fields(stateful_set["spec"], **masked) != with_fields(old["spec"], **masked):
        names = ", ".join(f"'{name}'" for name in _MUTABLE)
        yield forbidden("spec", f"updates to statefulset spec for fields other than {names} are forbidden")


book.kind("StatefulSet", KindRules(name=formats.dns_label, generation=("spec",), check=_stateful_update, scale=_SCALE))

# ControllerRevision


@book.check("ControllerRevision")
def _has_data(revision: Object) -> Faults:
    if not isinstance(revision["data"], dict):
        yield required("data", "data is mandatory, and must be a JSON object")


book.fields("ControllerRevision", revision=c.non_negative)
book.kind("ControllerRevision", KindRules(immutable=("data",)))
