"""Puts rule changes beside the model changes that Alembic's autogenerate has found."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from alembic.autogenerate import renderers
from alembic.autogenerate.api import AutogenContext
from alembic.operations import ops
from alembic.util import CommandError

from ruleroute.diagnostics import InputError, RulerouteError
from ruleroute.engine.ddl import Ddl
from ruleroute.migrations.alembic.mentions import blamed, refuse_mentions, refuse_retyping
from ruleroute.migrations.alembic.merging import leave_to_rules, needs_models_first, take_late
from ruleroute.migrations.alembic.models import ModelChanges
from ruleroute.migrations.alembic.settings import Settings, configure
from ruleroute.migrations.alembic.source import Source, source
from ruleroute.migrations.plan.rollout import Coder, Migration
from ruleroute.migrations.plan.sequence import Sequenced
from ruleroute.migrations.python_code import comment
from ruleroute.model.results import Conflict
from ruleroute.project import chosen_engine, open_project

log = logging.getLogger("alembic.ruleroute")

_AFTER_MODELS = (
    "The rules' steps commit the model changes before them, so this revision cannot be run again if a step fails.",
    "If old rows may break a rule, make the model changes in a revision of their own first.",
)


@dataclass(repr=False)
class RulesOp(ops.MigrateOperation):
    source: Source
    titles: Sequence[str]
    notes: Sequence[str] = ()

    def reverse(self) -> "RulesOp":
        back = replace(self.source, upgrades=self.source.downgrades, downgrades=self.source.upgrades)
        return RulesOp(back, self.titles)

    def to_diff_tuple(self) -> tuple[str, ...]:
        return ("ruleroute", *self.titles)


@dataclass(repr=False)
class ConflictsOp(ops.MigrateOperation):
    """It changes nothing, and keeps `alembic check` from passing."""

    conflicts: Sequence[Conflict]

    def reverse(self) -> "ConflictsOp":
        return ConflictsOp(())

    @property
    def messages(self) -> list[str]:
        return [f"{conflict.table}: {conflict.message}. {conflict.remedy}".rstrip() for conflict in self.conflicts]

    def to_diff_tuple(self) -> tuple[str, ...]:
        return ("ruleroute", *self.messages)


@renderers.dispatch_for(RulesOp)
def _render_steps(context: AutogenContext, operation: RulesOp) -> list[str]:
    if operation.source.imports:
        context.imports.add(operation.source.imports)
    # Alembic's printer indents by what it takes for Python's blocks. It passes over a text that starts as a comment.
    lines = [*map(comment, operation.notes), *operation.source.upgrades]
    if not lines[0].startswith("#"):
        lines.insert(0, comment("Written by ruleroute."))
    return ["\n".join(lines)]


@renderers.dispatch_for(ConflictsOp)
def _render_conflicts(context: AutogenContext, operation: ConflictsOp) -> list[str]:
    if not operation.conflicts:
        return []
    notes = [comment(f"Not settled by this revision: {message}") for message in operation.messages]
    return ["\n".join([*notes, "pass"])]


def add_rule_changes(context: AutogenContext, upgrade: ops.UpgradeOps) -> None:
    if context.connection is None:
        return
    try:
        settings = configure(**{key: value for key, value in context.opts.items() if key.startswith("ruleroute_")})
        url = settings.db or context.connection.engine.url.render_as_string(hide_password=False)
        engine = chosen_engine(url, None)
        assert engine
        models = ModelChanges(context, upgrade, context.dialect.default_schema_name or engine.default_schema)
        migration, order, coder = _plan(settings, url, models)
    except RulerouteError as error:
        raise CommandError(f"ruleroute: {error}") from None
    changes = migration.changes
    leave_to_rules(models, changes, settings.store_schema)
    if steps := [step for action in order.actions for step in action.steps]:
        titles = [coder.loops.shown(step.title) for step in steps]
        for title in titles:
            log.info("Detected rule change: %s", title)
        written = source(coder.code(steps, order.rollback), order.rollout, context.migration_context.script)
        operation = RulesOp(written, titles)
        if needs_models_first(models, changes):
            if any(step.scans for step in steps):
                log.warning("%s", " ".join(_AFTER_MODELS))
                operation.notes = _AFTER_MODELS
            late = take_late(models, changes)  # a constraint must go before its column, and come back after it
            upgrade.ops += [operation, *late]
        else:
            # The steps commit as they go. Should one fail, no model change is committed that a rerun would trip over.
            upgrade.ops.insert(0, operation)
    if changes.conflicts:
        upgrade.ops.insert(0, ConflictsOp(changes.conflicts))


def _plan(settings: Settings, url: str, models: ModelChanges) -> tuple[Migration, Sequenced, Coder]:
    try:
        with open_project(
            settings.rules, url, Ddl(), purpose="script", server=settings.server, amend=models.amend
        ) as project:
            refuse_mentions(project, models.removed(), models.tables)
            known = models.models()
            migration = project.plan(settings.allow_drop, known)
            refuse_retyping(project, models.retyped, migration.changes)
            order, coder = project.planner(known).for_revision(migration, settings.allow_drop)
    except InputError as error:
        if meant := blamed(str(error), models.removed()):
            message = (
                f"the models drop or rename {', '.join(meant)}, which the rules still mention. Change the rules too."
            )
            raise CommandError(f"ruleroute: {message}\n\n{error}") from None
        raise
    migration.warn_of_hazards(project.found)
    for warning in project.warnings:
        log.warning("%s", warning)
    return migration, order, coder
