"""The SQL for every case of fixtures/migrations.yml, byte for byte, on both dialects. No server is needed."""

import re
from pathlib import Path

import pytest

import ruleroute
from migrations import CASES, AlembicProject, write_rules
from support import FIXTURES, assert_golden

PINNED = FIXTURES / "pinned" / "rollouts"
# The cases' own tables are PostgreSQL's.
SQL_SERVER_TABLES = """
CREATE TABLE p (id int, code varchar(9));
CREATE TABLE t (id int, a int, b int, s nvarchar(12), p_id int);
"""


def without_exclusions(rules):
    if isinstance(rules, dict):
        return {table: without_exclusions(listed) for table, listed in rules.items()}
    return [rule for rule in rules if "exclusion" not in rule]


def without_folder(sql):
    """A plan's marks say where the rule file is."""
    return re.sub(r', "folder": "[^"]*"', "", sql)


def steps_text(options):
    lines = []
    for step in ruleroute.plan(**options).steps:
        lines.append(f"-- {step.table}, {step.rule}, {step.phase}, {step.effect}: {step.purpose}")
        lines.append(f"-- {step.lock}; blocks {step.blocks}; scans: {step.scans}")
        lines += [f"-- ! {hazard}" for hazard in step.hazards]
        lines.append(without_folder(step.sql))
    return "\n".join(lines)


def revision_texts(options):
    """Without the heads of the files, which have a random id and the time."""
    texts = []
    for revision in ruleroute.revision(message="change", **options).revisions:
        texts.append(Path(revision.path).read_text())
    for path in Path("migrations/versions").glob("*.py"):
        path.unlink()
    return [re.sub(r"(?m)^(down_)?revision: .*\n", "", text[text.index("from alembic") :]) for text in texts]


def from_older_rules(work, before, after, options):
    """Nothing has been seen, so each step has to find its constraint by the mark."""
    options = {**options, "from_rules": write_rules(work, before, "older.yml").name}
    write_rules(work, after)
    files = ruleroute.compile(**options).files
    parts = {name: files[name] for name in ("constraints.sql", "validate.sql", "rollback.sql")}
    for number, text in enumerate(revision_texts(options), 1):
        parts[f"revision {number}"] = text
    return parts


def from_ddl(work, before, after, options):
    """The DDL is the tables, and the steps to the older rules as far as a reader of DDL follows them."""
    write_rules(work, before)
    built = [without_folder(step.sql) for step in ruleroute.plan(**options).steps]
    separator = "\nGO\n" if options["dialect"] == "sqlserver" else "\n"
    Path("built.sql").write_text(separator.join([options["ddl"].read_text(), *built]))
    write_rules(work, after)
    options = {**options, "ddl": "built.sql", "keep_going": True}
    return {"steps": steps_text(options), "rollback.sql": ruleroute.compile(**options).files["rollback.sql"]}


@pytest.mark.parametrize("dialect", ["postgres", "sqlserver"])
@pytest.mark.parametrize("name", CASES)
def test_the_rollout_is_as_pinned(work, name, dialect):
    case = CASES[name]
    tables, before, after = case["schema"], case["before"], case["after"]
    if dialect == "sqlserver":
        tables, before, after = SQL_SERVER_TABLES, without_exclusions(before), without_exclusions(after)
    AlembicProject.for_sql_server()  # it connects to nothing, so it serves both
    options = {"dialect": dialect, "ddl": work.write("schema.sql", tables), "allow_drop": case.get("allow_drop", ())}
    text = ""
    for start in (from_older_rules, from_ddl):
        try:
            parts = start(work, before, after, options)
        except ruleroute.InputError as error:
            parts = {type(error).__name__: str(error)}
        for title, part in parts.items():
            text += f"======== {start.__name__}: {title}\n{part.rstrip()}\n\n"
    file = re.sub(r"\W+", "_", name.lower())
    assert_golden(PINNED / dialect / f"{file}.txt", text)
