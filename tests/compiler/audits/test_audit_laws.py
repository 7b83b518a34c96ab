"""No fix does harm: on rows that keep to what a schema means, all of them run, and nothing is lost or narrowed."""

from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ruleroute

# Each type with its extreme values.
INTEGERS = {
    "smallint": ["32767", "-32768"],
    "integer": ["2147483647", "-2147483648"],
    "bigint": ["9223372036854775807", "-9223372036854775808"],
}
DECIMALS = {"numeric(10,2)": ["99999999.99", "-0.01"], "numeric(12,0)": ["999999999999"], "numeric": ["1e30", "1e-9"]}
TEXTS = {"char(3)": ["xyz"], "varchar(5)": ["ééééé"], "varchar(40)": ["w" * 40], "text": ["w" * 300], "short": ["abcd"]}
EXTREMES = INTEGERS | DECIMALS | TEXTS
ACTIONS = ["", "ON DELETE CASCADE", "ON DELETE SET NULL", "ON UPDATE CASCADE", "ON UPDATE SET NULL", "DEFERRABLE"]
ROWS = "FROM generate_series(1, 12) g"
FRESH = """DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE DOMAIN short AS varchar(4) CHECK (VALUE <> '');
    CREATE FUNCTION fits(value text, kind text) RETURNS bool LANGUAGE plpgsql AS $$ DECLARE same bool; BEGIN
        EXECUTE format('SELECT %1$L::%2$s = %1$L::%3$s', value, kind,
            CASE WHEN kind ~ 'int|num' THEN 'numeric' ELSE 'text' END)
        INTO same; RETURN same; EXCEPTION WHEN data_exception THEN RETURN false; END $$"""
COLUMNS = """SELECT relname::text, attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
    JOIN pg_class c ON c.oid = attrelid WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0"""


def chain(kinds, parents, is_serial=False):
    """Each table's key refers to an earlier one's, and has all of its values that fit."""
    sql = []
    for number, kind in enumerate(kinds):
        name = f"level_{'abcd'[number]}"
        if number:
            parent = f"level_{'abcd'[parents[number - 1] % number]}"
            sql += [f"CREATE TABLE {name} (k {kind} PRIMARY KEY REFERENCES {parent})"]
            sql += [f"INSERT INTO {name} SELECT k FROM {parent} WHERE fits(k::text, '{kind}')"]
            continue
        serial = {"smallint": "smallserial", "integer": "serial"}.get(kind, kind) if is_serial else kind
        sql += [f"CREATE TABLE {name} (k {serial} PRIMARY KEY)"]
        sql += [f"INSERT INTO {name} VALUES ('{value}')" for value in ("1", "2", *EXTREMES[kind])]
    return sql


@st.composite
def chains(draw):
    family = draw(st.sampled_from([INTEGERS, INTEGERS | DECIMALS, TEXTS]))
    kinds = draw(st.lists(st.sampled_from([*family]), min_size=2, max_size=4))
    kinds.sort(key=lambda kind: kind not in DECIMALS)  # a decimal cannot refer to an integer
    return chain(kinds, draw(st.tuples(*[st.integers(0, 2)] * 3)), draw(st.booleans()))


def optional_keys(key):
    return [
        f"""CREATE TABLE contacts (id int PRIMARY KEY, branch int NOT NULL, provider text NOT NULL, email text,
            external_id text, UNIQUE ({key}))""",
        f"INSERT INTO contacts SELECT g, 1, 'p', CASE g WHEN 1 THEN 'e' END, CASE g WHEN 1 THEN 'x' END {ROWS}",
    ]


def tree(action, has_owner):
    """Each owner has a top folder of the same name. So do the orphans."""
    name = "'top'" if has_owner or "SET NULL" in action else "'n' || g"
    return [
        f"""CREATE TABLE folders (id int PRIMARY KEY, parent_id int REFERENCES folders {action}, name text NOT NULL,
            {"holder_id int NOT NULL," * has_owner} UNIQUE (parent_id, name))""",
        f"INSERT INTO folders SELECT g, CASE WHEN g > 6 THEN g - 6 END, {name} {', g' * has_owner} {ROWS}",
    ]


def undeclared(kind, key):
    return [
        "CREATE TABLE authors (id int PRIMARY KEY); CREATE TABLE tags (id bigint PRIMARY KEY)",
        f"CREATE TABLE books (id int {key}, author_id {kind})",
        "CREATE TABLE book_tags (id int PRIMARY KEY, book_id int NOT NULL, tag_id int NOT NULL)" if key else "SELECT",
        f"INSERT INTO authors SELECT g {ROWS}; INSERT INTO tags SELECT g {ROWS}",
        f"INSERT INTO books SELECT g, nullif(g % 5, 0) {ROWS}",
        f"INSERT INTO book_tags SELECT g, 1 + g / 3, 1 + g % 3 {ROWS}" if key else "SELECT",
    ]


REPEATS = [
    "UNIQUE (a)",
    "UNIQUE (a) DEFERRABLE",
    "UNIQUE (a) INCLUDE (b)",
    "UNIQUE (a, b)",
    "UNIQUE (b, a)",
    "CHECK (a > 0)",
    "CHECK (a > 0) NOT VALID",
    "CHECK (a > -5)",
    "CHECK (a > 0 AND day < now())",
    "CHECK (b <> NULL) NOT VALID",
    "CHECK (b IN (1, 2, NULL))",
    "FOREIGN KEY (b) REFERENCES twice (a)",
    "FOREIGN KEY (b) REFERENCES twice (a) ON DELETE CASCADE",
]


def repeated(constraints):
    return [
        "CREATE TABLE twice (id int PRIMARY KEY, a int NOT NULL, b int, day date); CREATE UNIQUE INDEX ON twice (a)",
        f"INSERT INTO twice SELECT g, g, nullif(g % 3, 0), '2001-01-01' {ROWS}",
        *(f"ALTER TABLE twice ADD {constraint}" for constraint in constraints),
    ]


def tenants(kind, mandatory, actions):
    """Two children of one parent, which also refers to itself."""
    tenant = "1 + g % 2" if mandatory else "nullif(1 + g % 2, 2)"
    sql = [
        "CREATE TABLE tenants (id int PRIMARY KEY); INSERT INTO tenants VALUES (1), (2)",
        """CREATE TABLE clients (id int PRIMARY KEY, tenant_id int NOT NULL REFERENCES tenants,
            up int REFERENCES clients)""",
        f"INSERT INTO clients SELECT g, 1 + g % 2, CASE WHEN g > 2 THEN g - 2 END {ROWS}",
    ]
    for name, listed in zip(("orders", "visits"), actions, strict=True):
        sql += [f"CREATE TABLE {name} (id int PRIMARY KEY, tenant_id int {'NOT NULL' * mandatory}, client_id {kind})"]
        sql += [f"INSERT INTO {name} SELECT g, {tenant}, nullif(g, 5) {ROWS}"]
        sql += [f"ALTER TABLE {name} ADD FOREIGN KEY (client_id) REFERENCES clients {action}" for action in listed]
    return sql


_actions = st.lists(st.sampled_from([*ACTIONS, "NOT VALID", "MATCH FULL"]), min_size=1, max_size=2)
_integers = st.sampled_from([*INTEGERS])
SCHEMAS = st.tuples(
    chains(),
    st.builds(optional_keys, st.sampled_from(["email", "branch, external_id", "provider, external_id"])),
    st.builds(tree, st.sampled_from(ACTIONS), st.booleans()),
    st.builds(undeclared, _integers | st.just("text"), st.sampled_from(["PRIMARY KEY", ""])),
    st.builds(repeated, st.lists(st.sampled_from(REPEATS), max_size=6)),
    st.builds(tenants, _integers, st.booleans(), st.tuples(_actions, _actions)),
)
EVERYTHING = (
    chain(["integer", "bigint", "smallint"], (0, 0), is_serial=True),
    optional_keys("branch, external_id"),
    tree("", has_owner=True),
    undeclared("text", "PRIMARY KEY"),
    repeated(REPEATS * 2),
    tenants("smallint", True, (["ON DELETE SET NULL"] * 2, ["MATCH FULL"])),
)


def contents(db, columns):
    """Padding and a number's trailing zeros are no part of a value."""

    def plain(value):
        return f"{Decimal(value).normalize():f}" if isinstance(value, int | Decimal) else str(value).rstrip()

    tables = {table for table, _ in columns}
    return {table: sorted([*map(plain, row)] for row in db.rows(f"SELECT * FROM {table}")) for table in tables}


def types(db):
    return {(table, column): kind for table, column, kind in db.rows(COLUMNS)}


def identity(finding):
    return finding.code, finding.table, finding.columns, finding.constraint


def mend_all(db, parts, *, data):
    db.run(FRESH)
    db.run(";\n".join(sql for part in parts for sql in part))
    before = types(db)
    rows = contents(db, before)
    fixed = [finding for finding in ruleroute.audit(db=db.url, data=data).findings if finding.fix.sql]
    for finding in fixed:
        for statement in finding.fix.sql.split(";\n"):
            db.run(statement)
    assert contents(db, before) == rows
    converted = {(f.table[7:], column) for f in fixed if f.code == "reference-of-wrong-type" for column in f.columns}
    for place, kind in types(db).items():
        if kind != before[place] and place not in converted:
            old = before[place].replace("character varying", "varchar").replace("character", "char")
            assert all(db.column(f"SELECT fits('{value}', '{kind}')")[0] for value in EXTREMES[old]), (place, old, kind)
    assert {*map(identity, fixed)} & {*map(identity, ruleroute.audit(db=db.url, data=data).findings)} == set()


@settings(max_examples=max(1, settings().max_examples // 25))
@given(SCHEMAS)
@example(EVERYTHING)
def test_no_fix_loses_or_refuses_a_row(db, parts):
    mend_all(db, parts, data=False)


def test_nor_does_one_from_the_data(db):
    mend_all(db, EVERYTHING, data=True)


@pytest.mark.slow
@pytest.mark.any_version
@settings(max_examples=max(1, settings().max_examples // 25))
@given(SCHEMAS)
def test_nor_do_those_from_any_data(db, parts):
    mend_all(db, parts, data=True)
