"""A webhook server of the test's own, on loopback."""

import base64
import inspect
import json
import time
from contextlib import asynccontextmanager

from aiohttp import web

from hushkube.auth.pki import Pki


class Webhooks:
    def __init__(self, ca_pem):
        self.bundle = base64.b64encode(ca_pem.encode()).decode()
        self.port = 0
        self.answers = {}
        self.requests = []

    def config(self, name, answer):
        """The clientConfig of a hook whose `response` is made by `answer(request)`."""
        self.answers[name] = answer
        return {"url": f"https://127.0.0.1:{self.port}/{name}", "caBundle": self.bundle}

    def hook(self, name, answer, resources=("configmaps",), operations=("CREATE", "UPDATE"), **fields):
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": list(resources), "operations": list(operations)}
        usual = {"clientConfig": self.config(name, answer), "sideEffects": "None", "admissionReviewVersions": ["v1"]}
        return {"name": f"{name}.shop.test", "rules": [rule], **usual, **fields}

    async def handle(self, http):
        review = await http.json()
        request = review.pop("request")
        self.requests.append((http.path[1:], request))
        response = self.answers[http.path[1:]](request)
        response = await response if inspect.isawaitable(response) else response
        return web.json_response({**review, "response": {"uid": request["uid"], **response}})


def allow(_):
    return {"allowed": True}


def patching(*operations):
    return {
        "allowed": True,
        "patchType": "JSONPatch",
        "patch": base64.b64encode(json.dumps(operations).encode()).decode(),
    }


@asynccontextmanager
async def serving_webhooks(folder):
    pki = Pki(folder / "webhook", time.time())
    hooks = Webhooks(pki.ca_pem)
    runner = web.ServerRunner(web.Server(hooks.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(
            runner, "127.0.0.1", 0, ssl_context=pki.server_context(["127.0.0.1", "hook.default.svc"])
        ).start()
        hooks.port = runner.addresses[0][1]
        yield hooks
    finally:
        await runner.cleanup()


def renaming(request):
    """Converts the kind of `versioned_definition`."""
    wanted = request["desiredAPIVersion"]
    names = {"size": "width"} if wanted.endswith("v2") else {"width": "size"}
    converted = [{**obj, "apiVersion": wanted} for obj in request["objects"]]
    for obj in converted:
        if "spec" in obj:
            obj["spec"] = {names.get(name, name): value for name, value in obj["spec"].items()}
    return {"result": {"status": "Success"}, "convertedObjects": converted}


def versioned_definition(group, client_config):
    """Gadgets, whose `spec.size` in v1 is `spec.width` in v2."""

    def version(name, field):
        spec = {"type": "object", "properties": {each: {"type": "integer"} for each in (field, "colour", "kept")}}
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        return {"name": name, "served": True, "storage": name == "v1", "schema": schema}

    webhook = {"clientConfig": client_config, "conversionReviewVersions": ["v1"]}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": "gadgets", "kind": "Gadget"},
        "versions": [version("v1", "size"), version("v2", "width")],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    return {"metadata": {"name": f"gadgets.{group}"}, "spec": spec}
