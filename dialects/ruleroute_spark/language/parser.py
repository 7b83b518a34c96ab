"""Reads Spark's expressions and queries with sqlglot."""

from typing import Any

from sqlglot import exp

from ruleroute.model.expression import Node, Op
from ruleroute.sql.emulation.parser import Parser
from ruleroute_spark.language.clock import CLOCKS
from ruleroute_spark.sql.text import QUOTED

_AGGREGATES = frozenset(
    """bit_and bit_or bit_xor bitmap_or_agg collect_set count_min_sketch every histogram_numeric hll_sketch_agg
    hll_union_agg mean some std try_avg try_sum""".split()
)


class SparkParser(Parser):
    dialect = "spark"
    title = "Spark"
    quoted = QUOTED
    clocks = CLOCKS
    aggregates = _AGGREGATES

    def own(self, node: Any) -> Node | None:
        """Outside a subquery, a.b is the field b of the column a."""
        if isinstance(node, exp.Column) and node.table and not node.is_star and not _is_in_subquery(node):
            column, *fields = (part.name for part in node.parts)
            return self.make(node, Op.SPECIAL, self.make(node, Op.NAME, name=(column,)), name=(*fields, "field"))
        return super().own(node)


def _is_in_subquery(node: exp.Expr) -> bool:
    return node.parent_select is not None and node.parent_select.parent is not None
