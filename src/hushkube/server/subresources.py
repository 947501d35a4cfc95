"""The table of subresources: what each takes, and which verbs it has."""

from typing import NamedTuple


class Subresource(NamedTuple):
    verbs: tuple[str, ...] = ("get", "patch", "update")
    kind: str = ""
    """Empty if it is the parent's. `{}` stands for the parent's name."""
    group: str = ""


SUBRESOURCES = {
    **dict.fromkeys(("status", "approval", "ephemeralcontainers", "resize"), Subresource()),
    "finalize": Subresource(("update",)),
    "scale": Subresource(kind="Scale", group="autoscaling"),
    "binding": Subresource(("create",), "Binding"),
    "eviction": Subresource(("create",), "Eviction", "policy"),
    "token": Subresource(("create",), "TokenRequest", "authentication.k8s.io"),
    "log": Subresource(("get",)),
    "attach": Subresource(("create", "get"), "PodAttachOptions"),
    "exec": Subresource(("create", "get"), "PodExecOptions"),
    "portforward": Subresource(("create", "get"), "PodPortForwardOptions"),
    "proxy": Subresource(("create", "delete", "get", "patch", "update"), "{}ProxyOptions"),
}
