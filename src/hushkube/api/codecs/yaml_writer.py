"""YAML that Kubernetes clients read back as the same values."""

import re

import yaml


class _Dumper(yaml.SafeDumper):
    """It also quotes the strings that only Go's YAML takes for a boolean or a number, such as `y` and `1e3`."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(0o[0-7_]+|[0-9._]+([eE][-+]?[0-9]+)?)$"), list("-+.0123456789")
)


def write_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
