"""One decision is said once, and the one most worth taking comes first."""

import json
import re
import shlex

import pytest
import yaml

import ruleroute
from corpus import POSTGRES

pytestmark = pytest.mark.any_version

TENANTS = "CREATE TABLE tenants (id int PRIMARY KEY);" + "".join(
    f"CREATE TABLE part_{letter} (id int PRIMARY KEY, tenant_id int NOT NULL);" for letter in "abcdefghijklmnopqrst"
)
GROUP = "missing-foreign-key:tenant_id->tenants"


def entries(text):
    return re.findall(r"(?m)^\d+\. .* \[([a-z-]+)\]", text)


def test_one_decision_has_one_entry_one_fix_and_one_ignore(db, work):
    db.run(TENANTS)
    shown = work.cli("audit", "--db", db.url).stdout
    assert (entries(shown), shown.count("foreign_key: tenant_id"), "20 tables" in shown) == ([GROUP[:19]], 1, True)
    found = json.loads(work.cli("audit", "--db", db.url, "--format", "json").stdout)
    assert [finding["group"] for finding in found["findings"]] == [GROUP] * 20
    assert [(group["name"], len(group["tables"])) for group in found["groups"]] == [(GROUP, 20)]

    ignore = re.search(r"ignore (- .*)", shown)[1].replace('""', "Sharded")
    work.write("ignoring.yml", f"audit:\n  ignore:\n    {ignore}")
    db.run("CREATE TABLE later (id int PRIMARY KEY, tenant_id int NOT NULL)")
    ignored = ruleroute.audit("ignoring.yml", db=db.url)
    assert (ignored.findings, len(ignored.suppressed), ignored.warnings) == ((), 21, ())

    whole = work.cli("audit", "--db", db.url, *shlex.split(re.search(r"--group .*", shown)[0])).stdout
    db.script(work.write("fix.sql", re.search(r"(?s) sql (.*?) ignore ", whole)[1]))
    assert db.column("SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated") == [21]
    assert "matches no finding" in ruleroute.audit("ignoring.yml", db=db.url).warnings[0]


def test_a_column_that_no_table_has_a_key_on_is_still_said_once(work):
    declared = "".join(f"ALTER TABLE part_{c} ADD up int REFERENCES part_a;" for c in "abcdefghijklmnopqrst")
    audit = ruleroute.audit(ddl=work.write("s.sql", TENANTS + declared), codes="missing-foreign-key")
    assert [(group.name, group.confidence) for group in audit.groups] == [(GROUP, "medium")]
    assert not any(finding.minor for finding in audit.findings)


def test_the_same_tables_in_many_schemas_are_one_decision(work):
    tables = ("users (id int PRIMARY KEY)", "posts (id int PRIMARY KEY, user_id int)")
    ddl = work.write("s.sql", "".join(f"CREATE TABLE s{n}.{table};" for n in range(30) for table in tables))
    (group,) = ruleroute.audit(ddl=ddl).groups
    assert (group.name, group.confidence, len(group.tables)) == ("missing-foreign-key:user_id->users", "high", 30)


def test_so_is_one_column_in_any_schema_and_letter_case(work):
    ddl = """CREATE TABLE hub."User" (id int PRIMARY KEY); CREATE TABLE hub.a (id int PRIMARY KEY, "UserId" int);
        CREATE TABLE shop.b (id int PRIMARY KEY, "UserID" int);"""
    (group,) = ruleroute.audit(ddl=work.write("s.sql", ddl)).groups
    assert (group.name, len(group.tables)) == ("missing-foreign-key:userid->user", 2)


def test_ten_are_shown_by_harm_and_certainty_and_the_rest_are_counted(work):
    names = [f"{first}{second}x" for first in "bcd" for second in "aeiou"]
    ddl = "".join(f"CREATE TABLE {name} (id int PRIMARY KEY);" for name in names)
    ddl += f"CREATE TABLE hub (id int PRIMARY KEY, {', '.join(f'{name}_id int' for name in names)});"
    ddl += "CREATE TABLE z (id int PRIMARY KEY CHECK (id <> NULL), d date CHECK (d < now())); CREATE TABLE k (id int);"
    shown = work.cli("audit", "--ddl", work.write("s.sql", ddl)).stdout
    first, second, *others = entries(shown)
    assert (first, second, len(others)) == ("check-never-false", "missing-foreign-key", 8)
    assert others.count("no-primary-key") == 1
    assert re.findall(r"(?m)^ +(\d+)  .*\[(.*)\]", shown.partition("8 more")[2]) == [
        ("7", "missing-foreign-key"),
        ("1", "check-reads-clock"),
    ]


def test_an_unknown_group_is_refused(work):
    ddl = work.write("s.sql", TENANTS)
    assert f"Did you mean {GROUP}?" in work.refusal("audit", "--ddl", ddl, "--group", GROUP[:-1])
    work.write("ruleroute.yml", "audit: {ignore: [{group: tenant_id, reason: x}]}")
    assert "is not a group" in work.refusal("audit", "--ddl", ddl)


def test_updating_a_baseline_for_one_group_keeps_the_others(work):
    options = {"ddl": work.write("s.sql", f"{TENANTS} CREATE TABLE k (id int)"), "baseline": "known.json"}
    ruleroute.audit(**options, update_baseline=True)
    ruleroute.audit(**options, update_baseline=True, groups=GROUP)
    assert ruleroute.audit(**options).findings == ()


def stays_green(work, **source):
    ruleroute.audit(**source, baseline="known.json", update_baseline=True)
    assert ruleroute.audit(**source, write="ruleroute.yml").written
    after = ruleroute.audit(**source, baseline="known.json", fail_on="low", write="ruleroute.yml")
    assert (after.findings, after.written) == ((), 0)


def test_writing_the_proposals_leaves_a_baseline_green(db, work):
    """Each proposal here would be a habit, a key or a first rule of its table, if it counted."""
    db.run("""CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE shops (code text, name text NOT NULL);
        CREATE TABLE posts (id int, author_id int, shop_code text, n int CHECK (n > 0), tag_id int UNIQUE);
        CREATE TABLE drafts (id int PRIMARY KEY, old_author_id int, post int, d date CHECK (d > '2001-01-01'));
        CREATE TABLE guests (id int UNIQUE, name text);
        CREATE TABLE post_users (id int PRIMARY KEY, post_id int, user_id int);
        INSERT INTO users SELECT generate_series(1, 150); INSERT INTO shops SELECT id, id FROM users;
        INSERT INTO posts SELECT id, id, id, id FROM users; INSERT INTO post_users SELECT id, id, id FROM users""")
    for data in (False, True):
        stays_green(work, db=db.url, data=data)
        (work.path / "ruleroute.yml").unlink()


@pytest.mark.parametrize("name", ["panoptes", "pagila"])
def test_nor_does_it_turn_that_of_a_real_schema_red(corpus, work, name):
    stays_green(work, ddl=corpus / "postgres" / POSTGRES[name])
    assert all(yaml.safe_load((work.path / "ruleroute.yml").read_text())["tables"].values())


def test_a_printed_ignore_covers_its_entry_alone_and_needs_a_reason(work):
    ddl = work.write("s.sql", 'CREATE TABLE "t*" (a text); CREATE TABLE t2 (a text);')
    ignore = re.search(r"ignore (- .*)", work.cli("audit", "--ddl", ddl).stdout)[1]
    work.write("ruleroute.yml", f"audit:\n  ignore:\n    {ignore}")
    assert "Say why" in work.refusal("audit", "--ddl", ddl)
    work.write("ruleroute.yml", "audit:\n  ignore:\n    " + ignore.replace('""', "Scratch"))
    assert [finding.table for finding in ruleroute.audit(ddl=ddl).findings] == ["public.t2"]


def test_a_groups_fix_leaves_out_what_the_rows_refute(db, work):
    db.run(f"{TENANTS} INSERT INTO part_a SELECT g, g FROM generate_series(1, 50) g")
    whole = work.cli("audit", "--db", db.url, "--data", "--group", GROUP).stdout
    assert (whole.count("VALIDATE"), "part_a" in whole) == (19, False)
    (refuted,) = ruleroute.audit(db=db.url, data=True, groups=GROUP, tables="part_a").findings
    assert (refuted.confidence, refuted.fix.sql, refuted.fix.rule) == ("low", None, None)


def test_a_reference_that_gains_a_scope_stays_in_its_baseline_and_its_ignore(work):
    ddl = "CREATE TABLE shops (id int PRIMARY KEY, tenant_id int NOT NULL);"
    ddl += "CREATE TABLE sales (id int PRIMARY KEY, tenant_id int NOT NULL, shop_id int, n text);"
    ruleroute.audit(ddl=work.write("s.sql", ddl), baseline="known.json", update_baseline=True)
    work.write("s.sql", f"{ddl} ALTER TABLE shops ADD UNIQUE (tenant_id, id);")
    work.write("r.yml", "audit: {ignore: [{table: sales, columns: shop_id, reason: x}]}")
    for options in ({"baseline": "known.json"}, {"rules": "r.yml"}):
        (known,) = ruleroute.audit(ddl="s.sql", codes="missing-foreign-key", **options).suppressed
        assert known.columns == ("tenant_id", "shop_id")


def test_the_ignore_for_one_tables_finding_spares_the_next_table(work):
    table = "CREATE TABLE {0} (id int PRIMARY KEY); ALTER TABLE {0} ADD FOREIGN KEY (id) REFERENCES p NOT VALID;"
    ddl = "CREATE TABLE p (id int PRIMARY KEY);" + table.format("a")
    ignore = re.search(r"ignore (- .*)", work.cli("audit", "--ddl", work.write("s.sql", ddl)).stdout)[1]
    work.write("ruleroute.yml", "audit:\n  ignore:\n    " + ignore.replace('""', "Old"))
    assert [f.table for f in ruleroute.audit(ddl=work.write("s.sql", ddl + table.format("b"))).findings] == ["public.b"]


def test_printed_sql_keeps_a_line_break_in_a_name(db, work):
    db.run('CREATE TABLE "a\n b" (id int, n text)')
    shown = work.cli("audit", "--db", db.url).stdout
    (work.path / "fix.sql").write_text(re.search(r"(?s) sql (.*?) ignore ", shown)[1])
    db.script("fix.sql")
    assert ruleroute.audit(db=db.url).findings == ()
