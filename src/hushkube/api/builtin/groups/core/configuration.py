"""ConfigMaps and Secrets."""

import base64

from hushkube.api.codecs.json import decode_json
from hushkube.api.objects import EMPTY, Object, annotations_of
from hushkube.api.schema.objectmeta import field_reader
from hushkube.api.schema.rulebook import Draft, Faults, KindRules, Rulebook
from hushkube.api.status import BadRequest, forbidden, invalid, required, too_long
from hushkube.api.values import names

book = Rulebook("core.v1")

MAX_BYTES = 1 << 20

_NEEDED_KEYS = {
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
}
_ACCOUNT = "kubernetes.io/service-account.name"


def _keys(data: Object) -> Faults:
    return (invalid(f"[{key}]", key, why) for key in data for why in names.config_key(key))


def _decoded_size(data: Object) -> int:
    return sum(len(value.rstrip("=")) * 3 // 4 for value in data.values())


@book.check("ConfigMap")
def _config_map(config: Object) -> Faults:
    text = config.get("data", EMPTY)
    binary = config.get("binaryData", EMPTY)
    for key in sorted(text.keys() & binary.keys()):
        yield invalid(f"data[{key}]", key, "duplicate of key present in binaryData")
    if sum(len(value.encode()) for value in text.values()) + _decoded_size(binary) > MAX_BYTES:
        yield too_long("[]", MAX_BYTES)


@book.fill("Secret")
def _encode_strings(secret: Draft) -> None:
    strings = secret.pop("stringData", None)
    if strings:
        encoded = {key: base64.b64encode(value.encode()).decode() for key, value in strings.items()}
        secret["data"] = secret.get("data", EMPTY) | encoded


@book.check("Secret")
def _secret(secret: Object) -> Faults:
    data = secret.get("data", EMPTY)
    kind = secret["type"]
    if _decoded_size(data) > MAX_BYTES:
        yield too_long("data", MAX_BYTES)
    for key in _NEEDED_KEYS.get(kind, ()):
        if key not in data:
            yield required(f"data[{key}]")
        elif key.startswith(".docker") and not _is_json_object(data[key]):
            yield invalid(f"data[{key}]", "<secret contents redacted>", "must be a JSON object")
    if kind == "kubernetes.io/basic-auth" and not data.keys() & {"username", "password"}:
        yield from (required("data[username]"), required("data[password]"))
    if kind == "kubernetes.io/service-account-token" and not annotations_of(secret).get(_ACCOUNT):
        yield required(f"metadata.annotations[{_ACCOUNT}]")


def _is_json_object(encoded: str) -> bool:
    try:
        return isinstance(decode_json(base64.b64decode(encoded)), dict)
    except BadRequest:
        return False


def _frozen(new: Object, old: Object | None, subresource: str) -> Faults:
    if old and old.get("immutable"):
        for field in ("immutable", "data", "binaryData"):
            if new.get(field) != old.get(field):
                yield forbidden(field, "field is immutable when `immutable` is set")


book.fields("ConfigMap", data=_keys, binaryData=_keys)
book.fields("Secret", data=_keys)
book.defaults("Secret", type="Opaque")
book.kind("ConfigMap", KindRules(check=_frozen))
book.kind("Secret", KindRules(check=_frozen, immutable=("type",), fields={"type": field_reader("type")}))
