"""One container: its ports, environment, probes, hooks and security context."""

import re
from collections.abc import Sequence

from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Check, Draft, Faults, Rulebook
from hushkube.api.status import forbidden, invalid, required, unsupported
from hushkube.api.values import names

book = Rulebook("core.v1")

CONTAINERS = "Container EphemeralContainer"
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
METADATA_FIELDS = ("metadata.name", "metadata.namespace", "metadata.uid")
_ENV_FIELDS = (
    *METADATA_FIELDS,
    *("spec.nodeName", "spec.serviceAccountName"),
    *("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"),
)
_ENV_SOURCES = {"fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"}
_EXPOSED_RESOURCES = [
    f"{side}.{name}" for side in ("limits", "requests") for name in ("cpu", "ephemeral-storage", "memory")
]
_BYTE_DIVISORS = ("0", "1", "1k", *(f"1{unit}" for unit in "MGTPE"), *(f"1{unit}i" for unit in "KMGTPE"))

user_id = c.between(0, c.MAX_INT32)
config_key = c.text(names.config_key)

book.defaults(CONTAINERS, terminationMessagePath="/dev/termination-log", terminationMessagePolicy="File")
book.disabled(CONTAINERS, "restartPolicyRules")
book.needed(CONTAINERS, "image")
book.fields(CONTAINERS, name=c.dns_label, ports=c.unique("name"), resizePolicy=c.unique("resourceName", at=""))


@book.fill(CONTAINERS)
def _pull_policy(container: Draft) -> None:
    if "imagePullPolicy" not in container:
        name, _, digest = container.get("image", "").partition("@")
        repository, _, tag = name.rpartition("/")[2].partition(":")
        readable = re.fullmatch("[a-z0-9]([-a-z0-9_.]*[a-z0-9])?", repository)
        latest = readable and (tag == "latest" or not (tag or digest))
        container["imagePullPolicy"] = "Always" if latest else "IfNotPresent"


@book.check(CONTAINERS)
def _probe_roles(container: Object) -> Faults:
    for name in ("livenessProbe", "startupProbe"):
        if name in container and container[name]["successThreshold"] != 1:
            yield invalid(f"{name}.successThreshold", container[name]["successThreshold"], "must be 1")
    grace = container.get("readinessProbe", EMPTY).get("terminationGracePeriodSeconds")
    if grace is not None:
        yield invalid("readinessProbe.terminationGracePeriodSeconds", grace, "must not be set for readinessProbes")


book.fields("ContainerPort", name=c.text(names.port_name), containerPort=c.port, hostPort=c.port)
book.needed("ContainerPort", "containerPort")
book.fields(
    "ContainerResizePolicy",
    resourceName=c.one_of("cpu", "memory"),
    restartPolicy=c.one_of("NotRequired", "RestartContainer"),
)

# Environment

book.fields("EnvVar", name=c.text(names.env_name))
book.disabled("EnvVarSource", "fileKeyRef")
book.fields("EnvFromSource", prefix=c.text(names.env_name))
book.needed("ConfigMapEnvSource SecretEnvSource", "name")
book.fields("ConfigMapEnvSource SecretEnvSource", name=c.dns_subdomain)
book.fields("ConfigMapKeySelector SecretKeySelector", key=config_key)
book.defaults("ObjectFieldSelector", apiVersion="v1")


@book.check("ConfigMapKeySelector SecretKeySelector")
def _names_its_source(selector: Object) -> Faults:
    return c.under("name", c.dns_subdomain(selector.get("name", "")))


@book.check("EnvVar")
def _one_value(variable: Object) -> Faults:
    source = variable.get("valueFrom")
    if source is None:
        return
    if len(source.keys() & _ENV_SOURCES) != 1:
        yield invalid("valueFrom", "", "must have one of fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef")
    elif "value" in variable:
        yield invalid("valueFrom", "", "may not be specified when `value` is not empty")


@book.check("EnvFromSource")
def _one_source(source: Object) -> Faults:
    if ("configMapRef" in source) == ("secretRef" in source):
        yield invalid("..", "", "must specify one of: `configMapRef` or `secretRef`")


def field_reference(allowed: Sequence[str]) -> Check:
    known = {
        *_ENV_FIELDS,
        "metadata.labels",
        "metadata.annotations",
        "spec.restartPolicy",
        "spec.schedulerName",
        "status.phase",
    }

    def check(selector: Object) -> Faults:
        path = selector["fieldPath"]
        entry = re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path)
        if entry:
            yield from c.qualified_name(entry[2] if entry[1] == "labels" else entry[2].lower())
        elif path and (selector["apiVersion"] != "v1" or path not in known):
            yield invalid("fieldPath", path, "is not a field that a pod can be told about")
        elif path and path not in allowed:
            yield unsupported("fieldPath", path, allowed)

    return check


book.fields("EnvVarSource", fieldRef=field_reference(_ENV_FIELDS))


@book.check("ResourceFieldSelector")
def _exposed_resource(selector: Object) -> Faults:
    resource = selector["resource"]
    divisor = selector["divisor"]
    allowed = ("0", "1m", "1") if resource.endswith(".cpu") else _BYTE_DIVISORS
    if resource and resource not in _EXPOSED_RESOURCES and not re.match(r"(limits|requests)\.hugepages-", resource):
        yield unsupported("resource", resource, _EXPOSED_RESOURCES)
    elif resource and divisor not in allowed:
        yield invalid("divisor", divisor, f"the divisor of {resource} must be one of {', '.join(allowed[1:])}")


# Probes and hooks

book.defaults("Probe", timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3)
book.fields(
    "Probe",
    initialDelaySeconds=c.non_negative,
    timeoutSeconds=c.non_negative,
    periodSeconds=c.non_negative,
    successThreshold=c.non_negative,
    failureThreshold=c.non_negative,
    terminationGracePeriodSeconds=c.positive,
)
book.needed("ExecAction", "command")
book.defaults("HTTPGetAction", path="/", scheme="HTTP")
book.fields("HTTPGetAction TCPSocketAction GRPCAction", port=c.port_or_name)
book.free("HTTPGetAction", "httpHeaders")
book.fields(
    "HTTPGetAction",
    httpHeaders=lambda headers: (fault for header in headers for fault in c.text(names.header_name)(header["name"])),
)
book.disabled("Lifecycle", "stopSignal")


@book.check("Probe")
def _one_probe_handler(probe: Object) -> Faults:
    return c.exactly_one(probe, ("exec", "httpGet", "tcpSocket", "grpc"), "handler type")


@book.check("LifecycleHandler")
def _one_hook_handler(hook: Object) -> Faults:
    return c.exactly_one(hook, ("exec", "httpGet", "tcpSocket", "sleep"), "handler type")


# Security

book.fields("SecurityContext PodSecurityContext", runAsUser=user_id, runAsGroup=user_id)
book.fields(
    "PodSecurityContext",
    fsGroup=user_id,
    supplementalGroups=c.each(user_id),
    sysctls=c.unique("name"),
    seLinuxChangePolicy=c.one_of("Recursive"),
)
book.free("Sysctl", "value")


@book.check("Sysctl")
def _sysctl_name(sysctl: Object) -> Faults:
    part = "[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
    name = sysctl["name"]
    if name and (len(name) > 253 or not re.fullmatch(f"({part}[./])*{part}", name)):
        yield invalid("name", name, "must be at most 253 characters of lower case words with '.' or '/' between")


@book.check("SecurityContext")
def _escalation(context: Object) -> Faults:
    if context.get("allowPrivilegeEscalation") is False:
        if context.get("privileged"):
            yield invalid("", context, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
        if "CAP_SYS_ADMIN" in context.get("capabilities", EMPTY).get("add", ()):
            yield invalid("", context, "cannot set `allowPrivilegeEscalation` to false and add CAP_SYS_ADMIN")


@book.check("SeccompProfile AppArmorProfile")
def _local_profile(profile: Object) -> Faults:
    if profile["type"] == "Localhost":
        if "localhostProfile" not in profile:
            yield required("localhostProfile", "must be set when the type is Localhost")
    elif "localhostProfile" in profile:
        yield invalid("localhostProfile", profile["localhostProfile"], "can only be set when the type is Localhost")


book.fields("SeccompProfile", localhostProfile=c.relative_path)

# Mounts

book.fields(
    "VolumeMount",
    subPath=c.relative_path,
    subPathExpr=c.relative_path,
    recursiveReadOnly=c.one_of("Disabled", "Enabled", "IfPossible"),
)


@book.check("VolumeMount")
def _mount_options(mount: Object) -> Faults:
    if "subPath" in mount and "subPathExpr" in mount:
        yield invalid("subPathExpr", mount["subPathExpr"], "subPathExpr and subPath are mutually exclusive")
    if mount.get("recursiveReadOnly") in ("Enabled", "IfPossible") and not mount.get("readOnly"):
        yield forbidden("recursiveReadOnly", "may only be specified when readOnly is true")
