"""The host's resolver settings, and the files that tell a pod how to look names up."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hushkube.api.objects import EMPTY
from hushkube.node.network.addresses import Subnet
from hushkube.node.sandbox.specs import as_hostname

if TYPE_CHECKING:
    from hushkube.api.generated.types import Pod

DOMAIN = "cluster.local"
DNS_PORT = 53
DNS_SERVICE = ("kube-system", "kube-dns")
"""Other clusters have their name server behind this Service."""
MAX_SERVERS = 3

_STANDARD_HOSTS = (
    "127.0.0.1\tlocalhost",
    "::1\tlocalhost ip6-localhost ip6-loopback",
    "fe00::0\tip6-localnet",
    "fe00::0\tip6-mcastprefix",
    "fe00::1\tip6-allnodes",
    "fe00::2\tip6-allrouters",
)


class ResolvConf(NamedTuple):
    """The content of a resolv.conf."""

    servers: list[str]
    searches: list[str]
    options: list[str]

    @classmethod
    def parse(cls, text: str) -> ResolvConf:
        found = cls([], [], [])
        for line in text.splitlines():
            match re.split("[#;]", line)[0].split():
                case ["nameserver", address, *_]:
                    found.servers.append(address)
                case ["search" | "domain", *domains]:
                    found.searches[:] = filter(None, (domain.rstrip(".") for domain in domains))
                case ["options", *options]:
                    found.options.extend(options)
        return found

    def text(self) -> str:
        lists = {"search": self.searches, "options": self.options}
        lines = [f"nameserver {address}" for address in self.servers]
        lines += [" ".join([word, *items]) for word, items in lists.items() if items]
        return "".join(f"{line}\n" for line in lines)


def host_resolver() -> ResolvConf:
    """Read each time, since a laptop moves between networks."""
    return ResolvConf.parse(_host_file("/etc/resolv.conf"))


def pod_resolver(pod: Pod, host: ResolvConf, subnet: Subnet | None) -> ResolvConf:
    """`subnet` is None for a pod on the machine's network, from which the cluster's name server is out of reach."""
    policy = pod["spec"].get("dnsPolicy", "ClusterFirst")
    config = pod["spec"].get("dnsConfig", EMPTY)
    if policy == "None":
        base = ResolvConf([], [], [])
    elif subnet is None:
        base = host
    elif policy == "Default" or (policy == "ClusterFirst" and pod["spec"].get("hostNetwork")):
        base = host._replace(servers=[subnet.forwarder])
    else:
        searches = [f"{pod['metadata']['namespace']}.svc.{DOMAIN}", f"svc.{DOMAIN}", DOMAIN]
        base = ResolvConf([subnet.gateway], [*searches, *host.searches], ["ndots:5"])
    given = [":".join(filter(None, (each["name"], each.get("value")))) for each in config.get("options", ())]
    options = {option.partition(":")[0]: option.split()[0] for option in (*base.options, *given) if option.strip()}
    return ResolvConf(
        list(dict.fromkeys([*base.servers, *config.get("nameservers", ())]))[:MAX_SERVERS],
        list(dict.fromkeys([*base.searches, *config.get("searches", ())])),
        list(options.values()),
    )


def name_switch() -> str:
    """The host's nsswitch.conf, but with no way around resolv.conf, such as systemd's resolver or mDNS for `.local`."""
    kept = [line for line in _host_file("/etc/nsswitch.conf").splitlines() if not line.lstrip().startswith("hosts")]
    return "\n".join([*kept, "hosts: files dns", ""])


def hostname(pod: Pod) -> str:
    """Empty if the pod keeps the host's."""
    spec = pod["spec"]
    if spec.get("hostNetwork"):
        return ""
    return str(spec.get("hostname") or as_hostname(pod["metadata"]["name"]))


def own_names(pod: Pod) -> list[str]:
    """The longest comes first."""
    name = hostname(pod)
    subdomain = pod["spec"].get("subdomain")
    full = [f"{name}.{subdomain}.{pod['metadata']['namespace']}.svc.{DOMAIN}"] if subdomain else []
    return [*full, name] if name else []


def hosts_file(pod: Pod, ip: str, *, like_host: bool, node_name: str = "") -> bytes:
    """In the kubelet's form: the host's entries or the standard ones, the pod's own name, and its `hostAliases`."""
    spec = pod["spec"]
    lines = [f"# Kubernetes-managed hosts file{' (host network)' if spec.get('hostNetwork') else ''}."]
    of_host = _host_file("/etc/hosts").rstrip() if like_host else ""
    lines += [of_host] if of_host else _STANDARD_HOSTS
    if hostname(pod):
        lines.append("\t".join([ip, *own_names(pod)]))
    elif node_name:
        lines.append(f"{ip}\t{node_name}")
    if "hostAliases" in spec:
        lines += ["", "# Entries added by HostAliases."]
        lines += ["\t".join([alias["ip"], *alias.get("hostnames", ())]) for alias in spec["hostAliases"]]
    return "\n".join([*lines, ""]).encode()


def _host_file(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""
