"""How PII metadata goes through models, and what is validated."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleroute
from corpus import load
from ruleroute.model.privacy import SENSITIVITIES
from support import ROOT, assert_golden

DDL = """CREATE TABLE guest (id int, tenant int, given text, family text, mail text, pay int, doc jsonb, phone text);
CREATE TABLE stay (guest int, nights int)"""
APPROVED = {"classification_status": "approved", "approved_by": "dpo"}
GUEST = {
    "id": {"pii": False, "sensitivity": "internal", **APPROVED},
    "given": {"pii": True, "pii_category": "given_name", "sensitivity": "internal", **APPROVED},
    "family": {
        "pii": True,
        "pii_category": "family_name",
        "sensitivity": "confidential",
        "masking_policy": "m",
        **APPROVED,
    },
    "mail": {"pii": True, "pii_category": "email", "sensitivity": "confidential", "masking_policy": "m", **APPROVED},
    "pay": {"pii": True, "pii_category": "pay", "sensitivity": "restricted", "masking_policy": "m", **APPROVED},
}


def describe(work, sql, model=None, guest=GUEST, **top):
    work.write("schema.sql", DDL)
    work.write("models/m.sql", sql)
    work.tables(
        {"guest": {"owner": "crm", "columns": guest}, "m": {"owner": "bi", **(model or {})}}, ddl="schema.sql", **top
    )


def outcome(work, sql, model=None, **options):
    describe(work, sql, model, **options)
    return {c.column: c for c in ruleroute.pii_propagate(models="models").columns if c.table == "public.m"}


def said(column):
    words = (
        column.propagation_method,
        column.classification_status,
        column.pii,
        column.pii_category,
        column.sensitivity,
    )
    return " ".join(map(str, words))


COPIED = "copied approved True email confidential"
HASHED = "inferred proposed True pseudonymous_identifier confidential"
CONSTANT = "inferred proposed False None None"
UNRESOLVED = "unresolved unreviewed True email confidential"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("mail", COPIED),
        ("g.mail", COPIED),
        ("upper(btrim(trim(both 'x' from mail::varchar(9))))", COPIED),
        ("(SELECT mail FROM guest o WHERE o.id = g.id)", COPIED),
        ("(SELECT mail FROM guest o WHERE o.pay = g.pay)", "inferred proposed True mixed restricted"),
        ("id", "copied approved False None internal"),
        ("family || ', ' || given", "inferred proposed True name confidential"),
        ("concat(id, pay)", "inferred proposed True pay restricted"),
        ("coalesce(mail, given)", "inferred proposed True mixed confidential"),
        ("mail || phone", "inferred proposed True email confidential"),
        ("CASE WHEN pay > 9 THEN 'high' END", "inferred proposed True pay restricted"),
        ("left(mail, 3)", "inferred proposed True email confidential"),
        ("lag(id) OVER (PARTITION BY mail ORDER BY pay)", "inferred proposed True mixed restricted"),
        ("lag(id) OVER (ORDER BY id)", "inferred proposed False None internal"),
        ("md5(lower(mail))", HASHED),
        ("encode(digest(mail || 'salt', 'sha256'), 'hex')", HASHED),
        ("vault.tokenize(mail)", UNRESOLVED),
        ("md5(given) || mail", "inferred proposed True mixed confidential"),
        ("avg(pay)", "inferred unreviewed True pay restricted"),
        ("count(*) FILTER (WHERE pay > 9)", "inferred unreviewed True pay restricted"),
        ("rank() OVER (ORDER BY pay)", "inferred unreviewed True pay restricted"),
        ("string_agg(mail, ',')", "inferred unreviewed True email confidential"),
        ("'nobody'", CONSTANT),
        ("NULL::text", CONSTANT),
        ("now()", CONSTANT),
        ("gen_random_uuid()", CONSTANT),
        ("row_number() OVER ()", CONSTANT),
        ("count(*)", CONSTANT),
        ("mystery(mail)", UNRESOLVED),
        ("md5(util.mystery(mail))", UNRESOLVED),
        ("mystery(id)", "unresolved unreviewed None None internal"),
        ("mystery()", "unresolved unreviewed None None None"),
        ("doc ->> 'mail'", "unresolved unreviewed None None None"),
        ("g::text", "unresolved unreviewed True mixed restricted"),
        ("(g.*)::text", "unresolved unreviewed True mixed restricted"),
        ("EXISTS (SELECT FROM guest o WHERE o.pay > 9)", "inferred proposed True pay restricted"),
        ("(SELECT g.mail)", COPIED),
        ("surname", "unresolved unreviewed None None None"),
    ],
)
def test_each_transformation(work, value, expected):
    assert said(outcome(work, f"SELECT {value} AS email FROM guest g")["email"]) == expected


@pytest.mark.parametrize(
    ("sql", "sources", "method"),
    [
        ("WITH a AS (SELECT * FROM guest), b (x) AS (SELECT mail FROM a) SELECT * FROM b", "mail", "copied"),
        ("SELECT t.v AS x FROM stay JOIN (SELECT id, mail AS v FROM guest) t ON t.id = guest", "mail", "copied"),
        ("SELECT mail AS given, given AS x FROM guest", "given", "copied"),
        ("SELECT given AS x FROM guest UNION ALL SELECT mail AS y FROM guest", "given mail", "inferred"),
        ("SELECT * FROM (SELECT NULL AS x UNION SELECT mail FROM guest) u", "mail", "copied"),
        ("SELECT l.x FROM guest, LATERAL (SELECT lower(guest.mail) AS x) l", "mail", "copied"),
        ("SELECT l.x FROM guest g JOIN LATERAL (SELECT given, mail FROM guest) l (y, x) ON true", "mail", "copied"),
        ("SELECT (SELECT g.mail || given FROM guest) AS x FROM (SELECT mail FROM guest) g", "given mail", "inferred"),
        ("SELECT (SELECT g.m FROM stay) AS x FROM (SELECT mail AS m, id AS x FROM guest) g", "mail", "copied"),
        ("SELECT x FROM guest, unnest(ARRAY[mail, given]) AS u (x)", "given mail", None),
        ("SELECT t AS x FROM guest g, unnest(ARRAY[g.mail]) t", "mail", "unresolved"),
        ("SELECT p AS x FROM guest g, regexp_split_to_table(g.mail, '@') p", "mail", "unresolved"),
        ("SELECT kv.value AS x FROM guest g, json_each_text(g.mail::json) kv", "mail", "unresolved"),
        ("SELECT value AS x FROM guest, json_each_text(mail::json) kv", "mail", "unresolved"),
        ("SELECT e.value AS x FROM guest CROSS JOIN LATERAL json_array_elements(mail::json) e", "mail", "unresolved"),
        ("SELECT e AS x FROM guest g LEFT JOIN LATERAL util.parts(g.mail) e ON true", "mail", "unresolved"),
        ("SELECT r.x FROM guest g, json_to_record(g.mail::json) AS r (x text)", "mail", "unresolved"),
        ("SELECT b.x FROM guest g, one(g.mail) a (v), two(a.v, g.given) b (x)", "given mail", "unresolved"),
        ("SELECT f.x FROM one((SELECT max(mail) FROM guest)) f (x)", "mail", "unresolved"),
        ("SELECT f.x FROM (SELECT mail FROM guest) g, one(g) f (x)", "mail", "unresolved"),
        ("SELECT x FROM guest AS g (a, b, x)", "given", "copied"),
        ("WITH guest AS (SELECT mail AS x FROM guest) SELECT x FROM guest", "mail", "copied"),
        ('CREATE VIEW m (x) AS SELECT "mail" FROM public.GUEST WITH CHECK OPTION', "mail", "copied"),
        (
            "INSERT INTO m (x) SELECT mail FROM guest; INSERT INTO m (x) SELECT given FROM guest",
            "given mail",
            "inferred",
        ),
        ("{{ config(a=1) }} SELECT mail AS x FROM {{ source('public', 'guest') }} {# why #}", "mail", "copied"),
        (
            "WITH RECURSIVE r (x, y) AS (SELECT 'a', mail FROM guest UNION SELECT y, x FROM r) SELECT x FROM r",
            None,
            "unresolved",
        ),
        ("SELECT v.x FROM guest g, LATERAL (VALUES (g.mail), (g.given)) v (x)", "given mail", "inferred"),
        ("SELECT r::text AS x FROM (SELECT mail FROM guest) r", "mail", "unresolved"),
        ("WITH d AS (DELETE FROM guest RETURNING mail) SELECT mail AS x FROM d", None, "unresolved"),
        ("INSERT INTO m AS t (x) OVERRIDING SYSTEM VALUE SELECT mail FROM guest RETURNING x", "mail", "copied"),
        ("INSERT INTO m (x) SELECT mail FROM guest ON CONFLICT (x) DO UPDATE SET x = excluded.x", "mail", "copied"),
        (
            "CREATE TEMP TABLE m ON COMMIT DROP AS SELECT mail AS x FROM guest WHERE given <> '; INTO y'",
            "mail",
            "copied",
        ),
        ("CREATE MATERIALIZED VIEW m USING heap AS SELECT mail AS x FROM guest WITH NO DATA", "mail", "copied"),
        ("CREATE RECURSIVE VIEW m (x) AS SELECT mail FROM guest UNION SELECT x FROM m", None, "unresolved"),
        ("DROP TABLE m; SELECT mail AS x INTO m FROM guest", "mail", "copied"),
        (
            "CREATE VIEW m AS SELECT id AS x FROM guest; CREATE OR REPLACE VIEW m AS SELECT mail AS x FROM guest",
            "mail",
            "copied",
        ),
        ("SELECT x FROM mystery() AS f (x)", None, "unresolved"),
        ("SELECT 1 AS x, 2 AS y UNION SELECT * FROM unknown", None, "unresolved"),
    ],
)
def test_each_shape_of_query(work, sql, sources, method):
    column = outcome(work, sql)["x"]
    assert column.propagation_method == (method or column.propagation_method)
    assert column.pii is True if sources else column.pii is not False
    if sources:
        assert column.propagated_from == tuple(f"public.guest.{name}" for name in sources.split())


@pytest.mark.parametrize("sql", ["SELECT * FROM unknown", "SELECT mail FROM {{ macro() }}", "SELECT FROM WHERE ("])
def test_a_model_that_cannot_be_traced_is_unresolved_and_so_is_what_reads_it(work, sql):
    work.write("models/a.sql", "SELECT email FROM m")
    assert said(outcome(work, sql)["*"]) == "unresolved unreviewed None None None"
    assert ruleroute.pii_propagate(models="models").columns[0].propagation_method == "unresolved"


def test_chains_of_models_in_any_order_and_cycles(work):
    work.write("models/a.sql", "SELECT md5(b) AS a FROM z")
    work.write("models/z.sql", "SELECT * FROM {{ ref('m') }}")
    work.write("models/loop.sql", "CREATE VIEW p AS SELECT v FROM q; CREATE VIEW q AS SELECT v FROM p")
    describe(work, "SELECT mail AS b FROM guest")
    columns = {c.table: c for c in ruleroute.pii_propagate(models="models").columns}
    assert (said(columns["public.a"]), columns["public.z"].propagated_from) == (HASHED, ("public.m.b",))
    assert (columns["public.z"].approved_by, columns["public.p"].propagation_method) == ("dpo", "unresolved")


@pytest.mark.parametrize(
    ("dialect", "write"),
    [
        ("postgres", "ALTER TABLE m RENAME y TO x"),
        ("postgres", "CREATE PROCEDURE p() LANGUAGE sql AS $$ SELECT 1; INSERT INTO m SELECT mail FROM guest $$"),
        ("postgres", "UPDATE m SET x[1] = mail FROM guest"),
        ("postgres", "WITH u AS (UPDATE m SET x = mail FROM guest RETURNING x) SELECT 1 FROM u"),
        ("sqlserver", "/* a /* b */ it's */ UPDATE m SET [it]]'s] = 1, x += mail FROM guest WHERE given = 'a'"),
        ("sqlserver", "TRUNCATE TABLE m\nINSERT m (x) SELECT mail FROM guest"),
    ],
)
def test_a_write_that_is_not_traced_is_named_and_leaves_its_column_unresolved(work, wording, dialect, write):
    work.write("models/a.sql", "SELECT 'none' AS x INTO m")
    work.write("models/b.sql", write)
    result = ruleroute.pii_propagate(models="models", dialect=dialect)
    assert [said(column) for column in result.columns] == ["unresolved unreviewed None None None"]
    (warning,) = result.warnings
    assert "models/b.sql:" in warning
    wording(warning)


def test_a_feed_whose_columns_are_not_known_may_fill_any(work):
    sql = "INSERT INTO m (x) SELECT id FROM guest; INSERT INTO m SELECT * FROM unknown"
    assert outcome(work, sql)["x"].propagation_method == "unresolved"


@pytest.mark.parametrize("made", ["{}", "CREATE TEMP TABLE m AS {}", "CREATE VIEW m AS {}"])
def test_of_two_models_of_one_name_neither_wins(work, wording, made):
    work.write("models/z/m.sql", made.format("SELECT id AS x FROM guest"))
    assert (
        said(outcome(work, made.format("SELECT mail AS x FROM guest"))["x"])
        == "inferred proposed True email confidential"
    )
    wording(ruleroute.pii_propagate(models="models").warnings[0])


def test_a_file_that_is_not_understood_is_not_passed_over_in_silence(work, wording):
    work.write("models/p.py", "def model(dbt, session): ...")
    describe(work, "SELCT mail FROM guest")
    result = ruleroute.pii_propagate(models="models")
    (column,) = result.columns
    assert column.table == "public.p"
    wording(column.review_reason)
    assert "models/m.sql" in result.warnings[0]


def test_a_long_chain_of_ctes_in_which_each_column_is_used_twice(work):
    links = "".join(f", c{n + 1} AS (SELECT a || b AS a, coalesce(a, b) AS b FROM c{n})" for n in range(40))
    column = outcome(work, f"WITH c0 AS (SELECT mail AS a, id AS b FROM guest){links} SELECT * FROM c40")["a"]
    assert column.propagated_from == ("public.guest.id", "public.guest.mail")


def test_a_long_chain_of_functions_in_from_with_bare_arguments(work):
    links = "".join(f", f(v{n}) AS t{n} (v{n + 1})" for n in range(30))
    column = outcome(work, f"SELECT t29.v30 FROM guest, f(mail) AS t (v0){links}, f(pay) AS later (w)")["v30"]
    assert column.propagated_from == ("public.guest.mail",)


def test_views_inside_a_create_schema(work):
    describe(work, "CREATE SCHEMA s CREATE VIEW stay AS SELECT mail FROM guest CREATE VIEW v AS SELECT * FROM stay")
    columns = {(c.table, c.column): said(c) for c in ruleroute.pii_propagate(models="models").columns}
    assert columns == {("s.stay", "mail"): COPIED, ("s.v", "mail"): COPIED}


WINDOWED = """WITH
    ranked AS (SELECT *, rank() OVER (PARTITION BY guest_id ORDER BY seen_at DESC) AS pos FROM raw_guest),
    newest AS (SELECT * FROM ranked WHERE pos = 1)
SELECT guest_id, family || ', ' || given AS sort_name FROM newest"""


def test_pii_through_a_star_and_a_window_function(work):
    work.write("m.sql", WINDOWED)
    assert {(c.propagation_method, c.pii) for c in ruleroute.pii_propagate(models="m.sql").columns} == {
        ("unresolved", None)
    }
    work.tables({"raw_guest": {"columns": {name: GUEST[name] for name in ("given", "family")}}})
    ddl = work.write("s.sql", "CREATE TABLE raw_guest (guest_id int, given text, family text, seen_at date)")
    for options, method in (({"ddl": ddl}, "copied"), ({}, "unresolved")):
        key, name = ruleroute.pii_propagate(models="m.sql", **options).columns
        assert (name.pii, name.propagated_from) == (True, ("public.raw_guest.family", "public.raw_guest.given"))
        assert (key.pii, key.sensitivity, key.propagation_method) == (None, None, method)


def test_a_load_carries_metadata_by_its_mapping(work):
    tables = {"inbox": {"columns": {"mail": GUEST["mail"], "pay": GUEST["pay"]}}}
    work.tables(tables | {"t": {"source": "inbox", "columns": {"contact": {"from": "lower(mail)"}}}})
    columns = {c.column: said(c) for c in ruleroute.pii_propagate().columns}
    assert columns == {"contact": COPIED, "pay": "copied approved True pay restricted"}


def test_precedence(work):
    sql = "SELECT band(pay) AS phone FROM guest"
    bands = {"name": "bands", "function": "band", "approved_by": "board"}
    rule = {"transformations": [bands | {"pii": False, "sensitivity": "internal"}]}
    override = {"columns": {"phone": {"pii": True, "pii_category": "band", "sensitivity": "confidential", **APPROVED}}}
    assert said(outcome(work, sql, override, pii=rule)["phone"]) == "override approved True band confidential"
    by_rule = outcome(work, sql, pii=rule)["phone"]
    assert said(by_rule) == "approved_rule approved False None internal"
    assert by_rule.rule == "bands"
    assert by_rule.approved_by == "board"
    assert said(outcome(work, "SELECT id AS phone FROM guest")["phone"]) == "copied approved False None internal"
    assert said(outcome(work, "SELECT phone FROM guest")["phone"]) == "suggested proposed True phone None"
    assert said(outcome(work, "SELECT phone AS p FROM guest")["p"]) == "copied unreviewed None None None"
    for more in ("band(pay) || mail", "trim(mail FROM band(pay))"):
        assert said(outcome(work, sql.replace("band(pay)", more), pii=rule)["phone"]).startswith("unresolved")


def test_an_explicit_mapping_stands_in_for_what_cannot_be_parsed(work):
    rule = {"name": "r", "column": "m.x", "from": ["guest.mail"], "approved_by": "dpo"}
    column = outcome(work, "SELECT {{ macro() }}", pii={"transformations": [rule]})["x"]
    assert said(column) == "approved_rule approved True email confidential"
    assert column.propagated_from == ("public.guest.mail",)


def test_categories_merge_by_the_users_mapping(work):
    policy = {"categories": [{"of": ["email", "pay", "phone"], "gives": "profile"}]}
    assert outcome(work, "SELECT mail || pay AS x FROM guest", pii=policy)["x"].pii_category == "profile"


TENANT = GUEST | {"tenant": {"row_access_domain": "tenant", "pii": False}}


@pytest.mark.parametrize(
    ("sql", "declared", "gains", "loses"),
    [
        ("SELECT tenant AS t FROM guest", {}, ("tenant",), ()),
        ("SELECT tenant AS t FROM guest", {"row_access_domains": ["tenant"]}, (), ()),
        ("SELECT max(tenant) AS t FROM guest", {"row_access_domains": ["tenant"]}, (), ("tenant",)),
        ("SELECT id FROM guest", {"row_access_dropped": ["tenant"]}, (), ()),
    ],
)
def test_row_access_domains(work, sql, declared, gains, loses):
    describe(work, sql, declared, guest=TENANT)
    (model,) = ruleroute.pii_propagate(models="models", write=True).models
    assert (model.gains, model.loses) == (gains, loses)
    proposed = json.loads((work.path / "ruleroute.yml").read_text())["tables"]["m"].get("proposed_row_access", {})
    assert proposed == {key: list(listed) for key, listed in (("gains", gains), ("loses", loses)) if listed}
    codes = ["undeclared-domain"] if gains or loses else []
    assert [p.code for p in ruleroute.pii_validate(models="models").problems] == codes


def without(name, key):
    return GUEST | {name: {k: v for k, v in GUEST[name].items() if k != key}}


LOWERED = {"columns": {"x": {"pii": False, "sensitivity": "public", **APPROVED}}}
LOWERING = {"transformations": [{"name": "r", "column": "m.x", "sensitivity": "public", "approved_by": "dpo"}]}


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        ("mail", {"model": {"protected": True}}, []),
        ("id", {"guest": without("mail", "pii_category")}, ["pii-without-category guest.mail"]),
        (
            "mail",
            {"guest": without("mail", "masking_policy")},
            ["no-masking-policy guest.mail", "no-masking-policy m.x"],
        ),
        ("max(id)", {"model": {"protected": True}}, ["unreviewed-in-protected m.x"]),
        ("given || phone", {"model": {"protected": True}}, ["unreviewed-in-protected m.x"]),
        ("max(id)", {"model": {"protected": True, "columns": {"x": APPROVED}}}, []),
        ("surname", {}, ["missing-column m.x"]),
        ("id", {"guest": GUEST | {"old": {"pii": False}}}, ["missing-column guest.old"]),
        (
            "id",
            {"model": {"columns": {"x": {"propagation_method": "copied", "propagated_from": "guest.old"}}}},
            ["missing-column m.x"],
        ),
        (
            "id",
            {"pii": {"transformations": [{"name": "r", "column": "m.y", "approved_by": "a"}]}},
            ["missing-column m.y"],
        ),
        ("id", {"model": {"columns": {"x": {"classification_status": "approved"}}}}, ["override-without-approver m.x"]),
        ("id", {"model": {"columns": {"y": APPROVED}}}, ["override-without-column m.y"]),
        (
            "given",
            {"model": {"columns": {"x": {"propagated_from": "guest.id", **APPROVED}}}},
            ["outdated-approval m.x"],
        ),
        ("given", {"model": {"columns": {"x": {"propagated_from": "guest.given", **APPROVED}}}}, []),
        ("md5(given)", {"model": {"columns": {"x": {"propagation_method": "inferred", **APPROVED}}}}, []),
        (
            "given",
            {"model": {"columns": {"x": {"propagation_method": "inferred", **APPROVED}}}},
            ["outdated-approval m.x"],
        ),
        ("avg(pay)", {"model": LOWERED}, ["outdated-approval m.x", "sensitivity-drop m.x"]),
        ("id", {"model": {"row_access_domains": "desk"}}, ["undeclared-domain m"]),
        ("id", {"model": {"row_access_domains": "desk"}, "pii": {"domains": ["desk"]}}, []),
    ],
)
def test_each_validation(work, value, options, expected):
    describe(work, f"SELECT {value} AS x FROM guest", **options)
    result = work.cli("pii", "validate", "--models", "models", "--format", "json")
    problems = json.loads(result.stdout)["problems"]
    assert [f"{p['code']} {'.'.join(filter(None, [p['table'][7:], p['column']]))}" for p in problems] == expected
    assert result.exit_code == bool(expected)


def test_only_a_transformation_excuses_a_drop_in_sensitivity(work):
    bound = {"lineage_fingerprint": outcome(work, "SELECT avg(pay) AS x FROM guest")["x"].lineage_fingerprint}
    model = {"columns": {"x": LOWERED["columns"]["x"] | bound}}
    rule = LOWERING["transformations"][0] | bound
    for rules, expected in (([], ["sensitivity-drop"]), ([rule], [])):
        describe(work, "SELECT avg(pay) AS x FROM guest", model, pii={"transformations": rules} if rules else {})
        assert [problem.code for problem in ruleroute.pii_validate(models="models").problems] == expected


def test_a_model_with_sensitive_columns_needs_an_owner(work):
    work.write("models/other.sql", "SELECT mail FROM guest")
    describe(work, "SELECT id FROM guest")
    (problem,) = ruleroute.pii_validate(models="models").problems
    assert (problem.code, problem.table, problem.file) == ("no-owner", "public.other", "models/other.sql")


SHAPES = [
    "{0}",
    "lower({0})",
    "{0} || {1}",
    "coalesce({0}, {1})",
    "md5({0})",
    "max({0})",
    "f({0})",
    "{0} ->> 'k'",
    "'c'",
]
CLASSES = st.fixed_dictionaries(
    {},
    optional={
        "pii": st.booleans(),
        "sensitivity": st.sampled_from(SENSITIVITIES),
        "classification_status": st.sampled_from(["approved", "proposed", "unreviewed"]),
    },
)
VALUES = st.tuples(st.sampled_from(SHAPES), st.sampled_from("abc"), st.sampled_from("abc"))


@settings(max_examples=60)
@given(
    roots=st.tuples(*[CLASSES] * 3),
    layers=st.lists(st.tuples(st.tuples(*[VALUES] * 3), st.booleans()), min_size=1, max_size=3),
)
def test_sensitivity_never_falls_and_approval_never_arises(tmp_path_factory, roots, layers):
    """What each column is made from is worked out here, apart from the product."""
    folder = tmp_path_factory.mktemp("pii")
    classes = dict(zip("abc", roots, strict=True))
    (folder / "r.yml").write_text(yaml.safe_dump({"tables": {"m0": {"columns": classes}}}))
    origins = [{name: {name} for name in "abc"}]
    plain = [dict.fromkeys("abc", True)]
    script = ""
    for number, (values, nested) in enumerate(layers):
        listed = ", ".join(
            f"{shape.format(*names)} AS {name}" for name, (shape, *names) in zip("abc", values, strict=True)
        )
        query = f"SELECT {listed} FROM m{number}"
        if nested:
            query = f"WITH w AS ({query}) SELECT * FROM w"
        script += f"CREATE VIEW m{number + 1} AS {query};\n"
        used = {name: names[: shape.count("{")] for name, (shape, *names) in zip("abc", values, strict=True)}
        origins.append({name: {root for other in used[name] for root in origins[-1][other]} for name in "abc"})
        plain.append(
            {name: value[0] in SHAPES[:2] and plain[-1][value[1]] for name, value in zip("abc", values, strict=True)}
        )
    (folder / "m.sql").write_text(script)
    first = ruleroute.pii_propagate(folder / "r.yml", models=folder / "m.sql", write=True)
    for column in first.columns:
        layer = int(column.table[-1])
        sources = [classes[name] for name in origins[layer][column.column]]
        levels = [None, *SENSITIVITIES]
        assert all(levels.index(column.sensitivity) >= levels.index(source.get("sensitivity")) for source in sources)
        assert column.pii or not any(source.get("pii") for source in sources)
        assert column.pii is not False or all(source.get("pii") is False for source in sources)
        is_copy = plain[layer][column.column] and sources[0].get("classification_status") == "approved"
        assert (column.classification_status == "approved") == is_copy
    again = ruleroute.pii_propagate(folder / "r.yml", models=folder / "m.sql")
    assert (again.columns, again.diff) == (first.columns, "")


def test_the_views_of_the_corpus_and_the_page_has_their_figures(corpus, db, work):
    def row(label, result):
        resolved = sum(column.propagation_method != "unresolved" for column in result.columns)
        assert "*" not in {column.column for column in result.columns}
        total = len(result.columns)
        return f"| {label} | {len(result.models)} | {total} | {resolved} ({resolved / total:.0%}) |\n"

    sakila = ruleroute.pii_propagate(ddl=corpus / "postgres/sakila-schema.sql")
    table = row("AdventureWorks, PostgreSQL", ruleroute.pii_propagate(ddl=corpus / "postgres/adventureworks.sql"))
    table += row(
        "AdventureWorks, T-SQL",
        ruleroute.pii_propagate(ddl=corpus / "sqlserver/adventureworks.sql", dialect="sqlserver"),
    )
    table += row("Sakila", sakila)
    load(db, work, corpus, "sakila")
    live = ruleroute.pii_propagate(db=db.url).columns
    assert [(c.table, c.column, c.propagated_from) for c in live] == [
        (c.table, c.column, c.propagated_from) for c in sakila.columns
    ]
    page = ROOT / "docs/pii.md"
    head = "| --- | ---: | ---: | ---: |\n"
    before, _, after = page.read_text().partition(head)
    assert_golden(page, before + head + table + after[after.index("\n\n") + 1 :])
