"""The commands that take rules from other tools, and give them back."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleroute.cli.shared import database, formats, rules_option, show_result, typed_db
from ruleroute.cli.strict import StrictCommand

if TYPE_CHECKING:
    from ruleroute.model.exchange import Export, Import


@click.command("import", cls=StrictCommand)
@click.argument("inputs", nargs=-1, metavar="[FILE | FOLDER | MODULE:BASE]...")
@click.option("-o", "--out", type=click.Path(path_type=Path, dir_okay=False), help="Where to write; or to stdout.")
@click.option("--force", is_flag=True, help="Replace that file.")
@click.option("--table", metavar="NAME", help="The table, where the input names none.")
@click.option("--schema", metavar="NAME", help="The schema, where the input names none; for dbt, the target's.")
@click.option("--target-schema", metavar="NAME", help="Make each staging table the source of its namesake here.")
@click.option("--rule-table", metavar="NAME", help="Read this table of rules from the database.")
@click.option("--db", envvar="RULEROUTE_DB", metavar="URL", help="For --rule-table; or set RULEROUTE_DB.")
@click.option("--dialect", metavar="NAME", help="The SQL that the input is written in: postgres or sqlserver.")
@click.option("--encoding", metavar="NAME", help="The code page of files that are not Unicode.")
@click.option("--strict", is_flag=True, help="Write nothing unless every test is translated.")
@formats()
def import_(out: Path | None, form: str, **options: Any) -> None:
    """Translate the rules of dbt, Soda, ODCS and others."""
    from ruleroute import api
    from ruleroute.output.exchange_format import describe_import

    if options["rule_table"]:
        options["db"] = database(options["db"], options["dialect"])
    else:
        options["db"] = typed_db(options["db"])

    def show(result: "Import") -> None:
        if out is None:
            click.echo(result.text.encode(), nl=False)
        click.echo(describe_import(result, out), err=out is None)

    show_result(api.import_rules(out=out, **options), form, show)


@click.command(cls=StrictCommand)
@click.option("--to", type=click.Choice(["dbt", "odcs"]), required=True)
@click.option(
    "-o", "--out", type=click.Path(path_type=Path), help="A folder, by default dbt_checks; for odcs a file, or stdout."
)
@rules_option
@formats()
def export(rules: tuple[Path, ...] | None, to: str, out: Path | None, form: str) -> None:
    """Write the rules as a dbt project or a data contract."""
    from ruleroute import api
    from ruleroute.output.exchange_format import describe_export

    if out is None and to == "dbt":
        out = Path("dbt_checks")

    def show(result: "Export") -> None:
        if out is None:
            click.echo("".join(result.files.values()).encode(), nl=False)
        click.echo(describe_export(result, out), err=out is None)

    show_result(api.export(rules, to=to, out=out), form, show)
