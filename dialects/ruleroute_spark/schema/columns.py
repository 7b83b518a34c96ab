"""The columns of a frame or a table, as ruleroute's."""

from dataclasses import replace

from pyspark.sql import types

from ruleroute.model.schema import Column
from ruleroute_spark.language.types import own_column
from ruleroute_spark.sql.text import quote

# A table's CHAR and VARCHAR are STRING in its frame, with this note.
_DECLARED = "__CHAR_VARCHAR_TYPE_STRING"


def type_name(kind: types.DataType) -> str:
    """As a CAST takes it."""
    match kind:
        case types.StructType():
            return f"STRUCT<{','.join(f'{quote(field.name)}:{type_name(field.dataType)}' for field in kind)}>"
        case types.ArrayType():
            return f"ARRAY<{type_name(kind.elementType)}>"
        case types.MapType():
            return f"MAP<{type_name(kind.keyType)},{type_name(kind.valueType)}>"
        case types.UserDefinedType():
            return type_name(kind.sqlType())
        case types.TimestampType():
            return "TIMESTAMP_LTZ"
    return str(kind.simpleString()).upper()


def frame_column(field: types.StructField) -> Column:
    return own_column(field.name, type_name(field.dataType))


def table_column(field: types.StructField) -> Column:
    notes = field.metadata or {}
    column = frame_column(field)
    if column.storage == "STRING" and _DECLARED in notes:
        column = own_column(field.name, notes[_DECLARED].upper())
    return replace(column, not_null=not field.nullable, default=notes.get("CURRENT_DEFAULT"))
