"""A column as another engine needs it in order to judge values as SQL Server would."""

from dataclasses import replace

from ruleroute.model.schema import Column
from ruleroute.model.value_types import Limits
from ruleroute_sqlserver.language.types import base_name, modifiers

# That of a server which was installed in English.
_USUAL_COLLATION = "SQL_Latin1_General_CP1_CI_AS"
_RANGES = {
    "tinyint": ("0", "255"),
    "smallmoney": ("-214748.3648", "214748.3647"),
    "money": ("-922337203685477.5808", "922337203685477.5807"),
    "datetime": ("1753-01-01", "9999-12-31 23:59:59.998"),
    "smalldatetime": ("1900-01-01", "2079-06-06 23:59:29.998"),
    "time": ("00:00:00", "23:59:59.999999"),
}
_SAMPLES = {"xml": "<a/>", "hierarchyid": "/", **dict.fromkeys(("binary", "varbinary", "image"), "0x00")}


def standalone(column: Column) -> Column:
    name = base_name(column)
    least, most = _RANGES.get(name, (None, None))
    sizes = modifiers(column.storage)
    fraction = int(sizes[0]) if sizes and name in ("time", "datetime2", "datetimeoffset") else None
    limits = Limits(
        least, most, fraction, counts_utf16=name in ("nchar", "nvarchar"), has_infinity=False, sample=_SAMPLES.get(name)
    )
    if name in ("char", "nchar", "varchar", "nvarchar", "text", "ntext"):
        collation = (column.collation or _USUAL_COLLATION).lower()
        if "_ai" in collation:
            return replace(column, type=f"{column.type} COLLATE {collation}")
        limits = replace(limits, ignores_case="_cs" not in collation and "_bin" not in collation)
    if name in ("decimal", "dec", "numeric") and not sizes:
        return replace(column, storage=f"{name}(18, 0)", limits=limits)
    if name in ("char", "nchar", "varchar", "nvarchar") and not sizes:
        return replace(column, storage=f"{name}(1)", limits=limits)
    return replace(column, limits=limits)
