"""The flags of kube-apiserver that the stand-in takes. Others are refused, so that no test passes by mistake."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from hushkube import KUBERNETES_VERSION
from hushkube.api.kinds import BUILT_IN
from hushkube.base.errors import FatalError
from hushkube.envtest.program import Flags, parse_boolean

REQUEST_HEADER_LISTS = (
    *("requestheader-allowed-names", "requestheader-username-headers", "requestheader-uid-headers"),
    *("requestheader-group-headers", "requestheader-extra-headers-prefix"),
)
_HONOURED = (
    *("bind-address", "secure-port", "advertise-address", "etcd-servers"),
    *("cert-dir", "tls-cert-file", "tls-private-key-file", "client-ca-file", "authorization-mode"),
    *("service-account-issuer", "service-account-key-file", "service-account-signing-key-file", "api-audiences"),
    *("enable-admission-plugins", "disable-admission-plugins", "allow-privileged"),
    *("service-cluster-ip-range", "service-node-port-range", "feature-gates", "runtime-config"),
    *("proxy-client-cert-file", "proxy-client-key-file", "requestheader-client-ca-file", *REQUEST_HEADER_LISTS),
)
_WITHOUT_EFFECT = (
    *("v", "vmodule", "logging-format", "log-flush-frequency", "profiling", "contention-profiling"),
    *("max-requests-inflight", "max-mutating-requests-inflight", "enable-priority-and-fairness"),
    *("http2-max-streams-per-connection", "disable-http2-serving", "delete-collection-workers"),
    "enable-aggregator-routing",
    *("watch-cache", "watch-cache-sizes", "etcd-prefix", "storage-media-type", "endpoint-reconciler-type"),
    *("shutdown-delay-duration", "shutdown-watch-termination-grace-period", "shutdown-send-retry-after"),
)
"""They tune logs, load, routes, storage and shutdown, and change no answer."""
_ONLY_AS = {
    "anonymous-auth": "true",
    "default-not-ready-toleration-seconds": "300",
    "default-unreachable-toleration-seconds": "300",
    "emulated-version": KUBERNETES_VERSION.removeprefix("v").rpartition(".")[0],
    "enable-bootstrap-token-auth": "true",
    "enable-garbage-collector": "true",
    "insecure-port": "0",
    "service-account-lookup": "true",
    "storage-backend": "etcd3",
}
_GATES = Path(__file__).parent / "generated" / "feature_gates.json"


def read_flags(words: Sequence[str]) -> Flags:
    """Raises FatalError."""
    flags = Flags(words, (*_HONOURED, *_WITHOUT_EFFECT, *_ONLY_AS))
    flags.require_defaults(_ONLY_AS)
    if flags.items("feature-gates"):
        _check_gates(flags.items("feature-gates"))
    for setting in flags.items("runtime-config"):
        _check_served(setting)
    return flags


def _check_gates(settings: Sequence[str]) -> None:
    defaults = {"AllAlpha": False, **json.loads(_GATES.read_bytes())}
    for setting in settings:
        name, _, value = setting.removeprefix("kube:").partition("=")
        if defaults.get(name.strip()) != parse_boolean(value.strip(), f"the feature gate {name}"):
            raise FatalError(
                f"hushkube cannot honour --feature-gates={setting}: it has the defaults of {KUBERNETES_VERSION} only"
            )


def _check_served(setting: str) -> None:
    name, _, value = setting.partition("=")
    served = {"api/ga", "api/v1", *(kind.api_version for kind in BUILT_IN)}
    served |= {f"{kind.api_version}/{kind.plural}" for kind in BUILT_IN}
    is_on = parse_boolean(value or "true", f"--runtime-config={name}")
    if name == "api/all" or is_on != (name in served):
        raise FatalError(
            f"hushkube cannot honour --runtime-config={setting}: "
            f"it serves what {KUBERNETES_VERSION} serves by default, no more and no less"
        )
