"""The syntax of names. Each function returns what is wrong with a text: nothing, if it is good."""

import re
import socket
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

Format = Callable[[str], Sequence[str]]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_WORD = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ENDS = "and must start and end with an alphanumeric character"
_zone_or_zeros = cache(partial(re.compile, r"%|\b0[0-9]+\.|\.0[0-9]"))


def _explained(rule: str, pattern: str, *examples: str) -> str:
    """In upstream's form, down to its spaces, since test suites match these texts."""
    listed = " or ".join(f"'{example}', " for example in examples)
    return f"{rule} (e.g. {listed}regex used for validation is '{pattern}')"


def _documented(pattern: str, limit: int, rule: str, *examples: str) -> Format:
    return _format(pattern, limit, _explained(rule, pattern, *examples))


def _format(pattern: str, limit: int | None, rule: str) -> Format:
    compiled = cache(partial(re.compile, pattern))  # so that a pattern costs nothing until it is used

    def faults(text: str) -> Sequence[str]:
        found = [f"must be no more than {limit} characters"] if limit and len(text) > limit else []
        return found if compiled().fullmatch(text[:4096]) else [*found, rule]

    return faults


dns_label = _documented(
    _LABEL,
    63,
    f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', {_ENDS}",
    "my-name",
    "123-abc",
)
dns_subdomain = _documented(
    rf"{_LABEL}(\.{_LABEL})*",
    253,
    f"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', {_ENDS}",
    "example.com",
)
letter_label = _documented(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, "
    "and end with an alphanumeric character",
    "my-name",
    "abc-123",
)
label_value = _documented(
    f"({_WORD})?",
    63,
    f"a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', {_ENDS}",
    "MyValue",
    "my_value",
    "12345",
)
_name_part = _documented(
    _WORD, 63, f"must consist of alphanumeric characters, '-', '_' or '.', {_ENDS}", "MyName", "my.name", "123-abc"
)
env_name = _format("[ -<>-~]+", None, "a valid environment variable name must be printable ASCII other than '='")
header_name = _format("[-A-Za-z0-9]+", None, "a valid HTTP header must consist of alphanumeric characters or '-'")
percent = _format("[0-9]{1,9}%", None, "a valid percent string must be a numeric string followed by an ending '%'")
config_key = _format(
    r"(?!\.\.|\.$)[-._a-zA-Z0-9]+",
    253,
    "a valid config key must consist of alphanumeric characters, '-', '_' or '.', and not be '.' or start with '..'",
)
port_name = _format(
    "(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*",
    15,
    "must consist of a-z, 0-9 and single inner hyphens, and contain at least one letter",
)


def path_segment(text: str) -> Sequence[str]:
    """A name that can stand in a URL as it is."""
    if text in (".", ".."):
        return (f"may not be '{text}'",)
    if "/" not in text and "%" not in text:
        return ()
    return [f"may not contain '{character}'" for character in "/%" if character in text]


def qualified_name(text: str) -> Sequence[str]:
    """A name with an optional domain before it, such as `app.kubernetes.io/name`."""
    return _qualified_name(text[:400])  # already too long; the cut bounds the cache's memory


@lru_cache(maxsize=1024)
def _qualified_name(text: str) -> Sequence[str]:
    prefix, slash, name = text.rpartition("/")
    if "/" in prefix:
        return ("a qualified name is a name with at most one DNS subdomain and '/' before it",)
    prefix_faults: Sequence[str] = ()
    if slash:
        prefix_faults = dns_subdomain(prefix) if prefix else ["must be non-empty"]
    name_faults = [*([] if name else ["must be non-empty"]), *_name_part(name)]
    return (*(f"prefix part {why}" for why in prefix_faults), *(f"name part {why}" for why in name_faults))


def domain_path(text: str) -> Sequence[str]:
    domain, _, path = text.partition("/")
    return dns_subdomain(domain) if path else ('must be a domain-prefixed path (such as "acme.io/foo")',)


def ip_address(text: str) -> Sequence[str]:
    return () if ip_version(text) else ("must be a valid IP address, such as 10.9.8.7 or 2001:db8::ffff",)


def ip_version(text: str) -> int:
    """4 or 6, or 0 if the text is no address."""
    for version, family in ((4, socket.AF_INET), (6, socket.AF_INET6)):
        try:
            socket.inet_pton(family, text)
        except (OSError, ValueError):
            continue
        # Some systems also read a zone, or leading zeros, which the rest of Python refuses.
        return 0 if _zone_or_zeros().search(text) else version
    return 0


def cidr(text: str) -> Sequence[str]:
    address, _, bits = text.partition("/")
    longest = {4: 32, 6: 128, 0: -1}[ip_version(address)]
    good = re.fullmatch("[0-9]{1,3}", bits) and int(bits) <= longest
    return () if good else ("must be a valid CIDR value, such as 10.9.8.0/24 or 2001:db8::/64",)
