"""The command that audits a schema."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from ruleroute.cli.shared import (
    VERDICT,
    choice_options,
    formats,
    is_typed,
    one_dialect,
    one_schema,
    server_version_option,
    show_result,
    show_warnings,
    source_options,
)
from ruleroute.cli.strict import StrictCommand

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command(cls=StrictCommand)
@click.option("--data", is_flag=True, help="Read the rows too: read-only, and within the time limit.")
@click.option("--time-limit", type=float, default=60, show_default=True, metavar="SECONDS", help="For --data.")
@click.option(
    "--queries",
    multiple=True,
    type=click.Path(path_type=Path),
    help="The application's SQL, for its joins: a file, a log or a folder.",
)
@click.option("--all", "in_full", is_flag=True, help="Show every finding and fix, low confidence included.")
@click.option("--code", "codes", multiple=True, metavar="CODE", help="Only findings of this code.")
@click.option(
    "--group", "groups", multiple=True, metavar="NAME", help="Only findings of this group, with its whole fix."
)
@click.option("--write", type=_FILE, help="Add the proposals to this rule file, as W rules.")
@click.option("--fail-on", multiple=True, metavar="WHAT", help="Exit 1 on findings of a code, or from a confidence up.")
@click.option("--baseline", type=_FILE, help="The findings in this file do not count.")
@click.option("--update-baseline", is_flag=True, help="Write today's findings into that file.")
@choice_options
@source_options
@formats("sarif")
@server_version_option
def audit(rules: tuple[Path, ...] | None, form: str, in_full: bool, **options: Any) -> None:
    """Find the constraints that are missing, weak or wrong."""
    from ruleroute import api
    from ruleroute.engine.registry import ambient_url
    from ruleroute.output.audit_format import show_audit
    from ruleroute.output.sarif import to_sarif
    from ruleroute.output.status_line import status

    if is_typed("time_limit") and not options["data"]:
        raise click.UsageError("--time-limit is for reading rows. Add --data, or leave it out.")
    options = one_dialect(**one_schema(**options))
    if not options["db"]:
        options["db"] = None if options["ddl"] else ambient_url()
    for name in ("codes", "fail_on"):
        if options[name]:
            options[name] = [word.strip().lower() for given in options[name] for word in given.split(",")]
    with status() as progress:
        result = api.audit(rules, progress=progress, **options)
    if form == "sarif":
        show_warnings(result)
        click.echo(to_sarif(result))
    else:
        whole = in_full or bool(options["groups"])
        with_minor = bool(options["codes"] or result.blocking)
        as_text = partial(show_audit, with_low=in_full, with_minor=with_minor, written_to=options["write"])
        show_result(result, form, partial(as_text, in_full=whole))
    sys.exit(0 if result.ok else VERDICT)
