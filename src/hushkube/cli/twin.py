"""`hushkube export` and `hushkube import`."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from hushkube.base.errors import FatalError
from hushkube.base.terminal import say
from hushkube.cli.connect import connected
from hushkube.cli.options import kubeconfig_option


@click.command("export", short_help="Copy any cluster's objects to a file, for `hushkube import`.")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@kubeconfig_option
@click.option("--context", default="", metavar="NAME", help="Default: the current one.")
@click.option("--secrets", is_flag=True, help="Also copy the values of Secrets. By default only their keys are.")
def export(file: Path, kubeconfigs: tuple[Path, ...], context: str, secrets: bool) -> None:
    """Read every object of a Kubernetes cluster, in pages and without changing anything, and write them to FILE."""
    from hushkube.base.files import replacing
    from hushkube.client.exports import export as write_export

    if file == Path("-") or (file.exists() and not file.is_file()):
        raise click.UsageError("FILE must be a plain file, which is replaced only once the export is whole")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)  # or half a file would stay behind
    with connected(*kubeconfigs, context=context) as client:
        try:
            with replacing(file) as opened:
                exported = write_export(client, opened, with_secrets=secrets)
        except OSError as error:
            raise FatalError(f"cannot write {file}: {error.strerror}") from None
    for resource, why in exported.failures.items():
        say(f"hushkube: left out {resource}: {why}", file=sys.stderr)
    values = "with" if secrets else "without"
    say(f"Exported {exported.objects} objects from {client.server} to {file}, {values} the values of Secrets")


@click.command("import", short_help="Make a running cluster the simulated twin of another.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@kubeconfig_option
@click.option("--skip-invalid", is_flag=True, help="Leave out and list the objects that are not valid here.")
@click.option("--beside-real-nodes", is_flag=True, help="Import although real nodes may then run the objects' images.")
def import_(files: Sequence[str], kubeconfigs: tuple[Path, ...], skip_invalid: bool, beside_real_nodes: bool) -> None:
    """Load a file from `hushkube export`, or the output of `kubectl get -o yaml`. Nodes become hollow ones.

    Pods stay where they were, and in their state. Objects that exist already are left as they are.
    """
    from hushkube.client.imports import read_objects, send

    lines = [line for name in files for line in read_objects(name)]
    with connected(*kubeconfigs) as client:
        answer = send(client, lines, {"skipInvalid": str(skip_invalid), "besideRealNodes": str(beside_real_nodes)})
    for note in answer["notes"]:
        shown = note["objects"]
        say(f"{note['text']}:")
        for name in shown:
            say(f"  {name}")
        if note["count"] > len(shown):
            say(f"  and {note['count'] - len(shown)} more")
    stored = answer["stored"]
    among = f"{stored.get('Node', 0)} nodes and {stored.get('Pod', 0)} pods"
    say(f"Imported {sum(stored.values())} objects, among them {among}")
