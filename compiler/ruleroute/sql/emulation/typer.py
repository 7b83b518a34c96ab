"""The part of such an engine's own SQL that the solver understands: logic, and comparisons of columns and constants."""

from collections.abc import Sequence

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import COMPARISONS, Comparison, Operation, Typed
from ruleroute.model.value_types import BOOLEAN, TEXT, Family, Type
from ruleroute.sql.expressions import literals
from ruleroute.sql.expressions.nodes import common_type, constant, converted, made, number, origin, refused
from ruleroute.sql.expressions.typer import Typer

_EXACT = {Family.INTEGER, Family.DECIMAL}
# A longer number may be read as a float, or not fit beside a decimal.
_MOST_DIGITS = 18


class ComparisonTyper(Typer):
    # The name of the dialect, for refusals.
    dialect = ""

    def test(self, node: Node) -> Typed:
        match node.op:
            case Op.OPERATOR if node.text in COMPARISONS and len(node.args) == 2:
                return self._comparisons(node, [node.text])[0]
            case Op.IN if len(node.args) > 1:
                return made(node, Operation.IN, BOOLEAN, *self._comparisons(node, ["=" for _ in node.args[1:]]))
            case Op.BETWEEN:
                return made(node, Operation.BETWEEN, BOOLEAN, *self._comparisons(node, [">=", "<="]))
            case Op.OWN | Op.BOOLEAN if (value := self.value(node)).family is Family.BOOLEAN:
                return value
        raise refused(node)

    def _comparisons(self, node: Node, symbols: Sequence[str]) -> list[Comparison]:
        """The first operand against each of the others."""
        values = self.values(node.args)
        families = {value.family for value in values if value.operation is not Operation.NULL}
        if not (families <= _EXACT or len(families) == 1) or any(value.type.collation for value in values):
            raise refused(node, f"this comparison, in the dialect {self.dialect},")
        first, *others = (converted(value, common_type(values)) for value in values)
        return [
            Comparison(Operation.COMPARE, BOOLEAN, (first, other), origin(node), symbol)
            for symbol, other in zip(symbols, others, strict=True)
        ]

    def term(self, node: Node, like: Family) -> Typed:
        text = node.text if node.name else ""
        match node.op:
            case Op.OWN:
                return self.operand(node)
            case Op.BOOLEAN:
                return constant(node, BOOLEAN, text == "true")
            case Op.NUMBER if literals.NUMBER.fullmatch(text) and "e" not in text.lower() and len(text) <= _MOST_DIGITS:
                return number(node, Family.DECIMAL)
            case Op.STRING if like is Family.TEXT:
                return constant(node, TEXT, text)
            case Op.STRING if like in (Family.DATE, Family.TIMESTAMP):
                if (moment := literals.moment(text)) and moment.family in (Family.DATE, like):
                    return constant(node, Type(like), moment.as_a(like))
        raise refused(node, f"this part of a rule in the dialect {self.dialect}")
