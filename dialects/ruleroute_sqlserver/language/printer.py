"""Writes a typed tree as T-SQL, which has no boolean type: each part is a condition or a value."""

from collections.abc import Sequence

from ruleroute.engine.language import Translation
from ruleroute.model.expression import Node, Op, SqlError
from ruleroute.model.typed import Cast, ColumnRef, Comparison, Constant, Operation, Typed
from ruleroute.model.value_types import BOOLEAN, NUMBERS, TEXTS, Family, widest
from ruleroute.sql.expressions.printer import TESTS, TWO_VALUED_TESTS, Printer, is_null, is_quoted, refused
from ruleroute_sqlserver.language import caveats
from ruleroute_sqlserver.language.held import held, mixes_real
from ruleroute_sqlserver.language.printer_dates import DatePrinter
from ruleroute_sqlserver.language.printer_text import TextPrinter

# The server takes ten, of which a check needs two.
_MAX_CASE_DEPTH = 8


class TransactSqlPrinter(TextPrinter, DatePrinter):
    operators = {  # noqa: RUF012
        **Printer.operators,
        Operation.INTEGER_DIVIDE: "/",
        Operation.REMAINDER: "%",
        Operation.BIT_AND: "&",
        Operation.BIT_OR: "|",
        Operation.BIT_XOR: "^",
    }
    functions = {  # noqa: RUF012
        Operation.COALESCE: "COALESCE",
        Operation.GREATEST: "GREATEST",
        Operation.LEAST: "LEAST",
        Operation.ABS: "ABS",
        Operation.SIGN: "SIGN",
        Operation.FLOOR: "FLOOR",
        Operation.CEILING: "CEILING",
        Operation.SQRT: "SQRT",
        Operation.LN: "LOG",
        Operation.LOG10: "LOG10",
        Operation.EXP: "EXP",
        Operation.POWER: "POWER",
        Operation.CONCATENATE_PRESENT: "CONCAT",
        Operation.LOWER: "LOWER",
        Operation.UPPER: "UPPER",
        Operation.TRIM: "TRIM",
        Operation.TRIM_START: "LTRIM",
        Operation.TRIM_END: "RTRIM",
        Operation.LEFT: "LEFT",
        Operation.RIGHT: "RIGHT",
        Operation.COUNT: "COUNT_BIG",
        Operation.MIN: "MIN",
        Operation.MAX: "MAX",
    }
    operations = frozenset(
        {
            *operators,
            *functions,
            *TESTS,
            *(Operation.COLUMN, Operation.CONSTANT, Operation.NULL, Operation.STAR, Operation.CAST, Operation.CASE),
            *(Operation.NULL_IF, Operation.COUNT_TRUE, Operation.ROUND, Operation.TRUNCATE),
            *(Operation.WITH_PADDING, Operation.LENGTH, Operation.POSITION, Operation.REPLACE, Operation.SUBSTRING),
            *(Operation.NOW, Operation.LOCAL_NOW, Operation.TODAY, Operation.IN_UTC, Operation.ADD_INTERVAL),
            *(Operation.ADD_DAYS, Operation.SUBTRACT_DAYS, Operation.BOUNDARIES, Operation.EXTRACT, Operation.START_OF),
            *(Operation.COUNT_DISTINCT, Operation.SUM, Operation.AVERAGE, Operation.WINDOW, Operation.QUERY),
        }
    )

    def translation(self, tree: Typed) -> Translation:
        from ruleroute_sqlserver.language.parser import parse_expression  # sqlglot is slow to import

        translation = super().translation(tree)
        may_be_deep = translation.sql.count("CASE") > _MAX_CASE_DEPTH
        if may_be_deep and _case_depth(parse_expression(translation.sql).tree) > _MAX_CASE_DEPTH:
            raise SqlError(f"for SQL Server this nests CASE more than {_MAX_CASE_DEPTH} deep", 0, "Split the rule.")
        return translation

    def condition(self, node: Typed) -> str:
        with self.operand(False):
            return self.sql(node) if node.operation in TESTS else f"{self.sql(node)} = 1"

    def value(self, node: Typed) -> str:
        if node.operation not in TESTS:
            return self.sql(node)
        test = self.condition(node)
        if node.operation in TWO_VALUED_TESTS:
            return f"CASE WHEN {test} THEN 1 ELSE 0 END"
        return f"CASE WHEN {test} THEN 1 WHEN NOT ({test}) THEN 0 END"

    def junction(self, operation: Operation, tests: Sequence[Typed]) -> str:
        """Only CASE keeps the order, on which a guard such as `b = 0 OR a / b > 1` relies."""
        if not any(map(_holds_what_can_raise, tests[1:])):
            return super().junction(operation, tests)
        holding = [self.condition(test) for test in tests]
        failing = [f"NOT ({test})" for test in holding]
        if operation is Operation.OR:
            return _in_order(holding, 1, failing, 0)
        return _in_order(failing, 0, holding, 1)

    def print_not(self, node: Typed) -> str:
        (test,) = node.args
        return f"{self.value(test)} = 0" if isinstance(test, ColumnRef) else super().print_not(node)

    def tested_for_null(self, node: Typed) -> str:
        return self.column_name(node) if isinstance(node, ColumnRef) else self.value(node)

    def print_is_true(self, node: Typed) -> str:
        return f"CASE WHEN {self.condition(node.args[0])} THEN 1 ELSE 0 END = 1"

    def print_is_false(self, node: Typed) -> str:
        return f"CASE WHEN NOT ({self.condition(node.args[0])}) THEN 1 ELSE 0 END = 1"

    def print_is_unknown(self, node: Typed) -> str:
        test = self.condition(node.args[0])
        return f"CASE WHEN {test} THEN 1 WHEN NOT ({test}) THEN 1 ELSE 0 END = 0"

    def share_a_value(self, tests: Sequence[Typed]) -> bool:
        """`compared` leaves out the casts in which they may differ."""
        if len({test.padded for test in tests if isinstance(test, Comparison)}) > 1:
            return False
        if any(map(_widens_real, tests)) and any(map(_narrows_to_real, tests)):
            return False
        return all(test.args[0].uncast == tests[0].args[0].uncast for test in tests)

    def compared(self, node: Typed, test: Comparison, operands: Sequence[Typed]) -> list[str]:
        if test.ignore_case:
            raise refused(node, "a comparison that ignores case")
        written = [operand.uncast for operand in operands]
        families = [held(operand) for operand in written]
        equality = test.symbol in ("=", "<>")
        if widest(families) in TEXTS:
            return self.compared_texts(written, equality=equality)
        sqls = [self.value(operand) for operand in written]
        if widest(families) is Family.UUID and not equality:
            raise refused(node, "the order of UUIDs")
        if Family.ZONED in families and {Family.DATE, Family.TIMESTAMP} & {*families}:
            raise refused(node, "comparing a time that has a zone with one that has none")
        tests = [test] if node is test else node.args
        if self.context.is_filter or not any(map(_widens_real, tests)):
            return sqls
        for at, operand in enumerate(operands):
            if _is_rounded_to_real(operand):
                sqls[at] = f"CAST(CAST({sqls[at]} AS real) AS float)"
            elif families[at] is Family.REAL:
                sqls[at] = f"CAST({sqls[at]} AS float)"
        return sqls

    def print_compare(self, node: Comparison) -> str:
        if node.args[0].operation is Operation.ELAPSED:
            return self.elapsed_against_interval(node)
        return super().print_compare(node)

    def print_distinct(self, node: Comparison) -> str:
        """The server has the words only since 2022."""
        arms = f"WHEN {self.print_compare(node)} THEN 0"
        written = [arg.uncast for arg in node.args]
        if not any(is_quoted(arg) or _is_number(arg) for arg in written):
            missing = [Typed(Operation.IS_NULL, BOOLEAN, (arg,), arg.origin) for arg in written]
            arms += f" WHEN {self.junction(Operation.AND, missing)} THEN 0"
        return f"CASE {arms} ELSE 1 END = 1"

    def print_coalesce(self, node: Typed) -> str:
        return self.function(node) if len(node.args) > 1 else self.listed(node.args)

    def print_greatest(self, node: Typed) -> str:
        sql = self.print_coalesce(node)
        self.require_version(2022, node)
        if node.family in TEXTS:
            self.note(caveats.ORDERED)
        return sql

    print_least = print_greatest

    def print_null_if(self, node: Typed) -> str:
        operands = node.args[1].args
        if any(operand.family in TEXTS for operand in operands):  # NULLIF would go by the collation
            return super().print_null_if(node)
        first, second = (self.value(operand) for operand in operands)
        # It has the type of the first alone, and `a / nullif(b, 0.0)` must keep its fraction.
        if held(operands[0]) is Family.INTEGER and node.family in (Family.DECIMAL, Family.FLOAT):
            wide = "float" if node.family is Family.FLOAT else "decimal(19)"
            first = f"CAST({first} AS {wide})"
        return f"NULLIF({first}, {second})"

    def print_count_true(self, node: Typed) -> str:
        return f"({' + '.join(map(self.value, node.args))})"

    def print_count_distinct(self, node: Typed) -> str:
        self.matched(*node.args)
        return super().print_count_distinct(node)

    def print_min(self, node: Typed) -> str:
        sql = self.function(node)
        if node.family in (Family.BOOLEAN, Family.UUID):
            raise refused(node)
        if node.family in TEXTS:
            self.note(caveats.ORDERED)
        return sql

    print_max = print_min

    def print_window(self, node: Typed) -> str:
        for key in node.args[1:]:
            self.matched(key)
        return super().print_window(node)

    def print_in_query(self, node: Typed) -> str:
        value, query = (arg.uncast for arg in node.args)
        self.matched(value, query)
        return f"{self.value(value)} IN {self.value(query)}"


def _in_order(deciding: Sequence[str], verdict: int, others: Sequence[str], otherwise: int) -> str:
    """The verdict as soon as one of the deciding tests holds; the opposite once all the others do."""
    arms = " ".join(f"WHEN {test} THEN {verdict}" for test in deciding)
    all_others = " AND ".join(f"({test})" for test in others)
    return f"CASE {arms} WHEN {all_others} THEN {otherwise} END = 1"


def _widens_real(test: Typed) -> bool:
    """The tree widens a real to meet another number, where SQL Server would narrow that number."""
    if all(operand.family is not Family.FLOAT for operand in test.args):
        return False
    families = {held(operand) for operand in test.args} - {Family.UNKNOWN}
    return any(map(_is_rounded_to_real, test.args)) or mixes_real([*families])


def _narrows_to_real(test: Typed) -> bool:
    """Whether it relies on SQL Server to make a real of an operand."""
    return any(operand.family is Family.REAL and _is_rounded_to_real(operand) for operand in test.args)


def _is_rounded_to_real(operand: Typed) -> bool:
    """The tree makes it a real on the way, which the T-SQL for it is not."""
    written = operand.uncast
    if isinstance(written, Constant) and written.family is Family.REAL:
        return True
    if is_null(written) or held(written) is Family.REAL:
        return False
    while isinstance(operand, Cast) and operand.implicit:
        if operand.family is Family.REAL:
            return True
        (operand,) = operand.args
    return False


def _is_number(node: Typed) -> bool:
    return isinstance(node, Constant) and not node.quoted and node.family in NUMBERS


def _holds_what_can_raise(test: Typed) -> bool:
    return any(map(_can_raise, test.walk()))


def _can_raise(node: Typed) -> bool:
    if node.operation in (Operation.DIVIDE, Operation.INTEGER_DIVIDE, Operation.REMAINDER):
        divisor = node.args[1].uncast
        return not _is_number(divisor) and divisor.operation is not Operation.NULL_IF
    if isinstance(node, Cast):
        return not node.implicit and not is_quoted(node.args[0])
    return node.operation in (Operation.SQRT, Operation.LN, Operation.LOG10)


def _case_depth(node: Node) -> int:
    deepest = max(map(_case_depth, node.args), default=0)
    return deepest + 1 if node.op is Op.CASE else deepest
