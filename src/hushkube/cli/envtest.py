"""`hushkube envtest`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from hushkube.base.terminal import say


@click.command(short_help="Write stand-ins for envtest's programs, and print their folder.")
@click.argument("given", required=False, type=click.Path(), metavar="[DIR]")
def command(given: str | None) -> None:
    """Write etcd, kube-apiserver and kubectl to DIR, by default in your cache, and print that folder.

    A Go suite that uses controller-runtime's envtest then runs unchanged:

    \b
        KUBEBUILDER_ASSETS=$(hushkube envtest) go test ./...

    \b
    HUSHKUBE_ENVTEST in the suite's environment adds what envtest lacks, as in gc,faults:
      gc           Garbage collection and the deletion of namespaces
      controllers  All controllers
      nodes=N      Hollow nodes, and the scheduler
      faults       The routes that inject failures and advance the clock

    If a program does not start, errors.log in the folder says why, and the next run of this command prints that.
    """
    from hushkube.envtest.program import take_errors

    folder = prepare_assets(Path(given) if given else None)
    for error in take_errors(folder):
        say(f"hushkube: in an earlier run, {error}", file=sys.stderr)
    sys.stdout.buffer.write(os.fsencode(folder) + b"\n")  # a shell reads this, so nothing in it is escaped


def prepare_assets(folder: Path | None) -> Path:
    """Returns the folder's absolute path. A mistake in the extras is told here, where the user can see it."""
    from hushkube.envtest.assets import default_folder, write_assets
    from hushkube.envtest.program import EXTRAS_VARIABLE

    if os.environ.get(EXTRAS_VARIABLE):
        from hushkube.envtest.extras import parse_extras

        parse_extras(os.environ[EXTRAS_VARIABLE])
    folder = Path(os.path.abspath((folder or default_folder()).expanduser()))
    write_assets(folder)
    return folder
