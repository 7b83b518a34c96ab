"""What the planner expects of a query. It only chooses among ways to the same findings."""

from typing import Any, NamedTuple

from psycopg import Connection


class Estimate(NamedTuple):
    rows: int
    cost: float


def estimate(connection: Connection[Any], query: str) -> Estimate:
    ((statements,),) = connection.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchall()
    plan = statements[0]["Plan"]
    return Estimate(int(plan["Plan Rows"]), plan["Total Cost"])
