"""The commands that judge rows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleroute.cli.shared import (
    VERDICT,
    Command,
    database_options,
    formats,
    notify_options,
    rules_option,
    server_version_option,
    show_result,
    show_warnings,
    store_schema_option,
    tables_argument,
    webhooks,
    with_any_database,
    with_database,
)
from ruleroute.cli.strict import StrictCommand

if TYPE_CHECKING:
    from ruleroute.model.results import Run


def _source_options(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        tables_argument,
        store_schema_option,
        server_version_option,
        rules_option,
        database_options,
        formats("junit", "github"),
        click.option("--source", metavar="TABLE", help="Read this table or view."),
        click.option("--source-schema", metavar="NAME", help="Read each table's namesake in this schema."),
        click.option("--batch", metavar="ID", help="Only the rows with this value in the table's batch_column."),
        click.option(
            "--file",
            type=click.Path(path_type=Path),
            multiple=True,
            help="Read this CSV, TSV, JSON Lines, Parquet or Excel file; repeatable, and a pattern.",
        ),
        click.option("--folder", type=click.Path(path_type=Path), help="Read each table's files, found by its name."),
        click.option("--sheet", metavar="NAME", help="Of a workbook."),
        click.option("--encoding", metavar="NAME", help="The code page of a file that is not Unicode."),
        click.option("--delimiter", metavar="CHAR", help="The file's, or tab."),
        click.option("--quote", metavar="CHAR|none", help="What the file puts around a field."),
        click.option("--escape", metavar="CHAR", help="What the file puts before a quote or delimiter that is text."),
        click.option(
            "--ignore-column",
            "ignore_columns",
            multiple=True,
            metavar="NAME",
            help="A column of the file that is not to be loaded.",
        ),
        click.option("--date-order", metavar="dmy|mdy|ymd", help="Of the dates in the source's text."),
        click.option("--decimal", metavar=".|,", help="The decimal mark in the source's text."),
        click.option(
            "--first-year",
            type=int,
            metavar="YEAR",
            help="The first of the hundred years that two digits stand for, such as 1930.",
        ),
        click.option("--null", "nulls", multiple=True, metavar="TEXT", help="What else stands for NULL in the file."),
        click.option("--as-of", metavar="TIME", help="Fix the rules' clock, such as 2030-01-31T06:00."),
        click.option(
            "--memory-limit", metavar="SIZE", help="Of the embedded engine or of Spark's driver, such as 2GB."
        ),
        notify_options,
        click.option("--samples", is_flag=True, help="With --notify: post a few failed rows too."),
        click.option("--junit", type=click.Path(path_type=Path, dir_okay=False), help="Write JUnit XML here too."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command(cls=StrictCommand)
@click.option("--no-store", is_flag=True, help="Store nothing. On a server it only counts, and works read-only.")
@click.option("--rule", "rule_names", multiple=True, metavar="NAME", help="Only this rule; * and ? match.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only the rules, or tables, with this tag.")
@click.option("--publish", is_flag=True, help="Run each table's `publish` if no row is rejected.")
@click.option("--jobs", type=int, metavar="N", help="On PostgreSQL: use at most so many connections.")
@click.option("--passed", type=click.Path(), help="Write a file's passing rows here; or a folder.")
@click.option("--rejected", type=click.Path(), help="Write its rejected rows here; or a folder.")
@click.option("--findings", type=click.Path(), help="On Spark: write all findings here, as Parquet.")
@click.option("--scratch", type=click.Path(), help="On Spark: keep the run's rows in this folder meanwhile.")
@click.option("--store-db", metavar="URL", help="On Spark: store the counts in this database.")
@click.option(
    "--ddl", type=click.Path(path_type=Path), multiple=True, help="Judge as a database with this schema would."
)
@click.option("--ddl-dialect", metavar="NAME", help="The DDL's engine, where that is not the rules'.")
@click.option("--keep-going", is_flag=True, help="Only warn of DDL that is not understood.")
@_source_options
def check(no_store: bool, form: str, notify: bool, junit: Path | None, **options: Any) -> None:
    """Run the checks and store the findings. With no database, check files."""
    from ruleroute import api

    _spare(junit)
    with _showing_the_rest(form, junit), _progress() as progress:
        run = api.check(
            **with_any_database(**options), store=not no_store, webhooks=webhooks(notify), progress=progress
        )
    _show(run, form, junit)
    sys.exit(0 if run.ok else VERDICT)


@click.command(cls=StrictCommand)
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@click.option(
    "--replay",
    multiple=True,
    metavar="RUN|open",
    help="Send that run's rejected rows, or all open ones, through again.",
)
@click.option(
    "--fixes", type=click.Path(path_type=Path), multiple=True, help="Load this corrected export of rejected rows."
)
@click.option("--append", is_flag=True, help="Add rows that have no key, although this input has been loaded before.")
@click.option("--accept", multiple=True, metavar="RULE", help="Let this one batch past a rule that would hold it.")
@click.option("--reason", metavar="TEXT", help="With --accept: why. It is stored with the run.")
@_source_options
def load(form: str, notify: bool, junit: Path | None, **options: Any) -> None:
    """Check, then load the rows that have no E finding."""
    from ruleroute import api

    _spare(junit)
    with _showing_the_rest(form, junit), _progress() as progress:
        run = api.load(**with_database(**options), webhooks=webhooks(notify), progress=progress)
    _show(run, form, junit)
    sys.exit(0 if run.ok else VERDICT)


def _progress() -> AbstractContextManager[Callable[[str], None]]:
    from ruleroute.output.status_line import status

    return status()


def _spare(junit: Path | None) -> None:
    """Before the run, so that a mistyped name costs neither a file nor a load."""
    from ruleroute.files import refuse_to_replace

    if junit:
        refuse_to_replace(junit, b"<testsuite", "JUnit XML")


@contextmanager
def _showing_the_rest(form: str, junit: Path | None) -> Iterator[None]:
    """The tables that were checked although others broke."""
    from ruleroute.diagnostics import RulerouteError

    try:
        yield
    except RulerouteError as error:
        if error.run and error.run.tables:
            _show(error.run, form, junit)
        elif error.run:
            show_warnings(error.run)
        raise


def _show(run: "Run", form: str, junit: Path | None) -> None:
    from ruleroute.files import replace_file

    def show(result: "Run") -> None:
        from ruleroute.output.run_format import show_run

        show_run(result)

    if junit or form in ("junit", "github"):
        from ruleroute.output.ci_formats import to_github, to_junit
    if form in ("junit", "github"):
        show_warnings(run)
        click.echo(to_junit(run) if form == "junit" else to_github(run))
    else:
        show_result(run, form, show)
    if junit:
        replace_file(junit, to_junit(run).encode())
