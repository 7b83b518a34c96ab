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
        Caveat.WORKING,
    ),
    "a library": (
        "tool_bin (id int PRIMARY KEY); CREATE TABLE tool_box (id int PRIMARY KEY, bin_id int NOT NULL, n text)",
        "missing-foreign-key",
        Caveat.LIBRARY,
    ),
    "a loose pointer": ("t (id int PRIMARY KEY, shop_id int, n text)", "missing-foreign-key", Caveat.LOOSE),
    "a default": ("t (id int PRIMARY KEY, shop_id int NOT NULL DEFAULT 0)", "missing-foreign-key", Caveat.DOUBTFUL),
    "a user as text": ("t (id int PRIMARY KEY, user_id text NOT NULL)", "reference-of-wrong-type", None),
    "any text id": ("t (id int PRIMARY KEY, shop_id text NOT NULL)", "reference-of-wrong-type", Caveat.TEXT_ID),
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


def test_a_narrow_child_is_pressing_once_its_parent_is_large(db):
    db.run("CREATE TABLE p (id bigserial PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, p_id int REFERENCES p)")
    assert [finding.caveats for finding in ruleroute.audit(db=db.url).findings] == [(Caveat.FAR_OFF,)]
    db.run("UPDATE pg_class SET reltuples = 3e6 WHERE oid = 'p'::regclass")
    assert [finding.caveats for finding in ruleroute.audit(db=db.url).findings] == [()]


def test_what_is_minor_is_counted_and_shown_on_request_with_its_reason(work):
    work.write("s.sql", CAREFUL + "CREATE TABLE mail_jobs (id int PRIMARY KEY, shop_id int NOT NULL, n text);")
    shown = work.cli("audit", "--ddl", "s.sql").stdout
    assert (shown.startswith("Nothing pressing. 1 minor"), "mail_jobs" in shown) == (True, False)
    for options in (("--code", "missing-foreign-key"), ("--table", "mail_jobs"), ("--all",)):
        assert f"minor  {Caveat.WORKING}" in work.cli("audit", "--ddl", "s.sql", *options).stdout
    assert work.cli("audit", "--ddl", "s.sql", "--fail-on", "medium").exit_code == 1


def test_actions_that_keep_one_parent_from_being_deleted_are_one_entry(work):
    child = "CREATE TABLE {} (id int PRIMARY KEY, {} int NOT NULL REFERENCES users ON DELETE SET NULL);"
    ddl = work.write("s.sql", CAREFUL + child.format("a", "author") + child.format("b", "editor"))
    assert [(group.name, len(group.tables)) for group in ruleroute.audit(ddl=ddl).groups] == [
        ("action-refused:public.users", 2)
    ]
