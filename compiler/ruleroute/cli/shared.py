"""What the commands share: options, the choice of a database, and how a result is printed."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

if TYPE_CHECKING:
    from ruleroute.model.results import Result

VERDICT = 1
BAD_INPUT = 2
BROKEN = 3

_WEBHOOK = "RULEROUTE_WEBHOOK"

Command = TypeVar("Command", bound=Callable[..., Any])
Shown = TypeVar("Shown", bound="Result")


def fail(message: str, code: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(code)


def formats(*further: str) -> Callable[[Command], Command]:
    choices = click.Choice(["text", "json", *further])
    return click.option("--format", "form", type=choices, default="text", show_default=True)


def shared_options(command: Command) -> Command:
    return source_options(formats()(command))


def choice_options(command: Command) -> Command:
    command = click.option("--exclude", multiple=True, metavar="PATTERN", help="Not these tables.")(command)
    command = click.option("--table", "tables", multiple=True, metavar="PATTERN", help="Only these tables.")(command)
    return click.option("--schema", "schemas", multiple=True, metavar="PATTERN", help="Only these schemas.")(command)


def database_options(command: Command) -> Command:
    db = click.option("--db", envvar="RULEROUTE_DB", metavar="URL", help="The database; or set RULEROUTE_DB.")
    dialect = click.option("--dialect", metavar="NAME", help="The engine: postgres, sqlserver, duckdb or spark.")
    return db(dialect(command))


def source_options(command: Command) -> Command:
    """For the commands that take the schema from a database or from DDL."""
    path = click.Path(path_type=Path)
    options = [
        click.option("--ddl", type=path, multiple=True, help="DDL file or folder, for use without a database."),
        click.option("--ddl-dialect", metavar="NAME", help="The DDL's engine, where that is another."),
        click.option("--encoding", metavar="NAME", help="The code page of DDL that is not Unicode."),
        click.option("--keep-going", is_flag=True, help="Only warn of DDL that is not understood."),
    ]
    for option in reversed(options):
        command = option(command)
    return rules_option(database_options(command))


def rules_option(command: Command) -> Command:
    rules = click.option(
        "-r",
        "--rules",
        type=click.Path(path_type=Path),
        multiple=True,
        help="Rule file or folder; repeatable. By default ruleroute.yml or ruleroute.yaml.",
    )
    variables = click.option("--var", "vars", multiple=True, metavar="NAME=VALUE", help="Set one of the rules' `vars`.")
    schemas = click.option("--schema-map", multiple=True, metavar="OLD=NEW", help="Rename a schema of the rules.")
    return rules(variables(schemas(command)))


no_db_option = click.option("--no-db", is_flag=True, help="Read no database, though RULEROUTE_DB names one.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
tables_argument = click.argument("tables", nargs=-1, metavar="[TABLE]...")
server_version_option = click.option(
    "--server-version", type=int, metavar="VERSION", help="The server to write for, such as 15 or 2022."
)
store_schema_option = click.option(
    "--store-schema",
    default="ruleroute",
    envvar="RULEROUTE_STORE_SCHEMA",
    metavar="NAME",
    show_default=True,
    help="The schema for runs and findings.",
)


def notify_options(command: Command) -> Command:
    remind = click.option("--remind-after", metavar="TIME", help="With --notify: post what still fails again; 7d.")
    said = f"Post what has changed to {_WEBHOOK}_<OWNER>, or else {_WEBHOOK}."
    return click.option("--notify", is_flag=True, help=said)(remind(command))


def webhooks(is_wanted: bool) -> dict[str, str] | None:
    """The URLs in the environment, by owner."""
    if not is_wanted:
        return None
    urls = {}
    for name, url in os.environ.items():
        if name == _WEBHOOK or name.startswith(f"{_WEBHOOK}_"):
            owner = name.removeprefix(_WEBHOOK).removeprefix("_")
            urls[owner or "*"] = url
    return urls


def is_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


def typed_db(db: str | None) -> str | None:
    """None for a database that only the environment names."""
    return db if is_typed("db") else None


def unless_no_db(db: str | None, no_db: bool, **others: Any) -> dict[str, Any]:
    if no_db and typed_db(db):
        raise click.UsageError("--db names a database, and --no-db says to read none. Give one of them.")
    return {"db": None if no_db else db, **others}


def one_schema(db: str | None, ddl: tuple[Path, ...], **others: Any) -> dict[str, Any]:
    """--ddl or --from on the command line outranks a database that only the environment names."""
    offline = ddl or others.get("from_rules")
    return {"db": typed_db(db) if offline else db, "ddl": ddl, **others}


def one_dialect(dialect: str | None, ddl_dialect: str | None, **others: Any) -> dict[str, Any]:
    """For the commands that translate nothing, so that the DDL's engine is the engine."""
    if dialect and ddl_dialect and dialect != ddl_dialect:
        raise click.UsageError(
            "This command works in the DDL's own dialect. Give --dialect or --ddl-dialect, not both."
        )
    if ddl_dialect and others["db"]:
        raise click.UsageError(
            "--ddl-dialect is for DDL, and the database is read instead. Leave it out, or give --ddl."
        )
    return {"dialect": ddl_dialect or dialect, **others}


def with_database(db: str | None, dialect: str | None, **others: Any) -> dict[str, Any]:
    return {"db": database(db, dialect), **others}


def with_any_database(db: str | None, dialect: str | None, **others: Any) -> dict[str, Any]:
    """None where no database is named. --ddl or --dialect duckdb outranks one that only the environment names."""
    from ruleroute.engine import registry

    is_embedded = dialect == registry.EMBEDDED and not (db or "").startswith(dialect)
    if (others.get("ddl") or is_embedded) and not is_typed("db"):
        db = None
    elif db or dialect or registry.ambient_url():
        db = database(db, dialect)
    elif "RULEROUTE_DB" in os.environ:
        raise click.UsageError("RULEROUTE_DB is empty, as from a missing secret. Give it a value, or unset it.")
    if db is None and dialect not in (None, registry.EMBEDDED):
        raise click.UsageError(
            "--dialect names the engine that runs the checks. For that of the DDL, give --ddl-dialect."
        )
    return {"db": db, **others}


def database(db: str | None, dialect: str | None) -> str:
    """It must be of the `dialect`, if one is given."""
    from ruleroute.engine.registry import ambient_url
    from ruleroute.project import chosen_engine

    url = db or ambient_url()
    if url is None:
        raise click.UsageError("Name the database with --db postgresql://user@host/database, or RULEROUTE_DB.")
    chosen_engine(url, dialect)
    return url


def show_result(result: Shown, form: str, show_text: Callable[[Shown], None], *, warned: bool = False) -> None:
    from ruleroute.output.json_format import to_json

    if not warned:
        show_warnings(result)
    if form == "json":
        click.echo(to_json(result))
    else:
        show_text(result)


def show_warnings(result: "Result") -> None:
    for warning in result.warnings:
        click.echo(f"{warning}\n", err=True)


def agrees(question: str) -> bool:
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    if not (answer := sys.stdin.readline()):
        click.echo(err=True)
        raise click.UsageError("There is nobody to ask. To go ahead unasked, add --yes.")
    return answer.strip().lower() in ("y", "yes")
