"""Upstream and hushkube side by side: one request goes to both, and the answers are compared."""

import http.client
import json
import re
from urllib.parse import urlencode, urlsplit

from tests.rigs.api import Api

TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
NO_ANSWER = 0
"""Upstream drops the connection on a few invalid objects."""

_MUST_DIFFER = {"uid", "resourceVersion", "description", "time", "continue"}
_CHOSEN = re.compile(
    r"20[23][6-9]-\d\d-\d\dT[\d:]{8}Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|10\.96\.\d+\.\d+"
    r"|(?<=kube-api-access-)\w+|\b3[0-2]\d{3}\b|\b\d+(s|m\d+s|m|y\d+d|y|d)$"
)
"""Times, UIDs, cluster IPs, the token volume's name, node ports and ages."""


class _Side:
    def __init__(self, kubeconfig):
        api = Api(kubeconfig)
        self._token = api.credentials.token
        self._connection = http.client.HTTPSConnection(urlsplit(api.credentials.server).netloc, context=api.tls)

    def ask(self, method, target, body, headers):
        usual = {"Authorization": f"Bearer {self._token}", "User-Agent": "test", "Content-Type": "application/json"}
        try:
            self._connection.request(method, target, None if body is None else json.dumps(body), usual | headers)
            response = self._connection.getresponse()
        except http.client.RemoteDisconnected:
            self.close()
            return NO_ANSWER, {}
        data = response.read()
        return response.status, json.loads(data) if data.startswith(b"{") else {}

    def edit(self, method, path, target, change):
        """A server writes the status of a few kinds by itself, which may come between the read and the write."""
        for _ in range(5):
            code, answer = self.ask(method, target, change(self.ask("GET", path, None, {})[1]), {})
            if code != 409:
                break
        return code, answer

    def close(self):
        self._connection.close()


class Pair:
    def __init__(self, upstream, hushkube):
        self.upstream, self.hushkube = _Side(upstream.kubeconfig), _Side(hushkube.kubeconfig)
        self.code = 0
        """Of upstream's last answer."""

    def differences(self, method, path, body=None, headers=None, **query):
        """Lines such as `spec.replicas: 1 != 2`, upstream first. `body` may be a function of the stored object."""
        target = f"{path}?{urlencode(query)}" if query else path
        sides = (self.upstream, self.hushkube)
        if callable(body):
            (code, theirs), (our_code, ours) = (side.edit(method, path, target, body) for side in sides)
        else:
            (code, theirs), (our_code, ours) = (side.ask(method, target, body, headers or {}) for side in sides)
        self.code = code
        if code in (NO_ANSWER, 500) and 400 <= our_code < 500:
            return []  # both refuse, and hushkube says why
        if code != our_code:
            return [f"code: {code} != {our_code}: {sorted(_causes(theirs) or _causes(ours))}"]
        if code < 300:
            return list(_compare(_masked(theirs), _masked(ours), ""))
        if theirs.get("reason") != ours.get("reason"):
            return [f"reason: {theirs.get('reason')} != {ours.get('reason')}"]
        if code == 400:
            return []
        only = {"upstream": _causes(theirs) - _causes(ours), "hushkube": _causes(ours) - _causes(theirs)}
        return [f"cause {cause}: only {side}" for side, causes in only.items() for cause in sorted(causes)]


def _causes(status):
    causes = (status.get("details") or {}).get("causes", ())
    return {f"{cause.get('field')} {cause.get('reason', '').removeprefix('FieldValue')}" for cause in causes}


def _masked(value):
    if isinstance(value, dict):
        masked = {key: _masked(part) for key, part in value.items() if key not in _MUST_DIFFER}
        if "managedFields" in masked:  # their order depends on the time
            entries = masked["managedFields"]
            masked["managedFields"] = {
                f"{e['manager']}/{e['operation']}/{e.get('subresource', '')}": e for e in entries
            }
        return masked
    if isinstance(value, list):
        return [_masked(item) for item in value]
    if type(value) is int and 30000 <= value < 32768:
        return "*"
    return _CHOSEN.sub("*", value) if isinstance(value, str) else value


def _compare(theirs, ours, path):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in sorted(theirs.keys() | ours.keys()):
            yield from _compare(theirs.get(key, "absent"), ours.get(key, "absent"), f"{path}.{key}".lstrip("."))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, both in enumerate(zip(theirs, ours, strict=True)):
            yield from _compare(*both, f"{path}[{index}]")
    elif theirs != ours:
        yield f"{path}: {json.dumps(theirs)[:150]} != {json.dumps(ours)[:150]}"
