"""The command line: a thin layer on the API. Everything else is imported late, to keep --help quick."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Any

import click

from ruleroute.cli import audits, exchange, migrations, monitoring, pii, proofs, rules, runs, stored
from ruleroute.cli.shared import BAD_INPUT, BROKEN, fail
from ruleroute.cli.strict import StrictCommand


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from ruleroute.diagnostics import InputError, RunError

        try:
            return super().invoke(ctx)
        except InputError as error:
            message = str(error)
            if len(error.diagnostics) > 1:
                message += f"\n\n{len(error.diagnostics)} errors."
            fail(message, BAD_INPUT)
        except RunError as error:
            fail(f"error: {error}", BROKEN)
        except KeyboardInterrupt:
            fail("error: interrupted; what was not yet committed is rolled back", BROKEN)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ruleroute", message="ruleroute %(version)s")
def cli() -> None:
    """Write a data-quality rule once; enforce it as a constraint and as a set-based check.

    \b
    Exit codes: 0 done, 1 bad data or drift, 2 wrong input, 3 the run broke.
    """


@cli.command(cls=StrictCommand)
def demo() -> None:
    """Tell the whole story on a throw-away PostgreSQL."""
    from importlib.metadata import entry_points

    entry_points(group="ruleroute.demo")["demo"].load()()


for _command in (
    rules.explain,
    proofs.lint,
    proofs.diff,
    proofs.test,
    rules.derive,
    audits.audit,
    exchange.import_,
    exchange.export,
    migrations.compile_,
    migrations.plan,
    migrations.apply,
    migrations.revision,
    migrations.adopt,
    migrations.promote,
    migrations.demote,
    runs.check,
    runs.load,
    stored.findings,
    stored.dismiss,
    stored.forget,
    monitoring.status,
    monitoring.accept,
    stored.history,
    monitoring.report,
    stored.prune,
    pii.pii,
):
    cli.add_command(_command)


def main() -> None:
    # A command builds trees that it keeps to its end, and the collector would go through them again and again.
    gc.set_threshold(1_000_000, 50, 100)
    atexit.register(gc.freeze)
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
        fail(f"error: ruleroute has a bug: {error!r}\n  Set RULEROUTE_DEBUG=1 to see where.", BROKEN)
