"""The commands that watch tables over their runs."""

import sys
from pathlib import Path
from typing import Any

import click

from ruleroute.cli.shared import (
    VERDICT,
    database_options,
    formats,
    notify_options,
    rules_option,
    server_version_option,
    show_result,
    store_schema_option,
    tables_argument,
    webhooks,
    with_any_database,
)
from ruleroute.cli.strict import StrictCommand

_STATES = click.Choice(["ok", "warning", "failing", "broken", "overdue"], case_sensitive=False)
_owner_option = click.option("--owner", "owners", multiple=True, metavar="NAME", help="Only this owner's tables.")
_as_of_option = click.option("--as-of", metavar="TIME", help="As it was then, such as 2030-01-31T08:00.")


@click.command(cls=StrictCommand)
@tables_argument
@_owner_option
@click.option("--state", "states", multiple=True, type=_STATES, help="Only the tables in this state.")
@click.option("--failing", is_flag=True, help="Only those that are failing, broken or overdue.")
@_as_of_option
@notify_options
@rules_option
@database_options
@formats()
@store_schema_option
def status(form: str, notify: bool, **options: Any) -> None:
    """Show which tables are unhealthy, whose they are, and since when."""
    from ruleroute import api
    from ruleroute.output.status_format import show_status

    result = api.status(**with_any_database(**options), webhooks=webhooks(notify))
    show_result(result, form, show_status)
    sys.exit(0 if result.ok else VERDICT)


@click.command(cls=StrictCommand)
@click.argument("table")
@click.option("--rule", metavar="NAME", help="The volume rule that fails.")
@click.option(
    "--stopped",
    type=click.Choice(["load", "source-check", "table-check"], case_sensitive=False),
    help="Instead: the runs of that kind so far no longer count.",
)
@click.option("--reason", required=True, metavar="TEXT", help="It is stored with the run.")
@click.option("--run", type=click.IntRange(1), metavar="RUN", help="That has the new level. By default the latest.")
@rules_option
@database_options
@formats()
@store_schema_option
def accept(form: str, stopped: str | None, rule: str | None, run: int | None, **options: Any) -> None:
    """Take a table's present volume as its new level, or one of its jobs as ended."""
    from ruleroute import api
    from ruleroute.output.status_format import show_level, show_stop

    if bool(stopped) == bool(rule) or (stopped and run):
        raise click.UsageError("Give --rule with the volume rule that fails, or else --stopped alone.")
    if rule:
        show_result(api.accept(rule=rule, run=run, **with_any_database(**options)), form, show_level)
    elif stopped:
        show_result(api.accept_stopped(kind=stopped, **with_any_database(**options)), form, show_stop)


@click.command(cls=StrictCommand)
@tables_argument
@_owner_option
@click.option("--run", type=click.IntRange(1), metavar="RUN", help="Only this run, and its tables as they were then.")
@_as_of_option
@click.option(
    "-o", "--out", type=click.Path(path_type=Path, dir_okay=False), default="ruleroute-report.html", show_default=True
)
@rules_option
@database_options
@formats()
@store_schema_option
@server_version_option
def report(form: str, **options: Any) -> None:
    """Write the tables' states, their rules' histories and their rows as one HTML page."""
    from ruleroute import api
    from ruleroute.output.history_format import show_report

    show_result(api.report(**with_any_database(**options)), form, show_report)
