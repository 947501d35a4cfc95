"""The `hushkube` program."""

import click

from hushkube import KUBERNETES_VERSION, __version__
from hushkube.cli import bench, hollow, node, up


@click.group(name="hushkube", context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message=f"hushkube %(version)s (Kubernetes {KUBERNETES_VERSION})")
def program() -> None:
    """A Kubernetes cluster that starts in under a second and is silent when nothing changes."""


program.add_command(up.command, "up")
program.add_command(node.command, "node")
program.add_command(hollow.command, "hollow")
program.add_command(bench.command, "bench")


def main() -> None:
    program(prog_name="hushkube")
