"""The command line: a thin layer on the API. Everything else is imported late, to keep --help quick."""

import io
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

if TYPE_CHECKING:
    from ruleroute.model.results import Compilation, Derivation, Explanation, Run

VERDICT, BAD_INPUT, BROKEN = 1, 2, 3

Command = TypeVar("Command", bound=Callable[..., Any])
Result = TypeVar("Result", "Explanation", "Compilation", "Derivation", "Run")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from ruleroute.diagnostics import InputError, RunError

        try:
            return super().invoke(ctx)
        except InputError as error:
            count = len(error.diagnostics)
            _fail(f"{error}\n\n{count} errors." if count > 1 else str(error), BAD_INPUT)
        except RunError as error:
            _fail(f"error: {error}", BROKEN)
        except KeyboardInterrupt:
            _fail("error: interrupted; what was not yet committed is rolled back", BROKEN)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _fail(message: str, code: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(code)


def _shared_options(command: Command) -> Command:
    path = click.Path(path_type=Path)
    options = [
        click.option(
            "-r", "--rules", type=path, default="ruleroute.yml", show_default=True, help="Rule file or folder."
        ),
        click.option("--db", envvar="RULEROUTE_DB", metavar="URL", help="The database; or set RULEROUTE_DB."),
        click.option("--ddl", type=path, multiple=True, help="DDL file or folder, for use without a database."),
        click.option("--dialect", metavar="NAME", help="The engine: postgres or sqlserver."),
        click.option("--ddl-dialect", metavar="NAME", help="The DDL's engine, where that is another."),
        click.option("--encoding", metavar="NAME", help="The code page of DDL files that are not Unicode."),
        click.option("--keep-going", is_flag=True, help="Only warn of DDL that is not understood."),
        click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True),
    ]
    for option in reversed(options):
        command = option(command)
    return command


_store_schema = click.option(
    "--store-schema",
    default="ruleroute",
    envvar="RULEROUTE_STORE_SCHEMA",
    metavar="NAME",
    show_default=True,
    help="The schema for runs and findings.",
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ruleroute", message="ruleroute %(version)s")
def cli() -> None:
    """Write a data-quality rule once; enforce it as a constraint and as a set-based check.

    \b
    Exit codes: 0 done, 1 bad data, 2 wrong input, 3 the run broke.
    """


@cli.command()
def demo() -> None:
    """Tell the whole story on a throw-away PostgreSQL."""
    from importlib.metadata import entry_points

    entry_points(group="ruleroute.demo")["demo"].load()()


@cli.command()
@_shared_options
def explain(rules: Path, form: str, **schema: Any) -> None:
    """Show each rule's class and route, and why."""
    from ruleroute import api
    from ruleroute.output.text_format import show_explanation

    _show(api.explain(rules, **_one_schema(**schema)), form, show_explanation)


@cli.command("compile")
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where to write.")
@_shared_options
def compile_(out: Path, rules: Path, form: str, **schema: Any) -> None:
    """Write the constraints and the checks as SQL scripts."""
    from ruleroute import api
    from ruleroute.output.text_format import show_compilation

    _show(api.compile(rules, out=out, **_one_schema(**schema)), form, lambda done: show_compilation(done, out))


@cli.command()
@click.option("-o", "--out", type=click.Path(path_type=Path, dir_okay=False), help="Where to write; or to stdout.")
@click.option("--merge", is_flag=True, help="Add the new rules to that file, or to the rule file.")
@click.option("--force", is_flag=True, help="Replace that file.")
@click.option("--schema", "schemas", multiple=True, metavar="PATTERN", help="Only these schemas.")
@click.option("--table", "tables", multiple=True, metavar="PATTERN", help="Only these tables.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Not these tables.")
@click.option("--source-schema", metavar="NAME", help="Give each table a source of its name in this schema.")
@_shared_options
def derive(out: Path | None, rules: Path, form: str, ddl_dialect: str | None, **options: Any) -> None:
    """Write the E rules that a schema already enforces."""
    from ruleroute import api
    from ruleroute.output.text_format import describe_derivation

    out = out or (rules if options["merge"] else None)
    options = _one_schema(**options) | {"dialect": ddl_dialect or options["dialect"]}
    if not options["ddl"]:
        options["db"] = _database(options["db"], (), options["dialect"])

    def show(derivation: "Derivation") -> None:
        if out is None:
            click.echo(derivation.text.encode(), nl=False)
        click.echo(describe_derivation(derivation, out), err=out is None)

    _show(api.derive(out=out, **options), form, show)


@cli.command()
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@_shared_options
@click.option("--no-store", is_flag=True, help="Only count. Works on a read-only connection.")
@_store_schema
def check(tables: tuple[str, ...], rules: Path, form: str, no_store: bool, store_schema: str, **schema: Any) -> None:
    """Run the checks and store the findings."""
    from ruleroute import api

    db = _database(**schema)
    _finish(api.check(rules, db=db, tables=tables, store=not no_store, store_schema=store_schema), form)


@cli.command()
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@_shared_options
@_store_schema
def load(tables: tuple[str, ...], rules: Path, form: str, store_schema: str, **schema: Any) -> None:
    """Check, then insert the rows that have no E finding."""
    from ruleroute import api

    _finish(api.load(rules, db=_database(**schema), tables=tables, store_schema=store_schema), form)


def _one_schema(db: str | None, ddl: tuple[Path, ...], **others: Any) -> dict[str, Any]:
    """--ddl on the command line outranks a database that only the environment names."""
    if ddl and click.get_current_context().get_parameter_source("db") is click.core.ParameterSource.ENVIRONMENT:
        db = None
    if db and ddl:
        click.echo("warning: --ddl is not read, because the database is", err=True)
    return {"db": db or None, "ddl": ddl, **others}


def _database(db: str | None, ddl: tuple[Path, ...], dialect: str | None, **ddl_options: Any) -> str:
    from ruleroute.dialect import installed
    from ruleroute.project import chosen_engine

    url = db or next(filter(None, (engine.ambient_url() for engine in installed().values())), None)
    if url is None:
        raise click.UsageError("Name the database with --db postgresql://user@host/database, or RULEROUTE_DB.")
    chosen_engine(url, dialect)
    if ddl:
        click.echo("warning: --ddl is not read, because the database is", err=True)
    return url


def _show(result: Result, form: str, show_text: Callable[[Result], None]) -> None:
    from ruleroute.output.json_format import to_json

    for warning in result.warnings:
        click.echo(f"{warning}\n", err=True)
    if form == "json":
        click.echo(to_json(result))
    else:
        show_text(result)


def _finish(run: "Run", form: str) -> None:
    from ruleroute.output.text_format import show_run

    _show(run, form, show_run)
    sys.exit(0 if run.ok else VERDICT)


def main() -> None:
    # A scheduler's SIGTERM should clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="ruleroute")
    except Exception as error:
        if os.environ.get("RULEROUTE_DEBUG"):
            raise
        # Python's own exit code would be 1, which a pipeline takes for a verdict on the data.
        _fail(f"error: ruleroute has a bug: {error!r}\n  Set RULEROUTE_DEBUG=1 to see where.", BROKEN)
