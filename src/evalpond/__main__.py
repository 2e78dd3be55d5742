"""The entry point of `python -m evalpond`."""

from evalpond.cli import main

main()
