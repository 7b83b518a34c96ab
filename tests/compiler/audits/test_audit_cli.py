"""An audit in CI: exit codes, ignores, the baseline, proposals, and the three formats."""

import json

import pytest
import yaml

import ruleroute

SCHEMA = """
CREATE TABLE shop (id int PRIMARY KEY);
CREATE TABLE sale (id int PRIMARY KEY, shop_id int);
CREATE TABLE visit (id int, shop_id int);
"""


@pytest.fixture
def audit(work):
    work.write("schema.sql", SCHEMA)
    return lambda *options: work.cli("audit", "--ddl", "schema.sql", *options)


def codes(done, part="findings"):
    return [(f["code"], f["table"]) for f in json.loads(done.stdout)[part]]


def test_json(audit):
    finding = json.loads(audit("--format", "json", "--table", "sale").stdout)["findings"][0]
    assert {name: finding[name] for name in "code table columns kind references confidence file line".split()} == {
        "code": "missing-foreign-key",
        "table": "public.sale",
        "columns": ["shop_id"],
        "kind": "foreign_key",
        "references": "public.shop",
        "confidence": "high",
        "file": "schema.sql",
        "line": 3,
    }


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("", 0),
        ("--fail-on high", 1),
        ("--fail-on high --table shop", 0),
        ("--fail-on no-primary-key", 1),
        ("--fail-on no-primary-key,high", 0),
        ("--fail-on invalid-index", 0),
        ("--fail-on hihg", 2),
        ("--code nokey", 2),
        ("--data", 2),
        ("--time-limit 0", 2),
        ("--table shp", 2),
        ("--baseline none.json", 2),
        ("--baseline schema.sql --update-baseline", 2),
        ("--update-baseline", 2),
        ("-r none.yml", 2),
        ("--write schema.sql", 2),
    ],
)
def test_exit_codes(audit, work, options, code):
    assert audit(*options.split()).exit_code == code
    assert (work.path / "schema.sql").read_text() == SCHEMA


def test_without_a_schema_it_says_what_to_give(work, wording):
    done = work.cli("audit")
    assert done.exit_code == 2
    wording(done.stderr)


def test_an_ignore_needs_a_reason_and_is_reported_once_it_is_idle(audit, work, wording):
    ignores = [{"code": "missing-foreign-key", "table": "v*", "columns": "shop_id"}, {"table": "gone", "reason": "old"}]
    work.write("ruleroute.yml", yaml.safe_dump({"audit": {"ignore": ignores}}))
    refused = audit()
    assert (refused.exit_code, refused.stderr.startswith("ruleroute.yml:3:5: ")) == (2, True)
    wording(refused.stderr)
    ignores[0]["reason"] = "outlives shops"
    work.write("ruleroute.yml", yaml.safe_dump({"audit": {"ignore": ignores}}))
    done = audit("--format", "json")
    assert codes(done) == [("no-primary-key", "public.visit"), ("missing-foreign-key", "public.sale")]
    assert [f["suppressed_by"] for f in json.loads(done.stdout)["suppressed"]] == ["outlives shops"]
    wording(done.stderr)


def test_with_a_baseline_only_what_is_new_fails(audit, work):
    options = ("--baseline", "known.json", "--fail-on", "low", "--format", "json")
    assert audit(*options, "--update-baseline").exit_code == 0
    stored = (work.path / "known.json").read_text()
    assert audit(*options, "--update-baseline", "--table", "shop").exit_code == 0
    assert (work.path / "known.json").read_text() == stored
    work.write("schema.sql", f"CREATE TABLE till (id int PRIMARY KEY, shop_id int);{SCHEMA}")
    done = audit(*options)
    assert done.exit_code == 1
    assert codes(done) == [("missing-foreign-key", "public.till")]
    assert len(codes(done, "suppressed")) == 3
    work.write("schema.sql", SCHEMA.replace("CREATE TABLE visit", "-- "))
    audit(*options, "--update-baseline")
    assert json.loads((work.path / "known.json").read_text()) == {
        "version": 1,
        "findings": [
            {
                "table": "public.sale",
                "code": "missing-foreign-key",
                "kind": "foreign_key",
                "columns": "shop_id",
                "name": "",
            }
        ],
    }


def test_proposals_are_watched_and_then_promoted(db, work):
    db.run(SCHEMA)
    work.write("ruleroute.yml", "# mine\ntables:\n  sale:\n    rules:\n      - primary_key: id\n")
    assert ruleroute.audit(db=db.url, write="ruleroute.yml").written == 3
    text = (work.path / "ruleroute.yml").read_text()
    assert (text.startswith("# mine\n"), ruleroute.plan(db=db.url).steps) == (True, ())
    assert ruleroute.audit(db=db.url, write="ruleroute.yml").written == 0
    db.run("INSERT INTO sale VALUES (1, 9)")
    run = ruleroute.check(db=db.url)
    assert (run.ok, sum(rule.findings for table in run.tables for rule in table.rules)) == (True, 1)
    db.run("DELETE FROM sale")
    work.write("ruleroute.yml", text.replace("severity: W", "severity: E"))
    assert ruleroute.apply(db=db.url).ok
    assert db.refuses("INSERT INTO sale VALUES (1, 9)")
    assert ruleroute.audit(db=db.url).findings == ()


def test_a_fix_is_written_for_the_rule_files_dialect(work):
    work.write(
        "schema.sql", "CREATE TABLE [Order Lines] (Id int PRIMARY KEY, s char(2) CONSTRAINT k CHECK (LEN(s) > 1))"
    )
    work.tables({'"Order Lines"': {"rules": []}})
    options = {"ddl": "schema.sql", "dialect": "sqlserver"}
    rules = [rule for f in ruleroute.audit(**options).findings for rule in yaml.safe_load(f.fix.rule)]
    work.tables({'"Order Lines"': {"rules": rules}})
    assert (len(rules), ruleroute.audit(**options).findings) == (2, ())


def test_sarif_leaves_out_what_is_ignored(audit, work):
    work.write("ruleroute.yml", "audit: {ignore: [{code: no-primary-key, reason: a log}]}")
    (run,) = json.loads(audit("--format", "sarif").stdout)["runs"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    codes = [result["ruleId"] for result in run["results"]]
    assert (len(codes), "no-primary-key" in codes) == (2, False)
    assert all(rules[code][part]["text"] for code in codes for part in ("shortDescription", "fullDescription", "help"))
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "schema.sql"},
        "region": {"startLine": 3},
    }
    audit("--baseline", "known.json", "--update-baseline")
    assert json.loads(audit("--baseline", "known.json", "--format", "sarif").stdout)["runs"][0]["results"] == []


def test_sarif_from_a_database_gives_each_result_a_file_and_an_identity(db, work):
    db.run('CREATE TABLE shop (id int PRIMARY KEY); CREATE TABLE "a/b c" (shop_id int, old_shop_id int)')
    results = json.loads(work.cli("audit", "--db", db.url, "--format", "sarif").stdout)["runs"][0]["results"]
    place = {"artifactLocation": {"uri": "database/public.a%2Fb%20c"}, "region": {"startLine": 1}}
    assert [result["locations"][0]["physicalLocation"] for result in results] == [place] * 3
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == 3


def references(work, tables):
    work.write("schema.sql", "".join(f"CREATE TABLE {table};\n" for table in tables))
    findings = ruleroute.audit(ddl="schema.sql", codes="missing-foreign-key").findings
    return {f.table: (yaml.safe_load(f.fix.rule)[0]["references"], f.confidence) for f in findings}


def test_a_number_in_a_name_tells_tables_apart(work):
    found = references(work, [f"t{n} (id int PRIMARY KEY, t{n + 1}_id int)" for n in range(60)])
    assert found == {f"public.t{n}": (f"public.t{n + 1} (id)", "high") for n in range(59)}


def test_among_many_namesakes_a_column_refers_to_the_nearest(work):
    tables = [f"s{n}.users (id int PRIMARY KEY)" for n in range(60)]
    tables += [f"{first}{second}_item (id int PRIMARY KEY)" for first in "abcdefgh" for second in "stuvwxyz"]
    tables += ["s9.posts (id int PRIMARY KEY, user_id int)", "hz_price (id int PRIMARY KEY, item_id int)"]
    assert references(work, tables) == {
        "s9.posts": ("s9.users (id)", "high"),
        "public.hz_price": ("public.hz_item (id)", "high"),
    }


def test_among_many_checks_of_one_column_those_that_say_the_same_are_found(work, wording):
    checks = ", ".join(f"CONSTRAINT c{n} CHECK (a <> {n})" for n in range(20))
    work.write("schema.sql", f"CREATE TABLE t (a int PRIMARY KEY, {checks}, CONSTRAINT twin CHECK (NOT 7 = a));")
    work.rules(*({"fail_when": f"a = {n}"} for n in range(1, 21)))
    found = ruleroute.audit("ruleroute.yml", ddl="schema.sql").findings
    wording([f.evidence for f in found if f.code == "duplicate-constraint"])
    assert [f.fix.rule.strip() for f in found if f.code == "rule-without-constraint"] == ["- fail_when: a = 20"]


def test_the_text_of_two_hundred_tables_fits_a_screen_and_leads_with_the_worst(audit, work):
    tables = "".join(f"CREATE TABLE t{n} (id int, shop_id int);\n" for n in range(200))
    work.write("schema.sql", f'{SCHEMA}{tables}CREATE TABLE "z\x1b[2J" (id int PRIMARY KEY CHECK (id IN (1, NULL)));')
    lines = audit().stdout.splitlines()
    assert (len(lines) < 50, "[check-never-false]" in lines[0], "z\\x1b[2J" in lines[1]) == (True, True, True)
    assert audit("--all").stdout.count("VALIDATE CONSTRAINT fk_") == 202
