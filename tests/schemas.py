"""Helpers for the tests of derive: what a catalog holds, and how to take its constraints away."""

import re

import ruleroute

_OURS = """
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema)'
      AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e' AND classid = 'pg_class'::regclass)"""


def catalog(db):
    """Every constraint and unique index with its name, and every mandatory column."""
    return set(
        db.rows(f"""
        SELECT conrelid::regclass::text, conname::text, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conrelid IN ({_OURS}) AND (contype <> 'n' OR conname !~ '_not_null[0-9]*$')
        UNION ALL SELECT indrelid::regclass::text, indexrelid::regclass::text, pg_get_indexdef(indexrelid)
        FROM pg_index WHERE indisunique AND indrelid IN ({_OURS})
        UNION ALL SELECT attrelid::regclass::text, attname, 'NOT NULL' FROM pg_attribute
        WHERE attnum > 0 AND attnotnull AND attrelid IN ({_OURS})""")
    )


def strip(db):
    """Parents first, since their partitions' copies go with them."""
    for query in (
        f"""SELECT format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I CASCADE', conrelid::regclass, conname)
            FROM pg_constraint WHERE conislocal AND conparentid = 0 AND contype <> 'n' AND conrelid IN ({_OURS})
            ORDER BY coninhcount""",
        f"""SELECT format('DROP INDEX %s', indexrelid::regclass) FROM pg_index
            WHERE indisunique AND indrelid IN ({_OURS}) AND indexrelid NOT IN (SELECT inhrelid FROM pg_inherits)""",
        f"""SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', attrelid::regclass, attname) FROM pg_attribute
            WHERE attnum > 0 AND attnotnull AND attidentity = '' AND attrelid IN ({_OURS})
            ORDER BY (SELECT count(*) FROM pg_partition_ancestors(attrelid)), attrelid""",
    ):
        for statement in db.column(query):
            db.run(statement)


def round_trip(db, work, /, **compile_options):
    """What was lost and what was gained by deriving, stripping and compiling."""
    before = catalog(db)
    ruleroute.derive(db=db.url, tables="*", out="ruleroute.yml", force=True)
    strip(db)
    work.roll_out(db, **compile_options)
    validated = {(table, name, re.sub(" NOT VALID$", "", definition)) for table, name, definition in before}
    return validated - catalog(db), catalog(db) - validated
