"""Counts what the gate wants to know, from the temporary tables."""

from itertools import chain

from ruleroute.model.check_plan import DuplicateCheck, OrphanCheck
from ruleroute.model.row_steps import COUNTED, State
from ruleroute.model.tally import Tally
from ruleroute.sql import bonds
from ruleroute.sql.helper_columns import ROW, RULE, STATE
from ruleroute.sql.renderer import any_of
from ruleroute.sql.syntax import ALWAYS, NEVER
from ruleroute_sqlserver.checks.helper_columns import REJECTED
from ruleroute_sqlserver.checks.renderer import SqlServerRenderer
from ruleroute_sqlserver.checks.table import SqlServerTable
from ruleroute_sqlserver.checks.writes import passing
from ruleroute_sqlserver.connection import Connection


def tally(connection: Connection, renderer: SqlServerRenderer) -> Tally:
    table = renderer.table
    found = table["found"]
    rows = f"SELECT COUNT_BIG(*) FROM {table['rows']} AS r"
    by_rule = dict(connection.execute(f"SELECT {RULE}, COUNT_BIG(*) FROM {found} GROUP BY {RULE}"))
    references = any_of([check.number for check in table.plan.checks if isinstance(check, OrphanCheck)])
    queries = {
        "input": renderer.input_count,
        "rejected": f"{rows} WHERE {REJECTED} = 1",
        "remaining": rows,
        "orphans": f"SELECT COUNT_BIG(DISTINCT {ROW}) FROM {found} WHERE {RULE} IN ({references})",
        "duplicates": _duplicates(table),
    }
    for state in chain(*COUNTED.values()):
        queries[state.value] = f"{rows} WHERE {passing(state)}"
    if unplaced := bonds.unplaced(table):
        queries["unplaced"] = f"{rows} WHERE {unplaced}"
    queries["gone"] = _gone(table)
    (row,) = connection.execute(f"SELECT {', '.join(f'({query})' for query in queries.values())}")
    totals = dict(zip(queries, row, strict=True))
    remaining = totals.pop("remaining")
    totals["repeated"] = totals["input"] - remaining if table.plan.collapses else 0
    for name, states in COUNTED.items():
        totals[name] = sum(totals.pop(state) for state in states)
    measured = connection.execute(_measures(renderer))[0] if table.plan.measures else ()
    return table.tally(by_rule, totals, measured)


def _duplicates(table: SqlServerTable) -> str:
    tests = []
    for check in table.plan.checks:
        if isinstance(check, DuplicateCheck):
            has_key = (f"{table.column(name, 'r')} IS NOT NULL" for name in check.required)
            tests.append(" AND ".join([f"f.{RULE} = {check.number}", *has_key]))
    joined = f"{table['found']} AS f JOIN {table['rows']} AS r ON r.{ROW} = f.{ROW}"
    return f"SELECT COUNT_BIG(DISTINCT f.{ROW}) FROM {joined} WHERE {' OR '.join(tests) or NEVER}"


def _gone(table: SqlServerTable) -> str:
    """The seen rows that the target no longer has."""
    recognise = table.plan.scan.recognise
    if not (recognise and table.can_miss_rows):
        return "SELECT 0"
    standing = f"SELECT {table.image_of(recognise.compared, 't')} AS image FROM {table.target} AS t"
    seen = f"SELECT {table.image_of(recognise.compared, 'r')} AS image FROM {table['rows']} AS r"
    stands = f"EXISTS (SELECT 1 FROM ({standing}) AS t WHERE t.image = r.image)"
    return f"SELECT COUNT_BIG(*) FROM ({seen} WHERE r.{STATE} = '{State.SEEN}') AS r\nWHERE NOT {stands}"


def _measures(renderer: SqlServerRenderer) -> str:
    """From one pass. No aggregate takes a subquery, so each `where` is judged apart."""
    values = []
    flags = []
    for at, node in enumerate(renderer.table.plan.measures):
        applies = f"ruleroute_applies_{at}"
        flags.append(f"CASE WHEN {' AND '.join(renderer.applies(node)) or ALWAYS} THEN 1 END AS {applies}")
        values += [f"COUNT_BIG({applies})", renderer.measure(node, [f"{applies} = 1"])]
    return f"SELECT {', '.join(values)}\nFROM (SELECT *, {', '.join(flags)} FROM {renderer.rows}) AS ruleroute_measured"
