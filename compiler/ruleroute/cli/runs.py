"""The commands that judge rows."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleroute.cli.shared import VERDICT, database, shared_options, show_result, store_schema_option

if TYPE_CHECKING:
    from ruleroute.model.results import Run


@click.command()
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@shared_options
@click.option("--no-store", is_flag=True, help="Only count. Works on a read-only connection.")
@store_schema_option
def check(tables: tuple[str, ...], rules: Path, form: str, no_store: bool, store_schema: str, **schema: Any) -> None:
    """Run the checks and store the findings."""
    from ruleroute import api

    db = database(**schema)
    _finish(api.check(rules, db=db, tables=tables, store=not no_store, store_schema=store_schema), form)


@click.command()
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@shared_options
@store_schema_option
def load(tables: tuple[str, ...], rules: Path, form: str, store_schema: str, **schema: Any) -> None:
    """Check, then insert the rows that have no E finding."""
    from ruleroute import api

    _finish(api.load(rules, db=database(**schema), tables=tables, store_schema=store_schema), form)


def _finish(run: "Run", form: str) -> None:
    from ruleroute.output.text_format import show_run

    show_result(run, form, show_run)
    sys.exit(0 if run.ok else VERDICT)
