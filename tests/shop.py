"""A small shop that gets its customers as a snapshot, and orders with their lines as changes."""

import json
from dataclasses import asdict

import openpyxl

SCHEMA = """CREATE TABLE customers (id int PRIMARY KEY, email text NOT NULL, zip text, src text, src_line int, run int);
CREATE TABLE orders (id int PRIMARY KEY, total numeric(8,2),
    customer_id int NOT NULL CONSTRAINT customer REFERENCES customers (id));
CREATE TABLE lines (order_id int NOT NULL REFERENCES orders (id), n int NOT NULL, amount numeric(8,2),
    PRIMARY KEY (order_id, n));
"""
TOTAL = {"name": "adds_up", "check": "total = (SELECT sum(l.amount) FROM lines l WHERE l.order_id = orders.id)"}
TABLES = {
    "customers": {
        "load": "snapshot",
        "max_missing_rate": "30%",
        "owner": "crm",
        "optional": True,
        "columns": {
            "email": {"pii": True},
            "src": {"from": "{{file}}"},
            "src_line": {"from": "{{line}}"},
            "run": {"from": "{{run}}"},
        },
        "rules": [{"name": "has_at", "check": "email LIKE '%@%'"}, {"name": "five", "check": "length(zip) = 5"}],
    },
    "orders": {"load": "upsert", "owner": "sales", "optional": True, "rules": [TOTAL]},
    "lines": {
        "load": "upsert",
        "optional": True,
        "rules": [
            {"name": "of_order", "foreign_key": "order_id", "references": "orders (id)", "reject_parent": True},
            {"name": "positive", "check": "amount > 0"},
        ],
    },
}
HEADERS = {"customers": "id,email,zip", "orders": "id,customer_id,total", "lines": "order_id,n,amount"}


def deliver(work, folder, **rows):
    """Each table's rows, parted by blanks."""
    (work.path / folder).mkdir(exist_ok=True)
    for table, text in rows.items():
        work.write(f"{folder}/{table}.csv", "\n".join([HEADERS[table], *text.split(), ""]))
    return folder


def customers(*ids):
    return " ".join(f"{number},c{number}@example.org,0123{number % 10}" for number in ids)


def command(work, engine, *arguments, code=0):
    done = work.cli(*arguments, "--db", engine.url, "--format", "json")
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


def outcomes(run):
    """By table, the counts that are not 0. It takes a result, or its JSON."""
    if not isinstance(run, dict):
        run = asdict(run)
    counted = {}
    for table in run["tables"]:
        rows = {name: count for name, count in table["rows"].items() if count and name not in ("input", "passed")}
        assert table["rows"]["input"] == sum(rows.values()) - rows.get("missing", 0) - rows.get("skipped", 0)
        counted[table["table"].partition(".")[2]] = rows
    return counted


def ids(engine, table, columns="id"):
    rows = [tuple(row) for row in engine.rows(f"SELECT {columns} FROM {table} ORDER BY {columns}")]
    return rows if "," in columns else [value for (value,) in rows]


def edit(path, changes, saved_as=None):
    """As a person would: by a table's name and the first cell of a row, the new values of its columns."""
    workbook = openpyxl.load_workbook(path)
    for sheet in workbook:
        header = [cell.value for cell in sheet[1]]
        for row in sheet.iter_rows(min_row=2):
            for key in (row[0].value, f"{row[0].value},{row[1].value}"):
                for column, value in changes.get((sheet.title.partition(".")[2], key), {}).items():
                    row[header.index(column)].value = value
    workbook.save(saved_as or path)


def marked(path):
    """The table, the row's first cell and the column of each marked cell."""
    return [
        (sheet.title.partition(".")[2], row[0].value, sheet.cell(1, cell.column).value)
        for sheet in openpyxl.load_workbook(path)
        for row in sheet.iter_rows(min_row=2)
        for cell in row
        if cell.fill.fgColor.rgb == "FFFFC7CE"
    ]
