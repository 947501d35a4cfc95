"""Request bodies and kubeconfigs in YAML. PyYAML is imported only when a text turns out not to be JSON."""

from hushkube.api.codecs.json import decode_json
from hushkube.api.status import BadRequest


def decode_yaml(data: bytes) -> object:
    """The first document. JSON is YAML too, and is read by the faster parser."""
    if data.lstrip()[:1] == b"{":
        try:
            return decode_json(data)
        except BadRequest:
            pass  # it may be YAML's flow style
    from hushkube.api.codecs.yaml_reader import YamlError, read_yaml

    try:
        return next((value for value, _ in read_yaml(data)), None)
    except YamlError as error:
        raise BadRequest(f"the body is not valid YAML: line {error.line}: {error}") from None
