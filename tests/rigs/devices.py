"""The objects of dynamic resource allocation, in short."""

from tests.rigs.workloads import pod

DRIVER = "gpu.shop.test"


def selecting(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", driver=DRIVER, **spec):
    return {"metadata": {"name": name}, "spec": {"selectors": selecting(f"device.driver == '{driver}'"), **spec}}


def device(name, memory=None, **attributes):
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {
        key: value if isinstance(value, dict) else {kinds[type(value)]: value} for key, value in attributes.items()
    }
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}} if memory else {}}


def gpus(count):
    return [device(f"gpu-{index}", index=index) for index in range(count)]


def resource_slice(name, devices, driver=DRIVER, pool=None, generation=1, slices=1, **where):
    """It is on the node of its name, unless `where` says otherwise."""
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "pool": pool, "devices": devices, **(where or {"nodeName": name})}
    return {"metadata": {"name": name}, "spec": spec}


def wanting(*expressions, of="gpu", **fields):
    return {"deviceClassName": of, "selectors": selecting(*expressions), **fields}


def request(*expressions, name="gpu", **fields):
    return {"name": name, "exactly": wanting(*expressions, **fields)}


def resource_claim(name, *requests, **devices):
    return {"metadata": {"name": name}, "spec": {"devices": {"requests": list(requests or [request()]), **devices}}}


def claim_template(name, *requests, **devices):
    return {"metadata": {"name": name}, "spec": {"spec": resource_claim(name, *requests, **devices)["spec"]}}


def from_template(name="gpu"):
    return [{"name": "gpu", "resourceClaimTemplateName": name}]


def pod_with(name, *claims, **fields):
    """By default it uses the claim of its own name."""
    return pod(name, resourceClaims=[{"name": each, "resourceClaimName": each} for each in claims or [name]], **fields)


def devices_of(claim):
    results = claim["status"].get("allocation", {}).get("devices", {}).get("results", ())
    return [f"{result['pool']}/{result['device']}" for result in results]
