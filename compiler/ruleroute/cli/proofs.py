"""The commands that prove and test rules."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from ruleroute.cli.shared import (
    VERDICT,
    Shown,
    choice_options,
    formats,
    no_db_option,
    one_dialect,
    one_schema,
    server_version_option,
    show_result,
    show_warnings,
    source_options,
    unless_no_db,
)
from ruleroute.cli.strict import StrictCommand


def _options(given: dict[str, Any]) -> dict[str, Any]:
    return one_dialect(**one_schema(**unless_no_db(**given)))


def _show(
    result: Shown, form: str, text: Callable[[Shown], None], others: Mapping[str, Callable[[Shown], str]]
) -> None:
    if form in others:
        show_warnings(result)
        click.echo(others[form](result))
    else:
        show_result(result, form, text)


@click.command(cls=StrictCommand)
@choice_options
@source_options
@no_db_option
@formats("sarif", "github")
@server_version_option
def lint(rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Find rules that contradict each other, never fail, or add nothing."""
    from ruleroute import api
    from ruleroute.output.lint_format import lint_as_github, show_lint
    from ruleroute.output.sarif import lint_as_sarif
    from ruleroute.output.status_line import status

    with status() as progress:
        result = api.lint(rules, progress=progress, **_options(options))
    _show(result, form, show_lint, {"sarif": lint_as_sarif, "github": lint_as_github})
    sys.exit(0 if result.ok else VERDICT)


@click.command(cls=StrictCommand)
@click.option("--from", "from_rules", required=True, metavar="FILE|git:REV", help="The rules as they were.")
@click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice(["tightens", "loosens"], case_sensitive=False),
    help="Exit 1 if a table does so, or may.",
)
@click.option("--count/--no-count", default=True, help="With --db, count the real rows on each side.")
@source_options
@no_db_option
@formats("markdown")
@server_version_option
def diff(rules: tuple[Path, ...] | None, form: str, from_rules: str, **options: Any) -> None:
    """Show whether a change tightens or loosens the rules, with a row for each."""
    from ruleroute import api
    from ruleroute.output.diff_format import diff_as_markdown, show_diff
    from ruleroute.output.status_line import status

    with status() as progress:
        result = api.diff(rules, from_rules=from_rules, progress=progress, **_options(options))
    _show(result, form, show_diff, {"markdown": diff_as_markdown})
    sys.exit(0 if result.ok else VERDICT)


@click.command(cls=StrictCommand)
@choice_options
@source_options
@no_db_option
@formats("junit")
@server_version_option
def test(rules: tuple[Path, ...] | None, form: str, **options: Any) -> None:
    """Run each rule on its examples, and on rows at its boundaries."""
    from ruleroute import api
    from ruleroute.output.status_line import status
    from ruleroute.output.trial_format import show_trial, trial_as_junit

    with status() as progress:
        result = api.test(rules, progress=progress, **_options(options))
    _show(result, form, show_trial, {"junit": trial_as_junit})
    sys.exit(0 if result.ok else VERDICT)
