"""The command line: arguments and printing only."""

from inverse_design.cli.commands import app

__all__ = ["app"]
