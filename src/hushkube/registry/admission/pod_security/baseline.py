"""The rules of the baseline standard, which keeps a pod from the known ways of taking over its node."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from hushkube.api.objects import Object, dig
from hushkube.registry.admission.pod_security.subject import Subject, Violation, counted, listed, quoted, who_uses

Rule = Callable[[Subject], Iterator[Violation]]

CONFINING_PROFILES = ("RuntimeDefault", "Localhost")

_USUAL_CAPABILITIES = frozenset(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SYS_CHROOT"}
    | {"SETFCAP", "SETGID", "SETPCAP", "SETUID"}
)
# In both tables, a number is the minor version of Kubernetes that first allowed the name.
_SELINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SAFE_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
}
_APP_ARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
_SECCOMP_ANNOTATION = "seccomp.security.alpha.kubernetes.io/"
_HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)


def _allows(subject: Subject, table: dict[str, int], name: str) -> bool:
    return name in table and subject.standard.has_rules_of(table[name])


def _app_armor(subject: Subject) -> Iterator[Violation]:
    found = subject.offenders("appArmorProfile.type", lambda name: name not in CONFINING_PROFILES)
    annotations = sorted(
        f'{key}="{value}"'
        for key, value in subject.annotations.items()
        if key.startswith(_APP_ARMOR_ANNOTATION)
        and value not in ("", "runtime/default")
        and not value.startswith("localhost/")
    )
    if annotations:
        found.who.append(counted("annotation", annotations))
    if found.who:
        profiles = [*sorted(set(found.values)), *annotations]
        detail = f"{found.named} must not set AppArmor profile type to {quoted(profiles)}"
        yield Violation(counted("forbidden AppArmor profile", profiles), detail)


def added_capabilities(subject: Subject, allowed: frozenset[str]) -> Iterator[str]:
    found = subject.offenders("capabilities.add", lambda added: not allowed.issuperset(added))
    if found.who:
        names = sorted({name for added in found.values for name in added} - allowed)
        yield f"{found.named} must not include {quoted(names)} in securityContext.capabilities.add"


def capabilities(subject: Subject) -> Iterator[Violation]:
    for detail in added_capabilities(subject, _USUAL_CAPABILITIES):
        yield Violation("non-default capabilities", detail)


def _host_namespaces(subject: Subject) -> Iterator[Violation]:
    shared = [f"{field}=true" for field in ("hostNetwork", "hostPID", "hostIPC") if subject.spec.get(field)]
    if shared:
        yield Violation("host namespaces", ", ".join(shared))


def host_paths(subject: Subject) -> Iterator[Violation]:
    names = [volume["name"] for volume in subject.spec.get("volumes", ()) if "hostPath" in volume]
    if names:
        yield Violation("hostPath volumes", listed("volume", names))


def _host_ports(subject: Subject) -> Iterator[Violation]:
    taken = [
        (container["name"], str(port["hostPort"]))
        for container in subject.containers
        for port in container.get("ports", ())
        if port.get("hostPort")
    ]
    if taken:
        names = list(dict.fromkeys(name for name, _ in taken))
        ports = sorted({port for _, port in taken})
        yield Violation("hostPort", f"{who_uses('container', names)} {counted('hostPort', ports)} {', '.join(ports)}")


def _probed_hosts(subject: Subject) -> Iterator[Violation]:
    probed = [(container["name"], host) for container in subject.containers for host in _hosts_of(container)]
    if probed and subject.standard.has_rules_of(34):
        names = sorted({name for name, _ in probed})
        hosts = sorted({host for _, host in probed})
        reason = "probe or lifecycle host"
        yield Violation(reason, f"{who_uses('container', names)} {listed(reason, hosts)}")


def _hosts_of(container: Object) -> Iterator[str]:
    for path in _HANDLERS:
        if path[0] in container:
            yield from filter(None, (dig(container, *path, action, "host") for action in ("httpGet", "tcpSocket")))


def _privileged(subject: Subject) -> Iterator[Violation]:
    found = subject.offenders("privileged", bool)
    if found.who:
        yield Violation("privileged", f"{found.named} must not set securityContext.privileged=true")


def _proc_mount(subject: Subject) -> Iterator[Violation]:
    found = subject.offenders("procMount", lambda name: name != "Default")
    if found.who:
        detail = f"{found.named} must not set securityContext.procMount to {quoted(sorted(set(found.values)))}"
        yield Violation("procMount", detail)


def _selinux(subject: Subject) -> Iterator[Violation]:
    def has_bad_type(options: Object) -> bool:
        return not _allows(subject, _SELINUX_TYPES, options.get("type", ""))

    found = subject.offenders("seLinuxOptions", lambda set_: has_bad_type(set_) or set_.get("user") or set_.get("role"))
    if found.who:
        types = sorted({options["type"] for options in found.values if has_bad_type(options)})
        faults = [listed("type", types)] if types else []
        faults += [
            f"{part} may not be set" for part in ("user", "role") if any(each.get(part) for each in found.values)
        ]
        detail = f"{found.named} set forbidden securityContext.seLinuxOptions: {'; '.join(faults)}"
        yield Violation("seLinuxOptions", detail)


def seccomp(subject: Subject) -> Iterator[Violation]:
    if not subject.standard.has_rules_of(19):
        yield from _seccomp_annotations(subject)
        return
    found = subject.offenders("seccompProfile.type", lambda name: name not in CONFINING_PROFILES)
    if found.who:
        types = quoted(sorted(set(found.values)))
        yield Violation("seccompProfile", f"{found.named} must not set securityContext.seccompProfile.type to {types}")


def _seccomp_annotations(subject: Subject) -> Iterator[Violation]:
    keys = {
        f"{_SECCOMP_ANNOTATION}pod",
        *(f"container.{_SECCOMP_ANNOTATION}{each['name']}" for each in subject.containers),
    }
    unconfined = sorted(
        f'{key}="{value}"'
        for key, value in subject.annotations.items()
        if key in keys and value not in ("runtime/default", "docker/default") and not value.startswith("localhost/")
    )
    if unconfined:
        yield Violation("seccompProfile", f"forbidden {counted('annotation', unconfined)} {', '.join(unconfined)}")


def _sysctls(subject: Subject) -> Iterator[Violation]:
    names = (sysctl["name"] for sysctl in subject.context.get("sysctls", ()))
    unsafe = [name for name in names if not _allows(subject, _SAFE_SYSCTLS, name)]
    if unsafe:
        yield Violation("forbidden sysctls", ", ".join(unsafe))


def _host_process(subject: Subject) -> Iterator[Violation]:
    found = subject.offenders("windowsOptions.hostProcess", bool)
    if found.who:
        yield Violation("hostProcess", f"{found.named} must not set securityContext.windowsOptions.hostProcess=true")


RULES: tuple[Rule, ...] = (
    _app_armor,
    capabilities,
    _host_namespaces,
    host_paths,
    _host_ports,
    _probed_hosts,
    _privileged,
    _proc_mount,
    _selinux,
    seccomp,
    _sysctls,
    _host_process,
)
"""In the order in which upstream lists violations."""
