"""What rocterm itself has to say goes to standard error, apart from any result."""

import contextlib

import click

from rocterm.model.text import printable


def say(message: object) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone, and the exit status still counts
        click.echo("rocterm: " + "\n".join(map(printable, str(message).split("\n"))), err=True)
