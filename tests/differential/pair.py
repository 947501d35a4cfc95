"""Upstream and hushkube side by side: one request goes to both, and the answers are compared."""

import http.client
import json
import re
import time
from urllib.parse import urlencode, urlsplit

from hushkube.api.kinds import CUSTOM_RESOURCE_DEFINITIONS
from hushkube.api.objects import has_condition
from tests.rigs.api import Api
from tests.rigs.waiting import until

TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
MERGE = {"Content-Type": "application/merge-patch+json"}
STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}
APPLY = {"Content-Type": "application/apply-patch+yaml"}
REUSE_SECONDS = 30
"""Both servers close a connection that has been idle for a minute or two, as while other tests run."""
NO_ANSWER = 0
"""Upstream drops the connection on a few invalid objects."""

_MUST_DIFFER = {"uid", "resourceVersion", "description", "time", "continue"}
_CHOSEN = re.compile(
    r"(?!2025)20\d\d-\d\d-\d\dT[\d:]{8}Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|10\.96\.\d+\.\d+"
    r"|(?<=kube-api-access-)\w+|\b3[0-2]\d{3}\b|\b\d+(s|m\d+s|m|y\d+d|y|d)$"
)
"""Times, UIDs, cluster IPs, the token volume's name, node ports and ages. The tests' own times are in 2025."""


class _Side:
    def __init__(self, kubeconfig):
        self.api = api = Api(kubeconfig)
        self.warnings = []
        """The headers of the last answer."""
        self._token = api.credentials.token
        self._connection = http.client.HTTPSConnection(urlsplit(api.credentials.server).netloc, context=api.tls)
        self._used_at = time.monotonic()

    def ask(self, method, target, body, headers):
        if time.monotonic() - self._used_at > REUSE_SECONDS:
            self.close()
        self._used_at = time.monotonic()
        usual = {"Authorization": f"Bearer {self._token}", "User-Agent": "test", "Content-Type": "application/json"}
        try:
            self._connection.request(method, target, None if body is None else json.dumps(body), usual | headers)
            response = self._connection.getresponse()
        except http.client.RemoteDisconnected:
            self.close()
            return NO_ANSWER, {}
        data = response.read()
        self.warnings = response.headers.get_all("Warning", [])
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
        self.upstream = _Side(upstream.kubeconfig)
        self.hushkube = _Side(hushkube.kubeconfig)
        self.code = 0
        """Of upstream's last answer."""
        self.sides = (self.upstream, self.hushkube)
        self.answers = ({}, {})
        """The last one of each side."""

    def differences(self, method, path, body=None, headers=None, *, texts=False, **query):
        """Lines such as `spec.replicas: 1 != 2`, upstream first. `body` may be a function of the stored object.

        With `texts`, the messages of refusals must be the same too.
        """
        target = f"{path}?{urlencode(query)}" if query else path
        sides = self.sides
        if callable(body):
            (code, theirs), (our_code, ours) = (side.edit(method, path, target, body) for side in sides)
        else:
            (code, theirs), (our_code, ours) = (side.ask(method, target, body, headers or {}) for side in sides)
        self.code = code
        self.answers = (theirs, ours)
        if code in (NO_ANSWER, 500) and 400 <= our_code < 500:
            return []  # both refuse, and hushkube says why
        if code != our_code:
            return [f"code: {code} != {our_code}: {sorted(_causes(theirs) or _causes(ours))}"]
        if code < 300:
            return compared(theirs, ours)
        if theirs.get("reason") != ours.get("reason"):
            return [f"reason: {theirs.get('reason')} != {ours.get('reason')}"]
        if code == 400:
            return []
        causes = _messages if texts else _causes
        only = {"upstream": causes(theirs) - causes(ours), "hushkube": causes(ours) - causes(theirs)}
        return [f"cause {cause}: only {side}" for side, found in only.items() for cause in sorted(found)]

    def verdicts(self, method, path, body=None, headers=None, **query):
        """What a client sees of admission on each side: the code, the warnings and, of a refusal, all its words."""
        seen = []
        for side in self.sides:
            code, answer = side.ask(method, f"{path}?{urlencode(query)}", body, headers or {})
            refusal = {field: answer.get(field) for field in ("reason", "message", "details")} if code >= 300 else {}
            seen.append({"code": code, "warnings": side.warnings, **refusal})
        return seen

    def same_verdict(self, *request, **query):
        """Returns it."""
        theirs, ours = self.verdicts(*request, **query)
        assert ours == theirs
        return ours

    def namespace(self, name):
        """Make one with its default account, which no controller does here."""
        assert not self.differences("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.differences("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        return name

    def settle(self, obj, path):
        """Wait for the status that a server writes by itself a moment after a create."""
        waits = {"FlowSchema": (self.sides, "Dangling"), "CustomResourceDefinition": (self.sides, "Established")}
        sides, condition = waits.get(obj["kind"], ((), ""))
        for side in sides:
            until(lambda side=side: has_condition(side.ask("GET", path, None, {})[1], condition), 60, 0.05)

    def define(self, definition, path):
        """Create a CustomResourceDefinition, and wait until `path` is served."""
        self.differences("POST", CUSTOM_RESOURCE_DEFINITIONS.path(), definition)
        for side in self.sides:
            until(lambda side=side: side.ask("GET", path, None, {})[0] == 200, 60, 0.05)


def compared(theirs, ours):
    """The lines for two values."""
    return list(_compare(_masked(theirs), _masked(ours), ""))


def _messages(status):
    causes = (status.get("details") or {}).get("causes")
    texts = [f"{cause.get('field')}: {cause.get('message')}" for cause in causes] if causes else [status.get("message")]
    return set(_masked(texts))


def _causes(status):
    causes = (status.get("details") or {}).get("causes", ())
    return {f"{cause.get('field')} {cause.get('reason', '').removeprefix('FieldValue')}" for cause in causes}


def _masked(value):
    if isinstance(value, dict):
        masked = {key: _masked(part) for key, part in value.items() if key not in _MUST_DIFFER}
        if masked.get("managedFields"):  # their order depends on the time
            entries = masked["managedFields"]
            masked["managedFields"] = {
                f"{e['manager']}/{e['operation']}/{e.get('subresource', '')}/{e['apiVersion']}": e for e in entries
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
        yield f"{path}: {_shown(theirs)} != {_shown(ours)}"


def _shown(value):
    return json.dumps(value, sort_keys=True)[:150].rstrip()
