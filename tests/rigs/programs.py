"""Finding the real programs that some tests drive, such as kubectl."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("HUSHKUBE_TOOLS") or Path.home() / ".cache/hushkube-tools") / "bin"


def program(name):
    """The path of a program. Without it the test is skipped, or fails in CI."""
    if found := shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}"):
        return found
    advice = f"{name} was not found: put it on the PATH, or run `make tools`, which needs micromamba"
    return pytest.fail(advice) if os.environ.get("CI") else pytest.skip(advice)
