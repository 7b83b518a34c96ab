"""Creates a run's relations. Where a value makes an expression raise, that one is tried again row by row."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import psycopg

from ruleroute.diagnostics import RulerouteError, RunError, refusal
from ruleroute.model.checks import Mode
from ruleroute.model.feeds import FileFeed
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.rules import Origin
from ruleroute_postgres.errors import describe, doing, run_error
from ruleroute_postgres.pipeline.conversions import ALWAYS
from ruleroute_postgres.pipeline.feeds import copy_files, copy_packed
from ruleroute_postgres.pipeline.findings import Finder
from ruleroute_postgres.pipeline.guards import CREATE_TOO_WIDE
from ruleroute_postgres.pipeline.inputs import HASHING, note_inputs, seen_rows
from ruleroute_postgres.pipeline.origins import copied, origin
from ruleroute_postgres.pipeline.relations import inputs, judgements
from ruleroute_postgres.pipeline.replay import count_closed, refuse_clashes, rejected_rows
from ruleroute_postgres.pipeline.rows import respelled
from ruleroute_postgres.pipeline.scope import Relation, Scope, Subject, needs_packing
from ruleroute_postgres.pipeline.settings import reading_settings, settings
from ruleroute_postgres.pipeline.spelling import Speller
from ruleroute_postgres.pipeline.temporary import Temporaries
from ruleroute_postgres.states import OF_VALUES
from ruleroute_postgres.store.store import JOINING, PostgresStore

_CANNOT_GUARD = "If some rows cause this, guard the expression with CASE or NULLIF, or with `where`."


def is_of_values(error: psycopg.Error) -> bool:
    return (error.sqlstate or "").startswith(OF_VALUES)


def _is_of_expressions(error: psycopg.Error) -> bool:
    return is_of_values(error) or ((error.sqlstate or "").startswith(("0A", "3F", "42")) and error.sqlstate != "42501")


class Evaluation:
    def __init__(self, connection: psycopg.Connection[Any], scope: Scope, store: PostgresStore, mode: Mode) -> None:
        self.connection, self.scope, self.store, self.mode = connection, scope, store, mode

    def run(self) -> None:
        if any(rule.rule.origin is Origin.PROBE for check in self.scope.plan.tables for rule in check.rules):
            self.connection.execute(CREATE_TOO_WIDE)
        for group in self.scope.groups:
            for subject in group:
                wanted = reading_settings(self.connection, subject.conventions)
                subject.conventions = replace(subject.conventions, settings=wanted)
                with settings(self.connection, wanted):
                    with doing(f"read {subject.check.table.source}"):
                        self._read(subject)
                    self._prepare(subject)
            self._judge(group)

    def _attempt(self, work: Callable[[], object]) -> psycopg.Error | None:
        inlined = dict(self.scope.inlined)
        try:
            with self.connection.transaction():
                work()
        except psycopg.Error as error:
            self.scope.inlined.clear()
            self.scope.inlined.update(inlined)
            if not _is_of_expressions(error):
                raise
            return error
        return None

    def _read(self, subject: Subject) -> None:
        match subject.check.feed:
            case FileFeed() as files if needs_packing(files.columns):
                self._create([copy_packed(self.connection, subject["origin"], files)])
            case FileFeed() as files:
                copy_files(self.connection, subject["origin"], files)
            case ReplayFeed() as replay:
                refuse_clashes(self.store, subject, replay)
                subject.closed = count_closed(self.store, subject, replay)
                self._create([rejected_rows(self.store, subject, replay)])
            case None:
                self._create(copied(subject, self.scope))
        if self.mode.command == "load" and subject.check.can_double and not isinstance(subject.check.feed, ReplayFeed):
            row_id, source = origin(subject, self.scope)
            with settings(self.connection, HASHING | JOINING):
                note_inputs(self.store, subject, source, appending=self.mode.append)
                if subject.repeats_input:
                    self._create([seen_rows(self.store, subject, row_id, source)])
        Speller(self.connection, subject).respell(temporary=True)
        self._create(respelled(subject, self.scope))

    def _create(self, relations: Iterable[Relation]) -> None:
        for relation in relations:
            Temporaries(self.connection, self.scope).create(relation)

    def _prepare(self, subject: Subject) -> None:
        fallible = [conversion for conversion in subject.conversions if conversion.test != ALWAYS]
        subject.guarded.update(conversion.column.name for conversion in fallible if conversion.cuts)
        untested = [conversion for conversion in fallible if conversion.computed or not conversion.test]
        while error := self._attempt(lambda: self._create(inputs(subject, self.scope))):
            waiting = (
                [c.column.name for c in group if c.column.name not in subject.guarded] for group in (untested, fallible)
            )
            further = next(filter(None, waiting), None)
            if not further:
                raise _unconvertible(subject, error)
            subject.guarded.update(further)

    def _judge(self, group: list[Subject]) -> None:
        while error := self._attempt(lambda: self._create(judgements(group, self.scope))):
            if not any([self._guard_rules(subject) for subject in group]):  # noqa: C419 - every table is to be seen to
                raise run_error("run the checks", error)

    def _guard_rules(self, subject: Subject) -> bool:
        """A failed scan does not say which of its expressions raised, so they are tried one at a time."""
        finder, before = Finder(subject, self.scope), len(subject.guarded)
        for number, rule in subject.rules:
            if (
                number not in subject.guarded
                and (probe := finder.probe(number, rule))
                and (error := self._attempt(partial(self.connection.execute, probe)))
            ):
                if not (is_of_values(error) and finder.can_guard(rule)):
                    raise _blamed(rule.rule.name, rule.rule.place, error)
                subject.guarded.add(number)
        return len(subject.guarded) > before


def _unconvertible(subject: Subject, error: psycopg.Error) -> RulerouteError:
    check = subject.check
    computed = [name for name, value in check.mapping.items() if value.column is None]
    advice = f"Check the `from` of {', '.join(computed)}." if computed else ""
    if computed and (error.sqlstate or "").startswith("42"):
        if isinstance(check.feed, FileFeed):
            advice += " A file's columns are text, so cast them, as in amount::numeric."
        return refusal(describe(error), check.mapping[computed[0]].place, advice)
    return run_error(f"read {check.table.source} for {check.name}", error, advice)


def _blamed(name: str, place: object, error: psycopg.Error) -> RunError:
    return run_error(f"run rule {name}" + f" ({place})" * bool(place), error, _CANNOT_GUARD * is_of_values(error))
