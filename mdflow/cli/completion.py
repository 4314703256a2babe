"""What the shell offers for the command's words. Their checks stay with the code that uses them."""

from typing import Any

import click

PATH = click.Path(readable=False)


def words(*choices: str) -> dict[str, Any]:
    """The settings of an option that takes one of these."""
    return {
        "metavar": "|".join(choices),
        "shell_complete": lambda _context, _option, begun: [word for word in choices if word.startswith(begun)],
    }


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes mdflow's words in this shell.

    To use it: eval "$(mdflow completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "mdflow", "_MDFLOW_COMPLETE", f"{shell}_source")
