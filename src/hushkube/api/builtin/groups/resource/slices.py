"""ResourceSlices, in which drivers publish their devices."""

from hushkube.api.objects import Object
from hushkube.api.schema import checks as c
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Check, Faults, KindRules, Rulebook
from hushkube.api.status import invalid, required
from hushkube.api.values import device_names

book = Rulebook("resource.v1")

_PLACEMENTS = ("nodeName", "nodeSelector", "allNodes")
_ONE_PLACEMENT = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"


def pool_name(name: str) -> Faults:
    yield from c.max_bytes(253)(name)
    for part in name.split("/"):
        yield from c.dns_subdomain(part)


@book.check("ResourceSliceSpec")
def _one_placement(spec: Object) -> Faults:
    given = [name for name in _PLACEMENTS if name in spec and spec[name] not in ("", False)]
    if spec.get("allNodes") is False:
        yield invalid("allNodes", False, "must be either unset or set to true")
    if not given:
        yield required("", _ONE_PLACEMENT)
    elif len(given) > 1:
        yield invalid("", given, f"{_ONE_PLACEMENT}, but multiple fields are set")


def _one_term(selector: Object) -> Faults:
    terms = selector.get("nodeSelectorTerms") or ()
    if len(terms) != 1:
        yield invalid("nodeSelectorTerms", terms, "must have exactly one node selector term")


def _attribute(attribute: Object) -> Faults:
    if not attribute:
        yield required("", "exactly one value must be specified")
    elif len(attribute) > 1:
        yield invalid("", attribute, "exactly one value must be specified")
    for field in ("string", "version"):
        yield from c.under(field, c.max_bytes(device_names.MAX_VALUE_BYTES)(attribute.get(field, "")))
    if "version" in attribute and not device_names.is_version(attribute["version"][:1000]):
        yield invalid("version", attribute["version"], "must be a string compatible with semver.org spec 2.0.0")


def _properties(check_value: Check) -> Check:
    def check(properties: Object) -> Faults:
        for name, value in properties.items():
            yield from c.under(f"[{name}]", [*device_names.property_faults(name), *check_value(value)])

    return check


@book.check("Device")
def _few_properties(device: Object) -> Faults:
    count = len(device.get("attributes", ())) + len(device.get("capacity", ()))
    if count > device_names.MAX_PROPERTIES:
        why = f"the total number of attributes and capacities must not exceed {device_names.MAX_PROPERTIES}"
        yield invalid("", count, why)


book.disabled("ResourceSliceSpec", "perDeviceNodeSelection sharedCounters")
book.disabled("Device", "consumesCounters nodeName nodeSelector allNodes taints allowMultipleAllocations")
book.disabled("Device", "bindsToNode bindingConditions bindingFailureConditions")
book.disabled("DeviceCapacity", "requestPolicy")
book.free("ResourceSliceSpec", "driver")
book.fields(
    "ResourceSliceSpec",
    driver=device_names.driver_faults,
    nodeName=c.dns_subdomain,
    nodeSelector=_one_term,
    devices=c.all_of(c.max_items(device_names.MAX_DEVICES_PER_SLICE), c.unique("name")),
)
book.fields("ResourcePool", name=pool_name, generation=c.non_negative, resourceSliceCount=c.positive)
book.free("Device", "name")
book.fields("Device", name=c.dns_label, attributes=_properties(_attribute), capacity=_properties(lambda _: ()))
book.kind(
    "ResourceSlice",
    KindRules(
        generation=("spec",),
        immutable=("spec.driver", "spec.pool.name", "spec.nodeName"),
        fields={path: field_reader(path) for path in ("spec.nodeName", "spec.driver")},
    ),
)
