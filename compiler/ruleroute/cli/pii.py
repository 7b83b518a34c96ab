"""The commands that carry PII metadata through models, and validate it."""

import sys
from pathlib import Path
from typing import Any

import click

from ruleroute.cli.shared import (
    VERDICT,
    Command,
    formats,
    one_dialect,
    one_schema,
    show_result,
    show_warnings,
    source_options,
)
from ruleroute.cli.strict import StrictCommand


@click.group()
def pii() -> None:
    """Carry PII metadata through SQL models, and validate it."""


def _model_options(command: Command) -> Command:
    models = click.option(
        "--models",
        type=click.Path(path_type=Path),
        multiple=True,
        help="SQL file or folder, dbt project, or manifest.json.",
    )
    views = click.option(
        "--views", is_flag=True, help="The views of --db or --ddl too. Without models, they are read anyway."
    )
    return models(views(source_options(command)))


@pii.command(cls=StrictCommand)
@click.option("--write", is_flag=True, help="Apply the diff to the YAML.")
@click.option("--check", is_flag=True, help="Exit 1 if there is a diff.")
@_model_options
@formats("mermaid")
def propagate(form: str, check: bool, **options: Any) -> None:
    """Classify each column of the models by what it is made from."""
    from ruleroute import api
    from ruleroute.output.pii_format import show_propagation

    if check and options["write"]:
        raise click.UsageError("--check only looks, and --write changes the files. Give one of them.")
    result = api.pii_propagate(**one_dialect(**one_schema(**options)))
    if form == "mermaid":
        show_warnings(result)
        click.echo(result.mermaid, nl=False)
    else:
        show_result(result, form, show_propagation)
    sys.exit(VERDICT if check and result.stale else 0)


@pii.command(cls=StrictCommand)
@_model_options
@formats()
def validate(form: str, **options: Any) -> None:
    """Exit 1 if the metadata is incomplete, or at odds with the models."""
    from ruleroute import api
    from ruleroute.output.pii_format import show_validation

    result = api.pii_validate(**one_dialect(**one_schema(**options)))
    show_result(result, form, show_validation)
    sys.exit(0 if result.ok else VERDICT)
