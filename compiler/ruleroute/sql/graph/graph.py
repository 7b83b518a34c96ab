"""Lays a plan out as a sequence of relations. For table number n, `ruleroute_n_...` is:

    prepared    the source's rows in the target's types, where repeats are collapsed
    repeated    the ids of those repeats
    rows        the others, as the target would store them; in an upsert, merged with its rows
    copies      those of them that the target has already, unchanged
    others      the target's rows that have no such copy
    standing    the rows, but a copy with the target's values in the columns that the source lacks
    raised_k    if check number k is isolated, the ids of the rows on which it raises an error
    found       a row for each finding
    rejected    the ids of the rows with an E finding
    passing     the rows without one
    new         those of them that a load inserts
    changed     those of them that it updates
    with_batch  the target with all of the batch, for the subqueries of its own rules
    after       the target after the load, for the subqueries of later tables

Relations are yielded one by one, so that an engine can create each before the next is written. It may then give that
another name, so no query may name a relation before that has been yielded.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from ruleroute.model.check_plan import OrphanCheck, Sight
from ruleroute.sql.graph.cascade import found_with_cascade
from ruleroute.sql.graph.findings import Arriving, GraphRenderer
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.graph.rows import RowsBuilder
from ruleroute.sql.graph.targets import beside_target, verdicts
from ruleroute.sql.renderer import Parents
from ruleroute.sql.scope import EngineTable, Scope
from ruleroute.support.grouping import connected


class Graph(Scope[EngineTable]):
    @abstractmethod
    def renderer(self, table: EngineTable) -> GraphRenderer[EngineTable]: ...

    @abstractmethod
    def rows_builder(self, table: EngineTable) -> RowsBuilder[EngineTable]: ...

    def stand_in(self, table: EngineTable, sight: Sight) -> str:
        return table[sight]

    def relations(self, groups: Iterable[list[EngineTable]] | None = None) -> Iterator[Relation]:
        for group in self.groups if groups is None else groups:
            for table in group:
                yield from self.scanned(table)
                yield from self.prepared(table)
            yield from self.checked(group)

    @cached_property
    def parts(self) -> list[list[list[EngineTable]]]:
        """Its groups in lots, of which none reads the relations of another."""

        def links(number: int) -> Iterator[int]:
            yield number
            for table in self.groups[number]:
                read = (name for routed in table.check.all_rules for name in routed.reads.tables)
                yield from (self.tables[name].plan.group for name in read if self.plan.sight(table.plan, name))

        return [[self.groups[number] for number in sorted(part)] for part in connected(range(len(self.groups)), links)]

    def part_of(self, table: EngineTable) -> list[list[EngineTable]]:
        return next(part for part in self.parts if any(table in group for group in part))

    def scanned(self, table: EngineTable) -> Iterator[Relation]:
        """What the engine needs before it can read the source's rows."""
        return iter(())

    def prepared(self, table: EngineTable) -> Iterator[Relation]:
        renderer = self.renderer(table)
        indexes = tuple(filter(renderer.can_index, table.plan.sought_by))
        for relation in self.rows_builder(table).relations():
            is_sought = indexes and relation.name == table["rows"]
            yield replace(relation, materialized=True, indexes=indexes) if is_sought else relation
        yield from beside_target(renderer)

    def arriving(self, table: EngineTable) -> Arriving:
        """The passing rows of the earlier tables that it refers to."""
        names = (check.key.parent for check in table.plan.checks if isinstance(check, OrphanCheck))
        parents = (self.tables[name] for name in names if name in self.tables)
        earlier = (parent for parent in parents if parent.plan.group < table.plan.group)
        return {parent.check.name: Parents(parent["passing"]) for parent in earlier}

    def checked(self, group: list[EngineTable]) -> Iterator[Relation]:
        passing = {name: parents for table in group for name, parents in self.arriving(table).items()}
        renderers = [self.renderer(table) for table in group]
        if any(table.plan.cascade for table in group):
            yield from found_with_cascade(renderers, passing)
        else:
            for renderer in renderers:
                yield from renderer.found(renderer.table["found"], passing)
        for renderer in renderers:
            yield from verdicts(renderer)
