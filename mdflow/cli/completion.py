"""Shell completion: the `mdflow completion` command, and the option types that offer completions.

These types only offer values. The code that uses a value checks it, so Python callers get the same errors.
"""

from typing import Any

import click

PATH = click.Path(readable=False)
"""The type of an argument that completes to file names. The file need not exist."""


def choice_settings(*choices: str) -> dict[str, Any]:
    """Return the keywords for a `click.option` that lists these choices in its help and completes them."""
    return {
        "metavar": "|".join(choices),
        "shell_complete": lambda _context, _option, prefix: [word for word in choices if word.startswith(prefix)],
    }


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes mdflow's commands and flags in this shell.

    To use it: eval "$(mdflow completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "mdflow", "_MDFLOW_COMPLETE", f"{shell}_source")
