"""Runs the `forgebot` command for `python -m forgebot`."""

from forgebot.cli import main

main()
