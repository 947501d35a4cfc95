"""What belongs to one ordinal: a pod's name and labels, and its claims."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hushkube.api.objects import EMPTY, Object, dig, with_metadata
from hushkube.controllers.framework.controller_ref import reference_to
from hushkube.controllers.framework.history import REVISION_LABEL, template_in
from hushkube.controllers.framework.statuses import omit_empty
from hushkube.controllers.framework.workload import pod_from

if TYPE_CHECKING:
    from hushkube.api.generated.types import StatefulSet


def ordinals_of(owner: StatefulSet) -> range:
    start = dig(owner, "spec", "ordinals", "start") or 0
    return range(start, start + owner["spec"]["replicas"])


def pod_name(owner: StatefulSet, ordinal: int) -> str:
    return f"{owner['metadata']['name']}-{ordinal}"


def ordinal_of(pod: Object) -> int:
    """-1 if its name has none."""
    digits = pod["metadata"]["name"].rpartition("-")[2]
    return int(digits) if digits.isdecimal() else -1


def identity_labels(owner: StatefulSet, ordinal: int) -> dict[str, str]:
    return {
        "statefulset.kubernetes.io/pod-name": pod_name(owner, ordinal),
        "apps.kubernetes.io/pod-index": str(ordinal),
    }


def pod_for(owner: StatefulSet, ordinal: int, revision: Object) -> Object:
    template = template_in(revision)
    name = pod_name(owner, ordinal)
    claimed = {each["metadata"]["name"]: None for each in owner["spec"].get("volumeClaimTemplates", ())}
    volumes = [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}"}} for each in claimed]
    volumes += [each for each in template["spec"].get("volumes", ()) if each["name"] not in claimed]
    spec = template["spec"] | omit_empty(hostname=name, subdomain=owner["spec"].get("serviceName"), volumes=volumes)
    labels = identity_labels(owner, ordinal) | {REVISION_LABEL: revision["metadata"]["name"]}
    return with_metadata(pod_from(owner, template, labels=labels, spec=spec), name=name)


def claims_for(owner: StatefulSet, ordinal: int) -> Iterator[Object]:
    for template in owner["spec"].get("volumeClaimTemplates", ()):
        given = template["metadata"]
        metadata = omit_empty(
            name=f"{given['name']}-{pod_name(owner, ordinal)}",
            namespace=owner["metadata"]["namespace"],
            labels={**given.get("labels", EMPTY), **owner["spec"]["selector"].get("matchLabels", EMPTY)},
            annotations=given.get("annotations"),
            finalizers=given.get("finalizers"),
        )
        yield {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]}


def with_retention(claim: Object, owner: StatefulSet, pod: Object | None, ordinal: int) -> Object:
    """The claim, owned by whatever it should be collected with: the set, the pod that is scaled away, or nothing."""
    policy = owner["spec"].get("persistentVolumeClaimRetentionPolicy", EMPTY)
    ours = {("StatefulSet", owner["metadata"]["name"]), ("Pod", pod_name(owner, ordinal))}
    present = claim["metadata"].get("ownerReferences", [])
    references = [each for each in present if (each["kind"], each["name"]) not in ours]
    if not any(each.get("controller") for each in references):
        if pod is not None and ordinal not in ordinals_of(owner) and policy.get("whenScaled") == "Delete":
            references.append(reference_to(pod))
        elif policy.get("whenDeleted") == "Delete":
            references.append(reference_to(owner))
    return claim if references == present else with_metadata(claim, ownerReferences=references or None)
