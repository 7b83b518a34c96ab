"""A variable is a literal, wherever it stands and whatever it holds."""

from datetime import date
from decimal import Decimal

import pytest

import ruleroute
from support import counts


def fingerprints(rules, variables=None, dialect="postgres", **options):
    written = {"dialect": dialect, "tables": {"t": {"rules": rules}}, **({"vars": variables} if variables else {})}
    return [(rule.name, rule.severity, rule.fingerprint) for rule in ruleroute.explain(written, **options).rules]


@pytest.mark.parametrize(
    ("declared", "given", "written", "plain"),
    [
        (18, None, "age >= {{v}}", "age >= 18"),
        (18, "v=21.5", "age >= {{ v }}", "age >= 21.5"),
        (18, "v=-5", "age > 1-{{v}}", "age > 1-(-5)"),
        (18, {"v": Decimal("1E+3")}, "age >= {{v}}", "age >= 1000"),
        (18, {"v": "21"}, "age >= {{v}}", "age >= 21"),
        ("a", "v=010", "code = {{v}}", "code = '010'"),
        ("a", "v=7", "code = {{v}}", "code = '7'"),
        ("a", "v=[x]", "code = {{v}}", "code = '[x]'"),
        ("a", {"v": date(2030, 1, 2)}, "made > date {{v}}", "made > date '2030-01-02'"),
        (None, "v=7", "n = {{v}}", "n = 7"),
        (None, {"v": "7"}, "n = {{v}}", "n = '7'"),
        (True, "v=FALSE", "paid = {{v}}", "paid = false"),
        (["DE", "NO"], None, "c IN ({{v}})", "c IN ('DE', 'NO')"),
        (["DE"], "v=FR, 'a,b'", "c NOT IN {{v}}", "c NOT IN ('FR', 'a,b')"),
        (None, "v=[1, 2]", "n IN {{v}}", "n IN (1, 2)"),
        ([1], {"v": [2, 3]}, "n = ANY (ARRAY[{{v}}])", "n = ANY (ARRAY[2, 3])"),
        (1, None, "tags <> '{{w}}' /* {{v}} */ AND n = {{v}}", "tags <> '{{w}}' AND n = 1"),
    ],
)
def test_a_rule_is_the_one_with_its_value_written_out(declared, given, written, plain):
    assert fingerprints([{"check": written}], {"v": declared}, vars=given) == fingerprints([{"check": plain}])


def test_each_engine_gets_its_own_constants():
    rules = [{"check": {"postgres": "paid = {{yes}}", "sqlserver": "paid = {{yes}} AND s = {{word}}"}}]
    written = {"vars": {"yes": True, "word": "é'"}, "tables": {"t": {"rules": rules}}}
    assert "paid = 1 AND s = N'é'''" in ruleroute.compile(written, dialect="sqlserver").files["constraints.sql"]


HOSTILE = ["x' OR true --", "\\' OR 1=1 --", "$$; DROP TABLE t; $$", "{{source}} {{v}}", "*/ 1", "a\nb"]


@pytest.mark.any_version
def test_no_value_becomes_sql(db, work):
    db.run("CREATE TABLE t (s text)")
    for text in HOSTILE:
        db.connection.execute("INSERT INTO t VALUES (%s)", [text])
    rules = [
        {"name": "row", "fail_when": "s = {{v}}"},
        {"name": "listed", "accepted_values": "s", "values": ["{{v}}"]},
        {"name": "query", "query": "SELECT * FROM {{source}} WHERE s = {{v}}"},
    ]
    work.tables({"t": {"rules": rules}}, vars={"v": "a"})
    for text in HOSTILE:
        run = ruleroute.check(db=db.url, store=False, vars={"v": text})
        assert counts(run) == {"row": 1, "listed": len(HOSTILE) - 1, "query": 1}, text


def test_settings_take_variables_too(work):
    work.write("dev/t.csv", "c\nDE\nFR\nUS\n")
    work.write(
        "ruleroute.yml",
        """
        vars: {landing: prod, level: E, countries: [DE], least: 100}
        tables:
          t:
            file: "{{landing}}/t.csv"
            rules:
              - {name: known, accepted_values: c, values: ["{{countries}}", XX], severity: "{{level}}"}
              - {name: size, row_count: {min: "{{least}}"}, message: "Under {{least}}; see {{ticket}}"}
        """,
    )
    run = ruleroute.check(store=False, vars=["landing=dev", "level=W", "countries=DE,FR", "least=4"])
    shown = [(rule.severity, rule.findings, rule.message) for rule in run.tables[0].rules]
    assert shown == [("W", 1, """expected c IN ('DE', 'FR', 'XX')"""), ("E", 1, "Under 4; see {{ticket}}")]


@pytest.mark.parametrize(
    ("rule", "column"),
    [
        ("check: n > {{least}} AND nme <> {{word}}", 34),
        ("check: n > {{laest}}", 20),
        ("check: s = '{{word}}'", 21),
        ("check: s = $$ {{word}} $$", 23),
        ("check: s{{least}} > 0", 17),
        ("check: n IN (SELECT n FROM {{word}}.t)", 36),
        ("check: n > {{required}}", None),
        ('not_null: "{{word}}"', 19),
        ('{accepted_values: s, values: "{{wrod}}"}', 39),
        ("{check: n > {{least}}}", 9),
    ],
)
def test_an_error_points_at_what_was_written(work, wording, rule, column):
    top = "vars: {least: 123456789012, word: a long text of many words, required: null}"
    work.write("ruleroute.yml", f"{top}\ntables:\n  t:\n    rules:\n      - {rule}\n      - check: n > 0\n")
    with wording.raises(ruleroute.InputError, at=f"ruleroute.yml:5:{column}" if column else "ruleroute.yml:1"):
        ruleroute.explain(ddl=work.write("t.sql", "CREATE TABLE t (n bigint, s text, name text)"))


@pytest.mark.parametrize("name", ["source", "file", "line", "run", "schema", "min-age"])
def test_a_variable_cannot_take_any_name(wording, name):
    with wording.raises(ruleroute.InputError, at="<rules>:7"):
        fingerprints([{"not_null": "a"}], {name: 1})


@pytest.mark.parametrize(
    "given", ["laest=1", "least=1 OR true", "least=1,5", "least", "least=", ["least=1", "least=2"], {"least": [1]}]
)
def test_an_override_that_does_not_fit_is_refused(wording, given):
    with wording.raises(ruleroute.InputError):
        fingerprints([{"check": "n > {{least}}"}], {"least": 1}, vars=given)


def test_the_older_rules_get_the_same_overrides(work):
    work.write("old.yml", "{vars: {a: 1, gone: null}, tables: {t: {rules: [check: 'n > {{a}} + {{gone}}']}}}")
    work.tables({"t": {"rules": [{"check": "n > {{a}} + 2"}]}}, vars={"a": 1})
    assert not ruleroute.plan(from_rules="old.yml", vars={"a": 5, "gone": 2}).drift
