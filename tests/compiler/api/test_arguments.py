"""Every option of every command, and every argument of every function, is used or refused."""

import inspect
import subprocess
from pathlib import Path

import click
import pyarrow as pa
import pytest

import ruleroute
from ruleroute.cli import cli

pytestmark = pytest.mark.any_version

NOWHERE = "postgresql://me@/none?host=/nonexistent"
FUNCTIONS = [getattr(ruleroute, name) for name in ruleroute.__all__ if name.islower()]
REQUIRED = {"db": NOWHERE, "to": "dbt", "message": "m", "rule": "r", "rules": None, "frame": pa.table({"a": [1]})}
REQUIRED |= {"from_rules": "old.yml", "run": 1, "reason": "r", "where": "a=b", "table": "t", "kind": "load"}
BLANK_MEANS_SOMETHING = {"nulls", "delimiter", "ignore_columns"}
# An empty list of these leaves nothing out, allows nothing or reads nothing. Of any other it would stand for all.
EMPTY_MEANS_NONE = {
    "ddl",
    "queries",
    "exclude",
    "nulls",
    "ignore_columns",
    "allow_drop",
    "quarantine",
    "fail_on",
    "inputs",
}


def commands(group=cli, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield pytest.param((*path, name), command, id=" ".join((*path, name)))


def refusal(function, **arguments):
    parameters = inspect.signature(function).parameters.values()
    required = {p.name: REQUIRED[p.name] for p in parameters if p.default is p.empty}
    with pytest.raises(ruleroute.InputError) as caught:
        function(**required | arguments)
    return str(caught.value)


@pytest.mark.parametrize(("path", "command"), list(commands()))
def test_no_command_takes_a_second_value_or_an_empty_one(work, wording, path, command):
    def refused(name, *args):
        """The message, with NAME for the option, since it is the same for all."""
        last_line = work.refusal(*path, *args).splitlines()[-1]
        assert name in last_line
        return last_line.removeprefix("Error: ").replace(name, "NAME")

    of_an_argument = set()
    of_a_second_value = set()
    of_an_empty_value = set()
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            values = [""] if parameter.nargs == 1 else ["t", ""]
            of_an_argument.add(work.refusal(*path, *values).splitlines()[-1])
        elif not parameter.is_flag:
            first = parameter.opts[0]
            last = parameter.opts[-1]
            name = "/".join(parameter.opts)
            if not parameter.multiple:
                of_a_second_value.add(refused(name, first, "1", f"{last}=2"))
            if parameter.name not in BLANK_MEANS_SOMETHING:
                of_an_empty_value.add(refused(name, f"{last}="))
                of_an_empty_value.add(refused(name, first, " \t"))
            assert parameter.multiple or last not in ("--rules", "--file", "--replay")
    for messages in (of_an_argument, of_a_second_value, of_an_empty_value):
        assert len(messages) <= 1
        for message in messages:
            wording(message)
    assert list(work.path.iterdir()) == []


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_no_function_takes_a_wrong_type_or_an_empty_value(work, function):
    for name, parameter in inspect.signature(function).parameters.items():
        wrong = [object(), b"t", [object()], [None], [["t"]], {1: 2}, 1j]
        wrong += [1, "false", None] if parameter.annotation is bool else [True]
        if name not in BLANK_MEANS_SOMETHING:
            wrong += ["", " ", [""], "t\0"]
        if name not in EMPTY_MEANS_NONE:
            wrong += [[], (), iter([])]
        for value in wrong:
            assert f"`{name}`" in refusal(function, **{name: value}), (name, value)
    assert "'tabels'" in refusal(function, tabels="t")
    assert list(work.path.iterdir()) == []


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (ruleroute.findings, {"severities": "error"}),
        (ruleroute.findings, {"limit": -1}),
        (ruleroute.findings, {"run": 0}),
        (ruleroute.report, {"run": -1}),
        (ruleroute.audit, {"time_limit": 5}),
        (ruleroute.load, {"replay": [1, 0]}),
    ],
)
def test_a_function_refuses_the_values_that_its_command_does(work, wording, function, arguments):
    wording(refusal(function, **arguments))


def test_any_iterable_is_a_list_and_blank_text_may_describe_a_file(db, work):
    db.run("CREATE TABLE t (a int, b text)")
    work.write("t.csv", "a b\n1 x\n")
    work.write("rules/t.yml", "tables: {t: {rules: [{check: a > 1}]}}")
    run = ruleroute.check(Path("rules").glob("*"), db=db.url, tables={"t"}, file="t.csv", delimiter=" ", nulls="")
    assert (run.tables[0].rows.rejected, len(ruleroute.findings(db=db.url, limit=0).findings)) == (1, 1)
    assert work.cli("load", "t", "--db", db.url, "--file", "t.csv", "--delimiter", " ", "--null", "").exit_code == 0
    assert db.rows("TABLE t") == [(1, "x")]


FOR_DDL = ["--keep-going", "--encoding=cp1252", "--ddl-dialect=postgres"]
DB = f"--db={NOWHERE}"
READING_DDL = ["explain", "plan", "compile --out=o", "audit", "pii propagate", "pii validate"]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        *((f"{name} {DB}", ["--ddl=s.sql", *FOR_DDL]) for name in (*READING_DDL, "apply", "report")),
        *((f"{name} {DB}", ["--ddl=s.sql", "--keep-going", "--ddl-dialect=postgres"]) for name in ("check", "load")),
        *((f"{name} {DB}", ["--ddl=s.sql", *FOR_DDL]) for name in ("findings", "history", "prune --keep=1")),
        *((name, FOR_DDL[:2]) for name in READING_DDL),
        *(
            (f"{name} --ddl=s.sql --dialect=sqlserver", ["--ddl-dialect=postgres"])
            for name in ("derive", "audit", "pii validate")
        ),
        (f"derive {DB}", ["--ddl=s.sql", *FOR_DDL[1:]]),
        ("derive --ddl=s.sql", ["-r ruleroute.yml", "--force"]),
        ("derive --ddl=s.sql --merge -o x.yml", ["-r ruleroute.yml"]),
        ("import ruleroute.yml", ["--force"]),
        ("audit --ddl=s.sql", ["--time-limit=60"]),
        ("pii validate", ["--views"]),
        (f"findings {DB} -o f.csv", ["--limit=5"]),
        (f"explain {DB}", ["--no-db"]),
        ("plan --ddl=s.sql --count", ["--no-count"]),
    ],
    ids=lambda value: value.replace(DB, "--db") if isinstance(value, str) else "",
)
def test_an_option_that_would_do_nothing_is_refused(work, command, options):
    work.rules({"not_null": "a"})
    work.write("s.sql", "CREATE TABLE t (a int)")
    for option in options:
        done = work.cli(*command.split(), *option.split())
        assert (done.exit_code, option.replace("=", " ").split()[0] in done.stderr) == (2, True), done.stderr
    assert len(list(work.path.iterdir())) == 2


def rules_for(work, name, table):
    columns = "columns: {a: {pii: true}}"
    work.write(name, f"tables: {{{table}: {{{columns}, rules: [{{name: on_{table}, check: a > 0}}]}}}}")


READING_RULES = [
    "explain",
    "compile --out out",
    "plan",
    "check",
    "load --source-schema landing",
    "audit",
    "export --to odcs",
    "pii validate",
    "apply --yes",
]


def test_every_command_reads_all_rule_files_and_finds_the_usual_one_by_either_name(db, work, wording):
    db.run("CREATE SCHEMA landing")
    for table in ("jar", "lid", "landing.jar", "landing.lid"):
        db.run(f"CREATE TABLE {table} (a int)")

    def run(command, *rules):
        return work.cli(*command.split(), "--format=json", *rules, env={"RULEROUTE_DB": db.url})

    rules_for(work, "rules/jar.yml", "jar")
    rules_for(work, "lid.yml", "lid")
    for command in READING_RULES:
        shown = run(command, "-r", "rules", "-r", "lid.yml", "-r", "rules/jar.yml").stdout
        signs = {"pii validate": ["public.jar", "public.lid"], "compile --out out": ['"constraints": 2']}
        names = signs.get(command, ["on_jar", "on_lid"])
        assert all(name in shown for name in names), command
    work.write("ruleroute.yaml", "tables: {jar: {rules: [{not_nul: a}]}}")
    for command in [*READING_RULES, "report", "derive --merge"]:
        assert "ruleroute.yaml:1" in run(command).stderr, command
    work.rules({"not_null": "a"}, table="jar")
    for command in [*READING_RULES, "report", "derive --merge"]:
        done = run(command)
        assert done.exit_code == 2, command
        wording(done.stderr)
    for command in ("report", "findings", "history", "prune --keep=9"):
        assert run(command, "-r", "lid.yml", "-r", "rules").exit_code == 0
        done = run(command, "-r", "lid.yml", "-r", "typo.yml")
        assert (done.exit_code, done.stderr.startswith("typo.yml: ")) == (2, True)
        wording(done.stderr)


def test_a_run_says_when_it_had_no_rules(db, work, wording):
    db.run("CREATE TABLE t (a int PRIMARY KEY); CREATE TABLE s AS SELECT -1 AS a")

    def warnings_of(function):
        return function(db=db.url, tables="t", source="s").warnings

    (warning,) = warnings_of(ruleroute.check)
    wording(warning)
    assert warnings_of(ruleroute.load).count(warning) == 1
    assert warning in work.cli("check", "t", "--source", "s", "--db", db.url).stderr
    rules_for(work, "ruleroute.yaml", "s")
    warnings = warnings_of(ruleroute.check)
    assert sum(warning.startswith("ruleroute.yaml: ") for warning in warnings) == 1
    wording(warnings)
    rules_for(work, "ruleroute.yaml", "t")
    assert warnings_of(ruleroute.check) == ()
    Path("ruleroute.yml").symlink_to("ruleroute.yaml")
    assert warnings_of(ruleroute.check) == ()
    Path("ruleroute.yaml").unlink()
    wording(refusal(ruleroute.load, db=db.url, tables="t", source="s"))


def test_older_rules_are_those_of_every_path_and_of_either_usual_name(work):
    rules_for(work, "ruleroute.yml", "jar")
    rules_for(work, "rules/lid.yml", "lid")
    for command in ("init -q", "add .", "-c user.name=n -c user.email=n@example.com commit -qm rules"):
        subprocess.run(["git", *command.split()], check=True)
    Path("ruleroute.yml").rename("ruleroute.yaml")
    planned = ruleroute.plan(["ruleroute.yaml", "rules", "rules/lid.yml"], from_rules="git:HEAD")
    assert (planned.steps, planned.already_enforced) == ((), 2)
