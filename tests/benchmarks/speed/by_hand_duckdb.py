"""What a careful user would write for DuckDB in place of `split`: one statement, and a little to take the rows."""

import sys

import duckdb
from workload import violation

SEVERITIES = {"sys_error": "E", "sys_warning": "W", "sys_info": "I"}


def _violation(r, rows):
    column = r["column"]
    if r["kind"] == "unique":
        return f"{column} IN (SELECT {column} FROM {rows} GROUP BY 1 HAVING count(*) > 1)"
    if r["kind"] == "reference":
        return f"{column} NOT IN (SELECT {r['key']} FROM {r['table']})"
    if r["kind"] == "regex":
        return f"NOT regexp_matches({column}, '{r['pattern']}')"
    return violation(r)


def failing(workload, rows):
    """The rows that break a rule, with a boolean for each."""
    flags = ", ".join(f"coalesce({_violation(r, rows)}, false) AS {r['name']}" for r in workload.rules)
    return f"SELECT * FROM (SELECT *, {flags} FROM {rows}) WHERE {' OR '.join(r['name'] for r in workload.rules)}"


def findings(workload):
    def finding(r):
        value = f"json_object('{r['column']}', {r['column']}::text)"
        return (
            f"CASE WHEN {r['name']} THEN {{'rule': '{r['name']}', 'severity': '{r['severity']}', 'value': {value}}} END"
        )

    each = f"SELECT row_id, unnest([{', '.join(map(finding, workload.rules))}]) AS finding FROM failing"
    key = "json_object('row_id', row_id::text) AS row_key"
    return f"SELECT row_id, {key}, finding.* FROM ({each}) WHERE finding IS NOT NULL"


def rejects(workload):
    def count(severity):
        return " + ".join(f"{r['name']}::int" for r in workload.rules if r["severity"] == severity)

    counters = ", ".join(f"{count(severity)} AS {name}" for name, severity in SEVERITIES.items())
    names = ", ".join(f"CASE WHEN {r['name']} THEN '{r['name']}' END" for r in workload.rules)
    rules = f"list_filter([{names}], lambda name: name IS NOT NULL) AS sys_rules"
    return f"SELECT {workload.names}, {counters}, {rules} FROM failing WHERE sys_error > 0 ORDER BY row_id"


def split(workload, table, parents):
    """Of Arrow tables: those that pass, the rejected ones with their counters and rules, and the findings."""
    import pyarrow.compute as pc

    with duckdb.connect() as connection:
        for name, frame in {"given": table, **parents}.items():
            connection.register(name, frame)
        connection.execute(f"CREATE TEMPORARY TABLE failing AS {failing(workload, 'given')}")
        rejected = connection.sql(rejects(workload)).to_arrow_table()
        found = connection.sql(f"{findings(workload)} ORDER BY row_id").to_arrow_table()
    return table.filter(pc.invert(pc.is_in(table["row_id"], rejected["row_id"].combine_chunks()))), rejected, found


def check_csv(workload, folder):
    """Reads the file as text. Prints the number of findings."""
    types = {"row_id": "bigint", **{name: kind for name, (kind, _) in workload.columns.items()}}
    typed = ", ".join(f"TRY_CAST({name} AS {kind}) AS {name}" for name, kind in types.items())
    with duckdb.connect() as connection:
        for name in {r["table"] for r in workload.rules if r["kind"] == "reference"}:
            connection.execute(f"CREATE TEMPORARY TABLE {name} AS FROM read_csv('{folder}/{name}.csv')")
        text = f"read_csv('{folder}/{workload.name}.csv', all_varchar = true)"
        connection.execute(f"CREATE TEMPORARY TABLE given AS SELECT {typed} FROM {text}")
        connection.execute(f"CREATE TEMPORARY TABLE failing AS {failing(workload, 'given')}")
        connection.execute(f"CREATE TEMPORARY TABLE rejected AS {rejects(workload)}")
        connection.execute(f"CREATE TEMPORARY TABLE finding AS {findings(workload)}")
        print(connection.execute("SELECT count(*) FROM finding").fetchone()[0])


if __name__ == "__main__":
    from orders import ORDERS

    check_csv(ORDERS, sys.argv[1])
