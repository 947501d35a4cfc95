"""The `hushkube` program."""

import click

from hushkube import KUBERNETES_VERSION, __version__
from hushkube.cli import backup, bench, fault, hollow, join, node, run, top, up, why


@click.group(name="hushkube", context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message=f"hushkube %(version)s (Kubernetes {KUBERNETES_VERSION})")
def program() -> None:
    """A Kubernetes cluster that starts in under a second and is silent when nothing changes."""


program.add_command(up.command, "up")
program.add_command(node.command, "node")
program.add_command(hollow.command, "hollow")
program.add_command(join.command, "join-token")
program.add_command(bench.command, "bench")
program.add_command(run.command, "run")
program.add_command(top.command, "top")
program.add_command(why.command, "why")
program.add_command(fault.command, "fault")
program.add_command(fault.advance, "advance")
program.add_command(backup.backup, "backup")
program.add_command(backup.restore, "restore")


def main() -> None:
    program(prog_name="hushkube")
