"""Write src/hushkube/api/generated/ from upstream Kubernetes. It takes facts only, and no description.

    python scripts/generate_schemas.py BIN

BIN holds `kube-apiserver` and `kubectl`, and $KUBECONFIG points at a running server of the same version. Names,
types and merge rules come from the server's OpenAPI; field numbers and the fate of empty values from the program.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from go_binary import GoField, Program

Json = dict[str, Any]

OUTPUT = Path(__file__).parent.parent / "src/hushkube/api/generated"
SPECIAL = {
    "Time": "str",
    "MicroTime": "str",
    "Quantity": "str",
    "IntOrString": "int | str",
    "RawExtension": "Any",
    "FieldsV1": "Any",
    "JSON": "Any",
    "JSONSchemaPropsOrArray": "Any",
    "JSONSchemaPropsOrBool": "Any",
    "JSONSchemaPropsOrStringArray": "Any",
}
"""Types that have a JSON form of their own, each with its Python type."""
PLAIN = {"string": "str", "bytes": "str", "boolean": "bool", "int32": "int", "int64": "int", "double": "float"}
LEFT_OUT = {"Patch", "WatchEvent", "Info"}
EXTENSIONS = {
    "x-kubernetes-list-type": "list",
    "x-kubernetes-list-map-keys": "keys",
    "x-kubernetes-map-type": "map",
    "x-kubernetes-patch-merge-key": "mergeKey",
    "x-kubernetes-patch-strategy": "strategy",
    "enum": "enum",
}
FIRST_PICK = ("core.v1", "meta.v1", "autoscaling.v2", "authentication.v1")
"""The packages whose structs keep their bare name in a clash."""


def read_schemas(kubectl: Path) -> Json:
    def get(path: str) -> Any:
        return json.loads(subprocess.check_output([kubectl, "get", "--raw", f"/openapi/v3{path}"]))

    schemas: Json = {}
    for path in get("")["paths"]:
        if path == "api/v1" or (path.startswith("apis/") and path.count("/") == 2):
            schemas |= get(f"/{path}")["components"]["schemas"]
    skipped = SPECIAL.keys() | LEFT_OUT
    return {n: s for n, s in sorted(schemas.items()) if n.startswith("io.k8s.") and n.split(".")[-1] not in skipped}


def short_name(name: str) -> str:
    """`io.k8s.api.core.v1.Pod` as `core.v1.Pod`."""
    return ".".join(name.split(".")[-3:])


def go_name(name: str) -> str:
    package, _, bare = name.removeprefix("io.k8s.").rpartition(".")
    return f"k8s.io/{package.replace('.', '/')}.{bare}"


def type_of(schema: Json) -> str:
    reference = schema.get("allOf", [schema])[0].get("$ref")
    if reference:
        bare: str = reference.split(".")[-1]
        return bare if bare in SPECIAL else short_name(reference)
    match schema["type"]:
        case "array":
            return "[]" + type_of(schema["items"])
        case "object":
            return "{}" + type_of(schema["additionalProperties"])
        case "string":
            return "bytes" if schema.get("format") == "byte" else "string"
    return str(schema.get("format", schema["type"]))


class GoStructs:
    """The fields of the Go structs in kube-apiserver, with their JSON tags and protobuf numbers."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._addresses = program.structs()
        self._numbers = program.field_numbers()

    def fields(self, name: str, prefix: tuple[int, ...] = ()) -> Iterator[tuple[GoField, tuple[int, ...]]]:
        """Each field, those of inlined structs too, with the path of protobuf numbers that leads to it."""
        for field in self._program.fields(self._addresses[name]):
            number = self._numbers[name].get(field.name.lower())
            if field.json[0]:
                yield field, (*prefix, number) if number else ()
            elif field.name == "TypeMeta":
                yield from ((inner, ()) for inner in self._program.fields(field.type_address))
            else:
                assert number, (name, field)
                yield from self.fields(self._program.type_name(field.type_address), (*prefix, number))


def field_facts(schema: Json, field: GoField, wire: tuple[int, ...], required: bool) -> Json:
    flags = {
        "pointer": field.pointer,
        "always": "omitempty" not in field.json,
        "omitzero": "omitzero" in field.json,
        "required": required,
    }
    facts = {"type": type_of(schema), "wire": wire} | {name: True for name, value in flags.items() if value}
    facts |= {name: schema[key] for key, name in EXTENSIONS.items() if key in schema}
    if "enum" in schema.get("items", ()):
        facts["enum"] = schema["items"]["enum"]
    if schema.get("default", {}) != {} and (schema["default"] or field.pointer):
        facts["default"] = schema["default"]
    return facts


def struct_facts(name: str, schema: Json, go: GoStructs) -> Json:
    properties = schema.get("properties", {})
    required = schema.get("required", ())
    fields = {
        field.json[0]: field_facts(properties[field.json[0]], field, wire, field.json[0] in required)
        for field, wire in go.fields(go_name(name))
    }
    assert fields.keys() == properties.keys(), name
    assert all(facts["wire"] or key in ("apiVersion", "kind") for key, facts in fields.items()), name
    return {"fields": fields} | ({"atomic": True} if schema.get("x-kubernetes-map-type") == "atomic" else {})


def is_list(name: str, schema: Json) -> bool:
    return name.endswith("List") and "items" in schema.get("properties", ())


def write_facts(structs: Json) -> None:
    """One file a package, and one line a struct so that a new version gives a readable diff."""
    lines: dict[str, list[str]] = {}
    for name, facts in structs.items():
        package = short_name(name).rpartition(".")[0]
        lines.setdefault(package, []).append(f'"{name}":{json.dumps(facts, separators=(",", ":"))}')
    for package, entries in lines.items():
        (OUTPUT / "facts" / f"{package}.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


def python_names(names: list[str]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    rank = {package: place for place, package in enumerate(FIRST_PICK)}
    for name in sorted(names, key=lambda name: rank.get(name.rpartition(".")[0], len(rank))):
        group, version, bare = name.split(".")
        choices = (bare, group.title() + bare, group.title() + version.title() + bare)
        chosen[name] = next(choice for choice in choices if choice not in chosen.values())
    return chosen


def write_types(structs: Json) -> None:
    names = python_names([short_name(name) for name in structs])

    def annotation(type_name: str) -> str:
        if type_name.startswith("[]"):
            return f"list[{annotation(type_name[2:])}]"
        if type_name.startswith("{}"):
            return f"dict[str, {annotation(type_name[2:])}]"
        return (PLAIN | SPECIAL | names)[type_name]

    text = "# Written by scripts/generate_schemas.py. Do not edit.\nfrom typing import Any, TypedDict\n\n"
    for name, facts in structs.items():
        bare = names[short_name(name)]
        fields = ", ".join(f'"{field}": {annotation(about["type"])}' for field, about in facts["fields"].items())
        text += f'{bare} = TypedDict("{bare}", {{{fields}}}, total=False)\n'
    (OUTPUT / "types.pyi").write_text(text)
    for command in (["check", "--fix-only", "--quiet"], ["format", "--quiet"]):
        subprocess.run([sys.executable, "-m", "ruff", *command, OUTPUT / "types.pyi"], check=True)


def main(programs: Path) -> None:
    go = GoStructs(Program((programs / "kube-apiserver").read_bytes()))
    schemas = read_schemas(programs / "kubectl")
    structs = {name: struct_facts(name, schema, go) for name, schema in schemas.items() if not is_list(name, schema)}
    write_facts(structs)
    write_types(structs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
