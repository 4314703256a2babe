"""The `mdflow` command."""

from mdflow.cli.commands import main

__all__ = ["main"]
