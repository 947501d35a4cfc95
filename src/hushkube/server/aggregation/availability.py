"""The condition `Available` of an APIService, with upstream's reasons and messages."""

from __future__ import annotations

import logging

from hushkube.api.conditions import condition, conditions_of, with_condition
from hushkube.api.kinds import API_SERVICES, ENDPOINT_SLICES, ENDPOINTS, SERVICES
from hushkube.api.objects import Object, find_condition, labels_of, with_fields
from hushkube.api.status import ApiError, Unavailable
from hushkube.api.wellknown import SERVICE_NAME_LABEL
from hushkube.client.protocol import Client
from hushkube.registry.backends import backends_of
from hushkube.registry.extensions import Verdict
from hushkube.registry.front_proxy import publish_authentication
from hushkube.registry.registry import Registry
from hushkube.store.cache import Store
from hushkube.store.collection import Scope

PASSED = Verdict(True, "Passed", "all checks passed")

log = logging.getLogger(__name__)


def service_fault(store: Store, reference: Object) -> Verdict | None:
    """Why the Service leads nowhere, as far as the stored objects tell."""
    namespace = reference["namespace"]
    name = reference["name"]
    port = reference["port"]
    subject = f'service/{name} in "{namespace}"'
    service = store[SERVICES].get(namespace, name)
    if service is None:
        return Verdict(False, "ServiceNotFound", f"{subject} is not present")
    if service["spec"]["type"] == "ExternalName":
        return None
    port_names = [each.get("name", "") for each in service["spec"].get("ports", ()) if each["port"] == port]
    if not port_names:
        return Verdict(False, "ServicePortError", f"{subject} is not listening on port {port}")
    slices = store[ENDPOINT_SLICES].within(Scope(namespace))
    has_slices = any(labels_of(each).get(SERVICE_NAME_LABEL) == name for each in slices)
    if not has_slices and store[ENDPOINTS].get(namespace, name) is None:
        return Verdict(False, "EndpointsNotFound", f"cannot find endpointslices for {subject}")
    try:
        backends_of(store, namespace, name, port)
    except Unavailable:
        message = f'endpointslices for {subject} have no addresses with port name "{port_names[0]}"'
        return Verdict(False, "MissingEndpoints", message)
    return None


def stored_verdict(api_service: Object) -> Verdict:
    found = find_condition(api_service, "Available") or {}
    return Verdict(found.get("status") == "True", found.get("reason", ""), found.get("message", ""))


async def write_conditions(registry: Registry, client: Client) -> None:
    """Write each verdict that differs from the stored one. What fails is tried again after the next check."""
    await publish_authentication(registry.store, client, registry.settings)
    for extension in [*registry.catalog.extensions.values()]:
        obj = extension.api_service
        if extension.verdict is None or extension.verdict == stored_verdict(obj):
            continue
        available = condition("Available", *extension.verdict, registry.env.clock.now())
        status = {"conditions": with_condition(conditions_of(obj), available)}
        try:
            await client.update(API_SERVICES, with_fields(obj, status=status), "status")
        except ApiError as error:
            log.debug("cannot write the status of the APIService %s: %s", obj["metadata"]["name"], error)
