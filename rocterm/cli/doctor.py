"""rocterm doctor"""

import sys
from collections.abc import Iterable

import click

from rocterm.doctor.checks import Check, Verdict, check_node
from rocterm.model.text import printable

COLOURS = {Verdict.OK: "green", Verdict.WARN: "yellow", Verdict.FAIL: "red"}
SUBJECT_WIDTH = 13


def _print(checks: Iterable[Check]) -> int:
    """Prints each as it comes, and gives the number that failed."""
    failures = 0
    for check in checks:
        verdict = click.style(check.verdict.value.ljust(4), fg=COLOURS[check.verdict])
        click.echo(f"{verdict}  {check.subject:{SUBJECT_WIDTH}}  {printable(check.found)}")
        if check.fix:
            click.echo(f"{'':4}  {'':{SUBJECT_WIDTH}}  {printable(check.fix)}")
        failures += check.verdict is Verdict.FAIL
    return failures


@click.command("doctor")
@click.option(
    "--self-test", is_flag=True, help="Profile a small HIP program, and compare with HIP's figures."
)
def command(self_test: bool) -> None:
    """Check this node, and say how to fix what is missing.

    The exit status is 1 if a check failed or, with --self-test, if that did.
    """
    failures = _print(check_node())
    if self_test:
        from rocterm.doctor import self_test as probing

        click.echo()
        failures = _print(probing.self_test())
        click.echo(
            f"\nThe self-test {'failed' if failures else 'passed'}. A bug report should have all this."
        )
    sys.exit(bool(failures))
