"""Reads DuckDB's expressions and queries with sqlglot."""

from ruleroute.sql.emulation.parser import Parser
from ruleroute_duckdb.language.clock import CLOCKS
from ruleroute_duckdb.sql.text import QUOTED

_AGGREGATES = frozenset(
    """arbitrary entropy favg fsum geomean histogram kahan_sum list mad mean product quantile_cont quantile_disc
    reservoir_quantile sem wavg weighted_avg""".split()
)


class DuckDbParser(Parser):
    dialect = "duckdb"
    title = "DuckDB"
    quoted = QUOTED
    clocks = CLOCKS
    aggregates = _AGGREGATES
