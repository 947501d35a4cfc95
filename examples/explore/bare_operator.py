"""The operator of Sites, with no framework: a list and a watch feed one worker. `sites.py` says what BUG does."""

import queue
import threading
import time
from urllib.error import HTTPError

import api
import sites
from sites import BUG

FINALIZER = "example.test/directory"
RETRY_SECONDS = 0.1

due = queue.SimpleQueue()
cached_secrets = {}


def follow(path, on_event):
    """As an informer does: the first list may come from any server's cache, and later ones are current."""
    is_first = True
    while True:
        try:
            listing = api.call("GET", path + ("?resourceVersion=0" if is_first else ""))
            # But much may have happened while it was not running, or while its watch was broken.
            if ("down" if is_first else "deaf") != BUG:
                for obj in listing["items"]:
                    on_event("ADDED", obj)
            is_first = False
            for event in api.watch(path, listing["metadata"]["resourceVersion"]):
                if event["type"] != "ERROR":
                    on_event(event["type"], event["object"])
        except api.FAILURES:
            time.sleep(RETRY_SECONDS)


def on_site(change, site):
    if change != "DELETED":
        due.put(site)


def on_secret(change, secret):
    cached_secrets[secret["metadata"]["uid"]] = None if change == "DELETED" else secret["metadata"].get("labels")


def set_finalizers(site, finalizers):
    api.call("PATCH", sites.path_of(site), {"metadata": {"finalizers": finalizers}})


def reconcile(site):
    if BUG != "stale":  # but what a watch has shown may be long past
        site = api.call("GET", sites.path_of(site))
    metadata = site["metadata"]
    if "deletionTimestamp" in metadata:
        sites.set_listed(metadata["name"], False)
        set_finalizers(site, None)
        return
    if site.get("status", {}).get("observedGeneration") == metadata["generation"]:
        return
    is_new = "finalizers" not in metadata
    if is_new:
        set_finalizers(site, [FINALIZER])
    if BUG == "lag":  # but the cache may not show yet what was made
        sites.ensure_secret(site, [each for each in [*cached_secrets.values()] if each == {"site": metadata["name"]}])
    elif BUG != "kill" or is_new:  # but it may have died after adding the finalizer
        sites.ensure_secret(site)
    sites.ensure_pages(site)
    sites.set_listed(metadata["name"], True)
    sites.write_status(site)


def main():
    threading.Thread(target=follow, args=(sites.SITES, on_site), daemon=True).start()
    if BUG == "lag":
        threading.Thread(target=follow, args=("/api/v1/secrets", on_secret), daemon=True).start()
    while True:
        site = due.get()
        try:
            reconcile(site)
        except api.FAILURES as error:
            if not (isinstance(error, HTTPError) and error.code == 404):
                print(f"site {site['metadata']['name']}: {error}; trying again")
                threading.Timer(RETRY_SECONDS, due.put, [site]).start()


main()
