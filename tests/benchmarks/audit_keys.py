"""How many of a schema's own keys the audit finds again, once they are taken away.

python tests/benchmarks/audit_keys.py FOLDER [--misses]

The folder has schemas in postgres/ and sqlserver/, and may have whole dumps in data/.
"""

import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parent.parent))

import knock_out
from corpus import POSTGRES, load
from ruleroute_postgres.server import throwaway_server
from support import Database, Workspace

HEADINGS = "declared precision recall F1 no-keys quarter quarter* high high* share".split()
LEGEND = """F1, with its precision and recall: all foreign keys are gone. no-keys: the primary and unique keys too.
quarter: the mean F1 with each quarter of them gone. high: the precision of that level, with all of them gone.
*: what is proposed for the intact schema too does not count.
share: how many of its columns called <table>_id have a foreign key. A thorough schema has 0.8 or more."""
THOROUGH = 0.8


def show_misses(score):
    for sign, keys in (("+", score.proposed - score.declared), ("-", score.declared - score.proposed)):
        for line in sorted(f"    {sign} {table} {sorted(columns)} {parent}" for table, columns, parent in keys):
            print(line)


def measured(project):
    """The figures under HEADINGS, and the score with all foreign keys gone."""
    declared = knock_out.references(project.schema)
    whole = knock_out.score(project, declared)
    keyless = knock_out.score(project, declared, all_keys=True)
    intact = knock_out.score(project, set()).proposed
    quarters = [knock_out.score(project, gone) for gone in knock_out.quarters(project.schema)]
    quarter = statistics.mean(score.f1 for score in quarters)
    new = statistics.mean(replace(score, proposed=score.proposed - intact).f1 for score in quarters)
    highs = [knock_out.Score(declared, high).precision if high else 1 for high in (whole.high, whole.high - intact)]
    figures = [whole.precision, whole.recall, whole.f1, keyless.f1, quarter, new, *highs]
    return [len(declared), *figures, knock_out.declared_share(project.schema)], whole


def from_ddl(folder):
    print(f"{LEGEND}\n{'':36}", *(f"{heading:>9}" for heading in HEADINGS))
    rows = []
    for dialect in ("postgres", "sqlserver"):
        for path in sorted((folder / dialect).glob("*")):
            row, whole = measured(knock_out.opened(path, dialect))
            rows.append(row)
            print(f"{dialect + '/' + path.stem:36} {row[0]:9}", *(f"{figure:9.3f}" for figure in row[1:]), flush=True)
            if "--misses" in sys.argv:
                show_misses(whole)
    for title, chosen in (("schemas", rows), ("thorough ones", [row for row in rows if row[-1] >= THOROUGH])):
        for average in (statistics.mean, statistics.median) if chosen else ():
            figures = (f"{average(column):9.3f}" for column in zip(*chosen, strict=True))
            print(f"{f'{average.__name__} of {len(chosen)} {title}':36}", *figures)


def with_rows(folder, scratch):
    known = [name for name in ("chinook", "netbox") if (folder / "postgres" / POSTGRES[name]).exists()]
    dumps = {path.stem: path for path in sorted((folder / "data").glob("*.sql"))}
    if not (known or dumps):
        return
    print("With rows, and without any key: precision and recall of foreign keys on populated columns; of primary keys")
    with throwaway_server() as server, psycopg.connect(server.url(), autocommit=True) as admin:
        for number, name in enumerate([*known, *dumps]):
            admin.execute(f"CREATE DATABASE db{number}")
            with psycopg.connect(server.url(f"db{number}"), autocommit=True) as connection:
                db = Database(server, f"db{number}", connection)
                if name in dumps:
                    db.psql("-v", "ON_ERROR_STOP=0", "-f", str(dumps[name]))
                else:
                    load(db, Workspace(scratch), folder, name)
                scores = knock_out.with_data(db)
                print(f"{name:36}", *(f"{s.precision:9.3f} {s.recall:6.3f} of {len(s.declared):<4}" for s in scores))
                if "--misses" in sys.argv:
                    show_misses(scores[0])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    from_ddl(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as temporary:
        with_rows(Path(sys.argv[1]), Path(temporary))
