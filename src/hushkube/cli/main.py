"""The `hushkube` program."""

import sys
from typing import Any

import click

from hushkube import KUBERNETES_VERSION, __version__
from hushkube.base.errors import FatalError
from hushkube.base.terminal import say_error
from hushkube.cli import (
    backup,
    bench,
    completion,
    doctor,
    envtest,
    explore,
    fault,
    hollow,
    image,
    join,
    node,
    run,
    scale,
    top,
    twin,
    up,
    why,
)
from hushkube.cli.clusters import commands as clusters

SECTIONS: dict[str, dict[str, click.Command]] = {
    "Everyday commands": {
        "start": clusters.start,
        "stop": clusters.stop,
        "delete": clusters.delete,
        "list": clusters.list_clusters,
        "image": image.command,
    },
    "When something is wrong": {
        "why": why.command,
        "doctor": doctor.command,
        "logs": clusters.logs,
        "top": top.command,
    },
    "Testing and simulating": {
        "run": run.command,
        "envtest": envtest.command,
        "explore": explore.command,
        "fault": fault.command,
        "advance": fault.advance,
        "scale": scale.command,
        "hollow": hollow.command,
        "export": twin.export,
        "import": twin.import_,
        "bench": bench.command,
    },
    "Running a lasting cluster": {
        "up": up.command,
        "node": node.command,
        "join-token": join.command,
        "backup": backup.backup,
        "restore": backup.restore,
    },
    "Your shell": {
        "completion": completion.command,
    },
}


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), each.get_short_help_str(90)) for name, each in commands.items()]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FatalError as error:
            say_error(error)
            sys.exit(1)


@click.group(
    name="hushkube",
    cls=_Program,
    commands={name: command for commands in SECTIONS.values() for name, command in commands.items()},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message=f"hushkube %(version)s (Kubernetes {KUBERNETES_VERSION})")
def program() -> None:
    """A Kubernetes cluster that starts in under a second and is silent when nothing changes."""


def main() -> None:
    program(prog_name="hushkube")
