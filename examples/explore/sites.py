"""What a Site gets: one Secret, a ConfigMap for each replica, and a line in the cluster's directory of sites.

The variable BUG plants one bug. Each is named after the disturbance that brings it out. Without it, both operators
are correct.
"""

import os
import secrets
import time
from urllib.error import HTTPError

import api

BUG = os.environ.get("BUG", "")
SITES = "/apis/example.test/v1/sites"
DIRECTORY = "/api/v1/namespaces/kube-public/configmaps/directory"


def path_of(site):
    return "/apis/example.test/v1/namespaces/{namespace}/sites/{name}".format_map(site["metadata"])


def ensure_secret(site, known=None):
    """`known` are the site's Secrets according to a cache. Without it, the server is asked."""
    if known is None:
        known = _children(site, "secrets")
    if known:
        return
    metadata = _child(site, generateName=f"{site['metadata']['name']}-")
    secret = {"metadata": metadata, "stringData": {"password": secrets.token_hex()}}
    try:
        api.call("POST", _collection(site, "secrets"), secret)
    except api.FAILURES:
        if BUG != "lost":
            raise
        api.call("POST", _collection(site, "secrets"), secret)  # but the first may have been made


def ensure_pages(site):
    numbers = range(site["spec"]["replicas"])
    existing = remove_extra_pages(site)
    if BUG == "two-steps" and existing:
        numbers = numbers[-1:]  # but it may have grown by more than one
    for number in numbers:
        metadata = _child(site, name=f"{site['metadata']['name']}-{number}")
        try:
            if metadata["name"] not in existing:
                api.call("POST", _collection(site, "configmaps"), {"metadata": metadata})
        except HTTPError:
            if BUG != "error":  # but nothing will try again
                raise


def remove_extra_pages(site):
    """Returns the names of those that stay."""
    wanted = {f"{site['metadata']['name']}-{number}" for number in range(site["spec"]["replicas"])}
    existing = {page["metadata"]["name"] for page in _children(site, "configmaps")}
    for name in sorted(existing - wanted):
        api.call("DELETE", f"{_collection(site, 'configmaps')}/{name}")
    return existing & wanted


def set_listed(name, is_listed):
    directory = api.call("GET", DIRECTORY)
    lines = directory.setdefault("data", {})
    if (name in lines) == is_listed:
        return
    if is_listed:
        lines[name] = "open"
    else:
        del lines[name]
    try:
        api.call("PUT", DIRECTORY, directory)
    except HTTPError as error:
        if BUG != "conflict" or error.code != 409:  # but the other writer did not write this line
            raise


def write_status(site):
    status = {
        "replicas": site["spec"]["replicas"],
        "observedGeneration": site["metadata"]["generation"],
        "updatedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    api.call("PATCH", f"{path_of(site)}/status", {"status": status})


def _collection(site, plural):
    return f"/api/v1/namespaces/{site['metadata']['namespace']}/{plural}"


def _children(site, plural):
    return api.call("GET", f"{_collection(site, plural)}?labelSelector=site={site['metadata']['name']}")["items"]


def _child(site, **named):
    """The metadata of an object that the site owns."""
    name = site["metadata"]["name"]
    owner = {"apiVersion": "example.test/v1", "kind": "Site", "name": name, "uid": site["metadata"]["uid"]}
    return {**named, "labels": {"site": name}, "ownerReferences": [owner]}
