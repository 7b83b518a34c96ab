"""Draws a schema of a parent and a child table, rules of every kind for them, and dirty files."""

import re
from typing import NamedTuple

import yaml
from hypothesis import strategies as st

from support import FIXTURES

VALUES = yaml.load((FIXTURES / "dirty_values.yml").read_text(encoding="utf-8"), yaml.BaseLoader)
_OF_NUMBERS = [
    *("{a} > 0", "{a} <= {n}", "{a} BETWEEN -1 AND 1.25", "{a} IN (0, 1, NULL)", "{a} + {n} > 1", "{a} * {n} < 18"),
    *("{a} - 1 <> {n}", "abs({a}) < 3", "coalesce({a}, {n}) = 1", "{n} = 0 OR {a} / {n} > 1", "{a} / {n} <= 1"),
    *("{a}::int = 1", "floor({a}) = {a}", "greatest({a}, {n}) > 1", "round({a}) = 2", "-{a} < 1"),
]
_OF_MOMENTS = [
    *("{a} >= '2020-01-01'", "{a} <= {m}", "{a} < now()", "{a} > current_date - 20", "{a}::date = '2020-01-01'"),
    *("{a} + interval '1 month' > {m}", "extract(year from {a}) = 2020", "extract(dow from {a}) IN (0, 6)"),
]
# By the kind of the column {a}. {b} is of the same kind, {n} is any number, and {m} any date or timestamp.
_TESTS = {
    "integers": [*_OF_NUMBERS, "{a} % 2 = 0", "{a} & 1 = 1", "{a}::text LIKE '1%'"],
    "decimals": [*_OF_NUMBERS, "round({a}, 1) = {a}", "{a} % 1 = 0", "{a} = 100"],
    "floats": [*_OF_NUMBERS, "{a} = 0.1", "sqrt({a}) < 2", "{a} <> 'NaN'"],
    "texts": [
        *(
            "{a} = 'ab'",
            "{a} <> {b}",
            "{a} IN ('a', 'ab ', '')",
            "length({a}) < 3",
            "upper({a}) = {a}",
            "{a} ILIKE 'a%'",
        ),
        *("lower({a}) = 'ab'", "{a} LIKE 'a_'", "{a} ~ '^[a-z]+$'", "{a} ~* '^\\w{{2}}'", "trim({a}) <> ''"),
        *(
            "{a} || {b} = 'aab'",
            "{a}::int > 0",
            "left({a}, 1) = 'a'",
            "coalesce({a}, {b}) = 'ab'",
            "{a} COLLATE \"C\" < 'b'",
        ),
    ],
    "booleans": ["{a}", "NOT {a}", "{a} = {b}", "{a} IS NOT FALSE"],
    "dates": [*_OF_MOMENTS, "{a} - {b} < 30", "{a} + 1 > {m}"],
    "timestamps": [*_OF_MOMENTS, "{a} - {b} < interval '1 day'", "date_trunc('day', {a}) = {a}"],
    "times": ["{a} < '12:00'", "{a} = {b}"],
    "uuids": ["{a} <> '00000000-0000-0000-0000-000000000000'", "{a} = {b}"],
}
_OF_ANY = ["{a} IS NULL", "{a} IS DISTINCT FROM {b}", "num_nonnulls({a}, {b}) = 2"]
_ACROSS = [
    *("count(*) OVER (PARTITION BY p_id) < 3", "sum(p_id) OVER (PARTITION BY id) < 3", "count(*) > 5", "max(id) < 7"),
    *("EXISTS (SELECT 1 FROM p WHERE p.id = t.p_id AND p.boss > 1)", "p_id IN (SELECT boss FROM p)"),
]
_pick = st.sampled_from


class Project(NamedTuple):
    ddl: str
    tables: dict
    files: dict


def is_read_alike(text, version):
    """The embedded engine judges as PostgreSQL 15 does. Later ones take 0x10 and 1_000, and subtract infinity."""
    return version == 15 or not re.search("0x|_|infinity", text)


def _sometimes(draw, one_in=3):
    return draw(st.integers(1, one_in)) == one_in


@st.composite
def _predicates(draw, kinds):
    def atom():
        a = draw(_pick(list(kinds)))

        def among(*wanted):
            return draw(_pick([name for name, kind in kinds.items() if kind in wanted] or ["NULL"]))

        others = {"b": among(kinds[a]), "n": among("integers", "decimals", "floats"), "m": among("dates", "timestamps")}
        return draw(_pick(_TESTS[kinds[a]] + _OF_ANY)).format(a=a, **others)

    forms = ["{}", "{}", "{}", "NOT ({})", "({}) OR ({})", "({}) AND ({})", "CASE WHEN {} THEN {} END"]
    return draw(_pick(forms)).format(atom(), atom())


@st.composite
def _rules(draw, kinds):
    column = _pick(list(kinds))
    key = st.lists(column, min_size=1, max_size=2, unique=True)
    rule = draw(
        st.one_of(
            st.fixed_dictionaries({"check": _predicates(kinds)}),
            st.fixed_dictionaries({"fail_when": _predicates(kinds)}),
            st.fixed_dictionaries({"check": _pick(_ACROSS)}),
            st.fixed_dictionaries({"not_null": column}),
            st.fixed_dictionaries({"unique": key, "nulls": _pick(["distinct", "equal"])}),
            st.fixed_dictionaries({"unique": key, "keep": _pick(["id", "p_id DESC"])}),
            st.just({"accepted_values": "p_id", "values": [1, 2]}),
            st.just({"foreign_key": "id", "references": "p (id)"}),
        )
    )
    if _sometimes(draw, 4):
        rule |= {"where": draw(_predicates(kinds))}
    if "keep" not in rule:
        rule |= {"severity": draw(_pick("EEWI"))}
    return rule | ({"tolerate": draw(_pick([1, "30%"]))} if _sometimes(draw, 6) else {})


@st.composite
def projects(draw, is_held, without=()):
    usable = [kind for kind in _TESTS if kind not in without]
    kinds = {f"c{at}": kind for at, kind in enumerate(draw(st.lists(_pick(usable), min_size=2, max_size=5)))}
    parts = [f"id int {draw(_pick(['PRIMARY KEY', 'NOT NULL', '']))}"]
    parts.append(f"p_id {draw(_pick(['int', 'smallint', 'bigint']))} {draw(_pick(['REFERENCES p', '']))}")
    omitted = set()
    for name, kind in kinds.items():
        parts.append(f"{name} {draw(_pick(VALUES[kind]['types']))} {draw(_pick(['', '', '', 'NOT NULL', 'UNIQUE']))}")
        if _sometimes(draw, 8):
            parts[-1] += f" DEFAULT '{VALUES[kind]['fine'][-1]}'"
            omitted.add(name)
    if _sometimes(draw):
        parts.append(f"twice int GENERATED ALWAYS AS (p_id * 2) STORED {draw(_pick(['', 'CHECK (twice < 6)']))}")
    if _sometimes(draw):
        parts.append(f"CONSTRAINT own CHECK ({draw(_predicates(kinds).filter(_is_timeless))})")
    ddl = f"CREATE TABLE p (id int PRIMARY KEY, boss int {draw(_pick(['REFERENCES p', '']))});\n"
    ddl += f"CREATE TABLE t ({', '.join(parts)});"
    if _sometimes(draw, 4):
        ddl += f"\nCREATE UNIQUE INDEX some_rows ON t (p_id) WHERE {draw(_predicates(kinds).filter(_is_timeless))};"

    ids = _pick([*"123456789", *"123", None, "x"])
    cells = {"id": ids, "p_id": ids}
    for name in sorted(kinds.keys() - omitted):
        fine = _pick(VALUES[kinds[name]]["fine"])
        odd = [text for text in VALUES[kinds[name]]["odd"] if is_held(kinds[name], text)]
        cells[name] = st.one_of(fine, fine.map(str), st.one_of(st.none(), _pick(odd)))
    rows = draw(st.lists(st.tuples(*cells.values()), min_size=6, max_size=14))
    parents = draw(st.lists(st.tuples(ids, ids), min_size=3, max_size=6))

    kinds |= {"p_id": "integers"}
    rules = [
        {"name": f"r{at}", **rule} for at, rule in enumerate(draw(st.lists(_rules(kinds), min_size=4, max_size=8)))
    ]
    settings = draw(_pick([{}, {}, {"repeats": "collapse"}, {"max_reject_rate": "60%"}]))
    tables = {
        "t": {"file": "t.csv", **settings, "rules": rules},
        "p": {"file": "p.csv", "rules": [{"name": "boss_known", "check": "boss <> 3"}]},
    }
    return Project(ddl, tables, {"t.csv": (list(cells), [*rows, rows[0]]), "p.csv": (["id", "boss"], parents)})


def _is_timeless(predicate):
    """A schema cannot hold what turns on the clock or the time zone."""
    return not any(
        word in predicate for word in ("now", "current", "2020-", "interval", "extract", "date", "<= c", "> c")
    )
