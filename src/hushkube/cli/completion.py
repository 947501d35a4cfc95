"""`hushkube completion`."""

import click


@click.command(short_help="Print a script that completes commands in your shell.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script for SHELL. For bash, add this to ~/.bashrc: eval "$(hushkube completion bash)" """
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(completion(context.find_root().command, {}, "hushkube", "_HUSHKUBE_COMPLETE").source())
