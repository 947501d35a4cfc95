"""The differences from upstream that remain, line for line. the compatibility page explains each kind of them."""

from collections import defaultdict
from pathlib import Path


def _read():
    cases = defaultdict(set)
    case = None
    for line in Path(__file__).with_name("known.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            case = line.strip("[]")
        elif line and not line.startswith("#"):
            cases[case].add(line)
    return dict(cases)


KNOWN = _read()


def expect(case, lines):
    """Fail unless these are exactly the lines that known.txt has under `[case]`."""
    found = set(lines)
    known = KNOWN.get(case, set())
    report = [f"new: {line}" for line in sorted(found - known)] + [f"gone: {line}" for line in sorted(known - found)]
    assert not report, "\n".join([f"[{case}]", *report])
