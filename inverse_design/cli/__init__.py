"""The command line: arguments and printing only."""

from inverse_design.cli import commands  # which add themselves to the application
from inverse_design.cli.application import app

__all__ = ["app", "commands"]
