"""Checks one file on PostgreSQL, and with nothing but the same DDL on another engine."""

import csv
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pyarrow.parquet as pq

import ruleroute


def write_csv(path, columns, rows):
    """An empty text is in quotes, and NULL is not."""

    def field(value):
        return "" if value is None else '"' + str(value).replace('"', '""') + '"'

    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(columns)
        file.writelines(",".join(map(field, row)) + "\n" for row in rows)


def lines_found(run, rules, db=None):
    """By table and rule."""
    found = defaultdict(list)
    for finding in ruleroute.findings(rules, db=db, run=run.run_id).findings:
        found[finding.table, finding.rule].append(finding.line)
    return {rule: sorted(lines, key=lambda line: line or 0) for rule, lines in found.items()}


def on_server(rules, db, **options):
    return lines_found(ruleroute.check(rules, db=db.url, **options), rules, db.url)


def embedded(rules, ddl, **options):
    return lines_found(ruleroute.check(rules, ddl=ddl, **options), rules)


def refusals(rules, **options):
    """What is said against the rules of the table t, by their names. Each must stand on the line after its name."""
    try:
        ruleroute.check(rules, store=False, **options)
    except ruleroute.InputError as error:
        lines = Path(rules).read_text(encoding="utf-8").splitlines()
        errors = [said for said in error.diagnostics if said.is_error]
        return {re.search(r'"name": "(\w+)"', lines[said.place.line - 2])[1]: said for said in errors}
    return {}


def lines_written(path):
    """By table and rule, as --findings has them."""
    found = defaultdict(list)
    for row in pq.read_table(path).to_pylist():
        found[row["table"], row["rule"]].append(row["row_id"])
    shutil.rmtree(path)
    return {rule: sorted(lines, key=lambda line: line or 0) for rule, lines in found.items()}


def on_spark(rules, ddl, **options):
    ruleroute.check(rules, ddl=ddl, findings="findings", store=False, **options)
    return lines_written("findings")
