"""Opens what every command starts from: the rules, routed against the best schema at hand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ruleroute.diagnostics import Diagnostics, InputError, Place, RunError, discretion, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import HoldsConstraints, Migrates
from ruleroute.engine.ddl import Ddl, read_schema
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.registry import Server
from ruleroute.engine.session import Session
from ruleroute.files import RuleFile, TextFile, name_of
from ruleroute.migrations.plan.matching import Matcher
from ruleroute.migrations.plan.owners import Owners
from ruleroute.model.conditions import ForeignKey, all_expressions
from ruleroute.model.expression import Op
from ruleroute.model.moving import renamed_schemas
from ruleroute.model.names import TableName
from ruleroute.model.orm import Models
from ruleroute.model.patterns import Scope
from ruleroute.model.routes import RoutedTable
from ruleroute.model.rules import Ignore, RuleSet
from ruleroute.model.schema import Schema
from ruleroute.routing.router import route_rules
from ruleroute.rules.file.git import folder_label
from ruleroute.rules.file.older import read_older
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.rules.file.rulebook import Rulebook

if TYPE_CHECKING:
    from ruleroute.migrations.plan.rollout import Migration, Planner

# A script, or a revision, is a plan that is run later and perhaps elsewhere.
Purpose = Literal["read", "plan", "script", "apply", "run", "audit", "export", "test"]


@dataclass(frozen=True)
class Project:
    written_in: Dialect
    engine: Dialect
    schema: Schema
    tables: Sequence[RoutedTable]
    session: Session | None
    found: Diagnostics
    older: Sequence[RoutedTable]
    matcher: Matcher
    ignores: Sequence[Ignore]
    # As it is written, with the tables that are only described, and without what the command line says.
    rule_set: RuleSet
    ddl: Ddl
    # That of the schema's constraints.
    schema_dialect: Dialect
    # In a run without a database, `schema` has only the run's tables, and this is all that the DDL has.
    whole_ddl: Schema | None = None
    rulebook: Rulebook | None = None
    older_scopes: Sequence[Scope] = ()

    def require_matches(self, purpose: str, *, finds_tenants: bool = False) -> None:
        """With no schema at hand, it is not known what a pattern stands for."""
        for scope in self.rule_set.scopes if self.schema.origin == "none" else ():
            if scope.table.is_pattern or (scope.is_pattern and not finds_tenants):
                said = f"{purpose} has to see which tables match {scope}"
                raise refusal(said, remedy="Give --db URL, or name DDL as the rule file's `ddl`.")

    def plan(self, allow_drop: Sequence[str], models: Models | None = None) -> "Migration":
        """With `models` it is for a revision, which other databases will run too."""
        migration = self.planner(models).migration(allow_drop)
        self.found.raise_errors()
        return migration

    def planner(self, models: Models | None = None) -> "Planner":
        from ruleroute.migrations.plan.rollout import Planner

        matcher = replace(self.matcher, models=models or Models())
        engine = HoldsConstraints.of(self.engine)
        rollout_for = partial(engine.rollout, discreet=self.rule_set.has_marks, portable=models is not None)
        rule_set = replace(self.rule_set, scopes=(*self.rule_set.scopes, *self.older_scopes))
        return Planner(self.tables, self.older, matcher, rollout_for, rule_set, self.found)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(map(str, self.found.warnings))


@contextmanager
def open_project(
    rules: RuleFiles,
    db: str | None,
    ddl: Ddl,
    dialect: str | None = None,
    *,
    purpose: Purpose = "read",
    server: Server = Server(),  # noqa: B008 - frozen
    older: str | Sequence[Path] | None = None,
    edited: TextFile | None = None,
    amend: Callable[[Schema, Dialect], Schema] = lambda schema, engine: schema,
    complete: Callable[[RuleSet, Session, Dialect, Diagnostics], RuleSet] = lambda rule_set, *_: rule_set,
) -> Iterator[Project]:
    """Raises InputError with every fault of the rules, those that only the schema shows included.

    `edited` stands for the rule file of its name. `amend` adds what the schema is about to gain by other means,
    and `complete` what the command line says of the tables.
    """
    found = Diagnostics()
    chosen = chosen_engine(db, dialect)
    rulebook = read_rulebook(rules, chosen, found, edited, insists=older is None)
    written_in = registry.named(rulebook.head.dialect if rules or not chosen else chosen.name)
    engine = reader = server.running(chosen or written_in)
    with ExitStack() as stack:
        session = None
        try:
            refuse_unread(ddl, db, is_read=bool(ddl.paths or rulebook.head.ddl))
            old_book = None
            if older is not None and rules:
                old_book = read_older(older, rules, engine, found)
                rulebook.report_unused(rules.overrides, found, old_book)
            if db is not None:
                session = stack.enter_context(engine.connect(db))
                if purpose == "apply":
                    stack.enter_context(Migrates.of(session).excluding_other_migrations())
                written, old_set = _matched(rulebook, old_book, rulebook.catalog(session, old_book), written_in)
                rule_set = complete(written, session, engine, found)
                if rules:
                    _warn_of_tables_without_rules(rule_set, rules.paths[0], found)
                named = _tables_named(rule_set, engine) | _tables_named(old_set, engine)
                key = registry.name_key(written_in, engine)
                keys = {key(str(name)) for name in named}
                actual = session.read_schema(
                    lambda name: purpose == "audit" or key(str(name)) in keys, related=purpose != "read"
                )
            else:
                reader = registry.named(ddl.dialect) if ddl.dialect else engine
                ddl = replace(ddl, paths=ddl.paths or rulebook.head.ddl)
                actual = read_schema(ddl, reader, reader.default_schema, found)
                actual = _also_in(actual, reader.default_schema, engine.default_schema)
                actual = renamed_schemas(actual, rulebook.head.renames)
                written, old_set = _matched(rulebook, old_book, actual, written_in)
                rule_set = written
        except InputError as error:
            found.add(*error.diagnostics)
            found.raise_errors()
        except RunError:
            found.raise_errors()  # a faulty rule file is the first thing to fix
            raise
        if purpose == "script" and server.version:
            actual = HoldsConstraints.of(engine).on_version(actual, server.version)
        schema = amend(actual, engine)
        active = tuple(spec for spec in rule_set.tables if not spec.only_described or purpose == "export")
        tables = route_rules(
            replace(rule_set, tables=active), schema, written_in, engine, found, insists=purpose != "test"
        )
        for table in tables:
            if session and table.name in actual.tables and schema is actual:
                found.add(*session.verify(table.name, (*table.rules, *table.batch_rules)))
        found.raise_errors()
        # An older rule that no longer fits the schema has lost its constraint along with its column.
        old_tables = route_rules(old_set, schema, registry.named(old_set.dialect), engine, Diagnostics())
        owners = Owners.of(written.tables, folder_label, records_folder=purpose != "script")
        matched = schema if reader.name == engine.name else _bare(schema)
        matcher = Matcher(matched, engine, session, owners)
        with discretion(wanted=written.has_marks):
            yield Project(
                written_in,
                engine,
                schema,
                tables,
                session,
                found,
                old_tables,
                matcher,
                rule_set.ignores,
                written,
                ddl,
                engine,
                rulebook=rulebook,
                older_scopes=old_set.scopes,
            )


def _matched(
    rulebook: Rulebook, older: Rulebook | None, schema: Schema, written_in: Dialect
) -> tuple[RuleSet, RuleSet]:
    """Both for the same tables. The older rules may have a pattern for tables that are gone."""
    others = []
    if older and schema.origin == "none":
        others = [*rulebook.named, *rulebook.stand_ins, *older.named, *older.stand_ins]
    old_set = older.matched(schema, others, insists=False) if older else RuleSet(written_in.name, ())
    return replace(rulebook.matched(schema, others), dialect=written_in.name), old_set


def _warn_of_tables_without_rules(rule_set: RuleSet, file: RuleFile, found: Diagnostics) -> None:
    for spec in rule_set.tables:
        if spec.source and not spec.place:
            said = f"{spec.name} is not in the rule file, so only the target's constraints were checked"
            found.warn(said, Place(name_of(file)))


def refuse_unread(ddl: Ddl, db: str | None, *, is_read: bool) -> None:
    """What is said of DDL must not go unheard. `is_read` tells whether there is any to read, without a database."""
    if db is not None and ddl.paths:
        raise refusal("--db and --ddl both give the schema", remedy="Leave out one.")
    options = {"--ddl-dialect": ddl.dialect, "--encoding": ddl.encoding, "--keep-going": ddl.keep_going}
    given = next((option for option, value in options.items() if value), None)
    if given and db is not None:
        raise refusal(f"{given} is for DDL, and the database is read instead", remedy="Leave it out, or give --ddl.")
    if given and not is_read:
        raise refusal(f"{given} is for DDL, and there is none", remedy="Leave it out, or give --ddl.")


def _also_in(schema: Schema, theirs: str, ours: str) -> Schema:
    """What another engine's DDL has in its default schema is found in this one's too."""
    twins = {
        TableName(ours, name.name): table for name, table in schema.tables.items() if name.schema == theirs != ours
    }
    if not twins:
        return schema
    tables = {name: replace(table, name=name) for name, table in twins.items()}
    tables.update(schema.tables)
    return replace(schema, tables=tables, names=schema.names | twins.keys())


def _bare(schema: Schema) -> Schema:
    """Another engine's DDL gives the types, but says nothing of which constraints this one has."""
    tables = {
        name: replace(table, constraints=(), columns={n: replace(c, not_null=False) for n, c in table.columns.items()})
        for name, table in schema.tables.items()
    }
    return replace(schema, tables=tables)


def chosen_engine(db: str | None, dialect: str | None) -> Dialect | None:
    connected = registry.for_url(db) if db is not None else None
    named = registry.named(dialect) if dialect else None
    if connected and named and connected.name != named.name:
        raise refusal(
            f"the dialect is {named.name}, but the database is {connected.title}",
            remedy="Leave out one of --dialect and --db (or RULEROUTE_DB).",
        )
    return connected or named


def _tables_named(rule_set: RuleSet, engine: Dialect) -> set[TableName]:
    names = set()
    for table in rule_set.tables:
        names |= {table.name, table.source or table.name}
        for rule in (*table.rules, *table.batch_rules):
            if isinstance(rule.condition, ForeignKey):
                names.add(rule.condition.parent)
            for expression in all_expressions(rule.condition, rule.where):
                nodes = (node for node in expression.tree.walk() if node.op is Op.TABLE)
                names.update(TableName(*(engine.default_schema, *node.name)[-2:]) for node in nodes)
    return names
