"""What a load must be allowed to do."""

from typing import Literal, NamedTuple

from ruleroute.model.names import TableName

LACKS_RIGHTS = "For a real load, this role lacks:"


class Right(NamedTuple):
    privilege: Literal["SELECT", "INSERT", "UPDATE", "DELETE"]
    table: TableName
    # Having it on these is enough. With none, it takes the whole table.
    columns: tuple[str, ...] = ()
