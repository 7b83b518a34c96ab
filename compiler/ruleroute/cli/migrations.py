"""The commands that bring a schema in line with the rules."""

import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleroute.cli.shared import (
    VERDICT,
    Command,
    agrees,
    database,
    database_options,
    formats,
    one_schema,
    rules_option,
    server_version_option,
    shared_options,
    show_result,
    show_warnings,
    store_schema_option,
    yes_option,
)
from ruleroute.cli.strict import StrictCommand

if TYPE_CHECKING:
    from ruleroute.model.results import Adoption, Plan

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}


def _planning_options(command: Command) -> Command:
    allow = click.option("--allow-drop", multiple=True, metavar="NAME", help="Let this constraint be dropped.")
    online = click.option("--online", is_flag=True, help="On SQL Server, build online, which not every edition can.")
    return _older(allow(online(server_version_option(command))))


_older = click.option("--from", "from_rules", metavar="FILE|git:REV", help="The rules that the schema follows now.")
_count = click.option("--count/--no-count", default=True, help="Count the old rows that new constraints refuse.")
_sql = click.option("--sql", is_flag=True, help="Show each step's SQL too.")


def _duration(context: click.Context, parameter: click.Parameter, value: str) -> float:
    if not (written := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|min|h)", value)):
        raise click.BadParameter("write a time with its unit, such as 500ms, 30s or 5m")
    return float(written[1]) * _SECONDS[written[2]]


def _waiting_options(command: Command) -> Command:
    time = partial(click.option, show_default=True, callback=_duration, metavar="TIME")
    lock_timeout = time("--lock-timeout", default="500ms", help="How long one try may hold up other sessions.")
    max_wait = time("--max-wait", default="30s", help="How long to keep trying for a step's lock.")
    decorated: Command = lock_timeout(max_wait(command))
    return decorated


@click.command("compile", cls=StrictCommand)
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where to write.")
@_planning_options
@shared_options
def compile_(out: Path, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Write the constraints and the checks as SQL scripts."""
    from ruleroute import api
    from ruleroute.output.text_format import show_compilation

    show_result(api.compile(rules, out=out, **one_schema(**options)), form, lambda done: show_compilation(done, out))


@click.command(cls=StrictCommand)
@click.option("--check", is_flag=True, help="Exit 1 unless the schema follows the rules.")
@_sql
@_count
@_planning_options
@shared_options
def plan(check: bool, sql: bool, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """List the steps from a database, DDL or older rules to these rules."""
    from ruleroute import api
    from ruleroute.output.plan_format import show_plan

    planned = api.plan(rules, **_start(options))
    show_result(planned, form, lambda shown: show_plan(shown, sql=sql))
    sys.exit(VERDICT if check and planned.drift else 0)


@click.command(cls=StrictCommand)
@yes_option
@click.option("--quarantine", is_flag=True, help="First move old rows that break a rule into ruleroute's schema.")
@_waiting_options
@_sql
@_count
@_planning_options
@rules_option
@database_options
@formats()
@store_schema_option
def apply(yes: bool, sql: bool, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Run the plan on the database, after asking."""
    from ruleroute import api
    from ruleroute.output.plan_format import show_application, show_plan

    db = database(options.pop("db"), options.pop("dialect"))

    def confirm(planned: "Plan") -> bool:
        show_warnings(planned)
        show_plan(planned, sql=sql, stderr=form == "json")
        if yes or not planned.steps:
            return True
        if options["quarantine"] and any(step.scans and step.violations != 0 for step in planned.steps):
            return agrees("Move the rows that break a rule into quarantine, and run these steps?")
        return agrees("Run these steps?")

    done = api.apply(rules, db=db, confirm=confirm, progress=lambda line: click.echo(line, err=True), **options)
    show_result(done, form, show_application, warned=True)
    sys.exit(0 if done.ok else VERDICT)


@click.command(cls=StrictCommand)
@yes_option
@_waiting_options
@_older
@server_version_option
@rules_option
@database_options
@formats()
def adopt(yes: bool, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Mark the existing constraints that the rules call for as this project's, after asking."""
    from ruleroute import api
    from ruleroute.output.plan_format import show_adoption, show_candidates

    db = database(options.pop("db"), options.pop("dialect"))

    def confirm(planned: "Adoption") -> bool:
        show_warnings(planned)
        show_candidates(planned.adopted, stderr=form == "json")
        if yes or not planned.adopted:
            return True
        return agrees("From then on, changing a rule changes its constraint. Adopt these?")

    done = api.adopt(rules, db=db, confirm=confirm, progress=lambda line: click.echo(line, err=True), **options)
    show_result(done, form, show_adoption, warned=True)
    sys.exit(0 if done.ok else VERDICT)


def _severity_options(command: Command) -> Command:
    return click.argument("rule")(_sql(_count(server_version_option(shared_options(command)))))


@click.command(cls=StrictCommand)
@_severity_options
def promote(sql: bool, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Make RULE, or TABLE.RULE, an E rule in its file, and show the plan."""
    from ruleroute import api
    from ruleroute.output.plan_format import show_severity_change

    show_result(api.promote(rules, **one_schema(**options)), form, partial(show_severity_change, sql=sql))


@click.command(cls=StrictCommand)
@click.option(
    "--to", type=click.Choice(["W", "I"], case_sensitive=False), default="W", metavar="W|I", show_default=True
)
@_severity_options
def demote(sql: bool, rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Make RULE, or TABLE.RULE, a W or I rule in its file, and show the plan."""
    from ruleroute import api
    from ruleroute.output.plan_format import show_severity_change

    show_result(api.demote(rules, **one_schema(**options)), form, partial(show_severity_change, sql=sql))


@click.command(cls=StrictCommand)
@click.option("-m", "--message", required=True, help="What the change is for.")
@click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    envvar="ALEMBIC_CONFIG",
    default="alembic.ini",
    show_default=True,
    help="Alembic's configuration.",
)
@click.option("-n", "--name", "section", default="alembic", metavar="SECTION", help="The section of that file.")
@click.option("--head", default="head", metavar="REVISION", help="The head to build on, where there are several.")
@click.option("--adopt", is_flag=True, help="Only mark the existing constraints that the rules call for.")
@_planning_options
@shared_options
def revision(rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Write the plan as Alembic revisions."""
    from ruleroute import api
    from ruleroute.engine.registry import ambient_url
    from ruleroute.output.plan_format import show_revisions

    if options["adopt"] and not options["ddl"]:  # older rules cannot stand in for the database
        options["db"] = options["db"] or ambient_url()
    else:
        options = _start(options)
    show_result(api.revision(rules, **options), form, show_revisions)


def _start(options: dict[str, Any]) -> dict[str, Any]:
    """With nothing else to compare the rules with, the engine's own variables may name a database."""
    from ruleroute.engine.registry import ambient_url

    options = one_schema(**options)
    if options["db"] or options["ddl"] or options["from_rules"]:
        return options
    return options | {"db": ambient_url()}
