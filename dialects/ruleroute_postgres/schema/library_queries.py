"""The queries that fill a Library. Their columns are the fields of its Type, Routine and Cast."""

TYPE_KEYS = """
WITH key AS MATERIALIZED (
    SELECT t.oid, e.oid IS NOT NULL AS is_array,
           CASE n.nspname WHEN 'pg_catalog' THEN '' ELSE n.nspname || '.' END
           || coalesce(e.typname || '[]', t.typname) AS name
    FROM pg_type t
    JOIN pg_namespace n ON n.oid = t.typnamespace
    LEFT JOIN pg_type e ON e.typarray = t.oid
)"""

# Objects that came with the server have an oid below 16384.
_IS_TRUSTED = """(p.oid < 16384 OR EXISTS (
    SELECT FROM pg_depend d WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'))"""

_DEFINITION = f"""CASE
    WHEN {_IS_TRUSTED} THEN NULL
    WHEN p.prokind = 'f' THEN pg_get_functiondef(p.oid)
    ELSE '' END"""

QUERIES = {
    "types": f"""{TYPE_KEYS}
        SELECT key.name, t.typtype::text, t.typcategory::text, t.typispreferred, inner_key.name,
               i.provolatile::text, o.provolatile::text,
               CASE t.typtype WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) END
        FROM pg_type t
        JOIN key ON key.oid = t.oid AND NOT key.is_array
        JOIN pg_proc i ON i.oid = t.typinput
        JOIN pg_proc o ON o.oid = t.typoutput
        LEFT JOIN pg_range r ON t.oid IN (r.rngtypid, r.rngmultitypid)
        LEFT JOIN key inner_key ON inner_key.oid = coalesce(r.rngsubtype, t.typbasetype)
        WHERE t.oid >= 16384 OR t.typtype NOT IN ('c', 'd')""",
    "functions": f"""{TYPE_KEYS}, arguments AS (
            SELECT p.oid, array_agg(key.name ORDER BY a.position) AS names
            FROM pg_proc p, unnest(p.proargtypes::oid[]) WITH ORDINALITY a (oid, position)
            JOIN key USING (oid)
            GROUP BY p.oid
        )
        SELECT n.nspname, p.proname, coalesce(arguments.names, '{{}}'), result.name, p.provolatile::text,
               CASE WHEN p.proretset THEN 's' ELSE p.prokind::text END, variadic_key.name, p.pronargdefaults,
               {_DEFINITION}
        FROM pg_proc p
        JOIN pg_namespace n ON n.oid = p.pronamespace AND n.nspname <> 'information_schema'
        JOIN key result ON result.oid = p.prorettype
        LEFT JOIN arguments ON arguments.oid = p.oid
        LEFT JOIN key variadic_key ON variadic_key.oid = p.provariadic
        WHERE p.prokind <> 'p' AND result.name NOT IN ('trigger', 'event_trigger', 'internal', 'cstring')
          AND NOT coalesce(arguments.names && '{{internal,cstring}}', false)""",
    "operators": f"""{TYPE_KEYS}
        SELECT n.nspname, o.oprname, array_remove(ARRAY[l.name, r.name], NULL), result.name,
               p.provolatile::text, 'f', NULL, 0, {_DEFINITION}
        FROM pg_operator o
        JOIN pg_namespace n ON n.oid = o.oprnamespace
        JOIN pg_proc p ON p.oid = o.oprcode
        JOIN key result ON result.oid = o.oprresult
        JOIN key r ON r.oid = o.oprright
        LEFT JOIN key l ON l.oid = o.oprleft""",
    "casts": f"""{TYPE_KEYS}
        SELECT source.name, target.name, c.castcontext::text,
               CASE c.castmethod
                   WHEN 'b' THEN 'i'
                   WHEN 'f' THEN CASE WHEN {_IS_TRUSTED} THEN p.provolatile::text ELSE 's' END
               END
        FROM pg_cast c
        JOIN key source ON source.oid = c.castsource
        JOIN key target ON target.oid = c.casttarget
        LEFT JOIN pg_proc p ON p.oid = c.castfunc""",
}
