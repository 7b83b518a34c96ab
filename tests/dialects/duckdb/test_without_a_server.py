"""`check` on files with no database: where the types come from, what it refuses, and the local store."""

import json
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pytest

import ruleroute
from agreement import lines_found
from ruleroute_duckdb.store import database


def found(**options):
    return {rule: lines for (_, rule), lines in lines_found(ruleroute.check(**options), None).items()}


def test_a_column_is_what_the_rules_take_it_for_and_otherwise_text(work):
    work.write(
        "t.csv",
        """\
        code,amount,day,paid,starts,ends,size
        007,0.1,2020-01-31,yes,9,10,abc
        7,0.30000000000000000001,31.01.2020,no,10,9,abcd
        07,x,2020-02-30,maybe,1,1,
        0007,1e-40,1999-12-31,1,1,z,a
        """,
    )
    work.rules(
        {"unique": "code"},
        {"name": "small", "check": "amount <= 0.3"},
        {"name": "new", "check": "day >= '2000-01-01'"},
        {"name": "settled", "check": "paid"},
        {"name": "ordered", "check": "starts <= ends"},
        file="t.csv",
        columns={"size": {"type": "varchar(3)"}},
    )
    of_types = {"amount_type": [4, 5], "day_type": [4], "paid_type": [4], "ends_type": [5], "size_type": [3]}
    assert found() == {"small": [3], "new": [5], "settled": [3], "ordered": [3], **of_types}
    assert "starts, ends are read as numbers" in ruleroute.check().warnings[0]


@pytest.mark.parametrize("size", [1, 3000], ids=["read exactly", "read by the engine"])
def test_a_file_as_people_save_it_keeps_its_lines(work, size):
    lines = [
        "Orders of May",
        "",
        "ID;Price;Note",
        *["1;1,50;x"] * size,
        "",
        '2;-1.000,25;"two',
        'lines"',
        "3;0",
        '4;0;"',
    ]
    (work.path / "t.csv").write_bytes("\r\n".join([*lines, "5;-2;ü", ""]).encode("cp1252"))
    work.rules({"name": "positive", "check": "price > 0"}, file="t.csv", encoding="cp1252")
    assert found() == {"positive": [size + 5, size + 9], "well_formed": [size + 7, size + 8]}


def test_rejected_parents_take_their_children_along_across_files_and_formats(work):
    work.write("in/people.jsonl", '{"id": 1, "age": 30}\n{"id": 2, "age": -1}\n{"id": 3, "age": 5, "boss": 2}\n')
    work.write("in/orders-2.csv", "id,buyer\n1,1\n2,3\n")
    work.write("in/orders-10.tsv", "buyer\tid\n1\t1\n1\t4\n")
    duckdb.sql("COPY (FROM (VALUES (4), (2), (9)) AS v (order_id)) TO 'in/items.parquet'")

    def refers(column, parent):
        return {"name": column, "foreign_key": column, "references": parent}

    tables = {
        "items": {"rules": [refers("order_id", "orders (id)")]},
        "orders": {"rules": [{"unique": "id", "keep": "buyer"}, refers("buyer", "people")]},
        "people": {"rules": [{"primary_key": "id"}, {"name": "born", "check": "age >= 0"}, refers("boss", "people")]},
    }
    work.tables(tables)
    expected = {"born": [2], "boss": [3], "buyer": [3], "id_unique": [2], "order_id": [2, 3]}
    assert found(folder="in") == expected
    work.tables({name: {"file": f"in/{name}*", **table} for name, table in tables.items()})
    assert found(tables="items") == expected
    assert [f.file for f in ruleroute.findings(rule_names="id_unique").findings] == ["in/orders-10.tsv"]


def test_a_sum_of_columns_is_compared_as_a_number(work):
    work.write("t.csv", "a,b,c\n1.5,1,2.50\n1,1,3\n")
    work.rules({"name": "adds_up", "check": "a + b = c"}, file="t.csv")
    assert found() == {"adds_up": [3]}


@pytest.mark.parametrize(("zone", "exit_code"), [("Asia/Tokyo", 0), (":Asia/Tokyo", 0), ("UTC", 1), ("XYZ-9", 2)])
def test_the_machines_time_zone_is_followed_or_refused(work, zone, exit_code):
    work.write("t.csv", "at\n2030-01-31 14:00\n")
    work.rules({"check": "at < now()"}, file="t.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        done = work.cli("check", "--as-of", "2030-01-31T06:00Z")
    time.tzset()
    assert done.exit_code == exit_code, done.output


def test_a_rule_that_raises_is_a_finding_for_its_row(work):
    work.write("t.csv", "a,b,c\n4,2,1\n1,0,x\n2147483647,1,\n")
    work.write("t.sql", "CREATE TABLE t (a int, b int, c text)")
    checks = {"divides": "a / b > 0", "adds": "a + b > 0", "casts": "c::int > 0", "guarded": "b = 0 OR a / b > 0"}
    work.rules(*({"name": name, "check": check} for name, check in checks.items()), {"unique": "(a % b)"}, file="t.csv")
    assert [*found(ddl="t.sql").values()] == [[2, 3, 4], [3], [3], [4]]
    assert all("raises" in finding.message for finding in ruleroute.findings(rule_names=list(checks)).findings)


def test_sql_server_is_judged_by_its_own_types_and_collation(work):
    ddl = """CREATE TABLE dbo.T (Id tinyint PRIMARY KEY, Name nvarchar(2), Born datetime, Paid bit, Pay smallmoney,
        Code varchar(5) CONSTRAINT one UNIQUE, CONSTRAINT named CHECK (LEN(Name) > 0 AND Name <> 'x'))"""
    ddl += "\nGO\nALTER TABLE T ADD CONSTRAINT paid CHECK (Pay > 0)"
    rows = [
        "1,ab,2020-01-01,1,1.5,a",
        "256,é😀,1700-01-01,2,300000,b",
        "2,  ,,,,c",
        "3,a,,,,c ",
        "4,a,,,,A",
        "5,X,,,,d",
    ]
    work.write("t.csv", "\n".join(["id,name,born,paid,pay,code", *rows, ""]))
    options = {"ddl": work.write("t.sql", ddl), "ddl_dialect": "sqlserver", "file": "t.csv"}
    of_types = {f"{name}_type": [3] for name in ("Id", "Name", "Born", "Paid", "Pay")}
    assert found(**options) == {**of_types, "named": [4, 7], "one": [2, 4, 5, 6]}


def test_a_constraint_that_cannot_be_checked_is_refused_and_what_is_left_out_is_said(work, wording):
    ddl = """\
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (a text CHECK (a = initcap(a)), ip inet, p int REFERENCES p, n int CHECK (n > 0),
            g text GENERATED ALWAYS AS (initcap(a)) STORED NOT NULL);"""
    work.write("t.sql", ddl)
    work.write("t.csv", "a,ip,p,n\nx,x,1,0\n")
    command = ["check", "t", "--ddl", "t.sql", "--file", "t.csv"]
    wording(work.refusal(*command))
    wording(work.cli(*command, "--keep-going").stderr)
    assert [finding.rule for finding in ruleroute.findings().findings] == ["t_n_check"]


def test_batch_rules_learn_from_the_local_store_which_can_be_read_and_pruned(work):
    work.rules(
        {"name": "usual", "volume": {"same": "day", "min_periods": 2}},
        {"name": "fresh", "freshness": "day", "error_after": "30d"},
        {"name": "filled", "null_rate": "note", "max": "50%", "severity": "W"},
        {"name": "few", "check": "sum(n) < 99"},
        {"name": "positive", "check": "n > 0", "tolerate": 1},
        file="t.csv",
    )
    for day, count in enumerate([5, 5, 20], 1):
        work.write("t.csv", "n,day,note\n" + "".join(f"{n},2030-01-01,\n" for n in range(count)))
        run = ruleroute.check(as_of=f"2030-01-0{day}")
        assert (run.run_id, run.ok) == (day, count == 5)
    assert {rule.name for rule in run.tables[0].rules if rule.findings} == {"usual", "filled", "few", "positive"}
    (usual,) = ruleroute.history(rule_names="usual").tables[0].rules
    assert [result.status for result in usual.results] == ["undecided", "undecided", "failed"]
    assert "usual" in (work.path / ruleroute.report().path).read_text()
    assert work.cli("prune", "--keep", 1).exit_code == 0
    assert [past.run_id for past in ruleroute.history().tables[0].runs] == [3]
    assert ruleroute.check().run_id == 4


def test_the_store_is_private_beside_the_rules_and_out_of_git(work):
    work.write("rules/t.csv", "a\n0\n")
    work.write("rules/t.yml", "tables: {t: {file: t.csv, rules: [{check: a > 0}]}}")
    store = work.path / "rules/.ruleroute"
    assert (ruleroute.check("rules", store=False).run_id, store.exists()) == (None, False)
    assert "DuckDB" in work.cli("check", "-r", "rules").stdout
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store, store / "runs.duckdb")] == [0o700, 0o600]
    listed = subprocess.run("git init -q && git status -suall", shell=True, capture_output=True, text=True, check=True)
    assert listed.stdout.split() == ["??", "rules/t.csv", "??", "rules/t.yml"]
    assert [row.data for row in ruleroute.findings("rules/t.yml", rows=True).rows] == [{"a": "0"}]


def test_pii_is_masked_in_all_that_is_shown_also_if_it_is_marked_late(work):
    work.write("t.csv", "id,mail,born,note\n1,ada@secret.org,secret,\n2,x,2020-01-01,secret,5\n")
    rules = [{"check": "mail LIKE '%.com'"}, {"check": "born < current_date"}]
    work.rules(*rules, file="t.csv")
    assert "secret" in work.cli("check").stdout
    work.rules(*rules, file="t.csv", columns={"mail": {"pii": True}, "born": {"pii": True}})
    reading = ["findings", "findings --rows", "findings --rows -o out.csv", "report -o out.html", "history"]
    for commands in (reading, ["check", "check --format json", *reading]):
        results = [work.cli(*command.split()) for command in commands]
        assert [result.stderr for result in results if result.exit_code > 1] == []
        shown = [*(result.output for result in results), *(path.read_text() for path in work.path.glob("out.*"))]
        assert [text for text in shown if "secret" in text] == []
        (work.path / "out.csv").unlink()
    assert "ada@secret.org" in work.cli("findings", "--rows", "--unmasked").stdout


def test_runs_at_once_wait_for_each_other(work):
    work.write("t.csv", "a\n0\n")
    work.rules({"check": "a > 0"}, file="t.csv")
    command = [sys.executable, "-m", "ruleroute", "check", "--format", "json"]

    def in_a_process():
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)["run_id"]

    def in_a_thread():
        return ruleroute.check().run_id

    with ThreadPoolExecutor(5) as pool:
        runs = [pool.submit(run) for run in (in_a_process, in_a_process, in_a_thread, in_a_thread, in_a_thread)]
    assert sorted(run.result() for run in runs) == [1, 2, 3, 4, 5]
    assert [ruleroute.findings(run=run).total for run in range(1, 6)] == [1] * 5


def test_a_run_says_why_it_waits_no_longer(work, wording, monkeypatch):
    work.write("t.csv", "a\n0\n")
    work.rules({"check": "a > 0"}, file="t.csv")
    ruleroute.check()
    monkeypatch.setattr(database, "WAIT", replace(database.WAIT, max_wait=0.1))
    with duckdb.connect(".ruleroute/runs.duckdb"), pytest.raises(ruleroute.RunError) as failed:
        ruleroute.check()
    wording(failed.value)


def test_what_is_more_than_the_memory_goes_to_the_disk(work):
    duckdb.sql("COPY (SELECT range - 1 AS n, repeat(md5(n::text), 12) AS wide FROM range(1000)) TO 't.csv'")
    work.rules({"check": "n >= 0"}, {"unique": "wide"}, file="t.csv")
    assert ruleroute.check(memory_limit="100MB").tables[0].rows.rejected == 1
    with pytest.raises(ruleroute.RunError, match="--memory-limit"):
        ruleroute.check(memory_limit="1MB")


RULE = {"rules": [{"check": "a > 0"}]}


@pytest.mark.parametrize(
    ("table", "command"),
    [
        (RULE, "check"),
        (RULE, "load --file t.csv"),
        (RULE, "check --source s"),
        (RULE, "check --file t.csv --publish"),
        (RULE, "check --file u*.csv"),
        (RULE, "check --file t.csv --sheet One"),
        (RULE, "check --file t.csv --memory-limit lots"),
        (RULE, "check --file t.csv --dialect postgres"),
        (RULE, "check --db duckdb:///none.duckdb"),
        (RULE, "findings"),
        ({"key": "a"}, "check --file t.csv"),
        ({"rules": [{"check": "bb > 0"}]}, "check --file t.csv"),
        ({"rules": [{"check": "a > 0 AND a LIKE '1%'"}]}, "check --file t.csv"),
        ({"rules": [{"foreign_key": "a", "references": "p (id)"}]}, "check --file t.csv"),
        ({"rules": [{"name": "q", "query": "SELECT 1 FROM {{source}}"}]}, "check --file t.csv"),
        ({"columns": {"a": {"type": "int; DROP TABLE t"}}}, "check --file t.csv"),
        ({"columns": {"a": {"type": "intger"}}}, "check --file t.csv"),
        ({"columns": {"c": {"type": "int"}}}, "check --file t.csv"),
    ],
    ids=range(18),
)
def test_what_cannot_be_checked_is_refused(work, wording, table, command):
    work.write("t.csv", "a,b\n1,2\n")
    work.tables({"t": table})
    done = work.cli(*command.split())
    assert (done.exit_code > 1, done.stdout, (work.path / ".ruleroute").exists()) == (True, "", False)
    wording(done.stderr.rpartition("Error: ")[2])  # without click's usage


def test_it_never_stands_in_for_a_database_that_was_named(work):
    work.write("t.csv", "a\n1\n")
    work.tables({"t": {"file": "t.csv", **RULE}})
    nowhere = "postgresql://me@/none?host=/nonexistent"
    assert work.cli("check", "--db", nowhere).exit_code == 3
    assert work.cli("check", env={"RULEROUTE_DB": nowhere}).exit_code == 3
    assert "is empty" in work.refusal("check", env={"RULEROUTE_DB": ""})
    assert not (work.path / ".ruleroute").exists()
