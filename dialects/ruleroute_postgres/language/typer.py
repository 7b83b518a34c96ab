"""What PostgreSQL's conditions, operators and constants mean, as a typed tree."""

from collections.abc import Sequence
from dataclasses import replace

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import COMPARISONS, ColumnRef, Comparison, Match, Operation, Typed
from ruleroute.model.value_types import BOOLEAN, MOMENTS, NUMBERS, TEXT, TEXTS, UNKNOWN, Family, Type
from ruleroute.sql.expressions import literals
from ruleroute.sql.expressions.nodes import arithmetic, common_type, constant, converted, made, number, origin, refused
from ruleroute.sql.expressions.typer import ARITHMETIC, UNTYPED, Typer, infix, is_condition, quoted_value
from ruleroute_postgres.language import typer_containers, typer_dates, typer_functions, typer_rows, typer_windows
from ruleroute_postgres.language.literals import number_type
from ruleroute_postgres.language.similar import similar_as_regex
from ruleroute_postgres.language.value_types import common_text, signature, type_named

_LIKES = ("~~", "!~~", "~~*", "!~~*")
_REGEXES = ("~", "~*", "!~", "!~*")
_TRUTH_TESTS = {"true": Operation.IS_TRUE, "false": Operation.IS_FALSE, "unknown": Operation.IS_UNKNOWN}
_ARITHMETIC = ARITHMETIC | {("+", 1): Operation.UNARY_PLUS, ("#", 2): Operation.BIT_XOR}
_AS_FUNCTION = {("@", 1): "abs", ("|/", 1): "sqrt", ("^", 2): "power"}
_TRUTH = dict.fromkeys("true t yes y on 1".split(), True) | dict.fromkeys("false f no n off 0".split(), False)
_SPECIAL_VALUES = {
    "infinity": Operation.INFINITY,
    "-infinity": Operation.NEGATIVE_INFINITY,
    "nan": Operation.NOT_A_NUMBER,
}
_SPECIAL_MOMENTS = ("now", "today", "yesterday", "tomorrow", "infinity", "-infinity")


def _is_match(node: Node) -> bool:
    if node.op is Op.OPERATOR:
        return node.text in (*_LIKES, *_REGEXES) and len(node.args) == 2
    if node.op is Op.CALL:
        return node.name in (("starts_with",), ("regexp_like",)) and len(node.args) >= 2
    return node.op is Op.LIKE


def _is_test(node: Node) -> bool:
    is_special = node.op is Op.SPECIAL and node.text in ("symmetric", "any", "all")
    return is_special or is_condition(node) or _is_match(node)


class PostgresTyper(Typer):
    """Overloads come from the library. What PostgreSQL has none for, as `bit = 1`, is typed by the wider operand."""

    def adapts(self, node: Node) -> bool:
        return node.op is Op.STRING or any(map(typer_dates.is_clock, node.walk()))

    def common_type(self, values: Sequence[Typed]) -> Type:
        widest = common_type(values)
        if widest.family not in TEXTS:
            return widest
        return common_text(values, self.schema) or widest

    def values(self, nodes: Sequence[Node], like: Family = Family.UNKNOWN) -> list[Typed]:
        values = super().values(nodes, like)
        if any(value.family is Family.TIMESTAMP for value in values):
            typer_dates.require_same_zone(nodes, values)
        return values

    def known_condition(self, node: Node) -> Typed:
        if spelled_out := typer_rows.by_fields(node):
            return self.condition(spelled_out)
        return typer_containers.test(self, node) or super().known_condition(node)

    def test(self, node: Node) -> Typed:
        match node.op, node.name:
            case Op.IS, (word,):
                return made(node, _TRUTH_TESTS[word], BOOLEAN, self.condition(node.args[0]))
            case Op.DISTINCT, _:
                left, right = node.args
                return replace(self.test(infix("=", left, right, left.start)), operation=Operation.DISTINCT)
            case Op.OPERATOR, (symbol,) if symbol in COMPARISONS and len(node.args) == 2:
                operands = typer_dates.elapsed_and_interval(self, node) or self.values(node.args)
                return self._comparison(node, symbol, *operands)
            case Op.IN, _:
                return self._in(node)
            case Op.BETWEEN, _:
                return self._between(node, *node.args)
            case Op.SPECIAL, ("symmetric",):
                tested, one, other = node.args
                ways = [self._between(node, tested, one, other), self._between(node, tested, other, one)]
                return made(node, Operation.ANY, BOOLEAN, *ways)
            case Op.SPECIAL, (symbol, "any" | "all" as word):
                return self._quantified(node, symbol, word)
        if _is_match(node):
            return self._match(node)
        if _is_test(node):
            raise refused(node)
        value = self.value(node, Family.BOOLEAN)
        if value.family not in (Family.BOOLEAN, Family.UNKNOWN):
            raise refused(node, "a value that is not a bit, as a condition,")
        return value

    def _comparison(self, node: Node, symbol: str, left: Typed, right: Typed) -> Comparison:
        operands = [left, right]
        if found := signature(node, symbol, operands, self.schema, operator=True):
            operands = [converted(operand, kind) for operand, kind in zip(operands, found.args, strict=True)]
        # An operator between two types, as between real and double precision, works in the wider one.
        common = common_type(operands)
        args = tuple(converted(operand, common) for operand in operands)
        return Comparison(Operation.COMPARE, BOOLEAN, args, origin(node), symbol, padded=common.family is Family.PADDED)

    def _between(self, node: Node, value: Node, low: Node, high: Node) -> Typed:
        """Each half is typed by itself."""
        above = self._comparison(node, ">=", *self.values([value, low]))
        below = self._comparison(node, "<=", *self.values([value, high]))
        return made(node, Operation.BETWEEN, BOOLEAN, above, below)

    def _in(self, node: Node) -> Typed:
        """Two or more items that read no column share a type with the value. Any other meets the value by itself."""
        value, *items = node.args
        listed = {at: item for at, item in enumerate(items) if not self._reads_column(item)}
        tests = {}
        if len(listed) > 1:
            left, *elements = self.values([value, *listed.values()])
            common = self.common_type([left, *elements])
            if self.lenient and left.family is Family.UNKNOWN and any(e.family is Family.DECIMAL for e in elements):
                raise refused(node, "a list of fractions, which a real would round,")
            for at, element in zip(listed, elements, strict=True):
                tests[at] = self._comparison(node, "=", left, converted(element, common))
        for at, item in enumerate(items):
            if at not in tests:
                tests[at] = self._comparison(node, "=", *self.values([value, item]))
        return made(node, Operation.IN, BOOLEAN, *(tests[at] for at in sorted(tests)))

    def _reads_column(self, item: Node) -> bool:
        """Only the columns of the query in which it stands count."""
        if not self.in_subquery:
            return any(part.op is Op.OWN for part in item.walk())
        aliases = {alias for _, alias in self._scopes[-1]}
        return any(part.op is Op.INNER and part.name[0].lower() in aliases for part in item.walk())

    def _quantified(self, node: Node, symbol: str, word: str) -> Typed:
        value, array = node.args
        if array.op is Op.STRING and (texts := typer_containers.array_items(array)):
            array = Node(Op.SPECIAL, ("array",), texts, array.start)
        if array.op is not Op.SPECIAL or array.name != ("array",) or not array.args:
            raise refused(node, f"{word.upper()} over an array that is not written as ARRAY[...]")
        operation = Operation.ANY if word == "any" else Operation.ALL
        items = array.args
        if symbol in COMPARISONS and any(item.op not in (Op.STRING, Op.NULL) for item in items):
            return made(node, operation, BOOLEAN, *self._against_elements(symbol, value, array))
        if symbol in COMPARISONS and value.op is not Op.STRING and self.value(value).family is Family.PADDED:
            items = tuple(map(_as_element, items))
        tests = [self.condition(infix(symbol, value, item, value.start)) for item in items]
        return made(node, operation, BOOLEAN, *tests)

    def _against_elements(self, symbol: str, value: Node, array: Node) -> list[Comparison]:
        """The elements settle on a type among themselves, before they meet the value."""
        has_zone = not self.adapts(value) and self.value(value).family is Family.ZONED
        elements = self.values(array.args, Family.ZONED if has_zone else Family.UNKNOWN)
        common = self.common_type(elements)
        left = self.value(value, common.family) if self.adapts(value) else self.value(value)
        test = infix(symbol, value, array, value.start)
        return [self._comparison(test, symbol, left, converted(element, common)) for element in elements]

    def _match(self, node: Node) -> Match:
        subject, pattern, *options = node.args
        if pattern.name == ("similar_to_escape",):
            pattern = similar_as_regex(node, pattern)
        if any(arg.op is not Op.STRING for arg in (pattern, *options)):
            raise refused(node, "a pattern that is not a constant")
        symbol = "~~" if node.op is Op.LIKE else node.text
        if symbol == "regexp_like":
            flags = [option.text for option in options]
            if flags not in ([], ["c"], ["i"]):
                raise refused(options[0], "a flag other than i")
            symbol = "~*" if flags == ["i"] else "~"
        text = typer_functions.padded_or_text(self, subject)
        operation = Operation.REGEX
        escape = ""
        if symbol == "starts_with":
            operation = Operation.STARTS_WITH
            text = converted(text, TEXT)
        elif symbol in _LIKES:
            operation = Operation.LIKE
            escape = options[0].text if options else "\\"
        args = (text, constant(pattern, TEXT, pattern.text))
        negated = symbol.startswith("!")
        return Match(operation, BOOLEAN, args, origin(node), negated, ignore_case=symbol.endswith("*"), escape=escape)

    def column(self, node: Node) -> ColumnRef:
        """No other engine compares intervals alike, so only a lenient tree has them."""
        column = super().column(node)
        if self.lenient and column.type.name == "interval":
            return replace(column, type=Type(Family.INTERVAL, name="interval"))
        return column

    def ordered_window(self, node: Node, keys: Sequence[Typed]) -> Typed:
        return typer_windows.ordered_window(self, node, keys)

    def term(self, node: Node, like: Family) -> Typed:
        if _is_test(node):
            return self.condition(node)
        if of_container := typer_containers.test(self, node) or typer_containers.term(self, node):
            return of_container
        match node.op:
            case Op.SPECIAL if node.name in (("C", "collate"), ("POSIX", "collate")):
                text = converted(typer_functions.padded_or_text(self, node.args[0]), TEXT)
                return made(node, Operation.BY_CODE_POINT, TEXT, text)
            case Op.OWN | Op.INNER:
                return self.operand(node)
            case Op.NUMBER if literals.NUMBER.fullmatch(node.text):
                return number(node, type_named(number_type(node.text)).family)
            case Op.STRING:
                return self._quoted(node, like)
            case Op.BOOLEAN:
                return constant(node, BOOLEAN, node.text == "true")
            case Op.OPERATOR if len(node.name) == 1:
                return self._operator(node, like)
            case Op.CLOCK:
                return typer_dates.clock(node, like)
            case Op.CAST if self.lenient and node.args[1] == Node(Op.TYPE, ("interval",)):
                return typer_dates.quoted_interval(node.args[0])
            case Op.CAST:
                return typer_functions.cast(self, node)
            case Op.CALL:
                return typer_functions.call(self, node, like)
        raise refused(node)

    def _operator(self, node: Node, like: Family) -> Typed:
        form = (node.text, len(node.args))
        if form in _AS_FUNCTION:
            return self.value(Node(Op.CALL, (_AS_FUNCTION[form],), node.args, node.start), like)
        if form == ("||", 2):
            return made(node, Operation.CONCATENATE, TEXT, *(typer_functions.as_text(self, arg) for arg in node.args))
        if form not in _ARITHMETIC:
            raise refused(node)
        operation = _ARITHMETIC[form]
        is_sum = operation in (Operation.ADD, Operation.SUBTRACT)
        if is_sum and (moved := typer_dates.with_interval(self, node, like)):
            return moved
        values = self.values(node.args)
        if is_sum and (moved := typer_dates.with_days(node, *values)):
            return moved
        return arithmetic(node, operation, self._arithmetic_type(node, values), values)

    def _arithmetic_type(self, node: Node, values: Sequence[Typed]) -> Type:
        families = {value.family for value in values}
        allowed = (Family.INTEGER,) if node.text in ("&", "|", "#") else NUMBERS
        if not families <= {*allowed, Family.UNKNOWN}:
            raise refused(node, f"the operator {node.text} on these types")
        if found := signature(node, node.text, values, self.schema, operator=True):
            return found.result
        if Family.UNKNOWN not in families:
            return common_type(values)
        if node.text in ("+", "-") and all(arg.op is not Op.NULL for arg in node.args):
            self.note(UNTYPED)
        return UNKNOWN

    def _quoted(self, node: Node, like: Family) -> Typed:
        if like is Family.UNKNOWN:
            like = _family_by_looks(node)
        text = node.text
        if like in TEXTS:
            return constant(node, TEXT, text)
        if like is Family.UNKNOWN:
            return constant(node, UNKNOWN, text)
        special = _SPECIAL_VALUES.get(text.lower())
        is_moment = like in MOMENTS and special is not Operation.NOT_A_NUMBER
        # Other engines have no such decimals.
        is_number = like in (Family.FLOAT, Family.REAL) or (self.lenient and like is Family.DECIMAL)
        if special and (is_moment or is_number):
            return made(node, special, Type(like))
        if like in MOMENTS:
            return typer_dates.moment(node, like, in_any_zone=self.lenient)
        if like is Family.INTERVAL:
            return typer_dates.quoted_interval(node)
        if like is Family.BOOLEAN and text.lower() in _TRUTH:
            return constant(node, BOOLEAN, _TRUTH[text.lower()])
        return quoted_value(node, like)


def _as_element(item: Node) -> Node:
    """In an array a string is text, even beside a char(n). That shows only where it ends in a blank."""
    if item.op is Op.STRING and item.text.endswith(" "):
        return Node(Op.CAST, (), (item, Node(Op.TYPE, ("text",))), item.start)
    return item


def _family_by_looks(node: Node) -> Family:
    """Of a quoted constant that meets nothing of a known type."""
    if node.text.lower() in _SPECIAL_MOMENTS:
        raise refused(node)
    if literals.is_wordy(node.text):
        return Family.TEXT
    if "-" in node.text and (moment := literals.moment(node.text)):
        return moment.family
    return Family.UNKNOWN
