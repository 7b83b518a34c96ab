"""How many of a schema's own keys the audit finds again, once they are taken away.

python tests/benchmarks/audit_keys.py CORPUS [--misses]
"""

import statistics
import sys
import tempfile
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parent.parent))

import knock_out
from corpus import load
from ruleroute_postgres.server import throwaway_server
from support import Database, Workspace


def show(name, *scores):
    figures = (f"{s.precision:.2f} {s.recall:.2f} {s.f1:.2f} of {len(s.declared):<4}" for s in scores)
    print(f"{name:36}", *figures, sep="   ")
    for score in scores if "--misses" in sys.argv else ():
        for sign, keys in (("+", score.proposed - score.declared), ("-", score.declared - score.proposed)):
            print(
                *sorted(f"    {sign} {table} {sorted(columns)} {parent}\n" for table, columns, parent in keys),
                sep="",
                end="",
            )


def main(corpus, scratch):
    print("Precision, recall and F1 of foreign keys from DDL: without those keys, and without any")
    for folder in (folder for folder in (corpus / "postgres", corpus / "sqlserver") if folder.exists()):
        scores = []
        for path in sorted(folder.iterdir()):
            scores.append([knock_out.from_ddl(path, folder.name, scratch, all_keys=more) for more in (False, True)])
            show(f"{folder.name}/{path.stem}", *scores[-1])
        print(
            f"{'mean F1':36}",
            *(f"{statistics.mean(s.f1 for s in way):14.3f}{'':8}" for way in zip(*scores, strict=True)),
            sep="   ",
        )
    print("With data, and without any key: foreign keys on populated columns, and primary keys")
    with throwaway_server() as server, psycopg.connect(server.url(), autocommit=True) as admin:
        for name in ("chinook", "netbox"):
            admin.execute(f"CREATE DATABASE {name}")
            with psycopg.connect(server.url(name), autocommit=True) as connection:
                db = Database(server, name, connection)
                load(db, Workspace(scratch), corpus, name)
                show(name, *knock_out.with_data(db))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder)) if len(sys.argv) > 1 else sys.exit(__doc__)
