"""Two laws of privacy, on seeded random input and a real server."""

import os
from collections import Counter
from random import Random

import pytest

import generated_models
import ruleroute
from support import everything_stored

pytestmark = pytest.mark.any_version

SEEDS = range(400 if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else 20)
MODELS = 8


def contents(db, script, seed, personal):
    with db.connection.transaction(force_rollback=True):
        db.run(generated_models.rows(Random(seed), Random(personal)) + script)
        return {
            f"public.m{n}": [dict(zip("ab", r, strict=True)) for r in db.rows(f"TABLE m{n}")] for n in range(MODELS)
        }


def test_what_changes_with_pii_alone_is_never_cleared(db, work):
    """Nothing is approved here, so there is no excuse. The cleared columns are compared together, as a set of rows."""
    db.run(f"SET jit = off; {generated_models.DDL}")
    tables = generated_models.TABLES | {"parted": ("id", "dx")}
    seen = Counter()
    work.tables({t: {"columns": {c: {"pii": c in generated_models.PII} for c in cs}} for t, cs in tables.items()})
    for seed in SEEDS:
        script = generated_models.Models(Random(seed)).script(MODELS)
        work.write("m.sql", script)
        verdicts = [ruleroute.pii_propagate(models="m.sql", ddl=work.write("schema.sql", generated_models.DDL))]
        first, *others = (contents(db, script, seed, f"{seed} {variant}") for variant in range(5))
        # The catalog spells the views in its own way.
        db.run(script)
        writes = [line for line in script.splitlines() if not line.startswith("CREATE VIEW")]
        verdicts.append(ruleroute.pii_propagate(models=work.write("w.sql", "\n".join(writes)), db=db.url, views=True))
        for table in reversed(first):
            kind = "VIEW" if f"VIEW {table[7:]} " in script else "TABLE"
            db.run(f"DROP {kind} {table}")
        for verdict in verdicts:
            assert [c for c in verdict.columns if "cannot be" in (c.review_reason or "")] == [], script
            for table, rows in first.items():
                cleared = [c.column for c in verdict.columns if c.table == table and not c.masked]
                values = [
                    {tuple(row[c] for c in cleared) for row in each} for each in (rows, *(o[table] for o in others))
                ]
                assert not cleared or all(other == values[0] for other in values), f"{table} {cleared}\n{script}"
                seen["cleared"] += len(cleared)
                seen["changed"] += sum(
                    any({r[c] for r in rows} != {r[c] for r in o[table]} for o in others) for c in "ab"
                )
    assert min(seen["cleared"], seen["changed"]) > 3 * len(SEEDS), seen


MARK = "zq7marked"
# How the mark gets to a column x of the table or view t.
PATHS = {
    "own": ("CREATE TABLE t (id int, x text, n int)", "t.x"),
    "source": ("CREATE TABLE t (id int, x text, n int)", "s.x"),
    "partition": (
        "CREATE TABLE p (id int, x text, n int) PARTITION BY LIST (id); CREATE TABLE t PARTITION OF p DEFAULT",
        "p.x",
    ),
    "key": (
        "CREATE TABLE p (mail text PRIMARY KEY); INSERT INTO p SELECT DISTINCT x FROM s;"
        "CREATE TABLE t (id int, x text REFERENCES p, n int)",
        "p.mail",
    ),
    "view": (
        "CREATE TABLE p (id int, mail text, n int); CREATE VIEW v (id, y, n) AS TABLE p;"
        "CREATE VIEW t AS SELECT id, y AS x, n FROM v",
        "p.mail",
    ),
}
RULES = [
    {"check": "x LIKE '%.org' AND n > 0"},
    {"unique": "x"},
    {"name": "raises", "check": "n <> 2 OR x::int > 0", "severity": "W"},
    {"accepted_values": "x", "values": ["a"], "severity": "I"},
    {"query": "SELECT x AS n, to_jsonb(r) AS whole FROM {{source}} r", "severity": "W"},
    {"check": "n < (SELECT max(x) FROM s)::int", "severity": "W"},
]
RUNS = ["check t", "check t --source s", "load t --source s", "load t --file in.csv", "load t --file in.jsonl"]
FORMS = ["", "--format json", "--format github", "--junit out.xml", "--notify --samples"]
READERS = [
    *("findings", "findings --format json", "findings -o out.csv", "findings --rows", "findings --rows --format json"),
    *("findings --rows -o out_rows.csv", "report -o out.html"),
]
OTHERS = [
    *("history --format json", "explain", "plan", "compile --out out", "audit --data --all", "pii validate"),
    *("derive", "pii propagate", "apply --yes --quarantine", "findings --rows", "prune --keep 1"),
]


def plant(db, work, random, path):
    rows = [(n, f"{MARK}{random.randrange(4)}@example.{random.choice(['org', 'com'])}", n % 3) for n in range(1, 9)]
    db.run("CREATE TABLE s (id text, x text, n text)")
    db.run(f"INSERT INTO s VALUES {str(rows)[1:-1]}; {PATHS[path][0]}; INSERT INTO t VALUES {str(rows)[1:-1]}")
    shifted = [rows[0][1], "7", "1"]
    db.run(f"INSERT INTO s VALUES {tuple(shifted)}")
    lines = [",".join(map(str, row)) for row in (*rows, shifted, [*rows[1], "more"])]
    work.write("in.csv", "\n".join([f"Sent by {MARK}", "id,x,n", *lines, ""]))
    objects = (f'{{"id": "{a}", "x": "{b}", "n": "{c}"}}' for a, b, c in (*rows, shifted))
    work.write("in.jsonl", "\n".join([*objects, f'{{"x": {MARK}', ""]))


def describe(work, rules, mark, *, in_dbt):
    """With no mark, only the rules."""
    tables = {"t": {"source": "s", "key": "id", "rules": rules}}
    (table, column) = (mark or ".").split(".")
    if mark and in_dbt:
        columns = f"[{{name: {column}, meta: {{pii: true}}}}]"
        work.write("models/s.yml", f"sources: [{{name: public, tables: [{{name: {table}, columns: {columns}}}]}}]")
    elif mark:
        tables.setdefault(table, {})["columns"] = {column: {"pii": True}}
    work.tables(tables, **({"pii": {"models": "models"}} if mark and in_dbt else {}))


def shown(db, work, webhook, commands):
    url, bodies = webhook
    results = [work.cli(*command.split(), "--db", db.url, env={"RULEROUTE_WEBHOOK": url}) for command in commands]
    texts = [*(result.output for result in results), *bodies]
    for path in (path for path in work.path.glob("out*") if path.is_file()):
        texts.append(path.read_text())
        path.unlink()
    bodies.clear()
    return "\n".join(texts).lower()


@pytest.mark.parametrize("seed", range(len(SEEDS) // 20 * len(PATHS)))
def test_a_planted_value_is_shown_nowhere_and_stored_only_in_the_quarantine(db, work, webhook, seed):
    random = Random(seed)
    path = [*PATHS][seed % len(PATHS)]
    plant(db, work, random, path)
    rules = [RULES[0], *random.sample(RULES[1:], 3)]
    describe(work, rules, None, in_dbt=False)
    early = random.choice(RUNS[2:])
    assert MARK in shown(db, work, webhook, [f"{early} --store-schema early", "findings --store-schema early"])

    describe(work, rules, PATHS[path][1], in_dbt=seed % 2)
    assert MARK not in shown(db, work, webhook, [f"{reader} --store-schema early" for reader in READERS])
    for run in (*random.sample(RUNS, 3), "load --replay 1 --store-schema early"):
        said = shown(db, work, webhook, [f"{run} {random.choice(FORMS)}", *random.sample(READERS, 2)])
        assert (MARK in said, "error:" in said and "--replay" not in run) == (False, False), said
    assert MARK not in everything_stored(db)
    assert MARK not in shown(db, work, webhook, OTHERS)
    for script in (["checks.sql", "-v", "findings=1"], ["constraints.sql"], ["validate.sql"]):
        done = db.psql("-f", f"out/{script[0]}", *script[1:])
        assert (MARK in done.stdout + done.stderr, "No such file" in done.stderr) == (False, False)
