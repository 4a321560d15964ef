"""The command line: arguments, messages and exit codes."""

from rocreport.cli.main import main

__all__ = ["main"]
