"""Every verdict on drawn rules is held to PostgreSQL, which goes through all rows of a few small columns.

For more cases, set RULEROUTE_TEST_SEEDS to how many seeds.
"""

import os
import random
import re

import pytest

import ruleroute

pytestmark = pytest.mark.any_version
SEEDS = range(int(os.environ.get("RULEROUTE_TEST_SEEDS", "1")))
TYPES = "CREATE TYPE size AS ENUM ('s', 'm', 'l');"
# Each with its type and its values. Of the first four these are all that there are.
COLUMNS = {
    "a": ("numeric(1,0)", [*range(-9, 10), "NaN"]),
    "p": ("numeric(1,1)", [*(n / 10 for n in range(-9, 10)), "NaN"]),
    "ok": ("boolean", [True, False]),
    "e": ("size", ["s", "m", "l"]),
    "n": ("smallint", [-32768, *range(-3, 8), 32767]),
    "s": ("varchar(2)", ["", " ", "a", "A", "b", "a ", "aa", "ab", "ba", "bb", "AB", "c", "ac", "cb", "1"]),
    "d": ("date", ["-infinity", "2020-01-01", "2020-01-30", "2020-01-31", "2020-02-01", "2020-02-29", "infinity"]),
}
WHOLE = {"a", "p", "ok", "e"}
ORDER = "{=|<>|<|<=|>|>=}"
TESTS = {
    "a": [f"a {ORDER} {{0|2|5|9|-9|2.5}}", "a IN (1, 2, {3|12|NULL})", "a {+|*|%} 2 = {0|1|4}", "abs(a) > {3|9}"],
    "p": [f"p {ORDER} {{0|0.5|0.55|1}}", "p BETWEEN {0|0.31} AND {0.39|0.6}", "round(p) = {0|1}", "p <> 'NaN'"],
    "ok": ["ok", "ok IS NOT TRUE", "ok IS NULL", "coalesce(ok, true)"],
    "e": [f"e {ORDER} '{{s|m|l}}'", "e IN ('s', '{m|l}')", "e IS DISTINCT FROM 'm'"],
    "n": [f"n {ORDER} {{0|1|5|32767}}", "n IN (0, {1|40000})", "n / 2 = {0|1}", "n IS NOT NULL"],
    "s": [
        *("s {=|<>} '{a|ab|}'", "s IN ('a', '{b|abc}')", f"length(s) {ORDER} {{0|1|2}}", "s ~ '{^a|b$|^[a-z]+$}'"),
        *("s {|NOT} LIKE '{a%|%b|_|a_|%a%}'", "{lower|upper|trim}(s) = {s|'a'}"),
    ],
    "d": [f"d {ORDER} '{{2020-01-31|2020-02-01|infinity}}'", "d + 1 > '2020-01-31'", "extract(month from d) = {1|13}"],
    "a p": [f"a {ORDER} p", "a + p {>|<} 1", "a * p = 1", "coalesce(a, p) > 0", "(a IS NULL) <> (p IS NULL)"],
    "a n": [f"a {ORDER} n", "a + n = 5", "greatest(a, n) < 3", "nullif(a, n) > 0"],
    "ok a": ["CASE WHEN ok THEN a > 3 ELSE a < {0|5} END"],
    "e n": ["CASE e WHEN 's' THEN 1 WHEN 'm' THEN 2 END < n"],
}
GROUPS = [["a"], ["a", "p"], ["a", "ok"], ["e", "ok"], ["a", "n"], ["e", "n"], ["s"], ["s", "ok"], ["d", "e"]]


class Drawn:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def test(self, columns, depth=0):
        choice = self.random.choice
        if depth < 2 and self.random.random() < 0.3:
            form = choice(["({}) AND ({})", "({}) OR ({})", "NOT ({})"])
            return form.format(self.test(columns, depth + 1), self.test(columns, depth + 1))
        template = choice([test for read, tests in TESTS.items() if {*read.split()} <= {*columns} for test in tests])
        return re.sub(r"\{(.*?)}", lambda options: choice(options[1].split("|")), template)

    def rule(self, columns, name):
        kind = self.random.choices(["check", "fail_when", "not_null"], [6, 2, 1])[0]
        rule = {"name": name, kind: self.random.choice(columns) if kind == "not_null" else self.test(columns)}
        if self.random.random() < 0.2:
            rule["where"] = self.test(columns, 1)
        return rule | {"severity": self.random.choices("EW", [6, 1])[0]}

    def table(self):
        columns = self.random.choice(GROUPS)
        return columns, [self.rule(columns, f"r{number}") for number in range(self.random.randint(1, 4))]

    def edited(self, columns, rules):
        rules = [rule for rule in rules if self.random.random() < 0.7]
        rules = [rule | {"severity": "E"} if self.random.random() < 0.3 else rule for rule in rules]
        return [*rules, *(self.rule(columns, f"new{number}") for number in range(self.random.randint(0, 2)))]


def is_true(rule):
    test = rule.get("check") or (
        f"NOT ({rule['fail_when']})" if "fail_when" in rule else f"{rule['not_null']} IS NOT NULL"
    )
    return f"(({rule['where']}) IS NOT TRUE OR ({test}))" if "where" in rule else f"({test})"


def passes(rules):
    return "(" + " AND ".join(["true", *(f"{is_true(rule)} IS NOT FALSE" for rule in rules)]) + ")"


def strict(rules):
    return [rule for rule in rules if rule["severity"] == "E"]


@pytest.fixture(scope="module")
def any_row(unicode_db):
    unicode_db.run(TYPES)
    for name, (kind, values) in COLUMNS.items():
        unicode_db.run(f"CREATE TABLE all_{name} ({name} {kind})")
        with unicode_db.connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO all_{name} VALUES (%s)", [[None], *([str(value)] for value in values)])

    def any_row(columns, test, row=None):
        """Among all, or else the given one."""
        source = ", ".join(f"all_{name}" for name in columns)
        if row is not None:
            unicode_db.run(f"CREATE TEMP TABLE one AS SELECT * FROM {source} LIMIT 0")
            places = ", ".join(["%s"] * len(columns))
            values = [row.get(name) for name in columns]
            unicode_db.connection.execute(f"INSERT INTO one VALUES ({places})", values, prepare=False)
        found = bool(unicode_db.rows(f"SELECT FROM {source if row is None else 'one'} WHERE {test} LIMIT 1"))
        unicode_db.run("DROP TABLE IF EXISTS one")
        return found

    return any_row


def schema(work, tables, defaults=()):
    def column(table, name):
        return f"{name} {COLUMNS[name][0]}" + (
            f" DEFAULT '{defaults[table, name]}'" if (table, name) in defaults else ""
        )

    statements = (
        f"CREATE TABLE {t} ({', '.join(column(t, name) for name in names)});" for t, (names, _) in tables.items()
    )
    return work.write("schema.sql", "\n".join([TYPES, *statements]))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_problem_has_a_counterexample(work, any_row, seed):
    drawn = Drawn(seed)
    tables = {f"t{number}": drawn.table() for number in range(150)}
    defaults = {(table, names[0]): drawn.random.choice(COLUMNS[names[0]][1]) for table, (names, _) in tables.items()}
    written = {"tables": {table: {"rules": rules} for table, (_, rules) in tables.items()}}
    lint = ruleroute.lint(written, ddl=schema(work, tables, defaults))
    for problem in lint.problems:
        table = problem.table.removeprefix("public.")
        columns, rules = tables[table]
        first, *others = named = [rule for name in problem.rules for rule in rules if rule["name"] == name]
        if problem.code == "contradiction":
            counterexample = " AND ".join(map(is_true, named))
        elif problem.code in ("never-fails", "redundant"):
            counterexample = f"NOT {passes([first])} AND {passes(others)}"
        elif problem.code == "default-refused":
            counterexample = f"{columns[0]} = '{defaults[table, columns[0]]}' AND {passes(named)}"
        elif problem.code == "dead-scope":
            counterexample = f"({first['where']}) AND {is_true(first)} AND {passes(others)}"
        else:
            assert problem.code == "dead-value"
            listed = ", ".join(f"'{value}'" if problem.column in "es" else value for value in problem.values)
            counterexample = f"{problem.column} IN ({listed}) AND {passes(others or named)}"
        assert not any_row(columns, counterexample), (problem, rules)
    assert len({problem.code for problem in lint.problems}) >= 5

    # Where all rows are gone through, what is not reported is not so.
    doubted = {one.table.removeprefix("public.") for one in lint.undecided}
    assert len(doubted) < len(tables) / 10
    for table, (columns, rules) in tables.items():
        if WHOLE.issuperset(columns) and table not in doubted:
            own = [problem for problem in lint.problems if problem.table == f"public.{table}"]
            never = {problem.rules[0] for problem in own if problem.code == "never-fails"}
            assert never == {rule["name"] for rule in rules if not any_row(columns, f"NOT {passes([rule])}")}, rules
            assert any_row(columns, passes(rules)) or any(problem.code == "contradiction" for problem in own), rules
            for rule in strict(rules) if not own else ():
                others = [other for other in strict(rules) if other is not rule]
                assert any_row(columns, f"NOT {passes([rule])} AND {passes(others)}"), rules


@pytest.mark.parametrize("seed", SEEDS)
def test_each_effect_is_true_and_each_row_is_a_witness(work, any_row, seed):
    drawn = Drawn(-1 - seed)
    tables = {f"t{number}": drawn.table() for number in range(60)}
    edited = {table: drawn.edited(*both) for table, both in tables.items()}
    work.tables({table: {"rules": rules} for table, (_, rules) in tables.items()})
    written = {"tables": {table: {"rules": rules} for table, rules in edited.items()}}
    diff = ruleroute.diff(written, from_rules="ruleroute.yml", ddl=schema(work, tables))
    for found, (table, (columns, rules)) in zip(diff.tables, tables.items(), strict=True):
        old, new = passes(strict(rules)), passes(strict(edited[table]))
        sides = {
            "tightens": (f"{old} AND NOT {new}", found.may_tighten, found.newly_rejected),
            "loosens": (f"{new} AND NOT {old}", found.may_loosen, found.newly_accepted),
        }
        for effect, (test, may, row) in sides.items():
            case = (found, rules, edited[table])
            assert may or not any_row(columns, test), case
            assert row is None or any_row(columns, test, row), case
            if found.effect in (effect, "both"):
                assert row is not None or "% runs only on a server" in found.reason, case
                assert any_row(columns, test) or not WHOLE.issuperset(columns), case
    effects = [found.effect for found in diff.tables]
    assert {*effects} >= {"same", "tightens", "loosens", "both"}
    assert effects.count("undecided") < len(effects) / 8
