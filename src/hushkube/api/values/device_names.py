"""The names and sizes that dynamic resource allocation allows."""

import re

from hushkube.api.status import FieldError, invalid, required, too_long
from hushkube.api.values import names

MAX_DEVICES_PER_SLICE = 128
MAX_DEVICES_PER_CLAIM = 32
MAX_CONSUMERS = 256
"""Of one claim."""
MAX_PROPERTIES = 32
"""The attributes and capacities of one device."""
MAX_DOMAIN_LENGTH = 63
MAX_ID_LENGTH = 32
MAX_VALUE_BYTES = 64

_NUMBER = "(0|[1-9][0-9]*)"
_PRERELEASE = f"({_NUMBER}|[0-9]*[-A-Za-z][-0-9A-Za-z]*)"
_VERSION = rf"{_NUMBER}(\.{_NUMBER}){{2}}(-{_PRERELEASE}(\.{_PRERELEASE})*)?(\+[-0-9A-Za-z]+(\.[-0-9A-Za-z]+)*)?"


def is_version(text: str) -> bool:
    """By semver.org's rules."""
    return re.fullmatch(_VERSION, text) is not None


def driver_faults(name: str) -> list[FieldError]:
    faults = [] if name else [required("")]
    if len(name) > MAX_DOMAIN_LENGTH:
        faults.append(too_long("", MAX_DOMAIN_LENGTH))
    return faults + [invalid("", name, why) for why in names.dns_subdomain(name.lower())]


def property_faults(name: str) -> list[FieldError]:
    """For the name of an attribute or a capacity, which may have a domain before it."""
    domain, slash, identifier = name.rpartition("/")
    faults = []
    if slash:
        faults += driver_faults(domain) if domain else [required("", "the domain must not be empty")]
    if not identifier:
        return [*faults, required("", "the name must not be empty")]
    if len(identifier) > MAX_ID_LENGTH:
        faults.append(too_long("", MAX_ID_LENGTH))
    if not (identifier.isascii() and identifier.isidentifier()):
        faults.append(invalid("", identifier, "must be a C identifier, of letters, digits and '_'"))
    return faults
