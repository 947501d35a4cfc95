"""Pod templates and ReplicationControllers, and what every workload that keeps replicas has in common."""

from hushkube.api.objects import EMPTY, Object, labels_of, with_metadata
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import annotation_faults, field_reader
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import forbidden, invalid, unsupported
from hushkube.api.strategy import ScalePaths
from hushkube.api.values.selectors import Selector, from_labels

book = Rulebook("core.v1")

REPLICA_COUNTS = dict.fromkeys(
    ("replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas", "observedGeneration"), c.non_negative
)


@book.check("PodTemplateSpec")
def _template(template: Object) -> Faults:
    yield from c.under("labels", c.labels(labels_of(template)))
    yield from c.under("annotations", annotation_faults(template["metadata"].get("annotations", EMPTY)))
    if "ephemeralContainers" in template["spec"]:
        yield forbidden("spec.ephemeralContainers", "ephemeral containers not allowed in pod template")


def selects_template(selector: Selector, template: Object) -> Faults:
    if not selector.matches(labels_of(template)):
        why = "`selector` does not match template `labels`"
        yield invalid("template.metadata.labels", template["metadata"].get("labels"), why)


def runs_forever(template: Object) -> Faults:
    policy = template["spec"]["restartPolicy"]
    if policy != "Always":
        yield unsupported("template.spec.restartPolicy", policy, ["Always"])
    if "activeDeadlineSeconds" in template["spec"]:
        yield forbidden("template.spec.activeDeadlineSeconds", "is not supported in a workload that keeps its pods")


def counts_agree(status: Object) -> Faults:
    for name in ("fullyLabeledReplicas", "updatedReplicas", "currentReplicas", "readyReplicas", "availableReplicas"):
        if status.get(name, 0) > status.get("replicas", 0):
            yield invalid(name, status.get(name, 0), "cannot be greater than status.replicas")
    if status.get("availableReplicas", 0) > status.get("readyReplicas", 0):
        yield invalid("availableReplicas", status.get("availableReplicas", 0), "cannot be greater than readyReplicas")


@book.fill("ReplicationController")
def _labels_from_template(controller: Draft) -> None:
    spec = controller["spec"]
    labels = labels_of(spec["template"]) if "template" in spec else EMPTY
    if labels:
        if "selector" not in spec:
            controller["spec"] = {**spec, "selector": labels}
        if "labels" not in controller["metadata"]:
            controller.update(with_metadata(controller, labels=labels))


@book.check("ReplicationControllerSpec")
def _controller_spec(spec: Object) -> Faults:
    if "template" in spec:
        yield from selects_template(from_labels(spec.get("selector", EMPTY)), spec["template"])
        yield from runs_forever(spec["template"])


book.needed("ReplicationControllerSpec", "selector template")
book.fields("ReplicationControllerSpec", replicas=c.non_negative, minReadySeconds=c.non_negative)
book.fields("ReplicationControllerStatus", **REPLICA_COUNTS)
book.free("ReplicationControllerCondition")
book.check("ReplicationControllerStatus")(counts_agree)
book.kind("PodTemplate", KindRules(generation=("template",)))
book.kind(
    "ReplicationController",
    KindRules(
        generation=("spec",),
        fields={"status.replicas": field_reader("status.replicas")},
        scale=ScalePaths(
            ("spec", "replicas"), ("status", "replicas"), lambda obj: str(from_labels(obj["spec"]["selector"]))
        ),
    ),
)
