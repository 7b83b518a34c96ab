"""The commands that read what runs have stored."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleroute.cli.shared import (
    VERDICT,
    agrees,
    database_options,
    formats,
    rules_option,
    show_result,
    show_warnings,
    store_schema_option,
    tables_argument,
    with_any_database,
    yes_option,
)
from ruleroute.cli.strict import StrictCommand

if TYPE_CHECKING:
    from ruleroute.model.closing_results import Erasure

_rule_option = click.option("--rule", "rule_names", multiple=True, metavar="NAME", help="Only this rule's.")


@click.command(cls=StrictCommand)
@tables_argument
@click.option("--run", type=click.IntRange(1), metavar="RUN", help="By default the latest, or each TABLE's latest.")
@_rule_option
@click.option("--severity", "severities", multiple=True, type=click.Choice(["E", "W", "I"], case_sensitive=False))
@click.option("--open", is_flag=True, help="Of all runs, the rows that are not loaded, superseded or dismissed.")
@click.option("--rows", is_flag=True, help="The rejected rows, whole, in place of the findings.")
@click.option("--unmasked", is_flag=True, help="With --rows: show their PII too.")
@click.option(
    "--limit", type=click.IntRange(0), metavar="N", help="How many to show: 50 as text, all as JSON; 0 is all."
)
@click.option("-o", "--out", type=click.Path(path_type=Path), help="Write them all to this .csv or .xlsx file.")
@rules_option
@database_options
@formats()
@store_schema_option
def findings(form: str, limit: int | None, **options: Any) -> None:
    """List or export a run's findings, or its rejected rows."""
    from ruleroute import api
    from ruleroute.output.findings_format import show_findings

    if limit is None and form == "text" and not options["out"]:
        limit = 50
    found = api.findings(**with_any_database(**options), limit=limit)
    show_result(found, form, lambda shown: show_findings(shown, options["out"], rows=options["rows"]))


@click.command(cls=StrictCommand)
@tables_argument
@click.option("--run", type=click.IntRange(1), required=True, metavar="RUN", help="The run that rejected them.")
@click.option("--rule", "rule_names", multiple=True, metavar="NAME", help="Only the rows that break this rule.")
@click.option(
    "--row", "row_ids", type=int, multiple=True, metavar="N", help="Only this one, as `findings --rows` has it."
)
@click.option("--reason", required=True, metavar="TEXT", help="It is stored with them.")
@click.option("--dry-run", is_flag=True, help="Only say how many would be.")
@rules_option
@database_options
@formats()
@store_schema_option
def dismiss(form: str, **options: Any) -> None:
    """Close rejected rows without loading them."""
    from ruleroute import api
    from ruleroute.output.closing_format import show_dismissal

    show_result(api.dismiss(**with_any_database(**options)), form, show_dismissal)


@click.command(cls=StrictCommand)
@tables_argument
@click.option("--where", required=True, multiple=True, metavar="COLUMN=VALUE", help="Repeatable; any of them will do.")
@yes_option
@rules_option
@database_options
@formats()
@store_schema_option
def forget(yes: bool, form: str, **options: Any) -> None:
    """Erase one person's rejected rows and finding values from the store, after asking."""
    from ruleroute import api
    from ruleroute.output.closing_format import show_candidates, show_erasure

    def confirm(found: "Erasure") -> bool:
        show_warnings(found)
        show_candidates(found, stderr=form == "json")
        return yes or not (found.rows or found.findings) or agrees("Erase these for good?")

    done = api.forget(**with_any_database(**options), confirm=confirm)
    show_result(done, form, show_erasure, warned=True)
    sys.exit(0 if done.ok else VERDICT)


@click.command(cls=StrictCommand)
@tables_argument
@_rule_option
@click.option("--last", type=int, default=30, show_default=True, metavar="N", help="How many runs of each table.")
@click.option(
    "--clean-runs", type=int, default=10, show_default=True, metavar="N", help="After so many, a W rule is promotable."
)
@rules_option
@database_options
@formats()
@store_schema_option
def history(form: str, **options: Any) -> None:
    """Show each table's and each rule's results over time."""
    from ruleroute import api
    from ruleroute.output.history_format import show_history

    show_result(
        api.history(**with_any_database(**options)),
        form,
        lambda shown: show_history(shown, by_run=bool(options["rule_names"])),
    )


@click.command(cls=StrictCommand)
@click.option("--before", metavar="TIME", help="The runs before this date, or older than 90d or 12w.")
@click.option("--keep", type=int, metavar="N", help="Never the latest N.")
@click.option(
    "--quarantine", multiple=True, metavar="TABLE", help="Delete this table's open rejected rows of those runs too."
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@rules_option
@database_options
@formats()
@store_schema_option
def prune(form: str, **options: Any) -> None:
    """Delete old runs and their findings."""
    from ruleroute import api
    from ruleroute.output.history_format import show_pruning

    show_result(api.prune(**with_any_database(**options)), form, show_pruning)
