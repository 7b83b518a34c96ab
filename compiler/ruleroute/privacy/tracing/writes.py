"""Traces what an INSERT, UPDATE, MERGE or DELETE does to its table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from ruleroute.engine.capabilities import TracesLineage
from ruleroute.model.expression import SqlError
from ruleroute.privacy.tracing.expressions import QUERIES
from ruleroute.privacy.tracing.feeds import Feed
from ruleroute.privacy.tracing.queries import Tracer
from ruleroute.privacy.tracing.scopes import Joined, Relation, Scope
from ruleroute.privacy.tracing.steps import CONSTANT, UNLISTED, Kind, Rows, Step, once


@dataclass(frozen=True)
class Writes:
    tracer: Tracer
    # Those of the table, in their order. None if they are not known.
    columns: Sequence[str] | None

    def feeds(self, node: exp.Expr, outer: Scope) -> list[Feed]:
        scope = self.tracer.with_ctes(node, outer)
        match node:
            case exp.Insert():
                return [*self._insert(node, scope)]
            case exp.Update():
                start = node.args.get("from_")
                others = [start.this] if start else []
                scope = self._chosen(node.this, others, node.args.get("where"), scope)
                return [Feed([*self._assigned(node.expressions, scope)], scope.joined.rows, updates=True)]
            case exp.Delete():
                named = node.args.get("tables") or [node.this]
                others = list(node.args.get("using") or ())
                if node.this and node.args.get("tables"):
                    others.append(node.this)
                return [Feed((), self._chosen(named[0], others, node.args.get("where"), scope).joined.rows)]
            case exp.Merge():
                return [*self._merge(node, scope)]
        raise SqlError("it is not understood; if it is several statements, end each with a semicolon")

    def _chosen(self, target: exp.Expr, others: Sequence[exp.Expr], where: exp.Expr | None, outer: Scope) -> Scope:
        joined = sum((self.tracer.joined(other, (), outer) for other in others), Joined())
        # T-SQL names the table once more in FROM.
        if target.alias or not joined.only(self.tracer.fold(target.this), outer.key).sources:
            joined = self._target(target, outer) + joined
        elif not joined.only(self.tracer.fold(target.this), outer.key).sources[0].relation.table:
            raise SqlError("it writes through a CTE or a subquery")
        scope = outer.inner(joined)
        self.tracer.restrict(scope, where)
        return scope

    def _target(self, table: exp.Expr, scope: Scope) -> Joined:
        if not table.args.get("db") and scope.cte(self.tracer.fold(table.this)):
            raise SqlError("it writes through a CTE")
        return self.tracer.joined(table, (), scope)

    def _assigned(self, assignments: Sequence[exp.Expr], scope: Scope) -> Iterator[tuple[str, Step]]:
        for assignment in assignments:
            if not isinstance(assignment, exp.EQ):
                raise SqlError("an assignment is not understood")
            names = assignment.this
            value = assignment.expression
            if isinstance(names, exp.Column) and not (names.table and scope.knows(names.table)):
                yield self.tracer.fold(names.this), self.tracer.expressions.step(value, scope)
                continue
            targets = names.expressions if isinstance(names, exp.Tuple) else [names.unnest()]
            if not all(isinstance(target, exp.Column) and not target.table for target in targets):
                raise SqlError("it assigns to a part of a column")
            if isinstance(value, QUERIES):
                given = self.tracer.query(value, scope)
                steps = [Step(Kind.DECIDED, (step,), given.rows.all) for _, step in given.outputs]
            else:
                steps = [self.tracer.expressions.step(part, scope) for part in value.expressions or [value]]
            yield from zip((self.tracer.fold(target.this) for target in targets), steps, strict=True)

    def _placed(self, listed: exp.Expr | None, given: Relation) -> list[tuple[str, Step]]:
        columns = listed.expressions if listed else []
        named = [self.tracer.fold(column.this if isinstance(column, exp.Column) else column) for column in columns]
        if (names := named or self.columns) is None or given.further:
            step = Step(Kind.UNRESOLVED, given.steps, reason="its columns go by their position, and are not all known")
            return [(name, step) for name in names or [UNLISTED]]
        return [(name, step) for name, (_, step) in zip(names, given.columns, strict=False)]

    def _insert(self, node: exp.Insert, outer: Scope) -> Iterator[Feed]:
        listed = node.this if isinstance(node.this, exp.Schema) else None
        given = self.tracer.query(node.expression, outer)
        inserted = Feed(self._placed(listed, given), given.rows)
        if not (conflict := node.args.get("conflict")):
            yield inserted
            return
        proposed = Relation(inserted.columns, further=lambda name: dict(inserted.columns).get(UNLISTED, CONSTANT))
        target = self._target(listed.this if listed else node.this, outer)
        scope = outer.inner(
            target + Joined.of(TracesLineage.of(self.tracer.dialect).lineage.upsert_alias or "", proposed)
        )
        own = outer.inner(Joined.of("", proposed))
        keys = [self.tracer.expressions.step(key, own) for key in conflict.args.get("conflict_keys") or ()]
        # Of rows with one key, only one is left. Without a list, any column may be of that key.
        rows = given.rows + Rows(inner_joins=once(keys or proposed.steps))
        yield replace(inserted, rows=rows)
        if conflict.expressions:
            tests = self.tracer.conditions(conflict.args.get("where"), scope)
            rows += Rows(filters=once(test.step for test in tests))
            yield Feed([*self._assigned(conflict.expressions, scope)], rows, updates=True)

    def _merge(self, node: exp.Merge, outer: Scope) -> Iterator[Feed]:
        source = self.tracer.joined(node.args["using"], (), outer)
        scope = outer.inner(self._target(node.this, outer) + source)
        matching = Rows(inner_joins=once(test.step for test in self.tracer.conditions(node.args["on"], scope)))
        # A clause gets only the rows that those before it have left.
        rows = scope.joined.rows + matching
        for when in node.args["whens"].expressions:
            then = when.args["then"]
            is_new = not (when.args.get("matched") or when.args.get("source"))
            seen = outer.inner(source) if is_new else scope
            rows += Rows(filters=once(test.step for test in self.tracer.conditions(when.args.get("condition"), seen)))
            if isinstance(then, exp.Update):
                yield Feed([*self._assigned(then.expressions, seen)], rows, updates=True)
            elif isinstance(then, exp.Insert):
                values = then.expression.expressions if then.expression else []
                given = Relation([("", self.tracer.expressions.step(value, seen)) for value in values])
                listed = then.this if isinstance(then.this, exp.Tuple) else None
                yield Feed(self._placed(listed, given), rows)
            elif then.name.upper() == "DELETE":
                yield Feed((), rows)
