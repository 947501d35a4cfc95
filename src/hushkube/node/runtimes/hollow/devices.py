"""The devices that hollow nodes advertise, from text such as `gpu.example.com=8,model=a100,memory=80Gi`. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from hushkube.api.objects import Object
from hushkube.api.values import device_names
from hushkube.api.values.quantity import canonical

_SIZE = re.compile(r"[0-9]{1,15}(\.[0-9]{1,3})?([KMGTPE]i|[kMGTPE])")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Driver(NamedTuple):
    """A simulated driver, with the devices that it has on each node."""

    name: str
    devices: list[Object]


def parse_drivers(texts: Iterable[str]) -> list[Driver]:
    """One for each text. Raises ValueError."""
    drivers: dict[str, Driver] = {}
    for text in texts:
        try:
            driver = _driver(text)
        except ValueError as error:
            raise ValueError(f"{text!r}: {error}") from None
        if driver.name in drivers:
            raise ValueError(f"the driver {driver.name} is given twice")
        drivers[driver.name] = driver
    return list(drivers.values())


def _driver(text: str) -> Driver:
    first, *properties = (entry.strip() for entry in text.split(","))
    name, _, count = first.partition("=")
    if not re.fullmatch("[0-9]{1,9}", count) or not 0 < int(count) <= device_names.MAX_DEVICES_PER_SLICE:
        most = device_names.MAX_DEVICES_PER_SLICE
        raise ValueError(f"it must begin with a driver and a count from 1 to {most}, as in gpu.example.com=8")
    if name != name.lower() or device_names.driver_faults(name):
        raise ValueError("a driver's name is a domain in lower case, of at most 63 characters")
    attributes, capacity = _properties(filter(None, properties))
    stem = name.partition(".")[0][:59]
    sizes = {"capacity": capacity} if capacity else {}
    devices: list[Object] = [
        {"name": f"{stem}-{index}", "attributes": {"index": {"int": index}, **attributes}, **sizes}
        for index in range(int(count))
    ]
    return Driver(name, devices)


def _properties(entries: Iterable[str]) -> tuple[dict[str, Object], dict[str, Object]]:
    """The attributes and the capacity."""
    attributes: dict[str, Object] = {}
    capacity: dict[str, Object] = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals or device_names.property_faults(name):
            raise ValueError(f"{entry!r} must be NAME=VALUE, with a name of up to 32 letters, digits and underscores")
        if name == "index" or name in attributes or name in capacity:
            raise ValueError(f"the devices already have a property {name}")
        if len(value.encode()) > device_names.MAX_VALUE_BYTES:
            raise ValueError(f"the value of {name} is longer than {device_names.MAX_VALUE_BYTES} bytes")
        if _SIZE.fullmatch(value):
            capacity[name] = {"value": canonical(value)}
        else:
            attributes[name] = _attribute(value)
    if len(attributes) + len(capacity) >= device_names.MAX_PROPERTIES:
        raise ValueError(f"a device has at most {device_names.MAX_PROPERTIES} properties, with its index")
    return attributes, capacity


def _attribute(value: str) -> Object:
    if value in ("true", "false"):
        return {"bool": value == "true"}
    if _INTEGER.fullmatch(value):
        return {"int": int(value)}
    if device_names.is_version(value):
        return {"version": value}
    is_quoted = len(value) > 1 and value[0] == value[-1] == '"'
    return {"string": value[1:-1] if is_quoted else value}
