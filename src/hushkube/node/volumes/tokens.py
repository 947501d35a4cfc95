"""One pod's service-account tokens, renewed before they expire."""

from __future__ import annotations

from hushkube.api.kinds import SERVICE_ACCOUNTS
from hushkube.api.objects import parse_time
from hushkube.base.clock import Timer
from hushkube.node.sandbox.protocol import PodHandle
from hushkube.node.settings import Uplink
from hushkube.node.volumes.contents import TokenRequest

RENEW_AT = (0.75, 0.8)
"""Of a token's life. The spread keeps pods that started together from asking together."""
SHORTEST = 60.0
LONGEST = 86400.0


class PodTokens:
    """Requests a pod's service account tokens, and has its volumes refreshed before one expires."""

    def __init__(self, handle: PodHandle, uplink: Uplink) -> None:
        self._handle = handle
        self._uplink = uplink
        self._held: dict[TokenRequest, tuple[str, Timer]] = {}

    async def get(self, request: TokenRequest) -> str:
        """Raises ApiError."""
        if request not in self._held or self._held[request][1].callback is None:
            self._held[request] = await self._fetch(request)
        return self._held[request][0]

    def close(self) -> None:
        for _, renewal in self._held.values():
            renewal.cancel()

    async def _fetch(self, request: TokenRequest) -> tuple[str, Timer]:
        pod = self._handle.pod
        env = self._uplink.env
        metadata = pod["metadata"]
        spec = {
            "audiences": [request.audience] if request.audience else [],
            "expirationSeconds": request.seconds,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]},
        }
        body = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}
        account = pod["spec"].get("serviceAccountName") or "default"
        answer = await self._uplink.client.post(SERVICE_ACCOUNTS, metadata["namespace"], account, "token", body)
        life = min(parse_time(answer["status"]["expirationTimestamp"]) - env.clock.real.now(), request.seconds)
        delay = min(max(life * env.random.uniform(*RENEW_AT), SHORTEST), LONGEST)
        return answer["status"]["token"], env.clock.real.call_later(delay, self._handle.refresh)
