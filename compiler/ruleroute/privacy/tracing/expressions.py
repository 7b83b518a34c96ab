"""What one expression does to the columns that it reads."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from ruleroute.engine.lineage import Function, LineageFacts
from ruleroute.privacy.tracing.recipes import RecipeWriter
from ruleroute.privacy.tracing.scopes import Relation, Scope
from ruleroute.privacy.tracing.steps import CONSTANT, Kind, Step, any_of, chosen, noted, once

_KEEPING = (exp.Alias, exp.Paren, exp.Cast, exp.Collate, exp.Trim, exp.Initcap)
_DOCUMENTS = re.compile("json|xml|xpath", re.I)
# sqlglot takes these words of standard SQL for columns.
_WORDS = ("default", "user", "current_role", "current_schema", "current_catalog", "session_user", "system_user")
_PICKING = ("lag", "lead", "first_value", "last_value", "nth_value")
_RANKING = ("rank", "dense_rank", "percent_rank", "cume_dist", "ntile")
QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values)


class _Position(NamedTuple):
    """Where in an expression a node stands."""

    # It only parts or orders the rows of a window.
    decides: bool = False
    is_hashed: bool = False


@dataclass
class _Parts:
    inputs: list[Step] = field(default_factory=list)
    deciders: list[Step] = field(default_factory=list)
    # By the id of a node: its step, or the clauses of a window.
    reads: dict[int, Step] = field(default_factory=dict)
    clauses: dict[int, list[exp.Expr]] = field(default_factory=dict)
    # Why it is unresolved, by the kind of step that this makes it.
    obstacles: dict[Kind, str] = field(default_factory=dict)
    reads_rows: bool = False
    aggregates: bool = False
    is_hashed: bool = True

    @property
    def computed_kind(self) -> Kind:
        if self.aggregates:
            return Kind.AGGREGATED
        return Kind.HASHED if self.is_hashed else Kind.DERIVED

    def read(self, node: exp.Expr, step: Step, at: _Position) -> None:
        if at.decides:
            self.deciders.append(step)
        else:
            self.inputs.append(step)
        self.reads[id(node)] = step
        self.is_hashed &= at.decides or at.is_hashed


@dataclass(frozen=True)
class Expressions:
    facts: LineageFacts
    default_schema: str
    fold: Callable[[exp.Expr], str]
    function: Callable[[tuple[str, ...]], Function | None]
    query: Callable[[exp.Expr, Scope], Relation]

    def step(self, expression: exp.Expr, scope: Scope) -> Step:
        parts = _Parts()
        pending = [(expression, _Position())]
        while pending:
            pending += self._visit(*pending.pop(), scope, parts)
        core = self._core(expression)
        inputs = once(parts.inputs)
        is_whole = core is expression or _count_reads(core) == _count_reads(expression)
        function = self._whole_function(core) if is_whole else None
        reason = None
        if parts.obstacles:
            kind = Kind.OPAQUE if Kind.OPAQUE in parts.obstacles else Kind.UNRESOLVED
            reason = parts.obstacles[kind]
        elif not inputs:
            kind = Kind.CONSTANT
        elif is_whole and isinstance(core, exp.Column | exp.Subquery):
            kind = Kind.KEPT
        else:
            kind = parts.computed_kind
        recipe = RecipeWriter(parts.reads, parts.clauses, self._spelled).recipe(expression)
        step = chosen(Step(kind, inputs, reason=reason, recipe=recipe), parts.deciders, Kind.DECIDED)
        if parts.reads_rows:
            step = noted(chosen(step, scope.joined.rows.all), *scope.joined.rows.recipe)
        return Step(Kind.KEPT, (step,), function=function) if function else step

    def condition(self, conjunct: exp.Expr, scope: Scope) -> Step:
        if not self.is_pairing(conjunct):
            return self.step(conjunct, scope)
        one = self.step(conjunct.this, scope)
        other = self.step(conjunct.expression, scope)
        return Step(Kind.DERIVED, (Step(Kind.PAIRED, (one,), (other,)), Step(Kind.PAIRED, (other,), (one,))))

    def is_pairing(self, conjunct: exp.Expr) -> bool:
        if not isinstance(conjunct, exp.EQ):
            return False
        sides = (conjunct.this, conjunct.expression)
        return all(isinstance(self._core(side), exp.Column) and _count_reads(side) == 1 for side in sides)

    def gives_rows(self, expression: exp.Expr) -> bool:
        """Whether it calls a function that returns a set."""
        nodes = expression.walk(prune=lambda node: isinstance(node, QUERIES))
        return any(self.function(self.called(n)) is Function.SET for n in nodes if isinstance(n, exp.Anonymous))

    def called(self, call: exp.Expr) -> tuple[str, ...]:
        """The parts of a function's name."""
        parent = call.parent
        name = call.name.lower()
        if isinstance(parent, exp.Dot) and call is parent.expression:
            return parent.this.name.lower(), name
        return (parent.db.lower(), name) if isinstance(parent, exp.Table) and parent.db else (name,)

    def _spelled(self, call: exp.Expr) -> str:
        """A catalog gives the schema that an author has left out."""
        name = self.called(call)
        return name[-1] if self.function(name) or name[0] == self.default_schema.lower() else ".".join(name)

    def _visit(
        self, node: exp.Expr, at: _Position, scope: Scope, parts: _Parts
    ) -> Iterator[tuple[exp.Expr, _Position]]:
        """Gives the nodes below it that are still to be visited."""
        below = [*node.iter_expressions()]
        match node:
            case exp.Column():
                self._column(node, at, scope, parts)
                return
            case exp.Exists():
                rows = self.query(node.this, scope).rows
                parts.read(node, chosen(CONSTANT, rows.present, Kind.DECIDED), at)
                return
            case exp.Select() | exp.SetOperation() | exp.Subquery() | exp.Values():
                given = self.query(node, scope)
                parts.read(node, chosen(any_of(given.steps), given.rows.all, Kind.DECIDED), at)
                return
            case exp.Window():
                parts.reads_rows = True
                is_rank = isinstance(node.this, exp.Anonymous) and node.this.name.lower() in _RANKING
                parts.clauses[id(node)] = [*self._clauses(node, scope)]
                for clause in parts.clauses[id(node)]:
                    yield clause, at._replace(decides=at.decides or not (is_rank and isinstance(clause, exp.Order)))
                below = [node.this]
            case exp.Dot(expression=exp.Anonymous() as call):
                # In T-SQL, this may be a method of a column.
                if isinstance(node.this, exp.Identifier) and scope.knows(name := self.fold(node.this)):
                    parts.read(node.this, scope.column(None, name) or CONSTANT, at)
                elif isinstance(path := node.this, exp.Dot) and isinstance(path.this, exp.Identifier):
                    parts.read(path, scope.column(self.fold(path.this), self.fold(path.expression)) or CONSTANT, at)
                below = [call]
                if not isinstance(node.this, exp.Identifier | exp.Dot):
                    below.append(node.this)
            case exp.Anonymous():
                builtin = self._call(node, parts)
                at = at._replace(is_hashed=at.is_hashed or builtin in self.facts.hashing)
                if builtin in self.facts.by_date_part and node.expressions:
                    below = node.expressions[1:]
            case exp.Star() if self._takes_row(node.parent):
                parts.obstacles.setdefault(Kind.UNRESOLVED, "it reads a row as a whole")
                parts.read(node, any_of(scope.joined.star().steps), at)
            case _:
                self._note(node, parts)
        yield from ((inner, at) for inner in below)

    def _takes_row(self, call: exp.Expr | None) -> bool:
        """As CHECKSUM(*) does. For an aggregate, a star stands for no column."""
        return isinstance(call, exp.Anonymous) and self.function(self.called(call)) is not Function.AGGREGATE

    def _column(self, node: exp.Column, at: _Position, scope: Scope, parts: _Parts) -> None:
        alias = self.fold(node.args["table"]) if node.table else None
        name = (alias or "") if node.is_star else self.fold(node.this)
        is_bare = not (alias or scope.knows(name))
        if (node.is_star or is_bare) and (row := scope.row(name)):
            parts.obstacles.setdefault(Kind.UNRESOLVED, "it reads a row as a whole")
            parts.read(node, any_of(row.steps), at)
        elif not (is_bare and not node.this.args.get("quoted") and name.lower() in _WORDS):
            step = scope.column(alias, name)
            if step is None and name in self.facts.system_columns:
                step = Step(Kind.OPAQUE, reason=f"{name} is a system column")
            parts.read(node, step or scope.missing(alias, name), at)

    def _clauses(self, window: exp.Expr, scope: Scope) -> Iterator[exp.Expr]:
        """With those of the named windows that it builds on."""
        seen: list[exp.Expr] = []
        current: exp.Expr | None = window
        while current and not any(current is other for other in seen):
            seen.append(current)
            yield from (n for n in current.iter_expressions() if n.arg_key not in ("this", "alias"))
            named = current.args.get("alias")
            current = scope.windows.get(scope.key(self.fold(named))) if named else None

    def _call(self, call: exp.Anonymous, parts: _Parts) -> str | None:
        """Gives its name, if it is one of the engine's own. Another function's name says nothing of what it reads."""
        kind = self.function(self.called(call))
        name = call.name.lower()
        if kind is None:
            parts.obstacles.setdefault(Kind.OPAQUE, f"the function {name}() is not known")
            return None
        if _DOCUMENTS.search(name):
            parts.obstacles.setdefault(Kind.UNRESOLVED, "it is taken out of, or made into, JSON or XML")
        if kind is Function.AGGREGATE:
            parts.reads_rows = True
            parts.aggregates |= name not in _PICKING
        return name

    def _note(self, node: exp.Expr, parts: _Parts) -> None:
        if isinstance(node, exp.AggFunc | exp.JSONArrayAgg):
            parts.reads_rows = parts.aggregates = True
        if _DOCUMENTS.search(type(node).__name__):
            parts.obstacles.setdefault(Kind.UNRESOLVED, "it is taken out of, or made into, JSON or XML")
        elif isinstance(node, exp.Bracket | exp.Dot):
            parts.obstacles.setdefault(Kind.UNRESOLVED, "it is a part of an array, a document or a record")
        elif isinstance(node, exp.Parameter | exp.Placeholder | exp.SessionParameter):
            parts.obstacles.setdefault(Kind.OPAQUE, "it reads a variable")
        elif isinstance(node, exp.Operator):
            parts.obstacles.setdefault(Kind.OPAQUE, "its operator is not known")

    def _core(self, node: exp.Expr) -> exp.Expr:
        """Without what keeps a value."""
        while True:
            if isinstance(node, exp.Convert):
                node = node.expression
            elif isinstance(node, _KEEPING):
                node = node.this
            elif self._keeps(node):
                node = node.expressions[0]
            else:
                return node

    def _keeps(self, node: exp.Expr) -> bool:
        is_named = isinstance(node, exp.Anonymous) and node.name.lower() in self.facts.keeping
        return is_named and bool(node.expressions and self.function(self.called(node)))

    def _whole_function(self, node: exp.Expr) -> str | None:
        """As it is called, with any schema."""
        call = node.expression if isinstance(node, exp.Dot) else node
        if isinstance(call, exp.Anonymous):
            return ".".join(self.called(call))
        found = re.match(r"(\w+)\(", node.sql(self.facts.parser)) if isinstance(node, exp.Func) else None
        return found[1].lower() if found else None


def _count_reads(node: exp.Expr) -> int:
    return sum(1 for _ in node.find_all(exp.Column, exp.Select))


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    found: list[exp.Expr] = []
    pending = [condition] if condition else []
    while pending:
        node = pending.pop()
        if isinstance(node, exp.And | exp.Paren | exp.Where | exp.Having | exp.Qualify):
            pending += reversed([*node.iter_expressions()])
        elif isinstance(node, exp.Between) and not node.args.get("symmetric"):  # as a catalog has it
            found += (node.this >= node.args["low"], node.this <= node.args["high"])
        else:
            found.append(node)
    return found
