import gc
import json
import subprocess
import sys

import click
import pytest

import ruleroute

NOWHERE = "@/none?host=/nonexistent"


def test_explain_as_json(work, wording):
    work.rules({"name": "adult", "fail_when": "age < 18"}, table="Core.Customer")
    (rule,) = json.loads(work.cli("explain", "--format", "json").stdout)["rules"]
    wording(rule["reason"])
    assert rule | {"fingerprint": "", "reason": ""} == {
        "table": "core.customer",
        "name": "adult",
        "severity": "E",
        "class": "single-row",
        "route": "check",
        "reason": "",
        "assumed": False,
        "constraint": "ck_customer_adult",
        "fingerprint": "",
        "owner": None,
    }


def test_warnings_exit_0_and_errors_1(db, work):
    db.run("CREATE TABLE t (a int); INSERT INTO t VALUES (NULL)")
    for severity, code in (("I", 0), ("W", 0), ("E", 1)):
        work.rules({"not_null": "a", "severity": severity})
        assert work.cli("check", "--db", db.url).exit_code == code


def test_the_ways_to_name_a_database(db, work):
    db.run("CREATE TABLE t (a int)")
    work.rules({"not_null": "a"})
    folder = str(db.server.socket_folder)
    assert work.cli("check").exit_code == 2
    assert work.cli("check", env={"RULEROUTE_DB": db.url}).exit_code == 0
    assert work.cli("check", env={"PGHOST": folder, "PGDATABASE": db.name, "PGUSER": "postgres"}).exit_code == 0
    assert work.cli("check", "--db", db.url.replace("postgresql:", "postgresql+psycopg:")).exit_code == 0
    assert work.cli("check", "--db", f"host={folder} dbname={db.name} user=postgres").exit_code == 0


@pytest.mark.parametrize(
    ("url", "code"),
    [
        (f"postgresql://me:hunter2{NOWHERE}", 3),
        (f"postgresql://me:hunter2%zz{NOWHERE}", 2),
        (f"mysql://me:hunter2{NOWHERE}", 2),
    ],
)
def test_a_bad_url_never_shows_its_password(work, url, code):
    work.rules({"not_null": "a"})
    done = work.cli("check", "--db", url)
    assert (done.exit_code, "hunter2" in done.output) == (code, False)


def test_a_faulty_rule_file_is_reported_even_when_the_database_is_down(work):
    work.rules({"not_nul": "a"})
    assert work.cli("check", "--db", f"postgresql://me{NOWHERE}").exit_code == 2


@pytest.mark.parametrize(
    ("args", "settings", "rule", "servers_words"),
    [
        (["check", "u"], {}, {"not_null": "a"}, None),
        (["load"], {}, {"not_null": "a"}, None),
        (["check"], {"source": "stage"}, {"not_null": "a"}, None),
        (["check"], {"key": "aa"}, {"not_null": "a"}, None),
        (["check"], {}, {"check": "a > 'x'"}, 'invalid input syntax for type integer: "x"'),
        (["check"], {}, {"check": "nosuch(a)"}, r"function nosuch\(integer\) does not exist|No function matches.*"),
        (["check"], {}, {"unique": "j"}, "could not identify .* json"),
        (["check", "--dialect", "sqlserver"], {}, {"not_null": "a"}, None),
    ],
)
def test_wrong_input_is_refused_before_anything_is_written(db, work, wording, args, settings, rule, servers_words):
    db.run('CREATE TABLE t (a int, j json); CREATE TABLE "Stage" (a int)')
    work.rules(rule, **settings)
    done = work.cli(*args, "--db", db.url)
    assert (done.exit_code, done.stdout) == (2, ""), done.stderr
    wording(done.stderr, varying=servers_words)
    assert db.column("SELECT to_regnamespace('ruleroute')") == [None]


def test_values_are_neither_markup_nor_control_codes(db, work):
    db.run("CREATE TABLE t (a text); INSERT INTO t VALUES (E'[bold]x[/] \\x1b[2J')")
    work.rules({"check": "a = ''"})
    assert "a = [bold]x[/] \\x1b[2J" in work.cli("check", "--db", db.url).stdout


@pytest.mark.parametrize(
    ("args", "unwanted"), [(["--help"], {"pglast", "rich", "yaml"}), (["explain"], {"psycopg", "sqlglot"})]
)
def test_a_command_imports_only_what_it_needs(work, args, unwanted):
    work.rules({"not_null": "a"})
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ruleroute", *args], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & unwanted


def test_the_exported_names():
    assert sorted(name for name in ruleroute.__all__ if name.islower()) == [
        *"accept accept_stopped".split(),
        *"adopt apply audit check compile demote derive diff dismiss explain export findings forget".split(),
        *"history import_rules lint load pii_propagate pii_validate plan promote prune report revision split".split(),
        *"status test".split(),
    ]
    assert all(callable(getattr(ruleroute, name)) for name in ruleroute.__all__)


@pytest.mark.any_version
def test_a_process_that_lives_long_does_not_grow_with_each_call(db, work):
    db.run("CREATE TABLE t (a int, b text)")
    work.rules({"check": "length(b) > a"})

    def objects_after_five_rounds():
        for call in [ruleroute.plan, ruleroute.check, ruleroute.audit] * 5:
            call(db=db.url)
        gc.collect()
        return len(gc.get_objects())

    before = objects_after_five_rounds()
    assert objects_after_five_rounds() - before < 5000  # one reading of the catalog has more


def test_on_a_narrow_terminal_names_stay_whole_and_reasons_go_below(work, wording):
    name = "a_rule_with_a_name_of_some_length"
    work.rules({"name": name, "check": "born < current_date"})
    environment = {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80"}
    lines = click.unstyle(work.cli("explain", env=environment).stdout).splitlines()
    assert lines[2].split() == [name, "E", "temporal", "pipeline"]
    (rule,) = ruleroute.explain().rules
    assert lines[3].startswith(f"      {rule.reason[:15]}")
    wording(rule.reason)
    assert max(map(len, lines)) <= 80
