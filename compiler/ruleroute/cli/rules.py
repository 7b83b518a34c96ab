"""The commands that read and write rules."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleroute.cli.shared import (
    choice_options,
    database,
    no_db_option,
    one_dialect,
    one_schema,
    server_version_option,
    shared_options,
    show_result,
    unless_no_db,
)
from ruleroute.cli.strict import StrictCommand

if TYPE_CHECKING:
    from ruleroute.model.results import Derivation


@click.command(cls=StrictCommand)
@shared_options
@no_db_option
@server_version_option
def explain(rules: tuple[Path, ...] | None, form: str, **schema: Any) -> None:
    """Show each rule's class and route, and why."""
    from ruleroute import api
    from ruleroute.output.text_format import show_explanation

    show_result(api.explain(rules, **one_schema(**unless_no_db(**schema))), form, show_explanation)


@click.command(cls=StrictCommand)
@click.option("-o", "--out", type=click.Path(path_type=Path, dir_okay=False), help="Where to write; or to stdout.")
@click.option("--merge", is_flag=True, help="Add the new rules to that file, or to the rule file.")
@click.option("--force", is_flag=True, help="Replace that file.")
@choice_options
@click.option("--source-schema", metavar="NAME", help="Give each table a source of its name in this schema.")
@shared_options
def derive(out: Path | None, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Write the E rules that a schema already enforces."""
    from ruleroute import api
    from ruleroute.output.text_format import describe_derivation
    from ruleroute.rules.file.paths import edited_file

    if rules and (out or not options["merge"] or len(rules) > 1):
        raise click.UsageError("Here -r only names the one file that --merge adds to, in place of -o.")
    if options["merge"] and not out:
        out = edited_file(rules)
    options = one_dialect(**one_schema(**options))
    if not options["ddl"]:
        options["db"] = database(options["db"], options["dialect"])

    def show(derivation: "Derivation") -> None:
        if out is None:
            click.echo(derivation.text.encode(), nl=False)
        click.echo(describe_derivation(derivation, out), err=out is None)

    show_result(api.derive(out=out, **options), form, show)
