"""The queries with which `catalog.py` reads a schema, and the wider ones' rows. {ids} is a list of object ids."""

from typing import NamedTuple

MAY_READ = "SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DEFINITION'), USER_NAME()"
TABLES = "SELECT object_id, SCHEMA_NAME(schema_id), name, type, is_ms_shipped FROM sys.objects WHERE type IN ('U', 'V')"
COLUMNS = """
SELECT c.object_id, c.column_id, c.name, COALESCE(TYPE_NAME(c.system_type_id), t.name), c.max_length, c.precision,
    c.scale, c.is_nullable, c.collation_name, c.is_identity, c.generated_always_type, c.is_computed, k.definition,
    c.default_object_id, d.definition, c.rule_object_id, c.user_type_id - c.system_type_id, SCHEMA_NAME(t.schema_id),
    t.name, t.is_assembly_type, c.is_sparse, c.is_masked
FROM sys.columns AS c
LEFT JOIN sys.types AS t ON t.user_type_id = c.user_type_id
LEFT JOIN sys.computed_columns AS k ON k.object_id = c.object_id AND k.column_id = c.column_id
LEFT JOIN sys.default_constraints AS d ON d.object_id = c.default_object_id
WHERE c.object_id IN ({ids}) ORDER BY c.object_id, c.column_id"""
MARKS = """
SELECT class, major_id, minor_id, CAST(value AS nvarchar(4000)) FROM sys.extended_properties
WHERE name = N'ruleroute' AND class IN (1, 7)"""
CHECKS = """
SELECT parent_object_id, object_id, name, is_disabled, is_not_trusted, is_not_for_replication, definition
FROM sys.check_constraints WHERE parent_object_id IN ({ids}) ORDER BY name"""
REFERENCES = """
SELECT f.parent_object_id, f.object_id, f.name, f.is_disabled, f.is_not_trusted, f.is_not_for_replication,
    f.referenced_object_id, f.delete_referential_action, f.update_referential_action,
    COL_NAME(c.parent_object_id, c.parent_column_id), COL_NAME(c.referenced_object_id, c.referenced_column_id)
FROM sys.foreign_keys AS f JOIN sys.foreign_key_columns AS c ON c.constraint_object_id = f.object_id
ORDER BY f.name, f.object_id, c.constraint_column_id"""
INDEXES = """
SELECT i.object_id, i.index_id, i.name, i.type, i.is_unique, i.is_primary_key, i.is_unique_constraint, i.is_disabled,
    i.has_filter, i.filter_definition, k.object_id, c.column_id, c.key_ordinal, c.is_included_column
FROM sys.indexes AS i
JOIN sys.index_columns AS c ON c.object_id = i.object_id AND c.index_id = i.index_id
LEFT JOIN sys.key_constraints AS k ON k.parent_object_id = i.object_id AND k.unique_index_id = i.index_id
WHERE i.object_id IN ({ids}) AND i.is_hypothetical = 0 AND i.type > 0
ORDER BY i.name, i.object_id, c.key_ordinal, c.index_column_id"""
TRIGGERS = """
SELECT parent_id, name, OBJECTPROPERTY(object_id, 'ExecIsInsertTrigger'),
    OBJECTPROPERTY(object_id, 'ExecIsUpdateTrigger'), OBJECTPROPERTY(object_id, 'ExecIsDeleteTrigger'),
    CASE WHEN is_instead_of_trigger = 1 THEN OBJECT_DEFINITION(object_id) END
FROM sys.triggers WHERE parent_id IN ({ids}) AND is_disabled = 0 ORDER BY name"""
STATISTICS = """
SELECT s.object_id, c.column_id, s.name FROM sys.stats AS s
JOIN sys.stats_columns AS c ON c.object_id = s.object_id AND c.stats_id = s.stats_id
WHERE s.object_id IN ({ids}) AND s.user_created = 1"""
SCHEMA_BOUND = """
SELECT d.referenced_id, d.referenced_minor_id, o.name FROM sys.sql_expression_dependencies AS d
JOIN sys.objects AS o ON o.object_id = d.referencing_id
WHERE d.referenced_id IN ({ids}) AND d.is_schema_bound_reference = 1 AND o.type NOT IN ('U', 'C', 'D')"""
VIRTUAL = "SELECT object_id, column_id FROM sys.computed_columns WHERE object_id IN ({ids}) AND is_persisted = 0"
# Index 0 is a heap, and 1 a clustered table.
PARTITIONED = """
SELECT object_id, column_id FROM sys.index_columns
WHERE object_id IN ({ids}) AND index_id <= 1 AND partition_ordinal > 0"""
# Only a server that has vectors has these columns. Base type 1 is float16.
VECTORS = """
SELECT object_id, column_id, vector_dimensions, vector_base_type FROM sys.columns
WHERE object_id IN ({ids}) AND vector_dimensions > 0"""
VIEWS = "SELECT object_id, OBJECT_DEFINITION(object_id) FROM sys.views WHERE object_id IN ({ids})"
VERSIONED = "SELECT object_id FROM sys.tables WHERE temporal_type > 0"


class ColumnRow(NamedTuple):
    table: int
    number: int
    name: str
    base_type: str
    length: int
    precision: int
    scale: int
    is_nullable: bool
    collation: str | None
    is_identity: bool
    # Not 0 for the start or the end of a period.
    period: int
    is_computed: bool
    formula: str | None
    default_id: int
    default: str | None
    rule_id: int
    # Not 0 if the type has another as its base.
    aliased: int
    type_schema: str
    type_name: str
    is_assembly: bool
    is_sparse: bool
    is_masked: bool


class ReferenceRow(NamedTuple):
    """One column of a foreign key."""

    table: int
    number: int
    name: str
    is_disabled: bool
    is_untrusted: bool
    spares_replication: bool
    parent: int
    on_delete: int
    on_update: int
    column: str
    parent_column: str


class IndexRow(NamedTuple):
    """One column of an index."""

    table: int
    number: int
    name: str
    kind: int
    is_unique: bool
    is_primary: bool
    is_constraint: bool
    is_disabled: bool
    has_filter: bool
    filter: str | None
    constraint_id: int | None
    column: int
    # 0 if the column is no part of the key.
    key_position: int
    is_included: bool
