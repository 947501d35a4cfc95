"""Plain, blocking HTTP to a cluster, with nothing retried or hidden."""

import http.client
import json
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from hushkube.client.kubeconfig import load_kubeconfig

MERGE = "application/merge-patch+json"


class Reply(NamedTuple):
    code: int
    headers: http.client.HTTPMessage
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)


class Api:
    def __init__(self, kubeconfig):
        self.credentials = load_kubeconfig(kubeconfig)
        self.tls = self.credentials.tls()

    @contextmanager
    def open(self, method, path, body=None, headers=None, **query):
        """A `body` of bytes is sent as it is, and anything else as JSON. A header of None is left out."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Authorization": f"Bearer {self.credentials.token}", "User-Agent": "test"}
        usual["Content-Type"] = MERGE if method == "PATCH" else "application/json"
        sent = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        address = urlsplit(self.credentials.server).netloc
        with closing(http.client.HTTPSConnection(address, context=self.tls, timeout=60)) as connection:
            connection.request(method, f"{path}?{urlencode(query, doseq=True)}" if query else path, data, sent)
            yield connection.getresponse()

    def request(self, method, path, body=None, headers=None, **query):
        with self.open(method, path, body, headers, **query) as response:
            return Reply(response.status, response.headers, response.read())

    def call(self, method, path, body=None, headers=None, **query):
        """The JSON of an answer that must be a success."""
        reply = self.request(method, path, body, headers, **query)
        assert reply.code < 300, f"{method} {path}: {reply.code} {reply.data[:500]}"
        return reply.json

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def items(self, path, **query):
        return self.get(path, **query)["items"]

    def create(self, path, body, **query):
        return self.call("POST", path, body, **query)

    @contextmanager
    def watch(self, path, headers=None, **query):
        with self.open("GET", path, headers=headers, watch="true", **query) as response:
            assert response.status == 200, response.read()
            yield map(json.loads, response)


def account_token(api, name, *rules):
    """The token of a new service account in `default`, with the rights of some RBAC rules in all namespaces."""
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    rbac = "rbac.authorization.k8s.io"
    named = {"name": name}
    api.create(accounts, {"metadata": named})
    if rules:
        api.create(f"/apis/{rbac}/v1/clusterroles", {"metadata": named, "rules": rules})
        subjects = [{"kind": "ServiceAccount", "namespace": "default", **named}]
        role = {"apiGroup": rbac, "kind": "ClusterRole", **named}
        api.create(f"/apis/{rbac}/v1/clusterrolebindings", {"metadata": named, "subjects": subjects, "roleRef": role})
    return api.create(f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
