"""Traces a query. sqlglot only parses it, since its own lineage leaves out what decides a value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add

from sqlglot import exp

from ruleroute.engine.capabilities import TracesLineage
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.lineage import Function
from ruleroute.privacy.tracing.expressions import QUERIES, Expressions, conjuncts
from ruleroute.privacy.tracing.joins import Condition, joined_naturally, joined_on, joined_using, restricted
from ruleroute.privacy.tracing.parser import folded
from ruleroute.privacy.tracing.scopes import Joined, Relation, Scope
from ruleroute.privacy.tracing.steps import Kind, Rows, Step, any_of, branching, chosen, noted, once

# Any other clause leaves the query unresolved.
_CLAUSES = frozenset(
    """with_ expressions from_ joins where group having qualify windows distinct order limit offset locks options
    for_""".split()
)


class Tracer:
    """`table` takes a name in its parts, and so does `function`."""

    def __init__(
        self,
        dialect: Dialect,
        table: Callable[[Sequence[str]], Relation],
        function: Callable[[tuple[str, ...]], Function | None],
    ) -> None:
        self.dialect = dialect
        self.table = table
        self.expressions = Expressions(
            TracesLineage.of(dialect).lineage, dialect.default_schema, self.fold, function, self.query
        )

    def fold(self, identifier: exp.Expr) -> str:
        return folded(identifier, self.dialect)

    def query(self, node: exp.Expr, outer: Scope) -> Relation:
        scope = self.with_ctes(node, outer)
        match node:
            case exp.Select():
                return self._select(node, scope)
            case exp.SetOperation():
                given = self._set_operation(node, scope)
            case exp.Subquery():
                given = self.query(node.this, scope)
            case exp.Values():
                given = self._values(node, scope)
            case _:
                return _opaque("it reads what a statement returns")
        return self._ordered(node, given, scope.inner(Joined.of("", given)))

    def with_ctes(self, node: exp.Expr, outer: Scope) -> Scope:
        if not (clause := node.args.get("with_")):
            return outer
        scope = outer.inner()
        named = [(scope.key(self.fold(cte.args["alias"].this)), cte) for cte in clause.expressions]
        if clause.recursive:
            scope.ctes |= {name: _opaque("it comes out of a recursive query") for name, _ in named}
        for name, cte in named:
            body = cte.this.unnest()
            may_recurse = clause.recursive or TracesLineage.of(self.dialect).lineage.recurses_unasked
            names = (scope.key(self.fold(t.this)) for t in body.find_all(exp.Table) if t.this and not t.db)
            if not (may_recurse and isinstance(body, exp.Union) and name in names):
                scope.ctes[name] = self.query(cte.this, scope).renamed(self._aliased(cte))
                continue
            anchor = body
            while isinstance(anchor, exp.Union):
                anchor = anchor.this
            scope.ctes[name] = self.query(anchor, scope).renamed(self._aliased(cte))
            # In further rounds, a value can move to any column.
            whole = self.query(cte.this, scope).renamed(self._aliased(cte))
            step = Step(Kind.UNRESOLVED, whole.steps, reason="it comes out of a recursive query")
            columns = whole.names
            rows = whole.rows + Rows(filters=(step,))
            scope.ctes[name] = Relation.blurred(
                chosen(step, whole.rows.all), rows, columns, is_open=bool(whole.further)
            )
        return scope

    def _select(self, node: exp.Select, outer: Scope) -> Relation:
        start = node.args.get("from_")
        joined = self.joined(start.this, node.args.get("joins") or (), outer) if start else None
        scope = outer.inner(joined)
        scope.windows = {scope.key(self.fold(window.this)): window for window in node.args.get("windows") or ()}
        self.restrict(scope, node.args.get("where"))
        given = self._outputs(node, scope)
        if group := node.args.get("group"):
            keys = [self._key(key, given, scope, outputs_first=False) for key in _group_keys(group)]
            if group.args.get("all"):
                keys += given.steps
            _add_rows(scope, Rows(layout=once(keys)))
            given = self._outputs(node, scope)
        tests = [*conjuncts(node.args.get("having")), *conjuncts(node.args.get("qualify"))]
        having = once(self.expressions.step(test, scope) for test in tests)
        # What is approved for large groups is not for small ones.
        given = given.changed(lambda step: noted(step, *having))
        sets = filter(self.expressions.gives_rows, node.expressions)
        _add_rows(scope, Rows(filters=once(having, (self.expressions.step(each, scope) for each in sets))))
        given = self._ordered(node, replace(given, rows=scope.joined.rows), scope)
        if node.args.get("for_"):
            step = Step(Kind.UNRESOLVED, given.steps, reason="it is taken out of, or made into, JSON or XML")
            return Relation.blurred(chosen(step, given.rows.all), given.rows, ["document"])
        if any(value and key not in _CLAUSES for key, value in node.args.items()):
            return _opaque("the query has a clause that is not understood", given.names, given.steps)
        return given

    def _outputs(self, node: exp.Select, scope: Scope) -> Relation:
        columns: list[tuple[str, Step]] = []
        stars: list[Relation] = []
        for item in node.expressions:
            if isinstance(item, exp.Star):
                star = scope.joined.star()
            elif isinstance(item, exp.Column) and item.is_star:
                star = scope.row(self.fold(item.args["table"])) or _opaque(f"{item.table} is none of its tables")
            elif isinstance(item, exp.Dot) and item.is_star:
                star = Relation.blurred(self.expressions.step(item, scope), Rows())
            else:
                columns.append((self._name(item) or f"_col_{len(columns)}", self.expressions.step(item, scope)))
                continue
            columns += star.columns
            stars.append(star)
        further = [star.further for star in stars if star.further]
        if not further:
            return Relation(columns)
        return Relation(columns, further=lambda name: any_of(each(name) for each in further))

    def _name(self, item: exp.Expr) -> str | None:
        while isinstance(item, exp.Cast | exp.Paren | exp.Window | exp.Filter | exp.Collate | exp.Subquery):
            item = item.this
        match item:
            case exp.Alias():
                return self.fold(item.args["alias"])
            case exp.Column():
                return self.fold(item.this)
            case exp.Anonymous():
                return item.name.lower()
            case exp.Dot():
                return self._name(item.expression)
            case exp.Select(expressions=[first, *_]):
                return self._name(first)
        return None

    def _key(self, key: exp.Expr, given: Relation, scope: Scope, *, outputs_first: bool = True) -> Step:
        """An item of GROUP BY or ORDER BY, which may name or number an output."""
        if isinstance(key, exp.Ordered):
            step = self._key(key.this, given, scope)
            return noted(step, "desc") if key.args.get("desc") else step
        if key.is_int:
            is_known = not given.further and 0 < int(key.name) <= len(given.columns)
            return given.step_at(int(key.name) - 1) if is_known else any_of(given.steps)
        if isinstance(key, exp.Column) and not key.table and (outputs_first or not scope.knows(self.fold(key.this))):
            named = [step for name, step in given.columns if scope.key(name) == scope.key(self.fold(key.this))]
            if named:
                return any_of(named)
        return self.expressions.step(key, scope)

    def _ordered(self, node: exp.Expr, given: Relation, scope: Scope) -> Relation:
        """DISTINCT, ORDER BY and LIMIT. Once rows are cut off, all that has laid them out decides which are left."""
        order = node.args.get("order")
        distinct = node.args.get("distinct")
        on = distinct.args.get("on") if isinstance(distinct, exp.Distinct) else None
        keys = list(order.expressions) if order else []
        if on:
            keys += on.expressions or [on]
        layout = [self._key(_by_number(key, node), given, scope) for key in keys]
        if distinct and not on:
            layout += given.steps
        rows = given.rows + Rows(layout=once(layout))
        limits = [node.args[key] for key in ("limit", "offset") if node.args.get(key)]
        if limits or on:
            counts = (self.expressions.step(limit, scope) for limit in limits)
            rows += Rows(filters=once(rows.outer_joins, rows.layout, counts))
        return replace(given, rows=rows)

    def _set_operation(self, node: exp.SetOperation, scope: Scope) -> Relation:
        operands = [node.expression]
        first = node.this
        while type(first) is type(node) is exp.Union and not (first.args.get("order") or first.args.get("limit")):
            operands.insert(0, first.expression)
            first = first.this
        sides = [self.query(operand, scope) for operand in (first, *operands)]
        rows = reduce(add, (side.rows for side in sides))
        steps = once(*(side.steps for side in sides))
        if not isinstance(node, exp.Union):
            # With ALL, the number of times that a row comes counts too.
            repeating = () if node.args.get("distinct") else rows.all
            rows += Rows(filters=once(steps, repeating))
        elif any(union.args.get("distinct") for union in node.find_all(exp.Union)):
            rows += Rows(layout=steps)
        names = sides[0].names
        if any(side.further or len(side.columns) != len(names) for side in sides):
            step = Step(Kind.UNRESOLVED, steps, reason="columns go by their position, and are not all known")
            return Relation.blurred(chosen(step, rows.present), rows, names, is_open=bool(sides[0].further))
        columns = []
        for at, name in enumerate(names):
            columns.append((name, branching([(side.step_at(at), side.rows) for side in sides])))
        return Relation(columns, rows)

    def _values(self, node: exp.Values, scope: Scope) -> Relation:
        rows = [row.expressions if isinstance(row, exp.Tuple) else [row] for row in node.expressions]
        columns = []
        for number, values in enumerate(zip(*rows, strict=True), 1):
            columns.append((f"column{number}", any_of(self.expressions.step(value, scope) for value in values)))
        return Relation(columns)

    def restrict(self, scope: Scope, condition: exp.Expr | None) -> None:
        scope.joined = restricted(scope.joined, self.conditions(condition, scope))

    def conditions(self, condition: exp.Expr | None, scope: Scope) -> list[Condition]:
        found = []
        for conjunct in conjuncts(condition):
            scope.read = []
            step = self.expressions.condition(conjunct, scope)
            found.append(Condition(step, [*scope.read], self.expressions.is_pairing(conjunct)))
        return found

    def joined(self, first: exp.Expr, joins: Iterable[exp.Join], outer: Scope, before: Joined | None = None) -> Joined:
        """`before` is what stands further left in the FROM, which only a lateral item can read."""
        before = before or Joined()
        done = Joined()
        left = self._item(first, outer, before)
        for join in joins:
            item = join.this
            on = join.args.get("on")
            using = join.args.get("using")
            right = self._item(item, outer, before + done + left)
            apply = item.args.get("cross_apply")
            side = "LEFT" if apply is False else join.side.upper()
            if join.method:
                left = joined_naturally(left, right, side, outer.key)
            elif using:
                names = [self.fold(name.this if isinstance(name, exp.Column) else name) for name in using]
                left = joined_using(left, right, side, names, outer.key)
            elif on or side or join.kind or apply:
                left = joined_on(left, right, side, self.conditions(on, outer.inner(left + right)))
            else:  # a comma binds less tightly than any JOIN
                done += left
                left = right
        return done + left

    def _item(self, node: exp.Expr, outer: Scope, before: Joined) -> Joined:
        """With the joins that sqlglot has put inside it."""
        inner = node.this
        alias = node.args.get("alias")
        origin = ""
        if joins := node.args.get("joins"):
            bare = node.copy()
            bare.set("joins", None)
            return self.joined(bare, joins, outer, before)
        if isinstance(node, exp.Subquery) and (not isinstance(inner, QUERIES) or _is_item(inner)):
            nested = self._item(inner, outer, before)
            if not (alias or node.args.get("pivots")):
                return nested
            given = nested.star()
        elif isinstance(node, exp.Table) and isinstance(inner, exp.Identifier):
            parts = [self.fold(part) for part in node.parts]
            cte = outer.cte(parts[0]) if len(parts) == 1 else None
            given = cte or self.table(parts)
            # An approval must tell the sides of a self-join apart.
            origin = outer.key(parts[-1])
            around = (before, *(scope.joined for scope in outer.outwards()))
            if earlier := len({source for joined in around for source in joined.sources if source.origin == origin}):
                given = given.changed(lambda step: noted(step, str(earlier)))
        elif isinstance(node, exp.Subquery | exp.Values):
            given = self.query(node, outer)
        elif isinstance(node, exp.Lateral) and isinstance(inner, QUERIES):
            # It is a lookup, as a subquery among the outputs would be.
            given = self.query(inner, outer.inner(before))
            alias = alias or inner.args.get("alias")
            given = given.changed(partial(chosen, deciders=given.rows.present))
        else:
            given = self._function(node, outer.inner(before))
        given = given.renamed(self._column_names(alias))
        for pivot in node.args.get("pivots") or ():
            step = Step(Kind.UNRESOLVED, given.steps, reason="the query pivots")
            given = Relation.blurred(chosen(step, given.rows.all), given.rows)
            alias = pivot.args.get("alias")
        return Joined.of(self._alias_of(inner, alias), given, origin)

    def _alias_of(self, item: object, alias: exp.Expr | None) -> str:
        """Without one, an item goes by the name of its table or function."""
        if alias and alias.this:
            return self.fold(alias.this)
        if isinstance(item, exp.Identifier):
            return self.fold(item)
        return item.name if isinstance(item, exp.Expr) else ""

    def _column_names(self, alias: exp.Expr | None) -> list[str]:
        return [self.fold(c.this if isinstance(c, exp.ColumnDef) else c) for c in _columns(alias)]

    def _function(self, node: exp.Expr, scope: Scope) -> Relation:
        """Any of its columns may tell of anything that it is given, and so may the number of its rows."""
        call = node.this if isinstance(node, exp.Table | exp.Lateral) and node.this else node
        calls = [item.this for item in node.args.get("rows_from") or ()] or [call]
        step = any_of(self.expressions.step(each, scope) for each in calls)
        alias = node.args.get("alias")
        names = self._column_names(alias)
        named = (self.expressions.called(each) for each in calls if isinstance(each, exp.Anonymous))
        if unknown := next((name for name in named if self.expressions.function(name) is not Function.SET), None):
            step = Step(Kind.OPAQUE, (step,), reason=f"the function {unknown[-1]}() is not known")
        elif any(part.source or part.reason for part in step.walk()):
            step = Step(Kind.UNRESOLVED, (step,), reason="it comes from a function in FROM")
        # A function of one column gives it the name of its alias.
        likely = [self.fold(alias.this)] if alias and alias.this and not step.reason else []
        return Relation.blurred(step, Rows(inner_joins=(step,)), names or likely, is_open=not names)

    def _aliased(self, node: exp.Expr) -> list[str]:
        return [self.fold(column) for column in _columns(node.args.get("alias"))]


def _columns(alias: exp.Expr | None) -> list[exp.Expr]:
    if not alias:
        return []
    return alias.args.get("columns") or []


def _is_item(node: exp.Expr) -> bool:
    """Whether something in brackets is an item of a FROM, as opposed to a query."""
    if not isinstance(node, exp.Subquery | exp.Values):
        return False
    inner = node.this if isinstance(node, exp.Subquery) else None
    return bool(node.args.get("joins") or node.alias or (inner and (not isinstance(inner, QUERIES) or _is_item(inner))))


def _by_number(key: exp.Expr, query: exp.Expr) -> exp.Expr:
    """A catalog spells out the output that an author has numbered or named."""
    is_plain = isinstance(query, exp.Select) and isinstance(key, exp.Ordered) and not query.is_star
    outputs = [item.unalias().unnest() for item in query.expressions] if is_plain else []
    if not outputs or key.this.is_int or isinstance(key.this, exp.Column) or key.this.unnest() not in outputs:
        return key
    return exp.Ordered(this=exp.Literal.number(outputs.index(key.this.unnest()) + 1), desc=key.args.get("desc"))


def _group_keys(group: exp.Expr) -> list[exp.Expr]:
    sets = (exp.Group, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple, exp.Paren)
    return [node for node in group.walk(prune=lambda node: not isinstance(node, sets)) if not isinstance(node, sets)]


def _add_rows(scope: Scope, rows: Rows) -> None:
    scope.joined = replace(scope.joined, rows=scope.joined.rows + rows)


def _opaque(reason: str, names: Sequence[str] = (), inputs: tuple[Step, ...] = ()) -> Relation:
    step = Step(Kind.OPAQUE, inputs, reason=reason)
    return Relation.blurred(step, Rows(filters=(step,)), names)
