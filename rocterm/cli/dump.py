"""rocterm dump"""

import json
from dataclasses import replace

import click

from rocterm.cli.screen import PID, SECONDS
from rocterm.cli.text_report import job_text
from rocterm.model.findings import PATIENCE_NS
from rocterm.model.units import SECOND
from rocterm.process.discovery import require_gpu_owners
from rocterm.session import Session
from rocterm.session.report import job_json

STILL_SHARE = 0.7  # of the look: a queue that stands still for so much of it is worth a finding


@click.command("dump")
@click.option(
    "-p",
    "--pid",
    "pids",
    multiple=True,
    required=True,
    type=PID,
    metavar="PID",
    help="A process or its launcher.",
)
@click.option(
    "-d",
    "--duration",
    type=SECONDS,
    default=0.3,
    show_default=True,
    metavar="SECONDS",
    help="How long to look.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(pids: tuple[int, ...], duration: float, as_json: bool) -> None:
    """Take one look at a process's queues, from outside. Nothing is loaded, written or stopped."""
    owners = [owner for pid in pids for owner in require_gpu_owners(pid)]
    with Session.attach(owners, readonly=True) as session:
        session.wait(duration)
    if session.error:
        raise session.error
    job = replace(session.frame(), patience_ns=min(round(STILL_SHARE * duration * SECOND), PATIENCE_NS))
    click.echo(json.dumps(job_json(job), indent=2) if as_json else job_text(job))
