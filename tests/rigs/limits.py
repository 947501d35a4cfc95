"""The figures in docs/reference/limits.md, so that a limit's test holds the product to what its users are told."""

from pathlib import Path

_UNITS = {"": 1, "s": 1, "KiB": 1 << 10, "MiB": 1 << 20}


def _read():
    lines = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text().splitlines()
    for line in [line for line in lines if line.startswith("|")][2:]:
        _, _, what, figure, *_ = map(str.strip, line.split("|"))
        number, _, unit = figure.replace(",", "").partition(" ")
        yield what, int(number) * _UNITS[unit]


STATED = dict(_read())


def stated(what):
    return STATED[what]


def lowered(monkeypatch, module, name, what, to):
    """For a limit that would take too long to reach: check that it is as stated, and then make it small."""
    assert getattr(module, name) == stated(what)
    monkeypatch.setattr(module, name, to)
    return to
