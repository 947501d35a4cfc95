"""`hushkube doctor`."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from hushkube import KUBERNETES_VERSION
from hushkube.base.terminal import say
from hushkube.cli.options import default_data_dir

KUBECTL_SECONDS = 20
_GET_KUBECTL = "Install kubectl 1.33 to 1.35: see https://kubernetes.io/docs/tasks/tools/"


class Finding(NamedTuple):
    """What one check has found."""

    subject: str
    state: str
    cure: str = ""
    """Empty if nothing is lacking."""


@click.command(short_help="Say what this machine can do, and how to fix what it cannot.")
def command() -> None:
    """Try what real pods need. The exit status is 1 if they cannot run at all."""
    import asyncio

    from hushkube.node.runtimes.table import RUNTIMES
    from hushkube.node.settings import NodeSettings

    refusal = asyncio.run(RUNTIMES["image"].driver().refusal(NodeSettings("doctor", default_data_dir(), "image")))
    if refusal is None:
        findings = [Finding("real pods", "they can run"), *_how_pods_run()]
    else:
        cures = [*getattr(refusal, "__notes__", ()), "To simulate pods: hushkube start --runtime hollow"]
        findings = [Finding("real pods", str(refusal), "\n".join(cures))]
    for subject, state, cure in (*findings, _kubectl()):
        say(f"{'lacks' if cure else 'ok':6}{subject}: {state}")
        for line in cure.splitlines():
            say(f"{'':6}{line}")
    sys.exit(0 if refusal is None else 1)


def _how_pods_run() -> Iterator[Finding]:
    from hushkube.node.network.rootless.pasta import what_is_missing
    from hushkube.node.runtimes.image.abilities import abilities

    for ability in abilities(default_data_dir()):
        yield Finding(*ability)
    missing = what_is_missing()
    way = f"by TCP and UDP. For ping and more speed they need pasta: {missing}" if missing else "through pasta"
    yield Finding("network", f"pods can connect to what this machine can, {way}")


def _kubectl() -> Finding:
    program = shutil.which("kubectl")
    if program is None:
        return Finding("kubectl", "it is not on the PATH", _GET_KUBECTL)
    with suppress(OSError, subprocess.SubprocessError, ValueError, LookupError):
        argv = [program, "version", "--client", "--output=json"]
        answer = subprocess.run(argv, capture_output=True, timeout=KUBECTL_SECONDS, check=True).stdout
        version = json.loads(answer)["clientVersion"]["gitVersion"]
        if abs(_minor(version) - _minor(KUBERNETES_VERSION)) <= 1:
            return Finding("kubectl", version)
        return Finding("kubectl", f"{version} is over one minor version from {KUBERNETES_VERSION}", _GET_KUBECTL)
    return Finding("kubectl", f"{program} does not tell its version", _GET_KUBECTL)


def _minor(version: str) -> int:
    return int(version.split(".")[1])
