"""A bare Kubernetes client, on the standard library."""

import base64
import json
import os
import ssl
import urllib.request
from http.client import HTTPException
from pathlib import Path

import yaml

FAILURES = (OSError, HTTPException)
"""A refusal is an HTTPError, which is among these."""

_config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
_cluster = _config["clusters"][0]["cluster"]
_token = _config["users"][0]["user"]["token"]
_tls = ssl.create_default_context(cadata=base64.b64decode(_cluster["certificate-authority-data"]).decode())
_opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=_tls))


def send(method, path, body=None):
    content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {_token}", "Content-Type": content_type}
    data = None if body is None else json.dumps(body).encode()
    return _opener.open(urllib.request.Request(_cluster["server"] + path, data, headers, method=method))


def call(method, path, body=None):
    with send(method, path, body) as response:
        return json.load(response)


def watch(path, version):
    with send("GET", f"{path}?watch=true&resourceVersion={version}") as response:
        yield from map(json.loads, response)
