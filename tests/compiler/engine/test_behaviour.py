"""What engines with all capabilities do alike, beyond the cases of the conformance suite."""

import pytest

import ruleroute
from behaviour import found_ids


def test_pii_follows_a_live_view(engine, work):
    engine.run(
        "CREATE TABLE guest (id int, mail text);\nCREATE VIEW contact AS SELECT lower(mail) AS address FROM guest"
    )
    work.tables({"guest": {"columns": {"mail": {"pii": True}}}}, dialect=engine.dialect)
    (column,) = ruleroute.pii_propagate(db=engine.url).columns
    assert (column.column, column.pii, column.propagated_from[0].partition(".")[2]) == ("address", True, "guest.mail")


@pytest.mark.parametrize("dialect", ["postgres", "sqlserver"])
def test_a_live_view_is_masked_in_either_dialect(engine, work, dialect):
    engine.run("CREATE TABLE guest (id int, mail varchar(9));\nINSERT INTO guest VALUES (1, 'secret')")
    engine.run("CREATE VIEW contact AS SELECT id, lower(mail) AS address FROM guest")
    rules = [{"check": "address IS NULL OR id < 0"}]
    work.tables({"guest": {"columns": {"mail": {"pii": True}}}, "contact": {"rules": rules}}, dialect=dialect)
    assert ruleroute.check(db=engine.url).tables[0].rules[0].examples[0].value == {"address": "***", "id": "1"}


def test_a_script_lets_the_server_quote_no_pii(engine, work):
    engine.run("CREATE TABLE t (mail varchar(9) NOT NULL);\nINSERT INTO t VALUES ('secret'), ('secret')")
    work.rules({"unique": "mail"}, columns={"mail": {"pii": True}})
    ruleroute.compile(db=engine.url, out="out")
    with pytest.raises(Exception, match="may quote PII") as caught:
        engine.script("out/constraints.sql")
    assert "secret" not in str(caught.value)


def test_a_live_rule_table_is_imported(engine, work):
    names = "check_type schema_name table_name id1_column check_column where_clause severity message".split()
    engine.run(
        f"CREATE SCHEMA inbox;\nCREATE TABLE inbox.person (id int, age int);\n"
        "INSERT INTO inbox.person VALUES (1, 17), (2, 30), (3, 30);\n"
        f"CREATE TABLE checks ({' text, '.join(names)} text, max_occurrence int);\nINSERT INTO checks VALUES "
        "('constraint', 'inbox', 'person', 'id', 'age', 'age < 18', 'W', 'Under 18', NULL), "
        "('unique', 'inbox', 'person', 'id', 'age', NULL, 'E', NULL, 1)"
    )
    ruleroute.import_rules(rule_table="checks", db=engine.url, out="ruleroute.yml")
    assert sorted(found_ids(engine.url, ruleroute.check(db=engine.url)).values()) == [[1], [2, 3]]


@pytest.mark.parametrize("named", ["Guest", "guest", "GUEST"])
def test_a_table_keeps_its_rules_however_t_sql_spells_it(engine, work, named):
    engine.run("CREATE TABLE guest (id int PRIMARY KEY, age int);\nCREATE SCHEMA inbox")
    engine.run("CREATE TABLE inbox.guest (id int, age int);\nINSERT INTO inbox.guest VALUES (1, -1)")
    rules = [{"name": "born", "check": "Age > 0"}]
    work.tables({"Guest": {"source": "Inbox.Guest", "rules": rules}}, dialect="sqlserver")
    for options in ({}, {"file": work.write("in.csv", "id,age\n1,-1\n")}, {"source_schema": "inbox"}):
        run = ruleroute.load(db=engine.url, tables=[named], **options)
        assert found_ids(engine.url, run) == {"born": [1]}
    assert found_ids(engine.url, ruleroute.load(db=engine.url, replay=run.run_id)) == {"born": [1]}
    assert found_ids(engine.url, ruleroute.load(db=engine.url, source_schema="inbox")) == {"born": [1]}
    assert engine.rows("SELECT id FROM guest") == []
    assert len(ruleroute.history(db=engine.url, tables=[named]).tables) == 1
