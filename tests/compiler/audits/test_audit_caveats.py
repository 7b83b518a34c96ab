"""What may be better left as it is says why, and stays off the first page."""

import pytest

import ruleroute
from ruleroute.audits.caveats import Caveat

pytestmark = pytest.mark.any_version

CAREFUL = "CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE shops (id int PRIMARY KEY);" + "".join(
    f"CREATE TABLE {name} (id int PRIMARY KEY, user_id int REFERENCES users);"
    for name in "ash beech cedar elm fir hazel larch maple oak pine rowan yew".split()
)
TENANT = "CREATE TABLE farm (id int PRIMARY KEY, tenant_id int NOT NULL);"
OF_TENANT = "CREATE TABLE {} (id int PRIMARY KEY, tenant_id int NOT NULL, farm_id int REFERENCES farm, n text);"
# The table t, or those that start so, have the finding.
CASES = {
    "a forgotten key": ("t (id int PRIMARY KEY, shop_id int NOT NULL, n text)", "missing-foreign-key", None),
    "the one exception": ("t (id int PRIMARY KEY, user_id int, n text)", "missing-foreign-key", None),
    "a link": ("task_shops (shop_id int, oak_id int)", "missing-foreign-key", None),
    "a queue": ("t_jobs (id int PRIMARY KEY, shop_id int NOT NULL, n text)", "missing-foreign-key", Caveat.WORKING),
    "partitions": (
        "t (shop_id int NOT NULL, n text, PRIMARY KEY (shop_id, n)) PARTITION BY LIST (n)",
        "missing-foreign-key",
        Caveat.PARTITIONED,
    ),
    "a library": (
        "tool_bin (id int PRIMARY KEY); CREATE TABLE tool_box (id int PRIMARY KEY, bin_id int NOT NULL, n text)",
        "missing-foreign-key",
        Caveat.LIBRARY,
    ),
    "a loose pointer": ("t (id int PRIMARY KEY, shop_id int, n text)", "missing-foreign-key", Caveat.LOOSE),
    "a default": ("t (id int PRIMARY KEY, shop_id int NOT NULL DEFAULT 0)", "missing-foreign-key", Caveat.DEFAULTED),
    "a role": ("t (id int PRIMARY KEY, sold_by int NOT NULL, n text)", "missing-foreign-key", Caveat.DOUBTFUL),
    "a business's own noun": (
        "tasks (id int PRIMARY KEY, shop_id int NOT NULL, user_id int REFERENCES users, n text)",
        "missing-foreign-key",
        None,
    ),
    "a tree": (
        "t (id int PRIMARY KEY, parent_id int REFERENCES t, name text NOT NULL, UNIQUE (parent_id, name))",
        "nullable-unique-key",
        None,
    ),
    "a user as text": ("t (id int PRIMARY KEY, user_id text NOT NULL)", "reference-of-wrong-type", None),
    "any text id": ("t (id int PRIMARY KEY, shop_id text NOT NULL)", "reference-of-wrong-type", Caveat.TEXT_KEY),
    "an id without a key": ("t (id int, n text)", "no-primary-key", None),
    "a link without a key": ("task_shops (shop_id int, oak_id int)", "no-primary-key", None),
    "a log without a key": ("t_log (id int, n text)", "no-primary-key", Caveat.WORKING),
    "a unique key": ("t (id int UNIQUE, n text)", "no-primary-key", Caveat.HAS_KEY),
    "a heap": ("t (x real, y real)", "no-primary-key", Caveat.NO_KEY_IN_SIGHT),
    "old orphans": ("t (n int); ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES oak NOT VALID", "not-validated", None),
    "old rows": ("t (n int); ALTER TABLE t ADD CHECK (n > 0) NOT VALID", "not-validated", Caveat.OLD_ROWS),
    "a smallint": ("t (shop_id smallint REFERENCES shops)", "foreign-key-types-differ", None),
    "the clock": ("t (born date CHECK (born < now()))", "check-reads-clock", Caveat.KNOWN_RISK),
}


@pytest.mark.parametrize("name", CASES)
def test_caveats(work, name):
    table, code, caveat = CASES[name]
    findings = ruleroute.audit(ddl=work.write("s.sql", f"{CAREFUL} CREATE TABLE {table};"), codes=code).findings
    assert {(f.table[7], f.caveats, f.minor) for f in findings} == {("t", (caveat,) if caveat else (), bool(caveat))}
    assert all(finding.confidence != "low" for finding in findings)


def test_a_schema_that_declares_nothing_leaves_nothing_out_on_purpose(work):
    ddl = CAREFUL.replace(" REFERENCES users", "") + "CREATE TABLE t (id int PRIMARY KEY, shop_id int, n text);"
    assert [finding.minor for finding in ruleroute.audit(ddl=work.write("s.sql", ddl)).findings] == [False] * 13


@pytest.mark.parametrize(("keys", "caveats"), [(10, ()), (11, (Caveat.BY_DESIGN,))])
def test_keys_that_all_leave_the_tenant_out_are_a_design(work, keys, caveats):
    ddl = work.write("s.sql", TENANT + "".join(OF_TENANT.format(f"t{n}") for n in range(keys)))
    findings = ruleroute.audit(ddl=ddl, codes="reference-crosses-tenants").findings
    assert [finding.caveats for finding in findings] == [caveats] * keys
    assert ruleroute.audit(ddl=ddl, codes="reference-crosses-tenants", tables="t0").findings[0].caveats == caveats


def test_a_narrow_child_is_pressing_once_its_parents_keys_have_come_far(db):
    def caveats():
        return {finding.table[7:]: finding.caveats for finding in ruleroute.audit(db=db.url).findings}

    db.run("""CREATE TABLE p (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY, p_id int REFERENCES p);
        CREATE TABLE q (id bigint PRIMARY KEY); CREATE TABLE d (id int PRIMARY KEY, q_id int REFERENCES q)""")
    assert caveats() == {"c": (Caveat.FAR_OFF,), "d": (Caveat.FAR_OFF,)}
    db.run("INSERT INTO p DEFAULT VALUES; INSERT INTO q VALUES (5); ANALYZE")
    assert caveats() == {"c": (Caveat.FAR_OFF,), "d": ()}
    db.run("SELECT setval('p_id_seq', 3000000)")
    assert caveats() == {"c": (), "d": ()}


def test_what_is_minor_gets_a_line_and_is_shown_on_request_with_its_reason(work):
    work.write("s.sql", CAREFUL + "CREATE TABLE mail_jobs (id int PRIMARY KEY, shop_id int NOT NULL, n text);")
    shown = work.cli("audit", "--ddl", "s.sql").stdout
    assert (shown.startswith("1 minor"), "ALTER" in shown) == (True, False)
    assert f"public.mail_jobs (shop_id) -> public.shops (id); minor, as {Caveat.WORKING}" in shown
    for options in (("--code", "missing-foreign-key"), ("--table", "mail_jobs"), ("--all",), ("--fail-on", "medium")):
        done = work.cli("audit", "--ddl", "s.sql", *options)
        assert (f"but    {Caveat.WORKING}" in done.stdout, done.exit_code) == (True, "--fail-on" in options)
    assert Caveat.WORKING in work.cli("audit", "--ddl", "s.sql", "--format", "sarif", "--write", "w.yml").stdout
    assert f"# Minor: {Caveat.WORKING}" in (work.path / "w.yml").read_text()


def test_a_groups_logs_are_named_in_its_entry_and_have_a_fix_of_their_own(work):
    table = "CREATE TABLE {} (shop_id int, n text, PRIMARY KEY (shop_id, n));"
    work.write("s.sql", CAREFUL + table.format("t") + table.format("t_log"))
    shown = work.cli("audit", "--ddl", "s.sql").stdout
    assert (shown.count("ignore"), shown.count("t_log"), "minor  public.t_log" in shown) == (1, 1, True)
    whole = work.cli("audit", "--ddl", "s.sql", "--group", "missing-foreign-key:shop_id->shops").stdout
    assert ["t_log" in entry for entry in whole.split("\n\n")[:2]] == [False, True]


def test_rows_settle_a_caveat_or_bring_one(db):
    db.run("""
        CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE t (id int PRIMARY KEY, n int, p_id int REFERENCES p, name text NOT NULL, UNIQUE (p_id, name));
        INSERT INTO t VALUES (1, -1, NULL, 'a'), (2, 1, 1, 'a'); ALTER TABLE t ADD CHECK (n > 0) NOT VALID;
        CREATE TABLE parcels AS SELECT g AS id, CASE WHEN g > 2 THEN now() END AS shipped_at,
            CASE WHEN g > 2 THEN now() END AS created_at FROM generate_series(1, 2000) g;
        CREATE TABLE mail_queue AS SELECT g AS id, nullif(g, 1) % 7 + 100 AS reply FROM generate_series(1, 2000) g""")
    codes = ["not-validated", "nullable-unique-key"]
    assert [finding.minor for finding in ruleroute.audit(db=db.url, codes=codes).findings] == [True, True]
    unchecked, nullable = ruleroute.audit(db=db.url, codes=codes, data=True).findings
    assert (unchecked.minor, unchecked.violations, nullable.minor) == (False, 1, False)
    assert [row[0] for row in db.rows(unchecked.violations_sql)] == [1]
    misses = ruleroute.audit(db=db.url, codes="near-miss", data=True).findings
    assert {finding.columns[0]: finding.caveats for finding in misses} == {
        "reply": (Caveat.WORKING,),
        "shipped_at": (Caveat.NOT_YET,),
        "created_at": (),
    }


def test_actions_that_keep_one_parent_from_being_deleted_are_one_entry(work):
    child = "CREATE TABLE {} (id int PRIMARY KEY, {} int NOT NULL REFERENCES users ON DELETE SET NULL);"
    ddl = work.write("s.sql", CAREFUL + child.format("a", "author") + child.format("b", "editor"))
    assert [(group.name, len(group.tables)) for group in ruleroute.audit(ddl=ddl).groups] == [
        ("action-refused:public.users", 2)
    ]


def test_who_approved_a_row_makes_no_link(work):
    ddl = CAREFUL + "CREATE TABLE t (id int PRIMARY KEY, shop int REFERENCES shops, approved_by int REFERENCES users);"
    assert ruleroute.audit(ddl=work.write("s.sql", ddl)).findings == ()
