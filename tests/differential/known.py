"""The differences that remain, as patterns over the lines of the tests. docs/compatibility.md explains each group."""

import re

_ANY = "(create|update) .*"

OTHER_PATHS = [
    rf"^Pod {_ANY}: cause .*(resizePolicy|volumeMounts.*subPath|downwardAPI|projected)",
    rf"^Node {_ANY}: cause (metadata|spec).taints",
    rf"^RuntimeClass {_ANY}: cause scheduling.tolerations",
    rf"^HorizontalPodAutoscaler {_ANY}: cause spec.(metrics|targetCPUUtilizationPercentage)",
    rf"^MutatingWebhookConfiguration {_ANY}: cause .*clientConfig.service.name",
    r"^CSIDriver update .*: cause spec.attach(ed)?Required",
]
"""Both refuse. hushkube names the field that is at fault, and upstream names one nearby or one that does not exist."""

OTHER_CAUSES = [
    r"=(removed|''): cause \S+ (Required|Invalid|NotSupported|Duplicate): only",
    rf"^Pod {_ANY}: cause \S+(volumeMounts\S+ NotFound: only upstream|restartPolicy NotSupported: only hushkube)",
    rf"^Job {_ANY}: cause spec.(successPolicy|maxFailedIndexes|backoffLimitPerIndex)",
    r"^DaemonSet create .*: cause spec.selector Invalid: only hushkube",
    r"^(StatefulSet|PersistentVolume|PriorityClass|ServiceCIDR|VolumeAttachment) update .*: cause .*: only hushkube",
    r"^PersistentVolumeClaim update spec.dataSource.*: cause .*: only upstream",
    rf"^CustomResourceDefinition {_ANY}: cause ",
]
"""Both refuse, and one of them adds a cause that follows from the first, or has another reason for an empty value."""

ACCEPTED = [
    rf"^Pod {_ANY}matchLabelKeys=twice: code: 422",
    rf"^HorizontalPodAutoscaler {_ANY}policies.0=removed: code: 422",
    rf"^(RuntimeClass|ServiceCIDR|StorageClass|ValidatingAdmissionPolicyBinding) {_ANY}=twice: code: 422",
    rf"^(ValidatingAdmissionPolicy|PriorityLevelConfiguration|ResourceClaim|ResourceSlice) {_ANY}: (code: 422|cause)",
    r"^CSINode update .*: (code: 422|cause spec.drivers Invalid)",
]
"""Only upstream refuses."""

REFUSED = [r"^LimitRange create metadata(.name)?=\S+: code: 201", r"^StorageClass create reclaimPolicy='': code: 201"]
"""Only hushkube refuses."""

OTHER_OWNERS = [
    r"\.0(\.name|\.namespace)?=\S+: metadata.managedFields",
    r"^DaemonSet .*(template.generation|managedFields.*f:metadata)",
]
"""`managedFields` of a list that is empty or has an item without its key, and of one annotation."""

NO_CONTROLLER = [r"^FlowSchema .*(api-priority-and-fairness|Dangling|cells.5.)", r"^VolumeAttributesClass .*finalizers"]
"""What upstream's server adds to kinds that hushkube only stores."""

SERVED_OTHERWISE = [
    r"^IPAddress table: rows\[0\].cells",
    r"^CustomResourceDefinition delete: status.conditions\[2\].message",
]

_KNOWN = re.compile(
    "|".join([*OTHER_PATHS, *OTHER_CAUSES, *ACCEPTED, *REFUSED, *OTHER_OWNERS, *NO_CONTROLLER, *SERVED_OTHERWISE])
)


def unexplained(lines):
    return [line for line in lines if not _KNOWN.search(line)]
