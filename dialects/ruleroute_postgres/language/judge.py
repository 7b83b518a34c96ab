"""Works out an expression's types, and from them what its result depends on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, product

from ruleroute.diagnostics import closest
from ruleroute.model.expression import Node, Op, SqlError
from ruleroute.model.names import TableName
from ruleroute.model.routes import Behaviour
from ruleroute_postgres.language import literals
from ruleroute_postgres.language.calls import OPEN, Outcome, Types, outcomes, spoken, unstable_cast
from ruleroute_postgres.language.library import CATALOG, IMMUTABLE, Library, Routine
from ruleroute_postgres.language.overloads import UNKNOWN, cast_is_immutable, category, common_type
from ruleroute_postgres.sql.text import literal

BOOL: Types = frozenset({"bool"})

_CLOCK_FUNCTIONS = ("now", "transaction_timestamp", "statement_timestamp", "clock_timestamp", "timeofday")
CLOCK_TYPES = {
    "current_date": "date",
    "current_time": "timetz",
    "current_timestamp": "timestamptz",
    "localtime": "time",
    "localtimestamp": "timestamp",
}
_MIXED_TYPES = "that its columns' types mix no time zones or date formats"


def only(name: str) -> Types:
    return frozenset({name})


@dataclass
class Judge:
    """Visits bound trees and gathers what it sees. Of each kind of dependence, the first is kept."""

    library: Library
    # What the body of a user's function does.
    inspect: Callable[[Routine], Behaviour]
    clock: str | None = None
    unstable: str | None = None
    assumed: str | None = None
    aggregate: bool = False
    mutable: bool = False
    hidden_reads: list[tuple[TableName, str]] = field(default_factory=list)
    doubts: list[tuple[int, str, str]] = field(default_factory=list)
    # Columns of the row that stand outside any aggregate.
    loose: list[Node] = field(default_factory=list)
    queries: int = 0

    @property
    def behaviour(self) -> Behaviour:
        reads = tuple(self.hidden_reads)
        return Behaviour(
            self.clock, self.unstable, self.assumed, reads, self.aggregate, tuple(self.doubts), self.mutable
        )

    def visit(self, node: Node) -> Types:
        match node.op:
            case Op.OWN | Op.INNER | Op.NAME:
                if node.op is Op.OWN:
                    self.loose.append(node)
                return self.known(node.type)
            case Op.STRING | Op.NULL:
                return only(UNKNOWN)
            case Op.NUMBER:
                return only(literals.number_type(node.text))
            case Op.AND | Op.OR | Op.NOT | Op.IS:
                for arg in node.args:
                    self.truth_value(arg)
            case Op.OPERATOR:
                return self.operator(node, node.name, node.args)
            case Op.DISTINCT if Op.NULL not in (node.args[0].op, node.args[1].op):
                self.compare(node, ("=",))
            case Op.IN:
                self.compare(node, ("=",))
            case Op.IN_QUERY:
                self.operator(node, ("=",), node.args)
            case Op.BETWEEN:
                self.compare(node, ("<=",))
            case Op.LIKE:
                self.operator(node, ("~~",), node.args[:2])
                self.visit_all(node.args[2:])
            case Op.CASE:
                return self.case(node)
            case Op.CAST:
                return self.cast(node.args[0], self.library.type_named(node.args[1].name))
            case Op.CALL:
                return self.call(node)
            case Op.WINDOW:
                self.visit_all(node.args[1:])
                return self.call(node.args[0], over=True)
            case Op.CLOCK:
                self.clock = self.clock or f"reads the clock through {node.text}"
                return only(CLOCK_TYPES[node.text])
            case Op.SELECT:
                return self.query(node)
            case Op.SPECIAL:
                return self.special(node)
            case Op.STAR if not self.queries:
                raise SqlError("a rule cannot read the row as a whole", node.start, "Name the columns.")
            case Op.BOOLEAN | Op.IS_NULL | Op.IS_NOT_NULL | Op.DISTINCT | Op.EXISTS:
                self.visit_all(node.args)
            case _:
                self.visit_all(node.args)
                return OPEN
        return BOOL

    def visit_all(self, nodes: Sequence[Node]) -> list[Types]:
        return [self.visit(node) for node in nodes]

    def known(self, name: str | None) -> Types:
        found = self.library.type(self.library.base(name)) if name else None
        if found is None or (found.kind == "p" and found.name != "record"):
            return OPEN
        return only(found.name)

    def truth_value(self, node: Node) -> None:
        types = self.visit(node)
        is_word = node.op is Op.STRING and node.text.lower() not in ("t", "f", "true", "false")
        if is_word or not types & {"bool", UNKNOWN}:
            what = f"is of type {spoken(min(types))}, not" if len(types) == 1 else "is not"
            raise SqlError(f"this {what} a truth value", node.start, "Compare it with something: `amount > 0`.")

    def depends(self, reason: str) -> None:
        self.unstable = self.unstable or reason

    def weigh(self, reasons: Sequence[str | None], *, assume: bool) -> None:
        """One entry for each type that is possible; None where that type is safe."""
        reason = next((reason for reason in reasons if reason), None)
        if reason and all(reasons):
            self.mutable = True
            self.depends(reason)
        elif reason and assume:
            self.assumed = _MIXED_TYPES
        elif reason:
            self.depends(_with_some_types(reason))

    def not_understood(self, node: Node, what: str, remedy: str = "") -> Types:
        self.depends(f"{what}, so it cannot be shown to give the same result in every session")
        if remedy and not self.queries:
            self.doubts.append((node.start, what, remedy))
        return OPEN

    def constant(self, node: Node, targets: Types) -> None:
        """A string constant takes the type that its context gives it."""
        if node.op is not Op.STRING:
            return
        guessed = len(targets) > 1
        shown = literal(node.text)
        for target in sorted(targets, reverse=True):
            if guessed and not literals.could_be(self.library, node.text, target):
                continue
            unless = ", if it meets a date or a time" if guessed else ""
            if literals.reads_clock(self.library, node.text, target):
                self.clock = self.clock or f"reads the clock through the constant {shown}{unless}"
            elif setting := literals.session_setting(self.library, node.text, target):
                reason = f"the constant {shown} depends on the session's {setting}"
                self.depends(_with_some_types(reason) if guessed else reason)

    def cast(self, value: Node, target_name: str) -> Types:
        target = self.library.base(target_name)
        if self.library.type(target) is None:
            self.visit(value)
            return self.not_understood(value, f"the type {target_name} is not known here")
        if value.op is Op.SPECIAL and value.text == "array" and target.endswith("[]"):
            for element in value.args:
                is_nested = element.op is Op.SPECIAL and element.text == "array"
                self.cast(element, target if is_nested else target[:-2])
            return only(target)
        sources = self.visit(value)
        self.constant(value.args[0] if value.op is Op.CAST else value, only(target))
        if not self.convert(sources, target, assume=False):
            self.not_understood(
                value, f"there is no cast from {spoken(min(sources))} to {spoken(target)}", "Check the types."
            )
        return only(target)

    def convert(self, sources: Types, target: str, *, assume: bool) -> bool:
        verdicts = {source: cast_is_immutable(self.library, source, target) for source in sorted(sources)}
        reasons = [None if safe else unstable_cast(s, target) for s, safe in verdicts.items() if safe is not None]
        self.weigh(reasons, assume=assume)
        return bool(reasons)

    def unify(self, node: Node, nodes: Sequence[Node]) -> Types:
        types = self.visit_all(nodes)
        common = only(UNKNOWN)
        for options in types:
            found = (common_type(self.library, pair) for pair in product(common, options))
            common = frozenset(name for name in found if name)
        if not common:
            return self.not_understood(node, "its alternatives have no common type", "Cast them to one type.")
        common = only("text") if common == only(UNKNOWN) else common
        for arg, options in zip(nodes, types, strict=True):
            self.constant(arg, common)
            reasons: list[str | None] = []
            for source, target in product(sorted(options), sorted(common)):
                if common_type(self.library, (source, target)) == target:
                    is_safe = cast_is_immutable(self.library, source, target)
                    reasons.append(None if is_safe else unstable_cast(source, target))
            self.weigh(reasons, assume=True)
        return common

    def case(self, node: Node) -> Types:
        *arms, otherwise = node.args[len(node.name) :]
        if node.name:
            self.compare(node.with_args((node.args[0], *arms[::2])), ("=",))
        else:
            for condition in arms[::2]:
                self.truth_value(condition)
        return self.unify(node, [otherwise, *arms[1::2]])

    def compare(self, node: Node, symbol: tuple[str, ...]) -> None:
        """The first argument against each of the others."""
        value, *others = node.args
        if _is_row(value):
            for other in others:
                self.operator(node, symbol, (value, other))
            return
        types = self.visit(value)
        if len(types) > 1:
            texts = [other.text for other in others if other.op is Op.STRING]
            types = frozenset(t for t in types if all(literals.could_be(self.library, x, t) for x in texts)) or types
        for other in others:
            self.apply(node, symbol, (value, other), (types, self.visit(other)), operator=True)

    def operator(self, node: Node, symbol: tuple[str, ...], args: Sequence[Node]) -> Types:
        if len(args) == 2 and all(map(_is_row, args)):
            for pair in zip(args[0].args, args[1].args, strict=False):
                self.operator(node, symbol, pair)
            return BOOL
        if _is_row(args[0]) and args[-1].op is Op.SELECT:
            self.visit_all(args)
            self.depends("it compares a row with a subquery, which is not analysed")
            return BOOL
        if symbol in (("=",), ("<>",)) and any(arg.op is Op.NULL for arg in args):
            self.doubts.append((node.start, "a comparison with NULL is never true or false", "Write IS [NOT] NULL."))
        return self.apply(node, symbol, args, tuple(self.visit_all(args)), operator=True)

    def call(self, node: Node, *, over: bool = False) -> Types:
        args = [arg for arg in node.args if arg.op not in (Op.CLAUSE, Op.STAR) or (arg.name[:1] and arg.op is Op.STAR)]
        if node.name in (("coalesce",), ("greatest",), ("least",)):
            return self.unify(node, args)
        if node.name == ("nullif",) and len(args) == 2:
            types = tuple(self.visit_all(args))
            self.apply(node, ("=",), args, types, operator=True)
            return only("text") if types[0] == only(UNKNOWN) else types[0]
        routines = self.library.visible(self.library.functions, node.name)
        type_name = self.library.type_named(node.name)
        if len(args) == 1 and type_name in self.library.types and not over:
            return self.cast(args[0], type_name)  # date(x) is another way to write a cast
        kinds = {routine.kind for routine in routines}
        loose = len(self.loose)
        types = tuple(self.visit_all(args))
        self.visit_all([arg for arg in node.args if arg.op is Op.CLAUSE])
        if not self.queries and not over:
            if kinds == {"s"} or "w" in kinds:
                remedy = "Add OVER (...)." if "w" in kinds else "Use it in a subquery: EXISTS (SELECT FROM ...)."
                raise SqlError(f"{node.text}() cannot stand here", node.start, remedy)
            if "a" in kinds:
                self.aggregate = True
                del self.loose[loose:]
        if not routines:
            guess = closest(node.text, self.library.functions)
            remedy = "If it is your own, give --ddl or --db."
            if guess:
                remedy = f"Did you mean {guess}()? {remedy}"
            return self.not_understood(node, f"the function {'.'.join(node.name)}() is not known here", remedy)
        if kinds & {"a", "w"}:
            found = outcomes(self.library, node.name, types, operator=False)
            return frozenset(outcome.match.result for outcome in found) or OPEN
        if any(arg.op is Op.SPECIAL and arg.text == "NamedArgExpr" for arg in args):
            return self.named_call(node, routines, types)
        return self.apply(node, node.name, args, types, operator=False)

    def named_call(self, node: Node, routines: list[Routine], types: Sequence[Types]) -> Types:
        """Arguments given by name are not matched to parameters, so only plain numbers are let through."""
        for routine in routines:
            self.enter(routine)
        numbers = all(category(self.library, name) == "N" for name in chain(*types))
        if len(routines) > 1 or routines[0].volatility != IMMUTABLE or not numbers:
            return self.not_understood(node, f"{node.text}() is called with named arguments")
        return self.known(routines[0].result)

    def apply(
        self, node: Node, name: tuple[str, ...], args: Sequence[Node], types: tuple[Types, ...], *, operator: bool
    ) -> Types:
        found: Sequence[Outcome] = outcomes(
            self.library, name, types, operator=operator, spread=operator or "variadic" not in node.clauses()
        )
        guessed = any(len(options) > 1 for options in types)
        strings = [(position, arg.text) for position, arg in enumerate(args) if arg.op is Op.STRING]
        if guessed and strings:
            plausible = [
                o for o in found if all(literals.could_be(self.library, t, o.match.args[i]) for i, t in strings)
            ]
            found = plausible or found
        if not found:
            for routine in self.library.visible(self.library.functions, name):
                self.enter(routine)
            shown = ", ".join(spoken(min(options)) if len(options) == 1 else "?" for options in types)
            kind = "operator" if operator else "function"
            what = f"no {kind} {name[-1]} is known for ({shown})"
            return self.not_understood(node, what, "Check the spelling and the types.")
        for position, _ in strings:
            self.constant(args[position], frozenset(outcome.match.args[position] for outcome in found))
        for outcome in found:
            self.enter(outcome.match.routine)
        # Comparing or adding two columns is innocent until their types are known. Date arithmetic is not.
        mutable = self.mutable
        self.weigh([outcome.unstable for outcome in found], assume=operator and only("interval") not in types)
        if any(outcome.match.routine.definition for outcome in found):
            self.mutable = mutable  # the server may inline a user's function, and go by its body
        return frozenset().union(*map(self.known, {outcome.match.result for outcome in found}))

    def enter(self, routine: Routine) -> None:
        one_sided_age = routine.name == "age" and len(routine.args) == 1
        if routine.schema == CATALOG and (routine.name in _CLOCK_FUNCTIONS or one_sided_age):
            self.clock = self.clock or f"reads the clock through {routine.name}()"
        if routine.definition is not None:
            body = self.inspect(routine)
            self.clock = self.clock or body.clock
            self.hidden_reads += body.hidden_reads
            if body.unstable and routine.volatility == IMMUTABLE:
                self.depends(body.unstable)

    def query(self, node: Node) -> Types:
        self.queries += 1
        outputs = []
        for part in node.args:
            types = self.visit_all(part.args)
            if part.text == "select":
                outputs += types
        self.queries -= 1
        if len(outputs) != 1:
            return OPEN
        return only("text") if outputs[0] == only(UNKNOWN) else outputs[0]

    def special(self, node: Node) -> Types:
        match node.text:
            case "any" | "all":
                value, array = node.args
                left = self.visit(value)
                arrays = self.visit(array)
                elements = frozenset(self.library.base(t.removesuffix("[]")) for t in arrays if t.endswith("[]"))
                if arrays == only(UNKNOWN):
                    self.constant(array, frozenset(f"{name}[]" for name in left))
                right = arrays if arrays in (only(UNKNOWN), OPEN) else elements
                return self.apply(node, node.name[:-1], (value, Node(Op.NULL)), (left, right), operator=True)
            case "ANY_SUBLINK" | "ALL_SUBLINK":
                self.operator(node, node.name[:-1] or ("=",), node.args)
                return BOOL
            case "symmetric":
                self.compare(node, ("<=",))
                return BOOL
            case "array":
                return frozenset(name.removesuffix("[]") + "[]" for name in self.unify(node, node.args))
            case "session":
                word = node.name[0]
                self.depends(f"{word} is the session's, not a value of the row")
                if word == "user":
                    remedy = 'For a column, write "user"; for the role, current_user.'
                    self.doubts.append((node.start, "unquoted, user is the session's role", remedy))
                return only("name")
        types = self.visit_all(node.args)
        match node.text:
            case "collate" | "slice" | "NamedArgExpr":
                return types[0]
            case "element" if types[0] != OPEN:
                return (
                    frozenset().union(*(self.known(name.removesuffix("[]")) for name in types[0] - {"point"})) or OPEN
                )
            case "element" | "field":
                return OPEN
            case "bits":
                return only("bit")
            case "row":
                return only("record")
            case "JsonIsPredicate":
                return BOOL
        is_part = not node.text[:1].isupper() or node.text in ("String", "SortBy")
        if is_part or self.queries:
            return OPEN
        return self.not_understood(node, f"its {node.text} is not analysed")


def _with_some_types(reason: str) -> str:
    return f"with some column types, {reason.partition(';')[0]}; give --ddl or --db to tell"


def _is_row(node: Node) -> bool:
    return node.op is Op.SPECIAL and node.text == "row"
