"""CustomResourceDefinitions. `api.crd.structure` validates their schemas."""

from collections.abc import Callable, Sequence

from hushkube.api.builtin.groups.admissionregistration import add_client_config, review_versions
from hushkube.api.crd.nodes import property_of
from hushkube.api.crd.structure import schema_faults
from hushkube.api.objects import EMPTY, Object, annotations_of, dig, has_condition
from hushkube.api.schema import checks as c
from hushkube.api.schema.rulebook import Check, Draft, Faults, KindRules, Rulebook
from hushkube.api.status import duplicate, forbidden, invalid, required
from hushkube.api.values import names as formats

book = Rulebook("apiextensions.v1")

MAX_SELECTABLE_FIELDS = 8

_APPROVAL = "api-approved.kubernetes.io"
_COLUMN_TYPES = ("boolean", "date", "integer", "number", "string")
_COLUMN_FORMATS = ("int32", "int64", "float", "double", "byte", "date", "date-time", "password")
_label = c.text(formats.letter_label)


def _kind_name(name: str) -> Faults:
    return [
        invalid("", name, f"may have mixed case, but otherwise {why}") for why in formats.letter_label(name.lower())
    ]


def _group(group: str) -> Faults:
    yield from c.dns_subdomain(group)
    if "." not in group:
        yield invalid("", group, "should be a domain with at least one dot")


add_client_config(book)
book.free("CustomResourceDefinitionStatus")
book.free("CustomResourceDefinitionVersion", "name schema subresources additionalPrinterColumns selectableFields")
book.fields("CustomResourceDefinitionVersion", name=_label)
book.defaults("CustomResourceDefinitionSpec", conversion={"strategy": "None"})
book.fields("CustomResourceDefinitionSpec", group=_group, scope=c.one_of("Cluster", "Namespaced"))
book.free("CustomResourceDefinitionSpec", "names")
book.fields("CustomResourceConversion", strategy=c.one_of("None", "Webhook"))
book.needed("WebhookConversion", "clientConfig")
book.fields("WebhookConversion", conversionReviewVersions=review_versions)


def _storage_versions(spec: Object) -> list[str]:
    return [version["name"] for version in spec["versions"] or () if version["storage"]]


@book.fill("CustomResourceDefinitionSpec")
def _derived_names(spec: Draft) -> None:
    kind = spec["names"]["kind"]
    if kind:
        spec["names"] = {"singular": kind.lower(), "listKind": f"{kind}List", **spec["names"]}


def _names(names: Object) -> Faults:
    for field, check in (("plural", _label), ("singular", _label), ("kind", _kind_name), ("listKind", _kind_name)):
        yield from c.under(field, check(names[field])) if names.get(field) else [required(field)]
    for field in ("shortNames", "categories"):
        yield from c.under(field, c.each(_label)(names.get(field, ())))
    if names["kind"] == names.get("listKind"):
        yield invalid("listKind", names["kind"], "kind and listKind may not be the same")


book.fields("CustomResourceDefinitionSpec", names=_names)


@book.check("CustomResourceConversion")
def _conversion(conversion: Object) -> Faults:
    if conversion["strategy"] == "Webhook" and "webhook" not in conversion:
        yield required("webhookClientConfig", "required when strategy is set to Webhook")
    elif conversion["strategy"] != "Webhook" and "webhook" in conversion:
        yield forbidden("webhookClientConfig", "should not be set when strategy is not set to Webhook")


@book.check("CustomResourceDefinitionSpec")
def _versions(spec: Object) -> Faults:
    versions = spec["versions"] or []
    names = [version["name"] for version in versions]
    if len(set(names)) < len(names):
        yield invalid("versions", names, "must contain unique version names")
    if len(_storage_versions(spec)) != 1:
        yield invalid("versions", names, "must have exactly one version marked as storage version")
    if "preserveUnknownFields" in spec:
        yield invalid("preserveUnknownFields", True, "cannot be set; use x-kubernetes-preserve-unknown-fields instead")
    for index, version in enumerate(versions):
        if dig(version, "schema", "openAPIV3Schema") is None:
            yield required(f"versions[{index}].schema.openAPIV3Schema", "schemas are required")
        if "deprecationWarning" in version and (
            "deprecated" not in version or not version["deprecationWarning"].isprintable()
        ):
            why = "must be printable, and can only be set for deprecated versions"
            yield invalid(f"versions[{index}].deprecationWarning", version["deprecationWarning"], why)
    for field, check in _PARTS.items():
        yield from _per_version(versions, field, check)


def _per_version(versions: Sequence[Object], field: str, check: Callable[[Object], Faults]) -> Faults:
    """Upstream names a part that is the same in all versions as if it were a field of the spec."""
    if versions and field in versions[0] and all(version.get(field) == versions[0][field] for version in versions):
        yield from c.under("validation" if field == "schema" else field, check(versions[0]))
        return
    for index, version in enumerate(versions):
        if field in version:
            yield from c.under(f"versions[{index}].{field}", check(version))


def _schemas(spec: Object, old: Object | None) -> Faults:
    """A schema that is already stored is not checked again."""
    stored = [version["schema"]["openAPIV3Schema"] for version in old["spec"]["versions"]] if old else []

    def check(version: Object) -> Faults:
        schema = version["schema"].get("openAPIV3Schema")
        is_new = schema is not None and schema not in stored
        return c.under("openAPIV3Schema", schema_faults(schema, stored)) if is_new else ()

    return c.under("spec", _per_version(spec["versions"] or [], "schema", check))


def _path_under(*roots: str) -> Check:
    why = f"should be a json path under {' or '.join(roots)}"
    return lambda path: () if path.startswith(tuple(f"{root}." for root in roots)) else [invalid("", path, why)]


def _scale(version: Object) -> Faults:
    scale = version["subresources"].get("scale", EMPTY)
    roots = {
        "specReplicasPath": [".spec"],
        "statusReplicasPath": [".status"],
        "labelSelectorPath": [".spec", ".status"],
    }
    for field, path in scale.items():
        if path:
            yield from c.under(f"scale.{field}", _path_under(*roots[field])(path))
        elif field != "labelSelectorPath":
            yield required(f"scale.{field}")


def _column(column: Object) -> Faults:
    yield from (required(field.replace("json", "JSON")) for field in ("name", "type", "jsonPath") if not column[field])
    if column["type"] and column["type"] not in _COLUMN_TYPES:
        yield invalid("type", column["type"], f"must be one of {','.join(_COLUMN_TYPES)}")
    if column.get("format", "byte") not in _COLUMN_FORMATS:
        yield invalid("format", column["format"], f"must be one of {','.join(_COLUMN_FORMATS)}")
    if column["jsonPath"][:1] not in ("", "."):
        yield invalid("JSONPath", column["jsonPath"], "must be a simple json path starting with .")


def _selectable(version: Object) -> Faults:
    paths = [field["jsonPath"] for field in version["selectableFields"]]
    yield from c.max_items(MAX_SELECTABLE_FIELDS)(paths)
    for index, path in enumerate(paths[:MAX_SELECTABLE_FIELDS]):
        root, *steps = path.split(".")
        schema = dig(version, "schema", "openAPIV3Schema") or EMPTY
        for step in steps:
            schema = property_of(schema, step) or EMPTY
        if not path:
            yield required(f"[{index}].jsonPath")
        elif root or steps[0] == "metadata" or schema.get("type") not in ("string", "boolean", "integer"):
            yield invalid(f"[{index}].jsonPath", path, "must point to a string, boolean or integer outside metadata")
        elif path in paths[:index]:
            yield duplicate(f"[{index}].jsonPath", path)


_PARTS: dict[str, Callable[[Object], Faults]] = {
    "subresources": _scale,
    "additionalPrinterColumns": lambda version: c.each(_column)(version["additionalPrinterColumns"]),
    "selectableFields": _selectable,
}


def _prepare(crd: Object, old: Object | None, subresource: str) -> Object:
    stored = crd["status"]["storedVersions"] or []
    added = [name for name in _storage_versions(crd["spec"])[:1] if name not in stored]
    if not added or (subresource and stored):
        return crd
    return {**crd, "status": {**crd["status"], "storedVersions": stored + added}}


def _check(crd: Object, old: Object | None, subresource: str) -> Faults:
    spec = crd["spec"]
    stored = crd["status"]["storedVersions"] or []
    name = crd["metadata"].get("name")
    if old is None or spec is not old["spec"]:
        yield from _schemas(spec, old)
    if old is None and name and name != f"{spec['names']['plural']}.{spec['group']}":
        yield invalid("metadata.name", name, 'must be spec.names.plural+"."+spec.group')
    if f".{spec['group']}".endswith((".k8s.io", ".kubernetes.io")) and not annotations_of(crd).get(_APPROVAL):
        yield required(f"metadata.annotations[{_APPROVAL}]", "protected groups must have this approval annotation")
    if not stored or not set(_storage_versions(spec)) <= set(stored):
        yield invalid("status.storedVersions", stored, "must have the storage version")
    for index, version in enumerate(stored):
        if all(each["name"] != version for each in spec["versions"] or ()):
            yield invalid(f"status.storedVersions[{index}]", version, "must appear in spec.versions")
    if old is not None and has_condition(old, "Established"):
        yield from c.unchanged(crd, old, "spec.scope", "spec.names.kind")


book.kind(
    "CustomResourceDefinition",
    KindRules(generation=("spec",), immutable=("spec.group", "spec.names.plural"), prepare=_prepare, check=_check),
)
