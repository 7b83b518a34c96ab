"""What an audit takes for a reference, how sure it is, and why."""

import pytest
import yaml

import knock_out
import ruleroute
from corpus import POSTGRES, SQLSERVER, load
from ruleroute.audits.references import signals
from support import FIXTURES

pytestmark = pytest.mark.any_version

REFERENCES = yaml.safe_load((FIXTURES / "audit/references.yml").read_text(encoding="utf-8"))
FLOORS = yaml.safe_load((FIXTURES / "audit/floors.yml").read_text(encoding="utf-8"))


def table_sql(name, columns):
    listed = [column if " " in column else f"{column} int" for column in columns.split(", ")]
    key = ", ".join(column.split()[0][1:] for column in listed if column[0] == "*")
    if key:
        listed.append(f"PRIMARY KEY ({key})")
    return f"CREATE TABLE {name} ({', '.join(listed).replace('*', '')});"


@pytest.mark.parametrize("name", REFERENCES)
def test_references_by_name(work, name):
    case = REFERENCES[name]
    ddl = work.write("schema.sql", "\n".join(table_sql(*table) for table in case["tables"].items()))
    findings = ruleroute.audit(ddl=ddl, codes="missing-foreign-key").findings
    said = [f"{f.table[7:]}.{'+'.join(f.columns)} {f.references[7:]}" for f in findings if f.confidence != "low"]
    assert sorted(said) == case["finds"]


def test_an_index_tips_the_balance_live_and_in_ddl(db, work):
    ddl = "CREATE TABLE short_stay_visa (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, visa_id int);"
    for more, confidence in (("", "low"), ("CREATE INDEX i ON t (visa_id);", "medium"), ("DROP INDEX i;", "low")):
        db.run(more or ddl)
        for source in ({"db": db.url}, {"ddl": work.write("schema.sql", ddl := ddl + more)}):
            assert [f.confidence for f in ruleroute.audit(**source).findings] == [confidence]


def guessed(audit):
    findings = (f for f in audit.findings if f.references and f.confidence != "low")
    return {f"{f.table[7:]}.{'+'.join(f.columns)} {f.references[7:]}": f for f in findings}


UNTELLING = """
CREATE TABLE kiln (id int PRIMARY KEY); CREATE TABLE shelf (id int PRIMARY KEY);
CREATE TABLE pot (id int PRIMARY KEY, a int, b int, c int, d int);
"""


def test_a_join_names_a_reference_outright(db, work):
    ddl = f"""{UNTELLING} CREATE VIEW fired AS SELECT p.id FROM pot p JOIN kiln k ON k.id = p.a;
        CREATE FUNCTION f() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM pot, shelf WHERE b = shelf.id';
        CREATE POLICY own ON pot USING (c IN (SELECT id FROM kiln));"""
    db.run(ddl)
    work.write("app/q.sql", "select * from shelf s left join pot on pot.d = s.id where s.id = %s")
    for source in ({"db": db.url}, {"ddl": work.write("schema.sql", ddl)}):
        found = guessed(ruleroute.audit(queries="app", **source))
        assert {name: finding.signals[0].text.partition(" joins")[0] for name, finding in found.items()} == {
            "pot.a kiln": "the view public.fired",
            "pot.b shelf": "the function public.f",
            "pot.c kiln": "the policy own on public.pot",
            "pot.d shelf": "app/q.sql:1",
        }


def test_a_join_outweighs_a_name_and_the_finding_says_both(work):
    ddl = f"{UNTELLING} ALTER TABLE pot ADD kiln_id int;"
    ddl += "".join(f"CREATE VIEW {v} AS SELECT 1 FROM pot JOIN shelf ON kiln_id = shelf.id;" for v in "vw")
    (finding,) = ruleroute.audit(ddl=work.write("schema.sql", ddl)).findings
    assert (finding.references, finding.confidence) == ("public.shelf", "medium")
    assert finding.evidence.endswith("But public.kiln fits too")
    assert all(signal.text in finding.evidence for signal in finding.signals)


def test_two_tables_that_fit_equally_are_low(work):
    ddl = "CREATE TABLE a.shop (id int PRIMARY KEY); CREATE TABLE b.shop (id int PRIMARY KEY);"
    ddl += "CREATE TABLE sale (id int PRIMARY KEY, shop_id int);"
    (finding,) = ruleroute.audit(ddl=work.write("schema.sql", ddl)).findings
    assert (finding.confidence, "b.shop fits too" in finding.evidence) == ("low", True)


def test_every_fitted_weight_has_a_signal_and_its_sign():
    assert all(weight * signals.Signal[name].prior > 0 for name, weight in signals._FITTED.items())


MISTYPED = """
CREATE TABLE users AS SELECT g AS id FROM generate_series(1, 50) g; ALTER TABLE users ADD PRIMARY KEY (id);
CREATE TABLE clients (id int PRIMARY KEY, uid text UNIQUE);
CREATE TABLE posts (id int PRIMARY KEY, user_id text, created_by text, external_user_id text, client_id varchar(9));
INSERT INTO posts SELECT g, {value} FROM generate_series(1, 200) g;"""


def test_a_reference_of_the_wrong_type_is_converted_and_never_written_as_a_rule(db, work):
    db.run(MISTYPED.format(value="1 + g % 50"))
    audit = ruleroute.audit(db=db.url, codes="reference-of-wrong-type", write="proposed.yml")
    assert ([*guessed(audit)], audit.findings[0].confidence, audit.written) == (["posts.user_id users"], "medium", 0)
    (finding,) = ruleroute.audit(db=db.url, codes="reference-of-wrong-type", data=True).findings
    assert (finding.confidence, "all 200 rows have a match" in finding.evidence) == ("high", True)
    db.script(work.write("fix.sql", finding.fix.sql))
    assert db.column("SELECT count(*) FROM posts WHERE user_id = 1 + id % 50") == [200]
    assert db.refuses("INSERT INTO posts VALUES (999, 51)")


def test_rows_refute_a_reference_of_the_wrong_type(db):
    db.run(MISTYPED.format(value="'auth|' || g"))
    assert guessed(ruleroute.audit(db=db.url, codes="reference-of-wrong-type", data=True)) == {}


def test_rows_refute_a_join_and_choose_between_equal_names(db):
    db.run(f"""{UNTELLING} CREATE VIEW v AS SELECT 1 FROM pot JOIN kiln ON a = kiln.id;
        CREATE TABLE blue_glaze (id int PRIMARY KEY); CREATE TABLE red_glaze (id int PRIMARY KEY);
        ALTER TABLE pot ADD glaze_id int; INSERT INTO kiln VALUES (1);
        INSERT INTO blue_glaze SELECT generate_series(1, 9); INSERT INTO red_glaze SELECT generate_series(5, 40);
        INSERT INTO pot (id, a, glaze_id) SELECT g, g + 500, 10 + g % 9 FROM generate_series(1, 90) g""")
    assert [*guessed(ruleroute.audit(db=db.url))] == ["pot.a kiln"]
    assert [*guessed(ruleroute.audit(db=db.url, data=True))] == ["pot.glaze_id red_glaze"]


def test_small_numbers_that_any_key_has_confirm_nothing(db):
    db.run("""CREATE TABLE risk_grade AS SELECT g AS id FROM generate_series(1, 400) g;
        CREATE TABLE t AS SELECT g AS id, 1 + g % 5 AS grade_id FROM generate_series(1, 900) g;
        CREATE TABLE u AS SELECT g AS id, 1 + g % 400 AS grade_id FROM generate_series(1, 900) g""")
    findings = ruleroute.audit(db=db.url, data=True, codes="missing-foreign-key").findings
    huddled, spread = sorted(findings, key=lambda finding: finding.table)
    assert (huddled.score < 0.6, spread.score > 0.95) == (True, True)


LINKED = "CREATE TABLE books (id int PRIMARY KEY); CREATE TABLE tags (id int PRIMARY KEY);"
PAIR = "id int PRIMARY KEY, book_id int NOT NULL REFERENCES books, tag_id int NOT NULL"


@pytest.mark.parametrize(
    ("table", "confidence"),
    [
        (f"book_tags ({PAIR})", "high"),
        (f"book_tags ({PAIR}, created_at date, updated_by int)", "high"),
        (f"labellings ({PAIR})", "medium"),
        (f"clicks ({PAIR}, created_at date)", "low"),
        (f"book_tags ({PAIR}, quantity int)", None),
        (
            "tenants (id int PRIMARY KEY); ALTER TABLE books ADD tenant_id int NOT NULL; "
            "CREATE TABLE loans (id int PRIMARY KEY, tenant_id int NOT NULL, book_id int NOT NULL)",
            None,
        ),
        (f"book_tags ({PAIR}, valid_from date)", None),
        (f"book_tags ({PAIR}, UNIQUE (tag_id, book_id))", None),
        (f"book_tags ({PAIR} UNIQUE)", None),
        (f"book_tags ({PAIR}); CREATE UNIQUE INDEX ON book_tags (book_id, tag_id) WHERE id > 9", None),
    ],
)
def test_a_link_table_needs_a_unique_pair(work, table, confidence):
    ddl = work.write("schema.sql", f"{LINKED} CREATE TABLE {table}")
    findings = ruleroute.audit(ddl=ddl, codes="link-without-unique-pair").findings
    assert [(f.columns, f.confidence) for f in findings] == [(("book_id", "tag_id"), confidence)] * bool(confidence)


@pytest.mark.parametrize(
    ("repeats", "expected"), [(0, ["link-without-unique-pair"]), (1, ["near-miss"]), (20, [])], ids=str
)
def test_a_link_tables_rows_have_the_last_word(db, work, repeats, expected):
    db.run(f"""{LINKED} CREATE TABLE book_tags ({PAIR} REFERENCES tags);
        INSERT INTO books SELECT generate_series(0, 9); INSERT INTO tags SELECT generate_series(0, 9);
        INSERT INTO book_tags SELECT g, g % 40 / 5, g % 5 FROM generate_series(0, {39 + repeats}) g""")
    findings = [f for f in ruleroute.audit(db=db.url, data=True).findings if f.confidence != "low"]
    assert [finding.code for finding in findings] == expected
    if not repeats:
        db.script(work.write("fix.sql", findings[0].fix.sql))
        assert db.refuses("INSERT INTO book_tags VALUES (99, 0, 0)")


@pytest.mark.parametrize("name", FLOORS)
def test_no_real_schema_has_lost_anything(corpus, name):
    dialect, short = name.split("/")
    project = knock_out.opened(corpus / dialect / (POSTGRES if dialect == "postgres" else SQLSERVER)[short], dialect)
    declared = knock_out.references(project.schema)
    figures = [knock_out.score(project, declared, all_keys=all_keys).f1 for all_keys in (False, True)]
    assert [figure >= floor for figure, floor in zip(figures, FLOORS[name], strict=True)] == [True, True], figures


@pytest.mark.parametrize(("name", "least"), [("chinook", 0.99), ("netbox", 0.97)])
def test_knocked_out_keys_are_found_with_data(corpus, db, work, name, least):
    load(db, work, corpus, name)
    references, primary = knock_out.with_data(db)
    assert (references.f1 >= least, primary.recall >= 0.99) == (True, True), references.f1


def test_a_habit_of_other_schemas_points_to_the_own_schemas_table(work):
    ddl = "".join(
        f"CREATE TABLE s{n}.users (id int PRIMARY KEY); CREATE TABLE s{n}.posts (id int PRIMARY KEY, "
        f"scribe {'int' if n == 5 else f'int REFERENCES s{n}.users'}, editor_id int);"
        for n in range(6)
    )
    findings = ruleroute.audit(ddl=work.write("s.sql", ddl), schemas="s5", codes="missing-foreign-key").findings
    assert {(*f.columns, f.references) for f in findings if f.confidence != "low"} == {
        ("scribe", "s5.users"),
        ("editor_id", "s5.users"),
    }


def test_rows_make_no_reference_of_a_counter_or_a_polymorphic_pair(db):
    db.run("""CREATE TABLE users AS SELECT g AS id FROM generate_series(1, 20) g; CREATE TABLE versions AS TABLE users;
        CREATE TABLE photos AS SELECT g AS id, 'User' AS owner_type, 1 + g % 20 AS owner_id, 1 + g % 20 AS version
        FROM generate_series(1, 200) g""")
    assert guessed(ruleroute.audit(db=db.url, data=True)) == {}


def test_a_parent_with_heirs_is_no_sure_one(work):
    ddl = "CREATE TABLE deeds (id int PRIMARY KEY); CREATE TABLE todo (id int PRIMARY KEY, deed_id int);"
    assert guessed(ruleroute.audit(ddl=work.write("s.sql", ddl)))["todo.deed_id deeds"].confidence == "high"
    audit = ruleroute.audit(ddl=work.write("s.sql", f"{ddl} CREATE TABLE chores () INHERITS (deeds);"), tables="todo")
    (finding,) = audit.findings
    assert (finding.confidence != "high", "would not see their rows" in finding.evidence) == (True, True)


def test_a_comment_outweighs_a_name(work):
    ddl = """CREATE TABLE party (party_id int PRIMARY KEY);
        CREATE TABLE clerk (party_id int PRIMARY KEY REFERENCES party);
        CREATE TABLE desk (id int PRIMARY KEY, party_id int);
        COMMENT ON COLUMN desk.party_id IS 'Foreign key to clerk.party_id';"""
    assert [*guessed(ruleroute.audit(ddl=work.write("s.sql", ddl)))] == ["desk.party_id clerk"]


@pytest.mark.parametrize("comment", ["id of the order creator", "id of the order's buyer"])
def test_a_comment_that_only_mentions_a_table_does_not(work, comment):
    ddl = f"""CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE orders (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, user_id int); COMMENT ON COLUMN t.user_id IS $${comment}$$;"""
    assert guessed(ruleroute.audit(ddl=work.write("s.sql", ddl)))["t.user_id users"].confidence == "high"


def test_a_text_id_with_a_role_or_in_another_systems_table_is_no_mistyped_reference(work):
    ddl = """CREATE TABLE teams (id int PRIMARY KEY); CREATE TABLE slack_hooks (id int PRIMARY KEY, team_id text);
        CREATE TABLE games (id int PRIMARY KEY, league_team_id text);
        CREATE TABLE kits (id int PRIMARY KEY, team_id text);"""
    assert [*guessed(ruleroute.audit(ddl=work.write("s.sql", ddl)))] == ["kits.team_id teams"]
