"""The commands that take rules from other tools, and give them back."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleroute.cli.shared import VERDICT, database, formats, rules_option, show_result, typed_db
from ruleroute.cli.strict import StrictCommand

if TYPE_CHECKING:
    from ruleroute.model.exchange import Export, Import


@click.command("import", cls=StrictCommand)
@click.argument("inputs", nargs=-1, metavar="[FILE | FOLDER | MODULE:BASE]...")
@click.option("-o", "--out", type=click.Path(path_type=Path, dir_okay=False), help="Where to write; or to stdout.")
@click.option("--merge", is_flag=True, help="Bring that file, or the rule file, up to date, and keep your edits.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if that file is behind.")
@click.option("--force", is_flag=True, help="Replace that file.")
@click.option("--table", metavar="NAME", help="The table, where the input names none.")
@click.option("--schema", metavar="NAME", help="The schema, where the input names none; for dbt, the target's.")
@click.option("--target-schema", metavar="NAME", help="Make each staging table the source of its namesake here.")
@click.option("--rule-table", metavar="NAME", help="Read this table of rules from the database.")
@click.option("--db", envvar="RULEROUTE_DB", metavar="URL", help="For --rule-table; or set RULEROUTE_DB.")
@click.option("--dialect", metavar="NAME", help="The SQL that the input is written in: postgres or sqlserver.")
@click.option("--encoding", metavar="NAME", help="The code page of files that are not Unicode.")
@click.option("--strict", is_flag=True, help="Write nothing unless every test is translated.")
@rules_option
@formats()
def import_(out: Path | None, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Translate the rules of dbt, Soda, ODCS and others."""
    from ruleroute import api
    from ruleroute.output.exchange_format import describe_import
    from ruleroute.rules.file.paths import edited_file

    compares = options["merge"] or options["check"]
    if rules and (out or not compares or len(rules) > 1):
        raise click.UsageError("Here -r only names the one file for --merge or --check, in place of -o.")
    if compares and not out:
        out = edited_file(rules)
    is_merge = bool(compares and out and out.exists())
    if options["rule_table"]:
        options["db"] = database(options["db"], options["dialect"])
    else:
        options["db"] = typed_db(options["db"])

    def show(result: "Import") -> None:
        if out is None:
            click.echo(result.text.encode(), nl=False)
        click.echo(describe_import(result, out, is_merge=is_merge), err=out is None)

    result = api.import_rules(out=out, **options)
    show_result(result, form, show)
    sys.exit(0 if result.ok else VERDICT)


@click.command(cls=StrictCommand)
@click.option("--to", type=click.Choice(["dbt", "dbt-hook", "odcs"]), required=True)
@click.option(
    "-o", "--out", type=click.Path(path_type=Path), help="A folder, by default dbt_checks; otherwise a file, or stdout."
)
@click.option("--db", envvar="RULEROUTE_DB", metavar="URL", help="For patterns, and a hook's column types.")
@rules_option
@formats()
def export(
    rules: tuple[Path, ...] | None, to: str, out: Path | None, db: str | None, form: str, **options: Any
) -> None:
    """Write the rules as a dbt project, a hook for dbt, or a data contract."""
    from ruleroute import api
    from ruleroute.output.exchange_format import describe_export

    if out is None and to == "dbt":
        out = Path("dbt_checks")

    def show(result: "Export") -> None:
        if out is None:
            click.echo("".join(result.files.values()).encode(), nl=False)
        click.echo(describe_export(result, out), err=out is None)

    show_result(api.export(rules, to=to, out=out, db=db if to == "dbt-hook" else typed_db(db), **options), form, show)
