"""A pod's spec, in a pod or in a template: its own fields, and what must hold between its parts."""

from collections.abc import Iterator, Mapping, Sequence

from hushkube.api.builtin.groups.core.containers import PROBES
from hushkube.api.builtin.groups.core.placement import spread_constraints
from hushkube.api.builtin.groups.core.resources import container_resources
from hushkube.api.objects import EMPTY, Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Draft, Faults, Rulebook
from hushkube.api.status import FieldError, duplicate, forbidden, invalid, missing, required, unsupported
from hushkube.base.memo import by_identity

book = Rulebook("core.v1")

CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")

book.shared("PodSpec", "containers initContainers volumes tolerations affinity securityContext nodeSelector")
book.shared("Pod", "spec")
book.shared("Container", "env ports resources securityContext livenessProbe readinessProbe startupProbe")
book.shared("Volume", "projected")
book.shared("PodStatus", "conditions")
book.shared("ContainerStatus", "state lastState resources volumeMounts user")
book.disabled("PodSpec", "hostnameOverride")
book.defaults(
    "PodSpec",
    dnsPolicy="ClusterFirst",
    restartPolicy="Always",
    securityContext={},
    terminationGracePeriodSeconds=30,
    schedulerName="default-scheduler",
)
book.fields(
    "PodSpec",
    volumes=c.unique("name"),
    activeDeadlineSeconds=c.between(1, c.MAX_INT32),
    nodeSelector=c.labels,
    serviceAccountName=c.dns_subdomain,
    nodeName=c.dns_subdomain,
    hostname=c.dns_label,
    subdomain=c.dns_label,
    priorityClassName=c.dns_subdomain,
    runtimeClassName=c.dns_subdomain,
    overhead=lambda amounts: c.under("limits", container_resources(amounts)),
    topologySpreadConstraints=spread_constraints,
    schedulingGates=c.all_of(c.unique("name", at=""), c.each(lambda gate: c.qualified_name(gate["name"]))),
    resourceClaims=c.unique("name"),
)
book.free("PodSchedulingGate")
book.free("HostAlias", "ip")
book.fields("HostAlias", ip=c.ip_address, hostnames=c.each(c.dns_subdomain))
book.free("PodReadinessGate", "conditionType")
book.fields("PodReadinessGate", conditionType=c.qualified_name)
book.fields("PodOS", name=lambda name: c.under("..", c.one_of("linux", "windows")(name)))
book.fields("PodResourceClaim", name=c.dns_label, resourceClaimName=c.dns_subdomain)
book.fields("PodResourceClaim", resourceClaimTemplateName=c.dns_subdomain)


@book.fill("PodSpec")
def _old_spellings(spec: Draft) -> None:
    account = spec.get("serviceAccountName") or spec.get("serviceAccount")
    if account:
        spec["serviceAccountName"] = spec["serviceAccount"] = account


@book.check("PodResourceClaim")
def _one_claim(claim: Object) -> Faults:
    if ("resourceClaimName" in claim) == ("resourceClaimTemplateName" in claim):
        yield invalid("", claim, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`")


@book.check("PodDNSConfig")
def _resolver(config: Object) -> Faults:
    for name, limit in (("nameservers", 3), ("searches", 32)):
        if len(config.get(name, ())) > limit:
            yield invalid(name, config[name], f"must not have more than {limit} {name}")
    yield from c.under("nameservers", c.each(c.ip_address)(config.get("nameservers", ())))
    for index, domain in enumerate(config.get("searches", ())):
        if domain != ".":
            yield from c.under(f"searches[{index}]", c.dns_subdomain(domain.removesuffix(".").replace("_", "a")))
    for index, option in enumerate(config.get("options", ())):
        if "name" not in option:
            yield required(f"options[{index}]", "must not be empty")


@book.check("PodSpec")
def _whole_spec(spec: Object) -> Faults:
    yield from _container_faults(
        spec.get("containers"),
        spec.get("initContainers"),
        spec.get("ephemeralContainers"),
        spec.get("volumes"),
        spec.get("resourceClaims"),
        spec["terminationGracePeriodSeconds"],
    )
    if spec["dnsPolicy"] == "None":
        if "dnsConfig" not in spec:
            yield required("dnsConfig", "must provide `dnsConfig` when `dnsPolicy` is None")
        elif "nameservers" not in spec["dnsConfig"]:
            yield required("dnsConfig.nameservers", "must provide at least one when `dnsPolicy` is None")
    if spec.get("hostPID") and spec.get("shareProcessNamespace"):
        yield invalid("shareProcessNamespace", True, "ShareProcessNamespace and HostPID cannot both be enabled")
    if spec.get("hostUsers") is False:
        shared = (name for name in ("hostNetwork", "hostPID", "hostIPC") if name in spec)
        yield from (forbidden(name, "when `hostUsers` is false") for name in shared)
    if "hostNetwork" in spec:
        for path, port in _ports(spec["containers"]):
            if port.get("hostPort", port["containerPort"]) != port["containerPort"]:
                yield invalid(f"containers{path}", port["hostPort"], "must match `containerPort` on the host's network")


Items = Sequence[Object] | None


@by_identity
def _container_faults(
    main: Items, init: Items, ephemeral: Items, volumes: Items, claims: Items, grace: int
) -> list[FieldError]:
    volumes_by_name = {volume["name"]: volume for volume in volumes or ()}
    claim_names = {claim["name"] for claim in claims or ()}
    faults = list(c.under("containers", _host_ports(main)))
    names = set()
    for field, containers in zip(CONTAINER_LISTS, (main, init, ephemeral), strict=True):
        for index, container in enumerate(containers or ()):
            found = [*_ROLES[field](container), *_mounts(container, volumes_by_name), *_sleeps(container, grace)]
            for number, claim in enumerate(container["resources"].get("claims", ())):
                if claim["name"] and claim["name"] not in claim_names:
                    found.append(missing(f"resources.claims[{number}]", claim["name"]))
            if container["name"] in names:
                found.append(duplicate("name", container["name"]))
            target = container.get("targetContainerName")
            if target and target not in names:
                found.append(missing("targetContainerName", target))
            names.add(container["name"])
            faults += c.under(f"{field}[{index}]", found)
    return faults


def _ports(containers: Items) -> Iterator[tuple[str, Object]]:
    for i, container in enumerate(containers or ()):
        for j, port in enumerate(container.get("ports", ())):
            yield f"[{i}].ports[{j}].hostPort", port


def _host_ports(containers: Items) -> Faults:
    taken = set()
    for path, port in _ports(containers):
        if "hostPort" in port:
            address = f"{port['protocol']}/{port.get('hostIP', '')}/{port['hostPort']}"
            if address in taken:
                yield duplicate(path, address)
            taken.add(address)


def _mounts(container: Object, volumes: Mapping[str, Object]) -> Faults:
    paths = set()
    for field, path_field in (("volumeMounts", "mountPath"), ("volumeDevices", "devicePath")):
        for index, mount in enumerate(container.get(field, ())):
            at = f"{field}[{index}]"
            name = mount["name"]
            path = mount[path_field]
            if name not in volumes:
                yield missing(f"{at}.name", name)
            elif field == "volumeDevices" and not volumes[name].keys() & {"persistentVolumeClaim", "ephemeral"}:
                yield invalid(f"{at}.name", name, "a block device must come from a claim")
            if path in paths:
                yield invalid(f"{at}.{path_field}", path, "must be unique")
            paths.add(path)
            privileged = container.get("securityContext", EMPTY).get("privileged")
            if mount.get("mountPropagation") == "Bidirectional" and not privileged:
                yield forbidden(f"{field}.mountPropagation", "Bidirectional is only for privileged containers")


def _sleeps(container: Object, grace: int) -> Faults:
    for name, hook in container.get("lifecycle", EMPTY).items():
        if "sleep" not in hook:
            continue
        seconds = hook["sleep"]["seconds"]
        if not 0 <= seconds <= grace:
            yield invalid(f"lifecycle.{name}.sleep", seconds, f"must be between 0 and the grace period ({grace})")


def _main_container(container: Object) -> Faults:
    if "restartPolicy" in container:
        yield forbidden("restartPolicy", "may not be set for non-init containers")


def _init_container(container: Object) -> Faults:
    policy = container.get("restartPolicy")
    if policy not in (None, "Always"):
        yield unsupported("restartPolicy", policy, ["Always"])
    if policy != "Always":
        why = "may not be set for init containers without restartPolicy=Always"
        yield from (forbidden(name, why) for name in ("lifecycle", *PROBES) if name in container)


def _ephemeral_container(container: Object) -> Faults:
    for name in ("ports", "resources", "resizePolicy", "restartPolicy", "lifecycle", *PROBES):
        if container.get(name):
            yield forbidden(name, "cannot be set for an Ephemeral Container")


_ROLES = dict(zip(CONTAINER_LISTS, (_main_container, _init_container, _ephemeral_container), strict=True))
