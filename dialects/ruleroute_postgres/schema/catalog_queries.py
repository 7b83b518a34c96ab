"""The queries with which `catalog.py` reads a schema. `tables` is a list of oids."""

# What the server prints depends on these.
SETTINGS = """
SET LOCAL search_path = pg_catalog;
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO, MDY';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 3;
SET LOCAL quote_all_identifiers = off;
SET LOCAL jit = off"""

TABLES = """
WITH RECURSIVE remote (oid) AS (
    SELECT oid FROM pg_class WHERE relkind = 'f'
    UNION SELECT inhparent FROM pg_inherits JOIN remote ON inhrelid = remote.oid
)
SELECT c.oid, n.nspname, c.relname,
       CASE WHEN c.relkind IN ('v', 'm', 'f') THEN 'view'
            WHEN c.relkind = 'p' THEN 'partitioned'
            WHEN c.oid IN (SELECT inhparent FROM pg_inherits) THEN 'parent'
            ELSE 'table' END,
       c.oid IN (SELECT oid FROM remote),
       ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
       n.nspname IN ('pg_catalog', 'information_schema')
           OR c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'),
       ARRAY(SELECT attname::text FROM pg_partitioned_table
             CROSS JOIN unnest(partattrs::int2[]) WITH ORDINALITY AS k (a, n)
             LEFT JOIN pg_attribute ON (attrelid, attnum) = (partrelid, a) WHERE partrelid = c.oid ORDER BY k.n)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
ORDER BY 2, 3"""

# From 18 on, attnotnull is also set by a NOT NULL that is not yet validated.
COLUMNS = """
SELECT a.attrelid, a.attname, a.atttypid, format_type(a.atttypid, a.atttypmod),
       a.attnotnull AND n.convalidated IS NOT FALSE,
       CASE WHEN a.attcollation NOT IN (0, 100) THEN a.attcollation::regcollation::text END,
       coalesce(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0)),
       a.attgenerated <> '', a.attidentity <> '', said.description, n.conname, noted.description
FROM pg_attribute a
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
LEFT JOIN pg_constraint n ON n.contype = 'n' AND (n.conrelid, n.conkey[1]) = (a.attrelid, a.attnum)
LEFT JOIN pg_description said
    ON (said.classoid, said.objoid, said.objsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
LEFT JOIN pg_description noted ON (noted.classoid, noted.objoid) = ('pg_constraint'::regclass, n.oid)
WHERE a.attrelid = ANY (%(tables)s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum"""

# A foreign key with a parent row is the server's own copy, for a partition on either side.
CONSTRAINTS = """
SELECT conrelid, conname, pg_get_constraintdef(oid), true, obj_description(oid, 'pg_constraint')
FROM pg_constraint
WHERE conrelid = ANY (%(tables)s::oid[]) AND contype <> 't' AND (contype <> 'f' OR conparentid = 0)
  AND (contype <> 'n' OR connoinherit OR NOT convalidated OR conname !~ '_not_null[0-9]*$')
UNION ALL
SELECT indrelid, relname, pg_get_indexdef(indexrelid), indisvalid, obj_description(indexrelid, 'pg_class')
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = ANY (%(tables)s::oid[]) AND indisunique
  AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
ORDER BY 1, 2"""

STORAGE = """
SELECT indrelid, relname, coalesce(reloptions, '{}'), spcname, indisclustered, description
FROM pg_index JOIN pg_class c ON c.oid = indexrelid LEFT JOIN pg_tablespace t ON t.oid = reltablespace
LEFT JOIN pg_description ON (classoid, objoid) = ('pg_class'::regclass, indexrelid)
    AND indexrelid IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))
WHERE indrelid = ANY (%(tables)s::oid[]) AND (indisunique OR indisexclusion)
  AND (indisclustered OR num_nonnulls(reloptions, spcname, description) > 0)"""

RELATED = """
WITH RECURSIVE family (oid) AS (
    SELECT unnest(%(tables)s::oid[]) UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT oid FROM family UNION SELECT conrelid FROM pg_constraint
    WHERE confrelid IN (SELECT oid FROM family UNION SELECT relid FROM family, pg_partition_ancestors(oid))
UNION SELECT confrelid FROM pg_constraint WHERE conrelid IN (SELECT oid FROM family)
EXCEPT SELECT unnest(%(tables)s::oid[])"""

BOUNDS = """
SELECT oid, pg_get_partition_constraintdef(oid) FROM pg_class WHERE oid = ANY (%(tables)s::oid[]) AND relispartition"""

# 4 is INSERT, 16 is UPDATE and 8 is DELETE; with 1 and 2 it runs before each row.
TRIGGERS = """
SELECT tgrelid, 'trigger ' || tgname, tgtype & 4 <> 0, tgtype & 16 <> 0, tgtype & 8 <> 0,
       CASE WHEN tgtype & 3 = 3 AND tgtype & 20 <> 0 THEN prosrc || ' ' || encode(tgargs, 'escape') END
FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
WHERE tgrelid = ANY (%(tables)s::oid[]) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
  AND (tgparentid = 0 OR tgtype & 7 = 7)
UNION ALL
SELECT ev_class, 'rewrite rule ' || rulename, ev_type = '3', ev_type = '2', ev_type = '4', NULL FROM pg_rewrite
WHERE ev_class = ANY (%(tables)s::oid[]) AND ev_enabled IN ('O', 'A')
ORDER BY 1, 2"""

# The columns of an expression are known only through pg_depend. A character has four bytes at most.
WIDE_INDEXES = """
SELECT indrelid, relname, substring(pg_get_indexdef(indexrelid) FROM ' (USING \\w+ \\(.*)'),
       array_agg(attname::text ORDER BY attnum)
FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
JOIN pg_attribute ON attrelid = indrelid AND attlen = -1 AND (attnum = ANY (indkey) OR attnum IN (
    SELECT refobjsubid FROM pg_depend WHERE (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, indrelid)))
WHERE indrelid = ANY (%(tables)s::oid[]) AND amname IN ('btree', 'gin', 'gist') AND NOT relispartition
GROUP BY indrelid, relname, indexrelid
HAVING sum(CASE WHEN atttypid IN (1042, 1043, 1700) AND atttypmod > 0
                THEN 4 * (atttypmod %% 65536) ELSE 9999 END) > 2000
ORDER BY 1, 2"""

COMPUTING_INDEXES = """
SELECT indrelid, relname, coalesce(pg_get_expr(indexprs, indrelid), 'NULL'),
       coalesce(pg_get_expr(indpred, indrelid), 'true')
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = ANY (%(tables)s::oid[]) AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
  AND NOT (indisunique OR indisexclusion OR relispartition)
ORDER BY 1, 2"""

PINNED = """
SELECT indrelid, relname, 'it is the table''s replica identity' FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE indrelid = ANY (%(tables)s::oid[]) AND indisreplident
UNION ALL
SELECT conrelid, conname, 'the view ' || ev_class::regclass || ' groups by it' FROM pg_constraint c
JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_constraint'::regclass, c.oid, 'pg_rewrite'::regclass)
JOIN pg_rewrite r ON r.oid = objid
WHERE conrelid = ANY (%(tables)s::oid[])"""

# A view reads its columns through a rule.
READERS = """
SELECT refobjid, attname::text, bool_or(classid = 'pg_policy'::regclass),
       regexp_replace(min(pg_describe_object(classid, objid, 0)), '^rule _RETURN on ', '')
FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (%(tables)s::oid[])
  AND classid = ANY ('{pg_rewrite,pg_policy,pg_trigger,pg_proc,pg_publication_rel}'::regclass[])
GROUP BY 1, 2"""

LEADING = """
SELECT indrelid, array_agg(attname::text) FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
WHERE indrelid = ANY (%(tables)s::oid[]) AND NOT indisunique GROUP BY 1"""

# A partition's triggers belong to its copy of the foreign key. One for replicas only is off in an ordinary session.
BYPASSED = """
WITH RECURSIVE off (constraint_oid, table_oid) AS (
    SELECT tgconstraint, tgrelid FROM pg_trigger WHERE tgconstraint <> 0 AND tgenabled IN ('D', 'R')
    UNION SELECT conparentid, table_oid FROM off JOIN pg_constraint ON oid = constraint_oid
)
SELECT conrelid, conname, nspname, relname FROM off JOIN pg_constraint k ON k.oid = constraint_oid
JOIN pg_class c ON c.oid = table_oid JOIN pg_namespace n ON n.oid = relnamespace
WHERE conrelid = ANY (%(tables)s::oid[]) AND contype = 'f' AND conparentid = 0 ORDER BY 3, 4"""

INDEXES = """
SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('i', 'I', 'S') AND nspname NOT IN ('pg_catalog', 'pg_toast')
UNION ALL
SELECT nspname, conname FROM pg_constraint JOIN pg_namespace n ON n.oid = connamespace WHERE conparentid <> 0"""

DOMAINS = """
SELECT contypid, conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid >= 16384 AND contype = 'c'
UNION ALL
SELECT oid, NULL, 'NOT NULL value' FROM pg_type WHERE typtype = 'd' AND typnotnull"""

# One of PostgreSQL's own hides any other of its name.
COLLATIONS = """
SELECT collname, array_agg(nspname::text) FROM pg_collation JOIN pg_namespace n ON n.oid = collnamespace
WHERE nspname <> 'pg_catalog' AND NOT EXISTS (SELECT FROM pg_collation own
    WHERE own.collname = pg_collation.collname AND own.collnamespace = 'pg_catalog'::regnamespace) GROUP BY 1"""

LABELS = "SELECT enumtypid, array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum GROUP BY 1"
