"""The few faults that upstream reports under another path than their field's. Clients match on its paths."""

import re

from hushkube.api.status import FieldError

_RENAMED = (
    (r"^spec\.taints", "metadata.taints"),
    (r"^scheduling\.tolerations(\[\d+\]\.)", r"scheduling.tolerations.tolerations\1"),
    (r"^spec\.attachRequired$", "spec.attachedRequired"),
    (r"^spec\.targetCPUUtilizationPercentage$", "spec.metrics[0].resource.target.averageUtilization"),
    (r"^spec\.loadBalancerSourceRanges", "spec.LoadBalancerSourceRanges"),
    (r"\.resizePolicy\[\d+\]\.\w+$", ".resizePolicy"),
    (r"\.volumeMounts\[\d+\]\.(subPath|subPathExpr|recursiveReadOnly)$", r".volumeMounts.\1"),
    (r"(\.volumes\[\d+\]\.downwardAPI)\.items\[\d+\]", r"\1"),
    (r"\.projected\.sources\[\d+\]\.serviceAccountToken\.path$", ".projected.path"),
)


def as_upstream_names_it(fault: FieldError) -> FieldError:
    for pattern, replacement in _RENAMED:
        field, count = re.subn(pattern, replacement, fault.field)
        if count:
            return fault._replace(field=field)
    return fault
