"""The admission plugins of kube-apiserver, by its names and in its order.

To add one, write its function in a file of `plugins/`, and put that function in its row.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from hushkube.base.errors import FatalError, no_such
from hushkube.registry.admission.plugins import (
    certificates,
    default_tolerations,
    ingress_class,
    limit_ranger,
    namespace_lifecycle,
    node_restriction,
    node_taint,
    owner_references,
    pod_security,
    policies,
    priority,
    resource_quota,
    runtime_class,
    service_account,
    storage,
    webhooks,
)
from hushkube.registry.admission.steps import PluginContext, Steps


class AdmissionPlugin(NamedTuple):
    """One row of the table."""

    name: str
    steps: Callable[[PluginContext], Steps] | None = None
    """None if hushkube lacks the plugin. It can then be disabled, but not enabled."""
    on_by_default: bool = True


PLUGINS = (
    AdmissionPlugin("AlwaysAdmit"),
    AdmissionPlugin("NamespaceAutoProvision"),
    AdmissionPlugin("NamespaceLifecycle", namespace_lifecycle.steps),
    AdmissionPlugin("NamespaceExists"),
    AdmissionPlugin("LimitPodHardAntiAffinityTopology"),
    AdmissionPlugin("LimitRanger", limit_ranger.steps),
    AdmissionPlugin("ServiceAccount", service_account.steps),
    AdmissionPlugin("NodeRestriction", node_restriction.steps),  # off in kube-apiserver, but kubeadm turns it on
    AdmissionPlugin("TaintNodesByCondition", node_taint.steps),
    AdmissionPlugin("AlwaysPullImages"),
    AdmissionPlugin("ImagePolicyWebhook"),
    AdmissionPlugin("PodSecurity", pod_security.steps),
    AdmissionPlugin("PodNodeSelector"),
    AdmissionPlugin("Priority", priority.steps),
    AdmissionPlugin("DefaultTolerationSeconds", default_tolerations.steps),
    AdmissionPlugin("PodTolerationRestriction"),
    AdmissionPlugin("EventRateLimit"),
    AdmissionPlugin("ExtendedResourceToleration"),
    AdmissionPlugin("DefaultStorageClass", storage.default_class_steps),
    AdmissionPlugin("StorageObjectInUseProtection", storage.protection_steps),
    AdmissionPlugin("OwnerReferencesPermissionEnforcement", owner_references.steps, on_by_default=False),
    AdmissionPlugin("PersistentVolumeClaimResize", storage.resize_steps),
    AdmissionPlugin("RuntimeClass", runtime_class.steps),
    AdmissionPlugin("CertificateApproval", certificates.approval_steps),
    AdmissionPlugin("CertificateSigning", certificates.signing_steps),
    AdmissionPlugin("ClusterTrustBundleAttest"),
    AdmissionPlugin("CertificateSubjectRestriction", certificates.subject_restriction_steps),
    AdmissionPlugin("DefaultIngressClass", ingress_class.steps),
    AdmissionPlugin("DenyServiceExternalIPs"),
    AdmissionPlugin("PodTopologyLabels"),
    AdmissionPlugin("MutatingAdmissionPolicy"),
    AdmissionPlugin("MutatingAdmissionWebhook", webhooks.mutating_steps),
    AdmissionPlugin("ValidatingAdmissionPolicy", policies.steps),
    AdmissionPlugin("ValidatingAdmissionWebhook", webhooks.validating_steps),
    AdmissionPlugin("ResourceQuota", resource_quota.steps),
    AdmissionPlugin("AlwaysDeny"),
)


def enabled_plugins(enable: Collection[str], disable: Collection[str]) -> dict[str, Callable[[PluginContext], Steps]]:
    """The default plugins and those of `enable`, less those of `disable`, in the table's order. Raises FatalError."""
    by_name = {plugin.name: plugin for plugin in PLUGINS}
    for name in (*enable, *disable):
        if name not in by_name:
            raise FatalError(no_such("admission plugin", name, by_name))
    for name in enable:
        if name in disable:
            raise FatalError(f"the admission plugin {name} cannot be both enabled and disabled")
        if by_name[name].steps is None:
            raise FatalError(f"the admission plugin {name} cannot be enabled: hushkube does not implement it")
    return {
        name: steps
        for name, steps, on_by_default in PLUGINS
        if steps is not None and (on_by_default or name in enable) and name not in disable
    }
