"""The rules that the restricted standard adds to the baseline, which make a pod give up what it need not have."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from hushkube.registry.admission.pod_security import baseline
from hushkube.registry.admission.pod_security.baseline import Rule
from hushkube.registry.admission.pod_security.labels import Standard
from hushkube.registry.admission.pod_security.subject import Subject, Violation, listed, who_uses

_SAFE_VOLUMES = frozenset(
    {
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "image",
        "persistentVolumeClaim",
        "projected",
        "secret",
    }
)
_SAFE_CAPABILITIES = frozenset({"NET_BIND_SERVICE"})


def _escalation(subject: Subject) -> Iterator[Violation]:
    names = subject.containers_where("allowPrivilegeEscalation", lambda allowed: allowed is not False)
    if names and not subject.is_spared_linux_rules:
        detail = f"{listed('container', names)} must set securityContext.allowPrivilegeEscalation=false"
        yield Violation("allowPrivilegeEscalation != false", detail)


def _capabilities(subject: Subject) -> Iterator[Violation]:
    names = subject.containers_where("capabilities.drop", lambda dropped: "ALL" not in (dropped or ()))
    faults = [f'{listed("container", names)} must set securityContext.capabilities.drop=["ALL"]'] if names else []
    faults += baseline.added_capabilities(subject, _SAFE_CAPABILITIES)
    if faults and not subject.is_spared_linux_rules:
        yield Violation("unrestricted capabilities", "; ".join(faults))


def _volumes(subject: Subject) -> Iterator[Violation]:
    volumes = [volume for volume in subject.spec.get("volumes", ()) if _SAFE_VOLUMES.isdisjoint(volume)]
    if volumes:
        names = [volume["name"] for volume in volumes]
        types = sorted({min(volume.keys() - {"name"}, default="unknown") for volume in volumes})
        detail = f"{who_uses('volume', names)} {listed('restricted volume type', types)}"
        yield Violation("restricted volume types", detail)


def _non_root(subject: Subject) -> Iterator[Violation]:
    reason = "runAsNonRoot != true"
    found = subject.offenders("runAsNonRoot", lambda is_set: not is_set)
    silent = subject.containers_where("runAsNonRoot", lambda is_set: is_set is None)
    if found.who:
        yield Violation(reason, f"{found.named} must not set securityContext.runAsNonRoot=false")
    elif silent and not subject.context.get("runAsNonRoot"):
        yield Violation(reason, f"pod or {listed('container', silent)} must set securityContext.runAsNonRoot=true")


def _root_user(subject: Subject) -> Iterator[Violation]:
    found = subject.offenders("runAsUser", lambda user: user == 0)
    if found.who:
        yield Violation("runAsUser=0", f"{found.named} must not set runAsUser=0")


def _seccomp(subject: Subject) -> Iterator[Violation]:
    if subject.is_spared_linux_rules:
        return
    unconfined = list(baseline.seccomp(subject))
    silent = subject.containers_where("seccompProfile", lambda profile: profile is None)
    if unconfined:
        yield from unconfined
    elif silent and "seccompProfile" not in subject.context:
        wanted = 'securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost"'
        yield Violation("seccompProfile", f"pod or {listed('container', silent)} must set {wanted}")


class _Row(NamedTuple):
    rule: Rule
    since: int
    """The minor version of Kubernetes that added it."""
    replaces: Rule | None = None


_ROWS = (
    _Row(_escalation, 8),
    _Row(_capabilities, 22, baseline.capabilities),
    _Row(_volumes, 0, baseline.host_paths),
    _Row(_non_root, 0),
    _Row(_root_user, 23),
    _Row(_seccomp, 19, baseline.seccomp),
)


def rules_of(standard: Standard) -> list[Rule]:
    """With those of the baseline, in the order in which upstream lists violations."""
    rows = [row for row in _ROWS if standard.has_rules_of(row.since)]
    replaced = {row.replaces for row in rows}
    return [*(rule for rule in baseline.RULES if rule not in replaced), *(row.rule for row in rows)]
