"""The operator of Sites, on kopf. `sites.py` says what BUG does."""

import api
import kopf
import sites
from sites import BUG

RETRY_SECONDS = 0.1
WOKEN = "example.test/woken"


@kopf.on.login()
def login(**kwargs):
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.startup()
def start(settings, **_):
    settings.posting.enabled = False
    settings.networking.error_backoffs = [RETRY_SECONDS] * 5
    settings.persistence.progress_storage = kopf.AnnotationsProgressStorage()
    if BUG == "stale":  # but that list may be long past
        for site in api.call("GET", f"{sites.SITES}?resourceVersion=0")["items"]:
            sites.remove_extra_pages(site)
    if BUG == "deaf":  # but deletions can be missed while it runs, too
        existing = {site["metadata"]["name"] for site in api.call("GET", sites.SITES)["items"]}
        for name in api.call("GET", sites.DIRECTORY).get("data", {}).keys() - existing:
            sites.set_listed(name, False)


@kopf.on.create("sites", backoff=RETRY_SECONDS)
@kopf.on.update("sites", field="spec", backoff=RETRY_SECONDS)
def reconcile(body, name, labels, secrets_by_site=None, **_):
    if BUG == "lag":  # but the index may not show yet what was made
        sites.ensure_secret(body, secrets_by_site.get(name, []))
    elif BUG != "kill":
        sites.ensure_secret(body)
    elif "initialized" not in labels:  # but it may die between these two
        api.call("PATCH", sites.path_of(body), {"metadata": {"labels": {"initialized": "true"}}})
        sites.ensure_secret(body)
    sites.ensure_pages(body)
    sites.set_listed(name, True)
    # Not by kopf's `patch`: kopf writes that status only after it has marked the change as handled.
    sites.write_status(body)


if BUG == "lag":

    @kopf.index("secrets", labels={"site": kopf.PRESENT})
    def secrets_by_site(name, labels, **_):
        return {labels["site"]: name}


if BUG in ("down", "deaf"):

    @kopf.on.event("sites")  # but without a finalizer, nothing waits for the operator to see this
    def unlist_when_seen(type, name, **_):
        if type == "DELETED":
            sites.set_listed(name, False)

else:

    @kopf.on.delete("sites", backoff=RETRY_SECONDS)
    def unlist(name, **_):
        sites.set_listed(name, False)

    @kopf.on.event("sites", when=lambda meta, **_: meta.get("finalizers") and not meta.get("deletionTimestamp"))
    def wake_kopf(annotations, patch, **_):
        """If kopf 1.45 loses the answer to the patch that adds its finalizer, it stalls until the next change."""
        if WOKEN not in annotations:
            patch.metadata.annotations[WOKEN] = "true"
