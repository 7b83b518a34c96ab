"""Finds the rows that break a key. One value may have half of them, so each step first shrinks it where it lies."""

from collections.abc import Iterator, Sequence

from ruleroute.model.check_plan import DuplicateCheck
from ruleroute.sql.duplicates import Judged, KeyTerms, Members
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.syntax import SortKey, Syntax
from ruleroute_spark.checks.table import SparkTable

# About so many rows are looked at for the values that are too common to be sent to one task.
_SAMPLE = 100_000


def shared_hashes(table: SparkTable, rows: str, hashes: Sequence[str]) -> Iterator[Relation]:
    """The last is `shared`: those that several rows have. Eight bytes are shuffled for a key, however wide it is."""

    def each(test: str) -> str:
        listed = f"SELECT explode(array({', '.join(hashes)})) AS hash FROM {rows} WHERE {test}"
        return f"SELECT hash FROM ({listed}) WHERE hash IS NOT NULL"

    def repeated(query: str) -> str:
        return f"SELECT hash FROM ({query}) GROUP BY hash HAVING count(*) > 1"

    if table.is_small:
        yield Relation(table["shared"], repeated(each("true")))
        return
    # Counting before the shuffle doubles the time where most keys differ. So it is done only for a sample.
    step = table.made.count(table.source.relation) // _SAMPLE + 1
    yield Relation(table["common"], repeated(each(f"pmod(xxhash64({ROW}), {step}) = 0")))
    others = f"SELECT hash FROM ({each('true')}) LEFT ANTI JOIN {table['common']} USING (hash) DISTRIBUTE BY hash"
    yield Relation(table["shared"], union([f"SELECT hash FROM {table['common']}", repeated(others)]))


def duplicated(syntax: Syntax, check: DuplicateCheck, terms: KeyTerms, among: Members) -> Judged:
    limit = check.key.max_occurrence
    keys = ", ".join(terms.keys)
    is_crowded = f"count(*) > {limit}"
    if check.one_per and limit == 1 and not check.order:
        is_crowded = "min(who) <> max(who) OR count(who) < count(*)"
    same = " AND ".join(f"m.{name} <=> c.{name}" for name in terms.keys)
    parts = among.parts | {
        "ruleroute_crowded": f"SELECT {keys} FROM ruleroute_members GROUP BY {keys} HAVING {is_crowded}",
        "ruleroute_sharing": f"SELECT m.* FROM ruleroute_members AS m LEFT SEMI JOIN ruleroute_crowded AS c ON {same}",
    }
    rows = "ruleroute_sharing"
    if check.order:
        order = syntax.ordering(SortKey(name, key.direction) for name, key in terms.order.items())
        # With a limit on the rank, Spark drops the later rows of each partition before it shuffles.
        rank = f"row_number() OVER (PARTITION BY {keys} ORDER BY id IS NOT NULL, holds DESC, spoilt, {order}, id)"
        ranked = f"SELECT id, spoilt, {rank} AS n FROM {rows}"
        parts["ruleroute_kept"] = f"SELECT id FROM ({ranked}) WHERE n <= {limit} AND spoilt = 0"
        rows += " LEFT ANTI JOIN ruleroute_kept USING (id)"
    definitions = ", ".join(f"{name} AS {syntax.bracketed(query)}" for name, query in parts.items())
    return Judged(f"WITH {definitions}", f"{rows} WHERE id IS NOT NULL")
